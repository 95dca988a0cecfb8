//! When each unit of a shard may start, and where it marks the prompt cache.

use std::ops::Range;

use index_vec::IndexVec;

use super::{fleet::WorkerId, queue::UnitState};
use crate::{
    Time,
    plan::{Plan, Prefix, TargetId, UnitId, each},
};

/// No provider caches a shorter prefix, and no server gains from one.
const LEAST_CACHED_BYTES: u32 = 1024;
/// A unit starts without waiting for the one before it if waiting would get less than this share of
/// its history from the cache.
const IMPATIENCE: f64 = 0.02;

/// Units of one cell that share a prefix. They go to one worker, each as soon as the ones before
/// it have left in the cache nearly all that it could read from there.
pub struct Shard {
    end: UnitId,
    /// What its prompts take of a cache while they run. Nothing, if no two of them share a prefix.
    pub bytes: u64,
    /// The unit to lease next.
    pub next: UnitId,
    pub cacheable: bool,
    /// Its histories must reach a memory system in their order.
    pub feeds_memory: bool,
    /// The worker that has its history, and whose server has its prefix.
    pub home: Option<WorkerId>,
    /// Since when its next unit has been waiting for that worker alone.
    pub stuck_since: Option<Time>,
    leased: u32,
    last_leased: Option<UnitId>,
    last_answered: Option<UnitId>,
}

/// What a unit is told about the prompt cache.
#[derive(Debug, Clone, Default)]
pub struct CacheHint {
    pub marks: Vec<u32>,
    pub cached_bytes: u32,
}

/// Each item adds to the cache what it does not share with the one before it.
pub fn footprint(units: &Range<UnitId>, plan: &Plan) -> u64 {
    if units.end - 1 == units.start || !plan.cell(units.start).history.is_cacheable() {
        return 0;
    }
    let added = |unit: UnitId| match unit == units.start {
        true => plan.prompt_bytes(unit),
        false => {
            plan.prompt_bytes(unit).saturating_sub(plan.common_prefix(unit - 1, unit).bytes.into())
        }
    };
    each(units).map(added).sum()
}

impl Shard {
    pub fn new(units: Range<UnitId>, plan: &Plan) -> Self {
        let cell = plan.cell(units.start);
        Self {
            bytes: footprint(&units, plan),
            next: units.start,
            end: units.end,
            cacheable: cell.history.is_cacheable()
                && !cell.model.batch
                && !cell.model.is_built_in(),
            feeds_memory: cell.mode.memory().is_some(),
            home: None,
            stuck_since: None,
            leased: 0,
            last_leased: None,
            last_answered: None,
        }
    }

    /// Moves past the units that it will never lease, and says whether any is left.
    pub fn skip(&mut self, states: &IndexVec<UnitId, UnitState>) -> bool {
        self.next = self.units_left().find(|unit| states[*unit].is_unstarted()).unwrap_or(self.end);
        self.next < self.end
    }

    /// The model and settings that its units call.
    pub fn target(&self, plan: &Plan) -> TargetId {
        plan.tested_by(self.end - 1)
    }

    pub fn units_left(&self) -> impl Iterator<Item = UnitId> + use<> {
        each(&(self.next..self.end))
    }

    fn shared_with(&self, earlier: Option<UnitId>, plan: &Plan) -> Prefix {
        earlier.map(|earlier| plan.common_prefix(earlier, self.next)).unwrap_or_default()
    }

    pub fn is_ready(&self, plan: &Plan) -> bool {
        if self.feeds_memory && self.leased > 0 {
            return self.last_answered >= self.last_leased;
        }
        if !self.cacheable || self.leased == 0 {
            return true;
        }
        let coming = self.shared_with(self.last_leased, plan).bytes;
        let present = self.shared_with(self.last_answered, plan).bytes;
        let slack = f64::from(plan.entry(self.next).history_bytes) * IMPATIENCE;
        coming.saturating_sub(present) <= LEAST_CACHED_BYTES.max(slack as u32)
    }

    /// Whether moving it to another worker would cost anything.
    pub fn is_attached(&self, plan: &Plan) -> bool {
        self.shared_with(self.last_leased, plan).bytes >= LEAST_CACHED_BYTES
    }

    /// The unit reads the cache where an earlier one wrote it, and writes only what a later one
    /// will read: the part shared with the next, and the part shared with all.
    pub fn lease(
        &mut self,
        unit: UnitId,
        worker: WorkerId,
        plan: &Plan,
        states: &IndexVec<UnitId, UnitState>,
    ) -> CacheHint {
        self.next = unit;
        let present = self.shared_with(self.last_answered, plan);
        let ahead = match self.skip(states) {
            true => [self.next, self.end - 1].map(|later| plan.common_prefix(unit, later)),
            false => Default::default(),
        };
        (self.home, self.stuck_since) = (Some(worker), None);
        (self.leased, self.last_leased) = (self.leased + 1, Some(unit));
        if !self.cacheable {
            return CacheHint::default();
        }
        let worthwhile =
            ahead.into_iter().chain([present]).filter(|p| p.bytes >= LEAST_CACHED_BYTES);
        let mut marks: Vec<u32> = worthwhile.map(|prefix| prefix.blocks).collect();
        marks.sort_unstable();
        marks.dedup();
        CacheHint { marks, cached_bytes: present.bytes }
    }

    pub fn answered(&mut self, unit: UnitId) {
        self.last_answered = self.last_answered.max(Some(unit));
    }

    pub fn released(&mut self) {
        self.leased -= 1;
    }
}
