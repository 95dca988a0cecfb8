//! The leaderboard: places, and groups of cells that cannot be told apart.

use super::tally::CellTally;
use crate::{
    CellPair, CellSummary,
    stats::{ALPHA, ClusterId, Paired, PairedDifference, adjusted_p_values},
};

/// Bounds on the pairs that a dataset's report holds, and on the items compared for them.
const MOST_PAIRS: usize = 5000;
const MOST_PAIRED_ITEMS: usize = 25_000_000;

/// An item's mean over its seeds.
struct ItemScore {
    item: (ClusterId, u32),
    score: f64,
}

struct Entry {
    cell: usize,
    score: f64,
    items: Vec<ItemScore>,
}

/// Sets `rank` and `group` on a dataset's cells. `tallies` are in the order of `cells`.
pub(super) fn rank(
    dataset: &str,
    cells: &mut [CellSummary],
    tallies: &[CellTally],
) -> Vec<CellPair> {
    let of_dataset = cells.iter().enumerate().filter(|(_, cell)| cell.dataset == dataset);
    let mut entries: Vec<_> = of_dataset
        .filter_map(|(index, cell)| {
            Some(Entry { cell: index, score: cell.score?, items: item_scores(&tallies[index]) })
        })
        .collect();
    entries.sort_by(|a, b| b.score.total_cmp(&a.score));

    for entry in &entries {
        let better = entries.partition_point(|other| other.score > entry.score);
        cells[entry.cell].rank = Some(better as u32 + 1);
    }

    // The best cell not yet grouped takes in those after it, up to the first that differs from it.
    let (mut ungrouped, mut group) = (entries.as_slice(), 0);
    while let Some((leader, others)) = ungrouped.split_first() {
        let tested = others
            .iter()
            .filter_map(|other| Some((other.score, compare(&leader.items, &other.items)?)));
        let (scores, tests): (Vec<_>, Vec<_>) = tested.unzip();
        let mut judged = scores.into_iter().zip(adjusted_p_values(&tests));
        let apart = judged.find(|(score, p)| *p < ALPHA && *score < leader.score);
        let size = ungrouped.partition_point(|it| apart.is_none_or(|(score, _)| it.score > score));
        let members;
        (members, ungrouped) = ungrouped.split_at(size.max(1));
        group += 1;
        members.iter().for_each(|member| cells[member.cell].group = Some(group));
    }
    pairs(&entries, cells)
}

/// Those that share a model or a mode come first, since they are the ones that people compare.
fn pairs(entries: &[Entry], cells: &[CellSummary]) -> Vec<CellPair> {
    let items = entries.iter().map(|entry| entry.items.len()).max().unwrap_or(0);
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
        Some(CellPair {
            cells: [first.cell, second.cell],
            paired: compare(&first.items, &second.items)?,
        })
    };
    wanted.take(MOST_PAIRS.min(MOST_PAIRED_ITEMS / items.max(1))).filter_map(pair).collect()
}

pub(super) fn difference(first: &CellTally, second: &CellTally) -> Option<PairedDifference> {
    compare(&item_scores(first), &item_scores(second))
}

fn item_scores(tally: &CellTally) -> Vec<ItemScore> {
    tally
        .items()
        .map(|seeds| ItemScore {
            item: (seeds[0].cluster, seeds[0].row),
            score: seeds.iter().map(|unit| unit.score).sum::<f64>() / seeds.len() as f64,
        })
        .collect()
}

fn compare(first: &[ItemScore], second: &[ItemScore]) -> Option<PairedDifference> {
    let mut paired = Paired::default();
    let mut others = second.iter().peekable();
    for one in first {
        while others.next_if(|other| other.item < one.item).is_some() {}
        if let Some(other) = others.next_if(|other| other.item == one.item) {
            paired.add(one.item.0, one.score, other.score);
        }
    }
    paired.finish()
}
