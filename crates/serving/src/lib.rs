//! The model servers that a worker starts on its own GPUs. The coordinator says which; this gets there.

mod checkpoint;
mod file;
mod gpus;
mod process;

use std::{
    collections::{BTreeMap, HashMap},
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
    time::{Duration, Instant},
};

use evalsweep_core::{FailureKind, identity, provider::KeyHeader};
use parking_lot::Mutex;
use serde_json::json;

pub use self::file::ServeFile;
use self::{file::Weights, gpus::Claim, process::Process};
use evalsweep_providers::{
    Gpus, Loadable, Pool, Replica,
    http::{self, Env, Remote},
};

/// What a grid calls these models: `vllm/NAME`.
pub const ENDPOINT: &str = "vllm";
const LOADS_ALLOWED: u32 = 2;
/// A model is given up once its servers have died this often in a row with no reply, or in all.
const DEATHS_ALLOWED: (u32, u32) = (6, 50);
/// How long a server that was ready may fail its health check, and how long it may be silent.
const SICK_PATIENCE: Duration = Duration::from_secs(3);
const SILENT_PATIENCE_SECONDS: u64 = 60;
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
    /// By name: see [`DEATHS_ALLOWED`]. The last part is how the latest died.
    deaths: HashMap<String, (u32, u32, String)>,
    unfinished: Vec<String>,
}

struct Server {
    name: String,
    /// What it was started with, and the adapters that it has loaded since.
    loaded: Vec<Weights>,
    gpus: Vec<Claim>,
    unwell_since: Option<Instant>,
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
    /// Why it must be started again, if it has been unhealthy for too long.
    fn sickness(&mut self, load_timeout_seconds: u64) -> Option<String> {
        let Some(Err(failure)) = self.replica.health() else {
            self.unwell_since = None;
            return None;
        };
        let patience = match failure.kind {
            FailureKind::TimedOut => {
                Duration::from_secs(load_timeout_seconds.min(SILENT_PATIENCE_SECONDS))
            }
            _ => SICK_PATIENCE,
        };
        let is_due = self.unwell_since.get_or_insert_with(Instant::now).elapsed() > patience;
        is_due.then(|| format!("its server failed its health check ({failure})"))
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

    fn note_death(&mut self, name: &str, has_answered: bool, how: String) {
        tracing::warn!("{}: {how}", id_of(name));
        let (in_a_row, in_all, last) = self.deaths.entry(name.to_owned()).or_default();
        (*in_a_row, *in_all, *last) =
            (if has_answered { 0 } else { *in_a_row + 1 }, *in_all + 1, how);
    }

    /// Weights whose folder is gone, as when training keeps only its last checkpoints, stay known for
    /// as long as a server has them.
    fn list(&mut self, file: &ServeFile) {
        let (weights, unfinished) = file.weights();
        let loaded = self
            .servers
            .iter()
            .filter(|it| it.phase == Phase::Ready)
            .flat_map(|it| it.loaded.clone());
        self.known = loaded.chain(weights).map(|it| (it.name.clone(), it)).collect();
        (self.unfinished, self.listed_at) = (unfinished, Some(Instant::now()));
    }

    fn holds(&self, gpu: &str) -> bool {
        self.servers.iter().flat_map(|server| &server.gpus).any(|claim| claim.name == gpu)
    }

    fn failure(&self, name: &str) -> Option<String> {
        if let Some((in_a_row, in_all, how)) = self.deaths.get(name)
            && (*in_a_row >= DEATHS_ALLOWED.0 || *in_all >= DEATHS_ALLOWED.1)
        {
            return Some(format!(
                "{} was given up after {in_all} restarts; at the last, {how}",
                id_of(name)
            ));
        }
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
            state.list(&self.file);
        }
        let (ids, forget_failures) = {
            let mut orders = self.orders.lock();
            (orders.0.clone(), std::mem::take(&mut orders.1))
        };
        if forget_failures {
            state.failures.clear();
            state.deaths.clear();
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
            count: self
                .file
                .gpus
                .iter()
                .filter(|gpu| state.holds(&gpu.name) || !gpu.is_claimed())
                .count() as u32,
            unfinished: state.unfinished.iter().map(|name| id_of(name)).collect(),
            models: state.known.values().map(|it| state.loadable(it, &self.file)).collect(),
        }
    }

    /// Puts the server back unless it has ended.
    async fn tend(&self, mut server: Server, adapters: &[Weights], pool: &Pool, state: &mut State) {
        let timeout = self.file.load_timeout_seconds;
        let ending = match server.phase {
            _ if server.process.has_ended() => Some("its server ended".to_owned()),
            Phase::Loading(since) => (since.elapsed().as_secs() >= timeout)
                .then(|| "it was not ready within `load_timeout_seconds`".into()),
            Phase::Stopping(since) => (since.elapsed() > STOP_PATIENCE).then(String::new),
            Phase::Ready | Phase::Draining => server.sickness(timeout),
        };
        if let Some(how) = ending {
            pool.remove(&server.replica);
            let how = format!("{how}; its last output: {}", server.process.kill().await);
            match server.phase {
                Phase::Loading(_) => state.fail(&server.name, how),
                Phase::Ready => state.note_death(&server.name, server.replica.has_answered(), how),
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
        let free = self.file.gpus.iter().filter(|gpu| !state.holds(&gpu.name));
        let gpus = Vec::from_iter(free.filter_map(|gpu| gpu.claim()).take(weights.gpus as usize));
        if gpus.len() < weights.gpus as usize || state.failure(&weights.name).is_some() {
            return;
        }
        let names = Vec::from_iter(gpus.iter().map(|gpu| &*gpu.name));
        tracing::info!("loading {} on GPU {}", id_of(&weights.name), names.join(", "));
        match self.launch(weights, &names) {
            Ok((replica, process)) => {
                replica.declare(&weights.name, weights.identity.clone());
                let (name, phase) = (weights.name.clone(), Phase::Loading(Instant::now()));
                state.servers.push(Server {
                    name,
                    gpus,
                    replica,
                    process,
                    unwell_since: None,
                    phase,
                    loaded: vec![weights.clone()],
                });
            }
            Err(why) => state.fail(&weights.name, why),
        }
    }

    fn launch(&self, weights: &Weights, gpus: &[&str]) -> Result<(Arc<Replica>, Process), String> {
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
        // So that CUDA numbers them as `nvidia-smi` does.
        env.entry("CUDA_DEVICE_ORDER".into()).or_insert("PCI_BUS_ID".into());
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
