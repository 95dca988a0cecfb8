//! How each model has treated this worker, which tells a fault of one prompt from one of all.

use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, PoisonError},
};

use evalsweep_grid::Digest;

/// So many prompts forbidden in a row are a refused key.
const MOST_FORBIDDEN: usize = 8;

#[derive(Default)]
pub struct Records(Mutex<HashMap<String, Record>>);

#[derive(Default)]
pub struct Record {
    pub answered: u64,
    pub longest_answered: u64,
    /// The calls that got a 403 since the last reply.
    forbidden: HashSet<Digest>,
}

impl Records {
    pub fn of<T>(&self, model_id: &str, use_it: impl FnOnce(&mut Record) -> T) -> T {
        use_it(
            self.0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(model_id.to_owned())
                .or_default(),
        )
    }
}

impl Record {
    pub fn note_answer(&mut self, prompt_bytes: u64) {
        self.answered += 1;
        self.longest_answered = self.longest_answered.max(prompt_bytes);
        self.forbidden.clear();
    }

    /// Returns whether it is the key that is refused, and not only this call.
    pub fn note_forbidden(&mut self, call: Digest) -> bool {
        self.forbidden.insert(call);
        self.forbidden.len() >= MOST_FORBIDDEN
    }
}
