//! Serves the report's own page with a live source: a folder, the run in it, or a fleet's run.
//!
//! `watcher` keeps the latest status and a `snapshot` of the results, and `page` answers from them.

mod page;
mod snapshot;
mod transcript;
mod watcher;

pub use page::Page;
pub use watcher::Subject;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] evalsweep_client::ClientError),
    #[error(transparent)]
    Results(#[from] evalsweep_results::Error),
    #[error(transparent)]
    Plots(#[from] evalsweep_plots::PlotError),
    #[error(transparent)]
    Listen(#[from] crate::loopback::ListenError),
    #[error("cannot make a temporary folder: {0}; set TMPDIR to one that can be written")]
    Scratch(std::io::Error),
    #[error("the results have changed, and no longer hold this; load the page again")]
    Gone,
    #[error("stopped before the work was done")]
    Abandoned(#[from] tokio::task::JoinError),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
