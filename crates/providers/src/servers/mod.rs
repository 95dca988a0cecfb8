//! Self-hosted servers: replicas under one name, which come and go.

mod balance;
mod crowding;
mod probe;
mod replica;
mod vllm;
mod weights;
mod window;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use evalsweep_core::{
    Failure, FailureKind, identity,
    provider::{Dialect, KeyHeader, Provider, Vendor},
    text::suggestion,
};
use futures::future::join_all;
use parking_lot::{Mutex, MutexGuard};
use reqwest::Url;

use self::{
    balance::{Balancer, Candidate},
    crowding::Suspects,
    probe::Inventory,
};
pub use self::{
    replica::Replica,
    weights::{identify_weights, is_weight_file},
};
use crate::{
    Attempt, Offer, Problem, Response, SetupError, Survey,
    http::{self, Env, Remote},
};

const OLLAMA_PORT: u16 = 11434;

pub fn spellings(name: &str) -> impl Iterator<Item = &str> {
    [name].into_iter().chain(Provider::of(name).aliases.iter().copied())
}

/// `OLLAMA_HOST` is also what the server binds to, so it may be as little as `0.0.0.0` or `:8080`.
fn ollama_url(address: &str) -> Result<Url, String> {
    if address.contains("://") {
        return http::parse_url(address);
    }
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let host = if address.starts_with(':') { "127.0.0.1" } else { "" };
    let mut url = http::parse_url(&format!("http://{host}{address}"))?;
    if !has_port {
        // Fails only for a URL without a host, which `parse_url` never gives.
        let _ = url.set_port(Some(OLLAMA_PORT));
    }
    Ok(url)
}

pub struct Pool {
    name: String,
    replicas: Mutex<Vec<Arc<Replica>>>,
    /// This process adds and removes replicas, so a model that is missing may be on its way out or in.
    pub is_managed: bool,
    balancer: Balancer,
    suspects: Suspects,
    /// False for a default address that nobody has asked for.
    active: AtomicBool,
}

impl Pool {
    /// The server that litellm's variables name.
    pub fn from_variables(provider: &Provider, env: &Env) -> Result<Self, SetupError> {
        let (variable, address) = http::address(provider, env)?;
        let url = match provider.dialect {
            Dialect::Ollama => ollama_url(address),
            _ => http::parse_url(address),
        };
        let url = url.map_err(|reason| SetupError::Variable { variable, reason })?;
        let active = http::variable(env, provider.address_variables).is_some().into();
        Ok(Self { active, ..Self::new(provider.name, vec![url], env)? })
    }

    pub fn new(name: &str, urls: Vec<Url>, env: &Env) -> Result<Self, SetupError> {
        let variable =
            |name: &str| format!("{}_API_KEY", name.to_uppercase().replace(['-', '.'], "_"));
        let key_variables: Vec<String> = spellings(name).map(variable).collect();
        let key_variables: Vec<&str> = key_variables.iter().map(String::as_str).collect();
        // Ollama does not tell how many requests it serves at once.
        let ollama_slots = http::variable(env, &["OLLAMA_NUM_PARALLEL"])
            .and_then(|(_, slots)| slots.parse().ok())
            .map_or(1, |slots: u32| slots.max(1));
        let mut replicas: Vec<Arc<Replica>> = Vec::new();
        for url in urls {
            let base =
                if http::last_segment(&url).is_none() { http::joined(&url, &["v1"]) } else { url };
            if replicas.iter().all(|replica| replica.remote.base != base) {
                let remote = Remote::new(base, env, &key_variables, KeyHeader::Bearer)?;
                replicas.push(Replica::new(remote, ollama_slots).into());
            }
        }
        let (replicas, balancer) = (replicas.into(), Balancer::new());
        Ok(Self {
            name: name.to_owned(),
            replicas,
            is_managed: false,
            balancer,
            suspects: Suspects::default(),
            active: AtomicBool::new(true),
        })
    }

    fn replicas(&self) -> MutexGuard<'_, Vec<Arc<Replica>>> {
        self.replicas.lock()
    }

    pub fn add(&self, replica: Arc<Replica>) {
        self.replicas().push(replica);
    }

    pub fn remove(&self, replica: &Replica) {
        self.replicas().retain(|it| it.id != replica.id);
    }

    /// Those that were healthy when last asked.
    fn up(&self) -> Vec<(Arc<Replica>, Arc<Inventory>)> {
        self.replicas().iter().filter_map(|it| Some((Arc::clone(it), it.health()?.ok()?))).collect()
    }

    async fn refresh(&self) -> Vec<Failure> {
        let replicas = self.replicas().clone();
        let healths = join_all(Vec::from_iter(replicas.iter().map(|it| it.refresh()))).await;
        healths.into_iter().filter_map(Result::err).collect()
    }

    pub fn metrics(&self) -> String {
        let mut text = String::new();
        for (replica, inventory) in self.up() {
            for (name, rest) in inventory
                .metrics_text
                .lines()
                .filter(|it| it.starts_with("vllm:"))
                .filter_map(|it| it.split_once('{'))
            {
                text += &format!("{name}{{server=\"{}\",{rest}\n", replica.id);
            }
        }
        text
    }

    pub fn activate(&self) {
        self.active.store(true, Relaxed);
    }

    /// Finds what would make every call to the model fail, without the network.
    pub fn check(&self, model: &evalsweep_core::Model) -> Result<(), String> {
        self.activate();
        let mut serving =
            self.up().into_iter().filter(|(_, it)| it.models.contains_key(model.wire_name()));
        serving.try_for_each(|(_, inventory)| inventory.software.check(model))?;
        let is_ollama = model.provider().dialect == Dialect::Ollama;
        crate::wire::check(
            if is_ollama { Dialect::Ollama } else { Dialect::Chat(Vendor::SelfHosted) },
            model,
        )
    }

    pub async fn survey(&self) -> Survey {
        if !self.active.load(Relaxed) {
            return Survey::default();
        }
        let problem = |error: Failure| Problem {
            endpoint: self.name.clone(),
            loading: error.kind == FailureKind::Overloaded,
            message: error.message,
        };
        let problems = self.refresh().await.into_iter().map(problem).collect();
        let up = self.up();
        let queues = Vec::from_iter(up.iter().filter_map(|(replica, inventory)| {
            Some((replica.in_flight(), replica.queue_room(inventory)?))
        }));
        Survey {
            offers: self.offers(&up),
            problems,
            queue_room: queues.iter().map(|(_, room)| room).sum(),
            is_changing: queues.iter().any(|(in_flight, _)| *in_flight > 0),
            ..Survey::default()
        }
    }

    /// One offer for each way to write each model's id.
    fn offers(&self, up: &[(Arc<Replica>, Arc<Inventory>)]) -> Vec<Offer> {
        let mut serving: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (replica, inventory) in up {
            for (name, served) in &inventory.models {
                serving.entry(name).or_default().push((replica, inventory, served));
            }
        }
        let mut offers = Vec::new();
        for (name, replicas) in serving {
            let each = || replicas.iter();
            let cache_use = each().map(|(replica, inventory, _)| replica.cache_use(inventory));
            let (hits, queries) =
                cache_use.fold((0.0, 0.0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
            let offer = Offer {
                scope: String::new(),
                window: each().filter_map(|(.., served)| served.window).min(),
                capacity: each().try_fold(0u32, |sum, (replica, it, _)| {
                    sum.checked_add(it.slots.or(replica.queue_room(it))?)
                }),
                cache_tokens: each()
                    .try_fold(0u64, |sum, (_, it, _)| sum.checked_add(it.metrics.cache_tokens?)),
                server: each().map(|(replica, ..)| replica.id).min().unwrap_or(0),
                shares_running: each().all(|(_, inventory, _)| inventory.shares_running),
                weights: BTreeSet::from_iter(
                    each().filter_map(|(replica, _, served)| replica.weights(served)),
                )
                .into_iter()
                .collect(),
                cache_hit_share: (queries > 0.0)
                    .then(|| (1000.0 * hits / queries).round() / 1000.0),
            };
            offers.extend(
                spellings(&self.name)
                    .map(|endpoint| Offer { scope: format!("{endpoint}/{name}"), ..offer.clone() }),
            );
        }
        offers
    }

    pub async fn call(&self, attempt: Attempt<'_>) -> Response {
        let mut serving = self.serving(attempt);
        if serving.is_empty() {
            self.refresh().await;
            serving = self.serving(attempt);
        }
        let engines = serving.iter().flat_map(|(replica, it)| {
            (0..it.metrics.engines).map(|rank| Candidate {
                id: (replica.id, rank),
                slots: it.slots,
                shares_running: it.shares_running,
            })
        });
        let slot = self.balancer.choose(&Vec::from_iter(engines), attempt.affinity);
        let chosen = slot.as_ref().and_then(|slot| {
            let (replica, inventory) =
                serving.iter().find(|(replica, _)| replica.id == slot.engine.0)?;
            Some((
                replica,
                inventory,
                inventory.models.get(attempt.model.wire_name())?,
                slot.engine.1,
            ))
        });
        match chosen {
            Some((replica, inventory, served, rank)) => {
                replica
                    .call(
                        (inventory, served, rank),
                        attempt,
                        self.is_managed.then_some(&self.suspects),
                    )
                    .await
            }
            None => Err(self.unserved(attempt.model.wire_name())).into(),
        }
    }

    fn serving(&self, attempt: Attempt<'_>) -> Vec<(Arc<Replica>, Arc<Inventory>)> {
        let mut up = self.up();
        up.retain(|(replica, inventory)| {
            let weights = inventory
                .models
                .get(attempt.model.wire_name())
                .map(|served| replica.weights(served));
            weights.is_some_and(|weights| {
                weights
                    .as_deref()
                    .zip(attempt.weights)
                    .is_none_or(|(has, wanted)| identity::are_same(has, wanted))
            })
        });
        up
    }

    /// llama.cpp answers to any model's name, so one that is not listed is never sent.
    fn unserved(&self, model: &str) -> Failure {
        let health: Result<Vec<_>, _> =
            self.replicas().iter().filter_map(|it| it.health()).collect();
        match health {
            Err(down)
                if matches!(down.kind, FailureKind::Unauthorized | FailureKind::Forbidden) =>
            {
                Failure { kind: FailureKind::Unauthorized, ..down }
            }
            Err(down) => Failure::new(FailureKind::ReplicaDown, down.message),
            Ok(inventories)
                if self.is_managed
                    || inventories.iter().any(|it| it.models.contains_key(model)) =>
            {
                Failure::new(
                    FailureKind::ReplicaDown,
                    format!("no server has the weights of `{model}` loaded just now"),
                )
            }
            Ok(inventories) => {
                let listed = inventories.iter().flat_map(|i| i.models.keys().map(String::as_str));
                let hint = suggestion(model, listed);
                let message = format!("endpoint `{}` does not serve `{model}`{hint}", self.name);
                Failure::new(FailureKind::Misconfigured, message)
            }
        }
    }
}
