//! Provider batches: calls gathered, bought together at half price, and collected hours later.
//!
//! | A batch is | Its job | Then |
//! |---|---|---|
//! | gathering | none | full, or nothing more is coming: its intent is stored |
//! | unsent | submit | the provider's id is stored |
//! | unconfirmed: the submit ended with no word | find | the id is stored, or its calls are free again |
//! | bought | poll | its replies are stored, and failed calls are gathered again |

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use evalsweep_grid::{Digest, Hasher, Model, Reply, Role};
use evalsweep_proto::v1::{
    BatchJob, BatchNews, BatchReply, BatchState, BatchSubmit, Deny, Failure, FailureKind, Permit,
    batch_job::Step, order,
};
use serde::{Deserialize, Serialize};

use super::{Engine, Output, WorkerId, admission::Waiting, dispatch::assignment, run::Run};
use crate::{
    RunId, Time,
    store::{StoreError, Write, parse_document},
};

/// Within every provider's limits, with room for JSON's escapes.
const MAX_REQUESTS: usize = 10_000;
const MAX_BYTES: u64 = 90_000_000;

const QUIET_SECONDS: f64 = 0.2;
const LONGEST_GATHERING: f64 = 600.0;
const FIRST_POLL: f64 = 1.0;
const SLOWEST_POLL: f64 = 60.0;
const JOBS_PER_WORKER: usize = 2;
const DOCUMENT_PREFIX: &str = "batch:";

#[derive(Default)]
pub struct Batches {
    /// By target.
    gathering: BTreeMap<usize, Batch>,
    /// By tag.
    open: BTreeMap<String, Batch>,
    /// How often each call has failed in a batch.
    failures: HashMap<Digest, u32>,
}

impl Batches {
    pub fn is_empty(&self) -> bool {
        self.gathering.is_empty() && self.open.is_empty()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Batch {
    role: Role,
    model: Model,
    keys: Vec<Digest>,
    reserved_usd: f64,
    created: Time,
    provider_id: Option<String>,
    /// Empty once a worker has been told to submit it.
    #[serde(skip)]
    units: Vec<u32>,
    #[serde(skip)]
    bytes: u64,
    #[serde(skip)]
    worker: Option<WorkerId>,
    #[serde(skip)]
    due: Time,
    #[serde(skip)]
    interval: f64,
}

impl Batch {
    fn rest(&mut self, now: Time) {
        self.interval = (self.interval * 1.5).clamp(FIRST_POLL, SLOWEST_POLL);
        (self.worker, self.due) = (None, now + self.interval);
    }
}

impl Run {
    pub(super) fn restore_batches(
        &mut self,
        documents: &BTreeMap<String, Bytes>,
    ) -> Result<(), StoreError> {
        for (name, json) in documents {
            let Some(tag) = name.strip_prefix(DOCUMENT_PREFIX) else { continue };
            let batch: Batch = parse_document(name, json)?;
            batch.keys.iter().for_each(|key| self.claim(*key));
            self.ledger.reserve(batch.reserved_usd);
            self.batches.open.insert(tag.to_owned(), batch);
        }
        Ok(())
    }

    /// For a plan that is ending, since they are made of its units.
    pub(super) fn drop_unsent_batches(&mut self, out: &mut Output) {
        for batch in std::mem::take(&mut self.batches.gathering).into_values() {
            self.free_calls(&batch);
        }
        let unsent = self.batches.open.iter().filter(|(_, batch)| !batch.units.is_empty());
        for tag in unsent.map(|(tag, _)| tag.clone()).collect::<Vec<_>>() {
            self.close_batch(&tag, out);
        }
        self.batches.failures.clear();
    }

    fn free_calls(&mut self, batch: &Batch) {
        self.ledger.reserve(-batch.reserved_usd);
        batch.keys.iter().for_each(|key| self.unclaim(*key));
    }

    fn close_batch(&mut self, tag: &str, out: &mut Output) {
        if let Some(batch) = self.batches.open.remove(tag) {
            self.free_calls(&batch);
            let name = format!("{DOCUMENT_PREFIX}{tag}");
            out.writes.push(Write::Document { run: self.id, name, json: None });
        }
    }

    /// Stores the intent to buy what has been gathered for a target.
    fn seal_batch(&mut self, target: usize, now: Time, out: &mut Output) {
        let Some(mut batch) = self.batches.gathering.remove(&target) else { return };
        let hash =
            Hasher::new("batch").number(self.id).number(now.to_bits()).json(&batch.keys).finish();
        let tag = format!("evalsweep-{hash}");
        (batch.created, batch.due) = (now, now);
        out.document(self.id, &format!("{DOCUMENT_PREFIX}{tag}"), &batch);
        self.batches.open.insert(tag, batch);
    }

    /// Whether units that may add to the target's batch are still on their way.
    fn is_feeding(&self, target: usize) -> bool {
        let feeds = |(model, _): &(usize, _)| *model == target || target >= self.lanes.len();
        self.lanes
            .iter()
            .enumerate()
            .filter(feeds)
            .any(|(_, lane)| lane.preparing + lane.calling > 0)
    }

    /// Counts a failure against a call, and refuses the call from now on if that was its last try.
    fn fail_in_batch(&mut self, key: Digest, failure: &Failure, retry: bool) {
        let failures = self.batches.failures.entry(key).or_default();
        *failures += 1;
        if !retry || *failures > self.plan.spec.grid.retries {
            let too_long = failure.kind() == FailureKind::TooLong;
            self.denials.insert(key, Deny { ask: 0, reason: failure.reason.clone(), too_long });
        }
    }

    fn take_batch_reply(&mut self, permit: &Permit, line: BatchReply, out: &mut Output) {
        let Some(key) = Digest::from_bytes(&line.key) else { return };
        match serde_json::from_slice::<Reply>(&line.reply_json) {
            Ok(reply) if self.store_reply(key, line.reply_json, out) => self.charge(permit, &reply),
            Ok(_) => {}
            Err(_) => self.fail_in_batch(key, &line.failure.unwrap_or_default(), line.retry),
        }
    }
}

impl Engine {
    pub(super) fn gather(&mut self, waiting: Waiting, worst_usd: f64, now: Time) {
        let held = &self.leases[&waiting.lease];
        let Some(run) = self.runs.get_mut(&held.run) else { return };
        let full = |batch: &Batch| {
            batch.keys.len() >= MAX_REQUESTS
                || batch.bytes.saturating_add(waiting.prompt_bytes) > MAX_BYTES
        };
        if run.batches.gathering.get(&waiting.target).is_some_and(full) {
            run.seal_batch(waiting.target, now, &mut self.out);
        }
        let target = &run.plan.targets[waiting.target];
        let batch = run.batches.gathering.entry(waiting.target).or_insert_with(|| Batch {
            role: target.role.clone(),
            model: target.model.clone(),
            created: now,
            ..Batch::default()
        });
        batch.keys.push(waiting.key);
        batch.units.push(held.unit);
        batch.bytes = batch.bytes.saturating_add(waiting.prompt_bytes);
        batch.reserved_usd += worst_usd;
        batch.due = now + QUIET_SECONDS;
        run.ledger.reserve(worst_usd);
        run.claim(waiting.key);
        self.park(waiting);
    }

    /// Batches of a cancelled run are still collected: they were paid for.
    pub(super) fn advance_batches(&mut self, now: Time) {
        let mut due = Vec::new();
        for run in self.runs.values_mut() {
            let complete = run.batches.gathering.iter().filter(|(target, batch)| {
                (now >= batch.due && !run.is_feeding(**target))
                    || now - batch.created > LONGEST_GATHERING
            });
            for target in complete.map(|(target, _)| *target).collect::<Vec<_>>() {
                run.seal_batch(target, now, &mut self.out);
            }
            let idle = run.batches.open.iter().filter(|(_, b)| b.worker.is_none() && b.due <= now);
            due.extend(idle.map(|(tag, _)| (run.id, tag.clone())));
        }
        for (run, tag) in due {
            self.start_batch_job(run, tag, now);
        }
    }

    fn start_batch_job(&mut self, id: RunId, tag: String, now: Time) -> Option<()> {
        let jobs = |worker| {
            let open = self.runs.values().flat_map(|run| run.batches.open.values());
            open.filter(|batch| batch.worker == Some(worker)).count()
        };
        let model = &self.runs[&id].batches.open.get(&tag)?.model;
        let (worker, _) = (self.fleet.iter())
            .find(|(id, worker)| worker.serves(model, now) && jobs(*id) < JOBS_PER_WORKER)?;
        self.send_plan(id, worker);

        let batch = self.runs.get_mut(&id)?.batches.open.get_mut(&tag)?;
        batch.worker = Some(worker);
        let units = std::mem::take(&mut batch.units);
        let run = &self.runs[&id];
        let batch = run.batches.open.get(&tag)?;
        let step = match &batch.provider_id {
            Some(provider_id) => Step::Poll(provider_id.clone()),
            None if units.is_empty() => Step::FindSince(batch.created as u64),
            None => Step::Submit(BatchSubmit {
                units: units.iter().map(|u| assignment(run, *u)).collect(),
            }),
        };
        let keys = batch.keys.iter().map(|key| Bytes::copy_from_slice(&key.0)).collect();
        let model_json = serde_json::to_vec(&batch.model).ok()?.into();
        let job = BatchJob { run: id, tag, model_json, keys, step: Some(step) };
        self.out.order(self.fleet.session(worker), order::Kind::BatchJob(job));
        Some(())
    }

    /// Makes a worker's jobs those that it says it has.
    pub(super) fn reconcile_batches(&mut self, worker: WorkerId, tags: &[String], now: Time) {
        for (tag, batch) in self.runs.values_mut().flat_map(|run| &mut run.batches.open) {
            if tags.contains(tag) {
                batch.worker = Some(worker);
            } else if batch.worker == Some(worker) {
                batch.rest(now);
            }
        }
    }

    pub(super) fn batch_news(&mut self, worker: WorkerId, news: BatchNews, now: Time) {
        let state = news.state();
        let BatchNews { run: id, tag, provider_id, replies, failure, .. } = news;
        let Some(batch) = self.runs.get(&id).and_then(|run| run.batches.open.get(&tag)) else {
            return;
        };
        let permit = Permit {
            role: batch.role.to_string(),
            model_id: batch.model.id.clone(),
            model_name: batch.model.name.clone(),
            ..Permit::default()
        };
        let unbought = if batch.provider_id.is_none() { batch.keys.clone() } else { Vec::new() };
        let banned =
            failure.as_ref().is_some_and(|f| self.ban_for(worker, &permit.model_id, f, now));
        let Some(run) = self.runs.get_mut(&id) else { return };
        for line in replies {
            run.take_batch_reply(&permit, line, &mut self.out);
        }
        if let Some(failure) = &failure {
            tracing::warn!(batch = tag, model = permit.model_id, "{}", failure.reason);
            if !banned && failure.kind() != FailureKind::Throttled {
                unbought.into_iter().for_each(|key| run.fail_in_batch(key, failure, true));
            }
        }
        let Some(batch) = run.batches.open.get_mut(&tag) else { return };
        match state {
            BatchState::Partial => {}
            BatchState::Ended => run.close_batch(&tag, &mut self.out),
            BatchState::Absent if batch.provider_id.is_none() => {
                run.close_batch(&tag, &mut self.out)
            }
            BatchState::Pending if batch.provider_id.is_none() => {
                (batch.provider_id, batch.interval) = (Some(provider_id), 0.0);
                batch.rest(now);
                self.out.document(id, &format!("{DOCUMENT_PREFIX}{tag}"), batch);
            }
            BatchState::Pending | BatchState::Absent | BatchState::Unknown => batch.rest(now),
        }
    }
}
