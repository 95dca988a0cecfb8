//! Mistakes in how endpoints are set up, and the quoting of providers' words in messages.

use evalsweep_core::{Failure, FailureKind};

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

impl From<SetupError> for Failure {
    fn from(error: SetupError) -> Self {
        Self::new(FailureKind::Misconfigured, error.to_string())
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
