use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum PlotError {
    #[error("cannot write {}: {cause}; once it can be written, `evalsweep report` draws again", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot draw the figure `{figure}`: {cause}")]
    Draw { figure: String, cause: String },
    #[error("cannot encode the data of report.html: {0}")]
    Report(#[from] serde_json::Error),
    #[error(transparent)]
    Results(#[from] evalsweep_results::Error),
}

impl PlotError {
    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Write { path: path.to_owned(), cause }
    }

    pub(crate) fn drawing<E: Display>(figure: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Draw { figure: figure.to_owned(), cause: cause.to_string() }
    }
}
