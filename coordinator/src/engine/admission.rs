//! Decides what happens to each ask. A call is made only if its reply is not stored, nobody else is
//! buying it, the budget covers it, and the unit's worker can make it.

use evalsweep_core::{Digest, Failure, Model, Usage};
use evalsweep_proto::v1::Offer;

use super::{
    View,
    identities::key_aside,
    placement::Need,
    purchases::{Ask, CallState},
    queue::Origin,
    run::Run,
};
use crate::ledger::Affordable;

/// How long a unit waits for a slot on its own worker before a free one takes it over.
const TAKEOVER_SECONDS: f64 = 1.0;

const NO_RATE: &str = "it is served at a tier or speed whose price is unknown, so `budget_usd` cannot be \
    kept; add `fast_factor` or `unknown_tier_factor` to its `price`";

pub enum Decision {
    Replay(Digest),
    Deny(Failure),
    /// The unit was leased only to see whether stored replies finish it, and they do not.
    Unreplayable,
    /// Another unit is buying the same reply, so this one leaves its worker until that has ended.
    Park,
    /// This worker cannot make the call, or not soon, so the unit goes back to its queue.
    Move,
    /// The run must not call this model, for this reason.
    Refuse(String),
    Unaffordable,
    /// `Gather` adds the call to a provider batch, and `Call` makes it now. Each holds the most
    /// that the call can cost.
    Gather(f64),
    Call(f64),
    Wait,
    /// The call waits until calls in flight have been paid for. Later asks wait behind it, or
    /// cheaper calls could pass it for ever.
    WaitForBudget,
}

pub fn decide(view: View, run: &Run, ask: &Ask, budget_is_taken: bool) -> Decision {
    let Some(lease) = view.leases.get(ask.lease) else { return Decision::Wait };
    let Some(worker) = view.fleet.get(lease.worker).filter(|it| it.session().is_some()) else {
        return Decision::Wait;
    };
    let (target, stored) = (&run.plan.targets[ask.target], run.purchases.stored());
    let in_place = ask.program.is_some();
    // A line that is under way stays where it is, whatever has become of its other models.
    let is_fit = || match in_place {
        true => worker.serves(run.callee(ask.target), view.now),
        false => view.is_fit((lease.worker, worker), run, lease.unit, ask.target),
    };
    let aside = target.model.any_weights.then(|| key_aside(ask.key));
    match (
        run.purchases.state(ask.key),
        ask.fallback.into_iter().chain(aside).find(|key| stored.contains(key)),
    ) {
        (CallState::Stored, _) => return Decision::Replay(ask.key),
        (_, Some(fallback)) => return Decision::Replay(fallback),
        (CallState::Denied(failure), _) => return Decision::Deny(failure.clone()),
        // The model cannot be called, so only a call that comes after its answer is worth buying.
        _ if lease.origin == Origin::Replay && !ask.grades => {
            return Decision::Unreplayable;
        }
        (CallState::Buying, _) if in_place => return Decision::Wait,
        (CallState::Buying, _) => return Decision::Park,
        (CallState::Unbought, _) if run.is_paused(ask.target) || !is_fit() => {
            return Decision::Move;
        }
        (CallState::Unbought, _) => {}
    }
    let (model, has_budget) = (&target.model, run.plan.spec.grid.budget_usd.is_some());
    let offer = worker.offer(model);
    if offer.is_some_and(|it| !it.weights.is_empty())
        && let Some(reason) = view.fleet.several_identities(run.callee(ask.target))
    {
        return Decision::Refuse(reason);
    }
    if has_budget
        && model.price.is_none()
        && run.ledger.is_unmetered(&model.id)
        && !offer.is_some_and(|it| runs_on_own_machines(model, it))
    {
        return Decision::Refuse(
"it has no `price` and its replies state no cost, so `budget_usd` cannot be kept; give it a \
price, which for a server of your own is `price = { input = 0, output = 0 }`".into(),
);
    }
    let lacks_rate =
        || model.price.as_ref().is_some_and(|it| !it.covers(&model.as_asked(Usage::default())));
    if has_budget && (run.ledger.lacks_rate(&model.id) || lacks_rate()) {
        return Decision::Refuse(NO_RATE.into());
    }
    let is_unknown = model.price.is_none() && has_budget && !run.ledger.has_paid(&model.id);
    if is_unknown && view.limiter.in_flight(run.routes[ask.target]) > 0 && run.purchases.is_buying()
    {
        // A model with no price makes one call at a time until its first reply, which may state a
        // cost.
        return Decision::Wait;
    }
    let worst = run.ledger.worst_cost(model, ask.prompt_bytes, ask.output_cap, ask.batched);
    let is_idle = !in_place && lease.calls == 0 && view.now - ask.since > TAKEOVER_SECONDS;
    let can_move = || Need::of(run, lease.unit, Some(ask.target)).free_worker(view).is_some();
    let budget = run.plan.spec.grid.budget_usd;
    match run.ledger.affordable(budget, worst) {
        Affordable::Later
            if in_place
                && run.ledger.affordable(budget, worst + run.reserved_by_lines)
                    == Affordable::Never =>
        {
            Decision::Unaffordable
        }
        Affordable::Never => Decision::Unaffordable,
        Affordable::Later => Decision::WaitForBudget,
        Affordable::Now
            if budget_is_taken && worst > 0.0 && !(in_place && run.reserved_by_lines > 0.0) =>
        {
            Decision::WaitForBudget
        }
        Affordable::Now if ask.batched => Decision::Gather(worst),
        Affordable::Now if worker.can_start_call(&target.model, in_place) => Decision::Call(worst),
        Affordable::Now if is_idle && can_move() => Decision::Move,
        Affordable::Now => Decision::Wait,
    }
}

/// Any other server may be a gateway to a provider that sends a bill.
fn runs_on_own_machines(model: &Model, offer: &Offer) -> bool {
    let is_named_so = !model.provider().hosted && !model.provider().name.is_empty();
    is_named_so || !offer.weights.is_empty() || offer.capacity > 0
}
