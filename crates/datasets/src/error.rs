//! What is wrong with a file, and where.

use std::fmt::Display;

/// A dataset, task file, prompt or prediction that cannot be read.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct DatasetError {
    /// The file, with the line and row where they are known.
    pub place: String,
    pub problem: String,
    /// Nothing is wrong with the input, and a later try may work.
    pub may_pass: bool,
}

impl DatasetError {
    pub fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string(), may_pass: false }
    }

    pub fn unreadable(place: impl Display, cause: impl Display) -> Self {
        Self::new(place, format!("cannot be read: {cause}"))
    }
}
