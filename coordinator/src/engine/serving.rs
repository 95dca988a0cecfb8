//! Tells workers that start servers what to load, from what the runs wait for.

use std::collections::{BTreeMap, BTreeSet};

use evalsweep_core::Model;

use super::{
    Engine, View,
    fleet::Reach,
    gpus::{self, Demand, Node, USUAL_LOAD_SECONDS},
    queue::UnitState,
    run::Run,
};
use crate::{
    Time,
    plan::{TargetId, each},
};

const INTERVAL_SECONDS: f64 = 0.2;
/// How long a model that no GPU worker lists still counts as work for them. Another pool, which
/// does list it, may be starting.
const UNLISTED_SECONDS: f64 = 1200.0;
/// A cell that runs ahead of its race is kept supplied with this many units.
const UNITS_AHEAD: usize = 256;

impl Engine {
    fn note_unloadable(&mut self, now: Time) {
        for run in self.runs.values_mut().filter(|run| run.is_active()) {
            for target in
                run.plan.targets.indices().filter(|it| !run.plan.model(*it).provider().hosted)
            {
                let id = &run.plan.model(target).id;
                match self.fleet.reach(run.callee(target), now) {
                    Reach::Served | Reach::Loadable(_) => drop(run.unloadable.remove(id)),
                    Reach::Refused(_) => drop(run.unloadable.insert(id.clone(), now)),
                    Reach::Nobody(_) => {
                        _ = run.unloadable.entry(id.clone()).or_insert(now + UNLISTED_SECONDS)
                    }
                }
            }
        }
    }

    /// A race's next look may need a rival that is waiting for this model's GPU. Swapping them at
    /// every look would cost more than it saves, so a loaded model works on for its turn. The rule
    /// reads the same results as ever, and any past its stop are not reported.
    fn run_races_ahead(&mut self, now: Time) {
        let fleet = &self.fleet;
        for run in self.runs.values_mut().filter(|run| run.is_active()) {
            for id in run.plan.spec.cells.indices() {
                let (cell, counts) = (&run.plan.spec.cells[id], run.queue.counts(id));
                let is_running_dry = counts.of(UnitState::Held) > 1
                    && (counts.of(UnitState::Fresh) as usize) < UNITS_AHEAD;
                let is_free = |model: &Model| {
                    !model.provider().hosted
                        && model.price.as_ref().is_none_or(|it| it.input + it.output == 0.0)
                };
                if !is_running_dry || !is_free(&cell.model) || !cell.helpers.values().all(is_free) {
                    continue;
                }
                let has_its_turn = fleet.iter().any(|(_, worker)| {
                    let Some(own) = worker.gpus.models.get(&cell.model.id) else { return false };
                    let turn = gpus::turn_seconds(own.load_seconds.map_or(0.0, f64::from));
                    let server = own.adapter_of.as_ref().unwrap_or(&own.id);
                    worker.servers.iter().any(|it| it.model == *server && now - it.since < turn)
                });
                let lacks_gpu = |rival| {
                    fleet.reach(run.callee(run.plan.tested(rival)), now) == Reach::Loadable(false)
                };
                if has_its_turn && run.stopping.rivals(id).any(lacks_gpu) {
                    // The last unit stays held, or a later submission would take the cell for one that ran with no rule.
                    let units = run.plan.units_of(id);
                    let held = each(&units).find(|unit| run.queue.state(*unit) == UnitState::Held);
                    let first = held.unwrap_or(units.end);
                    run.queue.release(id, first..(first + UNITS_AHEAD).min(units.end - 1));
                }
            }
            run.queue.tidy();
        }
    }

    pub(super) fn place_models(&mut self, now: Time) {
        if now < self.placed_at + INTERVAL_SECONDS {
            return;
        }
        self.placed_at = now;
        if self.fleet.iter().all(|(_, it)| it.gpus.models.is_empty()) {
            return;
        }
        self.note_unloadable(now);
        self.run_races_ahead(now);
        let view = self.view(now);
        let workers = Vec::from_iter(
            view.fleet.iter().filter(|(_, it)| it.is_up() && !it.gpus.models.is_empty()),
        );
        if workers.is_empty() {
            return;
        }
        let (mut demands, mut adapters) = (BTreeMap::<&str, Demand>::new(), BTreeSet::new());
        for run in view.runs.values().filter(|run| run.is_active()) {
            for (target, (units, pace)) in waiting_units(view, run) {
                let (callee, id) = (run.callee(target), &*run.plan.model(target).id);
                let Some(loadable) = workers.iter().find_map(|(_, it)| it.can_load(callee, now))
                else {
                    continue;
                };
                adapters.extend(loadable.adapter_of.is_some().then_some(id));
                let demand =
                    demands.entry(loadable.adapter_of.as_deref().unwrap_or(id)).or_default();
                *demand.units.entry(run.id).or_default() += units;
                let seconds = (pace > 0.0).then(|| units as f64 / pace);
                demand.seconds_left =
                    demand.seconds_left.into_iter().chain(seconds).reduce(f64::max);
                demand.is_served_elsewhere |= view
                    .fleet
                    .iter()
                    .any(|(_, it)| it.serves(callee, now) && !it.gpus.models.contains_key(id));
            }
        }
        let mut nodes = Vec::from_iter(workers.iter().map(|(_, worker)| {
            let models = worker
                .gpus
                .models
                .iter()
                .filter(|(_, it)| it.failure.is_none() && it.adapter_of.is_none());
            let loadable = models.map(|(id, it)| {
                (id.as_str(), (it.gpus, it.load_seconds.map_or(USUAL_LOAD_SECONDS, f64::from)))
            });
            Node {
                gpus: worker.gpus.count,
                loadable: loadable.collect(),
                servers: worker.servers.clone(),
            }
        }));
        gpus::place(&mut nodes, &demands, now);
        let orders = workers.iter().zip(nodes).map(|((id, worker), node)| {
            let models = node.servers.iter().map(|server| &*server.model);
            let own_adapters =
                adapters.iter().copied().filter(|id| worker.gpus.models.contains_key(*id));
            (*id, Vec::from_iter(models.chain(own_adapters).map(String::from)), node.servers)
        });
        for (id, models, servers) in Vec::from_iter(orders) {
            self.fleet.update(id, |worker| {
                worker.servers = servers;
                let retry = std::mem::take(&mut worker.may_retry_loads);
                if retry || worker.told_to_serve.as_ref() != Some(&models) {
                    self.out.serve(worker.session(), models.clone(), retry);
                    worker.told_to_serve = Some(models);
                }
            });
        }
    }
}

/// By target: the units that need it, and how many of them end in a second.
fn waiting_units(view: View, run: &Run) -> BTreeMap<TargetId, (u64, f64)> {
    let mut waiting = BTreeMap::<_, (u64, f64)>::new();
    let mut add = |target, units: u64, pace| {
        if units > 0 && !run.is_paused(target) {
            let sum = waiting.entry(target).or_default();
            *sum = (sum.0 + units, sum.1 + pace);
        }
    };
    for (lane, planned) in
        run.queue.lanes.iter().zip(&run.plan.lanes).filter(|(_, it)| !run.is_paused(it.target))
    {
        let mut tested = Vec::new();
        for &cell in &planned.cells {
            let (own, counts) = (run.plan.tested(cell), run.queue.counts(cell));
            let is_served = view.can_call(run, own);
            // Stored replies may yet finish them with no model.
            let is_due = run.queue.has_fresh(cell) && (is_served || !run.queue.is_replaying(cell));
            let fresh = if is_due { counts.of(UnitState::Fresh) } else { 0 };
            let under_way = counts.of(UnitState::Leased) + counts.of(UnitState::Parked);
            tested.push((own, u64::from(fresh + if is_served { under_way } else { 0 })));
            let unit = run.plan.units_of(cell).start;
            for (target, units) in run.queue.queued(cell) {
                [target]
                    .into_iter()
                    .chain(run.called_by(target, unit))
                    .for_each(|it| add(it, units as u64, 0.0));
            }
            // A helper is needed ahead of time only by a model that can run.
            let coming = counts.of(UnitState::Leased) + if is_served { fresh } else { 0 };
            let helpers =
                run.plan.spec.cells[cell].helpers.keys().filter_map(|role| run.plan.helper(role));
            helpers
                .flat_map(|it| {
                    [it].into_iter().chain(run.called_by(it, unit).filter(|it| *it != own))
                })
                .for_each(|helper| add(helper, coming.into(), 0.0));
        }
        // The pace is the whole model's, so each cell has the part of it that its units make up.
        let all: u64 = tested.iter().map(|(_, units)| units).sum();
        for (own, units) in tested {
            add(own, units, lane.units_per_second(view.now) * units as f64 / all as f64);
        }
    }
    waiting
}
