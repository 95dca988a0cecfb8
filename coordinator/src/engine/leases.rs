//! Units that are with a worker, and the counts that follow from what each is doing.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{fleet::WorkerId, queue::Origin};
use crate::{
    RunId,
    plan::{LaneId, TargetId, UnitId},
};

/// A lease is void once its coordinator, known by its epoch, has been replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LeaseId {
    pub epoch: u64,
    pub sequence: u64,
}

pub struct Lease {
    pub run: RunId,
    pub lane: LaneId,
    pub unit: UnitId,
    pub worker: WorkerId,
    /// The target that it was sent to this worker for.
    pub target: TargetId,
    /// That target's servers on the worker; 0 for a provider or a program.
    pub server: u64,
    pub origin: Origin,
    pub cached_bytes: u32,
    /// The memory that it takes on the worker.
    pub bytes: u64,
    /// It has died with other workers, and may be what killed them.
    pub suspect: bool,
    pub asks: u32,
    pub calls: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Preparing,
    Asking,
    Calling,
}

impl Lease {
    pub fn phase(&self) -> Phase {
        match (self.calls, self.asks) {
            (1.., _) => Phase::Calling,
            (0, 1..) => Phase::Asking,
            (0, 0) => Phase::Preparing,
        }
    }
}

/// Some leases, counted by phase.
#[derive(Clone, Copy, Default)]
pub struct Load {
    phases: [u32; 3],
    pub bytes: u64,
}

impl Load {
    pub fn of(self, phase: Phase) -> u32 {
        self.phases[phase as usize]
    }

    pub fn total(self) -> u32 {
        self.phases.iter().sum()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Holder {
    Run(RunId),
    Lane(RunId, LaneId),
    Worker(WorkerId),
    Server(WorkerId, u64),
}

pub struct Leases {
    last: LeaseId,
    by_id: HashMap<LeaseId, Lease>,
    by_worker: HashMap<WorkerId, BTreeSet<LeaseId>>,
    loads: HashMap<Holder, Load>,
    /// How many have ended because their worker fell silent.
    pub expired: u64,
}

impl Leases {
    pub fn new(epoch: u64) -> Self {
        let (by_id, by_worker, loads) = Default::default();
        Self { last: LeaseId { epoch, sequence: 0 }, by_id, by_worker, loads, expired: 0 }
    }

    pub fn get(&self, id: LeaseId) -> Option<&Lease> {
        self.by_id.get(&id)
    }

    /// The lease that a worker means, if it still holds it.
    pub fn held_by(&self, worker: WorkerId, id: LeaseId) -> Option<&Lease> {
        self.get(id).filter(|lease| lease.worker == worker)
    }

    pub fn of_worker(&self, worker: WorkerId) -> impl Iterator<Item = (LeaseId, &Lease)> {
        self.by_worker.get(&worker).into_iter().flatten().map(|id| (*id, &self.by_id[id]))
    }

    /// Oldest first.
    pub fn of_run(&self, run: RunId) -> BTreeSet<LeaseId> {
        self.by_id.iter().filter(|(_, lease)| lease.run == run).map(|(id, _)| *id).collect()
    }

    pub fn load(&self, holder: Holder) -> Load {
        self.loads.get(&holder).copied().unwrap_or_default()
    }

    pub fn open(&mut self, lease: Lease) -> LeaseId {
        self.last.sequence += 1;
        count(&mut self.loads, &lease, 1);
        self.by_worker.entry(lease.worker).or_default().insert(self.last);
        self.by_id.insert(self.last, lease);
        self.last
    }

    /// Changes how many asks and calls a lease has outstanding, and returns its worker.
    pub fn shift(&mut self, id: LeaseId, asks: i32, calls: i32) -> Option<WorkerId> {
        let lease = self.by_id.get_mut(&id)?;
        count(&mut self.loads, lease, -1);
        lease.asks = lease.asks.saturating_add_signed(asks);
        lease.calls = lease.calls.saturating_add_signed(calls);
        count(&mut self.loads, lease, 1);
        Some(lease.worker)
    }

    pub fn close(&mut self, id: LeaseId) -> Option<Lease> {
        let lease = self.by_id.remove(&id)?;
        count(&mut self.loads, &lease, -1);
        self.by_worker.get_mut(&lease.worker)?.remove(&id);
        Some(lease)
    }

    /// For a worker or run that has no lease and is gone for good.
    pub fn forget(&mut self, holder: Holder) {
        self.loads.retain(|_, load| load.total() > 0);
        if let Holder::Worker(worker) = holder {
            self.by_worker.remove(&worker);
        }
    }
}

fn count(loads: &mut HashMap<Holder, Load>, lease: &Lease, by: i32) {
    let server = (lease.server != 0).then_some(Holder::Server(lease.worker, lease.server));
    for holder in
        [Holder::Run(lease.run), Holder::Lane(lease.run, lease.lane), Holder::Worker(lease.worker)]
            .into_iter()
            .chain(server)
    {
        let load = loads.entry(holder).or_default();
        let phase = &mut load.phases[lease.phase() as usize];
        *phase = phase.saturating_add_signed(by);
        load.bytes = load.bytes.saturating_add_signed(lease.bytes as i64 * i64::from(by));
    }
}
