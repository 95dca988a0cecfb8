//! The gRPC services: wire types in, engine commands out.

mod export;
mod runs;
mod work;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64},
};

use evalsweep_core::{Digest, Manifest, RunSpec};
use subtle::ConstantTimeEq;
use tokio::sync::{mpsc, oneshot};
use tonic::{Request, Status, service::Interceptor};

use crate::{
    Time,
    chunks::{ChunkStore, ChunkStoreError},
    driver::{Input, Urgency},
    engine::{CommandError, Engine, stored_record},
    plan::Plan,
    store::{Store, StoreError},
};

#[derive(Clone)]
pub struct Service {
    pub inputs: mpsc::UnboundedSender<Input>,
    pub store: Arc<dyn Store>,
    pub store_is_up: Arc<AtomicBool>,
    pub chunk_store: Arc<ChunkStore>,
    pub sessions: Arc<AtomicU64>,
    pub lease: std::time::Duration,
}

fn stopping<T>(_: T) -> Status {
    Status::unavailable("the coordinator is stopping")
}

impl Service {
    /// Runs a command on the engine. `urgency` says when it is answered.
    pub async fn command<T: Send + 'static>(
        &self,
        urgency: Urgency,
        command: impl FnOnce(&mut Engine, Time) -> Result<T, CommandError> + Send + 'static,
    ) -> Result<T, Status> {
        let (answer, answered) = oneshot::channel();
        let input = Input::Command(
            Box::new(move |engine, now| {
                let result = command(engine, now);
                Box::new(move || drop(answer.send(result)))
            }),
            urgency,
        );
        self.inputs.send(input).map_err(stopping)?;
        Ok(answered.await.map_err(stopping)??)
    }

    /// Brings a run that has ended back into memory, and keeps it there for a while.
    pub async fn unshelve(&self, name: &str) -> Result<(), Status> {
        let name = name.to_owned();
        let reach =
            self.command(Urgency::AtOnce, move |engine, now| Ok(engine.reach_for(&name, now)));
        let Some(ticket) = reach.await? else { return Ok(()) };
        let stored = self.store.load_run(ticket.run).await?;
        let record = stored_record(&stored)?;
        let expanded = self.on_disk(move |chunks| {
            expand(chunks, &record.namespace, record.spec.get().as_bytes(), None)
        });
        let plan = plan_unless_lost(expanded.await)?;
        self.command(Urgency::AtOnce, move |engine, now| {
            Ok(engine.unshelve(ticket, stored, plan, now)?)
        })
        .await
    }

    /// A command about the named run, which may have to be read from the store first.
    async fn on_run<T: Send + 'static>(
        &self,
        name: String,
        urgency: Urgency,
        command: impl FnOnce(&mut Engine, &str, Time) -> Result<T, CommandError> + Send + 'static,
    ) -> Result<T, Status> {
        self.unshelve(&name).await?;
        self.command(urgency, move |engine, now| command(engine, &name, now)).await
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ChunkStore) -> Result<T, Status> + Send + 'static,
    ) -> Result<T, Status> {
        let chunk_store = Arc::clone(&self.chunk_store);
        tokio::task::spawn_blocking(move || work(&chunk_store)).await.map_err(stopping)?
    }
}

/// A run whose text is lost has no plan. One whose object store is down must be tried again.
pub fn plan_unless_lost(expanded: Result<Plan, Status>) -> Result<Option<Plan>, Status> {
    match expanded {
        Err(status) if status.code() == tonic::Code::Unavailable => Err(status),
        expanded => Ok(expanded.ok()),
    }
}

/// Expands a spec whose manifests are stored, under another scoring version if one is given. Blocks.
pub fn expand(
    chunk_store: &ChunkStore,
    namespace: &str,
    spec_json: &[u8],
    scoring: Option<u32>,
) -> Result<Plan, Status> {
    let invalid = |error: &dyn std::error::Error| Status::invalid_argument(error.to_string());
    let mut spec = RunSpec::from_json(spec_json).map_err(|error| invalid(&error))?;
    spec.scoring = scoring.unwrap_or(spec.scoring);
    let mut manifests = Vec::new();
    for dataset in &spec.datasets {
        for chunk in chunk_store.page(namespace, &[dataset.manifest]).map_err(text_status)? {
            manifests.push(Manifest::decode(&chunk).map_err(|error| invalid(&error))?.into());
        }
    }
    Plan::new(spec, &manifests).map_err(|error| invalid(&error))
}

impl From<CommandError> for Status {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::NoSuchRun { .. } => Self::not_found(error.to_string()),
            CommandError::Running(_) | CommandError::NotRunning(_) => {
                Self::failed_precondition(error.to_string())
            }
            CommandError::Spec(_)
            | CommandError::Books(_)
            | CommandError::OtherIdentity { .. }
            | CommandError::NoSuchModel { .. } => Self::invalid_argument(error.to_string()),
            CommandError::Shelved(_) => Self::unavailable(error.to_string()),
            CommandError::NoPlan(error) => text_status(error),
            CommandError::Store(error) => error.into(),
        }
    }
}

fn text_status(error: ChunkStoreError) -> Status {
    match error {
        ChunkStoreError::Bucket(_) => Status::unavailable(error.to_string()),
        _ => Status::failed_precondition(error.to_string()),
    }
}

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error.to_string())
    }
}

/// Lets in only requests that carry the coordinator's token, if it has one.
#[derive(Clone)]
pub struct TokenAuth(Option<Digest>);

impl TokenAuth {
    pub fn new(token: Option<&str>) -> Self {
        Self(token.map(|token| Digest::of(format!("Bearer {}", token.trim()).as_bytes())))
    }
}

impl Interceptor for TokenAuth {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let Some(expected) = self.0 else { return Ok(request) };
        let refusal = match request.metadata().get("authorization") {
            // Comparing hashes keeps the token's length out of the timing too.
            Some(given) if bool::from(Digest::of(given.as_bytes()).0.ct_eq(&expected.0)) => {
                return Ok(request);
            }
            Some(_) => {
                "the coordinator refused the token; set EVALSWEEP_TOKEN to the one that it has"
            }
            None => "the coordinator requires a token; set EVALSWEEP_TOKEN to the one that it has",
        };
        Err(Status::unauthenticated(refusal))
    }
}
