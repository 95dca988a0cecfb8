//! What a run's plan is likely to cost, so that a budget that falls short leaves a fair sample.

use evalsweep_core::{Usage, tokens};

use super::{
    View,
    leases::{Holder, Phase},
    queue::UnitState,
    run::Run,
    shard::Shard,
};
use crate::{
    ledger::worst_cost,
    plan::{LaneId, UnitId},
};

/// Before any call has been made, a plan's estimated cost is multiplied by this, to be safe.
pub const GUESS_MARGIN: f64 = 1.5;
const GUESSED_OUTPUT_TOKENS: u32 = 1000;
/// The safety factor for one shard's estimated cost, once replies of its model have been seen.
const SHARD_MARGIN: f64 = 1.2;

/// `plain` is its usage with no cache.
fn unit_cost(run: &Run, unit: UnitId, plain: Usage, is_cached: bool) -> f64 {
    let (cell, bytes) = (run.plan.cell(unit), run.plan.prompt_bytes(unit).max(1));
    let is_cached = is_cached && cell.history.is_cacheable() && !cell.model.batch;
    let cached = if is_cached {
        (plain.input * u64::from(run.plan.entry(unit).shared_bytes) / bytes).min(plain.input)
    } else {
        0
    };
    let cache_write = if is_cached { plain.input - cached } else { 0 };
    cell.model
        .cost(&cell.model.as_asked(Usage { cached, cache_write, ..plain }), cell.model.batch)
        .unwrap_or(0.0)
}

/// Of the units that are yet to run, before any call.
pub fn rough_cost(run: &Run) -> f64 {
    let cost = |unit| {
        let output = (run.plan.cell(unit).model.max_tokens() / 8).min(GUESSED_OUTPUT_TOKENS).into();
        unit_cost(
            run,
            unit,
            Usage {
                input: tokens::in_bytes(run.plan.prompt_bytes(unit)),
                output,
                ..Usage::default()
            },
            true,
        )
    };
    run.plan
        .units
        .indices()
        .filter(|unit| matches!(run.queue.state(*unit), UnitState::Fresh | UnitState::Held))
        .map(cost)
        .sum()
}

/// Whether the budget covers a new shard besides the rest of those that are open. A shard runs
/// shortest first, so half of one is no fair sample.
pub fn covers_another(view: View, run: &Run, lane: LaneId, new: &Shard) -> bool {
    let Some(budget) = run.plan.spec.grid.budget_usd else { return true };
    let (first, model) = (new.next, &run.plan.cell(new.next).model);
    if model.price.is_none() {
        return true;
    }
    let rest = |(lane, shard): (LaneId, &Shard)| -> f64 {
        let route = run.routes[run.plan.lanes[lane].target];
        let cost = |unit| {
            let plain = view.limiter.estimate(
                route,
                run.plan.prompt_bytes(unit),
                run.plan.cell(unit).model.max_tokens(),
            );
            unit_cost(run, unit, plain, !view.limiter.shows_no_cache(route))
        };
        shard.units_left().filter(|unit| run.queue.state(*unit) == UnitState::Fresh).map(cost).sum()
    };
    let goes_on = |shard: &&Shard| {
        shard.units_left().next().is_some() && view.can_call(run, shard.target(&run.plan))
    };
    let lanes = run.queue.lanes.iter_enumerated().filter(|(_, lane)| lane.has_fresh());
    let open =
        Vec::from_iter(lanes.flat_map(|(id, lane)| {
            lane.open.values().filter(goes_on).map(move |shard| (id, shard))
        }));
    let is_alone = open.is_empty() && view.leases.load(Holder::Run(run.id)).total() == 0;
    if is_alone || (open.is_empty() && new.units_left().nth(1).is_none()) {
        return true;
    }
    let leased = view.leases.load(Holder::Run(run.id));
    let unreserved = f64::from(leased.of(Phase::Preparing) + leased.of(Phase::Asking));
    let likely = open.into_iter().chain([(lane, new)]).map(rest).sum::<f64>()
        + unreserved * rest((lane, new)) / new.units_left().count().max(1) as f64;
    let longest = new.units_left().map(|unit| run.plan.prompt_bytes(unit)).max().unwrap_or(0);
    let last_call =
        worst_cost(model, longest, run.plan.cell(first).model.max_tokens(), model.batch);
    run.ledger.spent() + run.ledger.in_flight() + SHARD_MARGIN * likely + last_call <= budget
}
