//! One permitted attempt at a call, reported whatever becomes of its unit.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use evalsweep_core::{Digest, Reply, Request};
use evalsweep_proto::v1::{
    Answered, Deny, Failed, Failure, FailureKind, ObservedLimits, Permit, Replay, report::Kind,
};
use evalsweep_providers::{Attempt, ErrorKind, Fault, ProviderError, Recovery};
use tokio::sync::oneshot;

use crate::{Shared, unit::Callee};

pub struct Call {
    pub callee: Arc<Callee>,
    pub request: Request,
    pub timeout: Duration,
    pub marks: Vec<u32>,
    pub affinity: u64,
    pub failed_before: bool,
}

/// A call that has been asked for.
pub struct Prepared {
    pub call: Arc<Call>,
    /// Every earlier attempt failed to connect, and this is the last.
    pub last_attempt: bool,
    pub sender: oneshot::Sender<Answer>,
}

pub enum Answer {
    Made(Result<Reply, ProviderError>),
    Stored(Replay),
    Denied(Deny),
    /// It was granted to a worker that is draining.
    Unused,
}

impl Prepared {
    pub fn answer(self, answer: Answer) {
        // Fails only if the unit has been recalled.
        let _ = self.sender.send(answer);
    }
}

pub async fn make(shared: Arc<Shared>, prepared: Prepared, permit: Permit, weights: String) {
    let Call { callee, request, timeout, marks, affinity, failed_before } = &*prepared.call;
    let attempt = Attempt {
        model: &callee.model,
        request,
        timeout: *timeout,
        marks,
        affinity: *affinity,
        weights: Some(&*weights).filter(|it| !it.is_empty()),
    };
    let started = Instant::now();
    let mut response = shared.endpoints.call(attempt).await;
    shared.records.of(callee.identity, |record| match &mut response.result {
        Ok(_) => record.note_answer(request.bytes()),
        Err(error) if error.kind == ErrorKind::Forbidden => {
            if record.note_forbidden(Digest::of(&permit.key)) {
                error.kind = ErrorKind::Unauthorized;
            }
        }
        Err(error) if error.kind == ErrorKind::Rejected && !failed_before => {
            let is_program = shared.endpoints.is_program(&callee.model) == Some(true);
            let is_outsized = record.answered > 0 && request.bytes() > 2 * record.longest_answered;
            if !is_program
                && !is_outsized
                && record.note_rejected(Digest::of(&permit.key), *affinity, &error.message)
            {
                error.kind = ErrorKind::Misconfigured;
                error.message.insert_str(0, "every call is refused alike: ");
            }
        }
        Err(_) => {}
    });
    let limits = Some(ObservedLimits {
        requests: response.limits.requests.unwrap_or(0.0),
        tokens: response.limits.tokens.unwrap_or(0.0),
        output_tokens: response.limits.output_tokens.unwrap_or(0.0),
    });
    let permit = Some(permit);
    let (outcome, report) = match &response.result {
        Ok(reply) => {
            ("ok", Kind::Answered(Answered { permit, reply_json: reply_json(reply), limits }))
        }
        Err(error) => {
            tracing::debug!(model = callee.model.id, "{error}");
            let mut failure = failure(error);
            if matches!(failure.kind(), FailureKind::Refused | FailureKind::NoCredit) {
                shared.offering.note_refusal(&callee.model.id, &failure.reason);
            }
            let outcome = outcome(failure.kind());
            if failure.kind() == FailureKind::Unreachable && !prepared.last_attempt {
                failure.set_kind(FailureKind::Other);
            }
            (outcome, Kind::Failed(Failed { permit, failure: Some(failure), limits }))
        }
    };
    shared.outbox.report(report);
    let model = || callee.model.name.clone();
    metrics::counter!("evalsweep_calls_total", "model" => model(), "outcome" => outcome)
        .increment(1);
    metrics::histogram!("evalsweep_call_duration_seconds", "model" => model())
        .record(started.elapsed());
    prepared.answer(Answer::Made(response.result));
}

/// Gives back a permit.
pub fn unused(permit: Permit) -> Kind {
    Kind::Failed(Failed { permit: Some(permit), ..Failed::default() })
}

pub fn reply_json(reply: &Reply) -> Bytes {
    serde_json::to_vec(reply).expect("a reply is a plain struct").into()
}

pub fn failure(error: &ProviderError) -> Failure {
    let (kind, wait) = match error.recovery() {
        Recovery::Wait(hint) => (FailureKind::Throttled, hint),
        Recovery::Retry(Fault::Overloaded) => (FailureKind::Overloaded, None),
        Recovery::Retry(Fault::TimedOut) => (FailureKind::TimedOut, None),
        Recovery::Retry(Fault::Lost) => (FailureKind::Lost, None),
        Recovery::Retry(Fault::Unreachable) => (FailureKind::Unreachable, None),
        Recovery::Retry(Fault::Other) => (FailureKind::Unavailable, None),
        Recovery::Fail if error.kind == ErrorKind::QueueFull => (FailureKind::QueueFull, None),
        Recovery::Later | Recovery::Move | Recovery::Fail => (FailureKind::Other, None),
        Recovery::TooLong => (FailureKind::TooLong, None),
        Recovery::StopModel => (FailureKind::Refused, None),
        Recovery::StopAccount => (FailureKind::NoCredit, None),
    };
    let wait_ms = wait.map_or(0, |wait| wait.as_millis().try_into().unwrap_or(u64::MAX));
    Failure { kind: kind.into(), reason: error.to_string(), wait_ms }
}

/// The `outcome` label of `evalsweep_calls_total`.
fn outcome(kind: FailureKind) -> &'static str {
    match kind {
        FailureKind::Throttled => "throttled",
        FailureKind::TimedOut => "timeout",
        FailureKind::TooLong => "too_long",
        FailureKind::Refused | FailureKind::NoCredit => "refused",
        FailureKind::Other
        | FailureKind::Unavailable
        | FailureKind::QueueFull
        | FailureKind::Overloaded
        | FailureKind::Lost
        | FailureKind::Unreachable => "error",
    }
}
