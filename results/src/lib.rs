//! Result files, merging and statistics.

mod error;
mod info;
mod read;
mod row;
mod summary;

pub use error::{Error, Result};
pub use info::{Contrast, DatasetInfo, ModelInfo, PlannedCell, Rate, RunInfo, Spending, View};
pub use read::read_rows;
pub use row::{Row, Status, Step};
pub use summary::{
    Breakdown, Cell, ContrastScores, Estimate, FORMAT, Failure, LengthScore, RateTest, SeedScore,
    Summary,
};

pub const RESULTS_JSONL: &str = "results.jsonl";
pub const RESULTS_CSV: &str = "results.csv";
pub const SUMMARY_JSON: &str = "summary.json";
pub const SUMMARY_CSV: &str = "summary.csv";
pub const BREAKDOWN_CSV: &str = "breakdown.csv";
