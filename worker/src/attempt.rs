//! One permitted attempt at a call, reported whatever becomes of its unit.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use evalsweep_core::{Digest, Failure, FailureKind, Recovery, Reply, Request, Role};
use evalsweep_proto::v1::{Answered, Assign, Failed, ObservedLimits, Permit, Replay, report::Kind};
use evalsweep_providers::Attempt;
use tokio::sync::oneshot;

use crate::{Shared, calls::LeasedUnit, own_calls::LineCalls, unit::Callee};

pub struct PreparedCall {
    pub unit: Arc<LeasedUnit>,
    pub callee: Arc<Callee>,
    pub request: Request,
    pub timeout: Duration,
    /// The line that a program makes this call for, and the end of what it asks.
    pub line: Option<Arc<PreparedCall>>,
    pub asked: String,
}

/// A call that waits for the coordinator's answer to its ask.
pub struct PendingAsk {
    pub call: Arc<PreparedCall>,
    /// Every earlier attempt failed to connect, and this is the last.
    pub last_attempt: bool,
    pub sender: oneshot::Sender<Answer>,
}

pub enum Answer {
    Made(Result<Box<Reply>, Failure>),
    Stored(Replay),
    Denied(Failure),
    /// It was granted to a worker that is draining.
    Unused,
}

impl PendingAsk {
    pub fn answer(self, answer: Answer) {
        // Fails only if the unit has been recalled.
        let _ = self.sender.send(answer);
    }
}

pub async fn make(shared: Arc<Shared>, prepared: PendingAsk, permit: Permit, weights: String) {
    let PreparedCall { unit, callee, request, timeout, line, asked } = &*prepared.call;
    let Assign { marks, affinity, failed_before, .. } = &unit.assign;
    let marks = if request.role == Role::Tested && line.is_none() { &marks[..] } else { &[] };
    let attempt = Attempt {
        model: &callee.model,
        request,
        timeout: *timeout,
        marks,
        affinity: *affinity,
        weights: Some(&*weights).filter(|it| !it.is_empty()),
    };
    let started = Instant::now();
    let is_program = shared.endpoints.is_program(&callee.model) == Some(true);
    let own_calls = is_program.then(|| Arc::new(LineCalls::new(Arc::clone(&prepared.call))));
    let mut response =
        shared.endpoints.call_with(attempt, own_calls.clone().map(|it| it as _)).await;
    own_calls.inspect(|calls| calls.settle(&mut response.result));
    response.result.iter_mut().for_each(|reply| reply.asked.clone_from(asked));
    shared.histories.of(callee.identity, |history| match &mut response.result {
        Ok(_) => history.note_answer(request.bytes()),
        Err(error) if error.kind == FailureKind::Forbidden => {
            if history.note_forbidden(Digest::of(&permit.key)) {
                error.kind = FailureKind::Unauthorized;
            }
        }
        Err(error) if error.kind == FailureKind::Rejected && !failed_before => {
            let is_outsized =
                history.answered > 0 && request.bytes() > 2 * history.longest_answered;
            if !is_program
                && !is_outsized
                && history.note_rejected(Digest::of(&permit.key), *affinity, &error.message)
            {
                error.kind = FailureKind::Misconfigured;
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
            if matches!(error.recovery(), Recovery::StopModel | Recovery::StopAccount) {
                shared.offering.note_refusal(&callee.model.id, &error.message);
            }
            // One failed connection is no reason for the coordinator to give the address up.
            let is_early = error.kind == FailureKind::Unreachable && !prepared.last_attempt;
            let kind = if is_early { FailureKind::Other } else { error.kind };
            let failure = Some(Failure { kind, ..error.clone() }.into());
            (outcome(error), Kind::Failed(Failed { permit, failure, limits }))
        }
    };
    shared.outbox.report(report);
    let model = || callee.model.name.clone();
    metrics::counter!("evalsweep_calls_total", "model" => model(), "outcome" => outcome)
        .increment(1);
    metrics::histogram!("evalsweep_call_duration_seconds", "model" => model())
        .record(started.elapsed());
    prepared.answer(Answer::Made(response.result.map(Box::new)));
}

/// Gives back a permit.
pub fn unused(permit: Permit) -> Kind {
    Kind::Failed(Failed { permit: Some(permit), ..Failed::default() })
}

pub fn reply_json(reply: &Reply) -> Bytes {
    serde_json::to_vec(reply).expect("a reply is a plain struct").into()
}

/// The `outcome` label of `evalsweep_calls_total`.
fn outcome(failure: &Failure) -> &'static str {
    match failure.recovery() {
        Recovery::Wait(_) => "throttled",
        Recovery::Retry(FailureKind::TimedOut) => "timeout",
        Recovery::TooLong => "too_long",
        Recovery::StopModel | Recovery::StopAccount => "refused",
        Recovery::Retry(_) | Recovery::Later | Recovery::Move | Recovery::Fail => "error",
    }
}
