//! Benchmarks, context modes and scorers. Nothing here knows a provider or gRPC.
//!
//! On the client, [`open`] streams a dataset as items. On a worker, [`Task::run`] is a unit's
//! program: a benchmark poses the item as a question, a context mode gets it answered, and the
//! benchmark scores the reply. Benchmarks and modes meet only in that question.

mod answers;
mod asker;
mod baselines;
mod benchmarks;
mod dataset;
mod error;

mod draft_file;
mod history;
mod modes;
mod predictions;
mod prompt;
mod question;
mod scorers;
mod search;
mod sheet;
mod survey;
mod task;
mod template;
mod words;

pub use answers::{read_json, read_letter};
pub use baselines::check_model;
pub use benchmarks::{horizon::parts as horizon, program::listing_task};
pub use dataset::{OpenDataset, fingerprint, open};
pub use draft_file::offer_draft;
pub use error::{ModeError, ModelError, TaskError, UnfitError};
pub use evalsweep_datasets::DatasetError;

pub use modes::{check_mode, mode_names};
pub use predictions::{PredictionColumns, attach_predictions, detach_predictions, recorded_models};
pub use sheet::{Form, Graded, Ruling, Section, Sheet};
pub use survey::{Findings, Survey};
pub use task::{Task, TaskInfo};
