//! `status`, `pause`, `resume`, `fetch`, `cancel` and `delete`.

use std::{path::Path, time::Duration};

use anyhow::Result;
use evalsweep_client::{Counts, Folder, Home, LiveAddress, Place, Remote, status};
use evalsweep_proto::v1::{StatusResponse, WaitReason};
use evalsweep_results::{SUMMARY_JSON, Summary};
use evalsweep_web::view::Subject;

use super::run::write_output;
use crate::{
    args::{FetchArgs, LinkArgs, NamedRunArgs, PauseArgs, StatusArgs},
    exit::{Exit, bad_input},
    terminal::{self, note},
};

/// Someone is waiting for the answer.
const PATIENCE: Duration = Duration::from_secs(3);

fn connect(args: &LinkArgs, run: &str) -> Result<Remote> {
    Ok(Remote::new(args.link()?, run))
}

pub async fn status(args: StatusArgs) -> Result<()> {
    let answer = match args.target.subject()? {
        Subject::Fleet(remote) => remote.with_patience(PATIENCE).status(Duration::ZERO).await?,
        Subject::Folder(dir) => folder_status(&dir).await?,
    };
    match args.json {
        true => terminal::print(format_args!("{:#}", status::to_json(&answer))),
        false => terminal::print(terminal::status_text(&answer)),
    }
}

async fn folder_status(dir: &Path) -> Result<StatusResponse> {
    if let Some(remote) = LiveAddress::find(dir).await? {
        return Ok(remote.status(Duration::ZERO).await?);
    }
    let absence = not_running(dir)?;
    if !dir.join(SUMMARY_JSON).exists() {
        return Err(bad_input(format!("{absence}; it has no results yet")));
    }
    note(format_args!("These are the results that were last written: {absence}."));
    Ok(StatusResponse {
        runs: vec![status::from_summary(&Summary::read(dir)?)],
        ..StatusResponse::default()
    })
}

fn not_running(dir: &Path) -> Result<String> {
    Ok(match Folder::holds_fleet_run(dir)? {
        true => format!("the run of {} is on a fleet, which --coordinator reaches", dir.display()),
        false => format!("no run on this machine is making calls in {}", dir.display()),
    })
}

pub async fn pause(args: PauseArgs, resume: bool) -> Result<()> {
    let remote = match args.target.subject()? {
        Subject::Fleet(remote) if remote.run().is_empty() => {
            return Err(bad_input("name the run; `evalsweep status` lists them"));
        }
        Subject::Fleet(remote) => remote.with_patience(PATIENCE),
        Subject::Folder(dir) => {
            LiveAddress::find(&dir).await?.ok_or(bad_input(not_running(&dir)?))?
        }
    };
    let run = remote.pause(args.model, resume).await?;
    let (name, all) = (&run.run, run.models.len());
    note(
        match run.models.iter().filter(|model| model.wait_reason() == WaitReason::Paused).count() {
            0 => format!("All models of `{name}` may make calls."),
            paused => format!(
                "{paused} of the {all} models of `{name}` are paused. Calls in flight are kept."
            ),
        },
    );
    Ok(())
}

pub async fn fetch(args: FetchArgs) -> Result<Exit> {
    let remote = connect(&args.target.link, &args.target.run)?;
    // A mistyped name must leave no folder behind.
    remote.with_patience(PATIENCE).status(Duration::ZERO).await?;
    let folder = Folder::lock(&args.out)?;
    folder.claim_for_copy(remote.run(), Place::at(Home::Fleet, remote.url()))?;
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
