//! Quantiles and tails of Student's t distribution.

use std::sync::OnceLock;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The normal quantile of a two-sided 95% interval.
pub const Z_95: f64 = 1.959_963_984_540_054;
/// The normal quantile that gives a test a power of 80%.
const Z_POWER: f64 = 0.841_621_233_572_914_3;
/// Degrees of freedom are rounded down to tenths, and their quantiles are kept, since inverting the
/// distribution is slow. Past this many tenths a series is as good.
const TABULATED: usize = 300;

type Table = [OnceLock<f64>; TABULATED + 1];

/// The quantile of a two-sided 95% interval.
pub fn t_95(degrees: f64) -> f64 {
    static TABLE: Table = [const { OnceLock::new() }; _];
    quantile(&TABLE, 0.975, Z_95, degrees)
}

/// The same for an interval that holds even if it was chosen among so many `looks`.
pub fn t_95_among(looks: u32, degrees: f64) -> f64 {
    if looks > 1 { t_above(crate::ALPHA / 2.0 / f64::from(looks), degrees) } else { t_95(degrees) }
}

/// The quantile that gives a test a power of 80%.
pub fn t_power(degrees: f64) -> f64 {
    static TABLE: Table = [const { OnceLock::new() }; _];
    quantile(&TABLE, 0.8, Z_POWER, degrees)
}

/// The quantile with this chance above it.
pub fn t_above(chance: f64, degrees: f64) -> f64 {
    // Past a thousand it hardly changes, and inverting gets slow.
    student(degrees.min(1000.0)).inverse_cdf(1.0 - chance)
}

pub fn two_sided_p(t: f64, degrees: f64) -> f64 {
    (2.0 * student(degrees).sf(t.abs())).min(1.0)
}

fn tenths(degrees: f64) -> usize {
    ((degrees * 10.0 + 1e-6) as usize).max(10)
}

fn student(degrees: f64) -> StudentsT {
    let degrees = tenths(degrees) as f64 / 10.0;
    StudentsT::new(0.0, 1.0, degrees).expect("the degrees of freedom are positive")
}

fn quantile(table: &Table, probability: f64, z: f64, n: f64) -> f64 {
    if let Some(kept) = table.get(tenths(n)) {
        return *kept.get_or_init(|| student(n).inverse_cdf(probability));
    }
    // The Cornish-Fisher expansion around the normal quantile.
    z + (z.powi(3) + z) / (4.0 * n)
        + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * n * n)
        + (3.0 * z.powi(7) + 19.0 * z.powi(5) + 17.0 * z.powi(3) - 15.0 * z) / (384.0 * n.powi(3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn table_and_series_both_invert_the_distribution() {
        for degrees in [1.0, 2.66, 9.0, 30.0, 31.0, 100.0, 5000.0] {
            assert!((two_sided_p(t_95(degrees), degrees) - 0.05).abs() < 1e-6, "{degrees}");
            assert!((two_sided_p(t_power(degrees), degrees) - 0.4).abs() < 1e-6, "{degrees}");
        }
    }
}
