//! Wire formats: how a request is written and a reply is read.

mod anthropic;
mod chat;
mod embeddings;
mod gemini;
pub(crate) mod json;
mod ollama;
mod prompt;
mod reply;
mod responses;
mod settings;

use std::time::{Duration, Instant};

pub(crate) use evalsweep_grid::provider::{Dialect, Vendor};
use evalsweep_grid::{Finish, Model, Reply, Request, Want, provider::LimitHeaders};
use reqwest::Url;

pub(crate) use self::{gemini::model_url as gemini_model_url, reply::settle, settings::check};
use crate::{
    Attempt, ErrorKind, ProviderError, Response,
    http::{self, Remote},
    limits,
};

/// One API of a dialect.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Chat(Vendor),
    Responses(Vendor),
    Anthropic,
    Gemini,
    Ollama,
    Embeddings(Dialect),
}

/// All that goes into a request.
pub(crate) struct Call<'a> {
    pub model: &'a Model,
    /// The model as this server lists it.
    pub name: &'a str,
    pub request: &'a Request,
    pub max_tokens: u32,
    pub marks: &'a [u32],
    pub affinity: u64,
    pub batched: bool,
}

impl<'a> Call<'a> {
    pub fn new(model: &'a Model, request: &'a Request, marks: &'a [u32]) -> Self {
        let (name, max_tokens) =
            (model.wire_name(), request.max_tokens.unwrap_or(model.max_tokens()));
        Self { model, name, request, max_tokens, marks, affinity: 0, batched: false }
    }

    pub fn of(attempt: Attempt<'a>) -> Self {
        let call = Self::new(attempt.model, attempt.request, attempt.marks);
        Self { affinity: attempt.affinity, ..call }
    }
}

fn chat_url(vendor: Vendor, remote: &Remote, model: &str, path: &[&str]) -> Url {
    match vendor {
        Vendor::Azure => http::joined(&remote.url(&["deployments", model]), path),
        _ => remote.url(path),
    }
}

impl Format {
    pub fn of(dialect: Dialect, model: &Model, want: &Want) -> Self {
        match dialect {
            _ if matches!(want, Want::Embeddings) => Self::Embeddings(dialect),
            Dialect::Chat(vendor) if vendor.is_openai() && model.quirks.responses_api => {
                Self::Responses(vendor)
            }
            Dialect::Chat(vendor) => Self::Chat(vendor),
            Dialect::Anthropic => Self::Anthropic,
            Dialect::Gemini => Self::Gemini,
            Dialect::Ollama => Self::Ollama,
        }
    }

    fn dialect(self) -> Dialect {
        match self {
            Self::Chat(vendor) | Self::Responses(vendor) => Dialect::Chat(vendor),
            Self::Anthropic => Dialect::Anthropic,
            Self::Gemini => Dialect::Gemini,
            Self::Ollama => Dialect::Ollama,
            Self::Embeddings(dialect) => dialect,
        }
    }

    fn url(self, remote: &Remote, model: &str) -> Url {
        match self {
            Self::Chat(vendor) => chat_url(vendor, remote, model, &["chat", "completions"]),
            Self::Responses(_) => remote.url(&["responses"]),
            Self::Anthropic => remote.url(&["messages"]),
            Self::Gemini => gemini::model_url(remote, model, "generateContent"),
            Self::Ollama => remote.sibling(&["api", "chat"]),
            Self::Embeddings(dialect) => embeddings::url(dialect, remote, model),
        }
    }

    pub fn write(self, call: &Call<'_>) -> Result<Vec<u8>, ProviderError> {
        // A worker cannot count on whoever submitted the grid to have checked it.
        let refused = |reason| ProviderError::new(ErrorKind::Misconfigured, reason);
        check(self.dialect(), call.model).map_err(refused)?;
        Ok(match self {
            Self::Chat(vendor) => chat::write(vendor, call),
            Self::Responses(vendor) => responses::write(vendor, call),
            Self::Anthropic => anthropic::write(call),
            Self::Gemini => gemini::write(call),
            Self::Ollama => ollama::write(call),
            Self::Embeddings(dialect) => embeddings::write(dialect, call).map_err(refused)?,
        })
    }

    /// Ends the answer at the first stop sequence, where the provider could not be asked to.
    pub fn apply_stops(self, call: &Call<'_>, mut reply: Reply) -> Reply {
        let was_asked = call.stop().is_some() && !matches!(self, Self::Responses(_));
        if !was_asked
            && matches!(call.request.want, Want::Text)
            && let Some(end) = call.stops().filter_map(|stop| reply.text.find(stop)).min()
        {
            reply.text.truncate(end);
            if reply.finish == Finish::Truncated {
                reply.finish = Finish::Done;
            }
        }
        reply
    }

    /// `call` is absent for a batch's results, which come without their requests.
    pub fn read(self, body: &[u8], call: Option<&Call<'_>>) -> Result<Reply, ProviderError> {
        match self {
            Self::Chat(_) => chat::read(body, call),
            Self::Responses(_) => responses::read(body),
            Self::Anthropic => anthropic::read(body),
            Self::Gemini => gemini::read(body),
            Self::Ollama => ollama::read(body, call),
            Self::Embeddings(_) => embeddings::read(body, call),
        }
    }
}

/// Sends one request and reads its reply.
pub(crate) async fn exchange(
    remote: &Remote,
    format: Format,
    call: &Call<'_>,
    timeout: Duration,
    limit_headers: LimitHeaders,
) -> Response {
    let mut limits = evalsweep_grid::provider::ObservedLimits::default();
    let started = Instant::now();
    let result = async {
        let body = format.write(call)?;
        let answer = remote.send(http::post(format.url(remote, call.name), body), timeout).await?;
        limits = limits::observed(limit_headers, &answer.headers);
        format.read(answer.success()?, Some(call))
    };
    let result = settle(result.await, Some(call.request), started.elapsed());
    let result = result.map(|reply| format.apply_stops(call, reply));
    limits.tokens =
        limits.tokens.or(result.as_ref().err().and_then(|error| error.tokens_per_minute));
    Response { result: result.map_err(|error| remote.explain(error)), limits }
}
