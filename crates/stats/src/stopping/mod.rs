//! When a dataset's cells have run enough.
//!
//! All cells walk one order of clusters, and are judged only at fixed looks, on whole clusters. So
//! what stops, and where, is a function of the scores alone, in whatever order they come.

mod forecast;
mod looks;
mod race;

pub use forecast::likely_shares;
pub use looks::{Look, looks};
use serde::{Deserialize, Serialize};

use self::race::Runner;
use crate::{ALPHA, Mean};

/// The share of clusters past a look that may run while that look waits for its last unit.
const OVERRUN: f64 = 0.04;

/// Precision and margin are shares, not points. With neither `precision` nor `best`, all runs.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Rule {
    pub precision: Option<f64>,
    pub best: Option<u32>,
    pub margin: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Precision,
    Beaten,
    Decided,
}

impl Stop {
    pub const ALL: [Self; 3] = [Self::Precision, Self::Beaten, Self::Decided];

    pub fn name(self) -> &'static str {
        match self {
            Self::Precision => "precision",
            Self::Beaten => "beaten",
            Self::Decided => "decided",
        }
    }
}

/// The cells of one dataset.
pub struct Study {
    rule: Rule,
    looks: Vec<Look>,
    seeds: u32,
    /// How many items come before each cluster, and then how many there are.
    starts: Vec<u32>,
    cells: Vec<CellProgress>,
}

#[derive(Clone, Default)]
pub struct CellProgress {
    /// By item and seed. NaN where there is none, or none yet.
    scores: Vec<f32>,
    /// By cluster, the units that have not ended.
    open: Vec<u32>,
    /// The index of its next look; past the last, once it has ended.
    look: usize,
    /// The clusters from the first on that are whole, up to its next look.
    whole: u32,
    /// Of those.
    judged: Mean,
    /// Of every whole cluster, until it ends.
    so_far: Mean,
    limit: u32,
    pub stop: Option<Stop>,
    /// Unset until a race has decided on it.
    pub is_best: Option<bool>,
}

impl CellProgress {
    /// Its score on whole clusters.
    pub fn mean(&self) -> &Mean {
        if self.stop.is_some() { &self.judged } else { &self.so_far }
    }
}

fn pair_alpha(best: usize, cells: usize, looks: &[Look]) -> f64 {
    ALPHA
        / (best
            * cells.saturating_sub(best).max(1)
            * looks.iter().filter(|it| it.judges_race).count()) as f64
}

impl Study {
    /// `sizes` are the clusters' numbers of items, in their seeded order.
    pub fn new(rule: Rule, sizes: &[u32], seeds: u32, cells: usize) -> Self {
        let ends = sizes.iter().scan(0, |sum, size| {
            *sum += size;
            Some(*sum)
        });
        let starts = Vec::from_iter([0].into_iter().chain(ends));
        let items = starts[sizes.len()];
        let (scores, open) = (
            vec![f32::NAN; items as usize * seeds as usize],
            sizes.iter().map(|size| size * seeds).collect(),
        );
        let cells = vec![CellProgress { scores, open, ..CellProgress::default() }; cells];
        let mut study =
            Self { rule, looks: looks(rule, sizes.len() as u32, items), seeds, starts, cells };
        (0..study.cells.len()).for_each(|cell| study.extend(cell));
        study
    }

    pub fn cells(&self) -> &[CellProgress] {
        &self.cells
    }

    /// How many items a cell may run for now; once it has stopped, how many count.
    pub fn items_allowed(&self, cell: usize) -> u32 {
        self.starts[self.cells[cell].limit as usize]
    }

    /// The cells that a race's next look still waits for.
    pub fn awaited(&self) -> impl Iterator<Item = usize> {
        self.racing().filter(|cell| !self.is_at_look(*cell))
    }

    /// The looks that a cell's interval must allow for, since the race chose when it stopped.
    pub fn looks_to_allow(&self, cell: usize) -> u32 {
        match self.cells[cell].stop {
            Some(Stop::Beaten | Stop::Decided) => {
                self.looks.iter().filter(|it| it.judges_race).count() as u32
            }
            Some(Stop::Precision) | None => 1,
        }
    }

    /// The interval for the score that the full run would give.
    pub fn full_interval(&self, cell: usize) -> Option<(f64, f64)> {
        let own = &self.cells[cell];
        let unsampled = match own.stop.is_some() || own.look == self.looks.len() {
            true => self.unsampled(own.whole),
            false => 1.0 - own.so_far.n() as f64 / own.scores.len() as f64,
        };
        own.mean().full_interval(unsampled, self.looks_to_allow(cell))
    }

    /// Notes that a unit has ended, once. `item` counts from the first cluster's first. Returns
    /// whether a look was judged.
    pub fn record(&mut self, cell: usize, item: u32, seed: u32, score: Option<f32>) -> bool {
        let (cluster, own) =
            (self.starts.partition_point(|start| *start <= item) - 1, &mut self.cells[cell]);
        own.scores[item as usize * self.seeds as usize + seed as usize] = score.unwrap_or(f32::NAN);
        own.open[cluster] = own.open[cluster].saturating_sub(1);
        if own.open[cluster] > 0 {
            return false;
        }
        for (item, score) in scored(&own.scores, &self.starts, self.seeds, cluster) {
            own.so_far.add_unit(cluster as u64, item, score);
        }
        self.catch_up(cell);
        let mut has_judged = false;
        while self.is_at_look(cell) && self.judge_next(cell) {
            has_judged = true;
        }
        // The race may have let others on, whose scores are in already.
        let rounds = if has_judged && self.rule.best.is_some() { self.looks.len() } else { 0 };
        for _ in 0..rounds {
            (0..self.cells.len())
                .for_each(|other| _ = self.is_at_look(other) && self.judge_next(other));
        }
        has_judged
    }

    fn racing(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len())
            .filter(|cell| self.rule.best.is_some() && self.cells[*cell].is_best.is_none())
    }

    fn is_at_look(&self, cell: usize) -> bool {
        self.looks
            .get(self.cells[cell].look)
            .is_some_and(|look| look.clusters == self.cells[cell].whole)
    }

    fn unsampled(&self, clusters: u32) -> f64 {
        1.0 - f64::from(self.starts[clusters as usize])
            / f64::from(self.starts[self.starts.len() - 1])
    }

    fn catch_up(&mut self, cell: usize) {
        let own = &mut self.cells[cell];
        let end = self.looks.get(own.look).map_or(0, |look| look.clusters);
        while own.whole < end && own.open[own.whole as usize] == 0 {
            for (item, score) in scored(&own.scores, &self.starts, self.seeds, own.whole as usize) {
                own.judged.add_unit(own.whole.into(), item, score);
            }
            own.whole += 1;
        }
    }

    /// Judges the look that the cell is at, unless that waits for others.
    fn judge_next(&mut self, cell: usize) -> bool {
        let look = self.looks[self.cells[cell].look];
        let is_racing = self.rule.best.is_some() && self.cells[cell].is_best.is_none();
        match (is_racing, look.judges_race) {
            (true, true)
                if self.racing().any(|other| {
                    self.cells[other].look != self.cells[cell].look || !self.is_at_look(other)
                }) =>
            {
                return false;
            }
            (true, true) => self.judge_race(look),
            (true, false) => self.pass(cell, None),
            (false, _) => self.judge_width(cell, look),
        }
        true
    }

    fn judge_width(&mut self, cell: usize, look: Look) {
        let interval = self.cells[cell].judged.full_interval(self.unsampled(look.clusters), 1);
        let is_narrow = interval
            .zip(self.rule.precision)
            .is_some_and(|((low, high), target)| high - low <= 2.0 * target);
        // Where most units have no score, a handful of clusters may agree by luck.
        let has_enough = 2 * self.cells[cell].judged.clusters()
            >= self.looks.iter().find(|it| it.judges_width).map_or(0, |it| it.clusters.into());
        self.pass(cell, (look.judges_width && is_narrow && has_enough).then_some(Stop::Precision));
    }

    fn judge_race(&mut self, look: Look) {
        let (best, unsampled) =
            (self.rule.best.unwrap_or(1) as usize, self.unsampled(look.clusters));
        let (scored, unscored): (Vec<_>, Vec<_>) =
            self.racing().partition(|cell| self.cells[*cell].judged.n() > 0);
        let runners = Vec::from_iter(scored.iter().map(|cell| self.runner(*cell)));
        let standing = race::judge(
            &runners,
            best,
            self.rule.margin,
            pair_alpha(best, self.cells.len(), &self.looks),
            unsampled,
        );
        let is_over = unsampled == 0.0 || (standing.is_decided && runners.len() >= best);
        for (place, cell) in scored.into_iter().chain(unscored).enumerate() {
            let (is_beaten, leads) =
                (standing.beaten.contains(&place), standing.leaders.contains(&place));
            self.cells[cell].is_best = (is_beaten || is_over).then_some(leads);
            match (is_beaten, is_over) {
                (true, _) => self.pass(cell, Some(Stop::Beaten)),
                (_, true) if leads && self.rule.precision.is_some() => self.judge_width(cell, look),
                _ => self.pass(cell, is_over.then_some(Stop::Decided)),
            }
        }
    }

    fn runner(&self, cell: usize) -> Runner {
        let own = &self.cells[cell];
        let (mean, units) = (own.judged.mean().unwrap_or_default(), own.judged.n() as f64);
        let pull = |cluster| {
            scored(&own.scores, &self.starts, self.seeds, cluster)
                .map(|(_, score)| (score - mean) / units)
                .sum()
        };
        let degrees = if own.judged.clusters() > 1 { own.judged.degrees() } else { 1.0 };
        Runner {
            mean,
            items: own.judged.items() as f64,
            degrees,
            pulls: (0..own.whole as usize).map(pull).collect(),
        }
    }

    /// Moves a cell past its look. One that has run everything was stopped by nothing.
    fn pass(&mut self, cell: usize, stop: Option<Stop>) {
        let (own, end) = (&mut self.cells[cell], self.looks.len());
        own.look += 1;
        if stop.is_some() && own.look < end {
            (own.stop, own.look, own.limit) = (stop, end, own.whole);
        }
        self.extend(cell);
        self.catch_up(cell);
    }

    /// Lets a cell run up to the first look that may stop it, and a little further.
    fn extend(&mut self, cell: usize) {
        let (own, all) = (&self.cells[cell], self.starts.len() as u32 - 1);
        let is_racing = self.rule.best.is_some() && own.is_best.is_none();
        let least = if is_racing { 0.0 } else { self.least_for_width(own) };
        let may_stop = |look: &&Look| {
            if is_racing {
                look.judges_race
            } else {
                look.judges_width && f64::from(look.clusters) >= least
            }
        };
        if own.look < self.looks.len() {
            let look =
                self.looks[own.look..].iter().find(may_stop).map_or(all, |look| look.clusters);
            self.cells[cell].limit =
                (look + (f64::from(look) * OVERRUN).ceil() as u32).clamp(own.limit, all);
        }
    }

    /// The clusters that the precision needs, even if the spread so far is well above the true one.
    fn least_for_width(&self, own: &CellProgress) -> f64 {
        let Some(((low, high), target)) = own.judged.full_interval(1.0, 1).zip(self.rule.precision)
        else {
            return 0.0;
        };
        let (so_far, all) = (f64::from(own.whole), (self.starts.len() - 1) as f64);
        let doubt = (1.0 - 3.0 * (2.0 / so_far).sqrt()).clamp(0.0, 0.85);
        1.0 / (1.0 / all + (2.0 * target / (high - low)).powi(2) / (so_far * doubt))
    }
}

/// A cluster's scores, each with its item.
fn scored<'a>(
    scores: &'a [f32],
    starts: &[u32],
    seeds: u32,
    cluster: usize,
) -> impl Iterator<Item = (u32, f64)> + use<'a> {
    let (seeds, items) = (seeds as usize, starts[cluster]..starts[cluster + 1]);
    let of_item = move |item: u32| {
        scores[item as usize * seeds..][..seeds].iter().map(move |score| (item, f64::from(*score)))
    };
    items.flat_map(of_item).filter(|(_, score)| !score.is_nan())
}
