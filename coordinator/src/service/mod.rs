//! The gRPC services: wire types in, engine commands out.

mod export;
mod runs;
mod work;

use std::sync::{Arc, atomic::AtomicU64};

use evalsweep_grid::{Digest, Manifest, RunSpec};
use subtle::ConstantTimeEq;
use tokio::sync::{mpsc, oneshot};
use tonic::{Request, Status, service::Interceptor};

use crate::{
    Time,
    chunks::{Libraries, LibraryError},
    driver::Input,
    engine::{CommandError, Engine},
    plan::Plan,
    store::{Store, StoreError},
};

#[derive(Clone)]
pub struct Service {
    pub inputs: mpsc::UnboundedSender<Input>,
    pub store: Arc<dyn Store>,
    pub libraries: Arc<Libraries>,
    pub sessions: Arc<AtomicU64>,
}

fn stopping<T>(_: T) -> Status {
    Status::unavailable("the coordinator is stopping")
}

impl Service {
    /// Runs a command on the engine, and returns once all that it did is stored.
    async fn command<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Engine, Time) -> Result<T, CommandError> + Send + 'static,
    ) -> Result<T, Status> {
        let (answer, answered) = oneshot::channel();
        let input = Input::Command(Box::new(move |engine, now| {
            let result = command(engine, now);
            Box::new(move || drop(answer.send(result)))
        }));
        self.inputs.send(input).map_err(stopping)?;
        Ok(answered.await.map_err(stopping)??)
    }

    async fn on_disk<T: Send + 'static, E: Into<Status> + Send + 'static>(
        &self,
        work: impl FnOnce(&Libraries) -> Result<T, E> + Send + 'static,
    ) -> Result<T, Status> {
        let libraries = Arc::clone(&self.libraries);
        tokio::task::spawn_blocking(move || work(&libraries))
            .await
            .map_err(stopping)?
            .map_err(Into::into)
    }
}

/// Expands a spec whose manifests are in the library. Blocks.
pub fn expand(
    libraries: &Libraries,
    library: &str,
    spec_json: bytes::Bytes,
) -> Result<Plan, Status> {
    let invalid = |error: &dyn std::error::Error| Status::invalid_argument(error.to_string());
    let spec: RunSpec = serde_json::from_slice(&spec_json).map_err(|error| invalid(&error))?;
    let mut manifests = Vec::new();
    for dataset in &spec.datasets {
        for chunk in libraries.page(library, &[dataset.manifest])? {
            manifests.push(Manifest::decode(&chunk).map_err(|error| invalid(&error))?);
        }
    }
    Plan::new(spec, spec_json, manifests).map_err(|error| invalid(&error))
}

impl From<CommandError> for Status {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::NoSuchRun { .. } => Self::not_found(error.to_string()),
            CommandError::Running(_) => Self::failed_precondition(error.to_string()),
            CommandError::Spec(_) => Self::invalid_argument(error.to_string()),
            CommandError::NoPlan(error) => error.into(),
            CommandError::Store(error) => error.into(),
        }
    }
}

impl From<LibraryError> for Status {
    fn from(error: LibraryError) -> Self {
        Self::failed_precondition(error.to_string())
    }
}

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error.to_string())
    }
}

/// Lets in only requests that carry the coordinator's token, if it has one.
#[derive(Clone)]
pub struct Doorman(Option<Digest>);

impl Doorman {
    pub fn new(token: Option<&str>) -> Self {
        Self(token.map(|token| Digest::of(format!("Bearer {}", token.trim()).as_bytes())))
    }
}

impl Interceptor for Doorman {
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
