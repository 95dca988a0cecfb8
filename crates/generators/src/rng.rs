//! Random choices that are the same on every machine and in every version.

use std::{fmt::Display, ops::RangeInclusive};

use evalsweep_core::{Digest, Hasher};

/// Each step of a job forks its own, so that no step's draws depend on another's.
#[derive(Clone)]
pub struct SeededRng {
    origin: Digest,
    rolls: u64,
}

impl SeededRng {
    pub fn new(seed: u64) -> Self {
        Self { origin: Hasher::new("dice").number(seed).finish(), rolls: 0 }
    }

    /// Depends on the label, and not on what has been rolled so far.
    pub fn fork(&self, label: impl Display) -> Self {
        let origin = Hasher::new("fork").digest(self.origin).text(&label.to_string()).finish();
        Self { origin, rolls: 0 }
    }

    pub fn roll(&mut self) -> u64 {
        self.rolls += 1;
        Hasher::new("roll").digest(self.origin).number(self.rolls).finish().number()
    }

    /// From 0 up to 1.
    fn fraction(&mut self) -> f64 {
        (self.roll() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.fraction() < probability
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        let choices = range.end().saturating_sub(*range.start()) as u64 + 1;
        range.start() + (self.roll() % choices) as usize
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.within(0..=items.len().saturating_sub(1)))
    }

    pub fn one_of<T: Copy, const N: usize>(&mut self, items: &[T; N]) -> T {
        items[self.within(0..=N - 1)]
    }

    /// Removes one of the entries, by their weights.
    pub fn take<T>(&mut self, weighted: &mut Vec<(T, f64)>) -> Option<T> {
        let mut point = self.fraction() * weighted.iter().map(|(_, weight)| weight).sum::<f64>();
        let index = weighted.iter().position(|(_, weight)| {
            point -= weight;
            point < 0.0
        })?;
        Some(weighted.remove(index).0)
    }

    pub fn shuffled<T>(&mut self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items = Vec::from_iter(items);
        for last in (1..items.len()).rev() {
            items.swap(last, self.within(0..=last));
        }
        items
    }
}
