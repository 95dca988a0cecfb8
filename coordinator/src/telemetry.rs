//! The coordinator's Prometheus metrics. They are worked out anew for each scrape, so an idle
//! coordinator does nothing for them, and a deleted run leaves none behind.

use std::{collections::BTreeMap, sync::atomic::Ordering, time::Duration};

use evalsweep_core::Status;
use evalsweep_proto::v1::{GpuNode, RunState, RunStatus, WaitReason};
use metrics::{counter, gauge, histogram};

use crate::{driver::Urgency, limiter::GateReading, service::Service};

/// Reads a running coordinator's metrics.
#[derive(Clone)]
pub struct MetricsSource(pub(crate) Service);

/// The coordinator at one moment.
pub struct MetricsSnapshot {
    workers: u32,
    store_is_up: bool,
    expired_leases: u64,
    nodes: Vec<GpuNode>,
    gates: Vec<GateReading>,
    runs: Vec<RunReading>,
}

struct RunReading {
    status: RunStatus,
    /// Results by model and status.
    totals: BTreeMap<String, [u64; 4]>,
}

impl MetricsSource {
    /// Nothing once the coordinator has stopped.
    pub async fn read(&self) -> Option<MetricsSnapshot> {
        let store_is_up = self.0.store_is_up.load(Ordering::Relaxed);
        let reading = self.0.command(Urgency::AtOnce, move |engine, now| {
            let view = engine.view(now);
            let runs = view
                .statuses()
                .map(|(status, totals)| RunReading { status, totals: totals.clone() });
            Ok(MetricsSnapshot {
                workers: view.workers_up(),
                store_is_up,
                expired_leases: view.expired_leases(),
                nodes: view.gpu_nodes(),
                gates: view.limiter.readings().collect(),
                runs: runs.collect(),
            })
        });
        reading.await.ok()
    }
}

pub fn record_commit(took: Duration) {
    histogram!("evalsweep_store_commit_seconds").record(took);
}

impl MetricsSnapshot {
    /// Writes every series to the current recorder.
    pub fn publish(self) {
        gauge!("evalsweep_workers").set(self.workers);
        gauge!("evalsweep_store_up").set(u8::from(self.store_is_up));
        counter!("evalsweep_leases_expired_total").absolute(self.expired_leases);
        let (mut all, mut loading, mut idle) = (0.0, 0.0, 0.0);
        for node in self.nodes {
            (all, loading, idle) = (
                all + f64::from(node.gpus),
                loading + f64::from(node.loading_gpus),
                idle + f64::from(node.idle_gpus),
            );
        }
        for (state, gpus) in
            [("serving", all - loading - idle), ("loading", loading), ("idle", idle)]
        {
            gauge!("evalsweep_gpus", "state" => state).set(gpus);
        }
        self.gates.into_iter().for_each(publish_gate);
        for reading in self.runs {
            publish_progress(&reading);
            publish_spending(&reading);
            publish_scores(&reading);
        }
    }
}

fn publish_progress(RunReading { status, totals }: &RunReading) {
    let run = &status.run;
    for (model, totals) in totals {
        for (kind, total) in Status::ALL.into_iter().zip(totals) {
            let labels =
                [("run", run.clone()), ("model", model.clone()), ("status", kind.name().into())];
            counter!("evalsweep_units_total", &labels).absolute(*total);
        }
    }
    for model in &status.models {
        let labels = [("run", run.clone()), ("model", model.name.clone())];
        let left = model.planned - model.ok - model.no_answer - model.too_long - model.errors;
        // Units that nobody may run must not make an autoscaler add workers.
        let pending =
            if status.state() == RunState::Running && model.could_use_workers { left } else { 0 };
        gauge!("evalsweep_units_pending", &labels).set(pending as f64);
        gauge!("evalsweep_units_running", &labels).set(model.running as f64);
        gauge!("evalsweep_seconds_left", &labels).set(model.seconds_left.unwrap_or(0.0));
        for (wait_reason, name) in [
            (WaitReason::NoWorker, "no_worker"),
            (WaitReason::Limit, "limit"),
            (WaitReason::Batch, "batch"),
            (WaitReason::Budget, "budget"),
            (WaitReason::Refused, "refused"),
            (WaitReason::Gpu, "gpu"),
            (WaitReason::Look, "look"),
            (WaitReason::Paused, "paused"),
            (WaitReason::Others, "others"),
            (WaitReason::Turn, "turn"),
        ] {
            let labels = [labels[0].clone(), labels[1].clone(), ("reason", name.to_owned())];
            gauge!("evalsweep_model_waiting", &labels)
                .set(u8::from(model.wait_reason() == wait_reason));
        }
    }
}

fn publish_scores(RunReading { status, .. }: &RunReading) {
    for cell in &status.cells {
        let sweep = evalsweep_core::labelled("", &cell.labels());
        let names = [
            ("run", &status.run),
            ("dataset", &cell.dataset),
            ("model", &cell.model),
            ("context_mode", &cell.context_mode),
            ("sweep", &sweep),
        ];
        let with = |name, value: &str| {
            Vec::from_iter(
                names
                    .iter()
                    .map(|(name, value)| (*name, value.to_string()))
                    .chain([(name, value.to_owned())]),
            )
        };
        let values = [
            ("score", cell.score),
            ("ci_low", cell.ci_low),
            ("ci_high", cell.ci_high),
            ("full_ci_low", cell.full_ci_low),
            ("full_ci_high", cell.full_ci_high),
        ];
        for (kind, value) in values.into_iter().filter_map(|(kind, value)| Some((kind, value?))) {
            gauge!("evalsweep_cell_score", &with("kind", kind)).set(value);
        }
        if !cell.stopped.is_empty() {
            gauge!("evalsweep_cell_stopped", &with("reason", &cell.stopped)).set(1);
        }
    }
}

fn publish_spending(RunReading { status, .. }: &RunReading) {
    let run = &status.run;
    // A model may be both tested and the judge.
    let mut by_model: BTreeMap<&str, ([u64; 4], Option<f64>)> = BTreeMap::new();
    for spent in &status.spending {
        let (tokens, cost) = by_model.entry(&spent.model).or_default();
        let counts = [
            spent.input_tokens,
            spent.cached_tokens,
            spent.cache_write_tokens,
            spent.output_tokens,
        ];
        tokens.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        *cost = [*cost, spent.cost_usd].into_iter().flatten().reduce(|a, b| a + b);
    }
    for (model, (tokens, cost)) in by_model {
        for (kind, count) in ["input", "cached", "cache_write", "output"].into_iter().zip(tokens) {
            let labels = [("run", run.clone()), ("model", model.into()), ("kind", kind.into())];
            counter!("evalsweep_tokens_total", &labels).absolute(count);
        }
        if let Some(cost) = cost {
            // The facade's counters hold whole numbers only.
            gauge!("evalsweep_cost_usd_total", "run" => run.clone(), "model" => model.to_owned())
                .set(cost);
        }
    }
    if let Some(budget) = status.budget_usd {
        gauge!("evalsweep_budget_usd", "run" => run.clone()).set(budget);
    }
}

fn publish_gate(gate: GateReading) {
    let labels = [("scope", gate.scope.to_owned())];
    gauge!("evalsweep_limiter_in_flight", &labels).set(gate.in_flight);
    counter!("evalsweep_limiter_requests_total", &labels).absolute(gate.totals.requests);
    counter!("evalsweep_limiter_tokens_total", &labels).absolute(gate.totals.tokens);
    counter!("evalsweep_limiter_throttled_total", &labels).absolute(gate.totals.throttled);
    gauge!("evalsweep_limiter_wait_seconds_total", &labels).set(gate.totals.waited_seconds);
    for (kind, limit) in [
        ("concurrency", gate.concurrency.map(f64::from)),
        ("requests_per_minute", gate.requests_per_minute),
        ("tokens_per_minute", gate.tokens_per_minute),
    ] {
        if let Some(limit) = limit {
            gauge!("evalsweep_limiter_limit", "scope" => gate.scope.to_owned(), "kind" => kind)
                .set(limit);
        }
    }
}
