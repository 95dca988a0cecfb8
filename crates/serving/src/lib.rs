//! The model servers that a worker starts on its own GPUs. The coordinator says which; this gets there.

mod file;
mod process;

use std::{
    collections::{BTreeMap, HashMap},
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
    time::{Duration, Instant},
};

use evalsweep_core::{identity, provider::KeyHeader};
use parking_lot::Mutex;
use serde_json::json;

pub use self::file::ServeFile;
use self::{file::Weights, process::Process};
use evalsweep_providers::{
    Gpus, Loadable, Pool, Replica,
    http::{self, Env, Remote},
};

/// What a grid calls these models: `vllm/NAME`.
pub const ENDPOINT: &str = "vllm";
const LOADS_ALLOWED: u32 = 2;
const STOP_PATIENCE: Duration = Duration::from_secs(20);
const ADAPTER_TIMEOUT: Duration = Duration::from_secs(120);
const FOLDER_INTERVAL: Duration = Duration::from_secs(2);

pub struct Node {
    file: ServeFile,
    env: Env,
    /// Ids, one for each server or adapter, and whether failures are to be forgotten.
    orders: Mutex<(Vec<String>, bool)>,
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    known: BTreeMap<String, Weights>,
    listed_at: Option<Instant>,
    servers: Vec<Server>,
    /// By name: the loads that failed in a row, and what the last one said.
    failures: HashMap<String, (u32, String)>,
    load_seconds: HashMap<String, u32>,
}

struct Server {
    name: String,
    /// What it was started with, and the adapters that it has loaded since.
    loaded: Vec<Weights>,
    gpus: Vec<String>,
    replica: Arc<Replica>,
    process: Process,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Loading(Instant),
    Ready,
    /// It gets no new call, and finishes those that it has.
    Draining,
    Stopping(Instant),
}

fn id_of(name: &str) -> String {
    format!("{ENDPOINT}/{name}")
}

impl Server {
    /// Whether other weights have been written over some that it has loaded.
    fn is_outdated(&self, known: &BTreeMap<String, Weights>) -> bool {
        let is_replaced = |loaded: &Weights| {
            known
                .get(&loaded.name)
                .is_some_and(|now| !identity::are_same(&now.identity, &loaded.identity))
        };
        self.loaded.iter().any(is_replaced)
    }
    fn stays(&self) -> bool {
        matches!(self.phase, Phase::Loading(_) | Phase::Ready)
    }
}

impl State {
    fn fail(&mut self, name: &str, why: String) {
        tracing::warn!("{} did not load: {why}", id_of(name));
        let (times, last) = self.failures.entry(name.to_owned()).or_default();
        (*times, *last) = (*times + 1, why);
    }

    fn failure(&self, name: &str) -> Option<String> {
        let (_, why) = self.failures.get(name).filter(|(times, _)| *times >= LOADS_ALLOWED)?;
        Some(format!("{} failed to load {LOADS_ALLOWED} times: {why}", id_of(name)))
    }

    fn identity(&self, weights: &Weights) -> String {
        let parent = weights.adapter_of.as_ref().and_then(|parent| self.known.get(parent));
        parent.map_or(weights.identity.clone(), |parent| {
            format!("{} on {}", weights.identity, parent.identity)
        })
    }

    fn loadable(&self, weights: &Weights, file: &ServeFile) -> Loadable {
        let parent = weights.adapter_of.as_ref().and_then(|parent| self.known.get(parent));
        let count = |is_it: fn(Phase) -> bool| {
            self.servers.iter().filter(|it| it.name == weights.name && is_it(it.phase)).count()
                as u32
        };
        Loadable {
            id: id_of(&weights.name),
            weights: self.identity(weights),
            gpus: weights.gpus,
            window: file.window(parent.unwrap_or(weights)),
            adapter_of: weights.adapter_of.as_deref().map(id_of),
            ready: count(|phase| phase == Phase::Ready),
            loading: count(|phase| matches!(phase, Phase::Loading(_))),
            load_seconds: self.load_seconds.get(&weights.name).copied(),
            failure: self
                .failure(&weights.name)
                .or_else(|| self.failure(weights.adapter_of.as_ref()?)),
        }
    }
}

impl Node {
    pub fn new(file: ServeFile, env: &Env) -> Self {
        Self { file, env: env.clone(), orders: Mutex::default(), state: Default::default() }
    }

    pub fn order(&self, ids: Vec<String>, forget_failures: bool) {
        let mut orders = self.orders.lock();
        *orders = (ids, orders.1 || forget_failures);
    }

    /// Takes one step towards the orders.
    pub async fn advance(&self, pool: &Pool) -> Gpus {
        let mut state = self.state.lock().await;
        // Weights that are replaced while they load must be noticed before they answer.
        let is_loading = state.servers.iter().any(|it| matches!(it.phase, Phase::Loading(_)));
        if is_loading || state.listed_at.is_none_or(|at| at.elapsed() > FOLDER_INTERVAL) {
            state.known = self.file.weights().into_iter().map(|it| (it.name.clone(), it)).collect();
            state.listed_at = Some(Instant::now());
        }
        let (ids, forget_failures) = {
            let mut orders = self.orders.lock();
            (orders.0.clone(), std::mem::take(&mut orders.1))
        };
        if forget_failures {
            state.failures.clear();
        }
        let ordered = ids
            .iter()
            .filter_map(|id| state.known.get(id.strip_prefix(ENDPOINT)?.strip_prefix('/')?));
        let (adapters, mut lacking): (Vec<_>, Vec<_>) =
            ordered.cloned().partition(|it| it.adapter_of.is_some());
        for mut server in std::mem::take(&mut state.servers) {
            // A run that keeps it busy may go on with the weights that it began with.
            let is_due = server.is_outdated(&state.known) && server.replica.in_flight() == 0;
            let place = lacking
                .iter()
                .position(|it| it.name == server.name)
                .filter(|_| server.stays() && !is_due);
            if server.stays() && place.map(|at| lacking.remove(at)).is_none() {
                pool.remove(&server.replica);
                server.phase = Phase::Draining;
            }
            self.tend(server, &adapters, pool, &mut state).await;
        }
        for weights in lacking {
            self.start(&weights, &mut state);
        }
        Gpus {
            count: self.file.gpus.len() as u32,
            models: state.known.values().map(|it| state.loadable(it, &self.file)).collect(),
        }
    }

    /// Puts the server back unless it has ended.
    async fn tend(&self, mut server: Server, adapters: &[Weights], pool: &Pool, state: &mut State) {
        let is_late = match server.phase {
            Phase::Loading(since) => since.elapsed().as_secs() >= self.file.load_timeout_seconds,
            Phase::Stopping(since) => since.elapsed() > STOP_PATIENCE,
            Phase::Ready | Phase::Draining => false,
        };
        if server.process.has_ended() || is_late {
            pool.remove(&server.replica);
            let output = server.process.kill().await;
            let how = if is_late {
                "it was not ready within `load_timeout_seconds`"
            } else {
                "its server ended"
            };
            match server.phase {
                Phase::Loading(_) => {
                    state.fail(&server.name, format!("{how}; its last output: {output}"))
                }
                Phase::Ready => tracing::warn!(
                    "the server of {} ended; its last output: {output}",
                    id_of(&server.name)
                ),
                Phase::Draining | Phase::Stopping(_) => {
                    tracing::info!("unloaded {}", id_of(&server.name))
                }
            }
            return;
        }
        match server.phase {
            Phase::Loading(since)
                if server
                    .replica
                    .refresh()
                    .await
                    .is_ok_and(|it| it.models.contains_key(&server.name)) =>
            {
                state.failures.remove(&server.name);
                state
                    .load_seconds
                    .insert(server.name.clone(), since.elapsed().as_secs_f64().ceil() as u32);
                pool.add(Arc::clone(&server.replica));
                server.phase = Phase::Ready;
            }
            Phase::Draining if server.replica.in_flight() == 0 => {
                server.process.ask_to_stop();
                server.phase = Phase::Stopping(Instant::now());
            }
            _ => {}
        }
        if server.phase == Phase::Ready {
            load_adapters(&mut server, adapters, state).await;
        }
        state.servers.push(server);
    }

    /// Does nothing until enough GPUs are free.
    fn start(&self, weights: &Weights, state: &mut State) {
        let is_free = |gpu: &&String| !state.servers.iter().any(|server| server.gpus.contains(gpu));
        let gpus = Vec::from_iter(
            self.file.gpus.iter().filter(is_free).take(weights.gpus as usize).cloned(),
        );
        if gpus.len() < weights.gpus as usize || state.failure(&weights.name).is_some() {
            return;
        }
        tracing::info!("loading {} on GPU {}", id_of(&weights.name), gpus.join(", "));
        match self.launch(weights, &gpus) {
            Ok((replica, process)) => {
                replica.declare(&weights.name, weights.identity.clone());
                let (name, phase) = (weights.name.clone(), Phase::Loading(Instant::now()));
                state.servers.push(Server {
                    name,
                    gpus,
                    replica,
                    process,
                    phase,
                    loaded: vec![weights.clone()],
                });
            }
            Err(why) => state.fail(&weights.name, why),
        }
    }

    fn launch(
        &self,
        weights: &Weights,
        gpus: &[String],
    ) -> Result<(Arc<Replica>, Process), String> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr());
        let address = address.map_err(|error| format!("no port is free: {error}"))?;
        let remote = Remote::new(
            http::parse_url(&format!("http://{address}/v1"))?,
            &Env::new(),
            &[],
            KeyHeader::Bearer,
        );
        let mut env = self.env.clone();
        env.insert("CUDA_VISIBLE_DEVICES".into(), gpus.join(","));
        if self.file.has_adapters(&weights.name) {
            env.insert("VLLM_ALLOW_RUNTIME_LORA_UPDATING".into(), "1".into());
        }
        let command = self.file.command(weights, address.port());
        let process = Process::start(&command, &env)
            .map_err(|error| format!("`{}` cannot be started: {error}", command[0]))?;
        Ok((Replica::new(remote.map_err(|error| error.to_string())?, 1).into(), process))
    }

    pub async fn stop(&self, pool: &Pool) {
        self.order(Vec::new(), false);
        while !self.state.lock().await.servers.is_empty() {
            self.advance(pool).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

async fn load_adapters(server: &mut Server, adapters: &[Weights], state: &mut State) {
    for adapter in adapters.iter().filter(|it| it.adapter_of.as_ref() == Some(&server.name)) {
        if server.loaded.iter().any(|it| it.name == adapter.name)
            || state.failure(&adapter.name).is_some()
        {
            continue;
        }
        let (remote, body) =
            (&server.replica.remote, json!({"lora_name": adapter.name, "lora_path": adapter.path}));
        let answer = remote
            .send(http::post(remote.url(&["load_lora_adapter"]), body.to_string()), ADAPTER_TIMEOUT)
            .await;
        match answer.and_then(|answer| answer.success().map(drop)) {
            Ok(()) => {
                server.replica.declare(&adapter.name, state.identity(adapter));
                server.loaded.push(adapter.clone());
            }
            Err(error) => state.fail(&adapter.name, remote.explain(error).message),
        }
    }
}
