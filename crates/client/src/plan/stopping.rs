//! What a grid is likely to buy under its rule for stopping early.

use evalsweep_core::RunSpec;
use evalsweep_results::stats::stopping::{Rule, likely_shares};
use serde::Serialize;

use super::{EarlierRuns, Forecast};

/// Each is the least and the most that is likely.
#[derive(Debug, Default, Serialize)]
pub struct StoppingForecast {
    pub calls: [u64; 2],
    pub cost_usd: Option<[f64; 2]>,
    /// Whether earlier results told every cell's spread.
    pub has_pilot: bool,
}

/// `by_cell` has each cell's own calls and cost, and `total` the helpers' too.
pub fn forecast(
    spec: &RunSpec,
    by_cell: &[(u64, f64)],
    total: &Forecast,
    earlier_runs: &EarlierRuns,
) -> Option<StoppingForecast> {
    let rule: Rule = Some(spec.grid.stopping.rule()).filter(|_| spec.grid.stopping.is_set())?;
    let (mut shares, mut has_pilot) = (Vec::new(), true);
    for cells in spec.cells.raw.chunk_by(|a, b| a.dataset.name == b.dataset.name) {
        let pilots = Vec::from_iter(cells.iter().map(|cell| earlier_runs.scores(cell)));
        has_pilot &= pilots.iter().all(|pilot| pilot.clusters() >= 10);
        shares.extend(likely_shares(rule, cells[0].dataset.sampling, &pilots));
    }
    let share_of = |weight: fn(&(u64, f64)) -> f64, end: usize| {
        let all: f64 = by_cell.iter().map(weight).sum();
        if all > 0.0 {
            by_cell.iter().zip(&shares).map(|(cell, share)| weight(cell) * share[end]).sum::<f64>()
                / all
        } else {
            1.0
        }
    };
    Some(StoppingForecast {
        calls: [0, 1]
            .map(|end| (total.calls as f64 * share_of(|it| it.0 as f64, end)).round() as u64),
        cost_usd: total.cost_usd.map(|cost| [0, 1].map(|end| cost * share_of(|it| it.1, end))),
        has_pilot,
    })
}
