//! Downloads a run, finished or not, into its output folder.

mod calls;
mod info;
mod rows;

pub use calls::{StoredCall, read_calls};
use evalsweep_grid::RunSpec;
use evalsweep_proto::{
    RunsStub,
    v1::{ExportPage, RunStatus},
};
use evalsweep_results::{FolderWriter, Summary};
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

/// Writes results, summaries and stored calls. Returns the status that they were taken at.
pub async fn download(remote: &Remote, folder: &Folder) -> Result<(Summary, RunStatus)> {
    let results =
        remote.retrying(|runs| async { retry_if_broken(results(runs, remote, folder).await) });
    let written = results.await??;
    download_calls(remote, folder).await?;
    Ok(written)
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
) -> Result<(Summary, RunStatus), Break> {
    let mut pages = runs.export(remote.name()).await?.into_inner();
    let (spec, status) = heading(&mut pages).await?;
    let info = info::run_info(&spec, &status)?;
    let leaving = Summary::read(folder.path()).ok().and_then(|before| before.rows_outside(&info));
    let mut writer = FolderWriter::create(folder.path(), info)?;
    let mut rows = Rows::new(&spec);
    while let Some(page) = pages.message().await? {
        for result in &page.results {
            writer.push(rows.row(result)?)?;
        }
    }
    folder.save_spec(&spec)?;
    let mut summary = writer.finish()?;
    summary.warnings.extend(leaving);
    Ok((summary, status))
}

async fn heading(pages: &mut Streaming<ExportPage>) -> Result<(RunSpec, RunStatus), Break> {
    let page = pages.message().await?.ok_or_else(|| Status::unavailable("the export was empty"))?;
    let spec = RunSpec::from_json(&page.spec_json);
    let spec = spec.map_err(ClientError::damaged("the run's grid"))?;
    Ok((spec, page.status.unwrap_or_default()))
}
