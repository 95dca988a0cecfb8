//! Result files, merging and statistics.
//!
//! [`FolderWriter`] turns a stream of [`Row`]s into an output folder and its [`Summary`];
//! [`merge`], [`compare`] and [`export`] work on such folders. What to show for a benchmark comes
//! from its [`TaskDisplay`].

mod agreement;
mod analysis;
mod compare;
mod error;
mod export;
mod folder;
mod info;
mod merge;
mod migrations;
mod names;
pub mod originals;
mod parquet;
mod question;
mod row;
mod selection;
mod summary;
mod tables;

pub use agreement::{Agreement, agreement};
pub use analysis::{ItemDifficulty, hardest, paired};
pub use compare::{AcrossModels, Axis, CompareOptions, Comparison, Pair, SweptValue, compare};
pub use error::{Error, Result};
pub use evalsweep_core::{CellName, Label, Labels, Status, Step, formats::RESULTS as FORMAT};
pub use evalsweep_stats::{self as stats, Alternative, Estimate, stopping::Stop};
pub use export::{Format, export};
pub use folder::{
    AtomicFile, CsvFile, CsvLine, FolderWriter, JsonLines, Place, RowIndex, RowSkimmer, parse,
    read_rows, read_spec, read_spec_file,
};
pub use info::{
    Contrast, DatasetInfo, ModelInfo, PlannedCell, Rate, RunInfo, Spending, StopRuling, TaskDisplay,
};
pub use merge::{Source, check_target, merge, output_in};
pub use names::{CellIndex, Names, axes};
pub use parquet::{ColumnType, ParquetFile};
pub use question::{Question, Questions};
pub use row::{HISTORY_CLUSTER, Row};
pub use selection::CellFilter;
pub use summary::{
    Breakdown, CellPair, CellSummary, ContrastScores, FailureCause, LengthScore, OverallScore,
    PassAtK, RateTest, SeedScore, Summary, WarningGroup,
};

pub const RESULTS_JSONL: &str = "results.jsonl";
pub const RESULTS_CSV: &str = "results.csv";
/// What each item asks. The run writes it; merging carries it along.
pub const QUESTIONS_JSONL: &str = "questions.jsonl";
pub const SUMMARY_JSON: &str = "summary.json";
pub const SUMMARY_CSV: &str = "summary.csv";
pub const BREAKDOWN_CSV: &str = "breakdown.csv";
pub const OVERALL_CSV: &str = "overall.csv";
pub const ITEMS_CSV: &str = "items.csv";
pub const SPEC_JSON: &str = "spec.json";
pub const AGREEMENT_JSON: &str = "agreement.json";
/// The replies that [`Row::calls`] refers to. The run writes it; merging carries it along.
pub const CALLS_JSONL: &str = "calls.jsonl";
