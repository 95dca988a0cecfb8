//! What clients ask for: submitting, cancelling and deleting runs, and reading them.

use std::sync::Arc;

use evalsweep_grid::Digest;
use evalsweep_proto::v1::{Forget, RunState, RunStatus, order};
use serde_json::value::RawValue;

use super::{
    Engine,
    run::{Record, Run},
};
use crate::{
    RunId, Time,
    plan::Plan,
    store::{Mark, StoreError, StoredRun, Write},
};

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("there is no run `{name}`{suggestion}")]
    NoSuchRun { name: String, suggestion: String },
    #[error("run `{0}` is still running; cancel it first")]
    Running(String),
    #[error(transparent)]
    NoPlan(#[from] crate::chunks::LibraryError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the grid is not JSON: {0}")]
    Spec(#[from] serde_json::Error),
}

impl Engine {
    /// Takes up a stored run. Its errors stand until it is submitted again. `plan` is `None` if its
    /// manifests are gone; a `dormant` run waits to be submitted.
    pub fn restore(
        &mut self,
        id: RunId,
        stored: StoredRun,
        plan: Option<Plan>,
        dormant: bool,
        now: Time,
    ) -> Result<(), StoreError> {
        let mut run = Run::new(id, super::stored_record(&stored)?, stored)?;
        run.dormant = dormant;
        if let Some(plan) = plan {
            run.set_plan(plan, &mut self.limiter, |_, _| true);
        }
        self.runs.insert(id, run);
        self.restate_limits(now);
        Ok(())
    }

    pub fn submit(
        &mut self,
        name: &str,
        plan: Plan,
        fresh: bool,
        now: Time,
    ) -> Result<RunStatus, CommandError> {
        let spec: Box<RawValue> = serde_json::from_slice(&plan.spec_json)?;
        let earlier = self.find(name).map(|run| run.id).ok();
        let set_aside_as = earlier.filter(|_| fresh).map(|id| self.set_aside(id));
        let record = Record { name: name.into(), library: name.into(), cancelled: false, spec };
        let mut run = match earlier.filter(|_| !fresh).and_then(|id| self.take_run(id)) {
            Some(mut run) => {
                (run.record, run.dormant) = (record, false);
                run
            }
            None => Run::new(self.epoch << 40 | self.next_number(), record, StoredRun::default())?,
        };
        // The user may have mended a key or topped up an account.
        self.fleet.update_all(|worker| {
            worker.bans.retain(|id, _| plan.targets.iter().all(|target| target.model.id != *id));
        });
        let windows: Vec<u32> = plan.targets.iter().map(|t| self.fleet.window(&t.model)).collect();
        run.set_plan(plan, &mut self.limiter, |model, mark| match mark {
            Mark::Ok | Mark::NoAnswer => true,
            Mark::TooLong { window } => windows[model] <= window,
            Mark::Error { .. } => false,
        });
        run.save_record(&mut self.out);
        let status = self.run_status(&run, now);
        self.runs.insert(run.id, run);
        self.restate_limits(now);
        Ok(RunStatus { set_aside_as: set_aside_as.unwrap_or_default(), ..status })
    }

    /// Takes a run out of the engine with nothing leased and no batch half made.
    fn take_run(&mut self, id: RunId) -> Option<Run> {
        self.recall_run(id);
        let mut run = self.runs.remove(&id)?;
        run.drop_unsent_batches(&mut self.out);
        Some(run)
    }

    fn halt(&mut self, id: RunId, new_name: Option<&str>) {
        if let Some(mut run) = self.take_run(id) {
            run.record.cancelled = true;
            if let Some(name) = new_name {
                name.clone_into(&mut run.record.name);
            }
            run.save_record(&mut self.out);
            self.runs.insert(id, run);
        }
    }

    fn set_aside(&mut self, id: RunId) -> String {
        let mut names = (1..).map(|n| format!("{}~{n}", self.runs[&id].record.name));
        let name = names.find(|name| self.find(name).is_err()).unwrap_or_default();
        self.halt(id, Some(&name));
        name
    }

    pub fn cancel(&mut self, name: &str, now: Time) -> Result<RunStatus, CommandError> {
        let id = self.find(name)?.id;
        self.halt(id, None);
        self.restate_limits(now);
        Ok(self.run_status(&self.runs[&id], now))
    }

    /// Returns the run's library, if no other run uses it.
    pub fn delete(&mut self, name: &str, now: Time) -> Result<Option<String>, CommandError> {
        let run = self.find(name)?;
        if self.run_status(run, now).state() == RunState::Running {
            return Err(CommandError::Running(name.to_owned()));
        }
        let (id, library) = (run.id, run.record.library.clone());
        self.take_run(id);
        self.out.writes.push(Write::DeleteRun(id));
        self.fleet.update_all(|worker| {
            if worker.plans.remove(&id).is_some() {
                self.out.order(worker.session, order::Kind::Forget(Forget { run: id }));
            }
        });
        self.restate_limits(now);
        Ok(self.runs.values().all(|run| run.record.library != library).then_some(library))
    }

    pub(super) fn find(&self, name: &str) -> Result<&Run, CommandError> {
        self.runs.values().find(|run| run.record.name == name).ok_or_else(|| {
            let names = self.runs.values().map(|run| run.record.name.as_str());
            let suggestion = evalsweep_grid::text::suggestion(name, names);
            CommandError::NoSuchRun { name: name.to_owned(), suggestion }
        })
    }

    pub(super) fn find_planned(&self, name: &str) -> Result<&Run, CommandError> {
        match self.find(name)? {
            run if run.lanes.is_empty() => {
                Err(crate::chunks::LibraryError::Missing(name.into()).into())
            }
            run => Ok(run),
        }
    }

    pub fn plan_of(
        &self,
        name: &str,
        now: Time,
    ) -> Result<(RunId, Arc<Plan>, RunStatus), CommandError> {
        let run = self.find_planned(name)?;
        Ok((run.id, Arc::clone(&run.plan), self.run_status(run, now)))
    }

    pub fn call_keys(&self, name: &str) -> Result<(RunId, Vec<Digest>), CommandError> {
        self.find(name).map(|run| (run.id, run.calls.iter().copied().collect()))
    }

    pub fn finished_keys(&self, name: &str) -> Result<Vec<Digest>, CommandError> {
        Ok(crate::store::finished(&self.find(name)?.marks).collect())
    }
}
