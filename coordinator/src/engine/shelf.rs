//! Runs that have ended, and so need not be in memory.
//!
//! A coordinator keeps every run until it is deleted, and most have long been finished. Such a run
//! is put on the shelf: only its name and its last status are kept. It is read from the store again
//! when a client asks for more than that, or when a worker brings a late reply for it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use evalsweep_core::CellKey;
use evalsweep_proto::v1::{RunStatus, report::Kind};

use super::{Engine, leases::Holder, run::Run};
use crate::{
    RunId, Time,
    plan::Plan,
    store::{StoreError, StoredRun},
};

/// How many shelved runs are read to see whether they have paid for a new run's units.
const MOST_RELATED: usize = 3;

pub struct ShelvedRun {
    pub status: RunStatus,
    /// These three are as in [`Run`].
    pub namespace: String,
    pub totals: BTreeMap<String, [u64; 4]>,
    dormant: bool,
    /// The endpoints and models that it called or limited.
    pub scopes: BTreeSet<String>,
    cells: Vec<CellKey>,
    since: Time,
}

/// A run to read from the store. It is void once another reader has brought the run back.
#[derive(Clone, Copy)]
pub struct ShelfTicket {
    pub run: RunId,
    since: Time,
}

impl Run {
    /// Whether nothing can happen to it until a client or a returning worker names it.
    fn is_at_rest(&self) -> bool {
        !self.is_active()
            && !self.purchases.is_buying()
            && self.batches.is_settled()
            && Arc::strong_count(&self.readers) == 1
    }
}

impl Engine {
    /// Shelves the runs at rest that nobody has used since then. All that the engine has written
    /// must be in the store.
    pub fn shelve_unused(&mut self, since: Time, now: Time) {
        let is_unused = |run: &&Run| {
            run.used_at <= since
                && run.is_at_rest()
                && self.leases.load(Holder::Run(run.id)).total() == 0
        };
        for id in Vec::from_iter(self.runs.values().filter(is_unused).map(|run| run.id)) {
            let status = self.view(now).run_status(&self.runs[&id]);
            let Some(run) = self.remove_run(id) else { continue };
            let shelved = ShelvedRun {
                status,
                scopes: run.scopes().map(String::from).collect(),
                cells: run.plan.cell_keys().collect(),
                namespace: run.record.namespace,
                totals: run.totals,
                dormant: run.dormant,
                since: now,
            };
            self.shelf.insert(id, shelved);
            self.out.shelved.push(id);
        }
    }

    /// Keeps the named run in memory for a while. If it is shelved, says what to read first.
    pub fn reach_for(&mut self, name: &str, now: Time) -> Option<ShelfTicket> {
        self.runs
            .values_mut()
            .filter(|run| run.record.name == name)
            .for_each(|run| run.used_at = now);
        let (&run, shelved) = self.shelf.iter().find(|(_, it)| it.status.run == name)?;
        Some(ShelfTicket { run, since: shelved.since })
    }

    pub fn unshelve(
        &mut self,
        ticket: ShelfTicket,
        stored: StoredRun,
        plan: Option<Plan>,
        now: Time,
    ) -> Result<(), StoreError> {
        let Some(shelved) = self.shelf.get(&ticket.run).filter(|it| it.since == ticket.since)
        else {
            return Ok(());
        };
        self.restore(ticket.run, stored, plan, shelved.dormant, now)?;
        if let Some((shelved, run)) =
            self.shelf.remove(&ticket.run).zip(self.runs.get_mut(&ticket.run))
        {
            run.totals.extend(shelved.totals);
            for (lane, model) in run.queue.lanes.iter_mut().zip(shelved.status.models) {
                lane.last_error = model.last_error;
            }
        }
        Ok(())
    }

    /// The names of the shelved runs that have the most cells in common with this plan.
    pub fn shelved_like(&self, plan: &Plan) -> Vec<String> {
        let cells = BTreeSet::from_iter(plan.cell_keys());
        let shared = |run: &ShelvedRun| run.cells.iter().filter(|key| cells.contains(key)).count();
        let mut related = Vec::from_iter(self.shelf.values().rev().filter(|run| shared(run) > 0));
        related.sort_by_cached_key(|run| Reverse(shared(run)));
        related.iter().take(MOST_RELATED).map(|run| run.status.run.clone()).collect()
    }

    /// The names of the shelved runs that a report has something paid for.
    pub(super) fn shelved_in(&self, report: &Kind) -> Vec<String> {
        let runs = match report {
            _ if self.shelf.is_empty() => Vec::new(),
            Kind::Hello(hello) => hello.permits.iter().map(|permit| permit.run).collect(),
            Kind::Answered(answered) => answered.permit.iter().map(|permit| permit.run).collect(),
            Kind::Finished(finished) => vec![finished.run],
            _ => Vec::new(),
        };
        runs.iter().filter_map(|run| Some(self.shelf.get(run)?.status.run.clone())).collect()
    }
}
