//! Why a call gave no reply, and what to do about it.
//!
//! One type goes all the way: from the provider's error, through the worker's report and the
//! coordinator's books, to the unit that asked.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Usage;

/// Its message never holds a key.
#[derive(Debug, Clone, Default, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// How long the provider asked to be left alone.
    pub retry_after: Option<Duration>,
    /// The limit that it says was passed.
    pub tokens_per_minute: Option<f64>,
    /// What the callee says that the call used all the same.
    pub usage: Option<Box<Usage>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// It concerns this call alone, and says nothing about the provider.
    #[default]
    Other,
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
    /// The prompt does not fit the model's window.
    TooLong,
    /// The prompt fitted, but left the reply too little room.
    WindowFilled,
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
    /// Try again after a pause, as often as the grid's `retries` allow.
    Retry(FailureKind),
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

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), ..Self::default() }
    }

    pub fn malformed(reason: impl std::fmt::Display) -> Self {
        Self::new(FailureKind::Malformed, format!("the reply cannot be read: {reason}"))
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Other, message)
    }

    pub fn too_long(message: impl Into<String>) -> Self {
        Self::new(FailureKind::TooLong, message)
    }

    pub fn is_too_long(&self) -> bool {
        self.recovery() == Recovery::TooLong
    }

    /// Whether the provider may charge for the call although no reply came.
    pub fn may_be_billed(&self) -> bool {
        matches!(
            self.kind,
            FailureKind::TimedOut | FailureKind::Disconnected | FailureKind::Malformed
        )
    }

    pub fn recovery(&self) -> Recovery {
        match self.kind {
            FailureKind::Throttled => Recovery::Wait(self.retry_after),
            FailureKind::NoCapacity => Recovery::Later,
            FailureKind::Overloaded
            | FailureKind::Unavailable
            | FailureKind::TimedOut
            | FailureKind::Disconnected
            | FailureKind::Malformed
            | FailureKind::Unreachable => Recovery::Retry(self.kind),
            FailureKind::ReplicaDown => Recovery::Move,
            FailureKind::TooLong | FailureKind::WindowFilled => Recovery::TooLong,
            FailureKind::Other
            | FailureKind::Filtered
            | FailureKind::Rejected
            | FailureKind::Forbidden
            | FailureKind::BatchFailed
            | FailureKind::QueueFull => Recovery::Fail,
            FailureKind::Unauthorized | FailureKind::Misconfigured | FailureKind::NotFound => {
                Recovery::StopModel
            }
            FailureKind::NoCredit => Recovery::StopAccount,
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::malformed(error)
    }
}
