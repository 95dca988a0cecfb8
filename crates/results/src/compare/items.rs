//! Each item's score in the cells being compared.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use crate::{
    CellSummary, HISTORY_CLUSTER, Result, Row, RunInfo, Status,
    analysis::{ItemScore, RowStrata},
    names::{CellIndex, Names},
    read_rows,
    stats::{ClusterId, Paired, PairedDifference},
};

/// Names an item in any dataset.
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
    /// By cell, then by row.
    scores: Vec<HashMap<u32, ItemScore>>,
    /// By dataset, then by row.
    keys: HashMap<String, BTreeMap<u32, ItemKey>>,
    /// By dataset, then by row: the clusters of items that only share a history. Two versions of
    /// an item may have different ones, so they are no part of its key.
    histories: HashMap<String, HashMap<u32, u32>>,
    /// By dataset.
    strata: HashMap<String, RowStrata>,
    names: Names,
}

impl ItemScores {
    pub fn read(dir: &Path, info: &RunInfo, pairs: &[[&CellSummary; 2]]) -> Result<Self> {
        let mut items = Self::default();
        for cell in pairs.iter().flatten() {
            items.cells.id(cell.name());
            items.keys.entry(cell.dataset.clone()).or_default();
            items
                .strata
                .insert(cell.dataset.clone(), RowStrata::over(info.mean_over(&cell.dataset)));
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

    /// The difference on the items for which both cells have a `score`, the number of other items,
    /// and how many of those have no row on one side.
    pub fn pair(
        &self,
        sides: &[&CellSummary; 2],
        score: fn(ItemScore) -> Option<f64>,
        looks: u32,
    ) -> (Option<PairedDifference>, u64, u64) {
        let mut items = BTreeMap::<ItemKey, (Option<u32>, [Option<Option<f64>>; 2])>::new();
        // Those of the first side, if the two datasets differ in that.
        let (by_row, keys) = (&self.strata[&sides[0].dataset], &self.keys[&sides[0].dataset]);
        let strata = HashMap::<_, _>::from_iter(
            keys.iter().filter_map(|(row, key)| Some((*key, by_row.of(*row)?))),
        );
        for (side, cell) in sides.iter().enumerate() {
            let Some(id) = self.cells.find(cell.name()) else { continue };
            let (keys, histories) = (&self.keys[&cell.dataset], self.histories.get(&cell.dataset));
            for (row, item) in &self.scores[id] {
                let (cluster, scores) = items.entry(keys[row]).or_default();
                *cluster = cluster.or(keys[row].cluster).or_else(|| histories?.get(row).copied());
                scores[side] = Some(score(*item));
            }
        }
        let unrun = items.values().filter(|(_, sides)| sides.contains(&None)).count() as u64;
        let both =
            items.iter().zip(1 << 32..).filter_map(|((key, (cluster, [first, second])), own)| {
                Some((
                    cluster.map_or(own, ClusterId::from),
                    strata.get(key).copied(),
                    (*first)??,
                    (*second)??,
                ))
            });
        let (mut both, mut paired) = (Vec::from_iter(both), Paired::default());
        both.sort_by_key(|(cluster, ..)| *cluster);
        both.iter().for_each(|(cluster, stratum, first, second)| {
            paired.add_in(*stratum, *cluster, *first, *second)
        });
        (paired.finish(looks), (items.len() - both.len()) as u64, unrun)
    }

    fn add(&mut self, row: &Row) {
        let Some(keys) = self.keys.get_mut(&row.dataset) else { return };
        self.strata.get_mut(&row.dataset).into_iter().for_each(|strata| strata.note(row));
        let key = keys.entry(row.row).or_insert_with(|| ItemKey {
            cluster: None,
            id: match row.item_id.as_str() {
                "" => self.names.id(&row.row.to_string()),
                id => self.names.id(id),
            },
            repeat: 0,
        });
        if row.cluster.starts_with(HISTORY_CLUSTER) {
            let histories = self.histories.entry(row.dataset.clone()).or_default();
            histories.insert(row.row, self.names.id(&row.cluster));
        } else if key.cluster.is_none() && !row.cluster.is_empty() {
            key.cluster = Some(self.names.id(&row.cluster));
        }
        let cell = self.cells.id(row.cell());
        if let Some(scores) = self.scores.get_mut(cell) {
            scores
                .entry(row.row)
                .or_default()
                .add(row.counted_score(), row.status == Status::TooLong);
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
