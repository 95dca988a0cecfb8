//! Means of means, in which each subject or dataset counts alike whatever its size.

use std::collections::BTreeMap;

use super::{
    ClusterId, Estimate, Mean,
    student::{Z_95, t_95},
};

/// The mean of independent estimates. Each side of its interval joins that side of theirs (Zou and
/// Donner's MOVER), so one that is lopsided near 0% or 100% stays so.
pub fn average(parts: &[Estimate]) -> Option<Estimate> {
    let count = Some(parts.len() as f64).filter(|count| *count > 0.0)?;
    let joined = |reach: fn(&Estimate) -> f64| {
        parts.iter().map(|it| reach(it).powi(2)).sum::<f64>().sqrt() / count
    };
    let mean = parts.iter().map(|it| it.mean).sum::<f64>() / count;
    Some(Estimate {
        n: parts.iter().map(|it| it.n).sum(),
        mean,
        stderr: parts
            .iter()
            .all(|it| it.stderr.is_some())
            .then(|| joined(|it| it.stderr.unwrap_or(0.0))),
        ci_low: mean - joined(|it| it.mean - it.ci_low),
        ci_high: mean + joined(|it| it.ci_high - it.mean),
    })
}

/// Accumulates observations in strata, where one cluster may have some in several. Those of one
/// cluster must come together, and so must an item's.
#[derive(Debug, Clone, Default)]
pub struct Strata {
    means: BTreeMap<u32, Mean>,
    clusters: Vec<(ClusterId, Totals)>,
}

/// A cluster's count and total in each stratum.
type Totals = BTreeMap<u32, (f64, f64)>;

impl Strata {
    pub fn add(&mut self, stratum: u32, cluster: ClusterId, item: u32, value: f64) {
        self.means.entry(stratum).or_default().add_unit(cluster, item, value);
        let mut own = self
            .clusters
            .pop_if(|(last, _)| *last == cluster)
            .unwrap_or((cluster, BTreeMap::new()));
        let (count, total) = own.1.entry(stratum).or_default();
        (*count, *total) = (*count + 1.0, *total + value);
        self.clusters.push(own);
    }

    pub fn mean(&self) -> Option<f64> {
        let sum = self.means.values().map(Mean::mean).sum::<Option<f64>>()?;
        (!self.means.is_empty()).then(|| sum / self.means.len() as f64)
    }

    /// Cluster-robust, as [`Mean::stderr`] is. A stratum of one cluster shows no spread of its own, and
    /// is given that of a coin.
    pub fn stderr(&self) -> Option<f64> {
        let influence = |(stratum, (count, total)): (&u32, &(f64, f64))| {
            let (n, mean) =
                (self.means[stratum].n() as f64, self.means[stratum].mean().unwrap_or(0.0));
            if n > *count { (total - count * mean) / (n * (n - count)).sqrt() } else { 0.0 }
        };
        let seen: f64 = self
            .clusters
            .iter()
            .map(|(_, own)| own.iter().map(influence).sum::<f64>().powi(2))
            .sum();
        let unseen = 0.25 * self.means.values().filter(|it| it.clusters() == 1).count() as f64;
        (self.clusters.len() > 1).then(|| (seen + unseen).sqrt() / self.means.len() as f64)
    }

    /// Kish's degrees of freedom, from each cluster's weight in the mean.
    pub(super) fn degrees(&self) -> f64 {
        let weight = |own: &BTreeMap<u32, (f64, f64)>| -> f64 {
            own.iter().map(|(stratum, (count, _))| count / self.means[stratum].n() as f64).sum()
        };
        let squares: f64 = self.clusters.iter().map(|(_, own)| weight(own).powi(2)).sum();
        ((self.means.len() as f64).powi(2) / squares - 1.0).max(1.0)
    }

    /// On each side, the wider of two intervals. The strata's own, joined, allow for one that shows no
    /// spread, and Student's allows for clusters that span strata.
    pub fn estimate(&self) -> Option<Estimate> {
        let parts: Vec<_> = self.means.values().map(Mean::estimate).collect::<Option<_>>()?;
        let (joined, stderr) = (average(&parts)?, self.stderr());
        let reach = t_95(self.degrees()).max(Z_95) * stderr.unwrap_or(0.0);
        let (low, high) =
            (joined.ci_low.min(joined.mean - reach), joined.ci_high.max(joined.mean + reach));
        let is_share = parts.iter().all(|it| it.ci_low >= 0.0 && it.ci_high <= 1.0);
        let (ci_low, ci_high) = if is_share { (low.max(0.0), high.min(1.0)) } else { (low, high) };
        Some(Estimate { stderr, ci_low, ci_high, ..joined })
    }
}
