//! How many calls a server gets at once, where calls can harm each other: by overflowing a window
//! that they share, or by killing the server.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use evalsweep_core::{Digest, tokens};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Attempt, wire::WireCall};

/// The share of a server that a call has when it runs alone.
pub(super) const WHOLE: u32 = 4096;
/// By the deaths that a call has been present at. Running each of hundreds alone would take hours,
/// so they are first tried eight at a time.
const SUSPECTS_SHARES: [u32; 3] = [1, WHOLE / 8, WHOLE];

pub(super) struct Room {
    shares: Semaphore,
    has_overflowed: AtomicBool,
}

impl Room {
    pub fn new() -> Self {
        Self { shares: Semaphore::new(WHOLE as usize), has_overflowed: AtomicBool::new(false) }
    }

    /// From now on, a call has the share of the server that it may fill of the window.
    pub fn note_overflow(&self) {
        self.has_overflowed.store(true, Relaxed);
    }

    pub fn share(&self, call: &WireCall<'_>) -> u32 {
        if !self.has_overflowed.load(Relaxed) {
            return 1;
        }
        let most_tokens =
            tokens::in_bytes(call.request.bytes()) * 5 / 4 + u64::from(call.max_tokens);
        let whole = u64::from(WHOLE);
        call.window.map_or(whole, |window| {
            (most_tokens * whole / u64::from(window).max(1)).clamp(2, whole)
        }) as u32
    }

    pub async fn take(&self, share: u32) -> Option<SemaphorePermit<'_>> {
        self.shares.acquire_many(share).await.ok()
    }
}

/// The calls that were under way when a server died, with how often that was.
#[derive(Default)]
pub(super) struct Suspects(Mutex<HashMap<Digest, usize>>);

fn key(attempt: Attempt<'_>) -> Digest {
    attempt.request.key(attempt.model.identity())
}

impl Suspects {
    pub fn share(&self, attempt: Attempt<'_>) -> u32 {
        let deaths = self.0.lock();
        let own = (!deaths.is_empty()).then(|| deaths.get(&key(attempt))).flatten();
        SUSPECTS_SHARES[own.copied().unwrap_or(0)]
    }

    /// Returns whether the call was alone this time, and so is the cause.
    pub fn note_death(&self, attempt: Attempt<'_>) -> bool {
        let (mut deaths, key) = (self.0.lock(), key(attempt));
        let count = deaths.remove(&key).unwrap_or(0) + 1;
        deaths.extend((count < SUSPECTS_SHARES.len()).then_some((key, count)));
        count == SUSPECTS_SHARES.len()
    }
}
