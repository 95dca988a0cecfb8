//! The numbers of draws at which a rule is judged. They depend on nothing that a run finds.

use super::{Rule, Sampling, forecast::least_share};

/// The first look and the growth from one to the next, for a width and for a race.
const FOR_WIDTH: (u32, f64) = (30, 1.1);
const FOR_RACE: (u32, f64) = (20, 1.5);
/// No look has fewer items.
const LEAST_ITEMS: u32 = 100;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Look {
    pub draws: u32,
    pub judges_width: bool,
    pub judges_race: bool,
}

/// The last look is the whole dataset, and is the only one if that is too small for another.
pub fn looks(rule: Rule, sampling: Sampling) -> Vec<Look> {
    let Sampling { items, draws, unevenness, .. } = sampling;
    let draws_for = |share: f64| (share * f64::from(draws) - 1e-9).ceil() as u32;
    let series = |is_wanted: bool, (first, growth): (u32, f64), least_share: f64| {
        let least_share = least_share.max(f64::from(LEAST_ITEMS) / f64::from(items.max(1)));
        let first = first.saturating_mul(unevenness.max(1)).max(draws_for(least_share));
        // The subtraction keeps 30 × 1.1 at 33.
        let next = |last: &u32| Some((f64::from(*last) * growth - 1e-9).ceil() as u32);
        let all = std::iter::successors(is_wanted.then_some(first), next);
        Vec::from_iter(all.take_while(|look| *look < draws).chain([draws]))
    };
    // Each look may have to pay for those prefixes again, so none comes before it is likely to stop a cell.
    let likely =
        rule.precision.filter(|_| sampling.revisits_prefixes).map(|it| least_share(it, items));
    let width = series(rule.precision.is_some(), FOR_WIDTH, likely.unwrap_or(0.0));
    let race = series(rule.best.is_some(), FOR_RACE, 0.0);
    let all = std::collections::BTreeSet::from_iter(width.iter().chain(&race).copied());
    let look = |draws| Look {
        draws,
        judges_width: width.contains(&draws),
        judges_race: race.contains(&draws),
    };
    all.into_iter().map(look).collect()
}
