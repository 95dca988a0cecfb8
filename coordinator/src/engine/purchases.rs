//! The state of each call of a run, and the units that wait for one.

use std::collections::VecDeque;

use evalsweep_core::{Digest, Failure};
use foldhash::{HashMap, HashSet};

use super::leases::LeaseId;
use crate::{
    Time,
    plan::{TargetId, UnitId},
};

pub enum CallState<'a> {
    Unbought,
    /// A worker is making the call, or it is in a batch. When that ends, it is stored, denied or
    /// unbought.
    Buying,
    /// It failed in a batch for good, which holds until the run is submitted again.
    Denied(&'a Failure),
    Stored,
}

/// A leased unit's request for a reply, while it waits for the coordinator's decision.
#[derive(Clone, Copy)]
pub struct Ask {
    /// The worker's own number for it.
    pub number: u64,
    pub lease: LeaseId,
    pub key: Digest,
    /// Another key under which the reply may be stored.
    pub fallback: Option<Digest>,
    pub target: TargetId,
    pub prompt_bytes: u64,
    pub cached_bytes: u64,
    pub output_cap: u32,
    pub batched: bool,
    /// As in [`evalsweep_proto::v1::Ask`].
    pub grades: bool,
    /// The program that makes the call, whose line waits in place for it.
    pub program: Option<TargetId>,
    pub since: Time,
}

/// A unit that waits for a purchase, with the target that it will need if that stores a reply,
/// and if it does not.
pub struct Parked {
    pub unit: UnitId,
    pub if_stored: TargetId,
    pub otherwise: TargetId,
}

#[derive(Default)]
struct Claim {
    /// How many workers or batches are buying the call. There are two only when a worker that was
    /// taken for dead has come back.
    buyers: u32,
    parked: Vec<Parked>,
}

#[derive(Default)]
pub struct Purchases {
    stored: HashSet<Digest>,
    buying: HashMap<Digest, Claim>,
    denied: HashMap<Digest, Failure>,
    /// How often each call has failed in a batch.
    failures: HashMap<Digest, u32>,
    pub asks: VecDeque<Ask>,
}

impl Purchases {
    pub fn new(stored: HashSet<Digest>) -> Self {
        Self { stored, ..Self::default() }
    }

    pub fn state(&self, key: Digest) -> CallState<'_> {
        match self.denied.get(&key) {
            _ if self.stored.contains(&key) => CallState::Stored,
            Some(failure) => CallState::Denied(failure),
            None if self.buying.contains_key(&key) => CallState::Buying,
            None => CallState::Unbought,
        }
    }

    pub fn is_buying(&self) -> bool {
        !self.buying.is_empty()
    }

    pub fn stored(&self) -> &HashSet<Digest> {
        &self.stored
    }

    /// Calls that would hit a cache go before those that can wait at no cost.
    pub fn ask(&mut self, ask: Ask) {
        let at = match ask.cached_bytes {
            0 => self.asks.len(),
            _ => self.asks.iter().take_while(|earlier| earlier.cached_bytes > 0).count(),
        };
        self.asks.insert(at, ask);
    }

    pub fn claim(&mut self, key: Digest) {
        self.buying.entry(key).or_default().buyers += 1;
    }

    pub fn park(&mut self, key: Digest, parked: Parked) {
        self.buying.entry(key).or_default().parked.push(parked);
    }

    /// The first reply wins. Returns whether this was it.
    pub fn store(&mut self, key: Digest) -> bool {
        self.stored.insert(key)
    }

    /// For a reply that the store has lost.
    pub fn forget(&mut self, key: Digest) {
        self.stored.remove(&key);
    }

    /// Denies the call from now on, if it has failed more than `retries` times.
    pub fn fail_in_batch(&mut self, key: Digest, failure: Failure, retries: u32) {
        let failures = self.failures.entry(key).or_default();
        *failures += 1;
        if *failures > retries {
            self.denied.insert(key, failure);
        }
    }

    /// Ends one purchase, whatever came of it. Returns the units that waited, each with the target
    /// that it needs now.
    pub fn unclaim(&mut self, key: Digest) -> Vec<(UnitId, TargetId)> {
        let Some(claim) = self.buying.get_mut(&key) else { return Vec::new() };
        claim.buyers -= 1;
        let (parked, is_stored) = (std::mem::take(&mut claim.parked), self.stored.contains(&key));
        if claim.buyers == 0 {
            self.buying.remove(&key);
        }
        let woken = |it: Parked| (it.unit, if is_stored { it.if_stored } else { it.otherwise });
        parked.into_iter().map(woken).collect()
    }

    /// Forgets all that belongs to a plan that has ended.
    pub fn replan(&mut self) {
        self.buying.values_mut().for_each(|claim| claim.parked.clear());
        self.denied.clear();
        self.failures.clear();
    }
}
