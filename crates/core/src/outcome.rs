//! How a unit ended.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Digest, Failure, Reply, Role, Usage, is_default};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// A reply without an answer. Scores 0.
    NoAnswer,
    /// The prompt exceeds the model's window. It has no score of its own, and counts as 0.
    TooLong,
    /// No usable reply or verdict. Not scored, and tried again on resume.
    #[default]
    Error,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Ok, Self::NoAnswer, Self::TooLong, Self::Error];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.name() == name)
    }

    /// What a unit with this score adds to its cell's, or `None` if it is left out. Leaving out a
    /// prompt that a model cannot read would favour that model, since long items are harder.
    pub fn counted(self, score: Option<f64>) -> Option<f64> {
        match self {
            Self::Ok => score,
            Self::NoAnswer => Some(score.unwrap_or(0.0)),
            Self::TooLong => Some(0.0),
            Self::Error => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::NoAnswer => "no_answer",
            Self::TooLong => "too_long",
            Self::Error => "error",
        }
    }
}

/// The tag, and its value, of a unit that a person answered.
pub const BY_PERSON: (&str, &str) = ("answered_by", "person");

/// What a unit's program concludes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    pub status: Status,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    pub expected: String,
    pub predicted: String,
    /// Equal for equal answers to one item, where `predicted` may not be.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub vote: String,
    pub score: Option<f64>,
    /// The tested model's whole final reply, without reasoning that the provider sent apart.
    pub reply: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
    /// Tags besides the item's own, such as the judge's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<Step>,
    /// Replies that the unit found unusable. If it ends in `error`, its next run starts its
    /// attempt numbers from here, and so asks anew.
    #[serde(skip_serializing_if = "is_default")]
    pub next_attempt: u32,
}

/// One turn of an agent, kept short enough to store.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub action: String,
    pub input: String,
    pub observation: String,
}

impl Verdict {
    pub fn error(detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..Self::default() }
    }
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Self {
        let status = if failure.is_too_long() { Status::TooLong } else { Status::Error };
        Self { status, ..Self::error(failure.message) }
    }
}

/// A unit's result as it is checkpointed, in JSON. It holds no cost, so that a corrected price
/// corrects the results.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub item_id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    /// Its `tags` include the item's.
    pub verdict: Verdict,
    pub calls: Vec<Charge>,
}

/// One call that a unit made or replayed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Charge {
    pub key: Digest,
    #[serde(skip_serializing_if = "is_default")]
    pub role: Role,
    pub usage: Usage,
    pub latency_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub batched: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub reused: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub served_model: String,
    /// The id of a model that a program chose itself. `role` is then the program's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// See [`Reply::builds`].
    #[serde(skip_serializing_if = "is_default")]
    pub builds: bool,
}

impl Charge {
    pub fn new(key: Digest, role: Role, reply: &Reply) -> Self {
        let Reply { usage, latency_ms, batched, reused, builds, .. } = *reply;
        Self {
            key,
            role,
            usage,
            latency_ms,
            batched,
            reused,
            served_model: reply.served_model.clone(),
            model: String::new(),
            builds,
        }
    }
}
