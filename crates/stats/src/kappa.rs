//! Fleiss' κ: how much more raters agree than chance would have them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::student::t_95;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Kappa {
    /// The share of pairs of raters that agree, as a mean over items.
    pub observed: f64,
    pub expected: f64,
    /// Undefined if only one category was ever used.
    pub kappa: Option<f64>,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
}

/// Items may have different numbers of labels. `None` unless one has at least two.
pub fn fleiss<L: Ord>(items: &[Vec<L>]) -> Option<Kappa> {
    let rated = items.iter().filter(|labels| labels.len() > 1);
    let items: Vec<Item<L>> = rated.map(|labels| Item::new(labels)).collect();
    let count = items.len() as f64;
    let mut overall: BTreeMap<&L, f64> = BTreeMap::new();
    for (label, share) in items.iter().flat_map(|item| &item.shares) {
        *overall.entry(*label).or_default() += share / count;
    }
    let observed = items.iter().map(|item| item.agreement).sum::<f64>() / count;
    let expected: f64 = overall.values().map(|share| share * share).sum();
    let beyond_chance = |agreement: f64| (agreement - expected) / (1.0 - expected);
    let kappa = (overall.len() > 1).then(|| beyond_chance(observed));
    // The delta method: an item moves κ through its own agreement, and through the shares.
    let margin = kappa.filter(|_| items.len() > 1).map(|kappa| {
        let influence = |item: &Item<L>| {
            let chance: f64 = item.shares.iter().map(|(label, own)| own * overall[label]).sum();
            beyond_chance(item.agreement) - kappa - 2.0 * (1.0 - kappa) * beyond_chance(chance)
        };
        let squares: f64 = items.iter().map(|item| influence(item).powi(2)).sum();
        t_95(count - 1.0) * (squares / (count * (count - 1.0))).sqrt()
    });
    // Items that all agree alike show no spread, which is no reason for certainty.
    let margin = margin.filter(|margin| *margin > 1e-9);
    let bound = |side: f64| Some((kappa? + side * margin?).clamp(-1.0, 1.0));
    let (ci_low, ci_high) = (bound(-1.0), bound(1.0));
    (!items.is_empty()).then_some(Kappa { observed, expected, kappa, ci_low, ci_high })
}

struct Item<'a, L> {
    shares: BTreeMap<&'a L, f64>,
    agreement: f64,
}

impl<'a, L: Ord> Item<'a, L> {
    fn new(labels: &'a [L]) -> Self {
        let mut shares = BTreeMap::new();
        labels.iter().for_each(|label| *shares.entry(label).or_default() += 1.0);
        let raters = labels.len() as f64;
        let pairs: f64 = shares.values().map(|votes: &f64| votes * (votes - 1.0)).sum();
        shares.values_mut().for_each(|votes| *votes /= raters);
        Self { shares, agreement: pairs / (raters * (raters - 1.0)) }
    }
}

impl Kappa {
    /// The customary word for a κ of this size.
    pub fn band(&self) -> Option<&'static str> {
        self.kappa.map(|kappa| match kappa {
            0.8.. => "almost perfect",
            0.6.. => "substantial",
            0.4.. => "moderate",
            0.2.. => "fair",
            0.0.. => "slight",
            _ => "poor",
        })
    }
}

impl std::fmt::Display for Kappa {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Some(kappa), Some(band)) = (self.kappa, self.band()) else {
            return f.write_str("undefined, since every answer is the same");
        };
        match self.ci_low.zip(self.ci_high) {
            Some((low, high)) => write!(f, "{kappa:.3} [{low:.2}, {high:.2}], {band}"),
            None => write!(f, "{kappa:.3}, {band}"),
        }
    }
}
