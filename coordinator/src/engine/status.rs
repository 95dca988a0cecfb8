//! How far each run is, and what it is waiting for.

use std::collections::BTreeMap;

use evalsweep_grid::Status;
use evalsweep_proto::v1::{Hindrance, ModelStatus, RunState, RunStatus};

use super::{CommandError, Engine, fleet::Reach, run::Run};
use crate::Time;

/// A run as it stands, for metrics.
pub struct RunReading<'a> {
    pub status: RunStatus,
    pub totals: &'a BTreeMap<String, [u64; 4]>,
}

impl Engine {
    /// Of one run, or of all if `name` is empty.
    pub fn status(&self, name: &str, now: Time) -> Result<Vec<RunStatus>, CommandError> {
        match name {
            "" => Ok(self.readings(now).map(|reading| reading.status).collect()),
            name => Ok(vec![self.run_status(self.find_planned(name)?, now)]),
        }
    }

    pub fn readings(&self, now: Time) -> impl Iterator<Item = RunReading<'_>> {
        self.runs
            .values()
            .map(move |run| RunReading { status: self.run_status(run, now), totals: &run.totals })
    }

    /// Cheap enough to ask at every step, unlike [`Self::status`].
    pub fn is_running(&self, name: &str, now: Time) -> bool {
        self.find(name).is_ok_and(|run| self.state(run, now) == RunState::Running)
    }

    pub fn workers_up(&self) -> u32 {
        self.fleet.iter().filter(|(_, worker)| worker.is_up()).count() as u32
    }

    fn state(&self, run: &Run, now: Time) -> RunState {
        let stuck = |model| self.is_stuck(run, model, now);
        if run.is_finished() && !run.lanes.is_empty() {
            RunState::Finished
        } else if run.record.cancelled {
            RunState::Cancelled
        } else if run.dormant || (run.leased == 0 && (0..run.lanes.len()).all(stuck)) {
            RunState::Stopped
        } else {
            RunState::Running
        }
    }

    /// Whether nothing more can come of the model until the run is submitted again.
    fn is_stuck(&self, run: &Run, model: usize, now: Time) -> bool {
        let lane = &run.lanes[model];
        let refused =
            |target| matches!(self.fleet.reach(run.model(target), now), Reach::Refused(_));
        // Parked units wake when their call ends, unless it is in a batch that nobody may collect.
        let will_wake = lane.parked > 0 && (run.batches.is_empty() || !refused(model));
        lane.progress.remaining() == 0 || (!will_wake && lane.needs(model, &run.plan).all(refused))
    }

    pub(super) fn run_status(&self, run: &Run, now: Time) -> RunStatus {
        RunStatus {
            run: run.record.name.clone(),
            state: self.state(run, now).into(),
            models: (0..run.lanes.len()).map(|model| self.model_status(run, model, now)).collect(),
            spending: run.ledger.spending(),
            budget_usd: run.plan.spec.grid.budget_usd,
            in_doubt_usd: run.ledger.in_doubt(),
            set_aside_as: String::new(),
        }
    }

    fn model_status(&self, run: &Run, model: usize, now: Time) -> ModelStatus {
        let (lane, progress) = (&run.lanes[model], &run.lanes[model].progress);
        let working = run.is_active() && progress.remaining() > 0;
        let (hindrance, reason) =
            working.then(|| self.hindrance(run, model, now)).flatten().unwrap_or_default();
        let rate = if working { progress.units_per_second(now) } else { 0.0 };
        ModelStatus {
            name: run.model(model).name.clone(),
            id: run.model(model).id.clone(),
            planned: progress.planned.into(),
            ok: progress.count(Status::Ok).into(),
            no_answer: progress.count(Status::NoAnswer).into(),
            too_long: progress.count(Status::TooLong).into(),
            errors: progress.count(Status::Error).into(),
            running: lane.leased().into(),
            units_per_second: rate,
            seconds_left: (rate > 0.0).then(|| f64::from(progress.remaining()) / rate),
            hindrance: hindrance.into(),
            reason,
            last_error: progress.last_error.clone(),
        }
    }

    fn hindrance(&self, run: &Run, model: usize, now: Time) -> Option<(Hindrance, String)> {
        let (lane, name) = (&run.lanes[model], &run.model(model).name);
        let unreached = lane
            .needs(model, &run.plan)
            .chain((lane.parked > 0).then_some(model))
            .find_map(|target| {
                let id = &run.model(target).id;
                match self.fleet.reach(run.model(target), now) {
                    Reach::Served => None,
                    Reach::Refused(reason) => {
                        Some((Hindrance::Refused, format!("{id} is stopped: {reason}")))
                    }
                    Reach::Nobody(reason) => {
                        let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                        Some((Hindrance::NoWorker, format!("no worker serves {id}{reason}")))
                    }
                }
            });
        if unreached.is_some() {
            unreached
        } else if lane.parked > 0 && !run.batches.is_empty() {
            Some((Hindrance::Batch, format!("{name} is waiting for a provider batch")))
        } else if lane.out_of_budget {
            let budget = run.plan.spec.grid.budget_usd.unwrap_or_default();
            let reason = format!(
                "{name} is stopped: what is left of the budget of ${budget} might not cover its \
                 next call; raise `budget_usd` or lower `max_tokens`, and run again"
            );
            Some((Hindrance::Budget, reason))
        } else if lane.waiting > 0 && self.limiter.free_at(run.routes[model]) > now {
            Some((Hindrance::Limit, format!("{name} is waiting for its rate limit")))
        } else {
            None
        }
    }
}
