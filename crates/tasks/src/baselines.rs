//! Controls that answer a choice without a model.

use std::collections::{HashMap, HashSet};

use evalsweep_core::{Hasher, History, Model, text::suggestion};

use crate::{
    ModelError,
    question::{Question, shuffled},
    words::words,
};

pub struct Baseline {
    name: &'static str,
    /// Whether it looks at what the context mode gives.
    pub reads_context: bool,
    /// A merit for each option. The highest wins.
    merits: fn(&Question, &History) -> Vec<f64>,
}

static BASELINES: [Baseline; 4] = [
    Baseline { name: "random", reads_context: false, merits: |q, _| lengths(q, 0.0) },
    Baseline { name: "shortest", reads_context: false, merits: |q, _| lengths(q, -1.0) },
    Baseline { name: "longest", reads_context: false, merits: |q, _| lengths(q, 1.0) },
    Baseline { name: "overlap", reads_context: true, merits: overlaps },
];

/// Refuses a `baseline/…` that does not exist. Any other model passes.
pub fn check_model(model: &Model) -> Result<(), ModelError> {
    Baseline::of(model).map(drop)
}

impl Baseline {
    pub fn of(model: &Model) -> Result<Option<&'static Self>, ModelError> {
        if model.endpoint() != "baseline" {
            return Ok(None);
        }
        let found = BASELINES.iter().find(|baseline| baseline.name == model.wire_name());
        found.map(Some).ok_or_else(|| ModelError {
            id: model.id.clone(),
            suggestion: suggestion(model.wire_name(), BASELINES.iter().map(|known| known.name)),
        })
    }

    /// Ties are broken by the sample, so that no position is favoured.
    pub fn pick(&self, question: &Question, context: &History, sample: u64) -> Option<usize> {
        let merits = (self.merits)(question, context);
        let content = Hasher::new("baseline").text(&question.in_full()).finish();
        let order = shuffled(merits.len(), sample, content);
        order.into_iter().max_by(|a, b| merits[*a].total_cmp(&merits[*b]))
    }
}

fn lengths(question: &Question, weight: f64) -> Vec<f64> {
    question.options.iter().map(|option| weight * option.trim().chars().count() as f64).collect()
}

/// The share of each option's distinct words that the question or the context has.
fn overlaps(question: &Question, context: &History) -> Vec<f64> {
    let options: Vec<HashSet<_>> = question.options.iter().map(|o| words(o).collect()).collect();
    let mut seen: HashMap<&str, bool> = options.iter().flatten().map(|w| (&**w, false)).collect();
    let texts = context.iter().map(|block| &*block.text).chain([question.text.as_str()]);
    for word in texts.flat_map(words) {
        if let Some(seen) = seen.get_mut(&*word) {
            *seen = true;
        }
    }
    let share = |option: &HashSet<std::borrow::Cow<str>>| {
        let found = option.iter().filter(|word| seen.get(&***word) == Some(&true)).count();
        found as f64 / option.len().max(1) as f64
    };
    options.iter().map(share).collect()
}
