//! A mean of clustered observations, and its interval.

use super::{
    ClusterId,
    student::{Z_95, t_95},
};
use crate::Estimate;

/// Accumulates observations in constant memory. Those of one cluster must come together.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mean {
    n: u64,
    sum: f64,
    sum_of_squares: f64,
    min: f64,
    max: f64,
    has_fractions: bool,
    open: Cluster,
    closed: ClusterSums,
}

#[derive(Debug, Clone, Copy, Default)]
struct Cluster {
    id: ClusterId,
    size: f64,
    total: f64,
}

#[derive(Debug, Clone, Copy, Default)]
struct ClusterSums {
    count: u64,
    size_squared: f64,
    total_squared: f64,
    size_times_total: f64,
}

impl ClusterSums {
    fn with(self, Cluster { size, total, .. }: Cluster) -> Self {
        Self {
            count: self.count + u64::from(size > 0.0),
            size_squared: self.size_squared + size * size,
            total_squared: self.total_squared + total * total,
            size_times_total: self.size_times_total + size * total,
        }
    }
}

impl Mean {
    pub fn add(&mut self, cluster: ClusterId, value: f64) {
        if self.n == 0 {
            (self.min, self.max) = (value, value);
        }
        if cluster != self.open.id {
            self.closed = self.closed.with(self.open);
            self.open = Cluster { id: cluster, ..Cluster::default() };
        }
        self.open.size += 1.0;
        self.open.total += value;
        self.n += 1;
        self.sum += value;
        self.sum_of_squares += value * value;
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        self.has_fractions |= value != 0.0 && value != 1.0;
    }

    pub fn n(&self) -> u64 {
        self.n
    }

    pub fn sum(&self) -> f64 {
        self.sum
    }

    pub fn clusters(&self) -> u64 {
        self.sums().count
    }

    pub fn mean(&self) -> Option<f64> {
        (self.n > 0).then(|| self.sum / self.n as f64)
    }

    /// The cluster-robust standard error, which takes two clusters.
    pub fn stderr(&self) -> Option<f64> {
        let (mean, clusters) = (self.mean()?, self.clusters() as f64);
        (clusters > 1.0).then(|| (self.variance(mean) * clusters / (clusters - 1.0)).sqrt())
    }

    /// The mean and its interval: Wilson's for values from 0 to 1, Student's for others.
    pub fn estimate(&self) -> Option<Estimate> {
        let (mean, stderr) = (self.mean()?, self.stderr());
        let (ci_low, ci_high) = if self.min >= 0.0 && self.max <= 1.0 {
            self.bounded_interval(mean)
        } else {
            stderr.map_or((self.min, self.max), |stderr| {
                let reach = t_95(self.degrees()) * stderr;
                (mean - reach, mean + reach)
            })
        };
        Some(Estimate { n: self.n, mean, stderr, ci_low, ci_high })
    }

    /// Degrees of freedom. Clusters of unequal size count as fewer, by Kish's formula.
    pub(super) fn degrees(&self) -> u64 {
        let effective = (self.n as f64).powi(2) / self.sums().size_squared;
        (effective.round() as u64).saturating_sub(1).max(1)
    }

    fn sums(&self) -> ClusterSums {
        self.closed.with(self.open)
    }

    /// The variance of the mean when whole clusters are resampled.
    fn variance(&self, mean: f64) -> f64 {
        if self.min == self.max {
            return 0.0;
        }
        let sums = self.sums();
        let residuals = sums.total_squared - 2.0 * mean * sums.size_times_total
            + mean * mean * sums.size_squared;
        residuals.max(0.0) / (self.n as f64).powi(2)
    }

    fn bounded_interval(&self, mean: f64) -> (f64, f64) {
        let (n, clusters) = (self.n as f64, self.clusters());
        let independent = (self.sum_of_squares / n - mean * mean) / n;
        let dependence_unknown = self.min == self.max || independent <= 0.0 || clusters == 1;
        let plain_proportion = clusters == self.n && !self.has_fractions;
        if dependence_unknown || plain_proportion {
            return wilson(mean, clusters as f64, Z_95);
        }
        // Clusters that agree by luck must not look better than independent observations.
        let variance = self.variance(mean).max(independent);
        wilson(mean, mean * (1.0 - mean) / variance, t_95(self.degrees()))
    }
}

impl FromIterator<(ClusterId, f64)> for Mean {
    fn from_iter<I: IntoIterator<Item = (ClusterId, f64)>>(observations: I) -> Self {
        let mut mean = Self::default();
        for (cluster, value) in observations {
            mean.add(cluster, value);
        }
        mean
    }
}

pub(super) fn wilson(share: f64, n: f64, quantile: f64) -> (f64, f64) {
    let pull = quantile * quantile / n;
    let centre = (share + pull / 2.0) / (1.0 + pull);
    let reach = (pull * share * (1.0 - share) + pull * pull / 4.0).sqrt() / (1.0 + pull);
    // Rounding must not push an end past the estimate or out of range.
    ((centre - reach).max(0.0).min(share), (centre + reach).min(1.0).max(share))
}
