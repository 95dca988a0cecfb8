//! The half-price batch APIs. A request's id in a batch is its call's key.

mod anthropic;
mod gemini;
mod openai;
mod spool;

use std::time::Duration;

use evalsweep_core::{
    Digest, Failure, FailureKind, Model, Reply, Request, Role, provider::BatchApi,
};
use reqwest::Url;

pub use self::spool::Batch;
use crate::{
    hosted::Hosted,
    http::{self, Remote},
    wire::{self, Dialect, Format, WireCall},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(1800);
/// How far a provider's own clocks may differ, or ours from one that tells no time.
const CLOCK_SKEW_SECONDS: u64 = 300;

/// A batch's results in no particular order, each with its call's key.
pub type BatchResults = Vec<(Digest, Result<Reply, Failure>)>;

/// The batches of one account.
pub struct Batches<'a> {
    api: BatchApi,
    dialect: Dialect,
    remote: &'a Remote,
}

impl<'a> Batches<'a> {
    pub fn of(hosted: &'a Hosted) -> Option<Self> {
        let Hosted { provider, remote } = hosted;
        Some(Self { api: provider.batch?, dialect: provider.dialect, remote })
    }

    pub fn start(&self, model: &Model) -> Result<Batch, Failure> {
        Batch::new(self.api, Format::of(self.dialect, model, false), model)
    }

    pub async fn submit(&self, batch: Batch, tag: &str) -> Result<String, Failure> {
        let (remote, upload) = (self.remote, batch.finish()?);
        let id = match self.api {
            BatchApi::OpenAi => openai::submit(remote, upload, tag).await,
            BatchApi::Anthropic => anthropic::submit(remote, upload).await,
            BatchApi::Gemini => gemini::submit(remote, upload, tag).await,
        };
        id.map_err(|error| remote.explain(error))
    }

    pub async fn find(
        &self,
        tag: &str,
        keys: &[Digest],
        since_unix: u64,
    ) -> Result<Option<String>, Failure> {
        let since =
            i64::try_from(since_unix.saturating_sub(CLOCK_SKEW_SECONDS)).unwrap_or(i64::MAX);
        let id = match self.api {
            BatchApi::OpenAi => openai::find(self.remote, tag, since).await,
            BatchApi::Anthropic => anthropic::find(self.remote, keys, since).await,
            BatchApi::Gemini => gemini::find(self.remote, tag).await,
        };
        id.map_err(|error| self.remote.explain(error))
    }

    pub async fn poll(&self, model: &Model, id: &str) -> Result<Option<BatchResults>, Failure> {
        let format = Format::of(self.dialect, model, false);
        // The requests are gone by now, so only the model's own stop sequences are known.
        let request = Request::chat(Role::Tested, Vec::new());
        let call = WireCall::new(model, &request, &[]);
        let mut results = BatchResults::new();
        let mut collect = |key: &str, body: Result<&str, Failure>| {
            let Some(key) = Digest::from_hex(key) else { return };
            let reply = body.and_then(|body| format.read(body.as_bytes(), None));
            let reply = wire::settle(reply, None, Duration::ZERO);
            let reply =
                reply.map(|reply| Reply { batched: true, ..format.apply_stops(&call, reply) });
            results.push((key, reply.map_err(|error| self.remote.explain(error))));
        };
        let ended = match self.api {
            BatchApi::OpenAi => openai::poll(self.remote, id, &mut collect).await,
            BatchApi::Anthropic => anthropic::poll(self.remote, id, &mut collect).await,
            BatchApi::Gemini => gemini::poll(self.remote, id, &mut collect).await,
        };
        Ok(ended.map_err(|error| self.remote.explain(error))?.then_some(results))
    }
}

/// A time of ours as the provider's clock had it, by the `Date` of one of its answers.
fn on_its_clock(ours: i64, answer: &http::Answer) -> i64 {
    let date = answer.headers.get("date").and_then(|date| date.to_str().ok());
    let theirs =
        date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok());
    ours.saturating_add(
        theirs.map_or(0, |theirs| theirs.as_second() - jiff::Timestamp::now().as_second()).min(0),
    )
}

/// Takes one result: its request's id, and the reply's body or why there is none.
type Collect<'a> = &'a mut (dyn FnMut(&str, Result<&str, Failure>) + Send);

/// An id that a provider gave, before it goes into a path.
fn segment(id: &str) -> Result<&str, Failure> {
    let refused = || Failure::new(FailureKind::Rejected, format!("`{id}` is no valid id"));
    http::is_plain_segment(id).then_some(id).ok_or_else(refused)
}

fn with_query(mut url: Url, pairs: &[(&str, Option<&str>)]) -> Url {
    let pairs = pairs.iter().filter_map(|(name, value)| Some((name, (*value)?)));
    url.query_pairs_mut().extend_pairs(pairs);
    url
}

/// The error of a batch that failed as a whole. Polling it again would not help.
fn failed(id: &str, cause: Failure) -> Failure {
    let kind = match cause.kind {
        FailureKind::NoCredit | FailureKind::QueueFull => cause.kind,
        FailureKind::Throttled => FailureKind::QueueFull,
        _ => FailureKind::BatchFailed,
    };
    Failure::new(kind, format!("batch {id} failed: {}", cause.message))
}

/// A batch that has ended and whose results are deleted has none.
fn unless_deleted(download: Result<(), Failure>) -> Result<(), Failure> {
    download.or_else(|error| if error.kind == FailureKind::NotFound { Ok(()) } else { Err(error) })
}

/// The requests of a batch that has ended. Its results stay, in case they are not stored.
async fn delete_upload(remote: &Remote, file: Option<&str>) {
    let Some(file) = file.and_then(|file| segment(file.trim_start_matches("files/")).ok()) else {
        return;
    };
    if let Err(error) =
        unless_deleted(remote.delete(remote.url(&["files", file]), REQUEST_TIMEOUT).await)
    {
        tracing::warn!("the uploaded file {file} was not deleted: {}", remote.explain(error));
    }
}
