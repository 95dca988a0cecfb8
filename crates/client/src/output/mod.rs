//! Downloads a run, finished or not, into its output folder.

mod calls;
mod info;
mod known;
mod questions;
mod rows;
mod text;

use std::time::Duration;

pub(crate) use calls::{Books, LEDGER_JSON};
pub use calls::{StoredCall, read_calls};
use evalsweep_core::RunSpec;
use evalsweep_proto::{
    RunsStub,
    v1::{ExportPage, ExportRequest, RunState, RunStatus},
};
use evalsweep_results::{FolderWriter, RunInfo, Summary};
use tonic::{Status, Streaming};

use crate::{ClientError, Folder, Remote, Result};
pub use known::KnownResults;
use rows::Rows;
pub use text::gather_texts;
pub(crate) use text::spec_files;

/// Set for someone who is watching the run.
type Watching<'a> = Option<&'a parking_lot::Mutex<KnownResults>>;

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
    let (results, calls) = (download_results(remote, folder, None), download_calls(remote, folder));
    let status = remote.status(Duration::ZERO).await?;
    if status.runs.iter().all(|run| run.state() != RunState::Running) {
        return Ok(tokio::try_join!(results, calls)?.0);
    }
    // The run goes on. Taking its calls last means that they include those of every row.
    let written = results.await?;
    calls.await.map(|()| written)
}

/// Writes all but the calls, for someone who is watching the run.
pub async fn preview(
    remote: &Remote,
    folder: &Folder,
    known: &parking_lot::Mutex<KnownResults>,
) -> Result<Summary> {
    Ok(download_results(remote, folder, Some(known)).await?.summary)
}

async fn download_results(
    remote: &Remote,
    folder: &Folder,
    known: Watching<'_>,
) -> Result<Download> {
    remote
        .retrying(|runs| async { retry_if_broken(results(runs, remote, folder, known).await) })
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
    known: Watching<'_>,
) -> Result<Download, Break> {
    let run = remote.run().to_owned();
    let request = match known {
        Some(known) => known.lock().request(run),
        None => ExportRequest { run, ..ExportRequest::default() },
    };
    let mut pages = runs.export(request).await?.into_inner();
    let (spec, status, plan) = heading(&mut pages).await?;
    known.inspect(|known| known.lock().begin(plan));
    remote.check_is_own(&status)?;
    let is_under_way = known.is_some() && status.state() == RunState::Running;
    let info = RunInfo { is_under_way, ..info::run_info(&spec, &status)? };
    let (mut spending, mut lost) = (info.spending.clone(), crate::Counts::of(&status.models).done);
    let leaving = Summary::read(folder.path()).ok().and_then(|before| before.rows_outside(&info));
    let mut writer = FolderWriter::create(folder.path(), info)?;
    let mut rows = Rows::new(&spec);
    while let Some(page) = pages.message().await? {
        for mut result in page.results {
            if let Some(known) = known {
                known.lock().complete(&mut result).map_err(ClientError::file(folder.path()))?;
            }
            writer.push(rows.row(&result)?)?;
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
    if known.is_none()
        && status.state() != RunState::Running
        && let Err(error) = text::download(remote, folder, &spec).await
    {
        tracing::warn!(
            "the folder lacks the datasets' text, so `show` will need the datasets: {error}"
        );
    }
    Ok(Download { summary, status, lost })
}

async fn heading(pages: &mut Streaming<ExportPage>) -> Result<(RunSpec, RunStatus, u64), Break> {
    let page = pages.message().await?.ok_or_else(|| Status::unavailable("the export was empty"))?;
    let spec = RunSpec::from_json(&page.spec_json);
    let spec = spec.map_err(ClientError::damaged("the run's grid"))?;
    Ok((spec, page.status.unwrap_or_default(), page.plan))
}
