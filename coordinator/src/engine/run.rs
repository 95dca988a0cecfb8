//! One run: what is stored of it, and its queue, calls, batches and ledger.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use evalsweep_core::{Digest, Model, Reply, Status, Usage};
use foldhash::HashMap;
use index_vec::IndexVec;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    batches::{Batch, Batches},
    budget::{GUESS_MARGIN, rough_cost},
    identities::{self, Pins},
    programs::OwnCalls,
    purchases::Purchases,
    queue::{Queue, UnitState},
    sequences::CallSequences,
    stopping::StoppingState,
};
use crate::{
    RunId, Time,
    ledger::{BilledModel, Ledger},
    limiter::{Limiter, Route},
    plan::{Plan, TargetId, UnitId, each},
    store::{ResultMeta, StoreError, StoredRun, Write, parse_document},
};

const RECORD: &str = "run";
pub(super) const LEDGER: &str = "ledger";

/// Once this share of a plan has run, its real cost predicts the total better than the first
/// estimate does.
const TELLING_SHARE: f64 = 0.02;

/// The run's own document in the store.
#[derive(Serialize, Deserialize)]
pub struct RunRecord {
    pub name: String,
    /// The name that its chunks were uploaded under, which it keeps when it is set aside.
    #[serde(rename = "library")]
    pub namespace: String,
    pub cancelled: bool,
    /// Names the request that last submitted it.
    #[serde(default)]
    pub submission: u64,
    /// The names of the models that are held.
    #[serde(default)]
    pub paused: BTreeSet<String>,
    /// The whole run was paused, so models that an edit adds are held too.
    #[serde(default)]
    pub all_paused: bool,
    pub spec: Box<RawValue>,
}

pub fn stored_record(stored: &StoredRun) -> Result<RunRecord, StoreError> {
    parse_document(RECORD, stored.documents.get(RECORD).map_or(&[], |json| json))
}

pub struct Run {
    pub id: RunId,
    pub record: RunRecord,
    /// Loaded by a local run's coordinator, which runs nothing that it was not just asked for.
    pub dormant: bool,
    /// Empty if the manifests are gone from the data folder.
    pub plan: Arc<Plan>,
    pub version: u64,
    pub routes: IndexVec<TargetId, Route>,
    pub(super) pins: Pins,
    /// By model id: why it is called no more until the run is submitted again.
    pub(super) refusals: BTreeMap<String, String>,
    /// By model id: since when its calls have only been turned away, and the first words for that.
    pub(super) turned_away: BTreeMap<String, (Time, String)>,
    /// By model id: from when on no GPU worker is taken to be of use to it. It outlasts the workers,
    /// or an autoscaler would start them again.
    pub(super) unloadable: BTreeMap<String, Time>,
    pub results: HashMap<Digest, ResultMeta>,
    pub queue: Queue,
    pub purchases: Purchases,
    pub batches: Batches,
    pub ledger: Ledger,
    /// The plan may cost more than the budget, so its models advance together.
    pub in_step: bool,
    /// What had been spent when the plan was set, and how many priced units were left.
    pub(super) outset: (f64, u32),
    pub sequences: CallSequences,
    pub(super) own_calls: OwnCalls,
    /// What the lines in flight have reserved, which their own calls cannot wait for.
    pub reserved_by_lines: f64,
    pub stopping: StoppingState,
    /// Each export that is under way holds a clone, which keeps the run off the shelf.
    pub readers: Arc<()>,
    /// When it was last running, or named by a client.
    pub used_at: Time,
    pub turn: u64,
    /// Results by model name and status. Unlike a lane's counts, these never fall.
    pub totals: BTreeMap<String, [u64; 4]>,
}

impl Run {
    pub fn new(id: RunId, record: RunRecord, stored: StoredRun) -> Result<Self, StoreError> {
        let ledger =
            stored.documents.get(LEDGER).map(|json| parse_document::<Ledger>(LEDGER, json));
        let mut run = Self {
            id,
            record,
            dormant: false,
            plan: Arc::default(),
            version: 0,
            routes: IndexVec::new(),
            pins: stored
                .documents
                .get(identities::DOCUMENT)
                .map_or(Ok(Pins::default()), |json| parse_document(identities::DOCUMENT, json))?,
            refusals: BTreeMap::new(),
            turned_away: BTreeMap::new(),
            unloadable: BTreeMap::new(),
            results: stored.results,
            queue: Queue::default(),
            purchases: Purchases::new(stored.calls),
            batches: Batches::restore(id, &stored.documents)?,
            ledger: ledger.transpose()?.map_or_else(Ledger::default, Ledger::after_restart),
            in_step: false,
            outset: (0.0, 0),
            sequences: CallSequences::default(),
            own_calls: OwnCalls::default(),
            reserved_by_lines: 0.0,
            stopping: StoppingState::default(),
            readers: Arc::default(),
            used_at: 0.0,
            turn: 0,
            totals: BTreeMap::new(),
        };
        Vec::from_iter(run.batches.open.keys().cloned()).iter().for_each(|tag| run.hold(tag));
        Ok(run)
    }

    /// Claims an open batch's calls, and reserves its cost.
    pub fn hold(&mut self, tag: &str) {
        let Some(batch) = self.batches.open.get(tag) else { return };
        batch.keys.iter().for_each(|key| self.purchases.claim(*key));
        self.ledger.reserve(batch.reserved_usd);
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
            // A refusal for length has no reply, so no stored call could bring it back.
            let too_long = |(_, meta): &(_, ResultMeta)| meta.status() == Status::TooLong;
            let found = result(plan.units[unit].key)
                .or_else(|| plan.earlier_keys(unit).find_map(result).filter(too_long));
            if let Some((key, meta)) = found.filter(|(_, meta)| keep(&plan.cell(unit).model, *meta))
            {
                plan.units[unit].key = key;
                kept.push((unit, meta));
            }
        }
        self.routes = plan.targets.iter().map(|target| limiter.route(&target.model.id)).collect();
        plan.targets.iter().for_each(|target| self.ledger.reprice(&target.model));
        (self.plan, self.version) = (Arc::new(plan), self.version + 1);
        let has_replies =
            |target| self.ledger.reused() > 0 || self.ledger.has_paid(&self.plan.model(target).id);
        self.queue = Queue::new(Arc::clone(&self.plan), has_replies);
        self.purchases.replan();
        self.batches.replan();
        (self.sequences, self.own_calls, self.turned_away, self.unloadable) = Default::default();
        let has_run = |unit: UnitId| {
            let mut keys =
                [self.plan.units[unit].key].into_iter().chain(self.plan.earlier_keys(unit));
            keys.any(|key| self.results.contains_key(&key))
        };
        let has_run_whole = |cell| {
            self.plan.spec.grid.stopping.is_set() && each(&self.plan.units_of(cell)).all(has_run)
        };
        self.stopping = StoppingState::new(Arc::clone(&self.plan), has_run_whole, &mut self.queue);
        for (unit, meta) in kept {
            self.queue.set(unit, UnitState::Done(meta.status()));
            self.stopping.record(unit, meta.score(), &mut self.queue);
        }
        for (lane, planned) in self.queue.lanes.iter().zip(&self.plan.lanes) {
            let totals =
                self.totals.entry(self.plan.model(planned.target).name.clone()).or_default();
            for (total, status) in totals.iter_mut().zip(Status::ALL) {
                *total = u64::from(lane.counts.of(UnitState::Done(status))).max(*total);
            }
        }
        self.queue.tidy();
        self.outset = (self.ledger.spent(), self.priced_units_left());
        let is_short = |budget| GUESS_MARGIN * rough_cost(self) > budget - self.ledger.spent();
        self.in_step = self.plan.spec.grid.budget_usd.is_some_and(is_short);
    }

    fn priced_units_left(&self) -> u32 {
        let lanes = self.queue.lanes.iter().zip(&self.plan.lanes);
        lanes
            .filter(|(_, it)| self.plan.model(it.target).price.is_some())
            .map(|(lane, _)| lane.counts.remaining())
            .sum()
    }

    /// Puts the models in step if the plan turns out dearer than it looked.
    pub fn review_budget(&mut self) {
        let Some(budget) = self.plan.spec.grid.budget_usd.filter(|_| !self.in_step) else { return };
        let (spent_before, units) = self.outset;
        let share = 1.0 - f64::from(self.priced_units_left()) / f64::from(units);
        // The first units fill prompt caches, so they look dearer than the rest are.
        let projected = (self.ledger.spent() - spent_before) / share;
        self.in_step =
            share >= TELLING_SHARE && projected * share.sqrt().max(0.5) > budget - spent_before;
    }

    /// The endpoints and models that its calls count against.
    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        let models = self.plan.targets.iter().flat_map(|it| [it.model.endpoint(), &it.model.id]);
        models.chain(self.plan.spec.grid.limits.iter().map(|limit| &*limit.scope))
    }

    pub fn is_active(&self) -> bool {
        !self.record.cancelled && !self.dormant && !self.is_finished()
    }

    pub fn is_finished(&self) -> bool {
        self.queue.lanes.iter().all(|lane| lane.counts.remaining() == 0)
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
    /// `bought` is the model as it was when the call was bought, if that is known.
    pub fn store_reply(
        &mut self,
        key: Digest,
        (billed, bought): (&BilledModel, Option<&Model>),
        (reply, json): (&Reply, Bytes),
        is_new: bool,
        writes: &mut Vec<Write>,
    ) {
        let key = if self.is_of_its_snapshot(billed, reply, writes) {
            key
        } else {
            identities::key_aside(key)
        };
        let is_first = self.purchases.store(key);
        writes.extend(is_first.then_some(Write::Call { run: self.id, key, reply: json }));
        if is_first || is_new {
            self.charge(billed, bought, &reply.usage, reply.batched);
        }
    }

    /// A model that has been renamed or removed since the call began still has a price.
    pub fn charge(
        &mut self,
        billed: &BilledModel,
        bought: Option<&Model>,
        usage: &Usage,
        batched: bool,
    ) {
        let same_id = self.plan.targets.iter().map(|it| &it.model).filter(|it| it.id == billed.id);
        let model =
            same_id.clone().find(|it| it.name == billed.name).or(bought).or(same_id.clone().next());
        self.ledger.charge(billed, model.and_then(|model| model.price.as_ref()), usage, batched);
    }

    /// Stores that a summarizer refused a prompt as too long. The unit then cuts the history into
    /// smaller parts, and a replay must get the same refusal to make the same cuts.
    pub fn store_refusal(&mut self, key: Digest, reason: &str, writes: &mut Vec<Write>) {
        let refusal = Reply { too_long: Some(reason.to_owned()), ..Reply::default() };
        let reply = serde_json::json!(refusal).to_string().into();
        writes.extend(self.purchases.store(key).then_some(Write::Call {
            run: self.id,
            key,
            reply,
        }));
    }

    /// The first scored result wins, and an error replaces only an error. Returns the one that stands.
    pub fn store_result(
        &mut self,
        key: Digest,
        meta: ResultMeta,
        outcome: Bytes,
        writes: &mut Vec<Write>,
    ) -> ResultMeta {
        use ResultMeta::{Error, NoAnswer, Ok, TooLong};
        let meta = match (self.results.get(&key).copied(), meta) {
            (Some(stored @ (Ok { .. } | NoAnswer)), _)
            | (Some(stored @ TooLong { .. }), Error { .. }) => {
                return stored;
            }
            // The attempt number never falls, or replies that were rejected would be used again.
            (Some(Error { next_attempt: before }), Error { next_attempt }) => {
                Error { next_attempt: next_attempt.max(before) }
            }
            _ => meta,
        };
        self.results.insert(key, meta);
        writes.push(Write::Result { run: self.id, key, meta, outcome });
        meta
    }

    pub fn first_attempt(&self, unit: UnitId) -> u32 {
        match self.results.get(&self.plan.units[unit].key) {
            Some(ResultMeta::Error { next_attempt }) => *next_attempt,
            _ => 0,
        }
    }
}
