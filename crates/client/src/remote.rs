//! One run on one coordinator. Every request is repeated until the coordinator answers.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use backon::Retryable;
use bytes::Bytes;
use evalsweep_core::{Digest, Reply, RunSpec};
use evalsweep_proto::{
    Link, MAX_SPEC_BYTES, PROTOCOL, RunsStub, backoff, describe, is_transient, v1,
};
use tonic::{Code, Status};

use crate::{ClientError, Result};

/// A coordinator that has never answered is more likely mistyped than restarting.
const FIRST_CONTACT: Duration = Duration::from_secs(8);
/// TLS reports this as a broken connection, but no retry will mend it.
const UNTRUSTED: &str = "invalid peer certificate";

#[derive(Clone)]
pub struct Remote {
    link: Link,
    run: String,
    contacted: Arc<AtomicBool>,
    patience: Duration,
    /// That of the grid that this client submitted, or 0.
    grid_hash: Arc<AtomicU64>,
}

#[derive(Clone, Copy, Default)]
pub struct Start {
    /// Sets the run's checkpoint aside.
    pub fresh: bool,
    /// Starts no call until the run is submitted again.
    pub hold: bool,
}

impl Remote {
    /// An empty `run` stands for all runs, in [`Self::status`].
    pub fn new(link: Link, run: &str) -> Self {
        Self {
            link,
            run: run.to_owned(),
            contacted: Arc::default(),
            patience: Duration::MAX,
            grid_hash: Arc::default(),
        }
    }

    /// Another run on the same coordinator.
    pub fn of_run(&self, run: &str) -> Self {
        Self { run: run.to_owned(), grid_hash: Arc::default(), ..self.clone() }
    }

    /// Refuses the status of another grid than this client submitted.
    pub(crate) fn check_is_own(&self, status: &v1::RunStatus) -> Result<()> {
        match self.grid_hash.load(Ordering::Relaxed) {
            own if own == 0 || own == status.grid_hash => Ok(()),
            _ => Err(ClientError::Coordinator {
                url: self.url().to_owned(),
                cause: format!(
                    "another grid has been submitted as `{}`, in place of this one. What this one paid \
                     for is kept: run it again later, or under another --name with `--reuse {0}`",
                    self.run
                ),
            }),
        }
    }

    /// Gives up on an outage that lasts this long.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    pub fn run(&self) -> &str {
        &self.run
    }

    pub fn url(&self) -> &str {
        self.link.url()
    }

    pub(crate) fn name(&self) -> v1::RunName {
        v1::RunName { run: self.run.clone() }
    }

    /// Starts `request` again after each break, so it must be safe to repeat from its beginning.
    pub(crate) async fn retrying<T, F>(&self, mut request: impl FnMut(RunsStub) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let mut outage: Option<Instant> = None;
        let may_pass = |status: &Status| {
            if !is_transient(status) || describe(status).starts_with(UNTRUSTED) {
                return false;
            }
            if self.patience.is_zero() {
                return false;
            }
            let began = outage.get_or_insert_with(|| {
                let (url, cause) = (self.url(), describe(status));
                tracing::warn!("no answer from the coordinator at {url} ({cause}); trying again");
                Instant::now()
            });
            let is_mistyped =
                !self.contacted.load(Ordering::Relaxed) && began.elapsed() >= FIRST_CONTACT;
            began.elapsed() < self.patience && !is_mistyped
        };
        let answer = (|| request(self.link.runs())).retry(backoff()).when(may_pass).await;
        self.contacted.fetch_or(answer.is_ok(), Ordering::Relaxed);
        answer.map_err(|status| self.refusal(&status))
    }

    fn refusal(&self, status: &Status) -> ClientError {
        let (url, cause) = (self.url().to_owned(), describe(status));
        match status.code() {
            _ if cause.starts_with(UNTRUSTED) => ClientError::BadInput(format!(
                "the certificate of {url} is not trusted ({cause}); name its issuer with --tls-ca"
            )),
            _ if is_transient(status) => ClientError::Unreachable { url, cause },
            Code::Unauthenticated | Code::PermissionDenied => ClientError::BadInput(format!(
                "the coordinator at {url} needs its token, and got none or another; set EVALSWEEP_TOKEN to the one that it was started with"
            )),
            Code::InvalidArgument | Code::NotFound | Code::FailedPrecondition => {
                ClientError::BadInput(cause)
            }
            _ => ClientError::Coordinator { url, cause },
        }
    }

    /// Those of `digests` that the coordinator lacks.
    pub async fn missing(&self, digests: impl Iterator<Item = Digest>) -> Result<HashSet<Digest>> {
        let digests = digests.map(|digest| Bytes::copy_from_slice(&digest.0)).collect();
        let names = &v1::ChunkNames { run: self.run.clone(), digests };
        let answer =
            self.retrying(|mut runs| async move { runs.missing_chunks(names.clone()).await });
        Ok(answer.await?.get_ref().digests.iter().filter_map(|d| Digest::from_bytes(d)).collect())
    }

    /// Sends those of one page of chunks that the coordinator lacks.
    pub async fn put(&self, page: Vec<(Digest, Vec<u8>)>) -> Result<()> {
        let missing = self.missing(page.iter().map(|(digest, _)| *digest)).await?;
        let wanted = page.into_iter().filter(|(digest, _)| missing.contains(digest));
        let chunks = wanted.map(|(_, chunk)| Bytes::from(chunk)).collect();
        let chunks = &v1::Chunks { run: self.run.clone(), chunks };
        if !chunks.chunks.is_empty() {
            self.retrying(|mut runs| async move { runs.put_chunks(chunks.clone()).await }).await?;
        }
        Ok(())
    }

    pub async fn submit(
        &self,
        spec: &RunSpec,
        Start { fresh, hold }: Start,
    ) -> Result<v1::RunStatus> {
        let json = spec.to_json().to_string();
        if json.len() > MAX_SPEC_BYTES {
            return Err(ClientError::BadInput(format!(
                "the grid with its templates is over {} MB; split it into several runs",
                MAX_SPEC_BYTES >> 20
            )));
        }
        let request = &v1::SubmitRequest {
            run: self.run.clone(),
            spec_json: json.into(),
            fresh,
            hold,
            submission: rand::random(),
        };
        let answer = self.retrying(|mut runs| async move { runs.submit(request.clone()).await });
        let status = answer.await?.into_inner();
        self.grid_hash.store(status.grid_hash, Ordering::Relaxed);
        Ok(status)
    }

    /// All the coordinator's runs.
    pub async fn all_runs(&self) -> Result<Vec<v1::RunStatus>> {
        Ok(self.of_run("").status(Duration::ZERO).await?.runs)
    }

    /// Answers when the run ends, or after `wait`. Submitting and fetching ask this first, so it is
    /// where a coordinator of another version is refused.
    pub async fn status(&self, wait: Duration) -> Result<v1::StatusResponse> {
        let wait_ms = u32::try_from(wait.as_millis()).unwrap_or(u32::MAX);
        let request = &v1::StatusRequest { run: self.run.clone(), wait_ms };
        let answer = self.retrying(|mut runs| async move { runs.status(request.clone()).await });
        let answer = answer.await?.into_inner();
        if answer.protocol != PROTOCOL {
            let (url, side) =
                (self.url(), if answer.protocol < PROTOCOL { "older" } else { "newer" });
            return Err(ClientError::BadInput(format!(
                "the coordinator at {url} is {side} than this evalsweep; upgrade so that both, and the workers, run one version"
            )));
        }
        Ok(answer)
    }

    pub async fn cancel(&self) -> Result<v1::RunStatus> {
        let answer = self.retrying(|mut runs| async move { runs.cancel(self.name()).await });
        Ok(answer.await?.into_inner())
    }

    /// Holds or releases these models, or all if none is named.
    pub async fn pause(&self, models: Vec<String>, resume: bool) -> Result<v1::RunStatus> {
        let request = &v1::PauseRequest { run: self.run.clone(), models, resume };
        let answer = self.retrying(|mut runs| async move { runs.pause(request.clone()).await });
        Ok(answer.await?.into_inner())
    }

    /// The replies that the run has to these calls.
    pub async fn replies(&self, keys: &[Digest]) -> Result<HashMap<Digest, Reply>> {
        let request = &v1::CallKeys {
            run: self.run.clone(),
            keys: keys.iter().flat_map(|key| key.0).collect(),
        };
        let calls = self.retrying(|mut runs| async move {
            let (mut pages, mut calls) =
                (runs.get_calls(request.clone()).await?.into_inner(), Vec::new());
            while let Some(page) = pages.message().await? {
                calls.extend(page.calls);
            }
            Ok(calls)
        });
        let parse = |call: v1::StoredCall| {
            let reply =
                serde_json::from_slice(&call.reply_json).map_err(ClientError::damaged("a reply"));
            let key = Digest::from_bytes(&call.key)?;
            Some(reply.map(|reply| (key, reply)))
        };
        calls.await?.into_iter().filter_map(parse).collect()
    }

    pub async fn delete(&self) -> Result<()> {
        self.retrying(|mut runs| async move { runs.delete(self.name()).await }).await.map(drop)
    }

    /// Empty for a run that was never submitted.
    pub async fn finished_units(&self) -> Result<HashSet<Digest>> {
        self.retrying(|mut runs| async move {
            let mut finished = HashSet::new();
            let mut pages = match runs.finished_units(self.name()).await {
                Err(status) if status.code() == Code::NotFound => return Ok(finished),
                answer => answer?.into_inner(),
            };
            while let Some(page) = pages.message().await? {
                finished.extend(page.keys.as_chunks().0.iter().copied().map(Digest));
            }
            Ok(finished)
        })
        .await
    }
}
