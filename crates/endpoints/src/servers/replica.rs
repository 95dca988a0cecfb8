//! One self-hosted server, and what was last known of its health.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::probe::{self, Inventory, Served};
use crate::{
    Attempt, ErrorKind, ProviderError, Recovery, Response,
    http::Remote,
    wire::{self, Call, Dialect},
};

/// A server at full load may be slow to answer a probe, so one silence is not yet death.
const SILENCES_ALLOWED: u32 = 2;

pub(super) type Health = Result<Arc<Inventory>, ProviderError>;

pub(super) struct Replica {
    pub remote: Remote,
    ollama_slots: u32,
    state: Mutex<State>,
    probing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// `None` until the first probe.
    health: Option<Health>,
    probes: u64,
    silences: u32,
}

impl Replica {
    pub fn new(remote: Remote, ollama_slots: u32) -> Self {
        Self { remote, ollama_slots, state: Mutex::default(), probing: Default::default() }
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
        let silent = found.as_ref().is_err_and(|error| error.kind == ErrorKind::TimedOut);
        state.silences = if silent { state.silences.saturating_add(1) } else { 0 };
        let health = match known {
            Some(known) if silent && state.silences <= SILENCES_ALLOWED => Ok(known),
            _ => found.map_err(|error| self.remote.explain(error)),
        };
        state.health.insert(health).clone()
    }

    pub async fn call(
        &self,
        inventory: &Inventory,
        served: &Served,
        attempt: Attempt<'_>,
    ) -> Response {
        let mut call = Call { name: &served.id, ..Call::of(attempt) };
        let window = attempt.model.window.or(served.window);
        call.window = served.window.or(attempt.model.window);
        if let (Some(used), Some(window)) = (attempt.request.prompt_tokens, window) {
            call.max_tokens = call.max_tokens.min(window.saturating_sub(used).max(1));
        } else if let (None, Some(window)) = (attempt.model.settings.max_tokens, served.window) {
            // Servers refuse a cap above their window; a default one must leave room for the prompt.
            call.max_tokens = call.max_tokens.min(window / 2);
        }
        let format = wire::Format::of(inventory.dialect, attempt.model, &attempt.request.want);
        let mut response = wire::exchange(&self.remote, format, call, attempt.timeout).await;
        if let Err(error) = &mut response.result {
            if self.is_down_after(error).await {
                error.kind = ErrorKind::ReplicaDown;
            } else if error.kind == ErrorKind::TooLong && inventory.dialect == Dialect::Ollama {
                error.message.push_str(" (the model's `window` sets Ollama's context length)");
            }
        }
        response
    }

    /// Tells a server that died from a call that failed.
    async fn is_down_after(&self, error: &ProviderError) -> bool {
        if error.kind == ErrorKind::Unreachable {
            self.state().health = Some(Err(error.clone()));
            return true;
        }
        matches!(error.recovery(), Recovery::Retry(_)) && self.refresh().await.is_err()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
