//! How many calls one model may have in flight, found by trying.

use crate::Time;

const START: f64 = 4.0;
/// What a success adds once the server has shown its ceiling.
const CAUTIOUS_STEP: f64 = 0.05;
const TIMEOUT_FACTOR: f64 = 0.7;

/// Doubles with each round of replies until the server struggles, and from then on grows slowly.
#[derive(Debug)]
pub struct Window {
    size: f64,
    /// Where doubling ends.
    ceiling: f64,
    shrunk_at: Time,
}

impl Default for Window {
    fn default() -> Self {
        Self { size: START, ceiling: f64::INFINITY, shrunk_at: 0.0 }
    }
}

impl Window {
    pub fn size(&self) -> u32 {
        self.size as u32
    }

    pub fn answered(&mut self, in_flight: u32) {
        // A window that is mostly unused has proved nothing about a larger one.
        if self.size < 2.0 * f64::from(in_flight) + START {
            self.size += if self.size < self.ceiling { 1.0 } else { CAUTIOUS_STEP };
        }
    }

    /// For a call that an earlier coordinator had found room for.
    pub fn widen(&mut self) {
        self.size += 1.0;
    }

    /// The server turned a call away or queued it for long, so it is full with `in_flight`.
    pub fn crowded(&mut self, in_flight: u32) {
        self.size = self.size.min(f64::from(in_flight).max(START));
        self.ceiling = self.size;
    }

    /// Calls that started before the last cut say nothing about the new size.
    pub fn timed_out(&mut self, started: Time, now: Time) {
        if started >= self.shrunk_at {
            self.size = (self.size * TIMEOUT_FACTOR).max(1.0);
            (self.ceiling, self.shrunk_at) = (self.size.max(START), now);
        }
    }

    /// After a pause, one call finds out whether the limit has lifted.
    pub fn probe(&mut self) {
        self.size = 1.0;
    }
}
