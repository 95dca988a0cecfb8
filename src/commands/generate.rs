//! `generate`, from checked settings to a dataset's folder.

use std::{path::Path, time::Duration};

use anyhow::Result;
use evalsweep_client::{Counts, DatasetFolder, Ending, Remote};
use evalsweep_generators::Generation;
use tokio_util::sync::CancellationToken;

use crate::{
    args::Generator,
    connection::Connection,
    exit::Exit,
    signals,
    terminal::{self, note},
};

pub async fn generate(generator: Generator) -> Result<Exit> {
    let (mut generation, args) = generator.load()?;
    generation.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if args.dry_run {
        terminal::print(terminal::estimate_text(&generation))?;
        return Ok(Exit::Success);
    }
    let (interrupt, mut args) = (signals::interrupt()?, args.execution);
    let folder = DatasetFolder::lock(&args.place.out, &generation)?;
    // From here on `out` is where the checkpoint goes.
    let dir = std::mem::replace(&mut args.place.out, folder.work.path().to_owned());
    let mut connection = Connection::open(&args, &folder.work, generation.name.as_deref()).await?;
    let exit =
        match run_jobs(&mut generation, args.fresh, &mut connection, &folder, &interrupt).await {
            Ok(Exit::Success) => {
                let written = write(generation, &connection.remote, &folder, &dir);
                interrupt.run_until_cancelled(written).await.unwrap_or(Ok(Exit::Interrupted))
            }
            stopped => stopped,
        };
    let closed = connection.close().await;
    exit.and_then(|exit| closed.map(|()| exit))
}

async fn run_jobs(
    generation: &mut Generation,
    fresh: bool,
    connection: &mut Connection,
    folder: &DatasetFolder,
    interrupt: &CancellationToken,
) -> Result<Exit> {
    let submit = async {
        connection.look_back(&folder.work, &generation.grid, fresh).await?;
        connection.check(&Vec::from_iter(generation.models().map(|(_, model)| model))).await?;
        let spec = folder.prepare(&connection.remote, generation).await?;
        generation.grid.revise(&connection.submit(&folder.work, &spec, fresh).await?);
        anyhow::Ok(())
    };
    if interrupt.run_until_cancelled(submit).await.transpose()?.is_none() {
        note("Interrupted before the generation began.");
        return Ok(Exit::Interrupted);
    }
    let ending = connection.follow(interrupt).await?;
    if ending == Some(Ending::NoWorker) {
        tracing::warn!("gave up waiting for a worker; --wait-seconds sets how long to wait");
    }
    if ending != Some(Ending::Ended) && !connection.is_local() {
        let remote = &connection.remote;
        note(format_args!("Detached: the run `{}` goes on at {}.", remote.run(), remote.url()));
    }
    let exit = match ending {
        None => Exit::Interrupted,
        Some(_) if is_complete(&connection.remote).await? => return Ok(Exit::Success),
        Some(_) => Exit::Incomplete,
    };
    note(
        "The dataset is unfinished. The same command again resumes it, and pays for nothing twice.",
    );
    Ok(exit)
}

/// Says what is lacking, if anything is.
async fn is_complete(remote: &Remote) -> Result<bool> {
    let runs = remote.status(Duration::ZERO).await?.runs;
    runs.iter().flat_map(terminal::shortfalls).for_each(|line| tracing::warn!("{line}"));
    Ok(runs.first().is_some_and(|run| Counts::of(&run.models).all_final()))
}

async fn write(
    generation: Generation,
    remote: &Remote,
    folder: &DatasetFolder,
    dir: &Path,
) -> Result<Exit> {
    let report = folder.finish(remote, generation).await?;
    terminal::print(terminal::report_text(&report))?;
    if report.is_empty {
        tracing::warn!(
            "{} has no items; the counts above say what was dropped. Ask for more, raise \
             `attempts` or --max-tokens, or use a stronger model",
            dir.display()
        );
        return Ok(Exit::Incomplete);
    }
    note(format_args!("Wrote {}.", dir.display()));
    Ok(Exit::Success)
}
