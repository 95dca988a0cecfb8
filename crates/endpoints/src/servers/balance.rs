//! Chooses a replica: the one that has the prompt's prefix cached, unless it is swamped.

use std::{
    num::NonZeroUsize,
    sync::{Mutex, MutexGuard, PoisonError},
};

use lru::LruCache;

const REMEMBERED_PREFIXES: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");
/// A call leaves its prefix's replica only if that has this many calls more than twice its share.
const SLACK: f64 = 4.0;

pub(super) struct Balancer(Mutex<State>);

struct State {
    loads: Vec<Load>,
    homes: LruCache<u64, usize>,
    turn: u64,
}

#[derive(Clone, Default)]
struct Load {
    in_flight: u32,
    /// When it was last given a new prefix. Replicas that are equally busy take turns.
    last_turn: u64,
}

/// Counts as a call in flight until it is dropped.
pub(super) struct Slot<'a> {
    balancer: &'a Balancer,
    pub replica: usize,
}

impl Balancer {
    pub fn new(replicas: usize) -> Self {
        let loads = vec![Load::default(); replicas];
        Self(Mutex::new(State { loads, homes: LruCache::new(REMEMBERED_PREFIXES), turn: 0 }))
    }

    /// `candidates` are the indices of replicas, each with its capacity if that is known.
    pub fn choose(&self, candidates: &[(usize, Option<u32>)], affinity: u64) -> Option<Slot<'_>> {
        let mut state = self.state();
        let State { loads, homes, turn } = &mut *state;
        let all_known = candidates.iter().all(|(_, capacity)| capacity.is_some());
        let size = |capacity: Option<u32>| f64::from(capacity.filter(|_| all_known).unwrap_or(1));
        let busy =
            |&(index, capacity): &(usize, _)| f64::from(loads[index].in_flight) / size(capacity);
        let idlest = candidates.iter().min_by(|a, b| {
            busy(a).total_cmp(&busy(b)).then(loads[a.0].last_turn.cmp(&loads[b.0].last_turn))
        })?;
        let home = homes.get(&affinity).and_then(|home| candidates.iter().find(|c| c.0 == *home));
        let replica = match home {
            Some(home) if busy(home) < 2.0 * busy(idlest) + SLACK / size(home.1) => home.0,
            Some(_) => idlest.0,
            None => {
                if affinity != 0 {
                    homes.put(affinity, idlest.0);
                }
                *turn += 1;
                loads[idlest.0].last_turn = *turn;
                idlest.0
            }
        };
        loads[replica].in_flight += 1;
        Some(Slot { balancer: self, replica })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.balancer.state().loads[self.replica].in_flight -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(
        candidates: &[(usize, Option<u32>)],
        affinities: impl Iterator<Item = u64>,
    ) -> [usize; 2] {
        let balancer = Balancer::new(2);
        let slots: Vec<_> = affinities.filter_map(|a| balancer.choose(candidates, a)).collect();
        [0, 1].map(|replica| slots.iter().filter(|slot| slot.replica == replica).count())
    }

    #[test]
    fn new_prefixes_fill_replicas_by_their_capacity() {
        assert_eq!(spread(&[(0, None), (1, Some(9))], 1..=16), [8, 8]);
        assert_eq!(spread(&[(0, Some(1)), (1, Some(3))], 1..=16), [4, 12]);
    }

    #[test]
    fn one_prefix_stays_together_until_its_replica_is_swamped() {
        let both = [(0, None), (1, None)];
        assert_eq!(spread(&both, std::iter::repeat_n(7, 4)), [4, 0]);
        assert_eq!(spread(&both, std::iter::repeat_n(7, 64)), [44, 20]);
    }
}
