//! Chooses an engine: the one that has the prompt's prefix cached, unless it is swamped.

use std::{collections::HashMap, num::NonZeroUsize};

use clru::CLruCache;
use parking_lot::{Mutex, MutexGuard};

const REMEMBERED_PREFIXES: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");
/// A call leaves its prefix's engine only if that has this many calls more than twice its share.
const SLACK: f64 = 4.0;
/// Where running requests share their prefix, a whole history's calls come at once.
const SLACK_WHEN_SHARING: f64 = 64.0;

/// A replica's number, and one of its data-parallel ranks.
pub(super) type EngineId = (u64, u32);

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub id: EngineId,
    /// The requests that it serves at once, where that is fixed.
    pub slots: Option<u32>,
    pub shares_running: bool,
}

pub(super) struct Balancer(Mutex<State>);

struct State {
    loads: HashMap<EngineId, Load>,
    homes: CLruCache<u64, EngineId>,
    turn: u64,
}

#[derive(Clone, Copy, Default)]
struct Load {
    in_flight: u32,
    /// When it was last given a new prefix. Engines that are equally busy take turns.
    last_turn: u64,
}

/// Counts as a call in flight until it is dropped.
pub(super) struct Slot<'a> {
    balancer: &'a Balancer,
    pub engine: EngineId,
}

impl Balancer {
    pub fn new() -> Self {
        Self(Mutex::new(State {
            loads: HashMap::new(),
            homes: CLruCache::new(REMEMBERED_PREFIXES),
            turn: 0,
        }))
    }

    pub fn choose(&self, candidates: &[Candidate], affinity: u64) -> Option<Slot<'_>> {
        let mut state = self.state();
        let State { loads, homes, turn } = &mut *state;
        let all_known = candidates.iter().all(|it| it.slots.is_some());
        let size = |it: &Candidate| f64::from(it.slots.filter(|_| all_known).unwrap_or(1));
        let load = |it: &Candidate| loads.get(&it.id).copied().unwrap_or_default();
        let busy = |it: &Candidate| f64::from(load(it).in_flight) / size(it);
        let idlest = candidates.iter().min_by(|a, b| {
            busy(a).total_cmp(&busy(b)).then(load(a).last_turn.cmp(&load(b).last_turn))
        })?;
        let slack =
            |it: &Candidate| if it.shares_running { SLACK_WHEN_SHARING } else { SLACK } / size(it);
        let engine =
            match homes.get(&affinity).and_then(|home| candidates.iter().find(|it| it.id == *home))
            {
                Some(home) if busy(home) < 2.0 * busy(idlest) + slack(home) => home.id,
                Some(_) => idlest.id,
                None => {
                    if affinity != 0 {
                        homes.put(affinity, idlest.id);
                    }
                    *turn += 1;
                    loads.entry(idlest.id).or_default().last_turn = *turn;
                    idlest.id
                }
            };
        loads.entry(engine).or_default().in_flight += 1;
        Some(Slot { balancer: self, engine })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.balancer.state().loads.entry(self.engine).or_default().in_flight -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(
        slots: [Option<u32>; 2],
        shares_running: bool,
        affinities: impl Iterator<Item = u64>,
    ) -> [usize; 2] {
        let candidates = [0, 1].map(|rank| Candidate {
            id: (1, rank),
            slots: slots[rank as usize],
            shares_running,
        });
        let balancer = Balancer::new();
        let slots: Vec<_> = affinities.filter_map(|a| balancer.choose(&candidates, a)).collect();
        [0, 1].map(|rank| slots.iter().filter(|slot| slot.engine.1 == rank).count())
    }

    #[test]
    fn new_prefixes_fill_replicas_by_their_capacity() {
        assert_eq!(spread([None, Some(9)], false, 1..=16), [8, 8]);
        assert_eq!(spread([Some(1), Some(3)], false, 1..=16), [4, 12]);
    }

    #[test]
    fn one_prefix_stays_together_until_its_replica_is_swamped() {
        assert_eq!(spread([None; 2], false, std::iter::repeat_n(7, 4)), [4, 0]);
        assert_eq!(spread([None; 2], false, std::iter::repeat_n(7, 64)), [44, 20]);
        assert_eq!(spread([None; 2], true, std::iter::repeat_n(7, 64)), [64, 0]);
    }
}
