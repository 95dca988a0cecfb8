//! Notices a unit that asks for other calls each time it is run. Left alone, it would buy for ever.

use evalsweep_core::Digest;
use foldhash::HashMap;

use super::leases::LeaseId;
use crate::plan::UnitId;

const MOST_DIVERGENCES: u32 = 3;

/// A call's key, and any other that it may be stored under.
type Keys = (Digest, Option<Digest>);

/// The calls of each unfinished unit to its tested model, which it makes one after another.
#[derive(Default)]
pub struct CallSequences(HashMap<UnitId, CallSequence>);

struct CallSequence {
    calls: Vec<Keys>,
    lease: LeaseId,
    /// How many of them this lease has asked for.
    reached: usize,
    divergences: u32,
}

fn is_same((key, fallback): Keys, other: &Keys) -> bool {
    [Some(key), fallback].into_iter().flatten().any(|key| key == other.0 || Some(key) == other.1)
}

impl CallSequences {
    /// Compares a call with the one that the unit made at this point the last time. Returns whether
    /// the unit may go on.
    pub fn follow(&mut self, unit: UnitId, lease: LeaseId, call: Keys) -> bool {
        let sequence = self.0.entry(unit).or_insert(CallSequence {
            calls: Vec::new(),
            lease,
            reached: 0,
            divergences: 0,
        });
        if sequence.lease != lease {
            (sequence.lease, sequence.reached) = (lease, 0);
        }
        let is_retry =
            sequence.calls[..sequence.reached].last().is_some_and(|last| is_same(call, last));
        if !is_retry {
            let earlier =
                sequence.calls.get(sequence.reached).map(|earlier| is_same(call, earlier));
            sequence.divergences += u32::from(earlier == Some(false));
            if earlier != Some(true) {
                sequence.calls.truncate(sequence.reached);
                sequence.calls.push(call);
            }
            sequence.reached += 1;
        }
        sequence.divergences < MOST_DIVERGENCES
    }

    pub fn end(&mut self, unit: UnitId) {
        self.0.remove(&unit);
    }
}
