//! Exact and rank tests, and the correction for making many.

use std::str::FromStr;

use serde::Serialize;
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal};

/// What a test looks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Alternative {
    #[default]
    TwoSided,
    Greater,
    Less,
}

impl Alternative {
    pub fn name(self) -> &'static str {
        match self {
            Self::TwoSided => "two-sided",
            Self::Greater => "greater",
            Self::Less => "less",
        }
    }

    fn p_value(self, lower_tail: f64, upper_tail: f64) -> f64 {
        match self {
            Self::TwoSided => (2.0 * lower_tail.min(upper_tail)).min(1.0),
            Self::Greater => upper_tail,
            Self::Less => lower_tail,
        }
    }
}

impl FromStr for Alternative {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = [Self::TwoSided, Self::Greater, Self::Less];
        all.into_iter()
            .find(|alternative| alternative.name() == text)
            .ok_or_else(|| format!("unknown alternative `{text}`: use two-sided, greater or less"))
    }
}

/// The chance of `hits` or more in `trials`, accurate far into the tail. `None` if `rate` is no
/// probability.
pub fn binomial_upper_tail(hits: u64, trials: u64, rate: f64) -> Option<f64> {
    let binomial = Binomial::new(rate, trials).ok()?;
    Some(hits.checked_sub(1).map_or(1.0, |fewer| binomial.sf(fewer)))
}

/// Holm's adjusted p-values, in the order given.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut ascending: Vec<_> = p_values.iter().copied().enumerate().collect();
    ascending.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut adjusted = vec![1.0; p_values.len()];
    let mut highest = 0.0_f64;
    for (smaller, (index, p)) in ascending.into_iter().enumerate() {
        highest = highest.max(p * (p_values.len() - smaller) as f64).min(1.0);
        adjusted[index] = highest;
    }
    adjusted
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct SignTest {
    pub positive: u64,
    pub negative: u64,
    pub p_value: f64,
}

/// The exact sign test against zero. Zeros are dropped.
pub fn sign_test(values: &[f64], alternative: Alternative) -> SignTest {
    let values = nonzero(values);
    let positive = values.iter().filter(|&&value| value > 0.0).count() as u64;
    let negative = values.len() as u64 - positive;
    let tail = |hits| binomial_upper_tail(hits, positive + negative, 0.5).unwrap_or(1.0);
    SignTest { positive, negative, p_value: alternative.p_value(tail(negative), tail(positive)) }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Wilcoxon {
    /// The sum of the positive values' ranks; two-sided, the smaller of the two sums.
    pub statistic: f64,
    pub p_value: f64,
}

/// Wilcoxon's signed-rank test against zero. Zeros are dropped and ties share their mean rank.
/// It switches from the exact distribution to the normal where SciPy does, so that both agree.
pub fn wilcoxon(values: &[f64], alternative: Alternative) -> Wilcoxon {
    let mut sorted = nonzero(values);
    sorted.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    // Doubled, a mean rank is a whole number.
    let mut doubled_ranks = Vec::with_capacity(sorted.len());
    let mut untied = sorted.len() == values.len();
    for tie in sorted.chunk_by(|a, b| a.abs() == b.abs()) {
        let doubled = 2 * doubled_ranks.len() + tie.len() + 1;
        doubled_ranks.extend(tie.iter().map(|_| doubled));
        untied &= tie.len() == 1;
    }
    let total: usize = doubled_ranks.iter().sum();
    let ranked = sorted.iter().zip(&doubled_ranks);
    let positive: usize = ranked.filter(|(value, _)| **value > 0.0).map(|(_, rank)| rank).sum();

    let exact = sorted.is_empty() || values.len() <= if untied { 50 } else { 13 };
    let tails = if exact { exact_tails } else { normal_tails };
    let (lower, upper) = tails(&doubled_ranks, positive);
    let statistic = match alternative {
        Alternative::TwoSided => positive.min(total - positive),
        Alternative::Greater | Alternative::Less => positive,
    };
    Wilcoxon { statistic: statistic as f64 / 2.0, p_value: alternative.p_value(lower, upper) }
}

/// Rounds first, so that differences which are equal on paper tie, or vanish.
fn nonzero(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| (value * 1e12).round()).filter(|&value| value != 0.0).collect()
}

/// The chances that ranks picked by coin flips sum to at most, and at least, `observed`.
fn exact_tails(ranks: &[usize], observed: usize) -> (f64, f64) {
    let mut chance = vec![0.0; ranks.iter().sum::<usize>() + 1];
    chance[0] = 1.0;
    for &rank in ranks {
        for sum in (0..chance.len()).rev() {
            let with_rank = sum.checked_sub(rank).map_or(0.0, |rest| chance[rest]);
            chance[sum] = (chance[sum] + with_rank) / 2.0;
        }
    }
    (chance[..=observed].iter().sum(), chance[observed..].iter().sum())
}

fn normal_tails(ranks: &[usize], observed: usize) -> (f64, f64) {
    let mean = ranks.iter().sum::<usize>() as f64 / 2.0;
    let variance = ranks.iter().map(|&rank| (rank as f64).powi(2)).sum::<f64>() / 4.0;
    let z = (observed as f64 - mean) / variance.sqrt();
    (Normal::standard().cdf(z), Normal::standard().sf(z))
}
