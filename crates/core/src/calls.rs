//! The one way that a unit reaches a model.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Digest, Hasher, History, Tier};

/// Makes calls for one unit, or replays them from the checkpoint.
///
/// A unit must be a deterministic function of its replies: it can be dropped at any `await` and
/// started again, on another machine. It may have several calls outstanding.
#[async_trait::async_trait]
pub trait Calls: Send + Sync {
    async fn call(&self, request: Request) -> Result<Reply, CallError>;

    /// The reply, if it is in the checkpoint. It is never bought.
    async fn stored(&self, _request: Request) -> Option<Reply> {
        None
    }
}

/// Why a call gave no reply, after any retries.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    TooLong(String),
    #[error("{0}")]
    Failed(String),
}

impl CallError {
    /// How the reason begins where the prompt fitted, but left the reply too little room.
    pub const WINDOW_FILLED: &str = "the prompt and the reply filled the window";
}

/// Which of a run's models a request is for.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Role {
    /// The model of the unit's cell.
    #[default]
    Tested,
    Summarizer,
    Judge,
    Embedder,
    /// A generator's further models, such as `validator-1`, and programs, such as `via:mine/memory`.
    Other(String),
}

impl Role {
    pub fn via(program: &str) -> Self {
        Self::Other(format!("via:{program}"))
    }

    /// The id of a user's own program that is a context mode or a scorer. A request to it has one
    /// message: the members of its line, as JSON.
    pub fn program(&self) -> Option<&str> {
        let Self::Other(name) = self else { return None };
        name.strip_prefix("via:")
            .filter(|id| id.split_once('/').is_some_and(|(a, b)| !a.is_empty() && !b.is_empty()))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tested => "model",
            Self::Summarizer => "summarizer",
            Self::Judge => "judge",
            Self::Embedder => "embedder",
            Self::Other(name) => name,
        })
    }
}

impl From<String> for Role {
    fn from(name: String) -> Self {
        match name.as_str() {
            "model" => Self::Tested,
            "summarizer" => Self::Summarizer,
            "judge" => Self::Judge,
            "embedder" => Self::Embedder,
            _ => Self::Other(name),
        }
    }
}

impl From<Role> for String {
    fn from(role: Role) -> Self {
        role.to_string()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub role: Role,
    pub messages: Vec<Message>,
    pub want: Want,
    /// Tells apart samples of one prompt. A call that units share, such as a summary, uses 0.
    pub sample: u64,
    /// Counts the replies that the unit rejected, so that a bad one is not replayed for ever.
    pub attempt: u32,
    /// An output cap in place of the model's.
    pub max_tokens: Option<u32>,
    /// The prompt's size as the model has counted it before, by which a cap is fitted to a window.
    pub prompt_tokens: Option<u32>,
    /// Stop sequences besides the model's own.
    pub stop: Vec<String>,
    /// Never sent in a provider batch: an agent would wait a day for each turn.
    pub live: bool,
    pub material: Option<Material>,
}

#[derive(Debug, Clone, Default)]
pub enum Want {
    #[default]
    Text,
    Json(Schema),
    /// One vector for each message. The reply's text has a line for each: little-endian `f32`s
    /// in base64.
    Embeddings,
}

/// A JSON schema in the strict subset: every property required, and no others allowed.
#[derive(Debug, Clone)]
pub struct Schema {
    pub name: String,
    pub schema: serde_json::Value,
}

/// What the prompt was made of, for a user's own program. It holds no label.
#[derive(Debug, Clone, Default)]
pub struct Material {
    /// As much of the history as the context mode allows.
    pub history: History,
    pub question: String,
    /// Whether the messages hold the history too. An agent's do not.
    pub is_in_prompt: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    System,
    User,
    Assistant,
}

impl Speaker {
    pub fn named(role: &str) -> Option<Self> {
        match role.to_lowercase().as_str() {
            "system" | "developer" => Some(Self::System),
            "user" | "human" => Some(Self::User),
            "assistant" => Some(Self::Assistant),
            _ => None,
        }
    }
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
        }
    }
}

/// A message's text is its parts put together, with nothing between them.
#[derive(Debug, Clone)]
pub struct Message {
    pub speaker: Speaker,
    pub parts: Vec<Part>,
}

#[derive(Debug, Clone)]
pub struct Part {
    pub text: Arc<str>,
    /// Set where the prompt up to this part's end holds the item's first so many blocks and
    /// nothing else that is particular to the item: a place where a prompt cache can be marked.
    pub blocks: Option<u32>,
}

impl<T: Into<Arc<str>>> From<T> for Part {
    fn from(text: T) -> Self {
        Self { text: text.into(), blocks: None }
    }
}

impl Message {
    pub fn new(speaker: Speaker, text: impl Into<Arc<str>>) -> Self {
        Self { speaker, parts: vec![Part::from(text)] }
    }

    pub fn user(text: impl Into<Arc<str>>) -> Self {
        Self::new(Speaker::User, text)
    }

    pub fn pieces(&self) -> impl Iterator<Item = &str> + Clone {
        self.parts.iter().map(|part| &*part.text)
    }

    pub fn text(&self) -> String {
        self.pieces().collect()
    }
}

impl Request {
    pub fn new(role: Role, messages: Vec<Message>) -> Self {
        Self { role, messages, ..Self::default() }
    }

    /// The size of all that a model will read.
    pub fn bytes(&self) -> u64 {
        let text: usize = self.messages.iter().flat_map(Message::pieces).map(str::len).sum();
        let schema = match &self.want {
            Want::Json(schema) => schema.schema.to_string().len(),
            Want::Text | Want::Embeddings => 0,
        };
        (text + schema) as u64
    }

    /// What its reply is checkpointed under, given the model's [`crate::Model::identity`].
    pub fn key(&self, model: Digest) -> Digest {
        let mut hasher = Hasher::new("call");
        hasher.digest(model).number(self.sample).number(self.attempt.into());
        match &self.want {
            Want::Text => hasher.text("text"),
            Want::Json(schema) => hasher.text("json").json(&schema.schema),
            Want::Embeddings => hasher.text("embeddings"),
        };
        if let Some(cap) = self.max_tokens {
            hasher.text("cap").number(cap.into());
        }
        hasher.number(self.stop.len() as u64);
        for stop in &self.stop {
            hasher.text(stop);
        }
        for message in &self.messages {
            hasher.text(message.speaker.name()).joined(message.pieces());
        }
        hasher.finish()
    }

    /// What [`Self::key`] becomes for a program, where that is sent more than the messages hold.
    pub fn program_key(&self, key: Digest) -> Option<Digest> {
        let Material { history, question, .. } =
            self.material.as_ref().filter(|it| !it.is_in_prompt)?;
        let mut hasher = Hasher::new("call to a program");
        hasher.digest(key).text(question);
        for block in history {
            hasher.text(&block.text).json(&(block.kind, &block.fields, &block.entries));
        }
        Some(hasher.finish())
    }
}

/// What was paid for. Stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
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
    /// The provider's own figure for the cost, where it gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub billed_usd: Option<f64>,
}

impl Usage {
    pub fn add_tokens(&mut self, other: &Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached = self.cached.saturating_add(other.cached);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.long_cache_write = self.long_cache_write.saturating_add(other.long_cache_write);
        self.output = self.output.saturating_add(other.output);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
