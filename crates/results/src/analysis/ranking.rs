//! The leaderboard: places, ranks, and groups of cells that cannot be told apart.
//!
//! All that orders cells is decided here, and only ever by comparing them on the same items.

use std::{cmp::Reverse, collections::HashMap};

use super::{
    item_scores::{ItemScore, ItemScores},
    tally::CellTally,
};
use crate::{
    CellPair, CellSummary,
    stats::{ALPHA, TIE, adjusted_p_values},
};

/// Bounds on the pairs that a dataset's report holds, and on the items compared for them.
const MOST_PAIRS: usize = 5000;
const MOST_PAIRED_ITEMS: usize = 25_000_000;

struct Entry<'a> {
    cell: usize,
    items: &'a ItemScores,
    /// Equal for cells that ran the same items.
    item_set: usize,
    is_ranked: bool,
}

/// How far one cell is ahead of another, on the items that both ran.
struct Lead {
    /// With every failed unit as 0.
    now: f64,
    /// Whether the failed units could reverse it, or make it a tie.
    is_in_doubt: bool,
}

impl Entry<'_> {
    fn lead(&self, other: &Self) -> Option<Lead> {
        let [[low, high], [other_low, other_high]] = match self.item_set == other.item_set {
            true => [self.items.bounds, other.items.bounds],
            false => self.items.shared_bounds(other.items)?,
        };
        let (least, most) = (low - other_high, high - other_low);
        Some(Lead {
            now: low - other_low,
            is_in_doubt: least < most && least <= TIE && most >= -TIE,
        })
    }

    fn failed_share(&self) -> f64 {
        self.items.bounds[1] - self.items.bounds[0]
    }
}

/// Sets `place`, `rank` and `group` on a dataset's cells. `tallies` are in the order of `cells`.
pub(super) fn rank(
    dataset: &str,
    cells: &mut [CellSummary],
    tallies: &[CellTally],
) -> Vec<CellPair> {
    let scored =
        (0..cells.len()).filter(|at| cells[*at].dataset == dataset && cells[*at].score.is_some());
    let scores = Vec::from_iter(scored.map(|cell| (cell, ItemScores::new(&tallies[cell]))));
    let mut item_sets = HashMap::new();
    let entries = scores.iter().map(|(cell, items)| {
        let item_set = *item_sets.entry(items.keys()).or_insert(*cell);
        Entry { cell: *cell, items, item_set, is_ranked: true }
    });
    let mut entries = in_order(entries.collect());
    withhold_ranks(&mut entries);
    (1..).zip(&entries).for_each(|(place, entry)| cells[entry.cell].place = Some(place));
    let ranked = Vec::from_iter(entries.iter().filter(|entry| entry.is_ranked));
    let mut rank = 1;
    for (at, entry) in ranked.iter().enumerate() {
        if at > 0 && entry.lead(ranked[at - 1]).is_none_or(|lead| lead.now.abs() > TIE) {
            rank = at as u32 + 1;
        }
        cells[entry.cell].rank = Some(rank);
    }
    group(&ranked, cells);
    pairs(&entries, cells)
}

/// Places the cells that ran most first. Each later one goes below as many as it fails to beat on
/// its own items, which a rule for stopping early has made sure that they all ran.
fn in_order(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_by_key(|entry| Reverse(entry.items.keys().len()));
    let (mut placed, mut apart) = (Vec::new(), Vec::new());
    for entry in entries {
        let is_above = |other| Some(usize::from(entry.lead(other)?.now <= TIE));
        match placed.iter().map(is_above).sum() {
            Some(above) => placed.insert(above, entry),
            None => apart.push(Entry { is_ranked: false, ..entry }),
        }
    }
    placed.extend(apart);
    placed
}

/// Takes the rank from each cell whose failed units could change it. The worst go first, so that
/// one cell that mostly failed does not put all others in doubt.
fn withhold_ranks(entries: &mut [Entry]) {
    let mut failing =
        Vec::from_iter((0..entries.len()).filter(|at| entries[*at].failed_share() > 0.0));
    failing.sort_by(|a, b| entries[*b].failed_share().total_cmp(&entries[*a].failed_share()));
    for at in failing {
        let mut rivals = entries.iter().filter(|it| it.is_ranked && it.cell != entries[at].cell);
        let is_in_doubt =
            rivals.any(|rival| entries[at].lead(rival).is_some_and(|it| it.is_in_doubt));
        entries[at].is_ranked &= !is_in_doubt;
    }
    // The last one left has beaten nobody.
    if entries.len() > 1 && entries.iter().filter(|entry| entry.is_ranked).count() == 1 {
        entries.iter_mut().for_each(|entry| entry.is_ranked = false);
    }
}

/// The best cell not yet grouped takes in those after it, up to the first that differs from it.
fn group(mut ungrouped: &[&Entry], cells: &mut [CellSummary]) {
    let mut group = 0;
    while let Some((leader, others)) = ungrouped.split_first() {
        let rank = |entry: &Entry| cells[entry.cell].rank;
        let test = |other: &&Entry| {
            Some((rank(other), leader.items.difference(other.items, ItemScore::counted)?))
        };
        let (ranks, tests): (Vec<_>, Vec<_>) = others.iter().filter_map(test).unzip();
        let adjusted = adjusted_p_values(&tests);
        let apart =
            (0..tests.len()).find(|at| adjusted[*at] < ALPHA && tests[*at].difference.mean > TIE);
        let size = ungrouped.partition_point(|it| apart.is_none_or(|at| rank(it) < ranks[at]));
        let members;
        (members, ungrouped) = ungrouped.split_at(size.max(1));
        group += 1;
        members.iter().for_each(|member| cells[member.cell].group = Some(group));
    }
}

/// Those that share a model or a mode come first, since they are the ones that people compare.
fn pairs(entries: &[Entry], cells: &[CellSummary]) -> Vec<CellPair> {
    let items = entries.iter().map(|entry| entry.items.keys().len()).max().unwrap_or(0);
    let all = || {
        entries
            .iter()
            .enumerate()
            .flat_map(|(at, first)| entries[at + 1..].iter().map(move |second| [first, second]))
    };
    let are_kin = |pair: &[&Entry; 2]| {
        let [first, second] = pair.map(|entry| &cells[entry.cell]);
        first.model == second.model || first.context_mode == second.context_mode
    };
    let wanted = all().filter(are_kin).chain(all().filter(|pair| !are_kin(pair)));
    let pair = |[first, second]: [&Entry; 2]| {
        let paired = first.items.difference(second.items, ItemScore::readable)?;
        Some(CellPair { cells: [first.cell, second.cell], paired })
    };
    wanted.take(MOST_PAIRS.min(MOST_PAIRED_ITEMS / items.max(1))).filter_map(pair).collect()
}
