//! The leaderboard: places, and groups of cells that cannot be told apart.

use super::tally::CellTally;
use crate::{
    Cell,
    stats::{ALPHA, ClusterId, Paired, holm},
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

    // The best cell not yet grouped takes in all that are not significantly different from it.
    let mut ungrouped: Vec<_> = entries.iter().collect();
    let mut group = 0;
    while let Some((leader, others)) = ungrouped.split_first() {
        group += 1;
        cells[leader.cell].group = Some(group);
        let p_values: Vec<_> = others.iter().map(|other| p_value(leader, other)).collect();
        let mut apart = Vec::new();
        for (&other, adjusted) in others.iter().zip(holm(&p_values)) {
            if adjusted < ALPHA {
                apart.push(other);
            } else {
                cells[other.cell].group = Some(group);
            }
        }
        ungrouped = apart;
    }
}

fn item_scores(tally: &CellTally) -> Vec<ItemScore> {
    let items = tally.units.chunk_by(|a, b| (a.cluster, a.row) == (b.cluster, b.row));
    items
        .map(|seeds| ItemScore {
            item: (seeds[0].cluster, seeds[0].row),
            score: seeds.iter().map(|unit| unit.score).sum::<f64>() / seeds.len() as f64,
        })
        .collect()
}

fn p_value(first: &Entry, second: &Entry) -> f64 {
    let mut paired = Paired::default();
    let mut others = second.items.iter().peekable();
    for one in &first.items {
        while others.next_if(|other| other.item < one.item).is_some() {}
        if let Some(other) = others.next_if(|other| other.item == one.item) {
            paired.add(one.item.0, one.score, other.score);
        }
    }
    paired.finish().map_or(1.0, |difference| difference.p_value)
}
