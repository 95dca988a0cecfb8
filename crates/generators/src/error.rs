//! What can go wrong before or after the calls.

use std::{
    fmt::Display,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use evalsweep_grid::GridError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] GridError),
    #[error(transparent)]
    Rows(#[from] evalsweep_datasets::DatasetError),
    #[error(transparent)]
    Output(#[from] evalsweep_results::Error),
    #[error("`{key}`: {problem}")]
    Setting { key: &'static str, problem: String },
    #[error("{}: {problem}", path.display())]
    Input { path: PathBuf, problem: String },
    #[error("the dataset cannot be built from the stored replies: {0}")]
    Replay(String),
}

impl Error {
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Config(_) | Self::Rows(_) | Self::Setting { .. } | Self::Input { .. })
    }

    pub(crate) fn input(path: &Path, problem: impl Display) -> Self {
        Self::Input { path: path.to_owned(), problem: problem.to_string() }
    }
}

pub fn require(holds: bool, key: &'static str, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Setting { key, problem: problem.to_owned() }) }
}

pub fn within<T: PartialOrd + Display>(
    key: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    let problem = format!("must be from {} to {}, not {value}", range.start(), range.end());
    require(range.contains(&value), key, &problem)
}
