//! Arguments of the commands that make up a fleet or look after its runs.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Result;
use clap::{
    Args,
    builder::{BoolishValueParser, NonEmptyStringValueParser},
    value_parser,
};
use evalsweep_proto::{Link, LinkOptions};

use super::{WorkArgs, socket_address};
use crate::{environment, exit::bad_input};

#[derive(Args)]
pub struct CoordinatorArgs {
    /// Any address but loopback needs EVALSWEEP_TOKEN, and TLS or --plaintext
    #[arg(long, env = "EVALSWEEP_LISTEN", default_value = "127.0.0.1:7700", value_parser = socket_address, value_name = "ADDR")]
    pub listen: SocketAddr,
    /// Where dataset text is kept, and without --redis the checkpoint too: a folder, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX
    #[arg(long, env = "EVALSWEEP_DATA_DIR", value_name = "DIR")]
    pub data_dir: PathBuf,
    /// Keep the checkpoint in Redis: redis://[:PASSWORD@]HOST[:PORT] or redis+sentinel://[:PASSWORD@]HOST:PORT,HOST:PORT/NAME; rediss for TLS
    #[arg(long, env = "EVALSWEEP_REDIS", hide_env_values = true, value_name = "URL")]
    pub redis: Option<String>,
    /// Wait while another coordinator leads, and take over when it is gone. Needs --redis
    #[arg(long, env = "EVALSWEEP_STANDBY", value_parser = BoolishValueParser::new())]
    pub standby: bool,
    /// Accept a Redis that keeps no append-only file, or may evict keys
    #[arg(long, env = "EVALSWEEP_VOLATILE_REDIS", value_parser = BoolishValueParser::new())]
    pub volatile_redis: bool,
    /// Serve /metrics, /healthz and /readyz
    #[arg(long, env = "EVALSWEEP_HTTP_LISTEN", value_parser = socket_address, value_name = "ADDR")]
    pub http_listen: Option<SocketAddr>,
    /// How long a silent worker keeps its units
    #[arg(long, env = "EVALSWEEP_LEASE_SECONDS", default_value = "30", value_parser = value_parser!(u64).range(1..=86_400), value_name = "N")]
    pub lease_seconds: u64,
    /// Serve over TLS with this certificate chain
    #[arg(long, env = "EVALSWEEP_TLS_CERT", requires = "tls_key", value_name = "PEM")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(
        long,
        env = "EVALSWEEP_TLS_KEY",
        hide_env_values = true,
        requires = "tls_cert",
        value_name = "PEM"
    )]
    pub tls_key: Option<PathBuf>,
    /// Speak to other machines without TLS, on a network that is trusted
    #[arg(long, env = "EVALSWEEP_PLAINTEXT", value_parser = BoolishValueParser::new())]
    pub plaintext: bool,
    /// Let anyone who can reach the address read every run and spend the workers' keys
    #[arg(long, env = "EVALSWEEP_INSECURE", value_parser = BoolishValueParser::new())]
    pub insecure: bool,
}

#[derive(Args)]
pub struct LinkArgs {
    /// The coordinator's address, or several parted by commas. Its token is read from EVALSWEEP_TOKEN
    #[arg(long, env = "EVALSWEEP_COORDINATOR", value_name = "URL")]
    coordinator: String,
    #[command(flatten)]
    tls: TlsArgs,
}

#[derive(Args)]
pub struct TlsArgs {
    /// Certificates to trust for an https:// coordinator
    #[arg(long, env = "EVALSWEEP_TLS_CA", value_name = "PEM")]
    tls_ca: Option<PathBuf>,
    /// Speak to other machines without TLS, on a network that is trusted
    #[arg(long, env = "EVALSWEEP_PLAINTEXT", value_parser = BoolishValueParser::new())]
    pub plaintext: bool,
}

#[derive(Args)]
pub struct WorkerArgs {
    #[command(flatten)]
    pub link: LinkArgs,
    #[command(flatten)]
    pub work: WorkArgs,
    /// Exit with 0 after this long with nothing to do, as a Slurm job or a Kubernetes Job should
    #[arg(long, env = "EVALSWEEP_EXIT_WHEN_IDLE", value_parser = value_parser!(u64).range(1..), value_name = "SECONDS")]
    pub exit_when_idle: Option<u64>,
}

#[derive(Args)]
pub struct NamedRunArgs {
    /// The run's name
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub run: String,
    #[command(flatten)]
    pub link: LinkArgs,
}

#[derive(Args)]
pub struct FetchArgs {
    #[command(flatten)]
    pub target: NamedRunArgs,
    /// The output folder
    #[arg(
        long,
        alias = "output-dir",
        env = "EVALSWEEP_OUT",
        default_value = "out",
        value_name = "DIR"
    )]
    pub out: PathBuf,
}

impl LinkArgs {
    pub fn link(&self) -> Result<Link> {
        self.tls.link(&self.coordinator)
    }
}

impl TlsArgs {
    pub fn link(&self, url: &str) -> Result<Link> {
        let (tls_ca, plaintext) = (self.tls_ca.clone(), self.plaintext);
        Link::new(&LinkOptions {
            url: url.to_owned(),
            token: environment::token(),
            tls_ca,
            plaintext,
        })
        .map_err(bad_input)
    }
}
