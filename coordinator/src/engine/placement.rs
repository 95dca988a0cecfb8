//! Which unit goes to which worker.
//!
//! A unit is leased only when a slot is free for it and its model's limits are about to let it
//! call. So no worker sits on unstarted units, and a throttled model takes no slots from the rest.

use std::collections::BTreeSet;

use evalsweep_core::provider::PromptCache;

use super::{
    View, budget,
    fleet::{Worker, WorkerId},
    leases::{Holder, Phase},
    queue::{LaneQueue, Origin, UnitState},
    run::Run,
    shard::{self, Shard},
};
use crate::{
    RunId,
    plan::{LaneId, ShardId, TargetId, UnitId},
};

/// A unit that has died with this many workers is kept apart from others like it, so that the next
/// death points at one of them.
const SUSPECT_LOSSES: u32 = 2;
/// How long a shard waits for its own worker while another is free: briefly at the end of a run,
/// and otherwise for a fair part of a prompt cache's lifetime.
const PATIENCE_AT_END: f64 = 2.0;
const PATIENCE: f64 = 60.0;
/// How many shards a model may be ahead of the slowest when the budget will not cover the plan.
const LEAD_SHARDS: usize = 2;
/// Under a short budget, other models do not wait for one whose rate limit holds it up for longer
/// than this.
const LONGEST_HOLD_UP: f64 = 600.0;

/// A unit and what it needs of a worker.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    /// The model that the worker must serve. A unit that only replays stored calls needs none.
    target: Option<TargetId>,
    run: &'a Run,
    unit: UnitId,
    /// A prompt is held twice: as blocks, and as the body of a request.
    pub bytes: u64,
    pub suspect: bool,
}

pub struct Pick {
    pub unit: UnitId,
    pub worker: WorkerId,
    pub origin: Origin,
}

impl<'a> Need<'a> {
    pub fn of(run: &'a Run, unit: UnitId, target: Option<TargetId>) -> Self {
        let entry = run.plan.entry(unit);
        Self {
            target,
            run,
            unit,
            bytes: 2 * (u64::from(entry.history_bytes) + u64::from(entry.record_bytes)),
            suspect: run.queue.losses.get(&unit).is_some_and(|losses| *losses >= SUSPECT_LOSSES),
        }
    }

    fn fits(self, id: WorkerId, worker: &Worker, view: View) -> bool {
        let (load, held) = (view.leases.load(Holder::Worker(id)), || view.leases.of_worker(id));
        let has_model = |target: TargetId| {
            let offer =
                worker.offer(self.run.plan.model(target)).filter(|offer| offer.capacity > 0);
            view.is_fit((id, worker), self.run, self.unit, target)
                && offer.is_none_or(|it| {
                    view.leases.load(Holder::Server(id, it.server)).total() < it.capacity
                })
        };
        worker.has_free_slot()
            && self.target.is_none_or(has_model)
            && (load.total() == 0 || load.bytes + self.bytes <= worker.memory_bytes)
            && !(self.suspect && held().any(|(_, lease)| lease.suspect))
    }

    pub fn free_worker(self, view: View) -> Option<WorkerId> {
        view.fleet.free().find(|(id, worker)| self.fits(*id, worker, view)).map(|(id, _)| id)
    }
}

/// Each free slot goes to the run, and then the model, that holds the fewest. A slow model
/// therefore cannot creep into all of them.
pub fn next_lane(view: View, lanes: &[(RunId, LaneId)]) -> Option<usize> {
    view.fleet.free().next()?;
    let held = |holder| view.leases.load(holder).total();
    let mut least: Option<(usize, _)> = None;
    for (index, &(id, lane)) in lanes.iter().enumerate() {
        let run = &view.runs[&id];
        let share = (
            held(Holder::Run(id)),
            run.turn,
            held(Holder::Lane(id, lane)),
            run.queue.lanes[lane].turn,
        );
        least = least.filter(|(_, other)| *other <= share).or(Some((index, share)));
    }
    least.map(|(index, _)| index)
}

/// Whether a short budget keeps the lane from its next shard until other models have gone on.
pub fn waits_for_others(view: View, run: &Run, id: LaneId) -> bool {
    let placer = Placer::new(view, run, id);
    placer
        .upcoming()
        .is_some_and(|shard| placer.must_spare_budget(shard, &run.queue.unopened(id, shard)))
}

/// One lane's next unit, and the shards that were ready but found no worker. The queue is tidy.
pub fn place(view: View, run: &Run, id: LaneId) -> (Option<Pick>, Vec<ShardId>) {
    let (placer, mut stuck) = (Placer::new(view, run, id), Vec::new());
    let pick = placer.again().or_else(|| placer.fresh(&mut stuck)).or_else(|| placer.replay());
    (pick, stuck)
}

fn cache_tokens(view: View, run: &Run, lane: LaneId, shard: ShardId) -> u64 {
    let (units, target) = (&run.plan.lanes[lane].shards[shard], run.plan.lanes[lane].target);
    match shard::footprint(units, &run.plan) {
        0 => 0,
        bytes => view.limiter.estimate(run.routes[target], bytes, 0).input,
    }
}

/// The tokens of all shards, of any model and run, that are under way on one of a worker's servers.
fn cache_in_use(view: View, worker: WorkerId, server: u64) -> u64 {
    let leases = view.leases.of_worker(worker).filter(|(_, lease)| lease.server == server);
    let mut shards = BTreeSet::from_iter(leases.filter_map(|(_, lease)| match lease.origin {
        Origin::Shard(shard) => Some((lease.run, lease.lane, shard)),
        Origin::Again(_) | Origin::Replay => None,
    }));
    for run in view.runs.values().filter(|run| run.is_active()) {
        for (id, lane) in run.queue.lanes.iter_enumerated().filter(|(_, lane)| lane.has_fresh()) {
            for (number, shard) in lane.open.iter().filter(|(_, shard)| shard.home == Some(worker))
            {
                let target = shard.target(&run.plan);
                let model = run.plan.model(target);
                let goes_on_there = |home: &Worker| {
                    home.offer(model).is_some_and(|offer| offer.server == server)
                        && home.serves(model.into(), view.now)
                };
                if !run.is_paused(target) && view.fleet.get(worker).is_some_and(goes_on_there) {
                    shards.insert((run.id, id, *number));
                }
            }
        }
    }
    shards
        .into_iter()
        .map(|(run, lane, shard)| cache_tokens(view, &view.runs[&run], lane, shard))
        .sum()
}

struct Placer<'a> {
    view: View<'a>,
    run: &'a Run,
    id: LaneId,
    lane: &'a LaneQueue,
    /// The lane's model, for all that does not depend on its settings.
    own: TargetId,
}

impl<'a> Placer<'a> {
    fn new(view: View<'a>, run: &'a Run, id: LaneId) -> Self {
        Self { view, run, id, lane: &run.queue.lanes[id], own: run.plan.lanes[id].target }
    }

    /// The next shard to open: the earliest of any cell whose model can be called with its settings.
    fn upcoming(&self) -> Option<ShardId> {
        let model = self.run.plan.model(self.own);
        let is_offered = || {
            model.is_built_in() || self.view.fleet.iter().any(|(_, it)| it.offer(model).is_some())
        };
        if !self.lane.has_fresh() || !is_offered() {
            return None;
        }
        let mut upcoming = self.lane.upcoming.iter();
        let callable =
            upcoming.find(|(_, cell)| self.view.can_call(self.run, self.run.plan.tested(**cell)));
        callable.map(|(shard, _)| *shard)
    }

    /// How many calls to the target could start now, or `None` if the lane has units enough on
    /// their way to it. One more than fits is let through, to be ready when a limit lifts.
    fn room(&self, target: TargetId) -> Option<u32> {
        let model = self.run.plan.model(target);
        let room = match model.is_built_in() || model.batch {
            true => u32::MAX,
            false => self.view.limiter.room(self.run.routes[target], self.view.now),
        };
        let load = self.view.leases.load(Holder::Lane(self.run.id, self.id));
        let (preparing, asking) = (load.of(Phase::Preparing), load.of(Phase::Asking));
        room.checked_sub(preparing + asking).filter(|_| asking <= room.min(2))
    }

    fn again(&self) -> Option<Pick> {
        self.lane.again.iter().find_map(|(&(_, target), units)| {
            let unit = *units.front()?;
            if [target]
                .into_iter()
                .chain(self.run.called_by(target, unit))
                .any(|it| self.run.is_paused(it))
            {
                return None;
            }
            self.room(target)?;
            let worker = Need::of(self.run, unit, Some(target)).free_worker(self.view)?;
            Some(Pick { unit, worker, origin: Origin::Again(target) })
        })
    }

    /// Picks a unit whose model cannot be called now. Stored replies may finish it all the same.
    fn replay(&self) -> Option<Pick> {
        let is_uncallable = |cell| {
            self.lane.is_out_of_budget()
                || !self.view.can_call(self.run, self.run.plan.tested(cell))
        };
        let (_, &unit) = self.lane.unreplayed.iter().find(|(cell, _)| is_uncallable(**cell))?;
        let worker = Need::of(self.run, unit, None).free_worker(self.view)?;
        Some(Pick { unit, worker, origin: Origin::Replay })
    }

    /// Open shards go first, so that each is finished while its prefix is still cached.
    fn fresh(&self, stuck: &mut Vec<ShardId>) -> Option<Pick> {
        let room = self.room(self.own).filter(|_| self.lane.has_fresh())?;
        let upcoming = self.upcoming();
        let patience = if upcoming.is_some() { PATIENCE } else { PATIENCE_AT_END };
        let is_ready = |shard: &Shard| {
            self.run.queue.state(shard.next) == UnitState::Fresh
                && (shard.is_ready(&self.run.plan)
                    || (!shard.feeds_memory && self.gains_nothing_by_waiting(shard)))
        };
        for (&id, shard) in self.lane.open.iter().filter(|(_, shard)| is_ready(shard)) {
            match self.worker_for(shard, patience) {
                Some(worker) => {
                    return Some(Pick { unit: shard.next, worker, origin: Origin::Shard(id) });
                }
                None => stuck.push(id),
            }
        }
        let id = upcoming?;
        let shard = Some(self.run.queue.unopened(self.id, id)).filter(is_ready)?;
        let worker = self.worker_to_open(id, &shard, room)?;
        Some(Pick { unit: shard.next, worker, origin: Origin::Shard(id) })
    }

    /// Whether a reply need not end before the next call can share its prefix, or never will.
    fn gains_nothing_by_waiting(&self, shard: &Shard) -> bool {
        let model = self.run.plan.model(self.own);
        let offer = shard.home.and_then(|id| self.view.fleet.get(id)?.offer(model));
        offer.is_some_and(|it| it.shares_running)
            || (model.cache() != PromptCache::Marked
                && self.view.limiter.shows_no_cache(self.run.routes[self.own]))
    }

    fn worker_for(&self, shard: &Shard, patience: f64) -> Option<WorkerId> {
        let (view, target) = (self.view, shard.target(&self.run.plan));
        let need = Need::of(self.run, shard.next, Some(target));
        let home = shard.home.and_then(|id| Some((id, view.fleet.get(id)?)));
        // Without a cache at stake, moving costs only the transfer of its text.
        let patience = if shard.cacheable || patience == PATIENCE { patience } else { 0.0 };
        let patient = view.now - shard.stuck_since.unwrap_or(view.now) < patience;
        match home.filter(|(_, worker)| worker.serves(self.run.callee(target), view.now)) {
            Some((id, worker)) if need.fits(id, worker, view) => Some(id),
            Some(_) if patient && shard.is_attached(&self.run.plan) => None,
            _ => need.free_worker(view),
        }
    }

    fn worker_to_open(&self, number: ShardId, shard: &Shard, room: u32) -> Option<WorkerId> {
        let (plan, view) = (&self.run.plan, self.view);
        let is_cached = |open: &Shard| open.cacheable && view.can_call(self.run, open.target(plan));
        // A new group that merely queues for the limit would delay those whose cache is running out.
        if (room == 0 && self.lane.open.values().any(is_cached))
            || self.must_spare_budget(number, shard)
        {
            return None;
        }
        let cache_has_room = |id, worker: &Worker| {
            let Some(offer) = worker
                .offer(plan.model(self.own))
                .filter(|it| it.cache_tokens > 0 && shard.bytes > 0)
            else {
                return true;
            };
            let used = cache_in_use(view, id, offer.server);
            used == 0 || used + cache_tokens(view, self.run, self.id, number) <= offer.cache_tokens
        };
        let need = Need::of(self.run, shard.next, Some(shard.target(plan)));
        let mut free = view.fleet.free();
        free.find(|(id, it)| need.fits(*id, it, view) && cache_has_room(*id, it)).map(|(id, _)| id)
    }

    fn must_spare_budget(&self, number: ShardId, shard: &Shard) -> bool {
        self.is_ahead(number) || !budget::covers_another(self.view, self.run, self.id, shard)
    }

    /// Whether opening this shard would take budget that a slower model needs for earlier items.
    fn is_ahead(&self, number: ShardId) -> bool {
        let (view, run, plan) = (self.view, self.run, &self.run.plan);
        let share = |id: LaneId, opened: usize| opened as f64 / plan.lanes[id].shards.len() as f64;
        let Some(lead) = number.index().checked_sub(LEAD_SHARDS) else { return false };
        let is_behind = |id: LaneId| {
            let other = Placer::new(view, run, id);
            plan.model(other.own).price.is_some()
                && view.limiter.free_at(run.routes[other.own]) < view.now + LONGEST_HOLD_UP
                && other
                    .upcoming()
                    .is_some_and(|next| share(id, next.index()) <= share(self.id, lead))
        };
        run.in_step && plan.model(self.own).price.is_some() && plan.lanes.indices().any(is_behind)
    }
}
