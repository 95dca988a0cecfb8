//! Arguments of the commands that run units.

use std::{collections::HashMap, net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::Result;
use clap::{Args, builder::BoolishValueParser, value_parser};
use evalsweep_client::{Folder, Home, Place};
use evalsweep_coordinator::StoreLocation;
use evalsweep_proto::Link;
use evalsweep_serving::ServeFile;
use evalsweep_worker::{EndpointSpec, Endpoints};

use super::{fleet::TlsArgs, grid::GridArgs, socket_address};
use crate::{environment, exit::bad_input};

const USUAL_CONCURRENCY: u32 = 64;
const CONCURRENCY_ALIASES: [&str; 2] = ["concurrent", "workers"];

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub grid: GridArgs,
    #[command(flatten)]
    pub execution: ExecutionArgs,
    /// Submit to the coordinator and return at once
    #[arg(long, requires = "coordinator", help_heading = "Running")]
    pub detach: bool,
    /// Changes nothing: every run resumes.
    #[arg(long, hide = true, conflicts_with = "fresh")]
    resume: bool,
}

#[derive(Args)]
pub struct PlanArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub grid: GridArgs,
    #[command(flatten)]
    pub place: PlaceArgs,
    #[command(flatten)]
    pub programs: EndpointArgs,
    // So that `plan` takes the very arguments of `run`.
    #[arg(long, hide = true, aliases = CONCURRENCY_ALIASES)]
    concurrency: Option<u32>,
    #[arg(long, hide = true)]
    serve: Option<PathBuf>,
}

/// Where a run's output and checkpoint are.
#[derive(Args)]
#[command(next_help_heading = "Output and checkpoint")]
pub struct PlaceArgs {
    /// The output folder, which also holds a local run's checkpoint
    #[arg(long, aliases = ["output", "output-dir"], env = "EVALSWEEP_OUT", default_value = "out", value_name = "DIR")]
    pub out: PathBuf,
    /// Use a fleet, through its coordinator
    #[arg(long, env = "EVALSWEEP_COORDINATOR", value_name = "URL")]
    coordinator: Option<String>,
    #[command(flatten)]
    tls: TlsArgs,
    /// Keep a local run's checkpoint in Redis
    #[arg(long, env = "EVALSWEEP_REDIS", hide_env_values = true, value_name = "URL")]
    pub redis: Option<String>,
    /// Accept a Redis that keeps no append-only file, or may evict keys
    #[arg(long, env = "EVALSWEEP_VOLATILE_REDIS", value_parser = BoolishValueParser::new())]
    volatile_redis: bool,
    /// Take paid replies from these output folders or runs on the coordinator; `all` is every run there
    #[arg(long, num_args = 1.., value_name = "SOURCE")]
    pub reuse: Vec<String>,
}

#[derive(Args)]
pub struct ExecutionArgs {
    #[command(flatten)]
    pub place: PlaceArgs,
    /// Start over, and set the old checkpoint aside
    #[arg(long, help_heading = "Output and checkpoint")]
    pub fresh: bool,
    #[command(flatten)]
    pub work: WorkArgs,
    /// How long to wait for a model that nothing serves [default: 1800; no limit on a fleet]
    #[arg(long, env = "EVALSWEEP_WAIT_SECONDS", value_name = "SECONDS", help_heading = "Running")]
    pub wait_seconds: Option<u64>,
}

/// How a process makes calls.
#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct WorkArgs {
    #[command(flatten)]
    pub endpoints: EndpointArgs,
    /// Start the models that this file lists on this machine's GPUs, as the work needs them
    #[arg(long, env = "EVALSWEEP_SERVE", value_name = "FILE")]
    pub serve: Option<PathBuf>,
    /// The most calls in flight in this process [default: 64, and more while vLLM's queue has room]
    #[arg(long, aliases = CONCURRENCY_ALIASES, env = "EVALSWEEP_CONCURRENCY", value_parser = value_parser!(u32).range(1..=100_000), value_name = "N")]
    pub concurrency: Option<u32>,
    /// The most memory for dataset text and prompts
    #[arg(long, env = "EVALSWEEP_MEMORY_MB", default_value = "256", value_parser = value_parser!(u32).range(1..), value_name = "MB")]
    memory_mb: u32,
    /// Serve only --endpoint and --serve, whatever keys the environment holds
    #[arg(long)]
    no_providers: bool,
    /// Serve /metrics, /healthz and /readyz
    #[arg(long, env = "EVALSWEEP_HTTP_LISTEN", value_parser = socket_address, value_name = "ADDR")]
    pub http_listen: Option<SocketAddr>,
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct EndpointArgs {
    /// Add an OpenAI-compatible server, or with NAME=exec:COMMAND a program. Repeat a name for replicas
    #[arg(
        long = "endpoint",
        env = "EVALSWEEP_ENDPOINT",
        hide_env_values = true,
        value_name = "NAME=URL"
    )]
    specs: Vec<String>,
    /// Give this program the providers' own keys. Its calls are then not limited, budgeted or stored
    #[arg(long, value_name = "NAME")]
    direct: Vec<String>,
    /// The interpreter that has lm-eval, inspect or evalscope. A local run also looks on the PATH
    #[arg(long, env = "EVALSWEEP_HARNESS", value_delimiter = ',', value_name = "NAME=PYTHON")]
    harness: Vec<String>,
    /// Where a worker may load a harness's task files from [default: its working folder]
    #[arg(long, env = "EVALSWEEP_TASK_DIR", value_name = "DIR")]
    task_dir: Vec<PathBuf>,
}

/// Whose grids a process runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Serving {
    /// The user's own, which may name any task.
    Itself,
    Fleet,
}

impl EndpointArgs {
    pub fn is_empty(&self) -> bool {
        self.specs.is_empty()
    }

    /// Parsed here, since clap's complaint would quote a URL with its password.
    pub fn open(&self, env: HashMap<String, String>, serving: Serving) -> Result<Endpoints> {
        let specs = self.specs.iter().map(|spec| spec.parse::<EndpointSpec>());
        let specs: Vec<_> = specs.collect::<Result<_, _>>().map_err(bad_input)?;
        let mut endpoints = Endpoints::new(&specs, &env).map_err(bad_input)?;
        let folders = match serving {
            _ if !self.task_dir.is_empty() => self.task_dir.clone(),
            Serving::Itself => vec!["/".into()],
            Serving::Fleet => {
                Vec::from_iter(std::env::current_dir().ok().filter(|it| it.parent().is_some()))
            }
        };
        for harness in &self.harness {
            let (name, python) = harness.split_once('=').ok_or_else(|| {
                bad_input("write --harness NAME=PYTHON, as in lm-eval=.venv/bin/python")
            })?;
            endpoints.add_harness(name, python.as_ref(), &folders, &env).map_err(bad_input)?;
        }
        if serving == Serving::Itself {
            endpoints.find_harnesses(&folders, &env).map_err(bad_input)?;
        }
        self.direct.iter().try_for_each(|name| endpoints.make_direct(name)).map_err(bad_input)?;
        Ok(endpoints)
    }
}

impl PlaceArgs {
    /// Nothing for a local run.
    pub fn fleet(&self) -> Result<Option<Link>> {
        let url = self.coordinator.as_deref().filter(|url| !url.is_empty());
        url.map(|url| self.tls.link(url)).transpose()
    }

    pub fn place(&self) -> Place {
        match [&self.coordinator, &self.redis]
            .map(|url| url.as_deref().filter(|url| !url.is_empty()))
        {
            [Some(url), _] => Place::at(Home::Fleet, url),
            [None, Some(url)] => Place::at(Home::Redis, url),
            [None, None] => Place { home: Some(Home::Folder), address: None },
        }
    }

    pub fn local_store(&self, run: &str) -> StoreLocation {
        match self.redis.clone().filter(|url| !url.is_empty()) {
            Some(url) => StoreLocation::Redis {
                url,
                namespace: format!("local:{run}"),
                plaintext: self.tls.plaintext,
                volatile: self.volatile_redis,
            },
            None => StoreLocation::Sqlite(Folder::checkpoint_in(&self.out)),
        }
    }
}

impl WorkArgs {
    pub fn open_endpoints(&self, serving: Serving) -> Result<Arc<Endpoints>> {
        let env = if self.no_providers { Default::default() } else { environment::variables() };
        let mut endpoints = self.endpoints.open(env, serving)?;
        if let Some(path) = &self.serve {
            let env = environment::variables();
            endpoints = ServeFile::read(path, &env)
                .and_then(|file| endpoints.serving(file, &env))
                .map_err(bad_input)?;
        }
        // Each call in flight is a socket, and the usual soft limit is 1,024.
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        let raised =
            files.current.map(|current| current.max(files.maximum.unwrap_or(u64::MAX).min(10_240)));
        let _ = rustix::process::setrlimit(
            rustix::process::Resource::Nofile,
            rustix::process::Rlimit { current: raised, ..files },
        );
        Ok(Arc::new(endpoints))
    }

    pub fn worker_config(&self, link: Link, endpoints: Arc<Endpoints>) -> evalsweep_worker::Config {
        evalsweep_worker::Config {
            link,
            endpoints,
            concurrency: self.concurrency.unwrap_or(USUAL_CONCURRENCY),
            follows_queues: self.concurrency.is_none(),
            exit_when_idle: None,
            memory_bytes: u64::from(self.memory_mb) << 20,
            ready: Arc::default(),
        }
    }
}
