//! One model's way through a run's shards, and when each unit of a shard may start.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use evalsweep_grid::Status;

use super::WorkerId;
use crate::{
    Time,
    plan::{Plan, Prefix},
};

/// No provider caches a shorter prefix, and no server gains from one.
const LEAST_CACHED_BYTES: u32 = 1024;

/// A unit need not wait for a cache that would gain it under this share of its history.
const IMPATIENCE: f64 = 0.02;

const RATE_SECONDS: f64 = 60.0;

#[derive(Default)]
pub struct Lane {
    /// The next of the plan's shards to open.
    pub cursor: usize,
    /// Shards with units left to lease, by their index in the plan.
    pub open: BTreeMap<usize, Shard>,
    /// Units that were leased before, by the target that they need next.
    pub again: BTreeMap<usize, VecDeque<u32>>,
    pub preparing: u32,
    pub waiting: u32,
    pub calling: u32,
    pub parked: u32,
    /// The budget cannot pay for its next call, so it opens nothing more.
    pub out_of_budget: bool,
    pub turn: u64,
    pub progress: Progress,
}

impl Lane {
    pub fn leased(&self) -> u32 {
        self.preparing + self.waiting + self.calling
    }

    pub fn has_fresh(&self, plan: &Plan) -> bool {
        !self.out_of_budget && (!self.open.is_empty() || self.cursor < plan.shards.len())
    }

    /// The targets that its queued units need, given its own.
    pub fn needs(&self, own: usize, plan: &Plan) -> impl Iterator<Item = usize> {
        self.has_fresh(plan).then_some(own).into_iter().chain(self.again.keys().copied())
    }
}

/// Units of one model that share a prefix. They go to one worker, each as soon as the ones before
/// it have left in the cache nearly all that it could read from there.
pub struct Shard {
    all: Range<u32>,
    /// The position to lease next.
    pub next: u32,
    pub cacheable: bool,
    /// The worker that has its history, and whose server has its prefix.
    pub home: Option<WorkerId>,
    /// Since when its next unit has been waiting for that worker alone.
    pub stuck_since: Option<Time>,
    leased: u32,
    last_leased: Option<u32>,
    last_answered: Option<u32>,
}

/// What a unit is told about the prompt cache.
#[derive(Debug, Clone, Default)]
pub struct CacheHint {
    pub marks: Vec<u32>,
    pub cached_bytes: u32,
}

impl Shard {
    pub fn new(all: Range<u32>, cacheable: bool) -> Self {
        Self {
            next: all.start,
            all,
            cacheable,
            home: None,
            stuck_since: None,
            leased: 0,
            last_leased: None,
            last_answered: None,
        }
    }

    /// Moves past finished units, and says whether any is left.
    pub fn skip(&mut self, is_done: impl Fn(u32) -> bool) -> bool {
        self.next = (self.next..self.all.end).find(|at| !is_done(*at)).unwrap_or(self.all.end);
        self.next < self.all.end
    }

    fn shared_with(&self, earlier: Option<u32>, plan: &Plan) -> Prefix {
        earlier.map(|earlier| plan.common_prefix(earlier, self.next)).unwrap_or_default()
    }

    pub fn is_ready(&self, plan: &Plan) -> bool {
        if !self.cacheable || self.leased == 0 {
            return true;
        }
        let coming = self.shared_with(self.last_leased, plan).bytes;
        let present = self.shared_with(self.last_answered, plan).bytes;
        let slack = f64::from(plan.place(self.next).entry.history_bytes) * IMPATIENCE;
        coming.saturating_sub(present) <= LEAST_CACHED_BYTES.max(slack as u32)
    }

    /// Whether moving it to another worker would cost anything.
    pub fn is_attached(&self, plan: &Plan) -> bool {
        self.shared_with(self.last_leased, plan).bytes >= LEAST_CACHED_BYTES
    }

    /// Leases the next unit. It reads the cache where an earlier one wrote it, and writes only what
    /// a later one will read: the part shared with the next, and the part shared with all.
    pub fn lease(
        &mut self,
        worker: WorkerId,
        plan: &Plan,
        is_done: impl Fn(u32) -> bool,
    ) -> CacheHint {
        let position = self.next;
        let present = self.shared_with(self.last_answered, plan);
        self.next += 1;
        let ahead = match self.skip(is_done) {
            true => [self.next, self.all.end - 1].map(|later| plan.common_prefix(position, later)),
            false => Default::default(),
        };
        (self.home, self.stuck_since) = (Some(worker), None);
        (self.leased, self.last_leased) = (self.leased + 1, Some(position));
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

    pub fn answered(&mut self, position: u32) {
        self.last_answered = self.last_answered.max(Some(position));
    }

    pub fn released(&mut self) {
        self.leased -= 1;
    }
}

#[derive(Default)]
pub struct Progress {
    pub planned: u32,
    /// In the order of [`Status::ALL`].
    pub counts: [u32; 4],
    pub last_error: String,
    /// How many units were done at each of the last minute's seconds.
    samples: VecDeque<(Time, u32)>,
}

impl Progress {
    pub fn new(planned: u32) -> Self {
        Self { planned, ..Self::default() }
    }

    pub fn count(&self, status: Status) -> u32 {
        self.counts[status as usize]
    }

    pub fn done(&self) -> u32 {
        self.counts.iter().sum()
    }

    pub fn remaining(&self) -> u32 {
        self.planned - self.done()
    }

    pub fn sample(&mut self, now: Time) {
        if self.samples.back().is_none_or(|(at, _)| now - at >= 1.0) {
            self.samples.push_back((now, self.done()));
            while self.samples.pop_front_if(|(at, _)| now - *at > RATE_SECONDS).is_some() {}
        }
    }

    pub fn units_per_second(&self, now: Time) -> f64 {
        let since = self.samples.front().filter(|(at, _)| now > *at);
        since.map_or(0.0, |(at, done)| f64::from(self.done().saturating_sub(*done)) / (now - at))
    }
}
