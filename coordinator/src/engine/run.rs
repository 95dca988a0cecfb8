//! One run: its stored facts, and its own machines.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use bytes::Bytes;
use evalsweep_grid::{Digest, Model, Reply, Status, Usage, tokens};
use index_vec::IndexVec;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    batches::{Batch, Batches},
    purchases::Purchases,
    queue::{Queue, UnitState},
};
use crate::{
    RunId,
    ledger::{Ledger, Payee},
    limiter::{Limiter, Route},
    plan::{Plan, TargetId, UnitId},
    store::{ResultMeta, StoreError, StoredRun, Write, parse_document},
};

const RECORD: &str = "run";
const LEDGER: &str = "ledger";

/// The run's own document in the store.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    /// The name that its chunks were uploaded under, which it keeps when it is set aside.
    #[serde(rename = "library")]
    pub namespace: String,
    pub cancelled: bool,
    pub spec: Box<RawValue>,
}

pub fn stored_record(stored: &StoredRun) -> Result<Record, StoreError> {
    parse_document(RECORD, stored.documents.get(RECORD).map_or(&[], |json| json))
}

pub struct Run {
    pub id: RunId,
    pub record: Record,
    /// Loaded by a local run's coordinator, which runs nothing that it was not just asked for.
    pub dormant: bool,
    /// Empty if the manifests are gone from the data folder.
    pub plan: Arc<Plan>,
    pub version: u64,
    pub routes: IndexVec<TargetId, Route>,
    pub results: HashMap<Digest, ResultMeta>,
    pub queue: Queue,
    pub purchases: Purchases,
    pub batches: Batches,
    pub ledger: Ledger,
    /// The plan may cost more than the budget, so its models advance together.
    pub in_step: bool,
    pub turn: u64,
    /// Results by model name and status. Unlike a lane's counts, these never fall.
    pub totals: BTreeMap<String, [u64; 4]>,
}

impl Run {
    pub fn new(id: RunId, record: Record, stored: StoredRun) -> Result<Self, StoreError> {
        let ledger =
            stored.documents.get(LEDGER).map(|json| parse_document::<Ledger>(LEDGER, json));
        let mut run = Self {
            id,
            record,
            dormant: false,
            plan: Arc::default(),
            version: 0,
            routes: IndexVec::new(),
            results: stored.results,
            queue: Queue::default(),
            purchases: Purchases::new(stored.calls),
            batches: Batches::restore(id, &stored.documents)?,
            ledger: ledger.transpose()?.map_or_else(Ledger::default, Ledger::after_restart),
            in_step: false,
            turn: 0,
            totals: BTreeMap::new(),
        };
        for batch in run.batches.open.values() {
            batch.keys.iter().for_each(|key| run.purchases.claim(*key));
            run.ledger.reserve(batch.reserved_usd);
        }
        Ok(run)
    }

    pub fn save_record(&self, writes: &mut Vec<Write>) {
        writes.push(Write::document(self.id, RECORD, &self.record));
    }

    pub fn save_ledger(&mut self, writes: &mut Vec<Write>) {
        writes.extend(
            self.ledger.take_changed().then(|| Write::document(self.id, LEDGER, &self.ledger)),
        );
    }

    /// Rebuilds the queue as the plan minus the results that `keep` accepts. No unit may be leased.
    pub fn set_plan(
        &mut self,
        mut plan: Plan,
        limiter: &mut Limiter,
        keep: impl Fn(&Model, ResultMeta) -> bool,
    ) {
        let mut kept = Vec::new();
        for unit in plan.units.indices().filter(|_| !self.results.is_empty()) {
            let result = |key| Some((key, *self.results.get(&key)?));
            // A refusal for length is not scored, and no stored call could bring it back.
            let too_long = |(_, meta): &(_, ResultMeta)| meta.status() == Status::TooLong;
            let found = result(plan.units[unit].key)
                .or_else(|| plan.earlier_keys(unit).find_map(result).filter(too_long));
            if let Some((key, meta)) = found.filter(|(_, meta)| keep(&plan.cell(unit).model, *meta))
            {
                plan.units[unit].key = key;
                kept.push((unit, meta.status()));
            }
        }
        self.routes = plan.targets.iter().map(|target| limiter.route(&target.model.id)).collect();
        plan.targets.iter().for_each(|target| self.ledger.reprice(&target.model));
        (self.plan, self.version) = (Arc::new(plan), self.version + 1);
        let has_replies = |target| self.ledger.has_paid(&self.plan.model(target).id);
        self.queue = Queue::new(Arc::clone(&self.plan), has_replies);
        self.purchases.replan();
        for (unit, status) in kept {
            self.queue.set(unit, UnitState::Done(status));
        }
        for (lane, planned) in self.queue.lanes.iter().zip(&self.plan.lanes) {
            let totals =
                self.totals.entry(self.plan.model(planned.target).name.clone()).or_default();
            for (total, status) in totals.iter_mut().zip(Status::ALL) {
                *total = u64::from(lane.count(UnitState::Done(status))).max(*total);
            }
        }
        let is_short = |budget| self.rough_cost() > budget - self.ledger.spent();
        self.in_step = self.plan.spec.grid.budget_usd.is_some_and(is_short);
    }

    /// Errs high: no cache, dense text, and all of any history that is seen.
    fn rough_cost(&self) -> f64 {
        let cost = |unit| {
            let (model, input) =
                (&self.plan.cell(unit).model, self.plan.prompt_bytes(unit) / tokens::safe_bytes(1));
            let output = u64::from(model.max_tokens()) / 8;
            model.cost(&Usage { input, output, ..Usage::default() }, model.batch)
        };
        let fresh =
            self.plan.units.indices().filter(|unit| self.queue.state(*unit) == UnitState::Fresh);
        fresh.filter_map(cost).sum()
    }

    pub fn is_active(&self) -> bool {
        !self.record.cancelled && !self.dormant && !self.is_finished()
    }

    pub fn is_finished(&self) -> bool {
        self.queue.lanes.iter().all(|lane| lane.remaining() == 0)
    }

    /// Ends one purchase. Parked units run again and find out what came of it.
    pub fn unclaim(&mut self, key: Digest) {
        for (unit, target) in self.purchases.unclaim(key) {
            self.queue.requeue(unit, target);
        }
    }

    pub fn free(&mut self, closed: &Batch) {
        self.ledger.reserve(-closed.reserved_usd);
        closed.keys.iter().for_each(|key| self.unclaim(*key));
    }

    /// The first reply wins. A later one is charged only if it is known to be another purchase.
    pub fn store_reply(
        &mut self,
        key: Digest,
        payee: &Payee,
        (reply, json): (&Reply, Bytes),
        is_new: bool,
        writes: &mut Vec<Write>,
    ) {
        let is_first = self.purchases.store(key);
        writes.extend(is_first.then_some(Write::Call { run: self.id, key, reply: json }));
        if is_first || is_new {
            let mut models = self.plan.targets.iter().map(|target| &target.model);
            let model = models.find(|model| model.name == payee.name && model.id == payee.id);
            self.ledger.charge(payee, model.and_then(|model| model.price.as_ref()), reply);
        }
    }

    /// The first scored result wins, and an error replaces only an error. Returns the one that stands.
    pub fn store_result(
        &mut self,
        key: Digest,
        meta: ResultMeta,
        outcome: Bytes,
        writes: &mut Vec<Write>,
    ) -> Status {
        use ResultMeta::{Error, NoAnswer, Ok, TooLong};
        let meta = match (self.results.get(&key).copied(), meta) {
            (Some(stored @ (Ok | NoAnswer)), _) | (Some(stored @ TooLong { .. }), Error { .. }) => {
                return stored.status();
            }
            // The attempt number never falls, or replies that were rejected would be used again.
            (Some(Error { next_attempt: before }), Error { next_attempt }) => {
                Error { next_attempt: next_attempt.max(before) }
            }
            _ => meta,
        };
        self.results.insert(key, meta);
        writes.push(Write::Result { run: self.id, key, meta, outcome });
        meta.status()
    }

    pub fn first_attempt(&self, unit: UnitId) -> u32 {
        match self.results.get(&self.plan.units[unit].key) {
            Some(ResultMeta::Error { next_attempt }) => *next_attempt,
            _ => 0,
        }
    }
}
