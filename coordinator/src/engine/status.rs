//! What clients and metrics are told: how far each run is, and what it is waiting for.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use evalsweep_core::{CellId, Digest, Status, text::suggestion};
use evalsweep_proto::v1::{
    CallsPage, CellStatus, GpuNode, LimitStatus, Loadable, ModelStatus, Overlap, RunState,
    RunStatus, Spending, WaitReason,
};
use foldhash::HashSet;

use index_vec::IndexVec;

use super::{CommandError, View, leases::Holder, queue::UnitState, run::Run, waiting::Wait};
use crate::{
    RunId,
    chunks::ChunkStoreError,
    ledger::Account,
    plan::{LaneId, Plan, UnitId, each},
};

/// A provider that has turned every call away for this long is quoted.
const STANDSTILL_SECONDS: f64 = 15.0;

/// What an export has of a unit.
#[derive(Clone, Copy, PartialEq)]
pub enum UnitRow {
    None,
    /// More of its draw or its history has yet to run, while others are whole.
    HalfDone,
    Whole,
}

impl<'a> View<'a> {
    /// Of all runs, shelved or not.
    pub(super) fn names(self) -> impl Iterator<Item = &'a str> {
        let shelved = self.shelf.values().map(|run| &*run.status.run);
        self.runs.values().map(|run| &*run.record.name).chain(shelved)
    }

    pub(super) fn find(self, name: &str) -> Result<&'a Run, CommandError> {
        self.runs.values().find(|run| run.record.name == name).ok_or_else(|| {
            match self.names().any(|known| known == name) {
                true => CommandError::Shelved(name.to_owned()),
                false => CommandError::NoSuchRun {
                    name: name.to_owned(),
                    suggestion: suggestion(name, self.names()),
                },
            }
        })
    }

    /// The run stays in memory for as long as the second value is held.
    pub fn reader(self, name: &str) -> Result<(RunId, Arc<()>), CommandError> {
        self.find(name).map(|run| (run.id, Arc::clone(&run.readers)))
    }

    pub fn plan_of(self, name: &str) -> Result<Arc<Plan>, CommandError> {
        match self.find(name)? {
            run if run.plan.lanes.is_empty() => Err(ChunkStoreError::Missing(name.into()).into()),
            run => Ok(Arc::clone(&run.plan)),
        }
    }

    pub fn call_keys(self, name: &str) -> Result<Vec<Digest>, CommandError> {
        self.find(name).map(|run| run.purchases.stored().iter().copied().collect())
    }

    /// The first page of an export of its calls.
    pub fn books(self, name: &str) -> Result<CallsPage, CommandError> {
        let run = self.find(name)?;
        let (is_buying, is_running) = (run.purchases.is_buying(), self.is_running(name));
        Ok(CallsPage { calls: Vec::new(), books_json: run.books(), is_buying, is_running })
    }

    pub fn missing_calls(
        self,
        name: &str,
        mut keys: Vec<Digest>,
    ) -> Result<Vec<Digest>, CommandError> {
        let stored = self.find(name)?.purchases.stored();
        keys.retain(|key| !stored.contains(key));
        Ok(keys)
    }

    pub fn unit_rows(self, name: &str) -> Result<Vec<UnitRow>, CommandError> {
        let run = self.find(name)?;
        let has_row = |unit| {
            run.queue.state(unit) != UnitState::Skipped
                && run.results.contains_key(&run.plan.units[unit].key)
        };
        let mut rows = Vec::from_iter(
            run.plan
                .units
                .indices()
                .map(|unit| if has_row(unit) { UnitRow::Whole } else { UnitRow::None }),
        );
        for cell in run.plan.spec.cells.indices() {
            let units = Vec::from_iter(each(&run.plan.units_of(cell)));
            let draw = |unit: &UnitId| {
                run.plan.walk(cell).draws.of_items[run.plan.units[*unit].entry as usize]
            };
            let histories = || {
                units.chunk_by(|_, next| {
                    run.plan.units[*next].seed > 0 || run.plan.entry(*next).shared_blocks > 0
                })
            };
            let lacks_row = |unit: &UnitId| rows[unit.index()] == UnitRow::None;
            let open = histories().filter(|history| history.iter().any(lacks_row));
            let open = BTreeSet::from_iter(open.flatten().map(draw));
            if open.is_empty() {
                continue;
            }
            let is_scored = |unit: &&UnitId| {
                !lacks_row(unit)
                    && run
                        .results
                        .get(&run.plan.units[**unit].key)
                        .is_some_and(|it| it.score().is_some())
            };
            let (half_done, whole): (Vec<&UnitId>, Vec<_>) =
                units.iter().filter(is_scored).partition(|unit| open.contains(&draw(unit)));
            // An item that stands alone and lacks only seeds is a fair sample.
            let seeds = run.plan.spec.cells[cell].seeds.len();
            let has_several = open.len() * seeds
                < units.iter().filter(|unit| open.contains(&draw(unit))).count()
                || histories().any(|history| history.len() > seeds);
            if has_several && !whole.is_empty() {
                half_done.into_iter().for_each(|unit| rows[unit.index()] = UnitRow::HalfDone);
            }
        }
        Ok(rows)
    }

    /// Other runs' results for the units that this one is about to buy.
    pub fn overlaps(self, name: &str) -> Result<Vec<Overlap>, CommandError> {
        let run = self.find(name)?;
        let units = run.plan.units.iter_enumerated().filter(|_| self.runs.len() > 1);
        let to_buy = units.filter(|(id, _)| {
            run.queue.state(*id) == UnitState::Fresh && !run.plan.cell(*id).model.is_built_in()
        });
        let to_buy = HashSet::<_>::from_iter(to_buy.map(|(_, unit)| unit.key));
        let overlap = |other: &Run| {
            let units =
                crate::store::finished(&other.results).filter(|key| to_buy.contains(key)).count();
            let cost_usd = other.ledger.spent() * units as f64 / other.results.len() as f64;
            (units > 0).then(|| Overlap {
                run: other.record.name.clone(),
                units: units as u64,
                cost_usd,
            })
        };
        Ok(self
            .runs
            .values()
            .filter(|other| other.id != run.id && !to_buy.is_empty())
            .filter_map(overlap)
            .collect())
    }

    pub fn finished_keys(self, name: &str) -> Result<Vec<Digest>, CommandError> {
        Ok(crate::store::finished(&self.find(name)?.results).collect())
    }

    pub fn status(self, name: &str) -> Result<RunStatus, CommandError> {
        match self.shelf.values().find(|run| run.status.run == name) {
            Some(shelved) => Ok(shelved.status.clone()),
            None => self.find(name).map(|run| self.run_status(run)),
        }
    }

    /// Every run's status, oldest first, with its [`Run::totals`].
    pub fn statuses(self) -> impl Iterator<Item = (RunStatus, &'a BTreeMap<String, [u64; 4]>)> {
        let loaded = self.runs.iter().map(|(id, run)| (id, (self.run_status(run), &run.totals)));
        let shelved = self.shelf.iter().map(|(id, run)| (id, (run.status.clone(), &run.totals)));
        BTreeMap::from_iter(loaded.chain(shelved)).into_values()
    }

    /// Cheap enough to ask at every step, unlike [`Self::status`].
    pub fn is_running(self, name: &str) -> bool {
        self.find(name).is_ok_and(|run| self.state(run) == RunState::Running)
    }

    /// The providers' own words for the models that get nothing through. An empty name means all runs.
    pub fn standstills(self, name: &str) -> impl Iterator<Item = String> {
        let runs = self
            .runs
            .values()
            .filter(move |run| run.is_active() && (name.is_empty() || run.record.name == name));
        let long = runs
            .flat_map(|run| &run.turned_away)
            .filter(move |(_, (since, _))| self.now - since > STANDSTILL_SECONDS);
        long.map(|(id, (_, words))| format!("no call to {id} is getting through: {words}"))
    }

    pub fn workers_up(self) -> u32 {
        self.fleet.iter().filter(|(_, worker)| worker.is_up()).count() as u32
    }

    pub fn gpu_nodes(self) -> Vec<GpuNode> {
        let nodes =
            self.fleet.iter().filter(|(_, worker)| worker.gpus.count > 0).map(|(id, worker)| {
                let servers = |count: fn(&Loadable) -> u32| {
                    worker.gpus.models.iter().flat_map(move |model| {
                        std::iter::repeat_n(model, count(model.1).min(worker.gpus.count) as usize)
                    })
                };
                let ids = |count| servers(count).map(|(id, _)| id.clone()).collect();
                let gpus =
                    |count| servers(count).fold(0u32, |sum, (_, it)| sum.saturating_add(it.gpus));
                GpuNode {
                    worker: id.0,
                    gpus: worker.gpus.count,
                    loading_gpus: gpus(|it| it.loading),
                    idle_gpus: worker
                        .gpus
                        .count
                        .saturating_sub(gpus(|it| it.loading.saturating_add(it.ready))),
                    serving: ids(|it| it.ready),
                    loading: ids(|it| it.loading),
                    failures: worker
                        .gpus
                        .models
                        .values()
                        .filter_map(|it| it.failure.clone())
                        .collect(),
                }
            });
        nodes.collect()
    }

    /// Those that any call has counted against.
    pub fn limits(self) -> Vec<LimitStatus> {
        let used = self.limiter.readings().filter(|gate| gate.totals.requests > 0);
        let mut limits = Vec::from_iter(used.map(|gate| LimitStatus {
            scope: gate.scope,
            in_flight: gate.in_flight,
            concurrency: gate.concurrency,
            requests_per_minute: gate.requests_per_minute,
            tokens_per_minute: gate.tokens_per_minute,
            requests: gate.totals.requests,
            tokens: gate.totals.tokens,
            throttled: gate.totals.throttled,
        }));
        limits.sort_by(|a, b| a.scope.cmp(&b.scope));
        limits
    }

    pub fn expired_leases(self) -> u64 {
        self.leases.expired
    }

    pub(super) fn run_status(self, run: &Run) -> RunStatus {
        let waits = self.waits(run);
        let mut spending = Vec::from_iter(run.ledger.accounts().iter().map(spending));
        spending.sort_by(|a, b| (&a.role, &a.model).cmp(&(&b.role, &b.model)));
        RunStatus {
            run: run.record.name.clone(),
            state: self.state(run).into(),
            models: run
                .plan
                .lanes
                .indices()
                .map(|lane| self.model_status(run, lane, &waits))
                .collect(),
            spending,
            budget_usd: run.plan.spec.grid.budget_usd,
            in_doubt_usd: run.ledger.in_doubt(),
            grid_hash: run.plan.grid_hash,
            reused_calls: run.ledger.reused(),
            identities: run.identities().collect(),
            revisions: run.revisions(),
            calls_in_flight: self
                .fleet
                .iter()
                .flat_map(|(_, it)| it.calls.keys())
                .filter(|(id, _)| *id == run.id)
                .count() as u32,
            cells: waits
                .iter_enumerated()
                .map(|(cell, wait)| cell_status(run, cell, wait))
                .collect(),
            other_weights: BTreeSet::from_iter(
                run.plan.targets.indices().map(|it| run.callee(it)).filter_map(|it| {
                    self.fleet.other_identity(it).or_else(|| self.fleet.several_identities(it))
                }),
            )
            .into_iter()
            .collect(),
            ..RunStatus::default()
        }
    }

    fn model_status(self, run: &Run, id: LaneId, waits: &IndexVec<CellId, Wait>) -> ModelStatus {
        let (lane, model) = (&run.queue.lanes[id], run.plan.model(run.plan.lanes[id].target));
        let unfinished =
            run.plan.lanes[id].cells.iter().filter(|cell| run.queue.counts(**cell).remaining() > 0);
        let wait = Wait::most_pressing(unfinished.map(|cell| &waits[*cell]));
        let is_working = run.is_active()
            && lane.counts.remaining() > 0
            && !run.is_paused(run.plan.lanes[id].target);
        let rate = if is_working { lane.units_per_second(self.now) } else { 0.0 };
        let [ok, no_answer, too_long, errors] =
            Status::ALL.map(|it| lane.counts.of(UnitState::Done(it)).into());
        let is_stopped =
            matches!(wait.reason, WaitReason::Paused | WaitReason::Refused | WaitReason::Budget);
        let is_unloadable = run.unloadable.get(&model.id).is_some_and(|from| self.now >= *from);
        ModelStatus {
            name: model.name.clone(),
            could_use_workers: !is_stopped && !is_unloadable,
            id: model.id.clone(),
            planned: lane.counts.planned().into(),
            ok,
            no_answer,
            too_long,
            errors,
            running: self.leases.load(Holder::Lane(run.id, id)).total().into(),
            units_per_second: rate,
            seconds_left: (rate > 0.0).then(|| f64::from(lane.counts.remaining()) / rate),
            wait_reason: wait.reason.into(),
            reason: wait.sentence,
            last_error: lane.last_error.clone(),
        }
    }
}

fn cell_status(run: &Run, id: CellId, wait: &Wait) -> CellStatus {
    let (cell, (study, number)) = (&run.plan.spec.cells[id], run.stopping.of(id));
    let mean = study.mean(number);
    // Results of format 1 hold no score for the coordinator to read.
    // Nor does it know the tags that a score may be a mean over.
    let estimate =
        mean.estimate().filter(|_| run.plan.spec.scoring > 1 && cell.dataset.mean_over().is_none());
    let too_long = run.queue.counts(id).of(UnitState::Done(Status::TooLong));
    let full = estimate.and_then(|_| study.full_interval(number));
    CellStatus {
        scored: mean.n().saturating_sub(too_long.into()),
        clusters: mean.clusters(),
        score: estimate.map(|it| it.mean),
        ci_low: estimate.map(|it| it.ci_low),
        ci_high: estimate.map(|it| it.ci_high),
        full_ci_low: full.map(|(low, _)| low),
        full_ci_high: full.map(|(_, high)| high),
        stopped: study.stop(number).map_or("", |stop| stop.name()).into(),
        best: study.is_best(number),
        skipped: run.stopping.skipped(id).into(),
        looks: study.looks_to_allow(number),
        remaining: run.queue.counts(id).remaining().into(),
        running: run.queue.counts(id).running().into(),
        wait_reason: wait.reason.into(),
        reason: wait.sentence.clone(),
        planned: cell.units(),
        ..CellStatus::named(cell.name())
    }
}

fn spending(account: &Account) -> Spending {
    let usage = account.usage();
    Spending {
        role: account.billed.role.to_string(),
        model: account.billed.name.clone(),
        model_id: account.billed.id.clone(),
        calls: account.calls,
        input_tokens: usage.input,
        cached_tokens: usage.cached,
        cache_write_tokens: usage.cache_write,
        output_tokens: usage.output,
        cost_usd: account.cost.filter(|_| !account.lacks_rate),
        list_cost_usd: account.list_cost(),
        cache_unreported: usage.cached == 0
            && !evalsweep_core::provider::Provider::of(&account.billed.id).hosted,
        server_cache_share: account.server_cache_share,
    }
}
