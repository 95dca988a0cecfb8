//! The engine among simulated workers, with a slow network and a store in memory, on a simulated
//! clock. Faults are methods; the invariants that hold at every moment are checked here.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use evalsweep_core::{
    Cell, Dataset, Digest, FailureKind, Grid, HistoryUse, Manifest, ManifestEntry, ModeFit, Model,
    RunSpec, SCORING_VERSION,
};
use evalsweep_proto::v1::{report::Kind, *};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{
    batch_api::BatchApi,
    worker::{Purchase, Worker},
};
use crate::store::ResultMeta;
use crate::{
    Time,
    engine::{Engine, FLEET, Output, SessionId, stored_record},
    plan::Plan,
    store::{Snapshot, StoredRun, Write},
};

pub const LEASE: f64 = 2.0;
const STEP: f64 = 0.05;

pub struct Node {
    pub worker: Worker,
    pub session: Option<SessionId>,
    /// Frozen or cut off until then.
    pub away_until: Time,
    up: VecDeque<Reports>,
    down: VecDeque<Orders>,
}

pub struct World {
    pub now: Time,
    pub rng: ChaCha8Rng,
    pub engine: Engine,
    pub store: Snapshot,
    pub nodes: Vec<Node>,
    pub purchases: Vec<Purchase>,
    pub batch_api: BatchApi,
    pub latency: fn(&Purchase) -> f64,
    /// What a unit scores, by its cell and its item.
    pub score: fn(&Cell, &[u8]) -> f32,
    pub failure: fn(&Purchase) -> Option<FailureKind>,
    /// The chance that a message or a commit takes another step.
    pub lag: f64,
    committing: Option<Output>,
    manifests: BTreeMap<Digest, Manifest>,
    epoch: u64,
    counter: u64,
}

pub fn model(id: &str) -> Model {
    Model { id: id.into(), name: id.into(), default_max_tokens: 16, ..Model::default() }
}

pub fn grid(models: &[&str]) -> Grid {
    Grid {
        models: models.iter().map(|id| model(id)).collect(),
        context_modes: vec!["raw".parse().unwrap()],
        seeds: vec![0],
        timeout_seconds: 600.0,
        ..Grid::default()
    }
}

/// Each item of a group is the one before it and 10 blocks, or 10 KB, more.
pub fn groups(count: u32, size: u32) -> Manifest {
    salted_groups(count, size, 0)
}

/// Datasets with different salts have no item in common.
pub fn salted_groups(count: u32, size: u32, salt: u8) -> Manifest {
    let entry = |row: u32| ManifestEntry {
        row,
        item: Digest::of(&[&row.to_le_bytes()[..], &[salt]].concat()),
        history_bytes: (row % size + 1) * 10_000,
        blocks: (row % size + 1) * 10,
        shared_bytes: row % size * 10_000,
        shared_blocks: row % size * 10,
        ..ManifestEntry::default()
    };
    Manifest {
        entries: (0..count * size).map(entry).collect(),
        clusters: (0..count * size).map(|row| row / size).collect(),
        histories: Vec::new(),
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            now: 1000.0,
            rng: ChaCha8Rng::seed_from_u64(seed),
            engine: Engine::new(1, LEASE),
            store: Snapshot::new(),
            nodes: Vec::new(),
            purchases: Vec::new(),
            batch_api: BatchApi::default(),
            latency: |_| 0.3,
            score: |_, _| 0.0,
            failure: |_| None,
            lag: 0.0,
            committing: None,
            manifests: BTreeMap::new(),
            epoch: 1,
            counter: 0,
        }
    }

    pub fn add_worker(&mut self, worker: Worker) {
        self.counter += 1;
        let (worker, up, down) =
            (worker.numbered_as(self.counter, self.score), VecDeque::new(), VecDeque::new());
        self.nodes.push(Node { worker, session: None, away_until: 0.0, up, down });
    }

    fn plan(&self, spec: RunSpec) -> Plan {
        let manifest = |dataset: &Arc<Dataset>| self.manifests[&dataset.manifest].clone().into();
        let manifests = Vec::from_iter(spec.datasets.iter().map(manifest));
        Plan::new(spec, &manifests).unwrap()
    }

    /// Returns once the run is stored, as the real request does.
    pub fn submit(&mut self, name: &str, grid: Grid, manifest: Manifest) {
        self.submit_scored(name, grid, manifest, SCORING_VERSION);
    }

    pub fn submit_scored(&mut self, name: &str, grid: Grid, manifest: Manifest, scoring: u32) {
        let fit = ModeFit {
            helpers: grid.helpers.keys().cloned().collect(),
            history: HistoryUse::Prefix,
            is_absent: false,
        };
        let datasets = vec![(self.upload("data", manifest), vec![fit])];
        self.submit_spec(name, RunSpec { scoring, ..RunSpec::new(grid, datasets).unwrap() });
    }

    pub fn upload(&mut self, name: &str, manifest: Manifest) -> Dataset {
        let (digest, items) = (Digest::of(&manifest.encode().unwrap()), manifest.entries.len());
        self.manifests.insert(digest, manifest);
        Dataset { name: name.into(), manifest: digest, items: items as u64, ..Dataset::default() }
    }

    pub fn submit_spec(&mut self, name: &str, spec: RunSpec) {
        self.unshelve(name);
        self.engine.submit(name, self.plan(spec), Default::default(), self.now).unwrap();
        self.flush();
    }

    fn stored_plan(&self, stored: &StoredRun) -> Plan {
        self.plan(RunSpec::from_json(stored_record(stored).unwrap().spec.get().as_bytes()).unwrap())
    }

    /// Returns whether the run was on the shelf.
    pub fn unshelve(&mut self, name: &str) -> bool {
        let Some(ticket) = self.engine.reach_for(name, self.now) else { return false };
        let stored = self.store[&ticket.run].clone();
        let plan = self.stored_plan(&stored);
        self.engine.unshelve(ticket, stored, Some(plan), self.now).unwrap();
        true
    }

    pub fn flush(&mut self) {
        self.finish_commit();
        self.committing = Some(self.engine.step(self.now));
        self.finish_commit();
    }

    pub fn status(&self, name: &str) -> RunStatus {
        self.engine.view(self.now).status(name).unwrap()
    }

    pub fn run_for(&mut self, seconds: f64) {
        (0..(seconds / STEP) as u32).for_each(|_| self.step());
    }

    /// Returns how long that took.
    pub fn run_out(&mut self, name: &str) -> f64 {
        let started = self.now;
        while self.engine.view(self.now).is_running(name) {
            assert!(self.now - started < 3000.0, "stuck: {:?}", self.status(name));
            self.step();
        }
        self.flush();
        self.now - started
    }

    pub fn step(&mut self) {
        self.now += STEP;
        for index in 0..self.nodes.len() {
            self.step_node(index);
        }
        if self.committing.is_none() {
            self.committing = Some(self.engine.step(self.now));
        }
        if !self.rng.random_bool(self.lag) {
            self.finish_commit();
        }
    }

    fn step_node(&mut self, index: usize) {
        let (node, now) = (&mut self.nodes[index], self.now);
        node.worker.end_calls(now, self.failure);
        if now < node.away_until {
            return;
        }
        let session = *node.session.get_or_insert_with(|| {
            (node.up, node.down) = Default::default();
            node.worker.begin_session();
            self.counter += 1;
            self.counter
        });
        while !self.rng.random_bool(self.lag)
            && let Some(orders) = node.down.pop_front()
        {
            for order in orders.orders {
                match order.kind.unwrap() {
                    order::Kind::BatchJob(job) => {
                        node.worker.outbox.batch_job_started(&job.tag);
                        node.worker
                            .jobs
                            .push((now + 0.4, self.batch_api.serve(job, now, &mut self.rng)));
                    }
                    order => self.purchases.extend(node.worker.obey(order, now, self.latency)),
                }
            }
            for kind in node.worker.outbox.acknowledge(orders.stored) {
                assert!(is_stored(&self.store, &kind), "acknowledged but not stored: {kind:?}");
            }
        }
        node.up.push_back(node.worker.take_reports());
        if !self.rng.random_bool(self.lag) {
            node.up.drain(..).for_each(|reports| self.engine.receive(session, reports, now));
        }
    }

    fn finish_commit(&mut self) {
        let Some(mut output) = self.committing.take() else { return };
        self.write(output.writes);
        output.wanted.iter().for_each(|name| _ = self.unshelve(name));
        for replay in output.replays {
            assert!(
                self.store[&replay.run].calls.contains(&replay.key),
                "replayed before it was stored"
            );
            let order = order::Kind::Replay(Replay { ask: replay.ask, ..Replay::default() });
            output
                .orders
                .entry(replay.session)
                .or_default()
                .orders
                .push(Order { kind: Some(order) });
        }
        for node in &mut self.nodes {
            node.down.extend(node.session.and_then(|session| output.orders.remove(&session)));
            node.session.take_if(|session| output.closed.contains(session));
        }
    }

    fn write(&mut self, writes: Vec<Write>) {
        for write in writes {
            match write {
                Write::Call { run, key, .. } => {
                    assert!(
                        self.store.entry(run).or_default().calls.insert(key),
                        "a reply was replaced"
                    );
                }
                Write::Result { run, key, meta, .. } => {
                    let before = self.store.entry(run).or_default().results.insert(key, meta);
                    assert!(
                        before.is_none_or(|it| matches!(
                            it,
                            ResultMeta::TooLong { .. } | ResultMeta::Error { .. }
                        )),
                        "a result was replaced"
                    );
                }
                Write::Document { run, name, json } => {
                    let documents = &mut self.store.entry(run).or_default().documents;
                    documents.remove(&name);
                    documents.extend(json.map(|json| (name, json)));
                }
                Write::DeleteRun(run) => drop(self.store.remove(&run)),
            }
        }
    }

    /// Whatever was on the wire is lost, and what was unacknowledged is sent again.
    pub fn break_connection(&mut self, index: usize) {
        if let Some(session) = self.nodes[index].session.take() {
            self.engine.disconnected(session, self.now);
        }
    }

    /// Puts a new worker of the same kind in its place, and returns the dead one.
    pub fn kill_worker(&mut self, index: usize) -> Worker {
        self.break_connection(index);
        let dead = self.nodes.remove(index).worker;
        self.add_worker(Worker::new(dead.slots, &dead.scopes));
        dead
    }

    /// The leader freezes, and a standby takes over once its lease has run out. Calls end meanwhile,
    /// and each worker finds the new leader in its own time. The store refuses whatever the old one
    /// writes when it wakes, so it sends nothing more.
    pub fn take_over(&mut self) {
        let standstill = self.rng.random_range(0.0..2.0 * LEASE);
        self.now += standstill;
        self.crash_coordinator();
        for node in &mut self.nodes {
            let found_at = self.now + self.rng.random_range(0.0..LEASE / 2.0);
            node.away_until = if node.away_until > self.now - standstill {
                node.away_until + standstill
            } else {
                found_at
            };
        }
    }

    /// A commit under way may or may not have reached the store; nobody hears of it either way.
    pub fn crash_coordinator(&mut self) {
        if let Some(output) = self.committing.take().filter(|_| self.rng.random()) {
            self.write(output.writes);
        }
        self.epoch += 1;
        self.engine = Engine::new(self.epoch, LEASE);
        for (id, stored) in self.store.clone() {
            if id == FLEET {
                self.engine.await_workers(&stored, self.now).unwrap();
            } else {
                let plan = self.stored_plan(&stored);
                self.engine.restore(id, stored, Some(plan), false, self.now).unwrap();
                if !self.engine.has_writes() {
                    self.engine.shelve_unused(self.now, self.now);
                }
            }
        }
        self.nodes.iter_mut().for_each(|node| node.session = None);
    }
}

fn is_stored(store: &Snapshot, report: &Kind) -> bool {
    let key = |bytes: &Bytes| Digest::from_bytes(bytes).unwrap();
    match report {
        Kind::Answered(Answered { permit: Some(permit), .. }) => {
            store[&permit.run].calls.contains(&key(&permit.key))
        }
        Kind::BatchNews(news) => {
            let mut replies = news.replies.iter().filter(|line| !line.reply_json.is_empty());
            replies.all(|line| store[&news.run].calls.contains(&key(&line.key)))
        }
        Kind::Finished(finished) => store[&finished.run].results.contains_key(&key(&finished.key)),
        _ => false,
    }
}
