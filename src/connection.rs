//! A run's coordinator, on a fleet or in this process, for every command that runs units.

use std::time::Duration;

use anyhow::Result;
use evalsweep_client::{Counts, Ending, Folder, Remote, follow};
use evalsweep_grid::{Model, RunSpec};
use tokio_util::sync::CancellationToken;

use crate::{
    args::ExecutionArgs,
    exit::bad_input,
    local::Local,
    terminal::{Progress, note},
};

const LOCAL_WAIT: Duration = Duration::from_secs(60);

pub struct Connection {
    pub remote: Remote,
    local: Option<Local>,
    wait_for_worker: Option<Duration>,
    had_calls: bool,
    /// The ids of the models that the run has replies of.
    paid_models: Vec<String>,
    /// Those of them that cannot be called from here.
    replay_only: Vec<String>,
}

impl Connection {
    pub async fn open(args: &ExecutionArgs, folder: &Folder, run: &str) -> Result<Self> {
        let had_calls = folder.holds_calls();
        let wait = args.wait_seconds.map(Duration::from_secs);
        let (remote, local) = match args.place.fleet()? {
            Some(link) => (Remote::new(link, run), None),
            None => {
                let local = Local::start(args, folder, run).await?;
                (Remote::new(local.link.clone(), run).with_patience(LOCAL_WAIT), Some(local))
            }
        };
        if local.is_none() && (!args.work.endpoints.is_empty() || args.place.redis.is_some()) {
            tracing::warn!(
                "a fleet has its own endpoints and store: --endpoint and --redis are not used"
            );
        }
        let wait_for_worker = wait.or(local.as_ref().map(|_| LOCAL_WAIT));
        let (paid_models, replay_only) = Default::default();
        Ok(Self { remote, local, wait_for_worker, had_calls, paid_models, replay_only })
    }

    /// Finds out what the run has paid for, unless it is to start over.
    pub async fn look_back(&mut self, fresh: bool) -> Result<()> {
        let earlier = self.remote.before_submitting().await?.filter(|_| !fresh);
        self.paid_models =
            earlier.into_iter().flat_map(|run| run.spending).map(|it| it.model_id).collect();
        Ok(())
    }

    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// Refuses models that a local run cannot call, unless stored replies may finish them. On a
    /// fleet, a worker may yet come.
    pub async fn check(&mut self, models: &[&Model]) -> Result<()> {
        let Some(local) = &self.local else { return Ok(()) };
        for (model, reason) in
            local.unusable(models, self.wait_for_worker.unwrap_or(LOCAL_WAIT)).await
        {
            if !self.paid_models.contains(&model.id) {
                return Err(bad_input(reason));
            } else if !self.replay_only.contains(&model.id) {
                note(format_args!("Only stored replies of {} are used: {reason}", model.id));
                self.replay_only.push(model.id.clone());
            }
        }
        Ok(())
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
        if self.had_calls && !fresh && self.paid_models.is_empty() {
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
            let ending = follow(&self.remote, self.wait_for_worker, &self.replay_only, watch);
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
