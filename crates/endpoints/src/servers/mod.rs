//! Self-hosted servers: replicas under one name, which come and go.

mod balance;
mod probe;
mod replica;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use evalsweep_grid::{
    provider::{KeyHeader, Provider},
    text::suggestion,
};
use futures::future::join_all;
use reqwest::Url;

use self::{
    balance::Balancer,
    probe::{Inventory, Served},
    replica::Replica,
};
use crate::{
    Attempt, ErrorKind, Offer, Problem, ProviderError, Response, SetupError, Survey,
    http::{self, Env, Remote},
    wire::Dialect,
};

const OLLAMA_PORT: u16 = 11434;

pub(crate) fn spellings(name: &str) -> impl Iterator<Item = &str> {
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

pub(crate) struct Pool {
    name: String,
    replicas: Vec<Replica>,
    balancer: Balancer,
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
        let mut replicas: Vec<Replica> = Vec::new();
        for url in urls {
            let base =
                if http::last_segment(&url).is_none() { http::joined(&url, &["v1"]) } else { url };
            if replicas.iter().all(|replica| replica.remote.base != base) {
                let remote = Remote::new(base, env, &key_variables, KeyHeader::Bearer)?;
                replicas.push(Replica::new(remote, ollama_slots));
            }
        }
        let balancer = Balancer::new(replicas.len());
        Ok(Self { name: name.to_owned(), replicas, balancer, active: AtomicBool::new(true) })
    }

    pub fn activate(&self) {
        self.active.store(true, Relaxed);
    }

    pub async fn survey(&self) -> Survey {
        if !self.active.load(Relaxed) {
            return Survey::default();
        }
        let (mut inventories, mut problems) = (Vec::new(), Vec::new());
        for health in join_all(self.replicas.iter().map(Replica::refresh)).await {
            match health {
                Ok(inventory) => inventories.push(inventory),
                Err(error) => problems.push(Problem {
                    endpoint: self.name.clone(),
                    loading: error.kind == ErrorKind::Overloaded,
                    message: error.message,
                }),
            }
        }
        Survey { offers: self.offers(&inventories), problems }
    }

    /// One offer for each way to write each model's id.
    fn offers(&self, inventories: &[Arc<Inventory>]) -> Vec<Offer> {
        let mut serving: BTreeMap<&str, Vec<(&Inventory, &Served)>> = BTreeMap::new();
        for inventory in inventories {
            for (name, served) in &inventory.models {
                serving.entry(name).or_default().push((inventory, served));
            }
        }
        let mut offers = Vec::new();
        for (name, replicas) in serving {
            let window = replicas.iter().filter_map(|(_, served)| served.window).min();
            let capacity =
                replicas.iter().try_fold(0u32, |sum, (i, _)| sum.checked_add(i.capacity?));
            let cache_tokens =
                replicas.iter().try_fold(0u64, |sum, (i, _)| sum.checked_add(i.cache_tokens?));
            offers.extend(spellings(&self.name).map(|endpoint| Offer {
                scope: format!("{endpoint}/{name}"),
                window,
                capacity,
                cache_tokens,
            }));
        }
        offers
    }

    pub async fn call(&self, attempt: Attempt<'_>) -> Response {
        let name = attempt.model.wire_name();
        let mut serving = self.serving(name);
        if serving.is_empty() {
            join_all(self.replicas.iter().map(Replica::refresh)).await;
            serving = self.serving(name);
        }
        let candidates = serving.iter().map(|(index, inventory)| (*index, inventory.capacity));
        let slot = self.balancer.choose(&candidates.collect::<Vec<_>>(), attempt.affinity);
        let chosen = slot.as_ref().and_then(|slot| {
            let (index, inventory) = serving.iter().find(|(index, _)| *index == slot.replica)?;
            Some((self.replicas.get(*index)?, inventory, inventory.models.get(name)?))
        });
        match chosen {
            Some((replica, inventory, served)) => replica.call(inventory, served, attempt).await,
            None => Err(self.unserved(name)).into(),
        }
    }

    fn serving(&self, model: &str) -> Vec<(usize, Arc<Inventory>)> {
        let up = self.replicas.iter().enumerate().filter_map(|(i, r)| Some((i, r.health()?.ok()?)));
        up.filter(|(_, inventory)| inventory.models.contains_key(model)).collect()
    }

    /// llama.cpp answers to any model's name, so one that is not listed is never sent.
    fn unserved(&self, model: &str) -> ProviderError {
        let health: Result<Vec<_>, _> = self.replicas.iter().filter_map(Replica::health).collect();
        match health {
            Err(down) if matches!(down.kind, ErrorKind::Unauthorized | ErrorKind::Forbidden) => {
                ProviderError { kind: ErrorKind::Unauthorized, ..down }
            }
            Err(down) => ProviderError::new(ErrorKind::ReplicaDown, down.message),
            Ok(inventories) => {
                let listed = inventories.iter().flat_map(|i| i.models.keys().map(String::as_str));
                let hint = suggestion(model, listed);
                let message = format!("endpoint `{}` does not serve `{model}`{hint}", self.name);
                ProviderError::new(ErrorKind::Misconfigured, message)
            }
        }
    }
}
