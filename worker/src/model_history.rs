//! Each model's recent answers and refusals on this worker. They tell a refusal of one prompt,
//! which fails one unit, from a refusal of every prompt, which stops the model.

use std::collections::{HashMap, HashSet};

use evalsweep_core::Digest;
use parking_lot::Mutex;

/// If this many different prompts in a row get a 403, the key is taken to be refused.
const MOST_FORBIDDEN: usize = 8;
/// If this many calls in a row, on this many different histories, are refused in the same words,
/// the model is taken to refuse all.
const MOST_ALIKE: (usize, usize) = (8, 4);
/// Of a model that has never answered, this many are enough whatever their histories.
const MOST_ALIKE_AT_FIRST: usize = 24;

/// By the hash of a model and its settings, since a server may refuse one swept value alone.
#[derive(Default)]
pub struct ModelHistories(Mutex<HashMap<Digest, ModelHistory>>);

#[derive(Default)]
pub struct ModelHistory {
    pub answered: u64,
    pub longest_answered: u64,
    /// The calls that got a 403 since the last reply.
    forbidden: HashSet<Digest>,
    /// The latest refusal without its numbers, and the calls and histories that got it in a row.
    alike: (String, HashSet<Digest>, HashSet<u64>),
}

impl ModelHistories {
    pub fn of<T>(&self, model: Digest, use_it: impl FnOnce(&mut ModelHistory) -> T) -> T {
        use_it(self.0.lock().entry(model).or_default())
    }
}

impl ModelHistory {
    pub fn note_answer(&mut self, prompt_bytes: u64) {
        self.answered += 1;
        self.longest_answered = self.longest_answered.max(prompt_bytes);
        self.forbidden.clear();
        self.alike = Default::default();
    }

    /// Returns whether every call is refused so.
    pub fn note_rejected(&mut self, call: Digest, history: u64, message: &str) -> bool {
        let words =
            message.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        let words = Vec::from_iter(words).join(" ");
        if self.alike.0 != words {
            self.alike = (words, HashSet::new(), HashSet::new());
        }
        let (_, calls, histories) = &mut self.alike;
        calls.insert(call);
        histories.insert(history);
        (calls.len() >= MOST_ALIKE.0 && histories.len() >= MOST_ALIKE.1)
            || (self.answered == 0 && calls.len() >= MOST_ALIKE_AT_FIRST)
    }

    /// Returns whether it is the key that is refused, and not only this call.
    pub fn note_forbidden(&mut self, call: Digest) -> bool {
        self.forbidden.insert(call);
        self.forbidden.len() >= MOST_FORBIDDEN
    }
}
