//! All the endpoints of one process, by name.

mod spec;

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use evalsweep_core::{
    Digest, Failure, FailureKind, HARNESSES, Model, Payload,
    provider::{PROVIDERS, canonical_scope},
    text::suggestion,
};
use evalsweep_programs::{Adapter, OwnCalls, Programs};
use evalsweep_providers::{
    Attempt, Batch, BatchResults, Batches, Hosted, Offer, Pool, Response, SetupError, Survey,
    spellings,
};
use evalsweep_serving::{self as serve, Node, ServeFile};
use futures::future::join_all;

pub use self::spec::EndpointSpec;
use self::spec::Target;

pub struct Endpoints {
    /// An endpoint that is known but not set up holds the reason, for whoever asks for it.
    by_name: BTreeMap<String, Result<Endpoint, SetupError>>,
    node: Option<Node>,
    adapters: Vec<Adapter>,
}

enum Endpoint {
    Hosted(Box<Hosted>),
    Servers(Pool),
    Programs(Programs),
}

impl Endpoints {
    /// A flag replaces what the variables say about an endpoint of the same name.
    pub fn new(specs: &[EndpointSpec], env: &HashMap<String, String>) -> Result<Self, SetupError> {
        let mut by_name = BTreeMap::new();
        for provider in PROVIDERS {
            let endpoint = match provider.hosted {
                true => Hosted::new(provider, env).map(Box::new).map(Endpoint::Hosted),
                false => Pool::from_variables(provider, env).map(Endpoint::Servers),
            };
            by_name.insert(provider.name.to_owned(), endpoint);
        }
        let mut flagged: BTreeMap<String, Vec<&Target>> = BTreeMap::new();
        for spec in specs {
            flagged.entry(canonical_scope(&spec.name)).or_default().push(&spec.target);
        }
        for (name, targets) in flagged {
            by_name.insert(name.clone(), Ok(Endpoint::from_flags(&name, &targets, env)?));
        }
        for (name, endpoint) in &by_name {
            if let Err(error @ SetupError::Variable { .. }) = endpoint {
                tracing::warn!("endpoint `{name}` is left out: {error}");
            }
        }
        for harness in HARNESSES {
            let reason = format!(
                "this harness is not set up; install it, and name its interpreter with --harness {harness}=PYTHON"
            );
            by_name
                .entry(harness.into())
                .or_insert(Err(SetupError::Spec { name: harness.into(), reason }));
        }
        Ok(Self { by_name, node: None, adapters: Vec::new() })
    }

    /// Lets this process run a harness's installed tasks, and task files below `task_folders`.
    pub fn add_harness(
        &mut self,
        name: &str,
        python: &Path,
        task_folders: &[PathBuf],
        env: &HashMap<String, String>,
    ) -> Result<(), SetupError> {
        let unusable = |reason| SetupError::Spec { name: name.into(), reason };
        if !HARNESSES.contains(&name) {
            return Err(unusable(format!(
                "--harness knows no such harness{}",
                suggestion(name, HARNESSES)
            )));
        }
        let adapter = Adapter::unpack(name, python).map_err(|error| {
            unusable(format!("cannot write its adapter to a temporary folder: {error}"))
        })?;
        let mut env = env.clone();
        env.insert(
            "EVALSWEEP_TASK_FOLDERS".into(),
            serde_json::json!(Vec::from_iter(task_folders.iter().map(|it| it.to_string_lossy())))
                .to_string(),
        );
        self.by_name.insert(
            name.into(),
            Ok(Endpoint::Programs(Programs::new(vec![adapter.command.clone()], &env))),
        );
        self.adapters.push(adapter);
        Ok(())
    }

    /// Sets up each harness that is on the `PATH` and has no endpoint yet.
    pub fn find_harnesses(
        &mut self,
        task_folders: &[PathBuf],
        env: &HashMap<String, String>,
    ) -> Result<(), SetupError> {
        for name in HARNESSES {
            if let Some(python) = Adapter::find_python(name)
                .filter(|_| !matches!(self.by_name.get(name), Some(Ok(_))))
            {
                self.add_harness(name, &python, task_folders, env)?;
            }
        }
        Ok(())
    }

    /// Gives this endpoint's programs the providers' own keys.
    pub fn make_direct(&mut self, name: &str) -> Result<(), SetupError> {
        let Some(Ok(Endpoint::Programs(programs))) = self.by_name.get_mut(name) else {
            return Err(SetupError::Spec {
                name: name.into(),
                reason: "--direct names it, but it is no `exec:` endpoint".into(),
            });
        };
        programs.is_direct = true;
        Ok(())
    }

    /// Whether an endpoint of this name is known, set up or not.
    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Lets this process start the file's models, beside any other server of their endpoint.
    pub fn serving(
        mut self,
        file: ServeFile,
        env: &HashMap<String, String>,
    ) -> Result<Self, SetupError> {
        let mut pool = match self.by_name.remove(serve::ENDPOINT) {
            Some(Ok(Endpoint::Servers(pool))) => pool,
            Some(Ok(_)) => {
                let reason = "--serve needs that name; give the program another".into();
                return Err(SetupError::Spec { name: serve::ENDPOINT.into(), reason });
            }
            _ => Pool::new(serve::ENDPOINT, Vec::new(), env)?,
        };
        pool.is_managed = true;
        self.by_name.insert(serve::ENDPOINT.into(), Ok(Endpoint::Servers(pool)));
        Ok(Self { node: Some(Node::new(file, env)), ..self })
    }

    fn node(&self) -> Option<(&Node, &Pool)> {
        match self.by_name.get(serve::ENDPOINT)? {
            Ok(Endpoint::Servers(pool)) => Some((self.node.as_ref()?, pool)),
            _ => None,
        }
    }

    /// Sets what the GPUs are to hold, by id and once for each replica. Surveys then work towards it.
    pub fn serve(&self, ids: Vec<String>, forget_failures: bool) {
        if let Some(node) = &self.node {
            node.order(ids, forget_failures);
        }
    }

    /// Returns once the servers that this process started have ended.
    pub async fn stop_servers(&self) {
        if let Some((node, pool)) = self.node() {
            node.stop(pool).await;
        }
    }

    /// vLLM's own metrics as last read, each labelled with its server.
    pub fn server_metrics(&self) -> String {
        let pools = self
            .by_name
            .values()
            .flatten()
            .filter_map(|it| if let Endpoint::Servers(pool) = it { Some(pool) } else { None });
        pools.map(Pool::metrics).collect()
    }

    /// Finds what would make every call to the model fail, without the network.
    ///
    /// Checking an `ollama/` model where no address is set also makes later surveys look at
    /// Ollama's default one, which is otherwise left alone.
    pub fn check(&self, model: &Model) -> Result<(), SetupError> {
        if model.is_built_in() {
            return Ok(());
        }
        let endpoint = self.find(model)?;
        let settings = match endpoint {
            Endpoint::Hosted(hosted) => hosted.check(model),
            Endpoint::Servers(pool) => pool.check(model),
            Endpoint::Programs(programs) => programs.check(),
        };
        settings.map_err(|reason| SetupError::Model { model: model.id.clone(), reason })?;
        if model.batch {
            self.batches(model)?;
        }
        Ok(())
    }

    /// Whether its calls go to a provider that sends a bill.
    pub fn is_hosted(&self, model: &Model) -> bool {
        matches!(self.find(model), Ok(Endpoint::Hosted(_)))
    }

    /// Nothing if this process does not have the model's endpoint.
    pub fn is_program(&self, model: &Model) -> Option<bool> {
        self.find(model).ok().map(|endpoint| matches!(endpoint, Endpoint::Programs(_)))
    }

    pub fn has_edited_program(&self) -> bool {
        self.by_name
            .values()
            .flatten()
            .any(|it| matches!(it, Endpoint::Programs(programs) if programs.is_edited()))
    }

    /// Asks self-hosted servers for their health and models. Hosted providers are never asked.
    pub async fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        if let Some((node, pool)) = self.node() {
            (survey.gpus, survey.is_changing) = (node.advance(pool).await, true);
        }
        let whole = |name: &str, weights: Vec<String>| {
            let offer = |name: &str| Offer {
                scope: name.to_owned(),
                weights: weights.clone(),
                ..Offer::default()
            };
            Survey { offers: spellings(name).map(offer).collect(), ..Survey::default() }
        };
        let parts = self.by_name.iter().map(async |(name, endpoint)| match endpoint {
            Ok(Endpoint::Servers(pool)) => pool.survey().await,
            Ok(Endpoint::Hosted(_)) => whole(name, Vec::new()),
            Ok(Endpoint::Programs(programs)) => whole(name, programs.identities()),
            Err(_) => Survey::default(),
        });
        for part in join_all(parts.collect::<Vec<_>>()).await {
            survey.offers.extend(part.offers);
            survey.problems.extend(part.problems);
            survey.queue_room += part.queue_room;
            survey.is_changing |= part.is_changing;
        }
        survey
    }

    /// One attempt, with no retry.
    pub async fn call(&self, attempt: Attempt<'_>) -> Response {
        self.call_with(attempt, None).await
    }

    /// Without `own_calls`, a program's gateway refuses all.
    pub async fn call_with(
        &self,
        attempt: Attempt<'_>,
        own_calls: Option<Arc<dyn OwnCalls>>,
    ) -> Response {
        match self.find(attempt.model) {
            Ok(Endpoint::Hosted(_) | Endpoint::Servers(_))
                if matches!(attempt.request.payload, Payload::Program(_))
                    || attempt.request.callees.is_some() =>
            {
                let problem =
                    "`via:` and `agent:` need a program; set its endpoint up as NAME=exec:COMMAND";
                Err(Failure::new(FailureKind::Misconfigured, problem)).into()
            }
            Ok(Endpoint::Hosted(hosted)) => hosted.call(attempt).await,
            // Boxed, or every hosted call would carry the larger futures of these.
            Ok(Endpoint::Servers(pool)) => Box::pin(pool.call(attempt)).await,
            Ok(Endpoint::Programs(programs)) => {
                Box::pin(programs.call(attempt, own_calls)).await.into()
            }
            Err(error) => Err(error.into()).into(),
        }
    }

    pub fn new_batch(&self, model: &Model) -> Result<Batch, Failure> {
        self.batches(model)?.start(model)
    }

    /// Buys the batch, and gives the provider's id for it. After an error that may have come too
    /// late to stop it (`Lost`, `TimedOut`, any 5xx), ask [`Self::find_batch`] before buying again.
    pub async fn submit_batch(&self, batch: Batch, tag: &str) -> Result<String, Failure> {
        self.batches(batch.model())?.submit(batch, tag).await
    }

    /// Looks for a batch whose id was lost. An error means that it cannot be told yet.
    pub async fn find_batch(
        &self,
        model: &Model,
        tag: &str,
        keys: &[Digest],
        since_unix: u64,
    ) -> Result<Option<String>, Failure> {
        self.batches(model)?.find(tag, keys, since_unix).await
    }

    /// `None` while the batch runs. One that expired or was cancelled may lack some keys. One that
    /// failed as a whole is an error whose recovery is `Fail` or `StopAccount`.
    pub async fn poll_batch(
        &self,
        model: &Model,
        id: &str,
    ) -> Result<Option<BatchResults>, Failure> {
        self.batches(model)?.poll(model, id).await
    }

    fn find(&self, model: &Model) -> Result<&Endpoint, SetupError> {
        match self.by_name.get(&canonical_scope(model.endpoint())) {
            Some(endpoint) => endpoint.as_ref().map_err(SetupError::clone),
            None => Err(SetupError::UnknownEndpoint {
                model: model.id.clone(),
                endpoint: model.endpoint().to_owned(),
                suggestion: suggestion(model.endpoint(), self.by_name.keys().map(String::as_str)),
            }),
        }
    }

    fn batches(&self, model: &Model) -> Result<Batches<'_>, SetupError> {
        let batches = match self.find(model)? {
            Endpoint::Hosted(hosted) => Batches::of(hosted),
            Endpoint::Servers(_) | Endpoint::Programs(_) => None,
        };
        batches.ok_or_else(|| SetupError::NoBatchApi { model: model.id.clone() })
    }
}

impl Endpoint {
    fn from_flags(
        name: &str,
        targets: &[&Target],
        env: &HashMap<String, String>,
    ) -> Result<Self, SetupError> {
        let (mut urls, mut commands) = (Vec::new(), Vec::new());
        for target in targets {
            match target {
                Target::Server(url) => urls.push(url.clone()),
                Target::Program(command) => commands.push(command.clone()),
            }
        }
        match (urls.is_empty(), commands.is_empty()) {
            (_, true) => Pool::new(name, urls, env).map(Self::Servers),
            (true, _) => Ok(Self::Programs(Programs::new(commands, env))),
            _ => Err(SetupError::Spec {
                name: name.to_owned(),
                reason: "it names both a server and a program; give them different names".into(),
            }),
        }
    }
}
