//! One look at a race: who is surely behind, and whether the leaders are known.

use crate::{TIE, student::t_above};

/// Imagined, so that two cells which have not yet disagreed are not taken for the same.
const DISAGREEMENTS: f64 = 2.0;
/// The same for cells that differ in only a few draws: the least spread, as a share of one.
const LEAST_SPREAD: f64 = 0.5;

/// A cell's scores so far. All runners have one for every unit of the same draws.
pub(super) struct Runner {
    pub mean: f64,
    pub items: f64,
    pub degrees: f64,
    /// What each draw moves the mean by.
    pub pulls: Vec<f64>,
}

pub(super) struct Standing {
    /// Indexes into the runners.
    pub beaten: Vec<usize>,
    pub leaders: Vec<usize>,
    pub is_decided: bool,
}

/// `alpha` is for each pair, and `unsampled` the share of the dataset that has not been run.
pub(super) fn judge(
    runners: &[Runner],
    best: usize,
    margin: f64,
    alpha: f64,
    unsampled: f64,
) -> Standing {
    let quantile = t_above(alpha, runners.iter().map(|it| it.degrees).fold(1e6, f64::min));
    let least_lead = |first: usize, second: usize| {
        let (a, b) = (&runners[first], &runners[second]);
        let draws = a.pulls.len() as f64;
        let spread: f64 = a.pulls.iter().zip(&b.pulls).map(|(a, b)| (a - b).powi(2)).sum();
        let variance =
            spread * draws / (draws - 1.0).max(1.0) + DISAGREEMENTS / a.items.min(b.items).powi(2);
        let variance = variance.max((LEAST_SPREAD / draws).powi(2));
        a.mean - b.mean - quantile * (variance * unsampled).sqrt()
    };
    let mut order = Vec::from_iter(0..runners.len());
    order.sort_by(|a, b| runners[*b].mean.total_cmp(&runners[*a].mean));
    let is_beaten = |place: &usize| {
        order[..*place]
            .iter()
            .filter(|ahead| least_lead(**ahead, order[*place]) > TIE)
            .nth(best - 1)
            .is_some()
    };
    let (beaten, rivals): (Vec<_>, Vec<_>) = (best..order.len()).partition(is_beaten);
    // Whoever ties with the last of the leaders is one of them.
    let last = order.get(best - 1).map_or(f64::NEG_INFINITY, |last| runners[*last].mean);
    let leaders = order[..order.partition_point(|it| runners[*it].mean >= last - TIE)].to_vec();
    let is_decided = rivals.iter().map(|place| order[*place]).all(|rival| {
        leaders.iter().all(|leader| *leader == rival || least_lead(*leader, rival) >= -margin)
    });
    Standing { beaten: beaten.into_iter().map(|place| order[place]).collect(), leaders, is_decided }
}
