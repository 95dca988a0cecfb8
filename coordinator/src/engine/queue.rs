//! The state of each unit of a run, and which units are next.
//!
//! Every cell keeps its own place among its shards. A cell that must wait, for a stopping rule, a
//! helper or a refused setting, therefore neither blocks the other cells of its model nor is
//! passed over by them.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use evalsweep_core::{CellId, Role, Status};
use foldhash::HashMap;
use index_vec::IndexVec;

use super::{
    fleet::WorkerId,
    shard::{CacheHint, Shard},
};
use crate::{
    Time,
    plan::{LaneId, Plan, ShardId, TargetId, UnitId, each},
};

const RATE_SECONDS: f64 = 60.0;

/// A result ends a unit in any state, since it may come from a lease that has been taken back.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum UnitState {
    /// Waits for its shard's turn.
    Fresh,
    /// With a worker that cannot call its model, to see whether stored replies finish it. If they
    /// do not, it is fresh again.
    Replaying,
    Leased,
    /// Was leased before, and waits for a worker with the model that it needs next.
    Queued,
    /// Needs a reply that is being bought, live or in a batch. When that ends, it is queued.
    Parked,
    /// The budget cannot pay for its next call. It stays so until the run is submitted again.
    Unaffordable,
    /// Lies past the next look of its cell's rule.
    Held,
    /// Lies past the look that stopped its cell. Any result that it has is not reported.
    Skipped,
    Done(Status),
}

impl UnitState {
    /// Whether its shard may still have to lease it.
    pub fn is_unstarted(self) -> bool {
        matches!(self, Self::Fresh | Self::Replaying)
    }

    fn index(self) -> usize {
        match self {
            Self::Done(status) => status as usize,
            Self::Fresh => 4,
            Self::Replaying => 5,
            Self::Leased => 6,
            Self::Queued => 7,
            Self::Parked => 8,
            Self::Unaffordable => 9,
            Self::Held => 10,
            Self::Skipped => 11,
        }
    }
}

/// How many units of a cell or a lane are in each state.
#[derive(Clone, Copy, Default)]
pub struct StateCounts([u32; 12]);

impl StateCounts {
    pub fn of(&self, state: UnitState) -> u32 {
        self.0[state.index()]
    }

    pub fn planned(&self) -> u32 {
        self.0.iter().sum::<u32>() - self.of(UnitState::Skipped)
    }

    fn done(&self) -> u32 {
        Status::ALL.into_iter().map(|status| self.of(UnitState::Done(status))).sum()
    }

    pub fn remaining(&self) -> u32 {
        self.planned() - self.done()
    }

    /// Those that are with a worker.
    pub fn running(&self) -> u32 {
        self.of(UnitState::Leased) + self.of(UnitState::Replaying)
    }
}

/// Where a unit that is to be leased comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    Shard(ShardId),
    Again(TargetId),
    Replay,
}

#[derive(Default)]
pub struct Queue {
    plan: Arc<Plan>,
    states: IndexVec<UnitId, UnitState>,
    cells: IndexVec<CellId, CellQueue>,
    pub lanes: IndexVec<LaneId, LaneQueue>,
    /// Cells with a unit that has changed its state since the last [`Self::tidy`].
    changed: Vec<CellId>,
    /// How many workers each unit has died with.
    pub losses: HashMap<UnitId, u32>,
}

#[derive(Default)]
struct CellQueue {
    counts: StateCounts,
    /// So many of its shards, from the first, are open or have no unit to start.
    cursor: usize,
    /// The shard under which its lane lists it as upcoming.
    upcoming: Option<ShardId>,
    /// The run had replies of its model when the plan was set.
    has_replies: bool,
    is_changed: bool,
}

/// What one model's cells have to offer. The lists are exact after [`Queue::tidy`].
#[derive(Default)]
pub struct LaneQueue {
    pub counts: StateCounts,
    /// The next shard to open of each cell that has one.
    pub upcoming: BTreeMap<ShardId, CellId>,
    /// Shards that have been started and have units left to lease.
    pub open: BTreeMap<ShardId, Shard>,
    /// Queued units, by their cell and the target that they need next.
    pub again: BTreeMap<(CellId, TargetId), VecDeque<UnitId>>,
    /// By cell, the next unit that stored replies may finish without the model.
    pub unreplayed: BTreeMap<CellId, UnitId>,
    pub turn: u64,
    pub last_error: String,
    /// How many units were done at each of the last minute's seconds.
    samples: VecDeque<(Time, u32)>,
}

impl LaneQueue {
    /// All of a model's cells stop together, so that they are left with the same items.
    pub fn is_out_of_budget(&self) -> bool {
        self.counts.of(UnitState::Unaffordable) > 0
    }

    pub fn has_fresh(&self) -> bool {
        self.counts.of(UnitState::Fresh) > 0 && !self.is_out_of_budget()
    }

    pub fn units_per_second(&self, now: Time) -> f64 {
        let since = self.samples.front().filter(|(at, _)| now > *at);
        since.map_or(0.0, |(at, done)| {
            f64::from(self.counts.done().saturating_sub(*done)) / (now - at)
        })
    }
}

impl Queue {
    /// All units are fresh. `has_replies` tells of which models the run has stored any.
    pub fn new(plan: Arc<Plan>, has_replies: impl Fn(TargetId) -> bool) -> Self {
        let mut queue = Self {
            states: plan.units.iter().map(|_| UnitState::Fresh).collect(),
            lanes: plan.lanes.iter().map(|_| LaneQueue::default()).collect(),
            plan: Arc::clone(&plan),
            ..Self::default()
        };
        for cell in plan.spec.cells.indices() {
            let units = plan.units_of(cell);
            queue.cells.push(CellQueue {
                has_replies: has_replies(plan.tested(cell)),
                ..CellQueue::default()
            });
            for counts in queue.counts_mut(cell) {
                counts.0[UnitState::Fresh.index()] += units.end.raw() - units.start.raw();
            }
            queue.rewind(cell, units.start);
        }
        queue
    }

    pub fn state(&self, unit: UnitId) -> UnitState {
        self.states[unit]
    }

    pub fn counts(&self, cell: CellId) -> &StateCounts {
        &self.cells[cell].counts
    }

    pub fn lane_of(&self, cell: CellId) -> &LaneQueue {
        &self.lanes[self.plan.lane(cell)]
    }

    pub fn has_fresh(&self, cell: CellId) -> bool {
        self.counts(cell).of(UnitState::Fresh) > 0 && !self.lane_of(cell).is_out_of_budget()
    }

    /// Whether stored replies may yet finish some of the cell's units.
    pub fn is_replaying(&self, cell: CellId) -> bool {
        self.counts(cell).of(UnitState::Replaying) > 0
            || self.lane_of(cell).unreplayed.contains_key(&cell)
    }

    /// The targets that the cell's queued units need, each with the number of those units.
    pub fn queued(&self, cell: CellId) -> impl Iterator<Item = (TargetId, usize)> {
        let from_cell = self.lane_of(cell).again.range((cell, TargetId::new(0))..);
        let own = from_cell.take_while(move |((owner, _), _)| *owner == cell);
        own.map(|((_, target), units)| (*target, units.len()))
    }

    /// The cell's counts and its lane's, for a change that the next tidying must look at.
    fn counts_mut(&mut self, id: CellId) -> [&mut StateCounts; 2] {
        let cell = &mut self.cells[id];
        if !std::mem::replace(&mut cell.is_changed, true) {
            self.changed.push(id);
        }
        [&mut cell.counts, &mut self.lanes[self.plan.lane(id)].counts]
    }

    /// The only way to change a state. Returns whether it did: nothing but a result follows one.
    pub fn set(&mut self, unit: UnitId, next: UnitState) -> bool {
        let (before, is_done) = (self.states[unit], |state| matches!(state, UnitState::Done(_)));
        let is_final = before == UnitState::Skipped
            || (is_done(before) && !is_done(next) && next != UnitState::Skipped);
        if before == next || is_final {
            return false;
        }
        for counts in self.counts_mut(self.plan.units[unit].cell) {
            counts.0[before.index()] -= 1;
            counts.0[next.index()] += 1;
        }
        self.states[unit] = next;
        true
    }

    /// Makes the held ones among these units of a cell fresh.
    pub fn release(&mut self, cell: CellId, units: Range<UnitId>) {
        for unit in each(&units) {
            if self.states[unit] == UnitState::Held {
                self.set(unit, UnitState::Fresh);
            }
        }
        if !units.is_empty() {
            self.rewind(cell, units.start);
        }
    }

    /// Has the cell look again at shards and units that it has passed, from this unit on.
    fn rewind(&mut self, cell: CellId, unit: UnitId) {
        self.cells[cell].cursor = 0;
        self.replay_from(cell, unit);
    }

    fn replay_from(&mut self, cell: CellId, unit: UnitId) {
        if self.cells[cell].has_replies {
            let next = self.lanes[self.plan.lane(cell)].unreplayed.entry(cell).or_insert(unit);
            *next = unit.min(*next);
        }
    }

    /// Moves every list past the units that no longer wait in it.
    pub fn tidy(&mut self) {
        let mut tidied = None;
        while let Some(cell) = self.changed.pop() {
            let id = self.plan.lane(cell);
            if tidied.replace(id) != Some(id) {
                let (lane, states) = (&mut self.lanes[id], &self.states);
                lane.open.retain(|_, shard| shard.skip(states));
                lane.again.retain(|_, units| {
                    while units.pop_front_if(|unit| states[*unit] != UnitState::Queued).is_some() {}
                    !units.is_empty()
                });
            }
            self.tidy_cell(cell);
        }
    }

    fn tidy_cell(&mut self, id: CellId) {
        let (plan, states, cell) = (&self.plan, &self.states, &mut self.cells[id]);
        let (lane, planned) = (&mut self.lanes[plan.lane(id)], &plan.lanes[plan.lane(id)]);
        let fresh = cell.counts.of(UnitState::Fresh);
        cell.is_changed = false;

        if let Some(next) = lane.unreplayed.get_mut(&id) {
            let end = if fresh > 0 { plan.units_of(id).end } else { *next };
            match each(&(*next..end)).find(|unit| states[*unit] == UnitState::Fresh) {
                Some(unit) => *next = unit,
                None => drop(lane.unreplayed.remove(&id)),
            }
        }

        let shards = plan.shards_of(id);
        let can_open = |shard: &ShardId| {
            !lane.open.contains_key(shard)
                && each(&planned.shards[*shard]).any(|unit| states[unit].is_unstarted())
        };
        let has_unstarted = fresh + cell.counts.of(UnitState::Replaying) > 0;
        let passed =
            has_unstarted.then(|| shards[cell.cursor..].iter().position(can_open)).flatten();
        cell.cursor = passed.map_or(shards.len(), |passed| cell.cursor + passed);
        let upcoming = shards.get(cell.cursor).copied();
        if upcoming != cell.upcoming {
            std::mem::replace(&mut cell.upcoming, upcoming)
                .map(|shard| lane.upcoming.remove(&shard));
            lane.upcoming.extend(upcoming.map(|shard| (shard, id)));
        }
    }

    /// A shard as it would be if it were opened now.
    pub fn unopened(&self, lane: LaneId, shard: ShardId) -> Shard {
        let mut shard = Shard::new(self.plan.lanes[lane].shards[shard].clone(), &self.plan);
        shard.skip(&self.states);
        shard
    }

    pub fn lease(&mut self, unit: UnitId, origin: Origin, worker: WorkerId) -> CacheHint {
        self.set(
            unit,
            if origin == Origin::Replay { UnitState::Replaying } else { UnitState::Leased },
        );
        let (plan, cell) = (&self.plan, self.plan.units[unit].cell);
        let lane = &mut self.lanes[plan.lane(cell)];
        match origin {
            Origin::Again(_) => {}
            Origin::Replay => drop(lane.unreplayed.insert(cell, unit + 1)),
            Origin::Shard(shard) => {
                let new = || Shard::new(plan.lanes[plan.lane(cell)].shards[shard].clone(), plan);
                return lane.open.entry(shard).or_insert_with(new).lease(
                    unit,
                    worker,
                    plan,
                    &self.states,
                );
            }
        }
        CacheHint::default()
    }

    pub fn shard(&mut self, lane: LaneId, origin: Origin) -> Option<&mut Shard> {
        let Origin::Shard(shard) = origin else { return None };
        self.lanes[lane].open.get_mut(&shard)
    }

    /// Sends a unit back to wait for a worker with `target`.
    pub fn requeue(&mut self, unit: UnitId, target: TargetId) {
        let (cell, is_own) =
            (self.plan.units[unit].cell, self.plan.targets[target].role == Role::Tested);
        if is_own && self.states[unit] == UnitState::Replaying {
            self.set(unit, UnitState::Fresh);
            self.replay_from(cell, unit);
        } else if self.set(unit, UnitState::Queued) {
            self.lanes[self.plan.lane(cell)]
                .again
                .entry((cell, target))
                .or_default()
                .push_back(unit);
        }
    }

    pub fn sample_progress(&mut self, now: Time) {
        for lane in &mut self.lanes {
            if lane.samples.back().is_none_or(|(at, _)| now - at >= 1.0) {
                lane.samples.push_back((now, lane.counts.done()));
                while lane.samples.pop_front_if(|(at, _)| now - *at > RATE_SECONDS).is_some() {}
            }
        }
    }
}
