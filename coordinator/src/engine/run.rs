//! One run: its stored facts, and the queue that follows from them.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use evalsweep_grid::{Digest, Model, Status, Usage};
use evalsweep_proto::v1::Deny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Output,
    admission::Waiting,
    batches::Batches,
    lane::{Lane, Progress},
};
use crate::{
    RunId,
    ledger::Ledger,
    limiter::{Limiter, Route},
    plan::Plan,
    store::{Mark, StoreError, StoredRun, parse_document},
};

const RECORD: &str = "run";
const LEDGER: &str = "ledger";

/// The run's own document in the store.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    /// The name that its chunks were uploaded under, which it keeps when it is set aside.
    pub library: String,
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
    /// By target.
    pub routes: Vec<Route>,
    /// By model.
    pub lanes: Vec<Lane>,
    /// By unit; `None` is not done.
    statuses: Vec<Option<Status>>,
    pub marks: HashMap<Digest, Mark>,
    pub calls: HashSet<Digest>,
    /// Calls being bought, and the units parked on each.
    pub claims: HashMap<Digest, Claim>,
    pub waiting: VecDeque<Waiting>,
    /// Calls that failed in a batch, until the run is submitted again.
    pub denials: HashMap<Digest, Deny>,
    /// How many workers each unit has died with.
    pub losses: HashMap<u32, u32>,
    pub ledger: Ledger,
    pub batches: Batches,
    /// The plan may cost more than the budget, so its models advance together.
    pub in_step: bool,
    pub leased: u32,
    pub turn: u64,
    /// Results by model name and status. Unlike a lane's counts, these never fall.
    pub totals: BTreeMap<String, [u64; 4]>,
}

#[derive(Default)]
pub struct Claim {
    /// More than one only when a worker that was taken for dead has come back.
    buyers: u32,
    /// Units, each with the target that it needs.
    parked: Vec<(u32, usize)>,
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
            routes: Vec::new(),
            lanes: Vec::new(),
            statuses: Vec::new(),
            marks: stored.marks,
            calls: stored.calls,
            claims: HashMap::new(),
            waiting: VecDeque::new(),
            denials: HashMap::new(),
            losses: HashMap::new(),
            ledger: ledger.transpose()?.unwrap_or_default().after_restart(),
            batches: Batches::default(),
            in_step: false,
            leased: 0,
            turn: 0,
            totals: BTreeMap::new(),
        };
        run.restore_batches(&stored.documents)?;
        Ok(run)
    }

    pub fn save_record(&self, out: &mut Output) {
        out.document(self.id, RECORD, &self.record);
    }

    pub fn save_ledger(&mut self, out: &mut Output) {
        if self.ledger.take_changed() {
            out.document(self.id, LEDGER, &self.ledger);
        }
    }

    /// Rebuilds the queue as the plan minus the results that `keep` accepts. No unit may be leased.
    pub fn set_plan(
        &mut self,
        plan: Plan,
        limiter: &mut Limiter,
        keep: impl Fn(usize, Mark) -> bool,
    ) {
        self.routes = plan.targets.iter().map(|target| limiter.route(&target.model.id)).collect();
        plan.targets.iter().for_each(|target| self.ledger.reprice(&target.model));
        let lane = || Lane { progress: Progress::new(plan.positions()), ..Lane::default() };
        self.lanes = std::iter::repeat_with(lane).take(plan.models()).collect();
        self.statuses = vec![None; plan.keys().len()];
        self.plan = Arc::new(plan);
        self.version += 1;
        self.claims.values_mut().for_each(|claim| claim.parked.clear());
        self.denials.clear();
        self.losses.clear();
        let plan = Arc::clone(&self.plan);
        for (unit, key) in (0..).zip(plan.keys()) {
            if let Some(mark) = self.marks.get(key).filter(|mark| keep(plan.split(unit).0, **mark))
            {
                self.set_status(unit, mark.status());
            }
        }
        for (lane, model) in self.lanes.iter().zip(&plan.spec.grid.models) {
            let totals = self.totals.entry(model.name.clone()).or_default();
            for (total, count) in totals.iter_mut().zip(lane.progress.counts) {
                *total = u64::from(count).max(*total);
            }
        }
        let left = |budget| budget - self.ledger.spent();
        self.in_step =
            plan.spec.grid.budget_usd.is_some_and(|budget| self.rough_cost() > left(budget));
    }

    /// Errs high: no cache, three bytes to a token, and the whole history in every mode but `none`.
    fn rough_cost(&self) -> f64 {
        let grid = &self.plan.spec.grid;
        let cost = |unit| {
            let (model, position) = self.plan.split(unit);
            let (model, place) = (&grid.models[model], self.plan.place(position));
            let blind = grid.context_modes[place.mode].name == "none";
            let history = if blind { 0 } else { place.entry.history_bytes };
            let input = (u64::from(history) + u64::from(place.entry.record_bytes)) / 3;
            let usage =
                Usage { input, output: u64::from(model.max_tokens()) / 8, ..Usage::default() };
            model.cost(&usage, model.batch)
        };
        (0..self.statuses.len() as u32).filter(|unit| !self.is_done(*unit)).filter_map(cost).sum()
    }

    pub fn is_active(&self) -> bool {
        !self.record.cancelled && !self.dormant && !self.is_finished()
    }

    pub fn is_finished(&self) -> bool {
        self.lanes.iter().all(|lane| lane.progress.remaining() == 0)
    }

    pub fn is_done(&self, unit: u32) -> bool {
        self.statuses[unit as usize].is_some()
    }

    /// A model's lane, and a test for whether a position of it is done.
    pub fn lane_mut(&mut self, model: usize) -> (&mut Lane, impl Fn(u32) -> bool + Copy) {
        let statuses = &self.statuses[self.plan.unit(model, 0) as usize..];
        (&mut self.lanes[model], |position: u32| statuses[position as usize].is_some())
    }

    pub fn model(&self, target: usize) -> &Model {
        &self.plan.targets[target].model
    }

    /// Returns whether that is news.
    pub fn set_status(&mut self, unit: u32, status: Status) -> bool {
        let counts = &mut self.lanes[self.plan.split(unit).0].progress.counts;
        let before = self.statuses[unit as usize].replace(status);
        if let Some(before) = before {
            counts[before as usize] -= 1;
        }
        counts[status as usize] += 1;
        before != Some(status)
    }

    pub fn queue_again(&mut self, unit: u32, target: usize) {
        if !self.is_done(unit) {
            self.lanes[self.plan.split(unit).0].again.entry(target).or_default().push_back(unit);
        }
    }

    pub fn claim(&mut self, key: Digest) {
        self.claims.entry(key).or_default().buyers += 1;
    }

    pub fn park(&mut self, key: Digest, unit: u32, target: usize) {
        self.claims.entry(key).or_default().parked.push((unit, target));
        self.lanes[self.plan.split(unit).0].parked += 1;
    }

    /// Ends one purchase, whatever came of it. Parked units run again and find out.
    pub fn unclaim(&mut self, key: Digest) {
        let Some(claim) = self.claims.get_mut(&key) else { return };
        claim.buyers -= 1;
        let parked = std::mem::take(&mut claim.parked);
        if claim.buyers == 0 {
            self.claims.remove(&key);
        }
        for (unit, target) in parked {
            let model = self.plan.split(unit).0;
            self.lanes[model].parked -= 1;
            // With the reply stored, the best guess at what it needs next is its own model.
            self.queue_again(unit, if self.calls.contains(&key) { model } else { target });
        }
    }
}
