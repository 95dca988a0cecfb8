//! Foresees a generation's calls and cost by running its jobs against a stand-in.

use std::collections::BTreeMap;

use evalsweep_core::{Calls, Failure, Reply, Request, Role, Usage, tokens};
use futures::executor::block_on;
use parking_lot::Mutex;

use crate::{Generation, JobRunner, StandIn};

/// Jobs are tried, evenly spaced, until they have made about this many calls.
const ENOUGH_CALLS: u64 = 3000;

#[derive(Debug, Clone)]
pub struct Estimate {
    pub jobs: usize,
    pub roles: Vec<RoleEstimate>,
}

#[derive(Debug, Clone)]
pub struct RoleEstimate {
    pub role: String,
    pub model: String,
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Unset where the price is not known.
    pub cost_usd: Option<f64>,
}

#[derive(Default)]
struct Meter(Mutex<BTreeMap<Role, Vec<Usage>>>);

#[async_trait::async_trait]
impl Calls for Meter {
    async fn call(&self, request: Request) -> Result<Reply, Failure> {
        let (role, input) = (request.role.clone(), tokens::in_bytes(request.bytes()));
        let reply = StandIn.call(request).await?;
        let output = tokens::in_bytes(reply.text.len() as u64);
        let mut calls = self.0.lock();
        calls.entry(role).or_default().push(Usage { input, output, ..Usage::default() });
        Ok(reply)
    }
}

impl Meter {
    fn calls(&self) -> u64 {
        let calls = self.0.lock();
        calls.values().map(|usages| usages.len() as u64).sum()
    }
}

impl Generation {
    /// For the whole generation, with no reply asked for twice and no reasoning. Blocks.
    pub fn estimate(&self) -> Estimate {
        let (meter, jobs) =
            (Meter::default(), JobRunner { kind: self.kind, attempts: self.attempts });
        let (mut next, mut tried) = (0, 0);
        while let Some(job) = self.jobs.get(next) {
            block_on(jobs.run_job(job, &meter));
            tried += 1;
            let all_calls = meter.calls() * self.jobs.len() as u64 / tried;
            next += all_calls.div_ceil(ENOUGH_CALLS).max(1) as usize;
        }
        let scale = self.jobs.len() as f64 / tried.max(1) as f64;
        let scaled = |count: u64| (count as f64 * scale).round() as u64;
        let calls = meter.0.into_inner();
        let roles = self.models().map(|(role, model)| {
            let usages = calls.get(role).map_or(&[][..], Vec::as_slice);
            let costs = usages.iter().filter_map(|usage| model.cost(usage, false));
            RoleEstimate {
                role: role.to_string(),
                model: model.name.clone(),
                calls: scaled(usages.len() as u64),
                input_tokens: scaled(usages.iter().map(|usage| usage.input).sum()),
                output_tokens: scaled(usages.iter().map(|usage| usage.output).sum()),
                cost_usd: model
                    .price
                    .is_some()
                    .then(|| costs.fold(0.0, |sum, usd| sum + usd) * scale),
            }
        });
        Estimate { jobs: self.jobs.len(), roles: roles.collect() }
    }
}
