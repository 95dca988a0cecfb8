//! The version of each thing that evalsweep stores. A reader takes every earlier version, and
//! refuses a later one. `tests/e2e/stored` has a run of each released checkpoint format.

/// A checkpoint in SQLite or Redis: its layout, documents and hashes.
pub const CHECKPOINT: u32 = 4;
/// A run's spec, in a checkpoint and in a folder's `spec.json`.
pub const SPEC: u32 = 4;
/// An output folder's results and summaries.
pub const RESULTS: u32 = 3;
/// The files that a client keeps in an output folder for itself, such as `run.json`.
pub const FOLDER_STATE: u32 = 1;
/// The lines in which `annotate` saves people's answers.
pub const ANSWERS: u32 = 1;
/// `agreement.json`.
pub const AGREEMENT: u32 = 1;
/// What `compare --json` prints.
pub const COMPARISON: u32 = 1;
/// `plots/figures.json`.
pub const FIGURE_INDEX: u32 = 1;
/// The data inside `report.html`.
pub const REPORT_DATA: u32 = 3;
