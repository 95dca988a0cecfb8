//! `coordinator` and `worker`.

use std::{env, os::unix::process::CommandExt, process::Command, time::Duration};

use anyhow::Result;
use evalsweep_client::Folder;
use evalsweep_coordinator::{Config, Coordinator, StoreLocation, TlsFiles};

use crate::{
    args::{CoordinatorArgs, Serving, WorkerArgs},
    environment,
    exit::bad_input,
    http, signals,
};

pub async fn coordinator(args: CoordinatorArgs) -> Result<()> {
    let token = environment::token();
    if token.is_none() && !args.listen.ip().is_loopback() && !args.insecure {
        return Err(bad_input(format!(
            "anyone who can reach {} could spend the workers' keys; set a token in \
             EVALSWEEP_TOKEN, or pass --insecure",
            args.listen
        )));
    }
    let plaintext = args.plaintext || args.insecure;
    if args.tls_cert.is_none() && !args.listen.ip().is_loopback() && !plaintext {
        return Err(bad_input(format!(
            "without TLS, the token and the data would reach {} in the clear; give --tls-cert and --tls-key, \
or pass --plaintext if the network is trusted",
            args.listen
        )));
    }
    let stop = signals::interrupt()?;
    let monitored = http::serve(args.http_listen, None).await?;
    let store = match args.redis.filter(|url| !url.is_empty()) {
        Some(url) => StoreLocation::Redis {
            url,
            namespace: "fleet".to_owned(),
            plaintext,
            volatile: args.volatile_redis,
        },
        None if args.standby => {
            return Err(bad_input(
                "--standby needs --redis, where the coordinators learn who leads",
            ));
        }
        None if args.data_dir.to_string_lossy().contains("://") => {
            return Err(bad_input(
                "an object store holds only dataset text; give --redis for the checkpoint",
            ));
        }
        None => StoreLocation::Sqlite(Folder::checkpoint_in(&args.data_dir)),
    };
    let config = Config {
        listen: args.listen,
        data_dir: args.data_dir,
        store,
        lease: Duration::from_secs(args.lease_seconds),
        token,
        tls: args.tls_cert.zip(args.tls_key).map(|(cert, key)| TlsFiles { cert, key }),
        embedded: false,
        standby: args.standby,
    };
    let Some(started) = stop.run_until_cancelled(Coordinator::start(config)).await else {
        return Ok(());
    };
    let coordinator = started.map_err(bad_input)?;
    monitored.follow_coordinator(&coordinator);
    tracing::info!("the coordinator is listening on {}", coordinator.address());
    match coordinator.serve(stop).await {
        Err(error) if args.standby && error.is_replaced() => {
            tracing::warn!("{error}; standing by again");
            // Starting over leaves nothing of what it knew as the leader, and closes every connection.
            Err(Command::new(env::current_exe()?).args(env::args_os().skip(1)).exec().into())
        }
        served => Ok(served?),
    }
}

pub async fn worker(args: WorkerArgs) -> Result<()> {
    let drain = signals::interrupt()?;
    let endpoints = args.work.open_endpoints(Serving::Fleet)?;
    let monitored = http::serve(args.work.http_listen, Some(endpoints.clone())).await?;
    let mut config = args.work.worker_config(args.link.link()?, endpoints);
    config.exit_when_idle = args.exit_when_idle.map(Duration::from_secs);
    monitored.follow(config.ready.clone());
    Ok(evalsweep_worker::run(config, drain).await?)
}
