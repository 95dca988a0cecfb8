//! How many calls one model may have in flight, found by trying.

use crate::Time;

const START: f64 = 4.0;
/// What a success adds once the server has shown its ceiling.
const CAUTIOUS_STEP: f64 = 0.05;
/// A ceiling that has been passed by this much, with no complaint, is gone.
const DISPROOF: f64 = 1.5;
const TIMEOUT_FACTOR: f64 = 0.7;
/// A refusal comes at once, so a call that has run this long after a pause was accepted.
const ACCEPTED_SECONDS: f64 = 0.5;

/// Doubles with each round of replies until the server struggles, and then grows slowly.
#[derive(Debug)]
pub struct Window {
    size: f64,
    /// Where doubling ends.
    ceiling: f64,
    /// Until then a complaint may still be on its way.
    ceiling_until: Time,
    shrunk_at: Time,
    /// After a pause: the size to return to, and when to take the next step there.
    recovery: Option<(f64, Time)>,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: START,
            ceiling: f64::INFINITY,
            ceiling_until: 0.0,
            shrunk_at: 0.0,
            recovery: None,
        }
    }
}

impl Window {
    pub fn size(&self) -> u32 {
        self.size as u32
    }

    pub fn answered(&mut self, in_flight: u32, now: Time) {
        // A window that is mostly unused has proved nothing about a larger one.
        if self.size < 2.0 * f64::from(in_flight) + START {
            self.size += if self.size < self.ceiling { 1.0 } else { CAUTIOUS_STEP };
        }
        if self.size >= self.ceiling + DISPROOF && now >= self.ceiling_until {
            self.ceiling = f64::INFINITY;
        }
    }

    /// For a call that an earlier coordinator had found room for.
    pub fn widen(&mut self) {
        self.size += 1.0;
    }

    /// For a server whose own queue says how much it can take. A complaint still counts.
    pub fn open_to(&mut self, size: u32) {
        if self.ceiling.is_infinite() && self.recovery.is_none() {
            self.size = self.size.max(size.into());
        }
    }

    /// The server turned a call away or queued it for long, so it is full with `in_flight`.
    pub fn crowded(&mut self, in_flight: u32, started: Time, now: Time) {
        self.size = self.size.min(f64::from(in_flight).max(START));
        self.set_ceiling(started, now);
    }

    /// Calls that started before the last cut say nothing about the new size.
    pub fn timed_out(&mut self, started: Time, now: Time) {
        if started >= self.shrunk_at {
            (self.size, self.shrunk_at) = ((self.size * TIMEOUT_FACTOR).max(1.0), now);
            self.set_ceiling(started, now);
        }
    }

    fn set_ceiling(&mut self, started: Time, now: Time) {
        (self.ceiling, self.recovery) = (self.size.max(START), None);
        self.ceiling_until = now + 2.0 * (now - started);
    }

    /// When a pause ends, one call finds out whether the limit has lifted.
    pub fn probe(&mut self) {
        let before = self.recovery.map_or(self.size, |(before, _)| before.max(self.size));
        (self.size, self.recovery) = (1.0, Some((before, 0.0)));
    }

    /// Outside a pause. Calls that are still in flight from before it hold up no new one.
    pub fn recover(&mut self, in_flight: u32, now: Time) {
        if let Some((before, due)) = self.recovery.filter(|(_, due)| now >= *due) {
            let next = if due == 0.0 { f64::from(in_flight) + 1.0 } else { 2.0 * self.size };
            self.size = self.size.max(next.min(before));
            self.recovery = (self.size < before).then_some((before, now + ACCEPTED_SECONDS));
        }
    }
}
