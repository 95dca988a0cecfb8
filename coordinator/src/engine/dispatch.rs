//! Which unit goes to which worker.
//!
//! A unit is leased only when a slot is free for it and its model's limits are about to let it
//! call. So no worker sits on unstarted units, and a throttled model takes no slots from the rest.

use std::sync::Arc;

use bytes::Bytes;
use evalsweep_grid::{Hasher, Model};
use evalsweep_proto::v1::{self, Assign, order};

use super::{
    Engine, WorkerId,
    fleet::{Reach, Worker},
    lane::{CacheHint, Shard},
    leases::Held,
    run::Run,
};
use crate::{RunId, Time, plan::Plan, store::Mark};

/// A unit that has died with this many workers is kept apart from others like it, so that the next
/// death points at one of them.
const SUSPECT_LOSSES: u32 = 2;
const FATAL_LOSSES: u32 = 4;

/// How long a shard waits for its own worker while another is free: briefly at the end of a run,
/// and otherwise for a fair part of a prompt cache's lifetime.
const PATIENCE_AT_END: f64 = 2.0;
const PATIENCE: f64 = 60.0;

/// How many shards a model may be ahead of the slowest when the budget will not cover the plan.
const LEAD_SHARDS: usize = 2;

/// On the low side, so that a self-hosted cache is not overfilled.
const BYTES_PER_TOKEN: u64 = 3;

/// A unit and what it needs of a worker.
#[derive(Clone, Copy)]
struct Need<'a> {
    model: &'a Model,
    /// A prompt is held twice: as blocks, and as the body of a request.
    bytes: u64,
    suspect: bool,
}

struct Pick {
    unit: u32,
    worker: WorkerId,
    target: usize,
    shard: Option<usize>,
    cache: CacheHint,
}

impl<'a> Need<'a> {
    fn of(run: &'a Run, unit: u32, target: usize) -> Self {
        let entry = run.plan.place(run.plan.split(unit).1).entry;
        Self {
            model: run.model(target),
            bytes: 2 * (u64::from(entry.history_bytes) + u64::from(entry.record_bytes)),
            suspect: run.losses.get(&unit).is_some_and(|losses| *losses >= SUSPECT_LOSSES),
        }
    }
}

impl Engine {
    /// Each free slot goes to the run, and then the model, that holds the fewest. A slow model
    /// therefore cannot creep into all of them.
    pub(super) fn dispatch(&mut self, now: Time) {
        let active = self.runs.values().filter(|run| run.is_active());
        let mut lanes: Vec<(RunId, usize)> =
            active.flat_map(|run| (0..run.lanes.len()).map(|model| (run.id, model))).collect();
        while self.fleet.free().next().is_some() {
            let share = |index: &usize| {
                let (run, model) = (&self.runs[&lanes[*index].0], lanes[*index].1);
                (run.leased, run.turn, run.lanes[model].leased(), run.lanes[model].turn)
            };
            let Some(index) = (0..lanes.len()).min_by_key(share) else { break };
            let (run, model) = lanes[index];
            match self.pick_again(run, model, now).or_else(|| self.pick_fresh(run, model, now)) {
                Some(pick) => self.assign(run, pick),
                None => drop(lanes.swap_remove(index)),
            }
        }
    }

    /// How many calls to the target could start now, or `None` if the lane has units enough on
    /// their way to it. One more than fits is let through, to be ready when a limit lifts.
    fn room(&self, run: &Run, lane: usize, target: usize, now: Time) -> Option<u32> {
        let (lane, model) = (&run.lanes[lane], run.model(target));
        let room = match model.is_built_in() || model.batch {
            true => u32::MAX,
            false => self.limiter.room(run.routes[target], now),
        };
        (lane.waiting <= room.min(2) && lane.preparing + lane.waiting <= room)
            .then(|| room - lane.preparing - lane.waiting)
    }

    fn fits(&self, worker: &Worker, need: Need, now: Time) -> bool {
        let held = || worker.leases.iter().filter_map(|id| self.leases.get(id));
        let for_model = |held: &&Held| self.runs[&held.run].model(held.target).id == need.model.id;
        worker.has_free_slot()
            && worker.serves(need.model, now)
            && (worker.leases.is_empty() || worker.held_bytes + need.bytes <= worker.memory_bytes)
            && worker
                .capacity(need.model)
                .is_none_or(|most| held().filter(for_model).count() < most)
            && !(need.suspect && held().any(|held| held.suspect))
    }

    pub(super) fn has_free_worker(&self, run: &Run, unit: u32, target: usize, now: Time) -> bool {
        self.free_worker(Need::of(run, unit, target), now).is_some()
    }

    fn free_worker(&self, need: Need, now: Time) -> Option<WorkerId> {
        self.fleet.free().find(|(_, worker)| self.fits(worker, need, now)).map(|(id, _)| id)
    }

    fn pick_again(&mut self, id: RunId, model: usize, now: Time) -> Option<Pick> {
        let run = self.runs.get_mut(&id)?;
        let plan = Arc::clone(&run.plan);
        let (lane, is_done) = run.lane_mut(model);
        lane.again.retain(|_, queue| {
            while queue.pop_front_if(|unit| is_done(plan.split(*unit).1)).is_some() {}
            !queue.is_empty()
        });
        let run = &self.runs[&id];
        let pick = run.lanes[model].again.iter().find_map(|(&target, queue)| {
            let unit = *queue.front()?;
            self.room(run, model, target, now)?;
            let worker = self.free_worker(Need::of(run, unit, target), now)?;
            Some(Pick { unit, worker, target, shard: None, cache: CacheHint::default() })
        })?;
        let again = &mut self.runs.get_mut(&id)?.lanes[model].again;
        again.get_mut(&pick.target)?.pop_front();
        again.retain(|_, queue| !queue.is_empty());
        Some(pick)
    }

    /// Open shards go first, so that each is finished while its prefix is still cached.
    fn pick_fresh(&mut self, id: RunId, model: usize, now: Time) -> Option<Pick> {
        let run = self.runs.get_mut(&id)?;
        let plan = Arc::clone(&run.plan);
        let upcoming = tidy(run, &plan, model);
        let run = &self.runs[&id];
        let room =
            self.room(run, model, model, now).filter(|_| run.lanes[model].has_fresh(&plan))?;
        let patience = if upcoming.is_some() { PATIENCE } else { PATIENCE_AT_END };
        let mut stuck = Vec::new();
        let mut ready = run.lanes[model].open.iter().filter(|(_, shard)| shard.is_ready(&plan));
        let resumed = ready.find_map(|(index, shard)| {
            let worker = self.worker_for(run, model, shard, patience, now);
            stuck.extend(worker.is_none().then_some(*index));
            Some((*index, worker?))
        });
        let opened = match (resumed, &upcoming) {
            (None, Some(shard)) => self.worker_to_open(run, model, shard, room, now),
            _ => None,
        };

        let (lane, is_done) = self.runs.get_mut(&id)?.lane_mut(model);
        for index in stuck {
            lane.open.get_mut(&index)?.stuck_since.get_or_insert(now);
        }
        let (index, worker) = resumed.or(opened.map(|worker| (lane.cursor, worker)))?;
        if resumed.is_none() {
            lane.open.insert(index, upcoming?);
            lane.cursor += 1;
        }
        let shard = lane.open.get_mut(&index)?;
        let unit = plan.unit(model, shard.next);
        let cache = shard.lease(worker, &plan, is_done);
        if !shard.skip(is_done) {
            lane.open.remove(&index);
        }
        Some(Pick { unit, worker, target: model, shard: Some(index), cache })
    }

    fn worker_for(
        &self,
        run: &Run,
        model: usize,
        shard: &Shard,
        patience: f64,
        now: Time,
    ) -> Option<WorkerId> {
        let need = Need::of(run, run.plan.unit(model, shard.next), model);
        let home =
            shard.home.and_then(|id| self.fleet.get(id)).filter(|w| w.serves(need.model, now));
        // Without a cache at stake, moving costs only the transfer of its text.
        let patience = if shard.cacheable || patience == PATIENCE { patience } else { 0.0 };
        let patient = now - shard.stuck_since.unwrap_or(now) < patience;
        match home {
            Some(worker) if self.fits(worker, need, now) => shard.home,
            Some(_) if patient && shard.is_attached(&run.plan) => None,
            _ => self.free_worker(need, now),
        }
    }

    fn worker_to_open(
        &self,
        run: &Run,
        model: usize,
        shard: &Shard,
        room: u32,
        now: Time,
    ) -> Option<WorkerId> {
        let cached = || run.lanes[model].open.values().filter(|open| open.cacheable);
        // A new group that merely queues for the limit would delay those whose cache is running out.
        if (room == 0 && cached().next().is_some()) || self.is_ahead(run, model, now) {
            return None;
        }
        let need = Need::of(run, run.plan.unit(model, shard.next), model);
        let size = |shard: &Shard| u64::from(run.plan.place(shard.next).entry.history_bytes);
        let cache_has_room = |id, worker: &Worker| {
            let cache = worker.offer(need.model).map_or(0, |offer| offer.cache_tokens);
            let used = || cached().filter(|open| open.home == Some(id)).map(size).sum::<u64>();
            cache == 0
                || used() == 0
                || used() + size(shard) <= cache.saturating_mul(BYTES_PER_TOKEN)
        };
        let mut free = self.fleet.free();
        free.find(|(id, w)| self.fits(w, need, now) && cache_has_room(*id, w)).map(|(id, _)| id)
    }

    /// Whether the model would take budget that a slower one needs for the same items.
    fn is_ahead(&self, run: &Run, model: usize, now: Time) -> bool {
        let behind = |other: usize| {
            let (lane, cursor) = (&run.lanes[other], run.lanes[model].cursor);
            lane.cursor + LEAD_SHARDS <= cursor
                && run.model(other).price.is_some()
                && lane.has_fresh(&run.plan)
                && self.fleet.reach(run.model(other), now) == Reach::Served
        };
        run.in_step && run.model(model).price.is_some() && (0..run.lanes.len()).any(behind)
    }

    fn assign(&mut self, id: RunId, pick: Pick) {
        let Pick { unit, worker, target, shard, cache } = pick;
        let lease = self.next_number();
        self.send_plan(id, worker);
        let token = self.lease_token(lease);
        let Some(run) = self.runs.get_mut(&id) else { return };
        run.turn = lease;
        run.lanes[run.plan.split(unit).0].turn = lease;
        let Need { bytes, suspect, .. } = Need::of(run, unit, target);
        let mut assign =
            Assign { lease: token, marks: cache.marks.clone(), ..assignment(run, unit) };
        if let Some(shard) = shard {
            assign.affinity = Hasher::new("affinity").number(shard as u64).finish().number();
        }
        if run.losses.get(&unit).is_some_and(|losses| *losses >= FATAL_LOSSES) {
            assign.give_up = format!("{FATAL_LOSSES} workers died while running this unit");
        }
        self.out.order(self.fleet.session(worker), order::Kind::Assign(assign));
        let held =
            Held { run: id, unit, worker, target, shard, cache, bytes, suspect, asks: 0, calls: 0 };
        self.hold(lease, held);
    }

    /// Sends the run's plan unless the worker has this version.
    pub(super) fn send_plan(&mut self, id: RunId, worker: WorkerId) {
        let run = &self.runs[&id];
        if self.fleet.update(worker, |w| w.plans.insert(id, run.version)) != Some(Some(run.version))
        {
            let (library, spec_json) = (run.record.library.clone(), run.plan.spec_json.clone());
            let plan = v1::Plan { run: id, library, spec_json };
            self.out.order(self.fleet.session(worker), order::Kind::Plan(plan));
        }
    }
}

/// Drops what has been finished from the lane's shards, and returns the next one to open.
fn tidy(run: &mut Run, plan: &Plan, model: usize) -> Option<Shard> {
    let calls_live = !(run.model(model).batch || run.model(model).is_built_in());
    let (lane, is_done) = run.lane_mut(model);
    lane.open.retain(|_, shard| shard.skip(is_done));
    while let Some(positions) = plan.shards.get(lane.cursor) {
        let mut shard =
            Shard::new(positions.clone(), calls_live && plan.is_cacheable(positions.start));
        if shard.skip(is_done) {
            return Some(shard);
        }
        lane.cursor += 1;
    }
    None
}

/// What a worker needs to run a unit, without a lease.
pub fn assignment(run: &Run, unit: u32) -> Assign {
    let (model, position) = run.plan.split(unit);
    let (place, key) = (run.plan.place(position), run.plan.keys()[unit as usize]);
    Assign {
        run: run.id,
        unit,
        key: Bytes::copy_from_slice(&key.0),
        dataset: place.dataset as u32,
        model: model as u32,
        mode: place.mode as u32,
        seed: place.seed,
        item: Bytes::copy_from_slice(&place.entry.item.0),
        copy: place.entry.copy,
        first_attempt: match run.marks.get(&key) {
            Some(Mark::Error { next_attempt }) => *next_attempt,
            _ => 0,
        },
        affinity: key.number(),
        ..Assign::default()
    }
}
