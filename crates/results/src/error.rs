//! What can go wrong with an output folder.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::FORMAT;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} holds no results: give the output folder of a run", path.display())]
    NoResults { path: PathBuf },
    #[error("{}, line {line}: {problem}", path.display())]
    Malformed { path: PathBuf, line: u64, problem: String },
    #[error(
        "{} has format {found}, and this evalsweep reads formats up to {FORMAT}: upgrade evalsweep",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u64 },
    #[error(
        "{kind} `{name}` differs in its {what} between {} and {}: report them apart, or give one another `name`",
        first.display(),
        second.display()
    )]
    Conflict { kind: &'static str, name: String, what: String, first: PathBuf, second: PathBuf },
    /// The request does not fit the results, such as a comparison with an unknown model.
    #[error("{0}")]
    Unfit(String),
}

impl Error {
    /// Whether the fault lies in what the user gave, and not in the machine.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Write { .. })
    }

    pub fn writing<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self::Write { path: path.to_owned(), cause: cause.into() }
    }

    pub fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Read { path: path.to_owned(), cause }
    }
}
