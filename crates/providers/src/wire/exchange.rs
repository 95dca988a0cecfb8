//! One request and its reply, without the conveniences that this server has refused.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use evalsweep_core::{Failure, FailureKind, Payload, Tier, provider::ObservedLimits};
use parking_lot::Mutex;
use reqwest::header::HeaderValue;

use super::{
    Format, WireCall,
    native::{self, Passed},
    settle,
};
use crate::{
    Response, classify,
    http::{self, Remote},
    limits,
};

/// Fields that a call can do without.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Without {
    pub cache_key: bool,
    pub seed: bool,
    /// The schema is then part of the prompt.
    pub schema: bool,
}

/// What each model of one address has been found to refuse.
#[derive(Default)]
pub(crate) struct Refused(Mutex<HashMap<String, Without>>);

impl Without {
    fn after(self, error: &Failure, call: &WireCall<'_>) -> Self {
        const OF_SCHEMAS: [&str; 7] = [
            "schema",
            "response_format",
            "structured",
            "grammar",
            "guided",
            "output_config",
            "requested parameters",
        ];
        let message = error.message.to_lowercase();
        let says = |word| message.contains(word);
        if !matches!(
            error.kind,
            FailureKind::Rejected | FailureKind::NotFound | FailureKind::Unavailable
        ) {
            return self;
        }
        Self {
            cache_key: self.cache_key || says("prompt_cache_key"),
            seed: self.seed || (says("seed") && error.kind == FailureKind::Rejected),
            schema: self.schema || (call.schema().is_some() && OF_SCHEMAS.into_iter().any(says)),
        }
    }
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
    call.without = Without { schema: known.schema || format == Format::Converse, ..known };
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
            _ => return response,
        }
    }
}

pub(super) async fn send(
    remote: &Remote,
    format: Format,
    call: &WireCall<'_>,
    passed: Option<&Passed<'_>>,
    timeout: Duration,
) -> Response {
    let (mut limits, mut secrets, started) =
        (ObservedLimits::default(), Vec::new(), Instant::now());
    let result = async {
        let mut request = match passed {
            Some(passed) => passed.request(remote, call)?,
            None => http::post(format.url(remote, call), format.write(call)?),
        };
        let headers = request.headers_mut();
        if let (Format::VertexGemini, Some(tier)) = (format, call.tier()) {
            headers.insert("x-vertex-ai-llm-shared-request-type", HeaderValue::from_static(tier));
        }
        if matches!(format, Format::Gemini | Format::VertexGemini) && call.model.tier == Tier::Flex
        {
            headers.insert("x-server-timeout", timeout.as_secs().into());
        }
        if let Some(rank) = call.rank {
            headers.insert("x-data-parallel-rank", rank.into());
        }
        if let Some(credentials) = &remote.credentials {
            secrets = Box::pin(credentials.sign(&mut request)).await?;
        }
        let answer = remote.send(request, timeout).await?;
        limits = limits::observed(call.model.provider().limit_headers, &answer.headers);
        let mut reply = match passed {
            Some(passed) => passed.read(answer.success()?, call)?,
            None => format.read(answer.success()?, Some(call))?,
        };
        let in_header = limits::text(&answer.headers, "x-gemini-service-tier").map(Tier::named);
        // Where the reply is silent, the dearer of what it may have been.
        let assumed = Some(call.model.tier).filter(|tier| *tier == Tier::Priority);
        reply.usage.tier =
            reply.usage.tier.or(in_header).or(assumed).filter(|tier| *tier != Tier::Standard);
        Ok(reply)
    };
    let result = result.await.map_err(|error| classify::in_view_of(error, call));
    let result = settle(result, Some(call.request), started.elapsed());
    let result = result.map(|reply| format.apply_stops(call, reply));
    limits.tokens =
        limits.tokens.or(result.as_ref().err().and_then(|error| error.tokens_per_minute));
    Response { result: result.map_err(|error| remote.explain_without(error, &secrets)), limits }
}
