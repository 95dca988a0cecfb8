//! One finished unit.

use std::collections::BTreeMap;

use evalsweep_core::{Digest, Status, Step};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    CellName,
    ColumnType::{self, Count, Number, Text},
    Labels,
};

/// Starts the name of a cluster whose items share a history, and were given no cluster by their task.
pub const HISTORY_CLUSTER: &str = "history:";

/// The fields that every table of rows has.
pub(crate) const COLUMNS: [(&str, ColumnType); 21] = [
    ("dataset", Text),
    ("model", Text),
    ("context_mode", Text),
    ("seed", Count),
    ("row", Count),
    ("item_id", Text),
    ("cluster", Text),
    ("status", Text),
    ("detail", Text),
    ("expected", Text),
    ("predicted", Text),
    ("score", Number),
    ("input_tokens", Count),
    ("cached_tokens", Count),
    ("cache_write_tokens", Count),
    ("output_tokens", Count),
    ("cost_usd", Number),
    ("latency_ms", Count),
    ("reasoning_tokens", Count),
    ("served_model", Text),
    ("half_done", ColumnType::Flag),
];

/// One line of `results.jsonl`. Empty text is stored as `null`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub dataset: String,
    pub model: String,
    pub context_mode: String,
    pub seed: u64,
    /// The item's place in its dataset, from 0.
    pub row: u32,
    /// The cell's swept values and its model's labels.
    #[serde(default)]
    pub sweep: Labels,
    #[serde(default, with = "null_if_empty")]
    pub item_id: String,
    /// A hash of the item's content. Empty where it is unknown.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub item_hash: String,
    /// Items of one cluster are dependent. If empty, the item is a cluster of its own.
    #[serde(default, with = "null_if_empty")]
    pub cluster: String,
    pub status: Status,
    #[serde(default, with = "null_if_empty")]
    pub detail: String,
    #[serde(default, with = "null_if_empty")]
    pub expected: String,
    #[serde(default, with = "null_if_empty")]
    pub predicted: String,
    /// Equal where two seeds gave one answer, whatever its letter or spelling. If empty, `predicted` is.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vote: String,
    pub score: Option<f64>,
    /// The run stopped before the longer cuts of its history, so its score does not count.
    #[serde(default)]
    pub half_done: bool,
    /// Includes the cached tokens.
    #[serde(default)]
    pub input_tokens: u64,
    #[serde(default)]
    pub cached_tokens: u64,
    #[serde(default)]
    pub cache_write_tokens: u64,
    #[serde(default)]
    pub output_tokens: u64,
    /// Part of `output_tokens`. 0 where the provider does not count them.
    #[serde(default)]
    pub reasoning_tokens: u64,
    /// The snapshot, host or weights that answered.
    #[serde(default, with = "null_if_empty")]
    pub served_model: String,
    /// `None` where the price is unknown.
    pub cost_usd: Option<f64>,
    #[serde(default)]
    pub latency_ms: u64,
    /// With its helpers, and with calls that another cell's row bears. Absent where that adds nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_cost_usd: Option<f64>,
    /// Its full cost is then unknown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unpriced_helper: bool,
    /// What its context mode's helpers took. Within a cell, each of their calls counts once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_cost_usd: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<u64>,
    /// The part of those that went into a memory system's first answer on a history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_cost_usd: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_ms: Option<u64>,
    #[serde(default, with = "null_if_empty")]
    pub reply: String,
    #[serde(default, deserialize_with = "defined_metrics")]
    pub metrics: BTreeMap<String, f64>,
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<Step>,
    /// Keys into `calls.jsonl`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
}

impl Row {
    pub fn cell(&self) -> CellName<'_> {
        let Self { dataset, model, context_mode, sweep, .. } = self;
        CellName { dataset, model, context_mode, sweep }
    }

    pub fn call_keys(&self) -> impl Iterator<Item = Digest> {
        self.calls.iter().filter_map(|key| Digest::from_hex(key))
    }

    /// What the row adds to its cell's score, or `None` if it is left out.
    pub fn counted_score(&self) -> Option<f64> {
        self.status.counted(self.score).filter(|_| !self.half_done)
    }

    /// The same, but only if the model could read the prompt.
    pub fn reply_score(&self) -> Option<f64> {
        self.own_score().filter(|_| !self.half_done)
    }

    pub(crate) fn own_score(&self) -> Option<f64> {
        self.status.counted(self.score).filter(|_| self.status != Status::TooLong)
    }
}

/// JSON has no NaN, so a metric that was undefined is stored as `null`.
fn defined_metrics<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, f64>, D::Error> {
    let stored = BTreeMap::<String, Option<f64>>::deserialize(from)?;
    Ok(stored.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}

mod null_if_empty {
    use super::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(text: &str, to: S) -> Result<S::Ok, S::Error> {
        if text.is_empty() { to.serialize_none() } else { to.serialize_str(text) }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
        Option::deserialize(from).map(Option::unwrap_or_default)
    }
}
