//! The numbers of clusters at which a rule is judged. They depend on nothing that a run finds.

use super::Rule;

/// The first look and the growth from one to the next, for a width and for a race.
const FOR_WIDTH: (u32, f64) = (30, 1.1);
const FOR_RACE: (u32, f64) = (20, 1.5);
/// No look has fewer items.
const LEAST_ITEMS: u32 = 100;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Look {
    pub clusters: u32,
    pub judges_width: bool,
    pub judges_race: bool,
}

/// The last look is the whole dataset, and is the only one if that is too small for another.
pub fn looks(rule: Rule, clusters: u32, items: u32) -> Vec<Look> {
    let for_items =
        (f64::from(LEAST_ITEMS) * f64::from(clusters) / f64::from(items.max(1))).ceil() as u32;
    let series = |is_wanted: bool, (first, growth): (u32, f64)| {
        // The subtraction keeps 30 × 1.1 at 33.
        let next = |last: &u32| Some((f64::from(*last) * growth - 1e-9).ceil() as u32);
        let all = std::iter::successors(is_wanted.then_some(first.max(for_items)), next);
        Vec::from_iter(all.take_while(|look| *look < clusters).chain([clusters]))
    };
    let (width, race) =
        (series(rule.precision.is_some(), FOR_WIDTH), series(rule.best.is_some(), FOR_RACE));
    let all = std::collections::BTreeSet::from_iter(width.iter().chain(&race).copied());
    let look = |clusters| Look {
        clusters,
        judges_width: width.contains(&clusters),
        judges_race: race.contains(&clusters),
    };
    all.into_iter().map(look).collect()
}
