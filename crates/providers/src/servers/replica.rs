//! One self-hosted server, and what was last known of its health.

use evalsweep_core::{Failure, FailureKind, Recovery, identity};
use parking_lot::{Mutex, MutexGuard};

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use super::{
    crowding::{Room, Suspects, WHOLE},
    probe::{self, Inventory, Served},
    window,
};
use crate::{
    Attempt, Response, classify,
    http::Remote,
    wire::{self, Dialect, Software, WireCall},
};

/// A server at full load may be slow to answer a probe, so one silence is not yet death.
const SILENCES_ALLOWED: u32 = 2;

/// A server's queue may grow as long as its running requests are many, and at least this long.
const LEAST_QUEUE: u32 = 64;
const MOST_IN_FLIGHT: u32 = 1024;

pub type Health = Result<Arc<Inventory>, Failure>;

pub struct Replica {
    /// Its number in this process, from 1.
    pub id: u64,
    /// Each call in flight holds a clone.
    calls: Arc<()>,
    pub remote: Remote,
    ollama_slots: u32,
    state: Mutex<State>,
    probing: tokio::sync::Mutex<()>,
    room: Room,
    answers: AtomicU64,
}

#[derive(Default)]
struct State {
    /// `None` until the first probe.
    health: Option<Health>,
    probes: u64,
    silences: u32,
    /// The weights that we started it with, by name.
    declared: HashMap<String, String>,
    /// Its cache's counters when they were first read.
    first_cache_use: Option<(f64, f64)>,
}

impl Replica {
    pub fn new(remote: Remote, ollama_slots: u32) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        Self {
            id,
            calls: Arc::default(),
            remote,
            ollama_slots,
            state: Mutex::default(),
            probing: Default::default(),
            room: Room::new(),
            answers: AtomicU64::new(0),
        }
    }

    pub fn in_flight(&self) -> u32 {
        Arc::strong_count(&self.calls) as u32 - 1
    }

    pub fn has_answered(&self) -> bool {
        self.answers.load(Relaxed) > 0
    }

    pub fn declare(&self, name: &str, weights: String) {
        self.state().declared.insert(name.to_owned(), weights);
    }

    pub fn weights(&self, served: &Served) -> Option<String> {
        self.state().declared.get(&served.id).or(served.weights.as_ref()).cloned()
    }

    /// How many calls it should have in flight: those that it runs, and a queue of a bounded length.
    pub fn queue_room(&self, inventory: &Inventory) -> Option<u32> {
        let (running, waiting) = inventory.metrics.queue?;
        let room =
            self.in_flight().saturating_add(running.max(LEAST_QUEUE)).saturating_sub(waiting);
        Some(room.clamp(8, MOST_IN_FLIGHT).next_multiple_of(8))
    }

    /// Hits and queries since its counters were first read, or since it restarted.
    pub fn cache_use(&self, inventory: &Inventory) -> (f64, f64) {
        let (now, mut state) = (inventory.metrics.cache_use, self.state());
        let first = state.first_cache_use.get_or_insert(now);
        if now.1 < first.1 {
            *first = (0.0, 0.0);
        }
        (now.0 - first.0, now.1 - first.1)
    }

    pub fn health(&self) -> Option<Health> {
        self.state().health.clone()
    }

    /// Probes the server. The many calls that fail together when it dies share a probe.
    pub async fn refresh(&self) -> Health {
        let asked_at = self.state().probes;
        let _turn = self.probing.lock().await;
        let known = self.health();
        // Only a probe that began after this was asked for is recent enough.
        if let Some(health) = known.as_ref().filter(|_| self.state().probes > asked_at) {
            return health.clone();
        }
        self.state().probes += 1;
        let known = known.and_then(Result::ok);
        let found = probe::probe(&self.remote, known.clone(), self.ollama_slots).await;
        let mut state = self.state();
        let silent = found.as_ref().is_err_and(|error| error.kind == FailureKind::TimedOut);
        state.silences = if silent { state.silences.saturating_add(1) } else { 0 };
        let health = match known {
            Some(known) if silent && state.silences <= SILENCES_ALLOWED => Ok(known),
            _ => found.map_err(|error| self.remote.explain(error)),
        };
        state.health.insert(health).clone()
    }

    /// `suspects` is set where the server is started again whenever it dies.
    pub(super) async fn call(
        &self,
        (inventory, served, rank): (&Inventory, &Served, u32),
        attempt: Attempt<'_>,
        suspects: Option<&Suspects>,
    ) -> Response {
        let _in_flight = Arc::clone(&self.calls);
        let window = served.window.or(attempt.model.window);
        let call = WireCall {
            name: &served.wire_name,
            max_tokens: window::fitted_cap(attempt, window),
            window,
            rank: Some(rank).filter(|_| inventory.metrics.engines > 1),
            software: inventory.software,
            ..WireCall::of(attempt)
        };
        let mut least_share = suspects.map_or(1, |it| it.share(attempt));
        loop {
            let share = self.room.share(&call).max(least_share);
            let _place = self.room.take(share).await;
            if let Some(Err(down)) = self.health() {
                return Err(Failure::new(FailureKind::ReplicaDown, down.message)).into();
            }
            let mut response = self.send(inventory, served, call, attempt).await;
            let Err(error) = &mut response.result else {
                self.answers.fetch_add(1, Relaxed);
                return response;
            };
            if classify::is_crowded_out(error) && share < WHOLE {
                self.room.note_overflow();
                least_share = if share == 1 { 2 } else { WHOLE };
                continue;
            } else if classify::is_crowded_out(error) {
                // llama.cpp has other words for a prompt that is too long, so others are calling it too.
                let is_llama = matches!(inventory.software, Software::LlamaCpp { .. });
                error.kind = if is_llama { FailureKind::NoCapacity } else { FailureKind::TooLong };
            } else if self.is_down_after(error).await {
                error.kind = FailureKind::ReplicaDown;
                if suspects.is_some_and(|it| it.note_death(attempt)) {
                    *error = Failure::other(format!(
                        "this prompt kills its server, even alone: {error}"
                    ));
                }
            } else if error.is_too_long() && inventory.dialect == Dialect::Ollama {
                error.message.push_str(" (the model's `window` sets Ollama's context length)");
            }
            return response;
        }
    }

    async fn send(
        &self,
        inventory: &Inventory,
        served: &Served,
        call: WireCall<'_>,
        attempt: Attempt<'_>,
    ) -> Response {
        let format =
            wire::Format::of(inventory.dialect, attempt.model, attempt.request.is_embedding());
        let mut response = wire::exchange(&self.remote, format, call, attempt.timeout).await;
        // Some servers refuse a prompt that fits if the cap does not fit beside it. Without one they
        // write no more than there is room for, which is then less than the cap.
        let is_our_cap =
            attempt.model.settings.max_tokens.is_none() && attempt.request.max_tokens().is_none();
        if (is_our_cap || call.window.is_some())
            && inventory.dialect != Dialect::Ollama
            && response.result.as_ref().is_err_and(|it| it.kind == FailureKind::TooLong)
            && may_fit(&call)
        {
            response = wire::exchange(
                &self.remote,
                format,
                WireCall { is_uncapped: true, ..call },
                attempt.timeout,
            )
            .await;
        }
        response.result = response.result.and_then(|mut reply| {
            reply.served_model = self
                .weights(served)
                .map_or(reply.served_model, |it| identity::without_fingerprints(&it).into());
            window::check(reply, &call)
        });
        response
    }

    /// Tells a server that died from a call that failed.
    async fn is_down_after(&self, error: &Failure) -> bool {
        if error.kind == FailureKind::Unreachable {
            self.state().health = Some(Err(error.clone()));
            return true;
        }
        matches!(error.recovery(), Recovery::Retry(_)) && self.refresh().await.is_err()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

/// Even if its text were as thrifty of tokens as any is.
fn may_fit(call: &WireCall<'_>) -> bool {
    let least_tokens = evalsweep_core::tokens::in_bytes(call.request.bytes()) / 2;
    call.window.is_none_or(|window| least_tokens < window.into()) && !call.request.is_embedding()
}
