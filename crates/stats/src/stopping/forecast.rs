//! The share of a dataset that a rule is likely to need, as a range.

use super::{Rule, Sampling, looks, pair_alpha};
use crate::{
    Mean,
    student::{Z_95, t_above},
};

/// With no pilot: a score near 10% or near 50%, and items of a cluster that are unlike or alike.
const ITEM_VARIANCE: [f64; 2] = [0.09, 0.25];
const LIKENESS: [f64; 2] = [0.0, 0.15];
/// A paired difference's variance, as a multiple of one cell's.
const PAIRED: [f64; 2] = [0.8, 1.6];
/// How far past the need the deciding look may lie.
const COARSENESS: (f64, f64) = (1.1, 1.5);

/// The share of `items` that it takes to know a mean to within `reach`.
fn needed_share(items: f64, variance: f64, quantile: f64, reach: f64) -> f64 {
    1.0 / (1.0 + items * reach.powi(2) / (variance * quantile.powi(2)))
}

/// The least that a precision is likely to need.
pub(super) fn least_share(precision: f64, items: u32) -> f64 {
    needed_share(items.into(), ITEM_VARIANCE[0], Z_95, precision)
}

/// The least and the most, for each cell of one dataset. A pilot may be empty.
pub fn likely_shares(rule: Rule, sampling: Sampling, pilots: &[Mean]) -> Vec<[f64; 2]> {
    let (looks, Sampling { items, draws, .. }) = (looks(rule, sampling), sampling);
    let first = |is_it: fn(&super::Look) -> bool| {
        f64::from(looks.iter().find(|it| is_it(it)).map_or(draws, |it| it.draws)) / f64::from(draws)
    };
    let (items, size) = (f64::from(items), f64::from(items) / f64::from(draws));
    let known = |pilot: &Mean| {
        pilot
            .mean()
            .zip(pilot.stderr())
            .filter(|(_, stderr)| pilot.clusters() >= 10 && *stderr > 0.0)
    };
    let variance = |pilot: &Mean, end: usize| match known(pilot) {
        Some((_, stderr)) => {
            // A draw that is a part of a cluster has only a part of what clustering adds.
            let (clustered, pilot_size) = (
                stderr.powi(2) * pilot.items() as f64,
                pilot.items() as f64 / pilot.clusters() as f64,
            );
            let added = (clustered - pilot.variance()).max(0.0);
            let part = if size < pilot_size { (size - 1.0) / (pilot_size - 1.0) } else { 1.0 };
            (clustered - added * (1.0 - part))
                * (1.0
                    + [-1.0, 1.0][end]
                        * (2.0 * (2.0 * size.min(pilot_size) / pilot.items() as f64).sqrt())
                            .min(0.8))
        }
        None => ITEM_VARIANCE[end] * (1.0 + LIKENESS[end] * (size - 1.0)),
    };
    let share = |variance, quantile, reach| needed_share(items, variance, quantile, reach);
    let mut means = Vec::from_iter(pilots.iter().filter_map(known));
    means.sort_by(|a, b| b.0.total_cmp(&a.0));
    let at_end = |end: usize| -> Vec<f64> {
        let for_width = |pilot| {
            Some(
                (share(variance(pilot, end), Z_95, rule.precision?) * [1.0, COARSENESS.0][end])
                    .max(first(|it| it.judges_width)),
            )
        };
        let Some(best) = rule.best.map(|best| best as usize) else {
            return pilots.iter().map(|pilot| for_width(pilot).unwrap_or(1.0)).collect();
        };
        let quantile = t_above(pair_alpha(best, pilots.len(), &looks), f64::from(draws));
        let cut = means.get(best - 1).filter(|_| means.len() == pilots.len());
        let is_leader = |pilot: &Mean| known(pilot).zip(cut).map(|(own, cut)| own.0 >= cut.0);
        let for_race = |pilot: &Mean| {
            let gap =
                known(pilot).zip(cut).map(|(own, cut)| cut.0 - own.0 + [2.0, -2.0][end] * own.1);
            let needed = share(
                variance(pilot, end) * PAIRED[end],
                quantile,
                gap.unwrap_or([1.0, 0.0][end]).max(rule.margin),
            );
            (needed * [1.0, COARSENESS.1][end]).max(first(|it| it.judges_race))
        };
        let longest = pilots
            .iter()
            .filter(|it| is_leader(it) != Some(true))
            .map(for_race)
            .fold(0.0, f64::max);
        let whole = |(place, pilot)| match is_leader(pilot).unwrap_or(place < best) {
            true => longest.max(for_width(pilot).unwrap_or(0.0)),
            false => for_race(pilot),
        };
        pilots.iter().enumerate().map(whole).collect()
    };
    at_end(0)
        .into_iter()
        .zip(at_end(1))
        .map(|(least, most)| [least.min(1.0), most.max(least).min(1.0)])
        .collect()
}
