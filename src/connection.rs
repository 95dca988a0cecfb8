//! A run's coordinator, on a fleet or in this process, for every command that runs units.

use std::time::Duration;

use anyhow::Result;
use evalsweep_client::{Counts, Ending, Folder, Remote, follow};
use evalsweep_grid::{Model, RunSpec};
use tokio_util::sync::CancellationToken;

use crate::{
    args::ExecutionArgs,
    local::Local,
    terminal::{Progress, note},
};

const LOCAL_WAIT: Duration = Duration::from_secs(60);

pub struct Connection {
    pub remote: Remote,
    local: Option<Local>,
    wait_for_worker: Option<Duration>,
    had_calls: bool,
}

impl Connection {
    pub async fn open(args: &ExecutionArgs, folder: &Folder, run: &str) -> Result<Self> {
        let had_calls = folder.holds_calls();
        let wait = args.wait_seconds.map(Duration::from_secs);
        if let Some(link) = args.place.fleet()? {
            if !args.work.endpoints.is_empty() || args.place.redis.is_some() {
                tracing::warn!(
                    "a fleet has its own endpoints and store: --endpoint and --redis are not used"
                );
            }
            return Ok(Self {
                remote: Remote::new(link, run),
                local: None,
                wait_for_worker: wait,
                had_calls,
            });
        }
        let local = Local::start(args, folder, run).await?;
        let remote = Remote::new(local.link.clone(), run).with_patience(LOCAL_WAIT);
        Ok(Self {
            remote,
            local: Some(local),
            wait_for_worker: wait.or(Some(LOCAL_WAIT)),
            had_calls,
        })
    }

    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// Refuses models that a local run cannot call. On a fleet, a worker may yet come.
    pub async fn check(&self, models: &[&Model]) -> Result<()> {
        match &self.local {
            Some(local) => local.check(models, self.wait_for_worker.unwrap_or(LOCAL_WAIT)).await,
            None => Ok(()),
        }
    }

    pub async fn submit(&mut self, spec: &RunSpec, fresh: bool) -> Result<()> {
        if let Some(local) = &mut self.local {
            local.start_worker().await?;
        }
        let status = self.remote.submit(spec, fresh).await?;
        if !status.set_aside_as.is_empty() {
            let name = &status.set_aside_as;
            note(format_args!("The earlier checkpoint is kept as `{name}`; --name resumes it."));
        }
        if self.had_calls && !fresh && status.spending.iter().all(|spent| spent.calls == 0) {
            tracing::warn!(
                "the store has none of the calls behind this folder's results, so they are being \
                 bought again; Ctrl-C or `cancel` stops that"
            );
        }
        let Counts { planned, done, .. } = Counts::of(&status.models);
        note(format_args!("Run `{}`: {planned} units, {done} done already.", status.run));
        Ok(())
    }

    /// Shows progress until the run ends. Nothing, if it is interrupted first.
    ///
    /// On return, a local run has stored all that it paid for and makes no more calls.
    pub async fn follow(&mut self, interrupt: &CancellationToken) -> Result<Option<Ending>> {
        let mut progress = Progress::new();
        let following = async {
            let watch = |status: &_, warnings: &[String]| progress.update(status, warnings);
            let ending = follow(&self.remote, self.wait_for_worker, watch);
            Ok(interrupt.run_until_cancelled(ending).await.transpose()?)
        };
        let Some(local) = &mut self.local else { return following.await };
        let ending = local.supervise(following).await;
        drop(progress);
        if interrupt.is_cancelled() {
            note("Interrupted: finishing the calls in flight. Ctrl-C again gives them up.");
        }
        let drained = local.drain().await;
        ending.and_then(|ending| drained.map(|()| ending))
    }

    pub async fn close(self) -> Result<()> {
        match self.local {
            Some(local) => local.stop().await,
            None => Ok(()),
        }
    }
}
