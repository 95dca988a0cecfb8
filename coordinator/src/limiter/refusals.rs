//! What 429s teach about a limit that no header states.

use crate::Time;

const FIRST_PAUSE: f64 = 0.5;
const LONGEST_PAUSE: f64 = 60.0;
/// Refusals further apart than this have nothing to do with each other.
const MEMORY_SECONDS: f64 = 120.0;
const LEAST_EVIDENCE: u32 = 10;
/// A refusal after so many accepted calls may be a stray one. If it is not, the next comes at once.
const CALM_CALLS: u32 = 8;
const GROWTH_PER_SECOND: f64 = 0.02;

/// A provider's bucket is empty at each refusal, so the calls accepted between two of them, over
/// the time between, are its true rate.
#[derive(Debug, Default)]
pub struct Refusals {
    /// When the latest bout began.
    began: Time,
    /// The bout that the rate is being measured from, and the calls accepted since.
    evidence: (Time, u32),
    /// Bouts in a row with no call accepted between.
    streak: i32,
    /// Calls accepted since any was refused.
    calm: u32,
    /// Requests per second.
    guess: Option<f64>,
    /// The highest recent measure, and when it was taken. It keeps stray refusals from talking the
    /// guess down step by step.
    best: (f64, Time),
}

impl Refusals {
    pub fn requests_per_minute(&self) -> Option<f64> {
        self.guess.map(|rate| rate * 60.0)
    }

    /// Whether a call that started then was sent in ignorance of the latest refusal.
    pub fn is_stale(&self, started: Time) -> bool {
        started <= self.began
    }

    /// Notes a refusal, and tells whether it stands alone.
    pub fn is_lone(&mut self) -> bool {
        std::mem::take(&mut self.calm) >= CALM_CALLS
    }

    /// Starts a bout, and returns how long to pause if the provider does not say.
    pub fn refused(&mut self, now: Time) -> f64 {
        let (since, accepted) = self.evidence;
        if now - self.began > MEMORY_SECONDS {
            self.evidence = (now, 0);
        } else if accepted >= LEAST_EVIDENCE {
            self.evidence = (now, 0);
            let measured = f64::from(accepted) / (now - since);
            if measured > self.best.0 || now - self.best.1 > MEMORY_SECONDS {
                self.best = (measured, now);
            }
            self.guess = Some(0.95 * measured.max(0.7 * self.best.0));
        }
        (self.began, self.streak) = (now, self.streak.saturating_add(1));
        (FIRST_PAUSE * 2f64.powi(self.streak - 1)).min(LONGEST_PAUSE)
    }

    pub fn accepted(&mut self, started: Time, now: Time) {
        if !self.is_stale(started) {
            (self.streak, self.calm) = (0, self.calm.saturating_add(1));
        }
        if started > self.evidence.0 {
            self.evidence.1 = self.evidence.1.saturating_add(1);
        }
        let step = |rate: f64| rate + GROWTH_PER_SECOND.min(rate * 0.05);
        self.guess = self.guess.filter(|_| now - self.began < MEMORY_SECONDS).map(step);
    }
}
