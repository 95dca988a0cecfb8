//! What can go wrong while a person answers.

use std::{io, path::PathBuf};

use evalsweep_client::ClientError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Dataset(#[from] ClientError),
    #[error(transparent)]
    Task(#[from] evalsweep_tasks::TaskError),
    #[error(transparent)]
    Save(#[from] evalsweep_results::Error),
    #[error("--name becomes a file's name: use up to 64 letters, digits, `-` and `_`")]
    Name,
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} is open in another `annotate`; stop that, or give another --name", .0.display())]
    InUse(PathBuf),
    #[error("{}, line {line}: {problem}", path.display())]
    Line { path: PathBuf, line: usize, problem: String },
    #[error(
        "{} answers another question in row {row}; if the data has changed, give another --out",
        path.display()
    )]
    Stale { path: PathBuf, row: u32 },
    #[error("there is no sheet {0}")]
    NoSheet(usize),
    #[error("the answer is not one of the options")]
    NoOption,
    #[error(
        "`annotate` was started again with other items, so nothing was saved; copy your answer, and load the page again"
    )]
    OtherSheet,
    #[error(transparent)]
    Listen(#[from] crate::loopback::ListenError),
}
