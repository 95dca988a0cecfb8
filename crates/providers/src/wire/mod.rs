//! Wire formats: how a request is written and a reply is read.

mod anthropic;
mod chat;
mod converse;
mod embeddings;
mod exchange;
mod gemini;
pub(crate) mod json;
mod native;
mod ollama;
mod prompt;
mod reply;
mod responses;
mod settings;
mod software;
mod translate;
mod usage;

pub(crate) use evalsweep_core::provider::{Dialect, Vendor};
use evalsweep_core::{Failure, FailureKind, Finish, Model, Reply, Request};
use reqwest::Url;

pub use self::reply::settle;
pub(crate) use self::{
    exchange::{Refused, exchange},
    gemini::model_url as gemini_model_url,
    settings::check,
    software::Software,
};
use crate::{
    Attempt,
    http::{self, Remote},
};

/// One API of a dialect.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Chat(Vendor),
    Responses(Vendor),
    Anthropic,
    Gemini,
    Ollama,
    Converse,
    VertexGemini,
    VertexClaude,
    Embeddings(Dialect),
}

/// All that goes into a request.
#[derive(Clone, Copy)]
pub(crate) struct WireCall<'a> {
    pub model: &'a Model,
    /// The model as this server lists it.
    pub name: &'a str,
    pub request: &'a Request,
    pub max_tokens: u32,
    pub marks: &'a [u32],
    pub affinity: u64,
    pub batched: bool,
    pub window: Option<u32>,
    pub without: exchange::Without,
    /// The data-parallel engine that is to answer.
    pub rank: Option<u32>,
    /// Leaves the output cap to the server, which then takes what room there is.
    pub is_uncapped: bool,
    pub software: Software,
    /// Where a reply that Gemini paused goes on.
    pub continuation: Option<&'a str>,
}

impl<'a> WireCall<'a> {
    pub fn new(model: &'a Model, request: &'a Request, marks: &'a [u32]) -> Self {
        let (name, max_tokens) =
            (model.wire_name(), request.max_tokens().unwrap_or(model.max_tokens()));
        Self {
            model,
            name,
            request,
            max_tokens,
            marks,
            affinity: 0,
            batched: false,
            window: model.window,
            without: Default::default(),
            rank: None,
            is_uncapped: false,
            software: Software::Hosted,
            continuation: None,
        }
    }

    pub fn of(attempt: Attempt<'a>) -> Self {
        let call = Self::new(attempt.model, attempt.request, attempt.marks);
        Self { affinity: attempt.affinity, ..call }
    }
}

fn chat_url(vendor: Vendor, remote: &Remote, model: &str, path: &[&str]) -> Url {
    match vendor {
        // Its `/openai/v1` takes the deployment as the body's `model`.
        Vendor::Azure if http::last_segment(&remote.base) != Some("v1") => {
            http::joined(&remote.url(&["deployments", model]), path)
        }
        _ => remote.url(path),
    }
}

impl Format {
    pub fn of(dialect: Dialect, model: &Model, is_embedding: bool) -> Self {
        match dialect {
            _ if is_embedding => Self::Embeddings(dialect),
            Dialect::Chat(vendor) if vendor.is_openai() && model.quirks.responses_api => {
                Self::Responses(vendor)
            }
            Dialect::Chat(vendor) => Self::Chat(vendor),
            Dialect::Anthropic => Self::Anthropic,
            Dialect::Gemini => Self::Gemini,
            Dialect::Ollama => Self::Ollama,
            Dialect::Converse => Self::Converse,
            Dialect::Vertex if model.is_claude() => Self::VertexClaude,
            Dialect::Vertex => Self::VertexGemini,
        }
    }

    fn dialect(self) -> Dialect {
        match self {
            Self::Chat(vendor) | Self::Responses(vendor) => Dialect::Chat(vendor),
            Self::Anthropic => Dialect::Anthropic,
            Self::Gemini => Dialect::Gemini,
            Self::Ollama => Dialect::Ollama,
            Self::Converse => Dialect::Converse,
            Self::VertexGemini | Self::VertexClaude => Dialect::Vertex,
            Self::Embeddings(dialect) => dialect,
        }
    }

    fn url(self, remote: &Remote, call: &WireCall<'_>) -> Url {
        let model = call.name;
        let published = |by, method| remote.url(&[by, "models", &format!("{model}:{method}")]);
        match self {
            Self::Converse => converse::url(remote, model),
            Self::VertexGemini => published("google", "generateContent"),
            Self::VertexClaude if anthropic::is_streamed(call) => {
                published("anthropic", "streamRawPredict")
            }
            Self::VertexClaude => published("anthropic", "rawPredict"),
            Self::Chat(vendor) => chat_url(vendor, remote, model, &["chat", "completions"]),
            Self::Responses(_) => remote.url(&["responses"]),
            Self::Anthropic => remote.url(&["messages"]),
            Self::Gemini => gemini::model_url(remote, model, "generateContent"),
            Self::Ollama => remote.sibling(&["api", "chat"]),
            Self::Embeddings(dialect) => embeddings::url(dialect, remote, model),
        }
    }

    pub fn write(self, call: &WireCall<'_>) -> Result<Vec<u8>, Failure> {
        // A worker cannot count on whoever submitted the grid to have checked it.
        let refused = |reason| Failure::new(FailureKind::Misconfigured, reason);
        check(self.dialect(), call.model).map_err(refused)?;
        call.software.check(call.model).map_err(refused)?;
        Ok(match self {
            Self::Chat(vendor) => chat::write(vendor, call),
            Self::Responses(vendor) => responses::write(vendor, call),
            Self::Anthropic | Self::VertexClaude => anthropic::write(self, call),
            Self::Gemini | Self::VertexGemini => gemini::write(self, call),
            Self::Converse => converse::write(call),
            Self::Ollama => ollama::write(call),
            Self::Embeddings(dialect) => embeddings::write(dialect, call).map_err(refused)?,
        })
    }

    /// Ends the answer at the first stop sequence, where the provider could not be asked to.
    pub fn apply_stops(self, call: &WireCall<'_>, mut reply: Reply) -> Reply {
        let sent = call.stop().filter(|_| !matches!(self, Self::Responses(_))).unwrap_or_default();
        let unsent = call.stops().filter(|stop| !sent.contains(stop));
        if call.request.schema().is_none()
            && let Some(end) = unsent.filter_map(|stop| reply.text.find(stop)).min()
        {
            reply.text.truncate(end);
            if reply.finish == Finish::Truncated {
                reply.finish = Finish::Done;
            }
        }
        reply
    }

    /// See [`gemini::pause`].
    fn pause(self, reply: &Reply, body: &[u8]) -> Option<Option<String>> {
        let may_be =
            matches!(self, Self::Gemini | Self::VertexGemini) && reply.finish == Finish::Truncated;
        may_be.then(|| gemini::pause(body)).flatten()
    }

    /// `call` is absent for a batch's results, which come without their requests.
    pub fn read(self, body: &[u8], call: Option<&WireCall<'_>>) -> Result<Reply, Failure> {
        let mut reply = match self {
            Self::Chat(_) => chat::read(body, call),
            Self::Responses(_) => responses::read(body),
            Self::Anthropic | Self::VertexClaude => anthropic::read(body),
            Self::Gemini | Self::VertexGemini => gemini::read(body),
            Self::Converse => converse::read(body),
            Self::Ollama => ollama::read(body, call),
            Self::Embeddings(_) => embeddings::read(body, call),
        }?;
        if call.is_none() && self.pause(&reply, body).is_some() {
            return Err(gemini::unfinished(reply.usage));
        }
        // OpenAI does not say for how long it wrote.
        if matches!(self.dialect(), Dialect::Chat(_))
            && call.is_some_and(|call| call.model.caches_for_long())
        {
            reply.usage.long_cache_write = reply.usage.cache_write;
        }
        Ok(reply)
    }
}
