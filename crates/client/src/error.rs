//! What can go wrong for a client.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
};

pub type Result<T, E = ClientError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The user can mend it, and nothing was called because of it.
    #[error("{0}")]
    BadInput(String),
    /// A dataset's host is down or busy.
    #[error("{0}")]
    Unavailable(String),
    #[error("cannot reach the coordinator at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("the coordinator at {url} failed: {cause}")]
    Coordinator { url: String, cause: String },
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{what} cannot be read: {cause}")]
    Damaged { what: &'static str, cause: String },
    #[error(transparent)]
    Results(#[from] evalsweep_results::Error),
    #[error(transparent)]
    Generator(evalsweep_generators::Error),
    #[error("stopped before the work was done")]
    Abandoned,
}

impl ClientError {
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Results(error) => error.is_bad_input(),
            other => matches!(other, Self::BadInput(_)),
        }
    }

    pub(crate) fn bad_input(cause: impl Display) -> Self {
        Self::BadInput(cause.to_string())
    }

    pub(crate) fn dataset(error: evalsweep_tasks::DatasetError) -> Self {
        if error.may_pass { Self::Unavailable(error.to_string()) } else { Self::bad_input(error) }
    }

    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }

    pub(crate) fn damaged<E: Display>(what: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::Damaged { what, cause: cause.to_string() }
    }
}

/// Runs blocking work where it cannot hold up the connection or a signal.
pub(crate) fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let thread = tokio::task::spawn_blocking(work);
    async { thread.await.map_err(|_| ClientError::Abandoned)? }
}
