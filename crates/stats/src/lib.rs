//! Estimators and tests, as `docs/statistics.md` states them. All have a closed form, so they are
//! quick and need no random numbers.

mod difference;
mod kappa;
mod mean;
mod significance;
pub mod stopping;
mod strata;
mod student;

pub use difference::{Paired, PairedDifference, Sided, adjusted_p_values, gap};
pub use kappa::{Kappa, fleiss};
pub use mean::{Estimate, Mean};
pub use significance::{
    Alternative, SignTest, Wilcoxon, binomial_upper_tail, holm, sign_test, wilcoxon,
};
pub use strata::{Strata, average};

/// The level below which a p-value counts as significant.
pub const ALPHA: f64 = 0.05;

/// Scores that differ by no more than this are equal, but for rounding.
pub const TIE: f64 = 1e-8;

/// Names a set of dependent observations.
pub type ClusterId = u64;
