//! The recorder behind `/metrics`.

use std::time::Duration;

use anyhow::Result;
use evalsweep_coordinator::MetricsSnapshot;
use metrics::{describe_counter, describe_gauge, describe_histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

/// In seconds, from a write to the store up to a reasoning model's longest call.
const BUCKETS: [f64; 15] =
    [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0];

const UPKEEP: Duration = Duration::from_secs(2);

const COUNTERS: [(&str, &str); 7] = [
    ("evalsweep_units_total", "Stored results. A unit that is run again counts again."),
    ("evalsweep_tokens_total", "Tokens of stored calls. Input includes cached and cache_write."),
    ("evalsweep_leases_expired_total", "Leases that ran out because their worker fell silent."),
    ("evalsweep_limiter_requests_total", "Calls that the limiter let start."),
    ("evalsweep_limiter_tokens_total", "Tokens counted against the limit."),
    ("evalsweep_limiter_throttled_total", "Calls that the provider refused for their rate."),
    ("evalsweep_calls_total", "This worker's attempts to call a model."),
];

/// Recorded as gauges, because the facade's counters hold whole numbers only.
const FRACTIONAL_COUNTERS: [(&str, &str); 2] = [
    ("evalsweep_cost_usd_total", "Cost of stored calls. Absent where the price is unknown."),
    ("evalsweep_limiter_wait_seconds_total", "Time that calls waited for leave to start."),
];

const GAUGES: [(&str, &str); 12] = [
    ("evalsweep_gpus", "GPUs of workers that start servers, by what they are doing."),
    ("evalsweep_cell_score", "A cell's score on whole clusters so far, and its intervals' ends."),
    ("evalsweep_cell_stopped", "1 once a rule has stopped the cell for this reason."),
    ("evalsweep_workers", "Connected workers."),
    ("evalsweep_store_up", "1 while the checkpoint can be written."),
    ("evalsweep_units_pending", "Units without a result. 0 while their run is not running."),
    ("evalsweep_units_running", "Units that a worker holds."),
    ("evalsweep_seconds_left", "Pending units over their recent rate. 0 if there is no rate."),
    ("evalsweep_model_waiting", "1 while the model is held up for this reason."),
    ("evalsweep_budget_usd", "The run's budget."),
    ("evalsweep_limiter_in_flight", "Calls in flight under the limit."),
    ("evalsweep_limiter_limit", "The limit in force, whether set or learned."),
];

const HISTOGRAMS: [(&str, &str); 2] = [
    ("evalsweep_store_commit_seconds", "Time of one write to the checkpoint."),
    ("evalsweep_call_duration_seconds", "Time of one attempt to call a model."),
];

#[derive(Clone)]
pub struct Exporter(PrometheusHandle);

impl Exporter {
    pub fn install() -> Result<Self> {
        let handle = PrometheusBuilder::new().set_buckets(&BUCKETS)?.install_recorder()?;
        describe();
        tokio::spawn(keep_up(handle.clone()));
        Ok(Self(handle))
    }

    /// What this process has counted, and after it what its coordinator has now.
    pub fn render(&self, coordinator: Option<MetricsSnapshot>) -> String {
        let current = PrometheusBuilder::new().build_recorder();
        metrics::with_local_recorder(&current, || {
            describe();
            coordinator.map(MetricsSnapshot::publish)
        });
        FRACTIONAL_COUNTERS.iter().fold(
            self.0.render() + &current.handle().render(),
            |text, (name, _)| {
                text.replace(&format!("# TYPE {name} gauge\n"), &format!("# TYPE {name} counter\n"))
            },
        )
    }
}

fn describe() {
    for (name, help) in COUNTERS {
        describe_counter!(name, help);
    }
    for (name, help) in GAUGES.into_iter().chain(FRACTIONAL_COUNTERS) {
        describe_gauge!(name, help);
    }
    for (name, help) in HISTOGRAMS {
        describe_histogram!(name, help);
    }
}

/// Between scrapes, histograms would hoard their samples.
async fn keep_up(handle: PrometheusHandle) {
    loop {
        tokio::time::sleep(UPKEEP).await;
        handle.run_upkeep();
    }
}
