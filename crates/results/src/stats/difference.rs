//! Differences between two means.

use serde::Serialize;

use super::{
    ClusterId, Mean,
    mean::wilson,
    student::{Z_95, t_95, t_power, two_sided_p},
};
use crate::Estimate;

/// Sums of differences below this are rounding.
const NEGLIGIBLE: f64 = 1e-12;

/// The first group's mean minus the second's, where a cluster may have members in both.
/// Each observation is (cluster, whether it is in the first group, value), cluster by cluster.
pub fn gap(observations: &[(ClusterId, bool, f64)]) -> Option<Estimate> {
    let side = |first: bool| -> Mean {
        let members = observations.iter().filter(|(_, is_first, _)| *is_first == first);
        members.map(|&(cluster, _, value)| (cluster, value)).collect()
    };
    let (first, second) = (side(true), side(false));
    let (first_mean, second_mean) = (first.mean()?, second.mean()?);
    let influence = |&(_, is_first, value): &(ClusterId, bool, f64)| match is_first {
        true => (value - first_mean) / first.n() as f64,
        false => (second_mean - value) / second.n() as f64,
    };
    let clusters = observations.chunk_by(|a, b| a.0 == b.0);
    let variance: f64 = clusters.map(|one| one.iter().map(influence).sum::<f64>().powi(2)).sum();

    let all: Mean = observations.iter().map(|&(cluster, _, value)| (cluster, value)).collect();
    let count = all.clusters() as f64;
    let measurable = first.clusters().min(second.clusters()) > 1;
    let stderr = measurable.then(|| (variance * count / (count - 1.0)).sqrt());
    let mean = first_mean - second_mean;
    let (a, b) = (first.estimate()?, second.estimate()?);
    let varies = |side: &Estimate| side.stderr.is_some_and(|stderr| stderr > NEGLIGIBLE);
    let (below, above) = if varies(&a) && varies(&b) && variance.sqrt() > NEGLIGIBLE {
        let reach = t_95(all.degrees()) * variance.sqrt();
        (reach, reach)
    } else {
        // A side shows no spread, as at 0% or 100%: combine the sides' own intervals (Newcombe).
        (
            (a.mean - a.ci_low).hypot(b.ci_high - b.mean),
            (a.ci_high - a.mean).hypot(b.mean - b.ci_low),
        )
    };
    Some(difference_estimate(all.n(), mean, stderr, below, above))
}

fn difference_estimate(n: u64, mean: f64, stderr: Option<f64>, below: f64, above: f64) -> Estimate {
    let (ci_low, ci_high) = ((mean - below).max(-1.0).min(mean), (mean + above).min(1.0).max(mean));
    Estimate { n, mean, stderr, ci_low, ci_high }
}

/// Accumulates two scores for each item. The items of one cluster must come together.
#[derive(Debug, Clone, Copy, Default)]
pub struct Paired {
    differences: Mean,
    first_sum: f64,
    second_sum: f64,
    differing_clusters: i32,
    last_differing: Option<ClusterId>,
}

/// How two sets of scores differ on the items that both have.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct PairedDifference {
    pub first_score: f64,
    pub second_score: f64,
    /// First minus second. Its `n` counts items.
    pub difference: Estimate,
    pub clusters: u64,
    /// Two-sided.
    pub p_value: f64,
    /// The smallest true difference that data like these would show four times out of five.
    /// `None` if the differences do not vary.
    pub detectable: Option<f64>,
}

impl Paired {
    pub fn add(&mut self, cluster: ClusterId, first: f64, second: f64) {
        self.differences.add(cluster, first - second);
        self.first_sum += first;
        self.second_sum += second;
        if (first - second).abs() > NEGLIGIBLE && self.last_differing != Some(cluster) {
            self.last_differing = Some(cluster);
            self.differing_clusters += 1;
        }
    }

    pub fn finish(&self) -> Option<PairedDifference> {
        let differences = &self.differences;
        let (n, mean, stderr) = (differences.n(), differences.mean()?, differences.stderr());
        let (clusters, degrees) = (differences.clusters(), differences.degrees());
        let spread = stderr.filter(|&stderr| stderr > NEGLIGIBLE);
        // However large their differences, a few clusters may all lean one way by chance.
        let least_p = (2.0 * 0.5_f64.powi(self.differing_clusters)).min(1.0);
        let (reach, p_value) = match spread {
            Some(stderr) => (t_95(degrees) * stderr, two_sided_p(mean / stderr, degrees)),
            None => {
                let (_, unseen_share) = wilson(0.0, clusters as f64, Z_95);
                let p_value = if mean.abs() > NEGLIGIBLE { 0.0 } else { 1.0 };
                (unseen_share * (1.0 + mean.abs()), p_value)
            }
        };
        Some(PairedDifference {
            first_score: self.first_sum / n as f64,
            second_score: self.second_sum / n as f64,
            difference: difference_estimate(n, mean, stderr, reach, reach),
            clusters,
            p_value: p_value.max(least_p),
            detectable: spread.map(|stderr| (t_95(degrees) + t_power(degrees)) * stderr),
        })
    }
}
