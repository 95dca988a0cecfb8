//! `status`, `fetch`, `cancel` and `delete`.

use std::time::Duration;

use anyhow::Result;
use evalsweep_client::{Counts, Folder, Home, Remote};

use super::run::write_output;
use crate::{
    args::{FetchArgs, LinkArgs, NamedRunArgs, StatusArgs},
    exit::Exit,
    terminal::{self, note},
};

/// Someone is waiting for the answer.
const PATIENCE: Duration = Duration::from_secs(3);

fn connect(args: &LinkArgs, run: &str) -> Result<Remote> {
    Ok(Remote::new(args.link()?, run))
}

pub async fn status(args: StatusArgs) -> Result<()> {
    let remote = connect(&args.link, &args.run.unwrap_or_default())?.with_patience(PATIENCE);
    let answer = remote.status(Duration::ZERO).await?;
    match args.json {
        true => terminal::print(format_args!("{:#}", terminal::status_json(&answer))),
        false => terminal::print(terminal::status_text(&answer)),
    }
}

pub async fn fetch(args: FetchArgs) -> Result<Exit> {
    let remote = connect(&args.target.link, &args.target.run)?;
    // A mistyped name must leave no folder behind.
    remote.with_patience(PATIENCE).status(Duration::ZERO).await?;
    let folder = Folder::lock(&args.out)?;
    folder.name_run(Some(remote.run()), Home::Fleet, false)?;
    write_output(&remote, &folder).await
}

pub async fn cancel(args: NamedRunArgs) -> Result<()> {
    let status = connect(&args.link, &args.run)?.with_patience(PATIENCE).cancel().await?;
    let Counts { planned, done, .. } = Counts::of(&status.models);
    note(format_args!(
        "`{}` starts no more calls, with {done} of {planned} units done. `evalsweep run` resumes it.",
        args.run
    ));
    Ok(())
}

pub async fn delete(args: NamedRunArgs) -> Result<()> {
    connect(&args.link, &args.run)?.with_patience(PATIENCE).delete().await?;
    note(format_args!("Deleted `{}` with its paid calls.", args.run));
    Ok(())
}
