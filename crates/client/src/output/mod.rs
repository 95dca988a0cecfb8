//! Downloads a run, finished or not, into its output folder.

mod calls;
mod info;
mod questions;
mod rows;

use std::time::Duration;

pub(crate) use calls::{Books, LEDGER_JSON};
pub use calls::{StoredCall, read_calls};
use evalsweep_core::RunSpec;
use evalsweep_proto::{
    RunsStub,
    v1::{ExportPage, RunState, RunStatus},
};
use evalsweep_results::{FolderWriter, RunInfo, Summary};
use tonic::{Status, Streaming};

use crate::{ClientError, Folder, Remote, Result};
use rows::Rows;

/// How results spell the hash of an item's content.
pub(crate) fn item_hash(content: u64) -> String {
    format!("{content:016x}")
}

/// A broken stream is started again, while any other failure is final.
enum Break {
    Stream(Status),
    Final(ClientError),
}

impl From<Status> for Break {
    fn from(status: Status) -> Self {
        Self::Stream(status)
    }
}

impl<E: Into<ClientError>> From<E> for Break {
    fn from(error: E) -> Self {
        Self::Final(error.into())
    }
}

/// Shapes the outcome of a download for [`Remote::retrying`].
fn retry_if_broken<T>(outcome: Result<T, Break>) -> Result<Result<T>, Status> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Break::Final(error)) => Ok(Err(error)),
        Err(Break::Stream(status)) => Err(status),
    }
}

pub struct Download {
    pub summary: Summary,
    /// As it was when the results were taken.
    pub status: RunStatus,
    /// Finished units whose rows the store did not have.
    pub lost: u64,
}

/// Writes results, summaries and stored calls.
pub async fn download(remote: &Remote, folder: &Folder) -> Result<Download> {
    let (results, calls) =
        (download_results(remote, folder, false), download_calls(remote, folder));
    let status = remote.status(Duration::ZERO).await?;
    if status.runs.iter().all(|run| run.state() != RunState::Running) {
        return Ok(tokio::try_join!(results, calls)?.0);
    }
    // The run goes on. Taking its calls last means that they include those of every row.
    let written = results.await?;
    calls.await.map(|()| written)
}

/// Writes all but the calls, for someone who is watching the run.
pub async fn preview(remote: &Remote, folder: &Folder) -> Result<Summary> {
    Ok(download_results(remote, folder, true).await?.summary)
}

async fn download_results(remote: &Remote, folder: &Folder, is_watched: bool) -> Result<Download> {
    remote
        .retrying(|runs| async { retry_if_broken(results(runs, remote, folder, is_watched).await) })
        .await?
}

pub(crate) async fn download_calls(remote: &Remote, folder: &Folder) -> Result<()> {
    remote
        .retrying(|runs| async { retry_if_broken(calls::download(runs, remote, folder).await) })
        .await?
}

async fn results(
    mut runs: RunsStub,
    remote: &Remote,
    folder: &Folder,
    is_watched: bool,
) -> Result<Download, Break> {
    let mut pages = runs.export(remote.name()).await?.into_inner();
    let (spec, status) = heading(&mut pages).await?;
    remote.check_is_own(&status)?;
    let is_under_way = is_watched && status.state() == RunState::Running;
    let info = RunInfo { is_under_way, ..info::run_info(&spec, &status)? };
    let (mut spending, mut lost) = (info.spending.clone(), crate::Counts::of(&status.models).done);
    let leaving = Summary::read(folder.path()).ok().and_then(|before| before.rows_outside(&info));
    let mut writer = FolderWriter::create(folder.path(), info)?;
    let mut rows = Rows::new(&spec);
    while let Some(page) = pages.message().await? {
        for result in &page.results {
            writer.push(rows.row(result)?)?;
            lost = lost.saturating_sub(1);
        }
    }
    folder.save_spec(&spec)?;
    let is_whole = crate::Counts::of(&status.models).all_final() && !spec.grid.stopping.is_set();
    let unreplayed = if is_whole { rows.unreplayed(&spending) } else { Vec::new() };
    spending.extend(rows.into_reused());
    writer.set_spending(spending);
    let mut summary = writer.finish()?;
    summary.warnings.extend(leaving.into_iter().chain(unreplayed));
    let unfair = summary.cells.iter().zip(&status.cells);
    let unfair =
        unfair.filter(|(cell, status)| cell.scored > 0 && cell.not_run > 0 && status.clusters == 0);
    let unfair = Vec::from_iter(unfair.map(|(cell, _)| cell.name().to_string()));
    summary.warn_of_cells(
        unfair,
        "no cluster is whole yet, so the score may be that of the shortest histories",
    );
    if let Err(error) = questions::write(remote, folder, &spec).await {
        tracing::warn!("the report will not show the questions: {error}");
    }
    Ok(Download { summary, status, lost })
}

async fn heading(pages: &mut Streaming<ExportPage>) -> Result<(RunSpec, RunStatus), Break> {
    let page = pages.message().await?.ok_or_else(|| Status::unavailable("the export was empty"))?;
    let spec = RunSpec::from_json(&page.spec_json);
    let spec = spec.map_err(ClientError::damaged("the run's grid"))?;
    Ok((spec, page.status.unwrap_or_default()))
}
