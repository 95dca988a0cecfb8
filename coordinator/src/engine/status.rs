//! What clients and metrics are told: how far each run is, and what it is waiting for.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use evalsweep_grid::{CellId, Digest, Status, text::suggestion};
use evalsweep_proto::v1::{
    CellStatus, GpuNode, Hindrance, LimitStatus, ModelStatus, Overlap, RunState, RunStatus,
    Spending,
};
use foldhash::HashSet;

use super::{
    CommandError, View,
    fleet::{Loadable, Reach},
    leases::{Holder, Phase},
    placement,
    queue::UnitState,
    run::Run,
};
use crate::{
    RunId, Time,
    chunks::ChunkStoreError,
    ledger::Account,
    limiter::LONG_PAUSE,
    plan::{LaneId, Plan, TargetId, UnitId, each},
};

/// A run as it stands, for metrics.
pub struct RunReading<'a> {
    pub status: RunStatus,
    pub totals: &'a BTreeMap<String, [u64; 4]>,
}

/// What an export has of a unit.
#[derive(Clone, Copy, PartialEq)]
pub enum UnitRow {
    None,
    /// More of its cluster or its history has yet to run, while others are whole.
    HalfDone,
    Whole,
}

impl<'a> View<'a> {
    pub(super) fn find(self, name: &str) -> Result<&'a Run, CommandError> {
        self.runs.values().find(|run| run.record.name == name).ok_or_else(|| {
            let names = self.runs.values().map(|run| run.record.name.as_str());
            CommandError::NoSuchRun { name: name.to_owned(), suggestion: suggestion(name, names) }
        })
    }

    pub fn plan_of(self, name: &str) -> Result<(RunId, Arc<Plan>), CommandError> {
        match self.find(name)? {
            run if run.plan.lanes.is_empty() => Err(ChunkStoreError::Missing(name.into()).into()),
            run => Ok((run.id, Arc::clone(&run.plan))),
        }
    }

    pub fn call_keys(self, name: &str) -> Result<(RunId, Vec<Digest>), CommandError> {
        self.find(name).map(|run| (run.id, run.purchases.stored().iter().copied().collect()))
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
            let cluster = |unit: &UnitId| {
                run.plan.manifest(cell).cluster(run.plan.units[*unit].entry as usize)
            };
            let histories = || {
                units.chunk_by(|_, next| {
                    run.plan.units[*next].seed > 0 || run.plan.entry(*next).shared_blocks > 0
                })
            };
            let lacks_row = |unit: &UnitId| rows[unit.index()] == UnitRow::None;
            let open = histories().filter(|history| history.iter().any(lacks_row));
            let open = BTreeSet::from_iter(open.flatten().map(cluster));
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
                units.iter().filter(is_scored).partition(|unit| open.contains(&cluster(unit)));
            // An item that stands alone and lacks only seeds is a fair sample.
            let has_several = open.len() * run.plan.spec.grid.seeds.len()
                < units.iter().filter(|unit| open.contains(&cluster(unit))).count()
                || histories().any(|history| history.len() > run.plan.spec.grid.seeds.len());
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
        self.find(name).map(|run| self.run_status(run))
    }

    /// Of the runs that have been running at or after this time.
    pub fn readings(self, since: Time) -> impl Iterator<Item = RunReading<'a>> {
        self.runs
            .values()
            .filter(move |run| run.active_at >= since)
            .map(move |run| RunReading { status: self.run_status(run), totals: &run.totals })
    }

    /// Cheap enough to ask at every step, unlike [`Self::status`].
    pub fn is_running(self, name: &str) -> bool {
        self.find(name).is_ok_and(|run| self.state(run) == RunState::Running)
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
        let used = self.limiter.readings().filter(|gate| gate.tally.requests > 0);
        let mut limits = Vec::from_iter(used.map(|gate| LimitStatus {
            scope: gate.scope.to_owned(),
            in_flight: gate.in_flight,
            concurrency: gate.concurrency,
            requests_per_minute: gate.requests_per_minute,
            tokens_per_minute: gate.tokens_per_minute,
            requests: gate.tally.requests,
            tokens: gate.tally.tokens,
            throttled: gate.tally.throttled,
        }));
        limits.sort_by(|a, b| a.scope.cmp(&b.scope));
        limits
    }

    pub fn expired_leases(self) -> u64 {
        self.leases.expired
    }

    fn state(self, run: &Run) -> RunState {
        let is_idle = self.leases.load(Holder::Run(run.id)).total() == 0;
        if run.is_finished() && !run.plan.lanes.is_empty() {
            RunState::Finished
        } else if run.record.cancelled {
            RunState::Cancelled
        } else if run.dormant
            || (is_idle && run.plan.lanes.indices().all(|it| self.is_stuck(run, it)))
        {
            RunState::Stopped
        } else {
            RunState::Running
        }
    }

    /// The targets that a lane's waiting units need. While it replays, it may not need its own.
    fn needs(self, run: &Run, id: LaneId) -> impl Iterator<Item = TargetId> {
        let lane = &run.queue.lanes[id];
        let needs_own = lane.has_fresh() && !(lane.is_replaying() && self.workers_up() > 0);
        needs_own.then_some(run.plan.lanes[id].target).into_iter().chain(lane.again.keys().copied())
    }

    /// Whether nothing more can come of the model until the run is submitted again.
    fn is_stuck(self, run: &Run, id: LaneId) -> bool {
        let lane = &run.queue.lanes[id];
        let refused =
            |target| matches!(self.fleet.reach(run.callee(target), self.now), Reach::Refused(_));
        // Parked units wake when their call ends, unless it is in a batch that nobody may collect.
        let will_wake = lane.count(UnitState::Parked) > 0
            && (run.batches.is_empty() || !refused(run.plan.lanes[id].target));
        lane.remaining() == 0
            || (!will_wake && !lane.is_replaying() && self.needs(run, id).all(refused))
    }

    fn run_status(self, run: &Run) -> RunStatus {
        let mut spending = Vec::from_iter(run.ledger.accounts().iter().map(spending));
        spending.sort_by(|a, b| (&a.role, &a.model).cmp(&(&b.role, &b.model)));
        RunStatus {
            run: run.record.name.clone(),
            state: self.state(run).into(),
            models: run.plan.lanes.indices().map(|lane| self.model_status(run, lane)).collect(),
            spending,
            budget_usd: run.plan.spec.grid.budget_usd,
            in_doubt_usd: run.ledger.in_doubt(),
            grid_hash: run.plan.grid_hash,
            reused_calls: run.ledger.reused(),
            cells: run.plan.spec.cells.indices().map(|cell| cell_status(run, cell)).collect(),
            other_weights: BTreeSet::from_iter(
                run.plan
                    .targets
                    .indices()
                    .filter_map(|it| self.fleet.other_weights(run.callee(it))),
            )
            .into_iter()
            .collect(),
            ..RunStatus::default()
        }
    }

    fn model_status(self, run: &Run, id: LaneId) -> ModelStatus {
        let (lane, model) = (&run.queue.lanes[id], run.plan.model(run.plan.lanes[id].target));
        let working = run.is_active() && lane.remaining() > 0;
        let (hindrance, reason) =
            working.then(|| self.hindrance(run, id)).flatten().unwrap_or_default();
        let rate =
            if working && !run.is_paused(id) { lane.units_per_second(self.now) } else { 0.0 };
        let [ok, no_answer, too_long, errors] =
            Status::ALL.map(|it| lane.count(UnitState::Done(it)).into());
        ModelStatus {
            name: model.name.clone(),
            id: model.id.clone(),
            planned: lane.planned().into(),
            ok,
            no_answer,
            too_long,
            errors,
            running: self.leases.load(Holder::Lane(run.id, id)).total().into(),
            units_per_second: rate,
            seconds_left: (rate > 0.0).then(|| f64::from(lane.remaining()) / rate),
            hindrance: hindrance.into(),
            reason,
            last_error: lane.last_error.clone(),
        }
    }

    fn hindrance(self, run: &Run, id: LaneId) -> Option<(Hindrance, String)> {
        let (lane, own) = (&run.queue.lanes[id], run.plan.lanes[id].target);
        let (name, is_parked) = (&run.plan.model(own).name, lane.count(UnitState::Parked) > 0);
        let mut needs =
            self.needs(run, id).chain((is_parked && !lane.is_replaying()).then_some(own));
        let unreached = needs.find_map(|target| {
            let model = run.plan.model(target);
            match (self.fleet.reach(run.callee(target), self.now), &model.id) {
                (Reach::Loadable(true), id) => Some((Hindrance::Gpu, format!("{id} is loading"))),
                (Reach::Loadable(false), id) => {
                    Some((Hindrance::Gpu, format!("{id} is waiting for a GPU")))
                }
                (Reach::Served, _) => None,
                (Reach::Refused(reason), id) => {
                    Some((Hindrance::Refused, format!("{id} is stopped: {reason}")))
                }
                (Reach::Nobody(reason), id) => {
                    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                    Some((Hindrance::NoWorker, format!("no worker serves {id}{reason}")))
                }
            }
        });
        let load = self.leases.load(Holder::Lane(run.id, id));
        let is_asking = load.of(Phase::Asking) > 0;
        let wait = self.limiter.free_at(run.routes[own]) - self.now;
        if run.is_paused(id) {
            Some((Hindrance::Paused, format!("{name} is paused; `evalsweep resume` releases it")))
        } else if unreached.is_some() {
            unreached
        } else if is_parked && !run.batches.is_empty() {
            Some((Hindrance::Batch, format!("{name} is waiting for a provider batch")))
        } else if lane.is_out_of_budget() {
            let budget = run.plan.spec.grid.budget_usd.unwrap_or_default();
            let reason = format!(
                "{name} is stopped: what is left of the budget of ${budget} might not cover its \
                 next call; raise `budget_usd` or lower `max_tokens`, and run again"
            );
            Some((Hindrance::Budget, reason))
        } else if lane.count(UnitState::Held) == lane.remaining() {
            let awaited = BTreeSet::from_iter(
                run.stopping.awaited().map(|cell| &*run.plan.spec.cells[cell].model.name),
            );
            let awaited = Vec::from_iter(awaited.into_iter().take(3)).join(", ");
            Some((
                Hindrance::Look,
                format!("{name} is waiting for the race's next look, which needs {awaited}"),
            ))
        } else if wait > LONG_PAUSE {
            let left = if wait < 5400.0 {
                format!("{:.0} min", (wait / 60.0).ceil())
            } else {
                format!("{:.1} h", wait / 3600.0)
            };
            Some((
                Hindrance::Limit,
                format!(
                    "{name} is waiting for its rate limit, for up to {left} more; running it again tries a call now"
                ),
            ))
        } else if is_asking && wait > 0.0 {
            Some((Hindrance::Limit, format!("{name} is waiting for its rate limit")))
        } else if load.total() == 0 && placement::waits_for_others(self, run, id) {
            Some((
                Hindrance::Others,
                format!("{name} is waiting for slower models, since the budget is short"),
            ))
        } else {
            None
        }
    }
}

fn cell_status(run: &Run, id: CellId) -> CellStatus {
    let (cell, (study, number)) = (&run.plan.spec.cells[id], run.stopping.of(id));
    let state = &study.cells()[number];
    // Results of format 1 hold no score for the coordinator to read.
    let estimate = state.mean().estimate().filter(|_| run.plan.spec.scoring > 1);
    let full = estimate.and_then(|_| study.full_interval(number));
    CellStatus {
        dataset: cell.dataset.name.clone(),
        model: cell.model.name.clone(),
        context_mode: cell.mode.to_string(),
        sweep: Vec::from_iter(cell.sweep.iter().map(|(axis, label)| format!("{axis}={label}")))
            .join(", "),
        scored: state.mean().n(),
        clusters: state.mean().clusters(),
        score: estimate.map(|it| it.mean),
        ci_low: estimate.map(|it| it.ci_low),
        ci_high: estimate.map(|it| it.ci_high),
        full_ci_low: full.map(|(low, _)| low),
        full_ci_high: full.map(|(_, high)| high),
        stopped: state.stop.map_or("", |stop| stop.name()).into(),
        best: state.is_best,
        skipped: run.stopping.skipped(id).into(),
        looks: study.looks_to_allow(number),
        planned: cell.dataset.items.saturating_mul(run.plan.spec.grid.seeds.len() as u64),
    }
}

fn spending(account: &Account) -> Spending {
    let usage = account.usage();
    Spending {
        role: account.payee.role.clone(),
        model: account.payee.name.clone(),
        model_id: account.payee.id.clone(),
        calls: account.calls,
        input_tokens: usage.input,
        cached_tokens: usage.cached,
        cache_write_tokens: usage.cache_write,
        output_tokens: usage.output,
        cost_usd: account.cost,
        list_cost_usd: account.list_cost(),
        cache_unreported: usage.cached == 0
            && !evalsweep_grid::provider::Provider::of(&account.payee.id).hosted,
        server_cache_share: account.server_cache_share,
    }
}
