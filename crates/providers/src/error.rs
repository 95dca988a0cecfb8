//! What went wrong, and what the caller should do about it.

use std::time::Duration;

/// A mistake in flags, variables or a model's settings, found without the network.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum SetupError {
    #[error("bad endpoint `{name}`: {reason}")]
    Spec { name: String, reason: String },
    #[error("{variable} is not usable: {reason}")]
    Variable { variable: String, reason: String },
    #[error("endpoint `{endpoint}` needs a key: set {variable} in the environment or in .env")]
    MissingKey { endpoint: String, variable: String },
    #[error(
        "endpoint `{endpoint}` has no address: set {variable}, or pass --endpoint {endpoint}=URL"
    )]
    MissingAddress { endpoint: String, variable: String },
    #[error(
        "model `{model}` names the unknown endpoint `{endpoint}` \
         (a server of your own is added with --endpoint {endpoint}=URL){suggestion}"
    )]
    UnknownEndpoint { model: String, endpoint: String, suggestion: String },
    #[error(
        "model `{model}` cannot be batched: its endpoint has no batch API; set `batch = false` on it"
    )]
    NoBatchApi { model: String },
    #[error("{path}: {reason}")]
    ServeFile { path: String, reason: String },
    #[error("model `{model}`: {reason}")]
    Model { model: String, reason: String },
}

/// A failed attempt. Its message never holds a key.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ProviderError {
    pub kind: ErrorKind,
    pub message: String,
    /// How long the provider asked to be left alone.
    pub retry_after: Option<Duration>,
    /// The limit that it says was passed.
    pub tokens_per_minute: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    Throttled,
    /// The flex tier has no room just now. That is no limit, and costs nothing.
    NoCapacity,
    Overloaded,
    /// The provider or program failed, and may not the next time.
    Unavailable,
    TimedOut,
    /// The connection broke after the request was sent.
    Disconnected,
    /// A reply came, but could not be read.
    Malformed,
    /// No connection was made.
    Unreachable,
    /// A self-hosted replica is down, and gets no calls until it is healthy.
    ReplicaDown,
    TooLong,
    /// A content filter blocked the prompt. Callers get a refused reply in its place.
    Filtered,
    /// This request will never be accepted.
    Rejected,
    /// The key was refused.
    Unauthorized,
    /// The key may not use the model, or a firewall dislikes this prompt.
    Forbidden,
    /// By the provider's own word, a batch ended without results.
    BatchFailed,
    /// The provider's queue had no room for a batch.
    QueueFull,
    /// The provider does not have what was asked for.
    NotFound,
    /// The model or address does not exist, or cannot work with these settings.
    Misconfigured,
    NoCredit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    Retry(Fault),
    /// All who share the limit pause. Costs no retry.
    Wait(Option<Duration>),
    /// This call alone waits. Costs no retry.
    Later,
    /// Try another replica or worker. Costs no retry.
    Move,
    TooLong,
    Fail,
    StopModel,
    StopAccount,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Other,
    Overloaded,
    TimedOut,
    /// The call may have been billed.
    Lost,
    Unreachable,
}

impl ProviderError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, tokens_per_minute: None }
    }

    pub fn malformed(reason: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, format!("the reply cannot be read: {reason}"))
    }

    pub fn recovery(&self) -> Recovery {
        match self.kind {
            ErrorKind::Throttled => Recovery::Wait(self.retry_after),
            ErrorKind::NoCapacity => Recovery::Later,
            ErrorKind::Overloaded => Recovery::Retry(Fault::Overloaded),
            ErrorKind::Unavailable => Recovery::Retry(Fault::Other),
            ErrorKind::TimedOut => Recovery::Retry(Fault::TimedOut),
            ErrorKind::Disconnected | ErrorKind::Malformed => Recovery::Retry(Fault::Lost),
            ErrorKind::Unreachable => Recovery::Retry(Fault::Unreachable),
            ErrorKind::ReplicaDown => Recovery::Move,
            ErrorKind::TooLong => Recovery::TooLong,
            ErrorKind::Filtered
            | ErrorKind::Rejected
            | ErrorKind::Forbidden
            | ErrorKind::BatchFailed
            | ErrorKind::QueueFull => Recovery::Fail,
            ErrorKind::Unauthorized | ErrorKind::Misconfigured | ErrorKind::NotFound => {
                Recovery::StopModel
            }
            ErrorKind::NoCredit => Recovery::StopAccount,
        }
    }
}

impl From<SetupError> for ProviderError {
    fn from(error: SetupError) -> Self {
        Self::new(ErrorKind::Misconfigured, error.to_string())
    }
}

impl From<serde_json::Error> for ProviderError {
    fn from(error: serde_json::Error) -> Self {
        Self::malformed(error)
    }
}

/// Others' text as part of a message: on one line, free of control characters, and short.
pub fn excerpt(text: &str, most_chars: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let mut chars =
        words.filter(|word| !word.is_empty()).flat_map(|word| word.chars().chain([' ']));
    let kept: String = chars.by_ref().take(most_chars).collect();
    let ellipsis = if chars.nth(1).is_some() { "…" } else { "" };
    format!("{}{ellipsis}", kept.trim_end())
}
