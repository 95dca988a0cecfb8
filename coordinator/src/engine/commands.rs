//! What clients ask for: submitting, cancelling and deleting runs.

use std::collections::BTreeSet;

use bytes::Bytes;
use evalsweep_core::{Digest, SCORING_VERSION};

use super::{
    Engine,
    leases::Holder,
    run::{Run, RunRecord},
};
use crate::{
    RunId, Time,
    plan::Plan,
    store::{ResultMeta, StoreError, StoredRun, Table, Write, parse_document},
};

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("there is no run `{name}`{suggestion}")]
    NoSuchRun { name: String, suggestion: String },
    #[error("run `{0}` is still running; cancel it first")]
    Running(String),
    #[error("run `{0}` is not running; `evalsweep run` resumes it")]
    NotRunning(String),
    #[error("run `{0}` is being read from the store; try again")]
    Shelved(String),
    #[error("the run has no model `{name}`{suggestion}")]
    NoSuchModel { name: String, suggestion: String },
    #[error(transparent)]
    NoPlan(#[from] crate::chunks::ChunkStoreError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the grid is not JSON: {0}")]
    Spec(#[from] serde_json::Error),
    #[error("the ledger that came with the replies is damaged: {0}")]
    Books(serde_json::Error),
    #[error(
        "the replies of {id} to reuse came from `{theirs}`, but this run's came from `{ours}`; leave that source out"
    )]
    OtherIdentity { id: String, ours: String, theirs: String },
}

#[derive(Clone, Copy, Default)]
pub struct Submission {
    /// Sets an earlier run of the name aside.
    pub fresh: bool,
    /// Leaves the run cancelled.
    pub hold: bool,
    /// Equal when a request is repeated, unless it is 0.
    pub id: u64,
}

/// As in [`evalsweep_proto::v1::ImportRequest`].
#[derive(Default)]
pub struct Import {
    pub calls: Vec<(Digest, Bytes)>,
    pub books_json: Bytes,
    pub is_own: bool,
    pub spent_usd: f64,
}

impl Engine {
    /// Loads a stored run into the engine. Units that ended in `error` stay so until the run is
    /// submitted again. `plan` is `None` if the run's manifests are gone. A `dormant` run starts
    /// nothing until it is submitted.
    pub fn restore(
        &mut self,
        id: RunId,
        stored: StoredRun,
        plan: Option<Plan>,
        dormant: bool,
        now: Time,
    ) -> Result<(), StoreError> {
        let mut run = Run::new(id, super::stored_record(&stored)?, stored)?;
        (run.dormant, run.used_at) = (dormant, now);
        if let Some(plan) = plan {
            run.set_plan(plan, &mut self.limiter, |_, _| true);
        }
        // A run that goes on must not mix two ways of scoring. One that has ended stays as it is.
        let is_outdated = run.is_active() && run.plan.spec.scoring != SCORING_VERSION;
        if let Some(plan) = is_outdated.then(|| run.plan.rescored(SCORING_VERSION).ok()).flatten() {
            run.record.spec = parse_document("run", &plan.spec_json)?;
            run.set_plan(plan, &mut self.limiter, |_, _| true);
            run.save_record(&mut self.out.writes);
        }
        self.runs.insert(id, run);
        self.restate_limits(now);
        Ok(())
    }

    /// Returns the name that `fresh` gave an earlier run.
    pub fn submit(
        &mut self,
        name: &str,
        plan: Plan,
        Submission { fresh, hold, id: submission }: Submission,
        now: Time,
    ) -> Result<Option<String>, CommandError> {
        if self.reach_for(name, now).is_some() {
            return Err(CommandError::Shelved(name.to_owned()));
        }
        let plan = match self.view(now).find(name) {
            Ok(earlier) if !fresh => {
                earlier.with_edits(plan.continuing(&earlier.plan), &self.fleet)
            }
            _ => plan,
        };
        let spec = serde_json::from_slice(&plan.spec_json)?;
        let mut record = RunRecord {
            name: name.into(),
            namespace: name.into(),
            cancelled: hold,
            submission,
            paused: BTreeSet::new(),
            all_paused: false,
            spec,
        };
        let is_repeat = |run: &Run| submission != 0 && run.record.submission == submission;
        let fresh = fresh && !self.view(now).find(name).is_ok_and(is_repeat);
        let earlier = self.view(now).find(name).map(|run| run.id).ok();
        let is_free = |name: &String| self.view(now).names().all(|taken| taken != name);
        let set_aside_as =
            earlier.filter(|_| fresh).and((1..).map(|n| format!("{name}~{n}")).find(is_free));
        let mut run = match earlier.filter(|_| !fresh).and_then(|id| self.take_run(id)) {
            Some(run) => {
                // Neither an edit nor a client that restarts must undo a pause.
                if run.is_active() {
                    (record.paused, record.all_paused) =
                        (run.paused_in(&plan), run.record.all_paused);
                }
                Run { record, dormant: false, ..run }
            }
            None => Run::new(self.next_number(), record, StoredRun::default())?,
        };
        if let Some((id, name)) = earlier.zip(set_aside_as.as_deref()) {
            self.halt(id, name);
        }
        // The user may have mended a key or topped up an account.
        self.fleet.update_all(|worker| {
            worker.bans.retain(|id, _| plan.targets.iter().all(|target| target.model.id != *id));
            worker.retry_loads();
        });
        run.set_plan(plan, &mut self.limiter, |model, meta| match meta {
            ResultMeta::Ok { .. } | ResultMeta::NoAnswer => true,
            ResultMeta::TooLong { window } => self.fleet.window(model) <= window,
            ResultMeta::Error { .. } => false,
        });
        run.routes.iter().for_each(|route| self.limiter.recheck(*route, now));
        run.batches.forsake_unknown(now);
        run.review_pins(&self.fleet, &mut self.out.writes);
        run.used_at = now;
        run.save_record(&mut self.out.writes);
        self.runs.insert(run.id, run);
        self.restate_limits(now);
        Ok(set_aside_as)
    }

    /// Takes replies that were paid for elsewhere.
    pub fn import(&mut self, name: &str, import: Import, now: Time) -> Result<(), CommandError> {
        let id = self.view(now).find(name)?.id;
        let Some(run) = self.runs.get_mut(&id) else { return Ok(()) };
        if !import.books_json.is_empty() {
            run.import_books(&import.books_json, import.is_own, &mut self.out.writes)?;
        }
        run.ledger.doubt_at_least(import.spent_usd);
        let new =
            Vec::from_iter(import.calls.into_iter().filter(|(key, _)| run.purchases.store(*key)));
        run.ledger.note_reused(if import.is_own { 0 } else { new.len() as u64 });
        self.out.writes.extend(new.into_iter().map(|(key, reply)| Write::Call {
            run: id,
            key,
            reply,
        }));
        Ok(())
    }

    /// Forgets replies or results that the store has lost, so that the next submission makes them
    /// again.
    pub fn forget(&mut self, id: RunId, table: Table, keys: Vec<Digest>) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        for key in keys {
            match table {
                Table::Calls => run.purchases.forget(key),
                Table::Results => drop(run.results.remove(&key)),
            }
        }
    }

    /// Takes a run out of the engine with nothing leased and no batch half made.
    pub(super) fn take_run(&mut self, id: RunId) -> Option<Run> {
        self.requeue(self.leases.of_run(id));
        let mut run = self.runs.remove(&id)?;
        run.batches.close_unsent(&mut self.out.writes).iter().for_each(|batch| run.free(batch));
        Some(run)
    }

    fn halt(&mut self, id: RunId, name: &str) {
        if let Some(mut run) = self.take_run(id) {
            (run.record.cancelled, run.record.name) = (true, name.to_owned());
            run.save_record(&mut self.out.writes);
            self.runs.insert(id, run);
        }
    }

    pub fn cancel(&mut self, name: &str, now: Time) -> Result<(), CommandError> {
        self.halt(self.view(now).find(name)?.id, name);
        self.restate_limits(now);
        Ok(())
    }

    /// Returns the run's id, and the namespace of its chunks if no other run uses it.
    pub fn delete(
        &mut self,
        name: &str,
        now: Time,
    ) -> Result<(RunId, Option<String>), CommandError> {
        let run = self.view(now).find(name)?;
        if self.view(now).is_running(name) {
            return Err(CommandError::Running(name.to_owned()));
        }
        let (id, namespace) = (run.id, run.record.namespace.clone());
        self.remove_run(id);
        self.out.writes.push(Write::DeleteRun(id));
        self.restate_limits(now);
        self.forget_unused_limits();
        let shelved = self.shelf.values().map(|run| &run.namespace);
        let mut others = self.runs.values().map(|run| &run.record.namespace).chain(shelved);
        Ok((id, others.all(|other| *other != namespace).then_some(namespace)))
    }

    /// Takes a run out of the engine, and out of the workers' memory.
    pub(super) fn remove_run(&mut self, id: RunId) -> Option<Run> {
        let run = self.take_run(id);
        self.leases.forget(Holder::Run(id));
        self.fleet.update_all(|worker| {
            self.out.forget(worker.specs.remove(&id).and(worker.session()), id);
        });
        run
    }
}
