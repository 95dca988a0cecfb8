//! Result files, merging and statistics.

mod analysis;
mod error;
mod folder;
mod info;
mod names;
mod row;
pub mod stats;
mod summary;
mod tables;

pub use error::{Error, Result};
pub use folder::{FolderWriter, read_rows};
pub use info::{Contrast, DatasetInfo, ModelInfo, PlannedCell, Rate, RunInfo, Spending, View};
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
