//! The crate through its public API, with scripted models.

#![allow(clippy::unwrap_used, reason = "helpers of tests may fail loudly too")]

mod agents;
mod answers;
mod as_given;
mod choices;
mod doubts;
mod golden;
mod modes;
mod probe;
mod readers;
mod replay;
mod scorers;
mod support;
mod task_files;
