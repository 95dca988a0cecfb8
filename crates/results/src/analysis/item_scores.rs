//! A cell's score on each item, and two cells side by side on the items that they share.

use super::tally::CellTally;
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
    /// The mean of the items' bounds.
    pub bounds: [f64; 2],
    looks: u32,
}

impl ItemScores {
    /// The tally must be sorted by cluster.
    pub fn new(tally: &CellTally) -> Self {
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
        let mean = |end: usize| {
            scores.iter().map(|it| it.bounds()[end]).sum::<f64>() / scores.len() as f64
        };
        Self { bounds: [0, 1].map(mean), keys, scores, looks: tally.ruling.looks }
    }

    pub fn keys(&self) -> &[(ClusterId, u32)] {
        &self.keys
    }

    /// The bounds of both cells' scores on the items that both ran, if there are any.
    pub fn shared_bounds(&self, other: &Self) -> Option<[[f64; 2]; 2]> {
        let (mut sums, mut items) = ([[0.0; 2]; 2], 0.0);
        for (_, sides) in self.shared(other) {
            for (sum, [low, high]) in sums.iter_mut().zip(sides.map(ItemScore::bounds)) {
                *sum = [sum[0] + low, sum[1] + high];
            }
            items += 1.0;
        }
        (items > 0.0).then(|| sums.map(|side| side.map(|sum| sum / items)))
    }

    /// This cell minus the other, on the items for which both have a `score`.
    pub fn difference(
        &self,
        other: &Self,
        score: fn(ItemScore) -> Option<f64>,
    ) -> Option<PairedDifference> {
        let mut paired = Paired::default();
        for (cluster, sides) in self.shared(other) {
            if let [Some(first), Some(second)] = sides.map(score) {
                paired.add(cluster, first, second);
            }
        }
        paired.finish(self.looks.max(other.looks))
    }

    fn shared(&self, other: &Self) -> impl Iterator<Item = (ClusterId, [ItemScore; 2])> {
        let mut others = other.keys.iter().zip(&other.scores).peekable();
        self.keys.iter().zip(&self.scores).filter_map(move |(key, own)| {
            while others.next_if(|(other, _)| *other < key).is_some() {}
            let (_, theirs) = others.next_if(|(other, _)| *other == key)?;
            Some((key.0, [*own, *theirs]))
        })
    }
}
