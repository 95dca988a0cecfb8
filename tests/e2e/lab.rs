//! A scratch folder to run the binary in, and a fleet to run it on.

use std::{
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
};

use evalsweep_testkit::{
    Process, RedisServer, data::Horizon, free_address, provider::Provider, wait_until,
};
use serde_json::Value;
use tempfile::TempDir;

pub struct Lab {
    dir: TempDir,
    /// Set for every process started from now on.
    pub environment: Vec<(&'static str, String)>,
}

impl Lab {
    pub fn empty() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), environment: Vec::new() }
    }

    /// Has `items.jsonl` with so many short items, and a grid that runs `openai/m` on them.
    pub fn with_items(items: usize) -> Self {
        let lab = Self::empty();
        Horizon::short(items).write(&lab.path("items.jsonl"));
        lab.grid("");
        lab
    }

    pub fn with_examples() -> Self {
        Self::copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"))
    }

    pub fn copy_of(folder: &Path) -> Self {
        let lab = Self::empty();
        for file in files_under(folder) {
            let copy = lab.dir.path().join(file.strip_prefix(folder).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(&file, copy).unwrap();
        }
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes a Python program that can be run by its name.
    pub fn script(&self, name: &str, source: &str) {
        self.write(name, &format!("#!/usr/bin/env python3\n{source}\n"));
        fs::set_permissions(self.path(name), std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `grid.toml`, with the usual models and datasets unless `keys` has its own.
    pub fn grid(&self, keys: &str) {
        let usual = [("models", "['openai/m']"), ("datasets", "['items.jsonl']")];
        let lacking = usual.iter().filter(|(key, _)| !keys.contains(&format!("{key} =")));
        self.write(
            "grid.toml",
            &(lacking.map(|(k, v)| format!("{k} = {v}\n")).collect::<String>() + keys),
        );
    }

    /// `args` are split at spaces. Nothing of the test's own environment but `PATH` is passed on.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_evalsweep"));
        command.args(args.split_whitespace()).current_dir(self.dir.path()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.dir.path());
        command.envs(self.environment.clone());
        command
    }

    pub fn start(&self, args: &str) -> Process {
        Process::start(self.command(args))
    }

    pub fn start_with(&self, provider: &Provider, args: &str) -> Process {
        let mut command = self.command(args);
        command.envs(provider.environment());
        Process::start(command)
    }

    /// Runs the grid in one process, into `out`.
    pub fn run(&self, provider: &Provider, flags: &str) -> Process {
        self.start_with(provider, &format!("run grid.toml --out out {flags}"))
    }

    pub fn rows_of(&self, folder: &str) -> Vec<Value> {
        self.read(&format!("{folder}/results.jsonl"))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn rows(&self) -> Vec<Value> {
        self.rows_of("out")
    }

    pub fn cells(&self) -> Vec<Value> {
        serde_json::from_str::<Value>(&self.read("out/summary.json")).unwrap()["cells"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Every unit is there once, with the score that the provider's usual answer earns.
    #[track_caller]
    pub fn assert_exact(&self, units: usize) {
        let rows = self.rows();
        let place = |row: &Value| {
            ["dataset", "model", "context_mode", "seed", "row"].map(|k| row[k].to_string())
        };
        assert_eq!(rows.iter().map(place).collect::<std::collections::HashSet<_>>().len(), units);
        assert_eq!(rows.len(), units);
        for row in rows {
            let earned = if row["row"].as_u64().unwrap() % 2 == 0 { 1.0 } else { 0.0 };
            assert!(row["status"] == "ok" && row["score"] == earned, "{row}");
        }
    }

    /// Every file in the folder, at any depth.
    pub fn files(&self) -> Vec<PathBuf> {
        files_under(self.dir.path())
    }
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Redis and a coordinator. Tests add workers and clients.
pub struct Fleet<'a> {
    lab: &'a Lab,
    pub coordinator: Process,
    pub redis: RedisServer,
    pub url: String,
    pub http: SocketAddr,
}

impl<'a> Fleet<'a> {
    pub fn start(lab: &'a Lab, flags: &str) -> Self {
        let (redis, address, http) = (RedisServer::start(&[]), free_address(), free_address());
        let coordinator = lab.start(&format!(
            "coordinator --listen {address} --http-listen {http} --data-dir data --redis {} {flags}",
            redis.url()
        ));
        wait_until("the coordinator", || get(http, "/readyz").starts_with("HTTP/1.0 200"));
        Self { lab, coordinator, redis, url: format!("http://{address}"), http }
    }

    pub fn worker(&self, provider: &Provider, flags: &str) -> Process {
        self.lab.start_with(provider, &format!("worker --coordinator {} {flags}", self.url))
    }

    /// Any command that takes `--coordinator`, with no provider's key.
    pub fn client(&self, args: &str) -> Process {
        self.lab.start(&format!("{args} --coordinator {}", self.url))
    }

    pub fn submit(&self) -> Process {
        self.client("run grid.toml --out out --name sweep")
    }

    pub fn metric(&self, name: &str) -> f64 {
        metric(self.http, name)
    }
}

/// The whole response, or nothing if there is no server.
pub fn get(address: SocketAddr, path: &str) -> String {
    exchange(address, &format!("GET {path} HTTP/1.0\r\n\r\n"))
}

pub fn exchange(address: SocketAddr, request: &str) -> String {
    let mut response = String::new();
    let exchange = TcpStream::connect(address).and_then(|mut stream| {
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut response)
    });
    exchange.map(|_| response).unwrap_or_default()
}

/// The sum of a metric over its labels.
pub fn metric(address: SocketAddr, name: &str) -> f64 {
    let value = |line: &str| {
        line.strip_prefix(name)
            .filter(|rest| rest.starts_with(['{', ' ']))?
            .rsplit(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    get(address, "/metrics").lines().filter_map(value).sum()
}
