//! The leaderboard across datasets, in which each counts alike.

use super::{item_scores::ItemScores, ranking};
use crate::{CellName, CellSummary, Labels, OverallScore, RunInfo, stats::average};

/// One model and mode at one combination of swept values, on every dataset.
pub(crate) struct Line {
    /// The entry that names it.
    pub named: usize,
    /// Its entry on each dataset.
    pub entries: Vec<Option<usize>>,
}

/// A setting may be swept for some datasets only. An entry that lacks it stands for all its values.
pub(crate) fn lines(entries: &[CellName], info: &RunInfo) -> Vec<Line> {
    let is_within = |part: &Labels, whole: &Labels| {
        part.iter().all(|(axis, label)| whole.get(axis) == Some(label))
    };
    let mut kin = indexmap::IndexMap::<_, Vec<usize>>::new();
    for (at, entry) in entries.iter().enumerate() {
        kin.entry((entry.model, entry.context_mode)).or_default().push(at);
    }
    let mut lines = Vec::new();
    for members in kin.values() {
        let sweep = |at: &usize| entries[*at].sweep;
        let is_covered = |at: &usize| {
            members.iter().any(|other| {
                is_within(sweep(at), sweep(other))
                    && (other < at || sweep(other).len() > sweep(at).len())
            })
        };
        for named in members.iter().filter(|at| !is_covered(at)) {
            let on = |dataset: &str| {
                let fitting = members.iter().filter(|at| {
                    entries[**at].dataset == dataset && is_within(sweep(at), sweep(named))
                });
                fitting.max_by_key(|at| sweep(at).len()).copied()
            };
            lines.push(Line {
                named: *named,
                entries: info.datasets.iter().map(|it| on(&it.name)).collect(),
            });
        }
    }
    lines
}

/// Best first, unless there is only one dataset. `items` are in the order of `cells`.
pub(super) fn leaderboard(
    info: &RunInfo,
    cells: &[CellSummary],
    items: &[ItemScores],
) -> Vec<OverallScore> {
    if info.datasets.len() < 2 {
        return Vec::new();
    }
    let (mut rows, mut contenders) = (Vec::new(), Vec::new());
    for Line { named, entries } in lines(&Vec::from_iter(cells.iter().map(CellSummary::name)), info)
    {
        let own = || entries.iter().flatten().map(|at| &cells[*at]);
        let estimates: Option<Vec<_>> = entries.iter().map(|at| cells[(*at)?].estimate()).collect();
        let estimate = estimates.and_then(|all| average(&all));
        if estimate.is_some() {
            contenders.push(Vec::from_iter(entries.iter().flatten().map(|at| &items[*at])));
        }
        let CellSummary { model, context_mode, sweep, .. } = &cells[named];
        rows.push(OverallScore {
            model: model.clone(),
            context_mode: context_mode.clone(),
            sweep: sweep.clone(),
            estimate,
            cost_usd: own().map(|cell| cell.cost_usd).sum(),
            full_cost_usd: own().map(|cell| cell.full_cost_usd).sum(),
            left_out: own().map(CellSummary::left_out).fold(0, u64::saturating_add),
            cells: entries,
            ..OverallScore::default()
        });
    }
    for (row, standing) in
        rows.iter_mut().filter(|row| row.estimate.is_some()).zip(ranking::standings(&contenders))
    {
        (row.place, row.rank, row.group) = (Some(standing.place), standing.rank, standing.group);
        (row.behind_best, row.p_holm) =
            standing.behind.map(|(paired, p)| (paired.difference, p)).unzip();
    }
    rows.sort_by_key(|row| row.place.unwrap_or(u32::MAX));
    rows
}
