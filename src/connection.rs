//! A run's coordinator, on a fleet or in this process, for every command that runs units.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use evalsweep_client::{
    Circumstances, Claim, Counts, Ending, Folder, Remote, ReplySource, Start, follow,
};
use evalsweep_core::{Grid, Model, RunSpec, identity};
use evalsweep_proto::v1::RunStatus;
use tokio_util::sync::CancellationToken;

use crate::{
    args::ExecutionArgs,
    exit::bad_input,
    listing::Lister,
    local::Local,
    paid_replies::PaidReplies,
    terminal::{Progress, money, note},
};

const LOCAL_WAIT: Duration = Duration::from_secs(60);
/// vLLM takes many minutes to start again with a large model.
const SERVER_WAIT: Duration = Duration::from_secs(1800);

pub struct Connection {
    pub remote: Remote,
    local: Option<Local>,
    wait_for_worker: Option<Duration>,
    claim: Claim,
    reuse: Vec<String>,
    paid: PaidReplies,
    /// By name, what answered for its models when it last ran.
    identities: BTreeMap<String, String>,
    /// Whether the coordinator has a checkpoint of the run to go on from.
    is_known: bool,
    /// Whether it has or will get replies of models that it has not paid.
    has_reused: bool,
    /// The ids of the models that the run has replies of.
    paid_models: Vec<String>,
    /// Those of them that cannot be called from here.
    replay_only: Vec<String>,
}

impl Connection {
    /// `name` is the run's, if the user gave one.
    pub async fn open(args: &ExecutionArgs, folder: &Folder, name: Option<&str>) -> Result<Self> {
        let claim = folder.claim(name, args.place.place(), args.fresh)?;
        let run = claim.name();
        let wait = args.wait_seconds.map(Duration::from_secs);
        let (remote, local) = match args.place.fleet()? {
            Some(link) => (Remote::new(link, run), None),
            None => {
                let local = Local::start(args, folder, run).await?;
                (Remote::new(local.link.clone(), run).with_patience(LOCAL_WAIT), Some(local))
            }
        };
        if local.is_none()
            && (!args.work.endpoints.is_empty()
                || args.work.serve.is_some()
                || args.place.redis.is_some())
        {
            tracing::warn!(
                "a fleet has its own endpoints and store: --endpoint, --serve and --redis are not used"
            );
        }
        let wait_for_worker = wait.or(local.as_ref().map(|_| SERVER_WAIT));
        let (paid_models, replay_only, paid, identities, is_known, has_reused) = Default::default();
        let reuse = args.place.reuse.clone();
        Ok(Self {
            remote,
            local,
            wait_for_worker,
            claim,
            reuse,
            paid,
            identities,
            is_known,
            has_reused,
            paid_models,
            replay_only,
        })
    }

    /// Finds out what the run has paid for, unless it is to start over.
    pub async fn look_back(&mut self, folder: &Folder, grid: &Grid, fresh: bool) -> Result<()> {
        let (dir, runs) = (folder.path(), self.remote.all_runs().await?);
        let names = Vec::from_iter(runs.iter().map(|it| it.run.clone()));
        self.paid = PaidReplies::reusing(&self.reuse, &names, fresh.then_some(dir)).await?;
        let earlier = runs.into_iter().find(|it| it.run == self.remote.run() && !fresh);
        self.is_known = earlier.is_some();
        let (has_budget, reuses_folder) = (grid.budget_usd.is_some(), self.paid.reuses(dir));
        self.claim
            .check(dir, Circumstances { is_known: self.is_known, has_budget, reuses_folder })?;
        self.paid.own_calls =
            (folder.holds_calls() && self.claim.owns_calls()).then(|| dir.to_owned());
        if let Some(run) = self.claim.continued().filter(|_| self.claim.leaves_folder()) {
            self.paid.add_checkpoint(dir, run, true).await?;
        }
        let has_reused = earlier.as_ref().map_or(self.paid.has_own(), |run| run.reused_calls > 0);
        self.has_reused = has_reused || !self.paid.reused.is_empty();
        let RunStatus { spending, identities, .. } = earlier.unwrap_or_default();
        (self.paid_models, self.identities) =
            (spending.into_iter().map(|it| it.model_id).collect(), identities);
        Ok(())
    }

    pub fn lister(&self) -> Lister<'_> {
        self.local.as_ref().map_or(Lister::Fleet(&self.remote, self.wait_for_worker), |local| {
            Lister::Here(&local.endpoints)
        })
    }

    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// Refuses models that a local run cannot call, unless stored replies may finish them. On a
    /// fleet, a worker may yet come.
    pub async fn check(&mut self, models: &[&Model]) -> Result<()> {
        let Some(local) = &self.local else { return Ok(()) };
        for (model, reason) in
            local.unusable(models, self.wait_for_worker.unwrap_or(SERVER_WAIT)).await
        {
            if !self.has_reused && !self.paid_models.contains(&model.id) {
                return Err(bad_input(reason));
            } else if !self.replay_only.contains(&model.id) {
                note(format_args!("Only stored replies of {} are used: {reason}", model.id));
                self.replay_only.push(model.id.clone());
            }
        }
        Ok(())
    }

    /// Returns the revisions that edited programs were given, by id.
    pub async fn submit(
        &mut self,
        folder: &Folder,
        spec: &RunSpec,
        fresh: bool,
    ) -> Result<BTreeMap<String, String>> {
        if let Some(local) = &mut self.local {
            // Only here is it known that a cloud's name does not stand for a gateway of the user's own.
            let mut models = spec.grid.models.iter().chain(spec.grid.helpers.values());
            let unpriced = models.find(|model| model.price.is_none() && local.is_hosted(model));
            if let Some(model) = unpriced.filter(|_| spec.grid.budget_usd.is_some()) {
                return Err(bad_input(format!(
                    "the price of {} is not known, so `budget_usd` cannot be kept; give it a `price` in the grid file",
                    model.id
                )));
            }
            local.start_worker().await?;
        }
        // A new run must exist before it can take replies, and must buy none meanwhile.
        let hold = !self.is_known && (self.paid.has_own() || !self.paid.reused.is_empty());
        let held = match hold {
            true => Some(self.remote.submit(spec, Start { fresh, hold }).await?),
            false => None,
        };
        self.paid.copy_into(&self.remote, !self.is_known).await?;
        self.claim.record(folder)?;
        let status = self.remote.submit(spec, Start { fresh: fresh && !hold, hold: false }).await?;
        let revisions = status.revisions.clone();
        folder.save_spec(&spec.revised(&revisions))?;
        for (name, now) in status.identities.iter().filter(|(_, it)| identity::is_code(it)) {
            if let Some(before) = self.identities.get(name).filter(|before| *before != now) {
                note(format_args!(
                    "The program of {name} was edited, from `{before}` to `{now}`. Its earlier replies are kept, but not used."
                ));
            }
        }
        if !status.other_weights.is_empty() {
            // On a fleet, the right weights may yet come.
            match self.local {
                Some(_) => return Err(bad_input(status.other_weights.join("\n"))),
                None => status.other_weights.iter().for_each(|reason| tracing::warn!("{reason}")),
            }
        }
        let name = &held.as_ref().unwrap_or(&status).set_aside_as;
        if !name.is_empty() {
            note(format_args!("The earlier checkpoint is kept as `{name}`; --name resumes it."));
        }
        let unused = status
            .overlaps
            .iter()
            .filter(|it| !fresh && !self.paid.reused.contains(&ReplySource::Run(it.run.clone())));
        if let Some(other) = unused.max_by_key(|it| it.units).filter(|_| !self.has_reused) {
            let saving = (other.cost_usd > 0.0)
                .then(|| format!(", and about {}", money(Some(other.cost_usd))));
            tracing::warn!(
                "the run `{}` has already paid for {} of these units; they are now being bought again. Stop this run and repeat it with `--reuse {0}` to save their calls{}",
                other.run,
                other.units,
                saving.unwrap_or_default()
            );
        }
        let Counts { planned, done, .. } = Counts::of(&status.models);
        note(format_args!(
            "Run `{}`: {}, {done} done already.",
            status.run,
            evalsweep_core::text::counted(planned, "unit")
        ));
        Ok(revisions)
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
