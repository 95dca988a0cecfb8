//! What a call returns, with all that was paid for.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use crate::{Charge, Tier, is_default};

/// Stored as JSON, which leaves out the parts that a reply does not have.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// An embedder's answer: one for each text, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub vectors: Vec<Vector>,
    /// A memory program's answer, where it gave a list in place of one text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passages: Vec<String>,
    /// A scoring program's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<Score>,
    pub finish: Finish,
    pub usage: Usage,
    pub latency_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub batched: bool,
    /// In place of a reply: why the prompt was refused as too long. A summarizer's is stored, since
    /// it decides where a history is cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub too_long: Option<String>,
    /// Another run paid for it.
    #[serde(skip_serializing_if = "is_default")]
    pub reused: bool,
    /// The snapshot, host or weights that answered, as the reply names them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub served_model: String,
    /// As the provider sent them, where `extra` asked for them.
    #[serde(skip_serializing_if = "serde_json::Value::is_null")]
    pub logprobs: serde_json::Value,
    /// The whole answer as it came, where a program needs that or gave it: see [`crate::Native`].
    #[serde(skip_serializing_if = "serde_json::Value::is_null")]
    pub native: serde_json::Value,
    /// The end of a program's own request, which nothing could build again.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub asked: String,
    /// The calls that a program made to give this answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Charge>,
    /// It is a memory system's first answer on its history, and so includes building the memory.
    #[serde(skip_serializing_if = "is_default")]
    pub builds: bool,
}

impl Reply {
    /// About the size of all that it says.
    pub fn bytes(&self) -> usize {
        let tools = self.tool_calls.iter().map(|call| call.name.len() + call.arguments.len());
        let vectors = self.vectors.iter().map(|vector| size_of_val(&vector.0[..]));
        let texts = [&self.text, &self.reasoning, &self.asked].into_iter().chain(&self.passages);
        texts.map(String::len).chain(tools).chain(vectors).sum()
    }

    /// What it says for a person to read, as headings and texts. The answer comes last.
    pub fn sections(&self) -> Vec<(&'static str, String)> {
        let reasoning =
            Some(&self.reasoning).filter(|it| !it.is_empty()).map(|it| ("reasoning", it.clone()));
        let tools = self
            .tool_calls
            .iter()
            .map(|call| ("tool call", format!("{}({})", call.name, call.arguments)));
        let answer = match (&self.score, self.vectors.first()) {
            (Some(score), _) => serde_json::json!(score).to_string(),
            (_, Some(first)) => format!("{} × {} numbers", self.vectors.len(), first.0.len()),
            _ if !self.passages.is_empty() => self.passages.join("\n"),
            _ => self.text.clone(),
        };
        let asked = Some(&self.asked)
            .filter(|it| !it.is_empty())
            .map(|it| ("asked by the program", it.clone()));
        asked.into_iter().chain(reasoning).chain(tools).chain([("reply", answer)]).collect()
    }
}

/// A model's request that a tool be run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    /// Empty where the provider gives none.
    pub id: String,
    pub name: String,
    /// As the model wrote them: usually JSON, but not always valid.
    pub arguments: String,
}

/// Stored as little-endian `f32`s in base64, which is exact and half the size of decimals.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Vector(pub Vec<f32>);

impl TryFrom<String> for Vector {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(text)?;
        Ok(Self(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()))
    }
}

impl From<Vector> for String {
    fn from(vector: Vector) -> Self {
        BASE64_STANDARD.encode(Vec::from_iter(vector.0.into_iter().flat_map(f32::to_le_bytes)))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// From 0 to 1.
    pub score: f64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Done,
    /// Cut off by the output cap.
    Truncated,
    /// Declined by the model, or blocked by a filter.
    Refused,
}

/// Tokens as they are billed, whatever the provider's way of reporting them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Includes `cached` and `cache_write`.
    pub input: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cached: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour or more.
    #[serde(skip_serializing_if = "is_default")]
    pub long_cache_write: u64,
    /// Includes `reasoning`.
    pub output: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: u64,
    /// The tier that served it, if not the standard one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<Tier>,
    /// It was served faster than any tier, at a price of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub is_fast: bool,
    /// It was served in a chosen region, and not wherever the provider had room.
    #[serde(skip_serializing_if = "is_default")]
    pub is_regional: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_unknown_tier: bool,
    /// The provider's own figure for the cost, where it gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub billed_usd: Option<f64>,
}

impl Usage {
    /// A cost that is stated above this, for one call, is a mistake.
    pub const MOST_USD: f64 = 1e6;
    /// Takes the provider's word for the tier that served the call, if it gave one.
    pub fn note_tier(&mut self, word: Option<&str>) {
        let Some(word) = word else { return };
        self.tier = Some(Tier::named(word).unwrap_or_default());
        self.is_fast |= word == "ultrafast";
        self.has_unknown_tier = Tier::named(word).is_none() && word != "ultrafast";
    }

    pub fn add_tokens(&mut self, other: &Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.long_cache_write = self.long_cache_write.saturating_add(other.long_cache_write);
        self.output = self.output.saturating_add(other.output);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
    }
}
