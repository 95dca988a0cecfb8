//! Provider batches: calls gathered, bought together at half price, and collected hours later.

use std::collections::BTreeMap;

use bytes::Bytes;
use evalsweep_core::{Digest, Hasher, Model, Role};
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
/// A provider may list a batch only this long after it was sent, and longer by its size.
const LISTING_SECONDS: f64 = 20.0;
const LISTING_SECONDS_PER_REQUEST: f64 = 0.03;
/// How much larger than the last a batch may be, once one has fitted a queue that was full.
const REGROWTH: f64 = 1.25;
const DOCUMENT_PREFIX: &str = "batch:";

/// How far a batch has come. Only the provider's id is stored, so after a restart a batch without
/// one is `Unconfirmed`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Option<String>", into = "Option<String>")]
pub enum Stage {
    /// No worker has been told to submit it yet. It holds the units whose requests it is made of.
    Unsent(Vec<UnitId>),
    /// A worker was told to submit it, but no id has come back. The next job searches the
    /// provider's batches for it.
    Unconfirmed,
    /// The provider has it under this id, which the next job polls.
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

/// What a worker has learned about a batch in one job: a submission, a search or a poll.
pub enum News {
    Nothing,
    /// More replies are coming from the same job.
    Partial,
    /// The provider refused it, or no longer knows its id.
    Absent,
    /// A search did not find it.
    Unlisted,
    QueueFull,
    Pending(String),
    Ended,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub role: Role,
    pub model: Model,
    pub keys: Vec<Digest>,
    pub reserved_usd: f64,
    pub created: Time,
    #[serde(rename = "provider_id")]
    pub stage: Stage,
    /// The provider has not known its id.
    #[serde(default)]
    is_unknown: bool,
    /// The user has submitted the run again since the provider first denied knowing the batch. One
    /// more denial gives the batch up.
    #[serde(skip)]
    is_forsaken: bool,
    /// It turned up after it had been given up, so its calls may have been bought twice.
    #[serde(default)]
    pub is_late: bool,
    #[serde(skip)]
    unlisted_since: Option<Time>,
    #[serde(skip)]
    bytes: u64,
    /// Each request's bytes and reservation, while it is being gathered.
    #[serde(skip)]
    parts: Vec<(u64, f64)>,
    /// The worker that is submitting, searching for or polling it now.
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

    /// Keeps as many requests as fit, and at least one. Returns the others.
    fn split_off(&mut self, most_bytes: u64) -> Option<Self> {
        let sums = self.parts.iter().scan(0, |sum: &mut u64, (bytes, _)| {
            *sum = sum.saturating_add(*bytes);
            Some(*sum)
        });
        let kept = sums.take(MAX_REQUESTS).take_while(|sum| *sum <= most_bytes).count().max(1);
        let Stage::Unsent(units) = &mut self.stage else { return None };
        let (stage, keys, parts) = (
            Stage::Unsent(units.split_off(kept)),
            self.keys.split_off(kept),
            self.parts.split_off(kept),
        );
        let mut rest = Self { stage, keys, parts, ..self.clone() };
        for batch in [&mut *self, &mut rest] {
            batch.bytes = batch.parts.iter().fold(0, |sum, (bytes, _)| sum.saturating_add(*bytes));
            batch.reserved_usd = batch.parts.iter().map(|(_, usd)| usd).sum();
        }
        (!rest.keys.is_empty()).then_some(rest)
    }
}

/// A model whose queue at the provider was full. Its batches go one at a time.
struct FullQueue {
    most_bytes: u64,
    pause: f64,
    until: Time,
}

/// A run's batches. When a method returns a batch, it has closed it, and the caller must release
/// that batch's calls and its reserved money.
#[derive(Default)]
pub struct Batches {
    run: RunId,
    gathering: BTreeMap<TargetId, Batch>,
    /// By tag. The intent to buy each is stored.
    pub open: BTreeMap<String, Batch>,
    /// By model id.
    full_queues: BTreeMap<String, FullQueue>,
    /// By tag, those that no search found. A worker that was taken for dead may yet bring their ids.
    given_up: BTreeMap<String, Batch>,
}

pub fn has_open_batches(documents: &BTreeMap<String, Bytes>) -> bool {
    documents.keys().any(|name| name.starts_with(DOCUMENT_PREFIX))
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

    /// Whether no batch is open, and none that was given up can still turn up.
    pub fn is_settled(&self) -> bool {
        self.is_empty() && self.given_up.is_empty()
    }

    /// The model of each batch, gathered or open.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.gathering.values().chain(self.open.values()).map(|batch| &batch.model)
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
        if self.gathering.get(&ask.target).is_some_and(full)
            && !self.full_queues.contains_key(&target.model.id)
        {
            self.seal(ask.target, now, writes);
        }
        let batch = self.gathering.entry(ask.target).or_insert_with(|| Batch {
            role: target.role.clone(),
            model: target.model.clone(),
            keys: Vec::new(),
            reserved_usd: 0.0,
            created: now,
            stage: Stage::Unsent(Vec::new()),
            is_unknown: false,
            is_forsaken: false,
            is_late: false,
            unlisted_since: None,
            bytes: 0,
            parts: Vec::new(),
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
        batch.parts.push((ask.prompt_bytes, worst_usd));
        batch.due = now + QUIET_SECONDS;
    }

    fn seal(&mut self, target: TargetId, now: Time, writes: &mut Vec<Write>) {
        let Some(mut batch) = self.gathering.remove(&target) else { return };
        let most_bytes =
            self.full_queues.get(&batch.model.id).map_or(MAX_BYTES, |it| it.most_bytes);
        self.gathering.extend(batch.split_off(most_bytes).map(|rest| (target, rest)));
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
            let is_queued = || self.open.values().any(|open| open.model.id == batch.model.id);
            let has_room = self
                .full_queues
                .get(&batch.model.id)
                .is_none_or(|it| now >= it.until && !is_queued());
            has_room
                && ((now >= batch.due && !is_fed(**target))
                    || now - batch.created > LONGEST_GATHERING)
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
            (News::Ended, _) => {
                if let Some(queue) = self.full_queues.get_mut(&batch.model.id) {
                    (queue.most_bytes, queue.pause) =
                        (((queue.most_bytes as f64 * REGROWTH) as u64).min(MAX_BYTES), 0.0);
                }
                return self.close(tag, writes);
            }
            (News::QueueFull, _) => {
                let closed = self.close(tag, writes)?;
                let is_alone = self.open.values().all(|open| open.model.id != closed.model.id);
                let new = FullQueue { most_bytes: MAX_BYTES, pause: 0.0, until: now };
                let queue = self.full_queues.entry(closed.model.id.clone()).or_insert(new);
                // A batch from before a restart has no known size.
                let bytes =
                    Some(closed.bytes).filter(|bytes| *bytes > 0).unwrap_or(queue.most_bytes);
                queue.most_bytes =
                    queue.most_bytes.min(if is_alone { bytes / 2 } else { bytes }).max(1024);
                queue.pause = (queue.pause * 2.0).clamp(FIRST_POLL, SLOWEST_POLL);
                queue.until = now + queue.pause;
                return Some(closed);
            }
            (News::Absent, false) => return self.close(tag, writes),
            (News::Absent, true) if batch.is_forsaken => return self.close(tag, writes),
            (News::Absent, true) => {
                batch.is_unknown = true;
                batch.rest(now);
                writes.push(Write::document(self.run, &format!("{DOCUMENT_PREFIX}{tag}"), batch));
            }
            (News::Unlisted, false) => {
                let patience =
                    LISTING_SECONDS + LISTING_SECONDS_PER_REQUEST * batch.keys.len() as f64;
                if now - *batch.unlisted_since.get_or_insert(now) >= patience {
                    let closed = self.close(tag, writes)?;
                    self.given_up.insert(tag.to_owned(), Batch { is_late: true, ..closed.clone() });
                    return Some(closed);
                }
                batch.rest(now);
            }
            (News::Pending(id), false) => {
                (batch.stage, batch.interval) = (Stage::Bought(id), 0.0);
                batch.rest(now);
                writes.push(Write::document(self.run, &format!("{DOCUMENT_PREFIX}{tag}"), batch));
            }
            (News::Pending(_), true) => {
                (batch.is_unknown, batch.is_forsaken) = (false, false);
                batch.rest(now);
            }
            (News::Unlisted, true) | (News::Nothing, _) => batch.rest(now),
        }
        None
    }

    /// Opens again a batch that was given up. Returns whether there was one.
    pub fn revive(&mut self, tag: &str) -> bool {
        self.given_up.remove(tag).map(|batch| self.open.insert(tag.to_owned(), batch)).is_some()
    }

    pub fn replan(&mut self) {
        self.full_queues.clear();
    }

    /// On a submission: batches that the provider did not know are asked for a last time.
    pub fn forsake_unknown(&mut self, now: Time) {
        for batch in self.open.values_mut().filter(|batch| batch.is_unknown) {
            (batch.is_forsaken, batch.due) = (true, now);
        }
    }

    fn close(&mut self, tag: &str, writes: &mut Vec<Write>) -> Option<Batch> {
        writes.push(Write::Document {
            run: self.run,
            name: format!("{DOCUMENT_PREFIX}{tag}"),
            json: None,
        });
        self.open.remove(tag)
    }

    /// Closes the batches that have not been sent. They name units of the current plan, which is
    /// about to be replaced.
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
