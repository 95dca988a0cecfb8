//! How many tokens a call will count for.

use evalsweep_core::{Usage, tokens};

/// The share of an average that each reply replaces.
const LEARNING_RATE: f64 = 0.2;

/// So many calls that each miss a prefix of so many bytes show that there is no cache.
const TELLING_MISSES: (u32, u64) = (5, 8192);

/// Learns one model's tokenizer and talkativeness from its replies.
#[derive(Debug, Default)]
pub struct Estimator {
    /// Running averages of a call's prompt bytes, input tokens and output tokens.
    averages: Option<[f64; 3]>,
    misses: u32,
    has_hit: bool,
}

impl Estimator {
    pub fn has_learned(&self) -> bool {
        self.averages.is_some()
    }

    pub fn estimate(&self, prompt_bytes: u64, cached_bytes: u64, output_cap: u32) -> Usage {
        let [bytes, input, output] =
            self.averages.unwrap_or([tokens::usual_bytes(1) as f64, 1.0, 256.0]);
        let tokens = |size: u64| (size as f64 * input / bytes).ceil() as u64;
        Usage {
            input: tokens(prompt_bytes),
            cached: tokens(cached_bytes.min(prompt_bytes)),
            output: (output as u64).min(output_cap.into()),
            ..Usage::default()
        }
    }

    pub fn shows_no_cache(&self) -> bool {
        !self.has_hit && self.misses >= TELLING_MISSES.0
    }

    pub fn learn(&mut self, prompt_bytes: u64, cached_bytes: u64, usage: &Usage) {
        self.has_hit |= usage.cached > 0 || usage.cache_write > 0;
        self.misses = self.misses.saturating_add((cached_bytes >= TELLING_MISSES.1).into());
        if prompt_bytes == 0 || usage.input == 0 {
            return;
        }
        let seen = [prompt_bytes, usage.input, usage.output].map(|count| count as f64);
        for (average, seen) in self.averages.get_or_insert(seen).iter_mut().zip(seen) {
            *average += (seen - *average) * LEARNING_RATE;
        }
    }
}
