//! `run`, from a checked grid to its output folder.

use std::time::Duration;

use anyhow::Result;
use evalsweep_client::{
    Counts, Download, Ending, Folder, Prepared, Remote, download, ingest::Source, needed_helpers,
    prepare,
};
use evalsweep_core::Grid;
use evalsweep_plots::FigureStyle;
use tokio_util::sync::CancellationToken;

use super::results::present;
use crate::{
    args::{ExecutionArgs, RunArgs},
    connection::Connection,
    exit::Exit,
    signals,
    terminal::{self, note},
};

/// After Ctrl-C nobody wants to sit out an outage.
const PARTING_PATIENCE: Duration = Duration::from_secs(2);

pub struct Job {
    pub name: Option<String>,
    pub grid: Grid,
    pub sources: Vec<Source>,
    pub detach: bool,
}

pub async fn run(args: RunArgs) -> Result<Exit> {
    let config = args.grid.load()?;
    let sources = config.datasets.into_iter().map(Source::from).collect();
    let job = Job { name: config.name, grid: config.grid, sources, detach: args.detach };
    execute(job, &args.execution).await
}

pub async fn execute(job: Job, args: &ExecutionArgs) -> Result<Exit> {
    let interrupt = signals::interrupt()?;
    let folder = Folder::lock(&args.place.out)?;
    let mut connection = Connection::open(args, &folder, job.name.as_deref()).await?;
    let exit = drive(job, args.fresh, &mut connection, &folder, &interrupt).await;
    let closed = connection.close().await;
    exit.and_then(|exit| closed.map(|()| exit))
}

async fn drive(
    job: Job,
    fresh: bool,
    connection: &mut Connection,
    folder: &Folder,
    interrupt: &CancellationToken,
) -> Result<Exit> {
    let detach = job.detach;
    let submitted = interrupt.run_until_cancelled(submit(job, fresh, connection, folder)).await;
    if submitted.transpose()?.is_none() {
        note("Interrupted before the run began.");
        return Ok(Exit::Interrupted);
    }
    if detach {
        terminal::print(connection.remote.run())?;
        note(goes_on(&connection.remote));
        return Ok(Exit::Success);
    }
    let ending = connection.follow(interrupt).await?;
    if ending == Some(Ending::NoWorker) {
        tracing::warn!("gave up waiting for a worker; --wait-seconds sets how long to wait");
    }
    if !connection.is_local() && ending != Some(Ending::Ended) {
        note(goes_on(&connection.remote));
    }
    if ending.is_some() {
        return write_output(&connection.remote, folder).await;
    }
    if let Err(error) =
        write_output(&connection.remote.with_patience(PARTING_PATIENCE), folder).await
    {
        tracing::warn!("the results so far were not written: {error:#}");
    }
    Ok(Exit::Interrupted)
}

async fn submit(
    mut job: Job,
    fresh: bool,
    connection: &mut Connection,
    folder: &Folder,
) -> Result<()> {
    connection.look_back(folder, &job.grid, fresh).await?;
    connection.check(&Vec::from_iter(&job.grid.models)).await?;
    connection.lister().list_all(&mut job.sources, &job.grid, folder.path(), folder.path()).await?;
    let Prepared { spec, warnings } =
        prepare(&connection.remote, folder, job.grid, &job.sources).await?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    // Only the datasets tell whether a summarizer or a judge is needed.
    connection.check(&needed_helpers(&spec)).await?;
    connection.submit(folder, &spec, fresh).await.map(drop)
}

fn goes_on(remote: &Remote) -> String {
    format!(
        "Detached: the run `{}` goes on at {}. `evalsweep status {0}` shows how far it is, and the same \
         `run` command without `--detach` waits for its results.",
        remote.run(),
        remote.url()
    )
}

pub async fn write_output(remote: &Remote, folder: &Folder) -> Result<Exit> {
    let Download { summary, status, lost } = download(remote, folder).await?;
    let mut shortfalls = terminal::shortfalls(&status);
    let lack = format!(
        "the store lacks the rows of {lost} finished units; running it again makes them from their replies"
    );
    shortfalls.extend((lost > 0).then_some(lack));
    present(folder.path(), summary, &shortfalls, FigureStyle::default()).await?;
    Ok(if Counts::of(&status.models).all_final() && lost == 0 {
        Exit::Success
    } else {
        Exit::Incomplete
    })
}
