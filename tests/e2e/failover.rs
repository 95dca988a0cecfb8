//! A fleet that loses its coordinator, its Redis or its object store.

use std::{
    net::{SocketAddr, TcpListener},
    process::Command,
};

use evalsweep_testkit::{Process, RedisServer, free_address, provider::Provider, wait_until};

use crate::lab::{Lab, get};

const ITEMS: usize = 60;

struct Standby {
    process: Process,
    address: SocketAddr,
    http: SocketAddr,
}

impl Standby {
    fn start(lab: &Lab, flags: &str) -> Self {
        let (address, http) = (free_address(), free_address());
        let mut process = lab.start(&format!(
            "coordinator --standby --listen {address} --http-listen {http} {flags}"
        ));
        process.says("standing by");
        Self { process, address, http }
    }

    fn leading(lab: &Lab, flags: &str) -> Self {
        let first = Self::start(lab, flags);
        wait_until("it to lead", || first.is_ready());
        first
    }

    fn is_ready(&self) -> bool {
        get(self.http, "/readyz").starts_with("HTTP/1.0 200")
    }
}

/// Has `lose` happen with calls in flight, and requires every row with no call made twice.
fn survives(lab: &Lab, addresses: &[SocketAddr], lose: impl FnOnce()) {
    let (provider, urls) =
        (Provider::start(), Vec::from_iter(addresses.iter().map(SocketAddr::to_string)).join(","));
    provider.hold_after(20);
    let _worker =
        lab.start_with(&provider, &format!("worker --coordinator {urls} --concurrency 4"));
    let mut client =
        lab.start(&format!("run grid.toml --out out --name sweep --coordinator {urls}"));
    wait_until("calls in flight", || provider.count() == 24);
    lose();
    provider.release();
    client.exits(0);
    lab.assert_exact(ITEMS);
    assert_eq!(provider.count(), ITEMS);
}

#[test]
fn a_standby_takes_over_from_a_frozen_leader_which_stands_by_when_it_wakes() {
    let (lab, redis) = (Lab::with_items(ITEMS), RedisServer::start(&[]));
    let flags = format!("--redis {} --data-dir data", redis.url());
    let (mut first, mut second) = (Standby::leading(&lab, &flags), Standby::start(&lab, &flags));
    survives(&lab, &[second.address, first.address], || {
        assert!(!second.is_ready());
        // As after a failover of Redis, the standby's idle connection is broken.
        redis.command(&["CLIENT", "KILL", "TYPE", "normal"]);
        first.process.signal("STOP");
        wait_until("the takeover", || second.is_ready());
        first.process.signal("CONT").says("standing by again");
    });
    assert!(!first.is_ready());
    second.process.signal("TERM").exits(0);
    wait_until("the first to lead again", || first.is_ready());
}

#[test]
fn sentinel_is_followed_to_a_new_primary() {
    let (lab, mut primary) =
        (Lab::with_items(ITEMS), RedisServer::start(&["--repl-diskless-sync-delay", "0"]));
    let replica =
        RedisServer::start(&["--replicaof", "127.0.0.1", &primary.address().port().to_string()]);
    wait_until("the replica", || {
        replica.command(&["INFO", "replication"]).contains("master_link_status:up")
    });
    let sentinel = RedisServer::sentinel_of(&primary);
    wait_until("Sentinel to know it", || {
        sentinel.command(&["INFO", "sentinel"]).contains("slaves=1")
    });
    lab.start(&format!("coordinator --data-dir data --redis {}", sentinel.url()))
        .exits(2)
        .says("redis+sentinel://");
    let flags = format!(
        "--redis redis+sentinel://{},{}/main --data-dir data",
        free_address(),
        sentinel.address()
    );
    let coordinator = Standby::leading(&lab, &flags);
    survives(&lab, &[coordinator.address], || primary.kill());
}

const OBJECT_STORE_KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "lab"), ("AWS_SECRET_ACCESS_KEY", "lab-secret")];

/// `PUT` makes the bucket, and `GET` lists it.
fn ask_bucket(s3: SocketAddr, method: &str) -> Option<String> {
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--fail",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "--user",
        "lab:lab-secret",
    ]);
    let output = curl.args(["--request", method, &format!("http://{s3}/text")]).output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

/// SeaweedFS, which `scripts/test.sh` installs, with the bucket `text`.
fn object_store(lab: &Lab) -> (Process, SocketAddr) {
    // It opens its ports seconds apart. These lie below those that the system hands out meanwhile.
    let mut ports = (20_000..30_000)
        .filter_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()?.local_addr().ok());
    let (mut command, s3) = (Command::new("weed"), ports.next().unwrap());
    std::fs::create_dir(lab.path("objects")).unwrap();
    command.args([
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-dir=objects",
    ]);
    command.args([
        "-master.volumeSizeLimitMB=16",
        "-volume.max=20",
        "-master.raftHashicorp",
        "-s3.port.iceberg=0",
    ]);
    command.arg(format!("-s3.port={}", s3.port())).current_dir(lab.path(""));
    for port in [
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
        "s3.port.grpc",
    ] {
        command.arg(format!("-{port}={}", ports.next().unwrap().port()));
    }
    command.envs(OBJECT_STORE_KEYS);
    let mut server = Process::start(command);
    wait_until("the bucket", || {
        assert!(!server.has_ended(), "{}", server.stderr());
        ask_bucket(s3, "PUT");
        ask_bucket(s3, "GET").is_some()
    });
    (server, s3)
}

#[test]
fn a_standby_with_another_disk_finds_the_text_in_an_object_store() {
    let (mut lab, redis) = (Lab::with_items(ITEMS), RedisServer::start(&[]));
    let flags = format!("--redis {} --data-dir s3://text/lab", redis.url());
    lab.start(&format!("coordinator {flags}")).exits(2).says("AWS_ACCESS_KEY_ID");
    let (_server, s3) = object_store(&lab);
    lab.environment = vec![("AWS_ENDPOINT_URL", format!("http://{s3}"))];
    lab.environment.extend(OBJECT_STORE_KEYS.map(|(name, value)| (name, value.to_owned())));
    let mut first = Standby::leading(&lab, &flags);
    lab.environment.push(("XDG_CACHE_HOME", lab.path("another-disk").display().to_string()));
    let second = Standby::start(&lab, &flags);
    survives(&lab, &[first.address, second.address], || first.process.kill());
    assert!(ask_bucket(s3, "GET").unwrap().contains(".pack"));
    lab.start(&format!("delete sweep --coordinator {}", second.address)).exits(0);
    assert!(!ask_bucket(s3, "GET").unwrap().contains(".pack"));
}

#[test]
fn a_standby_and_an_object_store_need_redis() {
    let lab = Lab::empty();
    lab.start("coordinator --standby --data-dir data").exits(2).says("--redis");
    lab.start("coordinator --data-dir s3://text").exits(2).says("--redis");
}
