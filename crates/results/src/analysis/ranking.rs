//! The leaderboard: places, and groups of cells that cannot be told apart.

use super::tally::CellTally;
use crate::{
    Cell,
    stats::{ALPHA, ClusterId, Paired, PairedDifference, adjusted_p_values},
};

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
pub(super) fn rank(dataset: &str, cells: &mut [Cell], tallies: &[CellTally]) {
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
        let tested = others.iter().filter_map(|other| Some((other.score, compare(leader, other)?)));
        let (scores, tests): (Vec<_>, Vec<_>) = tested.unzip();
        let mut judged = scores.into_iter().zip(adjusted_p_values(&tests));
        let apart = judged.find(|(score, p)| *p < ALPHA && *score < leader.score);
        let size = ungrouped.partition_point(|it| apart.is_none_or(|(score, _)| it.score > score));
        let members;
        (members, ungrouped) = ungrouped.split_at(size.max(1));
        group += 1;
        members.iter().for_each(|member| cells[member.cell].group = Some(group));
    }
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

fn compare(first: &Entry, second: &Entry) -> Option<PairedDifference> {
    let mut paired = Paired::default();
    let mut others = second.items.iter().peekable();
    for one in &first.items {
        while others.next_if(|other| other.item < one.item).is_some() {}
        if let Some(other) = others.next_if(|other| other.item == one.item) {
            paired.add(one.item.0, one.score, other.score);
        }
    }
    paired.finish()
}
