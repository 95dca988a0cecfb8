//! One limiter for the whole fleet and all its runs. Time is passed in.
//!
//! A call passes two gates, its endpoint's and its model's. Stated limits apply to either; what
//! replies teach applies to the model, since that is how providers keep their books.

mod pace;
mod refusals;
#[cfg(test)]
mod tests;
mod tokens;
mod window;

use std::collections::{BTreeMap, BTreeSet};

use evalsweep_core::{
    Failure, FailureKind, Limit, Usage,
    provider::{ObservedLimits, Provider},
};

use self::{pace::Pace, refusals::Refusals, tokens::Estimator, window::Window};
use crate::Time;

/// Before a model has replied, its prompts may have this many times fewer tokens than estimated. A
/// call is refused as too large only beyond that.
const FIRST_GUESS_MARGIN: f64 = 1.25;

/// No hint is obeyed for longer than a daily quota lasts.
const LONGEST_WAIT: f64 = 86_400.0;

/// A provider that asks for a longer pause than this has a real limit. The user is told of the
/// pause, and a new submission tries a call at once.
pub const LONG_PAUSE: f64 = 10.0;

#[derive(Default)]
pub struct Limiter {
    gates: Vec<Gate>,
    by_scope: BTreeMap<String, usize>,
    /// Places in `gates` that no scope has.
    vacant: Vec<usize>,
}

/// A model's two gates.
#[derive(Debug, Clone, Copy)]
pub struct Route {
    endpoint: usize,
    model: usize,
    provider: &'static Provider,
    output_weight: u64,
}

impl Route {
    fn count(self, usage: &Usage, output_cap: u32) -> f64 {
        let usage = Usage { output: usage.output.saturating_mul(self.output_weight), ..*usage };
        (self.provider.counted_tokens)(&usage, output_cap.into()) as f64
    }
}

/// A call that wants to start.
#[derive(Debug, Clone, Copy, Default)]
pub struct CallSize {
    pub prompt_bytes: u64,
    /// How much of the prompt is thought to be in the provider's cache.
    pub cached_bytes: u64,
    pub output_cap: u32,
    pub timeout: f64,
}

/// A call in flight, to be handed to [`Limiter::finish`].
#[derive(Debug)]
pub struct Ticket {
    route: Route,
    size: CallSize,
    pub estimate: Usage,
    started: Time,
}

#[derive(Debug)]
pub enum Refusal {
    /// The call must wait until this time at least, or with `None` until another call ends.
    Wait(Option<Time>),
    NeverFits {
        tokens: f64,
        limit: f64,
    },
}

#[derive(Debug, Clone, Copy)]
pub enum CallEnding {
    Answered(Usage),
    /// With the provider's hint, in seconds.
    Throttled(Option<f64>),
    Overloaded,
    TimedOut,
    /// Says nothing about load.
    Failed,
}

impl CallEnding {
    pub fn of(failure: &Failure) -> Self {
        match failure.kind {
            FailureKind::Throttled => {
                Self::Throttled(failure.retry_after.map(|wait| wait.as_secs_f64()))
            }
            FailureKind::Overloaded => Self::Overloaded,
            FailureKind::TimedOut => Self::TimedOut,
            _ => Self::Failed,
        }
    }
}

/// One gate as it stands, for metrics.
pub struct GateReading {
    pub scope: String,
    pub in_flight: u32,
    pub concurrency: Option<u32>,
    pub requests_per_minute: Option<f64>,
    pub tokens_per_minute: Option<f64>,
    pub totals: GateTotals,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct GateTotals {
    pub requests: u64,
    pub tokens: u64,
    pub throttled: u64,
    pub waited_seconds: f64,
}

#[derive(Default)]
struct Gate {
    stated: Limit,
    observed: ObservedLimits,
    requests: Pace,
    tokens: Pace,
    output_tokens: Pace,
    paused_until: Time,
    in_flight: u32,
    totals: GateTotals,
    /// On a model's gate only.
    learner: Option<Learner>,
}

#[derive(Default)]
struct Learner {
    window: Window,
    refusals: Refusals,
    estimator: Estimator,
    /// What the latest call counted for: its tokens, and its output tokens.
    latest: (f64, f64),
    /// The limits that replies told of may have been raised since.
    needs_recheck: bool,
}

fn least<T: PartialOrd>(values: impl IntoIterator<Item = Option<T>>) -> Option<T> {
    values.into_iter().flatten().reduce(|a, b| if b < a { b } else { a })
}

impl Gate {
    fn retune(&mut self, now: Time) {
        let guessed =
            self.learner.as_ref().and_then(|learner| learner.refusals.requests_per_minute());
        let (stated, observed) = (&self.stated, &self.observed);
        self.requests.set(least([stated.requests_per_minute, observed.requests, guessed]), now);
        self.tokens.set(least([stated.tokens_per_minute, observed.tokens]), now);
        self.output_tokens.set(observed.output_tokens, now);
    }

    fn concurrency(&self) -> Option<u32> {
        least([self.stated.concurrency, self.learner.as_ref().map(|learner| learner.window.size())])
    }

    fn free_slots(&self) -> u32 {
        self.concurrency().map_or(u32::MAX, |most| most.saturating_sub(self.in_flight))
    }

    fn free_at(&self) -> Time {
        let paces = [&self.requests, &self.tokens, &self.output_tokens];
        paces.into_iter().map(Pace::free_at).fold(self.paused_until, f64::max)
    }
}

impl Limiter {
    pub fn route(&mut self, model_id: &str) -> Route {
        let endpoint = model_id.split_once('/').map_or("", |(endpoint, _)| endpoint);
        let (endpoint_gate, model) = (self.gate(endpoint), self.gate(model_id));
        self.gates[model].learner.get_or_insert_default();
        // An application profile's name does not tell its model.
        let may_be_claude =
            ["claude", "application-inference-profile"].iter().any(|it| model_id.contains(it));
        let provider = Provider::of(endpoint);
        let output_weight = if may_be_claude { provider.claude_output_weight } else { 1 };
        Route { endpoint: endpoint_gate, model, provider, output_weight }
    }

    fn gate(&mut self, scope: &str) -> usize {
        *self.by_scope.entry(scope.to_owned()).or_insert_with(|| {
            self.vacant.pop().unwrap_or_else(|| {
                self.gates.push(Gate::default());
                self.gates.len() - 1
            })
        })
    }

    /// Forgets every other scope that has no call in flight. Its routes must not be used again.
    pub fn retain(&mut self, scopes: &BTreeSet<&str>) {
        let is_unused = |scope: &String, gate: &mut usize| {
            !scopes.contains(&**scope) && self.gates[*gate].in_flight == 0
        };
        for (_, gate) in Vec::from_iter(self.by_scope.extract_if(.., is_unused)) {
            self.gates[gate] = Gate::default();
            self.vacant.push(gate);
        }
    }

    fn gates(&self, route: Route) -> [&Gate; 2] {
        [&self.gates[route.endpoint], &self.gates[route.model]]
    }

    fn learner(&mut self, route: Route) -> &mut Learner {
        self.gates[route.model].learner.get_or_insert_default()
    }

    /// Replaces all stated limits. Where several name one scope, the strictest holds.
    pub fn state<'a>(&mut self, limits: impl IntoIterator<Item = &'a Limit>, now: Time) {
        self.gates.iter_mut().for_each(|gate| gate.stated = Limit::default());
        for limit in limits {
            let index = self.gate(&limit.scope);
            let stated = &mut self.gates[index].stated;
            stated.requests_per_minute =
                least([stated.requests_per_minute, limit.requests_per_minute]);
            stated.tokens_per_minute = least([stated.tokens_per_minute, limit.tokens_per_minute]);
            stated.concurrency = least([stated.concurrency, limit.concurrency]);
        }
        self.gates.iter_mut().for_each(|gate| gate.retune(now));
    }

    /// Lets windows grow back where a pause has ended.
    pub fn tick(&mut self, now: Time) {
        for gate in self.gates.iter_mut().filter(|gate| gate.paused_until <= now) {
            gate.learner.iter_mut().for_each(|it| it.window.recover(gate.in_flight, now));
        }
    }

    /// Lets one call through to learn the provider's limits anew, since the user may have had them
    /// raised.
    pub fn recheck(&mut self, route: Route, now: Time) {
        self.learner(route).needs_recheck = true;
        for gate in [route.endpoint, route.model] {
            let gate = &mut self.gates[gate];
            if gate.paused_until > now + LONG_PAUSE {
                gate.paused_until = now;
            }
        }
    }

    pub fn in_flight(&self, route: Route) -> u32 {
        self.gates[route.model].in_flight
    }

    /// About how many calls like the model's latest could start now.
    pub fn room(&self, route: Route, now: Time) -> u32 {
        let (tokens, output) =
            self.gates[route.model].learner.as_ref().map_or((0.0, 0.0), |l| l.latest);
        let room = |gate: &Gate| match gate.paused_until > now {
            true => 0,
            false => (gate.free_slots().min(gate.requests.room(1.0, now)))
                .min(gate.tokens.room(tokens, now).min(gate.output_tokens.room(output, now))),
        };
        self.gates(route).map(room).into_iter().min().unwrap_or(0)
    }

    /// When the model's paces and pauses next let a call start.
    pub fn free_at(&self, route: Route) -> Time {
        self.gates(route).map(Gate::free_at).into_iter().fold(0.0, f64::max)
    }

    pub fn has_answered(&self, route: Route) -> bool {
        self.gates[route.model].learner.as_ref().is_some_and(|l| l.estimator.has_learned())
    }

    pub fn shows_no_cache(&self, route: Route) -> bool {
        self.gates[route.model].learner.as_ref().is_some_and(|it| it.estimator.shows_no_cache())
    }

    pub fn estimate(&self, route: Route, prompt_bytes: u64, output_cap: u32) -> Usage {
        let learner = self.gates[route.model].learner.as_ref();
        learner.map(|it| it.estimator.estimate(prompt_bytes, 0, output_cap)).unwrap_or_default()
    }

    /// A server says that it has room for so many calls.
    pub fn make_room(&mut self, route: Route, calls: u32) {
        let in_flight = self.in_flight(route);
        self.learner(route).window.open_to(in_flight.saturating_add(calls));
    }

    pub fn start(&mut self, route: Route, size: CallSize, now: Time) -> Result<Ticket, Refusal> {
        let estimator = &self.learner(route).estimator;
        let estimate = estimator.estimate(size.prompt_bytes, size.cached_bytes, size.output_cap);
        let margin = if estimator.has_learned() { 1.0 } else { FIRST_GUESS_MARGIN };
        let tokens = route.count(&estimate, size.output_cap);
        let needs_recheck = self.learner(route).needs_recheck;
        let limit = |gate: &Gate| {
            if needs_recheck { gate.stated.tokens_per_minute } else { gate.tokens.per_minute() }
        };
        let limit = least(self.gates(route).map(limit));
        if let Some(limit) = limit.filter(|limit| tokens / margin > *limit) {
            return Err(Refusal::NeverFits { tokens, limit });
        }
        if self.gates(route).iter().any(|gate| gate.free_slots() == 0) {
            return Err(Refusal::Wait(None));
        }
        if self.free_at(route) > now {
            return Err(Refusal::Wait(Some(self.free_at(route))));
        }
        self.learner(route).latest = (tokens, estimate.output as f64);
        for gate in [route.endpoint, route.model] {
            let gate = &mut self.gates[gate];
            gate.requests.take(1.0, now);
            gate.tokens.take(tokens, now);
            gate.output_tokens.take(estimate.output as f64, now);
        }
        Ok(Ticket { size, estimate, ..self.enter(route, now) })
    }

    /// Notes how long a call waited to start.
    pub fn waited(&mut self, route: Route, seconds: f64) {
        self.gates[route.model].totals.waited_seconds += seconds;
    }

    /// Counts a call in flight that an earlier coordinator allowed.
    pub fn adopt(&mut self, route: Route, now: Time) -> Ticket {
        self.learner(route).window.widen();
        self.enter(route, now)
    }

    fn enter(&mut self, route: Route, now: Time) -> Ticket {
        for gate in [route.endpoint, route.model] {
            self.gates[gate].in_flight += 1;
            self.gates[gate].totals.requests += 1;
        }
        Ticket { route, size: CallSize::default(), estimate: Usage::default(), started: now }
    }

    pub fn finish(&mut self, ticket: Ticket, ending: CallEnding, seen: ObservedLimits, now: Time) {
        let Ticket { route, size, estimate, .. } = ticket;
        for gate in [route.endpoint, route.model] {
            let gate = &mut self.gates[gate];
            gate.in_flight -= 1;
            if let CallEnding::Answered(usage) = &ending {
                let count = |usage| route.count(usage, size.output_cap);
                gate.tokens.take(count(usage) - count(&estimate), now);
                gate.output_tokens.take(usage.output as f64 - estimate.output as f64, now);
                gate.totals.tokens = gate.totals.tokens.saturating_add(count(usage) as u64);
            }
        }
        self.learn(&ticket, ending, now);
        let has_told = seen != ObservedLimits::default();
        self.learner(route).needs_recheck &= !has_told;
        let gate = &mut self.gates[route.model];
        if has_told {
            gate.observed = seen;
        }
        gate.retune(now);
    }

    fn learn(&mut self, ticket: &Ticket, ending: CallEnding, now: Time) {
        let Ticket { route, size, started, .. } = *ticket;
        let in_flight = self.gates[route.model].in_flight;
        let learner = self.learner(route);
        match ending {
            CallEnding::Answered(usage) => {
                learner.estimator.learn(size.prompt_bytes, size.cached_bytes, &usage);
                learner.refusals.accepted(started, now);
                // A self-hosted server queues without bound: slow replies are its only complaint.
                let queued = size.timeout > 0.0 && now - started > size.timeout / 2.0;
                if queued && !route.provider.hosted {
                    learner.window.crowded(in_flight, started, now);
                } else if !learner.refusals.is_stale(started) {
                    learner.window.answered(in_flight, now);
                }
            }
            CallEnding::Throttled(hint) => {
                let mut pause = hint.unwrap_or(0.0);
                // Its worker waits before it asks again.
                if learner.refusals.is_lone() && pause <= LONG_PAUSE {
                    self.gates[route.model].totals.throttled += 1;
                    return;
                }
                if !learner.refusals.is_stale(started) {
                    let backoff = learner.refusals.refused(now);
                    pause = hint.unwrap_or(backoff);
                    learner.window.probe();
                }
                self.pause(route, now + pause.min(LONGEST_WAIT));
            }
            CallEnding::Overloaded => learner.window.crowded(in_flight, started, now),
            CallEnding::TimedOut => learner.window.timed_out(started, now),
            CallEnding::Failed => learner.window.answered(in_flight, now),
        }
    }

    /// An endpoint's other models pause too only where a grid says that they share a rate.
    fn pause(&mut self, route: Route, until: Time) {
        let stated = &self.gates[route.endpoint].stated;
        let shared = stated.requests_per_minute.or(stated.tokens_per_minute).is_some();
        for gate in [Some(route.model), shared.then_some(route.endpoint)].into_iter().flatten() {
            let gate = &mut self.gates[gate];
            gate.paused_until = gate.paused_until.max(until);
            gate.totals.throttled += 1;
        }
    }

    pub fn readings(&self) -> impl Iterator<Item = GateReading> {
        self.by_scope.iter().map(|(scope, gate)| {
            let gate = &self.gates[*gate];
            GateReading {
                scope: scope.clone(),
                in_flight: gate.in_flight,
                concurrency: gate.concurrency(),
                requests_per_minute: gate.requests.per_minute(),
                tokens_per_minute: gate.tokens.per_minute(),
                totals: gate.totals,
            }
        })
    }
}
