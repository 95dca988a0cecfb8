//! One step of a provider batch: submit it, find it after a crash, or poll it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use bytes::Bytes;
use evalsweep_endpoints::{Fault, ProviderError, Recovery};
use evalsweep_grid::{CallError, Calls, Digest, Model, Reply, Request};
use evalsweep_proto::{
    PAGE_BYTES, WorkStub,
    v1::{
        Assign, BatchJob, BatchNews, BatchReply, BatchState, CallName, Failure, batch_job::Step,
        report::Kind,
    },
};
use prost::Message;
use tokio::sync::mpsc;

use crate::{
    Shared,
    attempt::{failure, reply_json},
    calls::{no_such_role, read_stored},
    fetch::persist,
    unit::{self, Plan},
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

pub async fn run(shared: Arc<Shared>, plan: Option<Arc<Plan>>, order: BatchJob) {
    let job = Job {
        shared: &shared,
        run: order.run,
        tag: &order.tag,
        model: serde_json::from_slice(&order.model_json).unwrap_or_default(),
        keys: order.keys.iter().filter_map(|key| Digest::from_bytes(key)).collect(),
    };
    let news = match (order.step, plan) {
        (Some(Step::Submit(submit)), Some(plan)) => job.submit(&plan, &submit.units).await,
        (Some(Step::FindSince(since)), _) => job.find(since).await,
        (Some(Step::Poll(id)), _) => job.poll(&id).await,
        _ => job.news(BatchState::Unknown),
    };
    shared.line.report(Kind::BatchNews(news));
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

    fn failed(&self, state: BatchState, error: &ProviderError) -> BatchNews {
        BatchNews { failure: Some(failure(error)), ..self.news(state) }
    }

    async fn submit(&self, plan: &Plan, units: &[Assign]) -> BatchNews {
        let (endpoints, coordinator) = (&self.shared.endpoints, self.shared.link.work());
        let bought = async {
            let mut batch = endpoints.new_batch(&self.model)?;
            for (assign, key) in units.iter().zip(&self.keys) {
                if let Some(request) = self.rewrite(plan, assign, *key, &coordinator).await {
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
            Recovery::Retry(Fault::Lost | Fault::TimedOut | Fault::Overloaded | Fault::Other) => {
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
        plan: &Plan,
        assign: &Assign,
        key: Digest,
        coordinator: &WorkStub,
    ) -> Option<Request> {
        let (found, mut request) = mpsc::unbounded_channel();
        let calls = Rewrite { plan, assign, key, coordinator, found };
        tokio::select! {
            request = request.recv() => request,
            _ = unit::conclude(self.shared, plan, assign, &calls) => None,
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
        let (results, why_missing) = match self.shared.endpoints.poll_batch(&self.model, id).await {
            Ok(None) => return self.pending(id.to_owned()),
            Ok(Some(results)) => (results, format!("batch {id} ended without this request")),
            Err(error) if matches!(error.recovery(), Recovery::Fail) => {
                (Vec::new(), error.to_string())
            }
            Err(error) => return self.failed(BatchState::Unknown, &error),
        };
        let answered: HashSet<Digest> = results.iter().map(|(key, _)| *key).collect();
        let missing =
            self.keys.iter().filter(|key| !answered.contains(key)).map(|key| BatchReply {
                key: Bytes::copy_from_slice(&key.0),
                failure: Some(Failure { reason: why_missing.clone(), ..Failure::default() }),
                retry: true,
                ..BatchReply::default()
            });
        let (mut news, mut size) = (self.news(BatchState::Partial), 0);
        for line in results.into_iter().map(|(key, result)| line(key, result)).chain(missing) {
            size += line.encoded_len();
            news.replies.push(line);
            if size >= PAGE_BYTES {
                self.shared.line.report(Kind::BatchNews(news));
                (news, size) = (self.news(BatchState::Partial), 0);
            }
        }
        BatchNews { replies: news.replies, ..self.news(BatchState::Ended) }
    }
}

fn line(key: Digest, result: Result<Reply, ProviderError>) -> BatchReply {
    let key = Bytes::copy_from_slice(&key.0);
    match result {
        Ok(reply) => BatchReply {
            key,
            reply_json: reply_json(&Reply { batched: true, ..reply }),
            ..Default::default()
        },
        Err(error) => {
            let retry = matches!(error.recovery(), Recovery::Retry(_) | Recovery::Wait(_));
            BatchReply { key, failure: Some(failure(&error)), retry, ..Default::default() }
        }
    }
}

/// Answers from the checkpoint alone, and catches one request.
struct Rewrite<'a> {
    plan: &'a Plan,
    assign: &'a Assign,
    key: Digest,
    coordinator: &'a WorkStub,
    found: mpsc::UnboundedSender<Request>,
}

#[async_trait::async_trait]
impl Calls for Rewrite<'_> {
    async fn call(&self, request: Request) -> Result<Reply, CallError> {
        let callee = self.plan.callee(self.assign, &request.role);
        let key = request.key(callee.ok_or_else(|| no_such_role(&request.role))?.identity);
        if key == self.key {
            let _ = self.found.send(request);
            return std::future::pending().await;
        }
        let name = CallName { run: self.assign.run, key: Bytes::copy_from_slice(&key.0) };
        let stored = persist(|| {
            let (mut coordinator, name) = (self.coordinator.clone(), name.clone());
            async move { coordinator.stored_reply(name).await }
        });
        match stored.await.map_err(|status| CallError::Failed(status.message().into()))?.reply_json
        {
            // The unit went on past this call with no reply, which only a refusal for length allows.
            json if json.is_empty() => Err(CallError::TooLong(String::new())),
            json => read_stored(&json),
        }
    }
}
