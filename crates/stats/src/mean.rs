//! A mean of clustered observations, and its interval.

use std::collections::BTreeMap;

use super::{
    ClusterId, binomial_upper_tail,
    student::{Z_95, t_95, t_95_among, two_sided_p},
};

/// A mean over `n` units, with an interval that respects clusters and seeds.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Estimate {
    pub n: u64,
    pub mean: f64,
    /// `None` with a single cluster.
    pub stderr: Option<f64>,
    pub ci_low: f64,
    pub ci_high: f64,
}

/// Accumulates observations. Those of one cluster must come together, and so must an item's.
#[derive(Debug, Clone, Default)]
pub struct Mean {
    n: u64,
    items: u64,
    last_item: Option<u32>,
    sum: f64,
    sum_of_squares: f64,
    min: f64,
    max: f64,
    has_fractions: bool,
    open: Cluster,
    /// The other clusters, by their size.
    closed: BTreeMap<u64, Totals>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Cluster {
    id: ClusterId,
    size: u64,
    total: f64,
}

/// Of some clusters of one size.
#[derive(Debug, Clone, Copy, Default)]
struct Totals {
    count: f64,
    sum: f64,
    sum_of_squares: f64,
}

impl Totals {
    fn with(self, total: f64) -> Self {
        Self {
            count: self.count + 1.0,
            sum: self.sum + total,
            sum_of_squares: self.sum_of_squares + total * total,
        }
    }
}

impl Mean {
    /// An item's only observation.
    pub fn add(&mut self, cluster: ClusterId, value: f64) {
        self.observe(cluster, None, value);
    }

    /// An item's observation under one seed.
    pub fn add_unit(&mut self, cluster: ClusterId, item: u32, value: f64) {
        self.observe(cluster, Some(item), value);
    }

    /// Takes up a cluster again, of which so many observations with this total were added before.
    pub(super) fn reopen(&mut self, id: ClusterId, size: u64, total: f64) {
        if size == 0 || self.open.id == id {
            return;
        }
        self.close();
        if let Some(totals) = self.closed.get_mut(&size) {
            totals.count -= 1.0;
            totals.sum -= total;
            totals.sum_of_squares -= total * total;
            if totals.count == 0.0 {
                self.closed.remove(&size);
            }
        }
        self.open = Cluster { id, size, total };
    }

    fn close(&mut self) {
        let Cluster { size, total, .. } = std::mem::take(&mut self.open);
        let totals = self.closed.entry(size).or_default();
        *totals = totals.with(total);
    }

    fn observe(&mut self, cluster: ClusterId, item: Option<u32>, value: f64) {
        if self.n == 0 {
            (self.min, self.max) = (value, value);
        } else if cluster != self.open.id {
            self.close();
        }
        self.open =
            Cluster { id: cluster, size: self.open.size + 1, total: self.open.total + value };
        self.n += 1;
        self.items += u64::from(item.is_none() || item != self.last_item);
        self.last_item = item;
        self.sum += value;
        self.sum_of_squares += value * value;
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        self.has_fractions |= value != 0.0 && value != 1.0;
    }

    pub fn n(&self) -> u64 {
        self.n
    }

    pub fn items(&self) -> u64 {
        self.items
    }

    pub fn sum(&self) -> f64 {
        self.sum
    }

    pub fn clusters(&self) -> u64 {
        self.by_size().map(|(_, totals)| totals.count as u64).sum()
    }

    pub fn mean(&self) -> Option<f64> {
        (self.n > 0).then(|| self.sum / self.n as f64)
    }

    /// Of one observation.
    pub(super) fn variance(&self) -> f64 {
        self.mean().map_or(0.0, |mean| self.sum_of_squares / self.n as f64 - mean * mean)
    }

    /// Bell and McCaffrey's cluster-robust standard error (CR2), which takes two clusters.
    pub fn stderr(&self) -> Option<f64> {
        let (mean, n) = (self.mean()?, self.n as f64);
        // A large cluster pulls the mean towards itself, so its residual is scaled back up.
        let squared_residuals = |(size, totals): (f64, Totals)| {
            let expected = size * mean;
            let squares = totals.sum_of_squares - 2.0 * expected * totals.sum
                + totals.count * expected * expected;
            if self.min == self.max { 0.0 } else { squares.max(0.0) / (1.0 - size / n) }
        };
        (self.clusters() > 1).then(|| self.by_size().map(squared_residuals).sum::<f64>().sqrt() / n)
    }

    /// The mean and its interval: Wilson's for values from 0 to 1, Student's for others.
    pub fn estimate(&self) -> Option<Estimate> {
        let (mean, stderr) = (self.mean()?, self.stderr());
        let (ci_low, ci_high) = match (self.min >= 0.0 && self.max <= 1.0, stderr) {
            (true, Some(stderr)) => self.bounded_interval(mean, stderr, 1.0),
            (true, None) => wilson(mean, 1.0, Z_95),
            (false, Some(stderr)) => {
                let reach = t_95(self.degrees()) * stderr;
                (mean - reach, mean + reach)
            }
            (false, None) => (self.min, self.max),
        };
        Some(Estimate { n: self.n, mean, stderr, ci_low, ci_high })
    }

    /// For values from 0 to 1: the interval for the mean of a whole dataset, of which the share
    /// `unsampled` has not been seen. It holds even if it was chosen among so many `looks`.
    pub fn full_interval(&self, unsampled: f64, looks: u32) -> Option<(f64, f64)> {
        let mean = self.mean()?;
        if unsampled <= 0.0 {
            return Some((mean, mean));
        }
        let (stderr, degrees) = (self.stderr()?, self.degrees());
        let widening = t_95_among(looks, degrees) / t_95(degrees);
        Some(self.bounded_interval(mean, stderr, widening * unsampled.sqrt()))
    }

    /// For values of 0 or 1: the chance of a mean this high, if the true rate is `null`.
    pub fn p_above(&self, null: f64) -> Option<f64> {
        // An item is one trial however many seeds repeat it, or more seeds would buy significance.
        let (mean, trials, clusters) = (self.mean()?, self.items as f64, self.clusters());
        let exact = binomial_upper_tail((mean * trials).round() as u64, self.items, null)?;
        if clusters == self.items {
            return Some(exact);
        }
        let effective = match self.stderr() {
            Some(stderr) if self.min < self.max => {
                (mean * (1.0 - mean) / stderr.powi(2)).min(trials)
            }
            _ => clusters as f64,
        };
        let t = (mean - null) / (null * (1.0 - null) / effective).sqrt();
        let degrees = if clusters > 1 { self.degrees() } else { 1.0 };
        let tail = if t.is_finite() { two_sided_p(t, degrees) / 2.0 } else { 0.0 };
        Some(exact.max(if t > 0.0 { tail } else { 1.0 - tail }))
    }

    /// Degrees of freedom: Bell and McCaffrey's, which suit clusters whose items are independent,
    /// or Kish's, which suit those whose items are alike, whichever are fewer.
    pub(super) fn degrees(&self) -> f64 {
        let n = self.n as f64;
        let sum = |of: &dyn Fn(f64) -> f64| -> f64 {
            self.by_size().map(|(size, totals)| totals.count * of(size)).sum()
        };
        let (squares, pull) = (sum(&|size| size * size), |size: f64| size * size / (n - size));
        let between = sum(&pull).powi(2) - sum(&|size| pull(size).powi(2));
        (n * n / (squares + between)).min(n * n / squares - 1.0).max(1.0)
    }

    fn by_size(&self) -> impl Iterator<Item = (f64, Totals)> {
        let open = (self.n > 0).then(|| (self.open.size, Totals::default().with(self.open.total)));
        let closed = self.closed.iter().map(|(size, totals)| (*size, *totals));
        closed.chain(open).map(|(size, totals)| (size as f64, totals))
    }

    /// `scale` multiplies its quantile.
    fn bounded_interval(&self, mean: f64, stderr: f64, scale: f64) -> (f64, f64) {
        let (n, clusters) = (self.n as f64, self.clusters() as f64);
        let independent = self.variance() / n;
        let (quantile, is_flat) =
            (scale * t_95(self.degrees()), self.min == self.max || independent <= 0.0);
        let (low, high) = match (self.has_fractions, is_flat) {
            (true, true) => return wilson(mean, clusters, scale * Z_95),
            (false, _) if clusters == n => return wilson(mean, n, scale * Z_95),
            (false, true) => wilson(mean, self.items as f64, scale * Z_95),
            // Clusters that agree by luck must not look better than independent observations.
            (_, false) => {
                wilson(mean, mean * (1.0 - mean) / stderr.powi(2).max(independent), quantile)
            }
        };
        // Near 0 or 1, a few unusual clusters make all the spread, and a small study often has
        // none. So the inner end allows for the standard error that one cluster at a half gives.
        let inner = (mean + quantile * (0.5 - mean) / clusters).clamp(0.0, 1.0);
        (low.min(inner), high.max(inner))
    }
}

impl FromIterator<(ClusterId, f64)> for Mean {
    fn from_iter<I: IntoIterator<Item = (ClusterId, f64)>>(observations: I) -> Self {
        let mut mean = Self::default();
        observations.into_iter().for_each(|(cluster, value)| mean.add(cluster, value));
        mean
    }
}

impl FromIterator<(ClusterId, u32, f64)> for Mean {
    fn from_iter<I: IntoIterator<Item = (ClusterId, u32, f64)>>(units: I) -> Self {
        let mut mean = Self::default();
        units.into_iter().for_each(|(cluster, item, value)| mean.add_unit(cluster, item, value));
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
