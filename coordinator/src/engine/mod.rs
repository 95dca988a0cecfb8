//! Every decision of the coordinator, with the time passed in.
//!
//! Inputs are workers' reports, clients' commands and [`Engine::step`]. The only effect is an
//! [`Output`], whose writes the caller must store before it sends any of the rest. That one rule is
//! why no acknowledged reply is lost, why a call keeps its slot until its reply is stored, and why
//! nothing starts while the store is down.
//!
//! | Module | Is |
//! |---|---|
//! | `queue`, `leases`, `purchases`, `batches`, `fleet`, `sequences`, `stopping` | State machines, each with its own data |
//! | `placement`, `admission`, `budget`, `gpus`, `waiting`, `status` | Pure functions of a [`View`] of them |
//! | `units`, `calls`, `sessions`, `serving`, `commands`, `pauses`, `shelf` | The [`Engine`], passing events between them |
//! | `wire` | Protobuf, to and from those events |

mod admission;
mod batches;
mod books;
mod budget;
mod calls;
mod commands;
mod fleet;
mod gpus;
mod identities;
mod leases;
mod pauses;
mod placement;
mod programs;
mod purchases;
mod queue;
mod run;
mod sequences;
mod serving;
mod sessions;
mod shard;
mod shelf;
mod status;
mod stopping;
#[cfg(test)]
mod tests;
mod units;
mod waiting;
mod wire;

use std::collections::BTreeMap;

pub use self::{
    batches::has_open_batches,
    books::stored_books,
    commands::{CommandError, Import, Submission},
    run::stored_record,
    status::UnitRow,
    wire::{Output, StoredReply},
};
use self::{fleet::Fleet, leases::Leases, run::Run, shelf::ShelvedRun};
use crate::{
    RunId, Time,
    limiter::Limiter,
    plan::TargetId,
    store::{StoreError, StoredRun, Write, parse_document},
};

/// One gRPC stream of one worker.
pub type SessionId = u64;

/// The coordinator's own documents are kept as those of a run that does not exist.
pub const FLEET: RunId = 0;
const ROSTER: &str = "workers";

pub struct Engine {
    runs: BTreeMap<RunId, Run>,
    shelf: BTreeMap<RunId, ShelvedRun>,
    fleet: Fleet,
    leases: Leases,
    limiter: Limiter,
    /// Numbers runs and turns.
    counter: u64,
    wake_at: Time,
    /// When models were last placed on GPUs.
    placed_at: Time,
    out: Output,
}

/// A read-only look at the engine at one moment, from which decisions are made.
#[derive(Clone, Copy)]
pub struct View<'a> {
    runs: &'a BTreeMap<RunId, Run>,
    shelf: &'a BTreeMap<RunId, ShelvedRun>,
    fleet: &'a Fleet,
    leases: &'a Leases,
    pub limiter: &'a Limiter,
    now: Time,
}

impl View<'_> {
    /// Whether some worker may call the target now, limits aside.
    fn can_call(self, run: &Run, target: TargetId) -> bool {
        !run.is_paused(target) && self.fleet.serves(run.callee(target), self.now)
    }
}

impl Engine {
    pub fn new(epoch: u64, lease_seconds: f64) -> Self {
        Self {
            runs: BTreeMap::new(),
            shelf: BTreeMap::new(),
            fleet: Fleet::new(lease_seconds),
            leases: Leases::new(epoch),
            limiter: Limiter::default(),
            counter: epoch << 40,
            wake_at: f64::INFINITY,
            placed_at: 0.0,
            out: Output::default(),
        }
    }

    pub fn view(&self, now: Time) -> View<'_> {
        let Self { runs, shelf, fleet, leases, limiter, .. } = self;
        View { runs, shelf, fleet, leases, limiter, now }
    }

    /// `stored` is what the store has under [`FLEET`].
    pub fn await_workers(&mut self, stored: &StoredRun, now: Time) -> Result<(), StoreError> {
        if let Some(json) = stored.documents.get(ROSTER) {
            self.fleet.await_workers(parse_document(ROSTER, json)?, now);
        }
        Ok(())
    }

    /// Starts whatever can start, and hands over all that has gathered since the last step.
    pub fn step(&mut self, now: Time) -> Output {
        self.wake_at = f64::INFINITY;
        self.expire_workers(now);
        self.limiter.tick(now);
        if !self.fleet.awaits_workers() {
            self.admit_asks(now);
            self.dispatch(now);
            self.advance_batches(now);
            self.place_models(now);
        }
        for run in self.runs.values_mut() {
            run.save_ledger(&mut self.out.writes);
            run.queue.tidy();
            if run.is_active() {
                run.used_at = now;
                run.queue.sample_progress(now);
                run.review_budget();
            }
        }
        let roster = self.fleet.take_changed_roster();
        self.out.writes.extend(roster.map(|roster| Write::document(FLEET, ROSTER, &roster)));
        if !self.has_writes() {
            self.shelve_unused(now - self.fleet.lease_seconds, now);
        }
        std::mem::take(&mut self.out)
    }

    pub fn has_writes(&self) -> bool {
        !self.out.writes.is_empty()
    }

    /// When a limit next lets a waiting call start. Slower timers need a step every so often too.
    pub fn wake_at(&self) -> Time {
        self.wake_at
    }

    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn restate_limits(&mut self, now: Time) {
        let active = self.runs.values().filter(|run| run.is_active());
        self.limiter.state(active.flat_map(|run| &run.plan.spec.grid.limits), now);
    }

    /// Drops the limiter's books on endpoints and models that no kept run names.
    fn forget_unused_limits(&mut self) {
        let shelved = self.shelf.values().flat_map(|run| &run.scopes).map(String::as_str);
        self.limiter.retain(&self.runs.values().flat_map(Run::scopes).chain(shelved).collect());
    }
}
