//! One step of a provider batch: submit it, find it after a crash, or poll it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use crate::Endpoints;
use bytes::Bytes;
use evalsweep_core::{Calls, Digest, Failure, FailureKind, Model, Recovery, Reply, Request};
use evalsweep_proto::{
    PAGE_BYTES, WorkStub,
    v1::{Assign, BatchJob, BatchNews, BatchReply, BatchState, batch_job::Step, report::Kind},
};
use prost::Message;
use tokio::sync::mpsc;

use crate::{
    Shared,
    attempt::reply_json,
    calls::look_up,
    unit::{self, LoadedRun},
};

/// The least and the most to wait after a provider has throttled the buying of a batch.
const THROTTLED_PAUSE: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(60));

struct Job<'a> {
    shared: &'a Shared,
    run: u64,
    tag: &'a str,
    model: Model,
    keys: Vec<Digest>,
}

pub async fn run(shared: Arc<Shared>, loaded: Option<Arc<LoadedRun>>, order: BatchJob) {
    let Ok(model) = serde_json::from_slice(&order.model_json) else {
        let failure = Failure::other("the batch's model cannot be read").into();
        let news = BatchNews {
            run: order.run,
            tag: order.tag,
            failure: Some(failure),
            ..BatchNews::default()
        };
        return shared.outbox.report(Kind::BatchNews(news));
    };
    let job = Job {
        shared: &shared,
        run: order.run,
        tag: &order.tag,
        model,
        keys: order.keys.iter().filter_map(|key| Digest::from_bytes(key)).collect(),
    };
    let news = match (order.step, loaded) {
        (Some(Step::Submit(submit)), Some(loaded)) => job.submit(&loaded, &submit.units).await,
        (Some(Step::FindSince(since)), _) => job.find(since).await,
        (Some(Step::Poll(id)), _) => job.poll(&id).await,
        _ => job.news(BatchState::Unknown),
    };
    shared.outbox.report(Kind::BatchNews(news));
}

impl Job<'_> {
    fn news(&self, state: BatchState) -> BatchNews {
        BatchNews {
            run: self.run,
            tag: self.tag.to_owned(),
            state: state.into(),
            ..BatchNews::default()
        }
    }

    fn pending(&self, provider_id: String) -> BatchNews {
        BatchNews { provider_id, ..self.news(BatchState::Pending) }
    }

    fn failed(&self, state: BatchState, error: &Failure) -> BatchNews {
        BatchNews { failure: Some(error.clone().into()), ..self.news(state) }
    }

    async fn submit(&self, loaded: &LoadedRun, units: &[Assign]) -> BatchNews {
        let (endpoints, coordinator) = (&self.shared.endpoints, self.shared.link.work());
        let bought = async {
            let mut batch = endpoints.new_batch(&self.model)?;
            for (assign, key) in units.iter().zip(&self.keys) {
                if let Some(request) = self.rewrite(loaded, assign, *key, &coordinator).await {
                    batch.add(*key, &request, &[])?;
                }
            }
            endpoints.submit_batch(batch, self.tag).await
        };
        let error = match bought.await {
            Ok(id) => return self.pending(id),
            Err(error) => error,
        };
        match error.recovery() {
            // The provider may have taken it all the same.
            Recovery::Retry(kind) if kind != FailureKind::Unreachable => {
                return self.failed(BatchState::Unknown, &error);
            }
            Recovery::Wait(hint) => {
                let pause = hint.unwrap_or_default().clamp(THROTTLED_PAUSE.0, THROTTLED_PAUSE.1);
                self.shared.drain.run_until_cancelled(tokio::time::sleep(pause)).await;
            }
            _ => {}
        }
        self.failed(BatchState::Absent, &error)
    }

    /// Replays a unit up to the call with this key.
    async fn rewrite(
        &self,
        loaded: &LoadedRun,
        assign: &Assign,
        key: Digest,
        coordinator: &WorkStub,
    ) -> Option<Request> {
        let (found, mut request) = mpsc::unbounded_channel();
        let calls =
            Rewrite { loaded, assign, key, coordinator, endpoints: &self.shared.endpoints, found };
        tokio::select! {
            request = request.recv() => request,
            _ = unit::conclude(self.shared, loaded, assign, &calls) => None,
        }
    }

    async fn find(&self, since: u64) -> BatchNews {
        match self.shared.endpoints.find_batch(&self.model, self.tag, &self.keys, since).await {
            Ok(Some(id)) => self.pending(id),
            Ok(None) => self.news(BatchState::Absent),
            Err(error) => self.failed(BatchState::Unknown, &error),
        }
    }

    async fn poll(&self, id: &str) -> BatchNews {
        let (results, why_missing, kind) = match self
            .shared
            .endpoints
            .poll_batch(&self.model, id)
            .await
        {
            Ok(None) => return self.pending(id.to_owned()),
            // It may have been answered and billed, and its result deleted since.
            Ok(Some(results)) => (
                results,
                format!("batch {id} ended without this request"),
                FailureKind::Disconnected,
            ),
            // Only the provider's word on the batch ends it, never a failure to ask.
            Err(error) => match error.kind {
                FailureKind::BatchFailed => (Vec::new(), error.to_string(), FailureKind::Other),
                FailureKind::QueueFull => return self.failed(BatchState::Ended, &error),
                FailureKind::NotFound => {
                    let message = format!(
                        "this key's account has no batch {id}; if that is so again on the next run, its \
                         requests are bought anew ({error})"
                    );
                    return self.failed(BatchState::Absent, &Failure { message, ..error });
                }
                _ => return self.failed(BatchState::Unknown, &error),
            },
        };
        let answered: HashSet<Digest> = results.iter().map(|(key, _)| *key).collect();
        let missing =
            self.keys.iter().filter(|key| !answered.contains(key)).map(|key| BatchReply {
                key: Bytes::copy_from_slice(&key.0),
                failure: Some(Failure::new(kind, &*why_missing).into()),
                retry: true,
                ..BatchReply::default()
            });
        let (mut news, mut size) = (self.news(BatchState::Partial), 0);
        for line in results.into_iter().map(|(key, result)| line(key, result)).chain(missing) {
            size += line.encoded_len();
            news.replies.push(line);
            if size >= PAGE_BYTES {
                self.shared.outbox.report(Kind::BatchNews(news));
                (news, size) = (self.news(BatchState::Partial), 0);
            }
        }
        BatchNews { replies: news.replies, ..self.news(BatchState::Ended) }
    }
}

fn line(key: Digest, result: Result<Reply, Failure>) -> BatchReply {
    let key = Bytes::copy_from_slice(&key.0);
    match result {
        Ok(reply) => BatchReply {
            key,
            reply_json: reply_json(&Reply { batched: true, ..reply }),
            ..Default::default()
        },
        Err(error) => {
            let retry = matches!(error.recovery(), Recovery::Retry(_) | Recovery::Wait(_));
            BatchReply { key, failure: Some(error.into()), retry, ..Default::default() }
        }
    }
}

/// Answers from the checkpoint alone, and catches one request.
struct Rewrite<'a> {
    loaded: &'a LoadedRun,
    assign: &'a Assign,
    key: Digest,
    coordinator: &'a WorkStub,
    endpoints: &'a Endpoints,
    found: mpsc::UnboundedSender<Request>,
}

#[async_trait::async_trait]
impl Calls for Rewrite<'_> {
    async fn call(&self, request: Request) -> Result<Reply, Failure> {
        let callee = self.loaded.callee(self.assign, &request.role)?;
        let (key, fallback) = callee.keys(&request, self.endpoints);
        if key == self.key {
            let _ = self.found.send(request);
            return std::future::pending().await;
        }
        for key in [key].into_iter().chain(fallback) {
            if let Some(reply) = look_up(self.coordinator, self.assign.run, key).await? {
                return Ok(reply);
            }
        }
        // The unit went on past this call with no reply, which only a refusal for length allows.
        Err(Failure::too_long(String::new()))
    }

    async fn stored(&self, request: Request) -> Option<Reply> {
        self.call(request).await.ok()
    }
}
