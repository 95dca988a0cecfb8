//! The state of each unit of a run, and each model's way through them.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use evalsweep_grid::{Role, Status};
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
    pub lanes: IndexVec<LaneId, Lane>,
    /// How many workers each unit has died with.
    pub losses: HashMap<UnitId, u32>,
}

pub struct Lane {
    /// The next of the plan's shards to open.
    pub cursor: ShardId,
    /// Shards that have been started and have units left to lease.
    pub open: BTreeMap<ShardId, Shard>,
    /// Queued units, by the target that they need next.
    pub again: BTreeMap<TargetId, VecDeque<UnitId>>,
    /// Those that stored replies may yet finish without the model.
    pub unreplayed: Range<UnitId>,
    pub turn: u64,
    pub last_error: String,
    counts: [u32; 12],
    /// How many units were done at each of the last minute's seconds.
    samples: VecDeque<(Time, u32)>,
}

impl Lane {
    pub fn count(&self, state: UnitState) -> u32 {
        self.counts[state.index()]
    }

    pub fn planned(&self) -> u32 {
        self.counts.iter().sum::<u32>() - self.count(UnitState::Skipped)
    }

    fn done(&self) -> u32 {
        Status::ALL.into_iter().map(|status| self.count(UnitState::Done(status))).sum()
    }

    pub fn remaining(&self) -> u32 {
        self.planned() - self.done()
    }

    pub fn is_out_of_budget(&self) -> bool {
        self.count(UnitState::Unaffordable) > 0
    }

    pub fn has_fresh(&self) -> bool {
        self.count(UnitState::Fresh) > 0 && !self.is_out_of_budget()
    }

    pub fn is_replaying(&self) -> bool {
        self.count(UnitState::Replaying) > 0
            || (!self.unreplayed.is_empty() && self.count(UnitState::Fresh) > 0)
    }

    pub fn units_per_second(&self, now: Time) -> f64 {
        let since = self.samples.front().filter(|(at, _)| now > *at);
        since.map_or(0.0, |(at, done)| f64::from(self.done().saturating_sub(*done)) / (now - at))
    }
}

impl Queue {
    /// All units are fresh. `has_replies` tells of which models the run has stored any.
    pub fn new(plan: Arc<Plan>, has_replies: impl Fn(TargetId) -> bool) -> Self {
        let lanes = plan.lanes.iter().map(|lane| {
            let Range { start, end } = lane.units;
            let mut counts = [0; 12];
            counts[UnitState::Fresh.index()] = end.raw() - start.raw();
            Lane {
                cursor: ShardId::new(0),
                open: BTreeMap::new(),
                again: BTreeMap::new(),
                unreplayed: start..if has_replies(lane.target) { end } else { start },
                turn: 0,
                last_error: String::new(),
                counts,
                samples: VecDeque::new(),
            }
        });
        let (lanes, states) =
            (lanes.collect(), plan.units.iter().map(|_| UnitState::Fresh).collect());
        Self { plan, states, lanes, losses: HashMap::default() }
    }

    pub fn state(&self, unit: UnitId) -> UnitState {
        self.states[unit]
    }

    /// The only way to change a state. Returns whether it did: nothing but a result follows one.
    pub fn set(&mut self, unit: UnitId, next: UnitState) -> bool {
        let (before, is_done) = (self.states[unit], |state| matches!(state, UnitState::Done(_)));
        let is_final = before == UnitState::Skipped
            || (is_done(before) && !is_done(next) && next != UnitState::Skipped);
        if before == next || is_final {
            return false;
        }
        let counts = &mut self.lanes[self.plan.lane(unit)].counts;
        counts[before.index()] -= 1;
        counts[next.index()] += 1;
        self.states[unit] = next;
        true
    }

    /// Makes the held ones among these units fresh. They are of one lane.
    pub fn release(&mut self, units: Range<UnitId>) {
        for unit in each(&units) {
            if self.states[unit] == UnitState::Held {
                self.set(unit, UnitState::Fresh);
            }
        }
        if !units.is_empty() {
            let lane = &mut self.lanes[self.plan.lane(units.start)];
            (lane.cursor, lane.unreplayed.start) =
                (ShardId::new(0), lane.unreplayed.start.min(units.start));
        }
    }

    /// Moves past units that no longer wait where they are listed, and returns the next shard to open.
    pub fn tidy(&mut self, id: LaneId) -> Option<Shard> {
        let (lane, states) = (&mut self.lanes[id], &self.states);
        lane.again.retain(|_, units| {
            while units.pop_front_if(|unit| states[*unit] != UnitState::Queued).is_some() {}
            !units.is_empty()
        });
        let fresh = each(&lane.unreplayed).find(|unit| states[*unit] == UnitState::Fresh);
        lane.unreplayed.start = fresh.unwrap_or(lane.unreplayed.end);
        lane.open.retain(|_, shard| shard.skip(states));
        if lane.count(UnitState::Fresh) + lane.count(UnitState::Replaying) == 0 {
            return None;
        }
        while let Some(units) = self.plan.lanes[id].shards.get(lane.cursor) {
            let is_left = |unit| matches!(states[unit], UnitState::Fresh | UnitState::Replaying);
            if each(units).any(is_left) && !lane.open.contains_key(&lane.cursor) {
                let mut shard = Shard::new(units.clone(), &self.plan);
                shard.skip(states);
                return Some(shard);
            }
            lane.cursor += 1;
        }
        None
    }

    pub fn lease(&mut self, unit: UnitId, origin: Origin, worker: WorkerId) -> CacheHint {
        self.set(
            unit,
            if origin == Origin::Replay { UnitState::Replaying } else { UnitState::Leased },
        );
        let (plan, id) = (&self.plan, self.plan.lane(unit));
        let lane = &mut self.lanes[id];
        match origin {
            Origin::Again(_) => {}
            Origin::Replay => lane.unreplayed.start = unit + 1,
            Origin::Shard(shard) => {
                lane.cursor = lane.cursor.max(shard + 1);
                let new = || Shard::new(plan.lanes[id].shards[shard].clone(), plan);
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
        let (lane, is_own) = (self.plan.lane(unit), self.plan.targets[target].role == Role::Tested);
        if is_own && self.states[unit] == UnitState::Replaying {
            self.set(unit, UnitState::Fresh);
            let unreplayed = &mut self.lanes[lane].unreplayed;
            unreplayed.start = unreplayed.start.min(unit);
        } else if self.set(unit, UnitState::Queued) {
            let target = if is_own { self.plan.lanes[lane].target } else { target };
            self.lanes[lane].again.entry(target).or_default().push_back(unit);
        }
    }

    pub fn sample_progress(&mut self, now: Time) {
        for lane in &mut self.lanes {
            if lane.samples.back().is_none_or(|(at, _)| now - at >= 1.0) {
                lane.samples.push_back((now, lane.done()));
                while lane.samples.pop_front_if(|(at, _)| now - *at > RATE_SECONDS).is_some() {}
            }
        }
    }
}
