//! One cell's scores, as they come in.

use crate::Mean;

/// How the units of a dataset's cells fall into draws.
pub(super) struct Layout {
    pub seeds: u32,
    /// How many items come before each draw, and then how many there are.
    pub starts: Vec<u32>,
    /// By draw.
    pub clusters: Vec<u32>,
}

impl Layout {
    pub fn draws(&self) -> u32 {
        self.clusters.len() as u32
    }

    /// The share of the items that lie past so many draws.
    pub fn unsampled(&self, draws: u32) -> f64 {
        1.0 - f64::from(self.starts[draws as usize]) / f64::from(self.starts[self.clusters.len()])
    }
}

#[derive(Clone, Default)]
pub(super) struct Scores {
    /// By item and seed. NaN for a unit that has failed, or has not ended.
    units: Vec<f32>,
    /// By draw, the units that have not ended.
    open: Vec<u32>,
    /// The draws from the first on that are whole, up to the cell's next look.
    pub whole: u32,
    /// Of those, by draw: with each failed unit as 0, and as 1. So all cells have the same units.
    pub judged: [Mean; 2],
    pub has_failed_units: bool,
    /// Of every whole draw, by cluster, without failed units.
    pub so_far: Mean,
    pub lacks_scores: bool,
    /// The units and total that `so_far` has of each cluster. Empty if each is one draw.
    by_cluster: Vec<(u32, f64)>,
}

impl Scores {
    pub fn new(layout: &Layout) -> Self {
        let open =
            Vec::from_iter(layout.starts.windows(2).map(|it| (it[1] - it[0]) * layout.seeds));
        let clusters = layout.clusters.iter().max().map_or(0, |last| *last as usize + 1);
        Self {
            units: vec![f32::NAN; open.iter().sum::<u32>() as usize],
            by_cluster: vec![(0, 0.0); if clusters < open.len() { clusters } else { 0 }],
            open,
            ..Self::default()
        }
    }

    /// Returns whether the unit was the last of its draw.
    pub fn record(&mut self, layout: &Layout, item: u32, seed: u32, score: Option<f32>) -> bool {
        let draw = layout.starts.partition_point(|start| *start <= item) - 1;
        self.units[item as usize * layout.seeds as usize + seed as usize] =
            score.unwrap_or(f32::NAN);
        self.open[draw] = self.open[draw].saturating_sub(1);
        if self.open[draw] == 0 {
            self.count(layout, draw);
        }
        self.open[draw] == 0
    }

    /// Judges the whole draws that follow those judged, up to `end`.
    pub fn catch_up(&mut self, layout: &Layout, end: u32) {
        while self.whole < end && self.open[self.whole as usize] == 0 {
            for (item, score) in of_draw(&self.units, layout, self.whole as usize) {
                self.has_failed_units |= score.is_none();
                self.judged[0].add_unit(self.whole.into(), item, score.unwrap_or(0.0));
                self.judged[1].add_unit(self.whole.into(), item, score.unwrap_or(1.0));
            }
            self.whole += 1;
        }
    }

    /// Takes what ran past the judged draws out of the score.
    pub fn drop_overrun(&mut self, layout: &Layout) {
        self.so_far = Mean::default();
        self.by_cluster.fill((0, 0.0));
        (0..self.whole as usize).for_each(|draw| self.count(layout, draw));
    }

    /// The share of all units that `so_far` lacks.
    pub fn unscored(&self) -> f64 {
        1.0 - self.so_far.n() as f64 / self.units.len() as f64
    }

    /// What each judged draw moves the mean by.
    pub fn pulls(&self, layout: &Layout) -> Vec<f64> {
        let (mean, units) = (self.judged[0].mean().unwrap_or_default(), self.judged[0].n() as f64);
        let pull = |(_, score): (u32, Option<f64>)| (score.unwrap_or(0.0) - mean) / units;
        (0..self.whole as usize)
            .map(|draw| of_draw(&self.units, layout, draw).map(pull).sum())
            .collect()
    }

    fn count(&mut self, layout: &Layout, draw: usize) {
        let (cluster, mut unshared) = (layout.clusters[draw], (0, 0.0));
        let (units, total) = self.by_cluster.get_mut(cluster as usize).unwrap_or(&mut unshared);
        self.so_far.reopen(cluster.into(), (*units).into(), *total);
        for (item, score) in of_draw(&self.units, layout, draw) {
            self.lacks_scores |= score.is_none();
            if let Some(score) = score {
                self.so_far.add_unit(cluster.into(), item, score);
                (*units, *total) = (*units + 1, *total + score);
            }
        }
    }
}

/// The scores of a whole draw, each with its item.
fn of_draw<'a>(
    units: &'a [f32],
    layout: &Layout,
    draw: usize,
) -> impl Iterator<Item = (u32, Option<f64>)> + use<'a> {
    let seeds = layout.seeds as usize;
    (layout.starts[draw]..layout.starts[draw + 1]).flat_map(move |item| {
        let scores = units[item as usize * seeds..][..seeds].iter();
        scores.map(move |score| (item, Some(f64::from(*score)).filter(|it| !it.is_nan())))
    })
}
