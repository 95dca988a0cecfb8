//! A coordinator with workers: routing, managing runs, and metrics.

use std::fs;

use evalsweep_testkit::{free_address, provider::Provider, wait_until};
use serde_json::Value;

use crate::lab::{Fleet, Lab, metric};

fn server_of(model: &str) -> Provider {
    let server = Provider::start();
    server.serve(model, 100_000);
    server
}

#[test]
fn a_gpu_worker_gets_only_its_model_and_a_summarizer_elsewhere_is_reached() {
    let (lab, hosted, gpu) = (Lab::with_items(10), Provider::start(), server_of("org/small"));
    lab.grid("models = ['openai/m', 'vllm/org/small']\ncontext_modes = ['summary', 'summary:2']\nsummarizer = 'anthropic/digest'");
    let fleet = Fleet::start(&lab, "");
    let mut client = fleet.submit();
    client.says("no worker serves").says("vllm/org/small");
    let _beside_gpu = fleet.client(&format!("worker --endpoint vllm={}", gpu.url()));
    client.says("no worker serves anthropic/digest");
    let _with_keys = fleet.worker(&hosted, "");
    client.exits(0);
    lab.assert_exact(40);
    assert!(gpu.calls().iter().all(|call| call.model == "org/small"));
    assert_eq!(hosted.calls().iter().filter(|call| call.model == "digest").count(), 20);
}

#[test]
fn replicas_share_the_load_and_a_dead_ones_work_moves_at_no_cost_in_retries() {
    let (lab, replicas) = (Lab::with_items(60), [server_of("m"), server_of("m")]);
    lab.grid("models = ['vllm/m']\nretries = 0");
    replicas.iter().for_each(|replica| replica.hold_after(5));
    let flags = replicas.iter().map(|replica| format!(" --endpoint vllm={}", replica.url()));
    let mut run = lab.start(&format!("run grid.toml --out out{}", flags.collect::<String>()));
    wait_until("calls on both", || replicas.iter().all(|replica| replica.count() > 5));
    let [dying, lasting] = replicas;
    drop(dying);
    lasting.release();
    run.exits(0);
    lab.assert_exact(60);
}

#[test]
fn a_detached_run_can_be_watched_fetched_cancelled_resumed_and_deleted() {
    let (lab, provider) = (Lab::with_items(30), Provider::start());
    let fleet = Fleet::start(&lab, "");
    provider.hold_after(10);
    let mut worker = fleet.worker(&provider, "--concurrency 2");
    assert_eq!(
        fleet.client("run grid.toml --out out --name sweep --detach").exits(0).stdout().trim(),
        "sweep"
    );
    wait_until("ten results", || fleet.metric("evalsweep_units_total") == 10.0);
    let status: Value =
        serde_json::from_str(&fleet.client("status sweep --json").exits(0).stdout()).unwrap();
    assert!(status.to_string().contains(r#""ok":10"#), "{status}");
    fleet.client("fetch sweep --out out").exits(3);
    lab.assert_exact(10);
    fleet.client("delete sweep").exits(2).says("cancel");
    fleet.client("cancel sweep").exits(0);
    provider.release();

    fleet.submit().exits(0);
    assert_eq!(provider.count(), 30);
    worker.signal("TERM").exits(0);
    fleet.submit().exits(0);
    lab.assert_exact(30);
    fleet.client("delete sweep").exits(0);
    fleet.client("status sweep").exits(2).says("no run `sweep`");
    assert_eq!(fs::read_dir(lab.path("data")).unwrap().count(), 0);
}

#[test]
fn waiting_for_a_worker_can_be_bounded() {
    let lab = Lab::with_items(2);
    Fleet::start(&lab, "")
        .client("run grid.toml --out out --wait-seconds 1")
        .exits(3)
        .says("no worker serves openai/m");
}

#[test]
fn metrics_agree_with_the_providers_books() {
    let (lab, provider, http) = (Lab::with_items(20), Provider::start(), free_address());
    let fleet = Fleet::start(&lab, "");
    let mut client = fleet.submit();
    wait_until("pending units", || fleet.metric("evalsweep_units_pending") == 20.0);
    let _worker = fleet.worker(&provider, &format!("--http-listen {http}"));
    client.exits(0);
    wait_until("the last result", || fleet.metric("evalsweep_units_total") == 20.0);
    let tokens = provider.calls().iter().map(|call| call.tokens() + 1).sum::<usize>() as f64;
    wait_until("its tokens", || fleet.metric("evalsweep_tokens_total") == tokens);
    assert_eq!(
        (fleet.metric("evalsweep_workers"), metric(http, "evalsweep_calls_total")),
        (1.0, 20.0)
    );
}

/// A coordinator that starts keeps only the status of a finished run in memory.
#[test]
fn a_finished_run_is_read_from_the_store_on_demand_and_leaves_no_series_once_deleted() {
    let (lab, provider) = (Lab::with_items(10), Provider::start());
    let mut fleet = Fleet::start(&lab, "");
    let _worker = fleet.worker(&provider, "");
    fleet.submit().exits(0);
    fleet.coordinator.restart();
    wait_until("the run's series", || fleet.metric("evalsweep_units_total") == 10.0);
    fleet
        .client("run grid.toml --out other --name other --detach")
        .exits(0)
        .says("`sweep` has already paid");
    fleet.client("run grid.toml --out other --name other").exits(0);

    fleet.coordinator.restart();
    fleet.client("fetch sweep --out fetched").exits(0);
    assert_eq!(lab.rows_of("fetched"), lab.rows());
    for run in ["sweep", "other"] {
        fleet.client(&format!("delete {run}")).exits(0);
    }
    let series = crate::lab::get(fleet.http, "/metrics");
    assert!(series.contains("evalsweep_workers") && !series.contains("openai"), "{series}");
}
