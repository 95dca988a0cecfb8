//! What is wrong with a file, and where.

use std::fmt::Display;

/// A dataset, task file, prompt or prediction that cannot be read.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct DatasetError {
    /// The file, with the line and row where they are known.
    pub place: String,
    pub problem: String,
}

impl DatasetError {
    pub fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }

    pub fn unreadable(place: impl Display, cause: impl Display) -> Self {
        Self::new(place, format!("cannot be read: {cause}"))
    }
}
