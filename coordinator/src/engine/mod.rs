//! Every decision of the coordinator, as a state machine with the time passed in.
//!
//! Inputs are workers' reports, clients' commands and [`Engine::step`]. The only effect is an
//! [`Output`], whose writes the caller must store before it sends any of the rest. That one rule is
//! why no acknowledged reply is lost, why a call keeps its slot until its reply is stored, and why
//! nothing starts while the store is down.
//!
//! | A unit is | until | and is then |
//! |---|---|---|
//! | fresh, or queued again | a worker with its model has a free slot (`dispatch`) | leased |
//! | leased | it reports a result (`reports`) | done |
//! | leased | it needs a model that its worker lacks, or the worker is lost | queued again |
//! | leased | it needs a reply that is being bought, live or in a batch (`admission`) | parked |
//! | parked | that call ends | queued again |

mod admission;
mod batches;
mod commands;
mod dispatch;
mod fleet;
mod lane;
mod leases;
mod reports;
mod run;
mod sessions;
mod status;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use evalsweep_grid::Digest;
use evalsweep_proto::v1::{Order, Orders, order};

pub use self::{commands::CommandError, run::stored_record, status::RunReading};
use self::{fleet::Fleet, leases::Held, run::Run};
use crate::{
    RunId, Time,
    limiter::Limiter,
    store::{StoreError, StoredRun, Write, parse_document},
};

/// One gRPC stream of one worker.
pub type SessionId = u64;
type WorkerId = u64;
type LeaseId = u64;

/// The coordinator's own documents are kept as those of a run that does not exist.
pub const FLEET: RunId = 0;
const ROSTER: &str = "workers";

pub struct Engine {
    epoch: u64,
    lease_seconds: f64,
    runs: BTreeMap<RunId, Run>,
    fleet: Fleet,
    leases: BTreeMap<LeaseId, Held>,
    limiter: Limiter,
    /// Workers of the previous coordinator. They may have calls in flight, so nothing starts until
    /// they have returned or would have been taken for dead.
    awaited: BTreeSet<WorkerId>,
    awaited_until: Time,
    /// Numbers leases, runs, batches and turns.
    counter: u64,
    expired_leases: u64,
    wake_at: Time,
    out: Output,
}

#[derive(Default)]
pub struct Output {
    pub writes: Vec<Write>,
    pub orders: BTreeMap<SessionId, Orders>,
    pub replays: Vec<StoredReply>,
    pub closed: Vec<SessionId>,
}

/// An ask whose answer is in the store.
pub struct StoredReply {
    pub session: SessionId,
    pub ask: u64,
    pub run: RunId,
    pub key: Digest,
}

impl Output {
    fn order(&mut self, session: Option<SessionId>, kind: order::Kind) {
        if let Some(session) = session {
            self.orders.entry(session).or_default().orders.push(Order { kind: Some(kind) });
        }
    }

    fn document(&mut self, run: RunId, name: &str, value: &impl serde::Serialize) {
        // Documents are plain structs, which always serialise.
        let json = serde_json::to_vec(value).unwrap_or_default().into();
        self.writes.push(Write::Document { run, name: name.to_owned(), json: Some(json) });
    }
}

impl Engine {
    pub fn new(epoch: u64, lease_seconds: f64) -> Self {
        Self {
            epoch,
            lease_seconds,
            runs: BTreeMap::new(),
            fleet: Fleet::default(),
            leases: BTreeMap::new(),
            limiter: Limiter::default(),
            awaited: BTreeSet::new(),
            awaited_until: 0.0,
            counter: 0,
            expired_leases: 0,
            wake_at: f64::INFINITY,
            out: Output::default(),
        }
    }

    /// `stored` is what the store has under [`FLEET`].
    pub fn await_workers(&mut self, stored: &StoredRun, now: Time) -> Result<(), StoreError> {
        if let Some(json) = stored.documents.get(ROSTER) {
            self.awaited = parse_document(ROSTER, json)?;
            self.awaited_until = now + self.lease_seconds;
        }
        Ok(())
    }

    /// Starts whatever can start, and hands over all that has gathered since the last step.
    pub fn step(&mut self, now: Time) -> Output {
        self.wake_at = f64::INFINITY;
        self.expire_workers(now);
        if self.awaited.is_empty() {
            self.admit_waiting(now);
            self.dispatch(now);
            self.advance_batches(now);
        }
        for run in self.runs.values_mut() {
            run.save_ledger(&mut self.out);
            run.lanes.iter_mut().for_each(|lane| lane.progress.sample(now));
        }
        if self.fleet.take_changed() {
            let roster: BTreeSet<WorkerId> = self.fleet.ids().chain(self.awaited.clone()).collect();
            self.out.document(FLEET, ROSTER, &roster);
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

    pub fn limiter(&self) -> &Limiter {
        &self.limiter
    }

    pub fn expired_leases(&self) -> u64 {
        self.expired_leases
    }

    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn restate_limits(&mut self, now: Time) {
        let active = self.runs.values().filter(|run| run.is_active());
        self.limiter.state(active.flat_map(|run| &run.plan.spec.grid.limits), now);
    }
}
