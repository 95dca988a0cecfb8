//! The workers: what each can reach, and how busy it is.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use evalsweep_grid::{Digest, Model};
use evalsweep_proto::v1::{Offer, Permit};

use super::{LeaseId, SessionId, WorkerId};
use crate::{RunId, Time, limiter::Ticket};

#[derive(Default)]
pub struct Fleet {
    workers: BTreeMap<WorkerId, Worker>,
    sessions: HashMap<SessionId, WorkerId>,
    /// Those with a free slot, least busy first.
    free: BTreeSet<(u32, WorkerId)>,
    changed: bool,
}

#[derive(Default)]
pub struct Worker {
    /// `None` while it is cut off but not yet taken for dead.
    pub session: Option<SessionId>,
    pub heard_at: Time,
    pub slots: u32,
    pub memory_bytes: u64,
    pub draining: bool,
    pub offers: HashMap<String, Offer>,
    /// By model id.
    pub bans: HashMap<String, Ban>,
    /// The version of each run's plan that its session has been sent.
    pub plans: HashMap<RunId, u64>,
    pub leases: BTreeSet<LeaseId>,
    pub calls: BTreeMap<(RunId, Digest), Call>,
    /// Leased units with no call in flight or waiting. Each has a slot set aside.
    pub preparing: u32,
    pub held_bytes: u64,
    rank: Option<u32>,
}

/// Why a worker is not to call a model that it offers.
#[derive(Clone)]
pub struct Ban {
    pub reason: String,
    /// `None` lasts until a run with that model is submitted again.
    pub until: Option<Time>,
}

pub struct Call {
    pub permit: Permit,
    pub ticket: Ticket,
    /// The unit that asked for it, which may have been recalled since.
    pub lease: Option<LeaseId>,
}

#[derive(Debug, PartialEq)]
pub enum Reach {
    Served,
    /// With the reason, if a worker is only pausing.
    Nobody(Option<String>),
    Refused(String),
}

impl Worker {
    pub fn is_up(&self) -> bool {
        self.session.is_some() && !self.draining
    }

    pub fn offer(&self, model: &Model) -> Option<&Offer> {
        self.offers.get(&model.id).or_else(|| self.offers.get(model.endpoint()))
    }

    fn ban(&self, model: &Model, now: Time) -> Option<&Ban> {
        self.bans.get(&model.id).filter(|ban| ban.until.is_none_or(|until| now < until))
    }

    pub fn serves(&self, model: &Model, now: Time) -> bool {
        let offered = || self.offer(model).is_some() && self.ban(model, now).is_none();
        self.is_up() && (model.is_built_in() || offered())
    }

    /// How many requests its server for this model works on at once, if that is known.
    pub fn capacity(&self, model: &Model) -> Option<usize> {
        self.offer(model).map(|offer| offer.capacity as usize).filter(|capacity| *capacity > 0)
    }

    pub fn can_start_call(&self, model: &Model) -> bool {
        let to_model =
            || self.calls.values().filter(|call| call.permit.model_id == model.id).count();
        self.calls.len() < self.slots as usize
            && self.capacity(model).is_none_or(|most| to_model() < most)
    }

    pub fn has_free_slot(&self) -> bool {
        self.rank.is_some()
    }
}

impl Fleet {
    pub fn get(&self, id: WorkerId) -> Option<&Worker> {
        self.workers.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (WorkerId, &Worker)> {
        self.workers.iter().map(|(id, worker)| (*id, worker))
    }

    pub fn ids(&self) -> impl Iterator<Item = WorkerId> {
        self.workers.keys().copied()
    }

    pub fn of_session(&self, session: SessionId) -> Option<WorkerId> {
        self.sessions.get(&session).copied()
    }

    pub fn session(&self, id: WorkerId) -> Option<SessionId> {
        self.get(id)?.session
    }

    /// Workers with a free slot, least busy first.
    pub fn free(&self) -> impl Iterator<Item = (WorkerId, &Worker)> {
        self.free.iter().filter_map(|(_, id)| Some((*id, self.get(*id)?)))
    }

    pub fn add(&mut self, id: WorkerId) {
        self.changed |= !self.workers.contains_key(&id);
        self.workers.entry(id).or_default();
    }

    pub fn remove(&mut self, id: WorkerId) {
        self.update(id, |worker| worker.session = None);
        self.workers.remove(&id);
        self.changed = true;
    }

    pub fn mark_changed(&mut self) {
        self.changed = true;
    }

    /// Whether a worker has come or gone since this was last asked.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    /// The only way to change a worker, so that the indexes stay true.
    pub fn update<T>(&mut self, id: WorkerId, change: impl FnOnce(&mut Worker) -> T) -> Option<T> {
        let worker = self.workers.get_mut(&id)?;
        let session = worker.session;
        let value = change(worker);
        if worker.session != session {
            session.map(|old| self.sessions.remove(&old));
            self.sessions.extend(worker.session.map(|new| (new, id)));
        }
        let load = worker.calls.len() as u64 + u64::from(worker.preparing);
        let slots = u64::from(worker.slots);
        let rank = (worker.is_up() && load < slots).then(|| (load * 1024 / slots) as u32);
        if worker.rank != rank {
            worker.rank.map(|old| self.free.remove(&(old, id)));
            self.free.extend(rank.map(|new| (new, id)));
            worker.rank = rank;
        }
        Some(value)
    }

    pub fn update_all(&mut self, mut change: impl FnMut(&mut Worker)) {
        for id in self.ids().collect::<Vec<_>>() {
            self.update(id, &mut change);
        }
    }

    pub fn reach(&self, model: &Model, now: Time) -> Reach {
        if self.workers.values().any(|worker| worker.serves(model, now)) {
            return Reach::Served;
        }
        // A worker that is cut off may be back in a moment, so others' refusals are not yet final.
        let offering = self.workers.values().filter(|worker| worker.offer(model).is_some());
        let bans: Vec<Option<&Ban>> = offering.map(|worker| worker.ban(model, now)).collect();
        match bans.iter().flatten().next() {
            Some(ban) if bans.iter().all(|ban| ban.is_some_and(|ban| ban.until.is_none())) => {
                Reach::Refused(ban.reason.clone())
            }
            ban => Reach::Nobody(ban.map(|ban| ban.reason.clone())),
        }
    }

    /// The largest that the grid or a server gives, or 0.
    pub fn window(&self, model: &Model) -> u32 {
        let offered = self.workers.values().filter_map(|w| Some(w.offer(model)?.window)).max();
        model.window.max(offered).unwrap_or(0)
    }
}
