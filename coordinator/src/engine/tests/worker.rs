//! A simulated worker: the real one's outbox, with calls that only take time.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use evalsweep_core::{
    Cell, Digest, Failure, FailureKind, Hasher, Reply, Role, RunSpec, Status, Usage,
};
use evalsweep_proto::v1::{report::Kind, *};

use evalsweep_worker::outbox::Outbox;

use crate::Time;

const LOAD_SECONDS: f64 = 5.0;
pub const PROMPT_BYTES: u64 = 4000;
pub const USAGE: Usage = Usage {
    input: 1000,
    cached: 0,
    cache_write: 0,
    output: 0,
    billed_usd: None,
    long_cache_write: 0,
    reasoning: 0,
    tier: None,
    is_fast: false,
    is_regional: false,
    has_unknown_tier: false,
};

/// One call as the provider saw it.
#[derive(Debug, Clone)]
pub struct Purchase {
    pub worker: u64,
    pub permit: Permit,
    pub assign: Assign,
    /// The temperature of its unit's tested model.
    pub temperature: Option<f64>,
    pub started: Time,
    pub ends: Time,
}

#[derive(Default)]
pub struct Worker {
    pub id: u64,
    pub slots: u32,
    pub scopes: Vec<&'static str>,
    /// Multiplies every latency.
    pub slowness: f64,
    /// With any, it serves its scopes only while it is told to.
    pub gpus: u32,
    /// Every model that it was told to load, and when those that it now holds are ready.
    pub loads: Vec<String>,
    held: BTreeMap<String, Time>,
    offered: Option<Offers>,
    pub outbox: Outbox,
    /// Batch jobs under way: when each ends, and with what.
    pub jobs: Vec<(Time, BatchNews)>,
    /// Goes into the keys of its calls, and so makes its units ask for others than before.
    pub whim: u64,
    /// Its units are dear to restart. `started` counts how often it has started one.
    pub in_place: bool,
    pub started: u32,
    pub calls: Vec<Purchase>,
    /// By lease, each with the calls that it has yet to make.
    pub units: BTreeMap<u64, (Assign, VecDeque<(Role, Digest)>)>,
    session: u64,
    score: Option<fn(&Cell, &[u8]) -> f32>,
    specs: BTreeMap<u64, RunSpec>,
}

impl Worker {
    pub fn new(slots: u32, scopes: &[&'static str]) -> Self {
        Self { slots, scopes: scopes.to_vec(), slowness: 1.0, ..Self::default() }
    }

    pub fn numbered_as(self, id: u64, score: fn(&Cell, &[u8]) -> f32) -> Self {
        Self { id, score: Some(score), ..self }
    }

    fn report(&mut self, kind: Kind) {
        self.outbox.report(kind);
    }

    pub fn take_reports(&mut self) -> Reports {
        self.outbox.take_reports(self.session).unwrap()
    }

    fn offers(&self, now: Time) -> Offers {
        let is_ready =
            |scope: &str| self.gpus == 0 || self.held.get(scope).is_some_and(|at| *at <= now);
        let offer = |scope: &&str| Offer { scope: scope.to_string(), ..Offer::default() };
        let loadable = |id: &&str| Loadable {
            id: id.to_string(),
            gpus: 1,
            ready: is_ready(id).into(),
            loading: (self.held.contains_key(*id) && !is_ready(id)).into(),
            ..Loadable::default()
        };
        Offers {
            offers: self.scopes.iter().filter(|it| is_ready(it)).map(offer).collect(),
            gpus: self.gpus,
            loadable: self.scopes.iter().filter(|_| self.gpus > 0).map(loadable).collect(),
            extra_slots: 0,
        }
    }

    pub fn begin_session(&mut self) {
        self.units.clear();

        let hello = Hello {
            worker: self.id,
            slots: self.slots,
            memory_bytes: u64::MAX / 2,
            offers: Some(self.offered.clone().unwrap_or_else(|| self.offers(0.0))),
            ..Hello::default()
        };
        self.session = self.outbox.begin_session(hello, false);
    }

    /// Returns the call that it started, if any. Asks are numbered as their leases.
    pub fn obey(
        &mut self,
        order: order::Kind,
        now: Time,
        latency: impl Fn(&Purchase) -> f64,
    ) -> Option<Purchase> {
        match order {
            order::Kind::Spec(spec) => {
                self.specs.insert(spec.run, RunSpec::from_json(&spec.spec_json).unwrap());
            }
            order::Kind::Assign(assign) => {
                let lease = assign.lease.unwrap().sequence;
                let calls = self.program(&assign);
                self.started += 1;
                self.units.insert(lease, (assign, calls));
                self.proceed(lease);
            }
            order::Kind::Serve(Serve { models, .. }) => {
                assert!(models.len() <= self.gpus as usize, "more models than GPUs");
                self.held.retain(|id, _| models.contains(id));
                for id in models {
                    self.held.entry(id).or_insert_with_key(|id| {
                        self.loads.push(id.clone());
                        now + LOAD_SECONDS
                    });
                }
            }
            order::Kind::Recall(recall) => drop(self.units.remove(&recall.lease.unwrap().sequence)),
            order::Kind::Replay(replay) => self.replied(replay.ask),
            order::Kind::Grant(Grant { ask, permit, .. }) => {
                let (permit, assign) = (permit.unwrap(), self.units[&ask].0.clone());
                assert!(
                    self.scopes.iter().any(|scope| permit.model_id.starts_with(scope)),
                    "misrouted"
                );
                self.outbox.call_started(&permit);
                let temperature = self.cell(&assign).model.settings.temperature;
                let call = Purchase {
                    worker: self.id,
                    permit,
                    assign,
                    temperature,
                    started: now,
                    ends: now,
                };
                self.calls.push(Purchase { ends: now + latency(&call) * self.slowness, ..call });
                assert!(self.calls.len() <= self.slots as usize, "more calls than slots");
                return self.calls.last().cloned();
            }
            order::Kind::Deny(Deny { ask, failure }) => {
                let (assign, calls) = self.units.get_mut(&ask)?;
                (assign.give_up, *calls) = (failure?.message, VecDeque::new());
                self.proceed(ask);
            }
            order::Kind::Welcome(_) | order::Kind::Forget(_) => {}
            other => panic!("unexpected {other:?}"),
        }
        None
    }

    fn cell(&self, assign: &Assign) -> &Cell {
        &self.specs[&assign.run].cells[assign.cell as usize]
    }

    /// A summary that all models share, the tested call, and a verdict: as far as the grid has them.
    fn program(&self, assign: &Assign) -> VecDeque<(Role, Digest)> {
        let helpers = &self.cell(assign).helpers;
        let key = |role: &Role, of: &Bytes| {
            Hasher::new(&role.to_string()).digest(Digest::of(of)).finish()
        };
        // Like real calls, these have the same keys under every scoring version.
        let own = &Bytes::from(format!(
            "{} {} {:?} {}",
            assign.cell, assign.seed, assign.item, self.whim
        ));
        [(Role::Summarizer, &assign.item), (Role::Tested, own), (Role::Judge, own)]
            .into_iter()
            .filter(|(role, _)| {
                assign.give_up.is_empty() && (*role == Role::Tested || helpers.contains_key(role))
            })
            .map(|(role, of)| (role.clone(), key(&role, of)))
            .collect()
    }

    fn proceed(&mut self, lease: u64) {
        let (assign, calls) = self.units[&lease].clone();
        let Some((role, key)) = calls.front() else {
            self.units.remove(&lease);
            let status = if assign.give_up.is_empty() { Status::Ok } else { Status::Error };
            let score = self.score.map_or(0.0, |score| score(self.cell(&assign), &assign.item));
            let Assign { lease, run, unit, key, give_up: error, .. } = assign;
            let finished = Finished {
                lease,
                run,
                unit,
                key,
                error,
                status: status.name().into(),
                score,
                ..Default::default()
            };
            return self.report(Kind::Finished(finished));
        };
        let grades = *role == Role::Judge;
        let (key, role) = (Bytes::copy_from_slice(&key.0), role.to_string());
        let ask = Ask {
            ask: lease,
            lease: assign.lease,
            key,
            role: role.clone(),
            prompt_bytes: PROMPT_BYTES,
            grades,
            line_role: self.in_place.then(|| role.clone()),
            ..Ask::default()
        };
        self.report(Kind::Ask(ask));
    }

    fn replied(&mut self, lease: u64) {
        if let Some((_, calls)) = self.units.get_mut(&lease) {
            calls.pop_front();
            self.proceed(lease);
        }
    }

    pub fn end_calls(&mut self, now: Time, failure: impl Fn(&Purchase) -> Option<FailureKind>) {
        if self.gpus > 0 && self.offered != Some(self.offers(now)) {
            self.offered = Some(self.offers(now));
            self.report(Kind::Offers(self.offers(now)));
        }
        for (_, news) in self.jobs.extract_if(.., |(ends, _)| *ends <= now) {
            self.outbox.report(Kind::BatchNews(news));
        }
        for call in self.calls.extract_if(.., |call| call.ends <= now).collect::<Vec<_>>() {
            let lease = call.assign.lease.unwrap();
            let waited_for =
                self.units.get(&lease.sequence).is_some_and(|(a, _)| a.lease == Some(lease));
            let (failure, permit) = (failure(&call), Some(call.permit));
            if let Some(kind) = failure {
                let failure = Some(Failure::new(kind, "no").into());
                self.report(Kind::Failed(Failed { permit, failure, limits: None }));
                waited_for.then(|| self.proceed(lease.sequence));
            } else {
                let reply_json =
                    serde_json::to_vec(&Reply { usage: USAGE, ..Reply::default() }).unwrap().into();
                self.report(Kind::Answered(Answered { permit, reply_json, limits: None }));
                waited_for.then(|| self.replied(lease.sequence));
            }
        }
    }
}
