//! An even pace: a token bucket kept as the time at which its debt is paid off.

use crate::Time;

/// How much unused allowance is saved up. Providers enforce a minute's limit over about a second,
/// so this leaves room for jitter between the coordinator and them.
pub const BURST_SECONDS: f64 = 0.25;

/// A request may start whenever there is no debt, however large it is: a prompt can be worth many
/// seconds of a token limit, and the next one then waits that long.
#[derive(Debug, Default)]
pub struct Pace {
    per_second: Option<f64>,
    free_at: Time,
}

impl Pace {
    pub fn per_minute(&self) -> Option<f64> {
        self.per_second.map(|rate| rate * 60.0)
    }

    pub fn set(&mut self, per_minute: Option<f64>, now: Time) {
        let rate = per_minute.map(|limit| limit / 60.0);
        self.free_at = match (self.per_second, rate) {
            (Some(old), Some(new)) => now + (self.free_at - now).max(-BURST_SECONDS) * old / new,
            // Calls made before a limit was known may have used up the provider's burst.
            _ => now,
        };
        self.per_second = rate;
    }

    pub fn free_at(&self) -> Time {
        if self.per_second.is_some() { self.free_at } else { 0.0 }
    }

    /// A negative amount returns what was taken in excess.
    pub fn take(&mut self, amount: f64, now: Time) {
        if let Some(rate) = self.per_second {
            self.free_at = self.free_at.max(now - BURST_SECONDS) + amount / rate;
        }
    }

    /// How many requests of this size could start now.
    pub fn room(&self, amount: f64, now: Time) -> u32 {
        match self.per_second {
            None => u32::MAX,
            Some(_) if self.free_at > now => 0,
            Some(rate) => {
                let saved = (now - self.free_at).min(BURST_SECONDS) * rate;
                ((saved / amount.max(1.0)) as u32).saturating_add(1)
            }
        }
    }
}
