//! Leases units to workers, takes them back, and records their results.

use evalsweep_core::{Digest, Status};
use evalsweep_proto::v1::Finished;

use super::{
    Engine,
    fleet::WorkerId,
    leases::{Holder, Lease, LeaseId, Phase},
    placement::{self, Need, Pick},
    queue::{Origin, Queue, UnitState},
};
use crate::{
    RunId, Time,
    plan::{LaneId, UnitId},
    store::ResultMeta,
};

const FATAL_LOSSES: u32 = 4;

impl Engine {
    pub(super) fn dispatch(&mut self, now: Time) {
        let mut lanes: Vec<(RunId, LaneId)> = Vec::new();
        for run in self.runs.values_mut().filter(|run| run.is_active()) {
            run.queue.tidy();
            let unpaused =
                run.plan.lanes.iter_enumerated().filter(|(_, it)| !run.is_paused(it.target));
            lanes.extend(unpaused.map(|(lane, _)| (run.id, lane)));
        }
        while let Some(index) = placement::next_lane(self.view(now), &lanes) {
            let (id, lane) = lanes[index];
            let (pick, stuck) = placement::place(self.view(now), &self.runs[&id], lane);
            for shard in stuck {
                let shard = self
                    .runs
                    .get_mut(&id)
                    .and_then(|run| run.queue.shard(lane, Origin::Shard(shard)));
                shard.map(|shard| shard.stuck_since.get_or_insert(now));
            }
            match pick {
                Some(pick) => self.assign(id, lane, pick),
                None => drop(lanes.swap_remove(index)),
            }
        }
    }

    fn assign(&mut self, id: RunId, lane: LaneId, Pick { unit, worker, origin }: Pick) {
        let turn = self.next_number();
        let Some(run) = self.runs.get_mut(&id) else { return };
        (run.turn, run.queue.lanes[lane].turn) = (turn, turn);
        let cache = run.queue.lease(unit, origin, worker);
        run.queue.tidy();
        let target =
            if let Origin::Again(target) = origin { target } else { run.plan.tested_by(unit) };
        let (Need { bytes, suspect, .. }, cached_bytes) =
            (Need::of(run, unit, None), cache.cached_bytes);
        let offer = self.fleet.get(worker).and_then(|it| it.offer(run.plan.model(target)));
        if let Some(offer) = offer.filter(|it| it.shares_running) {
            self.limiter.make_room(run.routes[target], offer.capacity);
        }
        let lease = Lease {
            server: offer.map_or(0, |it| it.server),
            run: id,
            lane,
            unit,
            worker,
            target,
            origin,
            cached_bytes,
            bytes,
            suspect,
            asks: 0,
            calls: 0,
        };
        let lease = self.leases.open(lease);
        let is_fatal = run.queue.losses.get(&unit).is_some_and(|losses| *losses >= FATAL_LOSSES);
        let give_up =
            is_fatal.then(|| format!("{FATAL_LOSSES} workers died while running this unit"));
        // Every cell's units of one group of items reach the same replica.
        let group = match origin {
            Origin::Shard(shard) => run.plan.entry(run.plan.lanes[lane].shards[shard].start).item,
            Origin::Again(_) | Origin::Replay => run.plan.units[unit].key,
        };
        let session = self.fleet.session(worker);
        self.out.spec(session.filter(|_| self.fleet.lacks_spec(worker, id, run.version)), run);
        self.out.assign(session, run, unit, lease, (cache.marks, group.number()), give_up);
        self.note_load(worker);
    }

    /// Changes how many asks and calls a lease has outstanding.
    pub(super) fn shift(&mut self, lease: LeaseId, asks: i32, calls: i32) {
        if let Some(worker) = self.leases.shift(lease, asks, calls) {
            self.note_load(worker);
        }
    }

    fn note_load(&mut self, worker: WorkerId) {
        let preparing = self.leases.load(Holder::Worker(worker)).of(Phase::Preparing);
        self.fleet.update(worker, |worker| worker.preparing = preparing);
    }

    /// Ends a lease. Its calls in flight go on.
    fn release(&mut self, id: LeaseId) -> Option<Lease> {
        let lease = self.leases.close(id)?;
        self.note_load(lease.worker);
        let run = self.runs.get_mut(&lease.run)?;
        if lease.asks > 0 {
            run.purchases.asks.retain(|ask| ask.lease != id);
        }
        if let Some(shard) = run.queue.shard(lease.lane, lease.origin) {
            shard.released();
        }
        Some(lease)
    }

    /// Takes a unit back from its worker. `then` says what becomes of it.
    pub(super) fn recall(&mut self, id: LeaseId, then: impl FnOnce(&mut Queue, &Lease)) {
        let Some(lease) = self.release(id) else { return };
        self.out.recall(self.fleet.session(lease.worker), id);
        if let Some(run) = self.runs.get_mut(&lease.run) {
            then(&mut run.queue, &lease);
        }
    }

    /// Sends units back to wait for what they were leased for.
    pub(super) fn requeue(&mut self, leases: impl IntoIterator<Item = LeaseId>) {
        for id in leases {
            self.recall(id, |queue, lease| queue.requeue(lease.unit, lease.target));
        }
    }

    /// A result is kept whatever became of its lease or its plan: it was paid for.
    pub(super) fn finished(
        &mut self,
        worker: WorkerId,
        lease: LeaseId,
        key: Digest,
        finished: Finished,
        now: Time,
    ) {
        let meta = match Status::named(&finished.status).unwrap_or_default() {
            Status::Ok => ResultMeta::Ok { score: finished.score },
            Status::NoAnswer => ResultMeta::NoAnswer,
            Status::TooLong => ResultMeta::TooLong { window: finished.window },
            Status::Error => ResultMeta::Error { next_attempt: finished.next_attempt },
        };
        let Finished { run: id, outcome_json: outcome, error, .. } = finished;
        let unit = UnitId::from_raw(finished.unit);
        let held = self.leases.held_by(worker, lease).map(|_| lease);
        if self.runs.get(&id).is_some_and(|run| run.rests_on_other_snapshot(&outcome)) {
            return self.requeue(held);
        }
        if held.is_some() {
            self.release(lease);
        }
        let Some(run) = self.runs.get_mut(&id) else { return };
        let meta = run.store_result(key, meta, outcome, &mut self.out.writes);
        let status = meta.status();
        let is_planned = run.plan.units.get(unit).is_some_and(|planned| planned.key == key);
        let is_first = is_planned && !matches!(run.queue.state(unit), UnitState::Done(_));
        if is_planned && run.queue.set(unit, UnitState::Done(status)) {
            let has_stopped = is_first && run.stopping.record(unit, meta.score(), &mut run.queue);
            run.sequences.end(unit);
            if let Some(totals) = run.totals.get_mut(&run.plan.cell(unit).model.name) {
                totals[status as usize] += 1;
            }
            if status == Status::Error {
                run.queue.lanes[run.plan.lane(run.plan.units[unit].cell)].last_error = error;
            }
            if run.is_finished() {
                self.restate_limits(now);
            }
            if has_stopped {
                let is_skipped = |lease: &LeaseId| {
                    self.leases
                        .get(*lease)
                        .is_some_and(|it| self.runs[&id].queue.state(it.unit) == UnitState::Skipped)
                };
                self.requeue(Vec::from_iter(self.leases.of_run(id).into_iter().filter(is_skipped)));
            }
        }
    }
}
