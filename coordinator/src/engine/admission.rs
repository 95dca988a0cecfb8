//! Which call may be made: not stored, not being bought, within the budget and within the limits.

use std::collections::VecDeque;

use bytes::Bytes;
use evalsweep_grid::{Digest, Role};
use evalsweep_proto::v1::{Ask, Deny, Grant, Permit, order};

use super::{Engine, LeaseId, StoredReply, WorkerId, fleet::Call, run::Run};
use crate::{
    RunId, Time,
    ledger::{Affordable, worst_cost},
    limiter::{Demand, Refusal, Ticket},
};

/// How long a unit waits for a slot on its own worker before a free one takes it over.
const TAKEOVER_SECONDS: f64 = 1.0;

#[derive(Clone, Copy)]
pub struct Waiting {
    pub lease: LeaseId,
    pub key: Digest,
    pub target: usize,
    pub prompt_bytes: u64,
    ask: u64,
    cached_bytes: u64,
    batched: bool,
    since: Time,
}

enum Turn {
    /// Granted, or otherwise no longer waiting.
    Settled,
    Held,
    /// Until calls in flight are paid. Cheaper calls must not slip past for ever.
    HeldByBudget,
}

/// How far a pass has come through one run's queue.
struct Scan {
    run: RunId,
    at: usize,
    budget_is_taken: bool,
}

impl Engine {
    pub(super) fn ask(&mut self, worker: WorkerId, ask: Ask, now: Time) {
        // The worker has been sent a recall for any other lease.
        let Some(lease) = self.live_lease(worker, ask.lease) else { return };
        let held = &self.leases[&lease];
        let Some(run) = self.runs.get_mut(&held.run) else { return };
        let role = Role::from(ask.role);
        let target = run.plan.target(run.plan.split(held.unit).0, &role);
        let (Some(target), Some(key)) = (target, Digest::from_bytes(&ask.key)) else {
            let deny =
                Deny { ask: ask.ask, reason: format!("the grid has no {role}"), too_long: false };
            return self.out.order(self.fleet.session(worker), order::Kind::Deny(deny));
        };
        let cached_bytes = if role == Role::Tested { held.cache.cached_bytes.into() } else { 0 };
        let batched = run.model(target).batch && !ask.live;
        let (prompt_bytes, ask) = (ask.prompt_bytes, ask.ask);
        // Calls that would hit a cache go before those that can wait at no cost.
        let at = match cached_bytes {
            0 => run.waiting.len(),
            _ => run.waiting.iter().take_while(|earlier| earlier.cached_bytes > 0).count(),
        };
        let waiting =
            Waiting { lease, key, target, prompt_bytes, ask, cached_bytes, batched, since: now };
        run.waiting.insert(at, waiting);
        self.shift(lease, 1, 0);
    }

    /// Runs take turns, one call at a time, starting with the one that was served longest ago.
    pub(super) fn admit_waiting(&mut self, now: Time) {
        let mut runs: Vec<&Run> =
            self.runs.values().filter(|run| !run.waiting.is_empty()).collect();
        runs.sort_by_key(|run| run.turn);
        let scan = |run: &Run| Scan { run: run.id, at: 0, budget_is_taken: false };
        let mut scans: VecDeque<Scan> = runs.into_iter().map(scan).collect();
        while let Some(mut scan) = scans.pop_front() {
            let Some(&waiting) = self.runs[&scan.run].waiting.get(scan.at) else { continue };
            match self.admit(&scan, waiting, now) {
                Turn::Settled => scans.push_back(scan),
                held => {
                    scan.budget_is_taken |= matches!(held, Turn::HeldByBudget);
                    scan.at += 1;
                    scans.push_front(scan);
                }
            }
        }
    }

    fn admit(&mut self, scan: &Scan, waiting: Waiting, now: Time) -> Turn {
        let Waiting { lease, key, target, ask, .. } = waiting;
        let (run, held) = (&self.runs[&scan.run], &self.leases[&lease]);
        let Some(worker) = self.fleet.get(held.worker) else { return Turn::Held };
        let Some(session) = worker.session else { return Turn::Held };
        let model = run.model(target);
        let worst = worst_cost(model, waiting.prompt_bytes, waiting.batched);

        if run.calls.contains(&key) {
            self.out.replays.push(StoredReply { session, ask, run: scan.run, key });
            self.stop_waiting(scan, lease, 0);
        } else if let Some(deny) = run.denials.get(&key) {
            self.out.order(Some(session), order::Kind::Deny(Deny { ask, ..deny.clone() }));
            self.stop_waiting(scan, lease, 0);
        } else if run.claims.contains_key(&key) {
            self.park(waiting);
        } else if !worker.serves(model, now) {
            self.requeue(lease, Some(target));
        } else {
            match run.ledger.affordable(run.plan.spec.grid.budget_usd, worst) {
                Affordable::Never => self.stop_for_budget(lease),
                Affordable::Later => return Turn::HeldByBudget,
                Affordable::Now if scan.budget_is_taken && worst > 0.0 => {
                    return Turn::HeldByBudget;
                }
                Affordable::Now if waiting.batched => self.gather(waiting, worst, now),
                Affordable::Now if worker.can_start_call(model) => {
                    return self.start_call(scan, waiting, worst, now);
                }
                Affordable::Now => return self.wait_for_slot(waiting, now),
            }
        }
        Turn::Settled
    }

    fn stop_waiting(&mut self, scan: &Scan, lease: LeaseId, calls: i32) {
        self.runs.get_mut(&scan.run).map(|run| run.waiting.remove(scan.at));
        self.shift(lease, -1, calls);
    }

    pub(super) fn park(&mut self, waiting: Waiting) {
        if let Some(held) = self.recall(waiting.lease)
            && let Some(run) = self.runs.get_mut(&held.run)
        {
            run.park(waiting.key, held.unit, waiting.target);
        }
    }

    /// The unit stays undone until the run is submitted again.
    fn stop_for_budget(&mut self, lease: LeaseId) {
        if let Some(held) = self.recall(lease)
            && let Some(run) = self.runs.get_mut(&held.run)
        {
            run.lanes[run.plan.split(held.unit).0].out_of_budget = true;
        }
    }

    fn wait_for_slot(&mut self, waiting: Waiting, now: Time) -> Turn {
        let held = &self.leases[&waiting.lease];
        let idle = held.calls == 0 && now - waiting.since > TAKEOVER_SECONDS;
        if !(idle && self.has_free_worker(&self.runs[&held.run], held.unit, waiting.target, now)) {
            return Turn::Held;
        }
        self.requeue(waiting.lease, Some(waiting.target));
        Turn::Settled
    }

    fn start_call(&mut self, scan: &Scan, waiting: Waiting, worst: f64, now: Time) -> Turn {
        let run = &self.runs[&scan.run];
        let (model, worker) = (run.model(waiting.target), self.leases[&waiting.lease].worker);
        let demand = Demand {
            prompt_bytes: waiting.prompt_bytes,
            cached_bytes: waiting.cached_bytes,
            output_cap: model.max_tokens(),
            timeout: run.plan.spec.grid.timeout_seconds,
        };
        match self.limiter.start(run.routes[waiting.target], demand, now) {
            Ok(ticket) => {
                self.stop_waiting(scan, waiting.lease, 1);
                self.grant(scan.run, waiting, ticket, worst, now);
            }
            Err(Refusal::Wait(until)) => {
                self.wake_at = until.map_or(self.wake_at, |until| until.min(self.wake_at));
                return Turn::Held;
            }
            Err(Refusal::NeverFits { tokens, limit }) => {
                let reason = format!(
                    "the request counts about {tokens:.0} tokens, more than the limit of {limit:.0} \
                     tokens a minute for {}; raise the limit, or shorten the prompt or `max_tokens`",
                    model.id
                );
                let deny = Deny { ask: waiting.ask, reason, too_long: false };
                self.out.order(self.fleet.session(worker), order::Kind::Deny(deny));
                self.stop_waiting(scan, waiting.lease, 0);
            }
        }
        Turn::Settled
    }

    fn grant(&mut self, id: RunId, waiting: Waiting, ticket: Ticket, worst: f64, now: Time) {
        let (turn, worker) = (self.next_number(), self.leases[&waiting.lease].worker);
        let Some(run) = self.runs.get_mut(&id) else { return };
        let target = &run.plan.targets[waiting.target];
        let permit = Permit {
            run: id,
            key: Bytes::copy_from_slice(&waiting.key.0),
            role: target.role.to_string(),
            model_id: target.model.id.clone(),
            model_name: target.model.name.clone(),
            reserved_usd: worst,
            expected_usd: target
                .model
                .cost(&ticket.estimate, false)
                .map_or(0.0, |usd| usd.min(worst)),
        };
        self.limiter.waited(run.routes[waiting.target], now - waiting.since);
        run.turn = turn;
        run.ledger.open(&permit);
        run.claim(waiting.key);
        let grant = Grant { ask: waiting.ask, permit: Some(permit.clone()) };
        self.out.order(self.fleet.session(worker), order::Kind::Grant(grant));
        let call = Call { permit, ticket, lease: Some(waiting.lease) };
        self.fleet.update(worker, |worker| worker.calls.insert((id, waiting.key), call));
    }
}
