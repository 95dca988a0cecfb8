//! Each item's score in the cells being compared.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use crate::{
    CellSummary, Result, Row,
    names::{CellIndex, Names},
    read_rows,
    stats::{ClusterId, Paired, PairedDifference},
};

/// Names an item in any dataset. Sorts by cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ItemKey {
    cluster: Option<u32>,
    id: u32,
    /// Tells apart, in file order, the items of one cluster that share an id.
    repeat: u32,
}

#[derive(Debug, Default)]
pub(super) struct ItemScores {
    cells: CellIndex,
    /// By cell, then by row: the sum of the scores and their number.
    scores: Vec<HashMap<u32, (f64, u32)>>,
    /// By dataset, then by row.
    keys: HashMap<String, BTreeMap<u32, ItemKey>>,
    names: Names,
}

impl ItemScores {
    pub fn read(dir: &Path, pairs: &[[&CellSummary; 2]]) -> Result<Self> {
        let mut items = Self::default();
        for cell in pairs.iter().flatten() {
            items.cells.id(cell.name());
            items.keys.entry(cell.dataset.clone()).or_default();
        }
        items.scores.resize_with(items.cells.cells().len(), HashMap::new);
        for row in read_rows(dir)? {
            items.add(&row?);
        }
        for keys in items.keys.values_mut() {
            number_repeats(keys);
        }
        Ok(items)
    }

    /// The difference on the items that both cells scored, the number of other items, and how many of
    /// those have no row on one side.
    pub fn pair(&self, sides: &[&CellSummary; 2]) -> (Option<PairedDifference>, u64, u64) {
        let mut items = BTreeMap::<ItemKey, [Option<Option<f64>>; 2]>::new();
        for (side, cell) in sides.iter().enumerate() {
            let Some(id) = self.cells.find(cell.name()) else { continue };
            let keys = &self.keys[&cell.dataset];
            for (row, &(sum, n)) in &self.scores[id] {
                items.entry(keys[row]).or_default()[side] =
                    Some((n > 0).then(|| sum / f64::from(n)));
            }
        }
        let unrun = items.values().filter(|sides| sides.contains(&None)).count() as u64;
        let (mut paired, mut left_out) = (Paired::default(), 0);
        for ((key, scores), own_cluster) in items.into_iter().zip(1 << 32..) {
            match scores {
                [Some(Some(first)), Some(Some(second))] => {
                    paired.add(key.cluster.map_or(own_cluster, ClusterId::from), first, second);
                }
                _ => left_out += 1,
            }
        }
        (paired.finish(), left_out, unrun)
    }

    fn add(&mut self, row: &Row) {
        let Some(keys) = self.keys.get_mut(&row.dataset) else { return };
        keys.entry(row.row).or_insert_with(|| ItemKey {
            cluster: (!row.cluster.is_empty()).then(|| self.names.id(&row.cluster)),
            id: match row.item_id.as_str() {
                "" => self.names.id(&row.row.to_string()),
                id => self.names.id(id),
            },
            repeat: 0,
        });
        let cell = self.cells.id(row.cell());
        if let Some(scores) = self.scores.get_mut(cell) {
            let (sum, n) = scores.entry(row.row).or_default();
            if let Some(score) = row.counted_score() {
                *sum += score;
                *n += 1;
            }
        }
    }
}

fn number_repeats(keys: &mut BTreeMap<u32, ItemKey>) {
    let mut seen = HashMap::<ItemKey, u32>::new();
    for key in keys.values_mut() {
        let earlier = seen.entry(*key).or_default();
        key.repeat = *earlier;
        *earlier += 1;
    }
}
