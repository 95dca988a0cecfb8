//! A coordinator and one worker inside this process.

use std::{
    net::Ipv4Addr,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use evalsweep_client::{Folder, LiveAddress, Remote};
use evalsweep_coordinator::{Config, Coordinator, StartError, StoreError};
use evalsweep_core::{Model, text::suggestion};
use evalsweep_proto::{Link, LinkOptions};
use evalsweep_providers::Survey;
use evalsweep_worker::Endpoints;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    args::{ExecutionArgs, Serving},
    exit::bad_input,
    http,
};

/// The worker cannot die alone, so a lease that ran out would only mean a busy or sleeping machine.
const LEASE: Duration = Duration::from_secs(300);
const JOIN_POLL: Duration = Duration::from_millis(2);
const LOADING_POLL: Duration = Duration::from_secs(1);

pub struct Local {
    pub link: Link,
    _live_address: LiveAddress,
    pub endpoints: Arc<Endpoints>,
    /// Until the worker is started.
    worker_config: Option<evalsweep_worker::Config>,
    worker: Service,
    coordinator: Service,
}

/// A task that runs until it is told to stop.
#[derive(Default)]
struct Service {
    task: JoinSet<Result<()>>,
    stop: CancellationToken,
}

impl Service {
    /// Never returns for a service that is not running.
    async fn failure(&mut self, name: &str) -> anyhow::Error {
        match self.task.join_next().await {
            Some(Ok(Ok(()))) => anyhow!("the {name} ended before the run did"),
            Some(Ok(Err(error))) => error,
            Some(Err(panic)) => anyhow!("the {name} failed: {panic}"),
            None => std::future::pending().await,
        }
    }

    async fn stop(&mut self) -> Result<()> {
        self.stop.cancel();
        self.task.join_next().await.unwrap_or(Ok(Ok(())))?
    }
}

impl Local {
    pub async fn start(args: &ExecutionArgs, folder: &Folder, run: &str) -> Result<Self> {
        let endpoints = args.work.open_endpoints(Serving::Itself)?;
        let monitored = http::serve(args.work.http_listen, Some(endpoints.clone())).await?;
        // Other users of this machine can reach the port, and must not spend this user's keys.
        let token = Some(format!("{:032x}", rand::random::<u128>()));
        let config = || Config {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            data_dir: Folder::data_in(folder.path()),
            store: args.place.local_store(run),
            lease: LEASE,
            token: token.clone(),
            tls: None,
            embedded: true,
            standby: false,
        };
        let started = match Coordinator::start(config()).await {
            Err(StartError::Store(StoreError::Corrupt { store, cause }))
                if folder.holds_calls() =>
            {
                let kept = folder.set_checkpoint_aside()?;
                tracing::warn!(
                    "{store} is damaged ({cause}), and is kept as {}; the run goes on from calls.jsonl, which \
                     has the replies up to the last time that results were written",
                    kept.display()
                );
                Coordinator::start(config()).await
            }
            started => started,
        };
        let started = started.map_err(bad_input)?;
        monitored.follow_coordinator(&started);
        let address =
            LinkOptions { url: started.address().to_string(), token, ..LinkOptions::default() };
        let (link, _live_address) = (Link::new(&address)?, LiveAddress::publish(folder, &address)?);
        let mut coordinator = Service::default();
        let stop = coordinator.stop.clone();
        coordinator.task.spawn(async { Ok(started.serve(stop).await?) });
        let worker_config = Some(args.work.worker_config(link.clone(), endpoints.clone()));
        Ok(Self {
            link,
            _live_address,
            endpoints,
            worker_config,
            worker: Service::default(),
            coordinator,
        })
    }

    pub fn is_hosted(&self, model: &Model) -> bool {
        self.endpoints.is_hosted(model)
    }

    /// The models that this process cannot call, and why. It waits for servers that are loading.
    pub async fn unusable<'a>(
        &self,
        models: &[&'a Model],
        patience: Duration,
    ) -> Vec<(&'a Model, String)> {
        let (mut unusable, mut waiting) = (Vec::new(), Vec::new());
        for &model in models.iter().filter(|model| !model.is_built_in()) {
            match self.endpoints.check(model) {
                Ok(()) => waiting.push(model),
                Err(error) => unusable.push((model, error.to_string())),
            }
        }
        let (start, mut told) = (Instant::now(), false);
        while !waiting.is_empty() {
            let survey = self.endpoints.survey().await;
            for model in std::mem::take(&mut waiting) {
                if is_offered(model, &survey) {
                    // Only now is it known which settings its server takes.
                    unusable.extend(
                        self.endpoints.check(model).err().map(|error| (model, error.to_string())),
                    );
                    continue;
                }
                match why_not_offered(model, &survey) {
                    (reason, false) => unusable.push((model, reason)),
                    (reason, true) if start.elapsed() >= patience => {
                        unusable
                            .push((model, format!("{reason}; --wait-seconds allows it longer")));
                    }
                    (reason, true) => {
                        if !std::mem::replace(&mut told, true) {
                            tracing::info!("{reason}; waiting");
                        }
                        waiting.push(model);
                    }
                }
            }
            if !waiting.is_empty() {
                tokio::time::sleep(LOADING_POLL).await;
            }
        }
        unusable
    }

    /// Returns once the coordinator knows the worker, so that no model seems to lack one.
    pub async fn start_worker(&mut self) -> Result<()> {
        let Some(config) = self.worker_config.take() else { return Ok(()) };
        let drain = self.worker.stop.clone();
        self.worker.task.spawn(async { Ok(evalsweep_worker::run(config, drain).await?) });
        let all_runs = Remote::new(self.link.clone(), "");
        let joined = async {
            while all_runs.status(Duration::ZERO).await?.workers == 0 {
                tokio::time::sleep(JOIN_POLL).await;
            }
            Ok(())
        };
        self.supervise(joined).await
    }

    /// Runs `work` unless the coordinator or the worker fails first.
    pub async fn supervise<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            error = self.coordinator.failure("coordinator") => Err(error),
            error = self.worker.failure("worker") => Err(error),
        }
    }

    /// Returns once the calls in flight are stored.
    pub async fn drain(&mut self) -> Result<()> {
        tokio::select! {
            drained = self.worker.stop() => drained,
            error = self.coordinator.failure("coordinator") => Err(error),
        }
    }

    pub async fn stop(mut self) -> Result<()> {
        self.drain().await?;
        self.coordinator.stop().await
    }
}

fn is_offered(model: &Model, survey: &Survey) -> bool {
    survey.offers.iter().any(|offer| offer.scope == model.id || offer.scope == model.endpoint())
        || survey.gpus.models.iter().any(|it| it.id == model.id)
}

/// The reason, and whether waiting may help.
fn why_not_offered(model: &Model, survey: &Survey) -> (String, bool) {
    let problems = survey.problems.iter().filter(|problem| problem.endpoint == model.endpoint());
    if let Some(problem) = problems.max_by_key(|problem| problem.loading) {
        return (format!("{}: {}", model.id, problem.message), problem.loading);
    }
    if survey.gpus.unfinished.contains(&model.id) {
        return (format!("the weights of {} are still being written", model.id), true);
    }
    let prefix = format!("{}/", model.endpoint());
    let known = survey
        .offers
        .iter()
        .map(|offer| &*offer.scope)
        .chain(survey.gpus.models.iter().map(|it| &*it.id));
    let hint = suggestion(&model.id, known.filter(|id| id.starts_with(&prefix)));
    if !survey.gpus.models.is_empty() && model.endpoint() == "vllm" {
        return (format!("the serve file has no model `{}`{hint}", model.wire_name()), false);
    }
    (format!("the server of `{}` does not list {}{hint}", model.endpoint(), model.id), false)
}
