//! One request and its reply, without the conveniences that this server has refused.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use evalsweep_core::{Failure, FailureKind, Payload, Reply, Tier, provider::ObservedLimits};
use parking_lot::Mutex;
use reqwest::header::HeaderValue;

use super::{
    Format, WireCall, gemini,
    native::{self, Passed},
    settle,
};
use crate::{
    Response, classify,
    http::{self, Remote},
    limits,
};

/// Fields whose absence changes no reply.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Without {
    pub cache_key: bool,
    /// The reply is then cut when it arrives.
    pub stops: bool,
}

/// What each model of one address has been found to refuse.
#[derive(Default)]
pub(crate) struct Refused(Mutex<HashMap<String, Without>>);

const OF_SCHEMAS: [&str; 7] = [
    "schema",
    "response_format",
    "structured",
    "grammar",
    "guided",
    "output_config",
    "requested parameters",
];

fn is_refusal_of(error: &Failure, words: &[&str]) -> bool {
    let message = error.message.to_lowercase();
    matches!(error.kind, FailureKind::Rejected | FailureKind::NotFound | FailureKind::Unavailable)
        && words.iter().any(|word| message.contains(word))
}

impl Without {
    fn after(self, error: &Failure, call: &WireCall<'_>) -> Self {
        let of_stops = ["stopsequences", "stop sequence", "stop_sequences", "'stop'", "`stop`"];
        Self {
            cache_key: self.cache_key || is_refusal_of(error, &["prompt_cache_key"]),
            stops: self.stops || (call.stop().is_some() && is_refusal_of(error, &of_stops)),
        }
    }
}

/// A seed or a schema changes the reply, so only the user may leave it out.
fn advised(mut error: Failure, call: &WireCall<'_>) -> Failure {
    if call.schema().is_some() && is_refusal_of(&error, &OF_SCHEMAS) {
        error.message += r#"; `quirks = { refuses = ["schema"] }` puts the schema in the prompt"#;
    } else if call.seed().is_some() && is_refusal_of(&error, &["seed"]) {
        error.message += r#"; `quirks = { refuses = ["seed"] }` leaves the seed out"#;
    }
    error
}

pub(crate) async fn exchange(
    remote: &Remote,
    format: Format,
    mut call: WireCall<'_>,
    timeout: Duration,
) -> Response {
    if let Payload::Native(native) = &call.request.payload {
        return Box::pin(native::exchange(remote, format, call, native, timeout)).await;
    }
    let refused = || remote.refused.0.lock();
    let known = refused().get(call.name).copied().unwrap_or_default();
    call.without = known;
    loop {
        let response = send(remote, format, &call, None, timeout).await;
        match &response.result {
            Err(error) if call.without.after(error, &call) != call.without => {
                call.without = call.without.after(error, &call)
            }
            Ok(_) if call.without != known => {
                refused().insert(call.name.to_owned(), call.without);
                return response;
            }
            _ => {
                return Response {
                    result: response.result.map_err(|error| advised(error, &call)),
                    ..response
                };
            }
        }
    }
}

/// Goes on with a reply that Gemini pauses, until it ends or has used its cap.
pub(super) async fn send(
    remote: &Remote,
    format: Format,
    call: &WireCall<'_>,
    passed: Option<&Passed<'_>>,
    timeout: Duration,
) -> Response {
    let mut trace = Trace::default();
    let started = Instant::now();
    let result = async {
        let (mut reply, mut pause) =
            post(remote, format, call, passed, timeout, &mut trace).await?;
        while let Some(token) = pause.filter(|_| reply.usage.output < call.max_tokens.into()) {
            let token = token.ok_or_else(|| gemini::unfinished(reply.usage))?;
            let max_tokens = call.max_tokens - reply.usage.output as u32;
            let rest = WireCall { continuation: Some(&token), max_tokens, ..*call };
            let (timeout, more) = (timeout.saturating_sub(started.elapsed()), &mut trace);
            let billed = |error| Failure { usage: Some(reply.usage.into()), ..error };
            let (part, next) =
                Box::pin(post(remote, format, &rest, None, timeout, more)).await.map_err(billed)?;
            reply.usage.add_tokens(&part.usage);
            reply.text += &part.text;
            reply.reasoning += &part.reasoning;
            // A part that adds nothing would be asked for again without end.
            (reply.finish, pause) =
                (part.finish, next.map(|token| token.filter(|_| part.usage.output > 0)));
        }
        Ok(reply)
    };
    let result = result.await.map_err(|error| classify::in_view_of(error, call));
    let result = settle(result, Some(call.request), started.elapsed());
    let result = result.map(|reply| format.apply_stops(call, reply));
    let Trace { mut limits, secrets } = trace;
    limits.tokens =
        limits.tokens.or(result.as_ref().err().and_then(|error| error.tokens_per_minute));
    Response { result: result.map_err(|error| remote.explain_without(error, &secrets)), limits }
}

/// What a request leaves behind, whether or not it is answered.
#[derive(Default)]
struct Trace {
    limits: ObservedLimits,
    secrets: Vec<String>,
}

/// The second value is [`gemini::pause`]. A program goes on with its own replies.
async fn post(
    remote: &Remote,
    format: Format,
    call: &WireCall<'_>,
    passed: Option<&Passed<'_>>,
    timeout: Duration,
    trace: &mut Trace,
) -> Result<(Reply, Option<Option<String>>), Failure> {
    let mut request = match passed {
        Some(passed) => passed.request(remote, call)?,
        None => http::post(format.url(remote, call), format.write(call)?),
    };
    let headers = request.headers_mut();
    if let (Format::VertexGemini, Some(tier)) = (format, call.tier()) {
        headers.insert("x-vertex-ai-llm-shared-request-type", HeaderValue::from_static(tier));
    }
    if matches!(format, Format::Gemini | Format::VertexGemini) && call.model.tier == Tier::Flex {
        headers.insert("x-server-timeout", timeout.as_secs().into());
    }
    if let Some(rank) = call.rank {
        headers.insert("x-data-parallel-rank", rank.into());
    }
    if let Some(credentials) = &remote.credentials {
        trace.secrets.extend(Box::pin(credentials.sign(&mut request)).await?);
    }
    let answer = remote.send(request, timeout).await?;
    trace.limits = limits::observed(call.model.provider().limit_headers, &answer.headers);
    let mut reply = match passed {
        Some(passed) => passed.read(answer.success()?, call)?,
        None => format.read(answer.success()?, Some(call))?,
    };
    let usage = &mut reply.usage;
    if usage.tier.is_none() {
        usage.note_tier(limits::text(&answer.headers, "x-gemini-service-tier"));
    }
    // Where the reply is silent, the dearer of what it may have been.
    let assumed = Some(call.model.tier).filter(|tier| *tier == Tier::Priority);
    usage.tier = usage.tier.or(assumed).filter(|tier| *tier != Tier::Standard);
    usage.is_regional |= remote.is_regional();
    let pause = format.pause(&reply, &answer.body).filter(|_| passed.is_none());
    Ok((reply, pause))
}
