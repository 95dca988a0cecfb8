//! Units that are with a worker, and the counts that follow from what each is doing.

use evalsweep_proto::v1::{Lease, Recall, order};

use super::{Engine, LeaseId, WorkerId, lane::CacheHint};
use crate::RunId;

pub struct Held {
    pub run: RunId,
    pub unit: u32,
    pub worker: WorkerId,
    /// The target that it was sent to this worker for.
    pub target: usize,
    pub shard: Option<usize>,
    pub cache: CacheHint,
    pub bytes: u64,
    /// It has died with other workers, and may be what killed them.
    pub suspect: bool,
    pub asks: u32,
    pub calls: u32,
}

impl Engine {
    /// The lease that a worker means, if it still holds it.
    pub(super) fn live_lease(&self, worker: WorkerId, lease: Option<Lease>) -> Option<LeaseId> {
        let id = lease.filter(|lease| lease.epoch == self.epoch)?.sequence;
        (self.leases.get(&id)?.worker == worker).then_some(id)
    }

    pub(super) fn lease_token(&self, id: LeaseId) -> Option<Lease> {
        Some(Lease { epoch: self.epoch, sequence: id })
    }

    pub(super) fn hold(&mut self, id: LeaseId, held: Held) {
        self.count(&held, 1);
        self.fleet.update(held.worker, |worker| {
            worker.leases.insert(id);
            worker.held_bytes += held.bytes;
        });
        self.leases.insert(id, held);
    }

    /// Changes how many asks and calls a lease has outstanding.
    pub(super) fn shift(&mut self, id: LeaseId, asks: i32, calls: i32) {
        let Some(mut held) = self.leases.remove(&id) else { return };
        self.count(&held, -1);
        held.asks = held.asks.saturating_add_signed(asks);
        held.calls = held.calls.saturating_add_signed(calls);
        self.count(&held, 1);
        self.leases.insert(id, held);
    }

    fn count(&mut self, held: &Held, by: i32) {
        let add = |count: &mut u32| *count = count.saturating_add_signed(by);
        let Some(run) = self.runs.get_mut(&held.run) else { return };
        add(&mut run.leased);
        let lane = &mut run.lanes[run.plan.split(held.unit).0];
        if held.calls > 0 {
            add(&mut lane.calling);
        } else if held.asks > 0 {
            add(&mut lane.waiting);
        } else {
            add(&mut lane.preparing);
            self.fleet.update(held.worker, |worker| add(&mut worker.preparing));
        }
    }

    /// Ends a lease. The caller says what becomes of the unit; its calls in flight go on.
    pub(super) fn release(&mut self, id: LeaseId) -> Option<Held> {
        let held = self.leases.remove(&id)?;
        self.count(&held, -1);
        self.fleet.update(held.worker, |worker| {
            worker.leases.remove(&id);
            worker.held_bytes -= held.bytes;
        });
        let run = self.runs.get_mut(&held.run)?;
        if held.asks > 0 {
            run.waiting.retain(|waiting| waiting.lease != id);
        }
        let lane = &mut run.lanes[run.plan.split(held.unit).0];
        if let Some(shard) = held.shard.and_then(|shard| lane.open.get_mut(&shard)) {
            shard.released();
        }
        Some(held)
    }

    /// Ends a lease and tells the worker to drop the unit.
    pub(super) fn recall(&mut self, id: LeaseId) -> Option<Held> {
        let held = self.release(id)?;
        let recall = Recall { lease: self.lease_token(id) };
        self.out.order(self.fleet.session(held.worker), order::Kind::Recall(recall));
        Some(held)
    }

    /// Sends a unit back to wait for a worker with `target`, or with the one that it was leased for.
    pub(super) fn requeue(&mut self, id: LeaseId, target: Option<usize>) {
        if let Some(held) = self.recall(id)
            && let Some(run) = self.runs.get_mut(&held.run)
        {
            run.queue_again(held.unit, target.unwrap_or(held.target));
        }
    }

    pub(super) fn recall_run(&mut self, run: RunId) {
        let of_run = self.leases.iter().filter(|(_, held)| held.run == run);
        for id in of_run.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.requeue(id, None);
        }
    }
}
