//! One coordinator with real Redis, 1,000 simulated workers and a grid of 1,000,000 units.
//!
//! `cargo bench --bench scale`. It needs Linux, `redis-server` and about 3 GB of memory. With
//! `STANDBY_BUCKET=s3://BUCKET/PREFIX` and that store's variables, a standby waits and takes over.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod view;
mod workers;

use std::{
    fs,
    net::TcpStream,
    path::Path,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use evalsweep_proto::{Link, LinkOptions, v1::StatusRequest};
use evalsweep_testkit::{Process, RedisServer, data::Horizon, free_address};
use tokio::runtime::Runtime;

const ITEMS: usize = 40_000;
const MODELS: usize = 25;
const UNITS: u64 = (ITEMS * MODELS) as u64;
const WORKERS: u64 = 1000;

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let (dir, redis, address) = (scratch.path(), RedisServer::start(&[]), free_address());
    Horizon::short(ITEMS).write(&dir.join("items.jsonl"));
    let runtime = Runtime::new().unwrap();
    let bucket = std::env::var("STANDBY_BUCKET").ok();
    let flags =
        format!("--data-dir {} --redis {}", bucket.as_deref().unwrap_or("data"), redis.url());
    let mut coordinator = start(dir, &format!("coordinator --listen {address} {flags}"));
    wait_for(|| TcpStream::connect(address).ok());
    let standby = bucket.map(|_| {
        let address = free_address();
        (address, start(dir, &format!("coordinator --standby --listen {address} {flags}")))
    });
    let address =
        standby.iter().fold(address.to_string(), |first, (second, _)| format!("{first},{second}"));
    let options = LinkOptions { url: address.clone(), ..LinkOptions::default() };
    let link = runtime.block_on(async { Link::new(&options).unwrap() });
    let stored = || wait_for(|| runtime.block_on(results_stored(&link)));

    let models: String = (0..MODELS).map(|n| format!(" openai/m{n}")).collect();
    let submit = format!(
        "run --datasets items.jsonl --models{models} --name big --out out --coordinator {address}"
    );
    measure(dir, "read, upload and start the grid (client)", &format!("{submit} --detach"));
    println!("coordinator after the start: {:.0} MB", peak_mb(&coordinator).unwrap());

    for id in 1..=WORKERS {
        runtime.spawn(workers::simulate(link.clone(), id));
    }
    let reach =
        |count| wait_for(|| Some((Instant::now(), stored())).filter(|(_, done)| *done >= count));
    let ((from, first), (to, last)) = (reach(UNITS / 20), reach(UNITS * 9 / 10));
    let rate = (last - first) as f64 / (to - from).as_secs_f64();
    println!(
        "{WORKERS} workers: {rate:.0} results a second, each with its call; coordinator {:.0} MB",
        peak_mb(&coordinator).unwrap()
    );

    let killed = Instant::now();
    match standby {
        Some((_, standby)) => std::mem::replace(&mut coordinator, standby).kill(),
        None => _ = coordinator.restart(),
    }
    // Each slot can resend one result, so any beyond those were leased by the new coordinator.
    let resumed = reach(stored() + WORKERS * u64::from(workers::SLOTS) + 1).0;
    println!(
        "working again {:.1} s after kill -9 at 90%; coordinator {:.0} MB",
        (resumed - killed).as_secs_f64(),
        peak_mb(&coordinator).unwrap()
    );

    reach(UNITS);
    let info = redis.command(&["INFO", "memory"]);
    let used: u64 =
        info.lines().find_map(|line| line.strip_prefix("used_memory:")?.parse().ok()).unwrap();
    println!("Redis: {} bytes a unit", used / UNITS);
    runtime.shutdown_background();
    measure(
        dir,
        "fetch, with statistics and figures",
        &format!("fetch big --out out --coordinator {address}"),
    );
    measure(dir, "report", "report out --out merged");
    view::measure(dir, "the folder", "out");
    view::measure(dir, "the fleet's run", &format!("big --coordinator {address}"));
}

fn start(dir: &Path, args: &str) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_evalsweep"));
    command.args(args.split_whitespace()).current_dir(dir);
    Process::start(command)
}

fn measure(dir: &Path, what: &str, args: &str) {
    let (started, mut process, mut peak) = (Instant::now(), start(dir, args), 0.0);
    while !process.has_ended() {
        peak = peak_mb(&process).unwrap_or(peak);
        sleep(Duration::from_millis(10));
    }
    process.exits(0);
    println!("{what}: {:.1} s, {peak:.0} MB", started.elapsed().as_secs_f64());
}

fn peak_mb(process: &Process) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kilobytes.trim().trim_end_matches(" kB").parse::<f64>().ok()? / 1024.0)
}

fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = look() {
            return value;
        }
        assert!(started.elapsed() < Duration::from_secs(600), "the run is stuck");
        sleep(Duration::from_millis(100));
    }
}

/// A status is sent only once the results that it counts are stored.
async fn results_stored(link: &Link) -> Option<u64> {
    let status = link.runs().status(StatusRequest { run: "big".into(), wait_ms: 0 }).await.ok()?;
    Some(status.get_ref().runs.iter().flat_map(|run| &run.models).map(|model| model.ok).sum())
}
