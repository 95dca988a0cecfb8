//! The workers: what each can reach, and how busy it is.

use std::collections::{BTreeMap, BTreeSet};

use evalsweep_core::{Digest, Model, Settings, identity};
use evalsweep_proto::v1::{Loadable, Offer, Offers};
use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{SessionId, gpus::Server, leases::LeaseId};
use crate::{RunId, Time, ledger::Permit, limiter::Ticket, plan::TargetId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkerId(pub u64);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Connection {
    Up(SessionId),
    /// The worker is shutting down. It finishes its calls, and is given nothing new.
    Draining(SessionId),
    /// The connection has broken. The worker's calls may still be running, so nobody else may buy
    /// them until it returns or its lease ends.
    #[default]
    Lost,
}

#[derive(Default)]
pub struct Fleet {
    pub lease_seconds: f64,
    /// In the order of their ids.
    workers: IndexMap<WorkerId, Worker, RandomState>,
    sessions: HashMap<SessionId, WorkerId>,
    /// Those with a free slot, least busy first.
    free: BTreeSet<(u32, WorkerId)>,
    /// Workers of the previous coordinator. They may have calls in flight, so nothing starts until
    /// they have returned or would have been taken for dead.
    awaited: BTreeSet<WorkerId>,
    awaited_until: Time,
    roster_changed: bool,
}

#[derive(Default)]
pub struct Worker {
    pub connection: Connection,
    pub heard_at: Time,
    pub slots: u32,
    pub memory_bytes: u64,
    /// By endpoint or model id.
    pub offers: HashMap<String, Offer>,
    extra_slots: u32,
    pub gpus: Gpus,
    /// What its GPUs are to hold.
    pub servers: Vec<Server>,
    /// The models and adapters that its session was last told to serve.
    pub told_to_serve: Option<Vec<String>>,
    pub may_retry_loads: bool,
    /// By model id.
    pub bans: HashMap<String, Vec<Ban>>,
    /// By model id: how often its server has failed since it last answered.
    pub faults: HashMap<String, u32>,
    /// The version of each run's spec that its session has been sent.
    pub specs: HashMap<RunId, u64>,
    pub calls: BTreeMap<(RunId, Digest), CallInFlight>,
    /// How many of those are [`CallKind::OfProgram`].
    calls_of_programs: usize,
    /// Leased units with no call in flight or asked for. Each has a slot set aside.
    pub preparing: u32,
    rank: Option<u32>,
}

#[derive(Default)]
pub struct Gpus {
    pub count: u32,
    /// What the worker can start, by id.
    pub models: BTreeMap<String, Loadable>,
}

/// A model, and the identity that has answered for it in this run. Only the same may answer again.
#[derive(Clone, Copy)]
pub struct PinnedModel<'a> {
    pub model: &'a Model,
    pub weights: Option<&'a str>,
    /// Why the run calls it no more.
    pub refusal: Option<&'a str>,
}

impl<'a> From<&'a Model> for PinnedModel<'a> {
    fn from(model: &'a Model) -> Self {
        Self { model, weights: None, refusal: None }
    }
}

impl PinnedModel<'_> {
    /// A server that names no weights cannot be told from any other, and only a reply names a snapshot.
    pub fn accepts(self, loaded: &[String]) -> bool {
        let is_loaded = |pinned| loaded.iter().any(|it| identity::are_same(it, pinned));
        loaded.is_empty()
            || self.weights.is_none_or(|pinned| identity::is_snapshot(pinned) || is_loaded(pinned))
    }
}

/// Why a worker is not to call a model that it offers.
#[derive(Clone)]
pub struct Ban {
    pub reason: String,
    /// `None` lasts until a run with that model is submitted again.
    pub until: Option<Time>,
    /// If set, the ban holds only for the model with these settings. A server may refuse one swept
    /// value and take the others.
    pub only_with: Option<Settings>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallKind {
    Plain,
    /// It goes to a program.
    Line,
    /// A program makes it. Its line holds a slot already, so these have as many slots again.
    OfProgram,
}

impl CallInFlight {
    pub fn reserved_as_line(&self) -> f64 {
        if self.kind == CallKind::Line { self.permit.reserved_usd } else { 0.0 }
    }
}

pub struct CallInFlight {
    pub permit: Permit,
    pub ticket: Ticket,
    /// 0 if an earlier coordinator allowed the call.
    pub prompt_bytes: u64,
    pub kind: CallKind,
    /// With the version of the plan that it is in.
    pub target: Option<(u64, TargetId)>,
    /// The unit that asked for it, which may have been recalled since.
    pub lease: Option<LeaseId>,
}

#[derive(Debug, PartialEq)]
pub enum Reach {
    Served,
    /// A worker can load the model. The flag says whether one is loading it now.
    Loadable(bool),
    /// No worker serves it now. If a worker has only paused its calls, this holds the reason.
    Nobody(Option<String>),
    Refused(String),
}

impl Worker {
    pub fn session(&self) -> Option<SessionId> {
        match self.connection {
            Connection::Up(session) | Connection::Draining(session) => Some(session),
            Connection::Lost => None,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.connection, Connection::Up(_))
    }

    pub fn offer(&self, model: &Model) -> Option<&Offer> {
        self.offers.get(&model.id).or_else(|| self.offers.get(model.endpoint()))
    }

    fn banned(&self, model: &Model, now: Time) -> Option<&Ban> {
        self.bans.get(&model.id)?.iter().find(|ban| {
            ban.until.is_none_or(|until| now < until)
                && ban.only_with.as_ref().is_none_or(|it| *it == model.settings)
        })
    }

    pub fn serves(&self, callee: PinnedModel, now: Time) -> bool {
        let model = callee.model;
        let offered = || {
            self.offer(model).is_some_and(|it| callee.accepts(&it.weights))
                && self.banned(model, now).is_none()
        };
        self.is_up() && callee.refusal.is_none() && (model.is_built_in() || offered())
    }

    pub fn can_load(&self, callee: PinnedModel, now: Time) -> Option<&Loadable> {
        let is_fit = |it: &&Loadable| {
            it.failure.is_none()
                && callee.refusal.is_none()
                && callee.accepts(std::slice::from_ref(&it.weights))
        };
        self.gpus
            .models
            .get(&callee.model.id)
            .filter(is_fit)
            .filter(|_| self.is_up() && self.banned(callee.model, now).is_none())
    }

    /// What it has, or would load, under the model's name.
    pub fn weights(&self, model: &Model) -> Option<&[String]> {
        let loadable =
            || self.gpus.models.get(&model.id).map(|it| std::slice::from_ref(&it.weights));
        self.offer(model).map(|offer| &offer.weights[..]).or_else(loadable)
    }

    pub fn take_offers(&mut self, offers: Offers) {
        self.offers = offers.offers.into_iter().map(|it| (it.scope.clone(), it)).collect();
        self.extra_slots = offers.extra_slots;
        let models = offers.loadable.into_iter().map(|it| (it.id.clone(), it)).collect();
        self.gpus = Gpus { count: offers.gpus, models };
    }

    /// Keeps what an earlier session or coordinator had it load.
    pub fn adopt_servers(&mut self, now: Time) {
        let held = self.gpus.models.iter().flat_map(|(id, it)| {
            std::iter::repeat_n(
                id,
                it.ready.saturating_add(it.loading).min(self.gpus.count) as usize,
            )
        });
        self.servers =
            held.map(|id| Server { model: id.clone(), since: now, needed_at: now }).collect();
        self.told_to_serve = None;
    }

    /// The user may have mended what kept a model from loading.
    pub fn retry_loads(&mut self) {
        for model in self.gpus.models.values_mut() {
            self.may_retry_loads |= model.failure.take().is_some();
        }
    }

    fn all_slots(&self) -> u64 {
        u64::from(self.slots) + u64::from(self.extra_slots)
    }

    /// How many requests its server for this model works on at once, if that is known.
    pub fn capacity(&self, model: &Model) -> Option<usize> {
        self.offer(model).map(|offer| offer.capacity as usize).filter(|capacity| *capacity > 0)
    }

    pub fn add_call(&mut self, call: CallInFlight) {
        let key = (call.permit.run, call.permit.key);
        self.remove_call(key);
        self.calls_of_programs += usize::from(call.kind == CallKind::OfProgram);
        self.calls.insert(key, call);
    }

    fn remove_call(&mut self, key: (RunId, Digest)) -> Option<CallInFlight> {
        self.calls
            .remove(&key)
            .inspect(|call| self.calls_of_programs -= usize::from(call.kind == CallKind::OfProgram))
    }

    pub fn can_start_call(&self, model: &Model, is_of_program: bool) -> bool {
        let taken = if is_of_program {
            self.calls_of_programs
        } else {
            self.calls.len() - self.calls_of_programs
        };
        let to_model =
            || self.calls.values().filter(|call| call.permit.billed.id == model.id).count();
        (taken as u64) < self.all_slots()
            && self.capacity(model).is_none_or(|most| to_model() < most)
    }

    pub fn has_free_slot(&self) -> bool {
        self.rank.is_some()
    }
}

impl Fleet {
    pub fn new(lease_seconds: f64) -> Self {
        Self { lease_seconds, ..Self::default() }
    }

    pub fn get(&self, id: WorkerId) -> Option<&Worker> {
        self.workers.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (WorkerId, &Worker)> {
        self.workers.iter().map(|(id, worker)| (*id, worker))
    }

    pub fn of_session(&self, session: SessionId) -> Option<WorkerId> {
        self.sessions.get(&session).copied()
    }

    pub fn session(&self, id: WorkerId) -> Option<SessionId> {
        self.get(id)?.session()
    }

    /// Workers with a free slot, least busy first.
    pub fn free(&self) -> impl Iterator<Item = (WorkerId, &Worker)> {
        self.free.iter().filter_map(|(_, id)| Some((*id, self.get(*id)?)))
    }

    pub fn add(&mut self, id: WorkerId) {
        if !self.workers.contains_key(&id) {
            self.workers.insert_sorted(id, Worker::default());
            self.roster_changed = true;
        }
        self.awaited.remove(&id);
    }

    pub fn remove(&mut self, id: WorkerId) {
        self.update(id, |worker| worker.connection = Connection::Lost);
        self.workers.shift_remove(&id);
        self.roster_changed = true;
    }

    pub fn await_workers(&mut self, earlier: BTreeSet<WorkerId>, now: Time) {
        (self.awaited, self.awaited_until) = (earlier, now + self.lease_seconds);
    }

    pub fn awaits_workers(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// For a worker that is alive, but was told to connect again.
    pub fn expect_back(&mut self, id: WorkerId, now: Time) {
        self.update(id, |worker| worker.heard_at = now);
        if self.awaited.contains(&id) {
            self.awaited_until = now + self.lease_seconds;
        }
    }

    pub fn forgive_silence(&mut self, now: Time) {
        self.workers.values_mut().for_each(|worker| worker.heard_at = now);
        self.awaited_until = now + self.lease_seconds;
    }

    /// The workers whose leases have run out.
    pub fn silent(&mut self, now: Time) -> Vec<WorkerId> {
        if self.awaits_workers() && now >= self.awaited_until {
            (self.awaited, self.roster_changed) = (BTreeSet::new(), true);
        }
        self.iter()
            .filter(|(_, it)| now - it.heard_at > self.lease_seconds)
            .map(|(id, _)| id)
            .collect()
    }

    /// All who may have calls in flight, if a worker has come or gone since this was last asked.
    pub fn take_changed_roster(&mut self) -> Option<Vec<WorkerId>> {
        let has_changed = std::mem::take(&mut self.roster_changed);
        has_changed.then(|| self.workers.keys().chain(&self.awaited).copied().collect())
    }

    /// Whether the worker must be sent this version, which it is then taken to have.
    pub fn lacks_spec(&mut self, id: WorkerId, run: RunId, version: u64) -> bool {
        self.workers
            .get_mut(&id)
            .is_some_and(|worker| worker.specs.insert(run, version) != Some(version))
    }

    pub fn take_call(&mut self, id: WorkerId, permit: &Permit) -> Option<CallInFlight> {
        self.update(id, |worker| worker.remove_call((permit.run, permit.key)))?
    }

    pub fn take_calls(&mut self, id: WorkerId) -> Vec<CallInFlight> {
        let calls = self.update(id, |worker| {
            worker.calls_of_programs = 0;
            std::mem::take(&mut worker.calls)
        });
        calls.into_iter().flat_map(BTreeMap::into_values).collect()
    }

    /// Stops one worker, or with `None` all of them, from calling the model.
    pub fn ban(&mut self, only: Option<WorkerId>, model_id: &str, ban: &Ban) {
        for (_, worker) in
            self.workers.iter_mut().filter(|(id, _)| only.is_none_or(|it| it == **id))
        {
            let bans = worker.bans.entry(model_id.to_owned()).or_default();
            bans.retain(|earlier| {
                earlier.only_with != ban.only_with || earlier.until.is_some() != ban.until.is_some()
            });
            bans.push(ban.clone());
        }
    }

    /// The only way to change a worker, so that the indexes stay true.
    pub fn update<T>(&mut self, id: WorkerId, change: impl FnOnce(&mut Worker) -> T) -> Option<T> {
        let worker = self.workers.get_mut(&id)?;
        let session = worker.session();
        let value = change(worker);
        if worker.session() != session {
            session.map(|old| self.sessions.remove(&old));
            self.sessions.extend(worker.session().map(|new| (new, id)));
        }
        let load =
            (worker.calls.len() - worker.calls_of_programs) as u64 + u64::from(worker.preparing);
        let slots = worker.all_slots();
        let rank = (worker.is_up() && load < slots).then(|| (load * 1024 / slots) as u32);
        if worker.rank != rank {
            worker.rank.map(|old| self.free.remove(&(old, id)));
            self.free.extend(rank.map(|new| (new, id)));
            worker.rank = rank;
        }
        Some(value)
    }

    pub fn update_all(&mut self, mut change: impl FnMut(&mut Worker)) {
        for id in Vec::from_iter(self.workers.keys().copied()) {
            self.update(id, &mut change);
        }
    }

    pub fn serves(&self, callee: PinnedModel, now: Time) -> bool {
        self.workers.values().any(|worker| worker.serves(callee, now))
    }

    pub fn reach(&self, callee: PinnedModel, now: Time) -> Reach {
        if self.serves(callee, now) {
            return Reach::Served;
        }
        let is_loading = |worker: &Worker| {
            let server =
                worker.can_load(callee, now)?.adapter_of.as_ref().unwrap_or(&callee.model.id);
            Some(worker.servers.iter().any(|it| it.model == *server))
        };
        if let Some(is_loading) = self.workers.values().filter_map(is_loading).max() {
            return Reach::Loadable(is_loading);
        }
        if let Some(reason) =
            callee.refusal.map(String::from).or_else(|| self.other_identity(callee))
        {
            return Reach::Refused(reason);
        }
        // A worker that is cut off may be back in a moment, so others' refusals are not yet final.
        let having = self
            .workers
            .values()
            .filter(|worker| worker.weights(callee.model).is_some_and(|it| callee.accepts(it)));
        let obstacles = Vec::from_iter(having.map(|worker| {
            let failure =
                worker.gpus.models.get(&callee.model.id).and_then(|it| it.failure.as_ref());
            let ban =
                worker.banned(callee.model, now).map(|ban| (&ban.reason, ban.until.is_none()));
            failure.map(|reason| (reason, true)).or(ban)
        }));
        match obstacles.iter().flatten().next() {
            Some((reason, _))
                if obstacles.iter().all(|it| it.is_some_and(|(_, is_final)| is_final)) =>
            {
                Reach::Refused(reason.to_string())
            }
            obstacle => Reach::Nobody(obstacle.map(|(reason, _)| reason.to_string())),
        }
    }

    /// The largest window that the grid or any server gives for the model, or 0 if none is known.
    /// A server that has yet to be started, and states none, may have any.
    pub fn window(&self, model: &Model) -> u32 {
        let of_worker = |worker: &Worker| match worker.offer(model) {
            Some(offer) => Some(offer.window),
            None => Some(
                Some(worker.gpus.models.get(&model.id)?.window)
                    .filter(|it| *it > 0)
                    .unwrap_or(u32::MAX),
            ),
        };
        model.window.max(self.workers.values().filter_map(of_worker).max()).unwrap_or(0)
    }
}
