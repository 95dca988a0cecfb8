//! Tells workers that start servers what to load, from what the runs wait for.

use std::collections::{BTreeMap, BTreeSet};

use evalsweep_grid::Role;

use super::{
    Engine, View,
    gpus::{self, Demand, Node, USUAL_LOAD_SECONDS},
    queue::UnitState,
    run::Run,
};
use crate::{Time, plan::TargetId};

const INTERVAL_SECONDS: f64 = 0.2;

impl Engine {
    pub(super) fn place_models(&mut self, now: Time) {
        if now < self.placed_at + INTERVAL_SECONDS {
            return;
        }
        self.placed_at = now;
        let view = self.view(now);
        let workers =
            Vec::from_iter(view.fleet.iter().filter(|(_, it)| it.is_up() && it.gpus.count > 0));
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
                (id.as_str(), (it.gpus, it.load_seconds.unwrap_or(USUAL_LOAD_SECONDS)))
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
        if units > 0 {
            let sum = waiting.entry(target).or_default();
            *sum = (sum.0 + units, sum.1 + pace);
        }
    };
    for id in run.plan.lanes.indices().filter(|id| !run.is_paused(*id)) {
        let (lane, planned) = (&run.queue.lanes[id], &run.plan.lanes[id]);
        let is_served = view.fleet.serves(run.callee(planned.target), view.now);
        // Stored replies may yet finish them with no model.
        let is_due = lane.has_fresh() && (is_served || !lane.is_replaying());
        let fresh = if is_due { lane.count(UnitState::Fresh) } else { 0 };
        let under_way = if is_served {
            lane.count(UnitState::Leased) + lane.count(UnitState::Parked)
        } else {
            0
        };
        add(planned.target, (fresh + under_way).into(), lane.units_per_second(view.now));
        lane.again.iter().for_each(|(target, units)| add(*target, units.len() as u64, 0.0));
        // A helper is needed ahead of time only by a model that can run.
        for (helper, _) in run
            .plan
            .targets
            .iter_enumerated()
            .filter(|(_, it)| it.role != Role::Tested && run.plan.uses(&it.role))
        {
            let coming = if is_served { fresh } else { 0 };
            add(helper, (coming + lane.count(UnitState::Leased)).into(), 0.0);
        }
    }
    waiting
}
