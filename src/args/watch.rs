//! Arguments of the commands that watch or hold a run, wherever it is.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use evalsweep_client::{Folder, Remote};
use evalsweep_web::view::Subject;

use super::fleet::TlsArgs;
use crate::{environment, exit::bad_input};

#[derive(Args)]
pub struct TargetArgs {
    /// A run's name on the coordinator, or without one an output folder [default: out]
    #[arg(value_name = "RUN|DIR")]
    run: Option<String>,
    /// An output folder, even where a coordinator is set
    #[arg(long, conflicts_with = "run", value_name = "DIR")]
    out: Option<PathBuf>,
    /// The coordinator's address. Its token is read from EVALSWEEP_TOKEN
    #[arg(long, env = "EVALSWEEP_COORDINATOR", value_name = "URL")]
    coordinator: Option<String>,
    #[command(flatten)]
    tls: TlsArgs,
}

#[derive(Args)]
pub struct StatusArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct PauseArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// Only this model. Repeat the flag for several
    #[arg(long, value_name = "NAME")]
    pub model: Vec<String>,
}

#[derive(Args)]
pub struct ViewArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// Only print the address
    #[arg(long)]
    pub no_open: bool,
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, default_value = "0", hide_default_value = true)]
    pub port: u16,
}

impl TargetArgs {
    /// On a fleet, a run without a name stands for all.
    pub fn subject(&self) -> Result<Subject> {
        let coordinator = self.coordinator.as_deref().filter(|url| !url.is_empty());
        let on_fleet =
            |url, run: &str| Ok(Subject::Fleet(Remote::new(self.tls.link(url)?, run).into()));
        let dir = match (&self.out, coordinator) {
            (Some(dir), _) => dir.clone(),
            (None, Some(url)) => return on_fleet(url, self.run.as_deref().unwrap_or_default()),
            (None, None) => self
                .run
                .clone()
                .or(environment::variables().remove("EVALSWEEP_OUT"))
                .unwrap_or("out".into())
                .into(),
        };
        if !dir.is_dir() {
            return Err(bad_input(format!(
                "there is no folder {}; for a run on a fleet, give --coordinator",
                dir.display()
            )));
        }
        match coordinator.zip(Folder::run_name_in(&dir)?) {
            Some((url, run)) if Folder::holds_fleet_run(&dir)? => on_fleet(url, &run),
            _ => Ok(Subject::Folder(dir)),
        }
    }

    pub fn folder_of_its_name(&self) -> Option<PathBuf> {
        self.run.as_ref().map(PathBuf::from).filter(|dir| dir.is_dir())
    }
}
