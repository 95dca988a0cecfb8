//! Quantiles and tails of Student's t distribution.

use std::sync::LazyLock;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The normal quantile of a two-sided 95% interval.
pub const Z_95: f64 = 1.959_963_984_540_054;
/// The normal quantile that gives a test a power of 80%.
const Z_POWER: f64 = 0.841_621_233_572_914_3;
/// Inverting the distribution is slow. Past this many degrees a series is as good.
const TABULATED: u64 = 30;

/// The quantile of a two-sided 95% interval.
pub fn t_95(degrees: u64) -> f64 {
    static TABLE: LazyLock<Vec<f64>> = LazyLock::new(|| tabulate(0.975));
    quantile(&TABLE, Z_95, degrees)
}

/// The quantile that gives a test a power of 80%.
pub fn t_power(degrees: u64) -> f64 {
    static TABLE: LazyLock<Vec<f64>> = LazyLock::new(|| tabulate(0.8));
    quantile(&TABLE, Z_POWER, degrees)
}

pub fn two_sided_p(t: f64, degrees: u64) -> f64 {
    (2.0 * student(degrees).sf(t.abs())).min(1.0)
}

fn student(degrees: u64) -> StudentsT {
    StudentsT::new(0.0, 1.0, degrees.max(1) as f64).expect("the degrees of freedom are positive")
}

fn tabulate(probability: f64) -> Vec<f64> {
    (0..=TABULATED).map(|degrees| student(degrees).inverse_cdf(probability)).collect()
}

fn quantile(table: &[f64], z: f64, degrees: u64) -> f64 {
    table.get(degrees as usize).copied().unwrap_or_else(|| {
        // The Cornish-Fisher expansion around the normal quantile.
        let n = degrees as f64;
        z + (z.powi(3) + z) / (4.0 * n)
            + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * n * n)
            + (3.0 * z.powi(7) + 19.0 * z.powi(5) + 17.0 * z.powi(3) - 15.0 * z)
                / (384.0 * n.powi(3))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn table_and_series_both_invert_the_distribution() {
        for degrees in [1, 2, 9, 30, 31, 100, 5000] {
            assert!((two_sided_p(t_95(degrees), degrees) - 0.05).abs() < 1e-6, "{degrees}");
            assert!((two_sided_p(t_power(degrees), degrees) - 0.4).abs() < 1e-6, "{degrees}");
        }
    }
}
