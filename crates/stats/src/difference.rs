//! Differences between two means.

use serde::Serialize;

use super::{
    ClusterId, Mean, Strata, holm,
    mean::wilson,
    student::{Z_95, t_95, t_95_among, t_power, two_sided_p},
};
use crate::Estimate;

/// Sums of differences below this are rounding.
const NEGLIGIBLE: f64 = 1e-12;

/// A unit of one of two groups.
#[derive(Debug, Clone, Copy)]
pub struct Sided {
    pub cluster: ClusterId,
    pub item: u32,
    pub is_first: bool,
    pub value: f64,
}

impl Sided {
    pub fn mean(units: &[Self], is_first: bool) -> Mean {
        let members = units.iter().filter(|unit| unit.is_first == is_first);
        members.map(|unit| (unit.cluster, unit.item, unit.value)).collect()
    }
}

/// The first group's mean minus the second's, where a cluster may have members in both. Units come
/// cluster by cluster.
pub fn gap(units: &[Sided]) -> Option<Estimate> {
    let (first, second) = (Sided::mean(units, true), Sided::mean(units, false));
    let (first_mean, second_mean) = (first.mean()?, second.mean()?);
    // As in CR2, a cluster's residual is scaled by its share of each side.
    let influence = |cluster: &[Sided], is_first: bool, mean: f64, n: u64| {
        let members = cluster.iter().filter(|unit| unit.is_first == is_first);
        let residual: f64 = members.clone().map(|unit| unit.value - mean).sum();
        residual / (n as f64 * (n as f64 - members.count() as f64)).sqrt()
    };
    let squared = |one: &[Sided]| {
        (influence(one, true, first_mean, first.n())
            - influence(one, false, second_mean, second.n()))
        .powi(2)
    };
    let variance = || units.chunk_by(|a, b| a.cluster == b.cluster).map(squared).sum::<f64>();
    let stderr = (first.clusters().min(second.clusters()) > 1).then(|| variance().sqrt());
    let mean = first_mean - second_mean;
    let (a, b) = (first.estimate()?, second.estimate()?);
    let varies = |side: &Estimate| side.stderr.is_some_and(|stderr| stderr > NEGLIGIBLE);
    let spread = stderr.filter(|stderr| *stderr > NEGLIGIBLE && varies(&a) && varies(&b));
    let (below, above) = if let Some(stderr) = spread {
        let reach = t_95(first.degrees().min(second.degrees())) * stderr;
        (reach, reach)
    } else {
        // A side shows no spread, as at 0% or 100%: combine the sides' own intervals (Newcombe).
        (
            (a.mean - a.ci_low).hypot(b.ci_high - b.mean),
            (a.ci_high - a.mean).hypot(b.mean - b.ci_low),
        )
    };
    Some(difference_estimate(units.len() as u64, mean, stderr, below, above))
}

fn difference_estimate(n: u64, mean: f64, stderr: Option<f64>, below: f64, above: f64) -> Estimate {
    let (ci_low, ci_high) = ((mean - below).max(-1.0).min(mean), (mean + above).min(1.0).max(mean));
    Estimate { n, mean, stderr, ci_low, ci_high }
}

/// Accumulates two scores for each item. The items of one cluster must come together.
#[derive(Debug, Clone, Default)]
pub struct Paired {
    differences: Mean,
    first_sum: f64,
    second_sum: f64,
    differing_clusters: i32,
    last_differing: Option<ClusterId>,
    /// Of the first scores, and of the differences. Empty unless the items have strata.
    strata: [Strata; 2],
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
    /// The same without the limit that few clusters set.
    #[serde(skip)]
    student_p: f64,
    #[serde(skip)]
    evidence: Evidence,
    /// The smallest true difference that data like these would show four times out of five.
    /// `None` if the differences do not vary.
    pub detectable: Option<f64>,
}

/// What a test of a difference rests on, besides its standard error.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Evidence {
    degrees: f64,
    clusters: u64,
    differing_clusters: i32,
    looks: u32,
}

impl PairedDifference {
    fn new(n: u64, first_score: f64, mean: f64, stderr: Option<f64>, evidence: Evidence) -> Self {
        let Evidence { degrees, clusters, differing_clusters, looks } = evidence;
        let (spread, quantile) =
            (stderr.filter(|&stderr| stderr > NEGLIGIBLE), t_95_among(looks, degrees));
        // However large their differences, a few clusters may all lean one way by chance.
        let least_p = (2.0 * 0.5_f64.powi(differing_clusters)).min(1.0);
        let (reach, p_value) = match spread {
            Some(stderr) => (quantile * stderr, two_sided_p(mean / stderr, degrees)),
            None => {
                let (_, unseen_share) = wilson(0.0, clusters as f64, Z_95);
                // Every cluster differs alike, so the items' own sign test is all there is to go by.
                let p_value =
                    if mean.abs() > NEGLIGIBLE { 2.0 * 0.5_f64.powf(n as f64) } else { 1.0 };
                (unseen_share * (1.0 + mean.abs()), p_value)
            }
        };
        let p_value = (p_value * f64::from(looks.max(1))).min(1.0);
        Self {
            first_score,
            second_score: first_score - mean,
            difference: difference_estimate(n, mean, stderr, reach, reach),
            clusters,
            p_value: p_value.max(least_p),
            student_p: p_value,
            evidence,
            detectable: spread.map(|stderr| (quantile + t_power(degrees)) * stderr),
        }
    }

    /// The mean of the differences on several datasets, with Satterthwaite's degrees of freedom.
    pub fn average(parts: &[Self]) -> Option<Self> {
        let count = Some(parts.len() as f64).filter(|count| *count > 0.0)?;
        let sum = |of: &dyn Fn(&Self) -> f64| parts.iter().map(of).sum::<f64>();
        // A dataset on which the difference shows no spread is as unsure as its own interval says.
        let variance = |it: &Self| {
            let Estimate { mean, stderr, ci_low, ci_high, .. } = it.difference;
            stderr
                .filter(|it| *it > NEGLIGIBLE)
                .unwrap_or((mean - ci_low).max(ci_high - mean) / Z_95)
                .powi(2)
        };
        let evidence = Evidence {
            degrees: (sum(&variance).powi(2)
                / sum(&|it| variance(it).powi(2) / it.evidence.degrees))
            .max(1.0),
            clusters: parts.iter().map(|it| it.clusters).sum(),
            differing_clusters: parts.iter().map(|it| it.evidence.differing_clusters).sum(),
            looks: parts.iter().map(|it| it.evidence.looks).max()?,
        };
        let (first, mean) =
            (sum(&|it| it.first_score) / count, sum(&|it| it.difference.mean) / count);
        let n = parts.iter().map(|it| it.difference.n).sum();
        Some(Self::new(n, first, mean, Some(sum(&variance).sqrt() / count), evidence))
    }
}

/// Holm's correction. The limit that few clusters set on p is kept, but not multiplied: with ten
/// clusters, that would rule out any finding among 27 cells.
pub fn adjusted_p_values(tests: &[PairedDifference]) -> Vec<f64> {
    let adjusted = holm(&Vec::from_iter(tests.iter().map(|test| test.student_p)));
    tests.iter().zip(adjusted).map(|(test, adjusted)| adjusted.max(test.p_value)).collect()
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

    /// The same where the score is a mean over strata. All items must then have one.
    pub fn add_in(&mut self, stratum: Option<u32>, cluster: ClusterId, first: f64, second: f64) {
        let item = self.differences.n() as u32;
        for (strata, value) in self.strata.iter_mut().zip([first, first - second]) {
            stratum.inspect(|stratum| strata.add(*stratum, cluster, item, value));
        }
        self.add(cluster, first, second);
    }

    /// `looks` is the number of times that a race could have stopped either side, or else 1.
    pub fn finish(&self, looks: u32) -> Option<PairedDifference> {
        let (all, [firsts, differences]) = (&self.differences, &self.strata);
        let (n, differing_clusters) = (all.n(), self.differing_clusters);
        let evidence =
            |degrees| Evidence { degrees, clusters: all.clusters(), differing_clusters, looks };
        Some(match firsts.mean() {
            Some(first) => PairedDifference::new(
                n,
                first,
                differences.mean()?,
                differences.stderr(),
                evidence(differences.degrees()),
            ),
            None => PairedDifference {
                second_score: self.second_sum / n as f64,
                ..PairedDifference::new(
                    n,
                    self.first_sum / n as f64,
                    all.mean()?,
                    all.stderr(),
                    evidence(all.degrees()),
                )
            },
        })
    }
}
