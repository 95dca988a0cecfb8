//! A cell's score on each item, and two cells side by side on the items that they share.

use std::collections::BTreeMap;

use super::tally::{CellTally, RowStrata};
use crate::stats::{ClusterId, Paired, PairedDifference};

/// An item's units, over its seeds.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ItemScore {
    sum: f64,
    scored: u32,
    too_long: u32,
    failed: u32,
}

impl ItemScore {
    pub fn add(&mut self, score: Option<f64>, is_too_long: bool) {
        self.sum += score.unwrap_or(0.0);
        match (score, is_too_long) {
            (None, _) => self.failed += 1,
            (_, true) => self.too_long += 1,
            (_, false) => self.scored += 1,
        }
    }

    /// As the cell's score counts it: a prompt that was too long is a 0.
    pub fn counted(self) -> Option<f64> {
        (self.scored + self.too_long > 0).then(|| self.sum / f64::from(self.scored + self.too_long))
    }

    pub fn readable(self) -> Option<f64> {
        (self.scored > 0).then(|| self.sum / f64::from(self.scored))
    }

    /// The least and the most that it can be once its failed units have run again.
    fn bounds(self) -> [f64; 2] {
        let units = f64::from(self.scored + self.too_long + self.failed);
        [self.sum / units, (self.sum + f64::from(self.failed)) / units]
    }
}

pub(super) struct ItemScores {
    /// Each item's cluster and row, sorted.
    keys: Vec<(ClusterId, u32)>,
    scores: Vec<ItemScore>,
    /// Empty unless the score is a mean over strata.
    strata: Vec<u32>,
    /// The mean of the items' bounds.
    pub bounds: [f64; 2],
    looks: u32,
}

impl ItemScores {
    /// The tally must be sorted by cluster.
    pub fn new(tally: &CellTally, strata: &RowStrata) -> Self {
        let scored =
            tally.units.iter().map(|it| ((it.cluster, it.row), Some(it.score), it.is_too_long));
        let mut units =
            Vec::from_iter(scored.chain(tally.failed.iter().map(|key| (*key, None, false))));
        units.sort_by_key(|(key, ..)| *key);
        let (mut keys, mut scores) = (Vec::new(), Vec::new());
        for seeds in units.chunk_by(|a, b| a.0 == b.0) {
            let mut item = ItemScore::default();
            seeds.iter().for_each(|(_, score, is_too_long)| item.add(*score, *is_too_long));
            keys.push(seeds[0].0);
            scores.push(item);
        }
        let strata = keys.iter().filter_map(|(_, row)| strata.of(*row)).collect();
        let own = Self { bounds: [f64::NAN; 2], keys, scores, strata, looks: tally.ruling.looks };
        Self { bounds: own.shared_bounds(&own).map_or(own.bounds, |[bounds, _]| bounds), ..own }
    }

    /// Each item's row and score.
    pub fn by_row(&self) -> impl Iterator<Item = (u32, Option<f64>)> {
        self.keys.iter().zip(&self.scores).map(|((_, row), score)| (*row, score.counted()))
    }

    pub fn keys(&self) -> &[(ClusterId, u32)] {
        &self.keys
    }

    /// The bounds of both cells' scores on the items that both ran, if there are any.
    pub fn shared_bounds(&self, other: &Self) -> Option<[[f64; 2]; 2]> {
        let mut strata = BTreeMap::<_, ([[f64; 2]; 2], f64)>::new();
        for (stratum, _, sides) in self.shared(other) {
            let (sums, items) = strata.entry(stratum).or_default();
            for (sum, [low, high]) in sums.iter_mut().zip(sides.map(ItemScore::bounds)) {
                *sum = [sum[0] + low, sum[1] + high];
            }
            *items += 1.0;
        }
        let mean = |side: usize, end: usize| {
            strata.values().map(|(sums, items)| sums[side][end] / items).sum::<f64>()
                / strata.len() as f64
        };
        (!strata.is_empty()).then(|| [0, 1].map(|side| [0, 1].map(|end| mean(side, end))))
    }

    /// This cell minus the other, on the items for which both have a `score`.
    pub fn difference(
        &self,
        other: &Self,
        score: fn(ItemScore) -> Option<f64>,
    ) -> Option<PairedDifference> {
        let mut paired = Paired::default();
        for (stratum, cluster, sides) in self.shared(other) {
            if let [Some(first), Some(second)] = sides.map(score) {
                paired.add_in(stratum, cluster, first, second);
            }
        }
        paired.finish(self.looks.max(other.looks))
    }

    fn shared(
        &self,
        other: &Self,
    ) -> impl Iterator<Item = (Option<u32>, ClusterId, [ItemScore; 2])> {
        let mut others = other.keys.iter().zip(&other.scores).peekable();
        self.keys.iter().zip(&self.scores).enumerate().filter_map(move |(at, (key, own))| {
            while others.next_if(|(other, _)| *other < key).is_some() {}
            let (_, theirs) = others.next_if(|(other, _)| *other == key)?;
            Some((self.strata.get(at).copied(), key.0, [*own, *theirs]))
        })
    }
}
