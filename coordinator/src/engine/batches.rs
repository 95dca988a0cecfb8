//! Provider batches: calls gathered, bought together at half price, and collected hours later.

use std::collections::BTreeMap;

use bytes::Bytes;
use evalsweep_grid::{Digest, Hasher, Model, Role};
use serde::{Deserialize, Serialize};

use super::{fleet::WorkerId, purchases::Ask};
use crate::{
    RunId, Time,
    plan::{Target, TargetId, UnitId},
    store::{StoreError, Write, parse_document},
};

/// Within every provider's limits, with room for JSON's escapes.
const MAX_REQUESTS: usize = 10_000;
const MAX_BYTES: u64 = 90_000_000;
const QUIET_SECONDS: f64 = 0.2;
const LONGEST_GATHERING: f64 = 600.0;
const FIRST_POLL: f64 = 1.0;
const SLOWEST_POLL: f64 = 60.0;
const DOCUMENT_PREFIX: &str = "batch:";

/// It is stored as the provider's id, so a batch that has none comes back as unconfirmed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Option<String>", into = "Option<String>")]
pub enum Stage {
    /// Its job submits the requests of these units.
    Unsent(Vec<UnitId>),
    /// A worker was told to submit it, and no id has come. Its job looks for it.
    Unconfirmed,
    /// Its job polls this id.
    Bought(String),
}

impl From<Option<String>> for Stage {
    fn from(id: Option<String>) -> Self {
        id.map_or(Self::Unconfirmed, Self::Bought)
    }
}

impl From<Stage> for Option<String> {
    fn from(stage: Stage) -> Self {
        if let Stage::Bought(id) = stage { Some(id) } else { None }
    }
}

/// What a job has learned.
pub enum News {
    Nothing,
    /// More replies are coming from the same job.
    Partial,
    Absent,
    Pending(String),
    Ended,
}

#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub role: Role,
    pub model: Model,
    pub keys: Vec<Digest>,
    pub reserved_usd: f64,
    pub created: Time,
    #[serde(rename = "provider_id")]
    pub stage: Stage,
    #[serde(skip)]
    bytes: u64,
    /// Who has its job.
    #[serde(skip)]
    pub worker: Option<WorkerId>,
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

/// A method that returns a batch has closed it: its calls and its reservation are to be freed.
#[derive(Default)]
pub struct Batches {
    run: RunId,
    gathering: BTreeMap<TargetId, Batch>,
    /// By tag. The intent to buy each is stored.
    pub open: BTreeMap<String, Batch>,
}

impl Batches {
    pub fn restore(run: RunId, documents: &BTreeMap<String, Bytes>) -> Result<Self, StoreError> {
        let mut batches = Self { run, ..Self::default() };
        for (name, json) in documents {
            if let Some(tag) = name.strip_prefix(DOCUMENT_PREFIX) {
                batches.open.insert(tag.to_owned(), parse_document(name, json)?);
            }
        }
        Ok(batches)
    }

    pub fn is_empty(&self) -> bool {
        self.gathering.is_empty() && self.open.is_empty()
    }

    pub fn gather(
        &mut self,
        ask: &Ask,
        unit: UnitId,
        target: &Target,
        worst_usd: f64,
        now: Time,
        writes: &mut Vec<Write>,
    ) {
        let full = |batch: &Batch| {
            batch.keys.len() >= MAX_REQUESTS
                || batch.bytes.saturating_add(ask.prompt_bytes) > MAX_BYTES
        };
        if self.gathering.get(&ask.target).is_some_and(full) {
            self.seal(ask.target, now, writes);
        }
        let batch = self.gathering.entry(ask.target).or_insert_with(|| Batch {
            role: target.role.clone(),
            model: target.model.clone(),
            keys: Vec::new(),
            reserved_usd: 0.0,
            created: now,
            stage: Stage::Unsent(Vec::new()),
            bytes: 0,
            worker: None,
            due: now,
            interval: 0.0,
        });
        batch.keys.push(ask.key);
        if let Stage::Unsent(units) = &mut batch.stage {
            units.push(unit);
        }
        batch.bytes = batch.bytes.saturating_add(ask.prompt_bytes);
        batch.reserved_usd += worst_usd;
        batch.due = now + QUIET_SECONDS;
    }

    fn seal(&mut self, target: TargetId, now: Time, writes: &mut Vec<Write>) {
        let Some(mut batch) = self.gathering.remove(&target) else { return };
        let hash =
            Hasher::new("batch").number(self.run).number(now.to_bits()).json(&batch.keys).finish();
        let tag = format!("evalsweep-{hash}");
        (batch.created, batch.due) = (now, now);
        writes.push(Write::document(self.run, &format!("{DOCUMENT_PREFIX}{tag}"), &batch));
        self.open.insert(tag, batch);
    }

    /// Seals the batches that nothing more is coming for, and returns the tags of those due for a job.
    pub fn advance(
        &mut self,
        is_fed: impl Fn(TargetId) -> bool,
        now: Time,
        writes: &mut Vec<Write>,
    ) -> Vec<String> {
        let complete = self.gathering.iter().filter(|(target, batch)| {
            (now >= batch.due && !is_fed(**target)) || now - batch.created > LONGEST_GATHERING
        });
        for target in complete.map(|(target, _)| *target).collect::<Vec<_>>() {
            self.seal(target, now, writes);
        }
        let idle = self.open.iter().filter(|(_, batch)| batch.worker.is_none() && batch.due <= now);
        idle.map(|(tag, _)| tag.clone()).collect()
    }

    /// Returns the stage that the job is for.
    pub fn start_job(&mut self, tag: &str, worker: WorkerId) -> Option<Stage> {
        let batch = self.open.get_mut(tag)?;
        batch.worker = Some(worker);
        let next = Stage::from(Option::from(batch.stage.clone()));
        Some(std::mem::replace(&mut batch.stage, next))
    }

    /// Makes a worker's jobs those that it says it has.
    pub fn reconcile(&mut self, worker: WorkerId, tags: &[String], now: Time) {
        for (tag, batch) in &mut self.open {
            if tags.contains(tag) {
                batch.worker = Some(worker);
            } else if batch.worker == Some(worker) {
                batch.rest(now);
            }
        }
    }

    pub fn learn(
        &mut self,
        tag: &str,
        news: News,
        now: Time,
        writes: &mut Vec<Write>,
    ) -> Option<Batch> {
        let batch = self.open.get_mut(tag)?;
        match (news, matches!(batch.stage, Stage::Bought(_))) {
            (News::Partial, _) => {}
            (News::Ended, _) | (News::Absent, false) => return self.close(tag, writes),
            (News::Pending(id), false) => {
                (batch.stage, batch.interval) = (Stage::Bought(id), 0.0);
                batch.rest(now);
                writes.push(Write::document(self.run, &format!("{DOCUMENT_PREFIX}{tag}"), batch));
            }
            (News::Pending(_) | News::Absent, true) | (News::Nothing, _) => batch.rest(now),
        }
        None
    }

    fn close(&mut self, tag: &str, writes: &mut Vec<Write>) -> Option<Batch> {
        writes.push(Write::Document {
            run: self.run,
            name: format!("{DOCUMENT_PREFIX}{tag}"),
            json: None,
        });
        self.open.remove(tag)
    }

    /// For a plan that is ending, since they are made of its units.
    pub fn close_unsent(&mut self, writes: &mut Vec<Write>) -> Vec<Batch> {
        let unsent = self.open.iter().filter(|(_, batch)| matches!(batch.stage, Stage::Unsent(_)));
        let (tags, gathering) = (
            Vec::from_iter(unsent.map(|(tag, _)| tag.clone())),
            std::mem::take(&mut self.gathering),
        );
        tags.iter()
            .filter_map(|tag| self.close(tag, writes))
            .chain(gathering.into_values())
            .collect()
    }
}
