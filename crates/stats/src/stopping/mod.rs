//! When a dataset's cells have run enough.
//!
//! All cells walk one order of draws, and are judged only at fixed looks, on whole draws. So what
//! stops, and where, is a function of the scores alone, in whatever order they come.

mod draws;
mod forecast;
mod looks;
mod progress;
mod race;

pub use draws::{Draws, Grain, Member, Sampling};
pub use forecast::likely_shares;
pub use looks::{Look, looks};
use serde::{Deserialize, Serialize};

use self::{
    progress::{Layout, Scores},
    race::Runner,
};
use crate::{ALPHA, Mean};

/// The share of draws past a look that may run while that look waits for its last unit.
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
    /// It waits for failed units to be run again, which may change what stopped it.
    Undecided,
}

impl Stop {
    pub const ALL: [Self; 4] = [Self::Precision, Self::Beaten, Self::Decided, Self::Undecided];

    pub fn name(self) -> &'static str {
        match self {
            Self::Precision => "precision",
            Self::Beaten => "beaten",
            Self::Decided => "decided",
            Self::Undecided => "undecided",
        }
    }
}

/// The cells of one dataset.
pub struct Study {
    rule: Rule,
    looks: Vec<Look>,
    layout: Layout,
    cells: Vec<Cell>,
    /// Whether any cell has been judged on a unit that failed.
    has_failed_units: bool,
}

#[derive(Clone, Default)]
struct Cell {
    scores: Scores,
    /// The index of its next look; past the last, once it has ended.
    look: usize,
    /// The draws that it may run.
    limit: u32,
    stop: Option<Stop>,
    /// Unset until a race has decided on it.
    is_best: Option<bool>,
}

fn pair_alpha(best: usize, cells: usize, looks: &[Look]) -> f64 {
    ALPHA
        / (best
            * cells.saturating_sub(best).max(1)
            * looks.iter().filter(|it| it.judges_race).count()) as f64
}

impl Study {
    pub fn new(rule: Rule, draws: &Draws, seeds: u32, cells: usize) -> Self {
        let layout = Layout { seeds, starts: draws.starts(), clusters: draws.clusters.clone() };
        let cells = vec![Cell { scores: Scores::new(&layout), ..Cell::default() }; cells];
        let mut study = Self {
            rule,
            looks: looks(rule, draws.sampling),
            layout,
            cells,
            has_failed_units: false,
        };
        (0..study.cells.len()).for_each(|cell| study.extend(cell));
        study
    }

    /// For a cell that is paid for in full, which there is no use in stopping. It still races.
    pub fn run_whole(&mut self, cell: usize) {
        self.cells[cell].limit = self.layout.draws();
    }

    /// Its score on whole draws, by cluster.
    pub fn mean(&self, cell: usize) -> &Mean {
        &self.cells[cell].scores.so_far
    }

    pub fn stop(&self, cell: usize) -> Option<Stop> {
        let own = &self.cells[cell];
        let is_in_doubt = match own.stop? {
            Stop::Precision => own.scores.has_failed_units,
            _ => self.has_failed_units,
        };
        if is_in_doubt { Some(Stop::Undecided) } else { own.stop }
    }

    /// Unset until a race has decided on it, and while any rival has failed units.
    pub fn is_best(&self, cell: usize) -> Option<bool> {
        self.cells[cell].is_best.filter(|_| !self.has_failed_units)
    }

    /// How many items a cell may run for now; once it has stopped, how many count.
    pub fn items_allowed(&self, cell: usize) -> u32 {
        self.layout.starts[self.cells[cell].limit as usize]
    }

    /// The cells that a race's next look still waits for.
    pub fn awaited(&self) -> impl Iterator<Item = usize> {
        self.racing().filter(|cell| !self.is_at_look(*cell))
    }

    /// The looks that a cell's interval must allow for, since the race chose when it stopped.
    pub fn looks_to_allow(&self, cell: usize) -> u32 {
        match self.cells[cell].stop {
            Some(Stop::Precision) | None => 1,
            Some(_) => self.looks.iter().filter(|it| it.judges_race).count() as u32,
        }
    }

    /// The interval for the score that the full run would give, whatever failed units turn out to be.
    pub fn full_interval(&self, cell: usize) -> Option<(f64, f64)> {
        let scores @ Scores { judged, whole, .. } = &self.cells[cell].scores;
        // With no look to come to, units run in an order of their own.
        if self.looks.len() == 1 && *whole < self.layout.draws() {
            return scores
                .so_far
                .full_interval(scores.unscored(), 1)
                .filter(|_| !scores.lacks_scores);
        }
        let interval = |mean: &Mean| {
            mean.full_interval(self.layout.unsampled(*whole), self.looks_to_allow(cell))
        };
        Some((interval(&judged[0])?.0, interval(&judged[1])?.1))
    }

    /// Notes that a unit has ended, once; without a score, that it failed. `item` is a place in
    /// [`Draws::places`]. Returns whether a look was judged.
    pub fn record(&mut self, cell: usize, item: u32, seed: u32, score: Option<f32>) -> bool {
        if self.cells[cell].stop.is_some()
            || !self.cells[cell].scores.record(&self.layout, item, seed, score)
        {
            return false;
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

    fn is_racing(&self, cell: usize) -> bool {
        self.rule.best.is_some() && self.cells[cell].is_best.is_none()
    }

    fn racing(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|cell| self.is_racing(*cell))
    }

    fn is_at_look(&self, cell: usize) -> bool {
        self.looks
            .get(self.cells[cell].look)
            .is_some_and(|look| look.draws == self.cells[cell].scores.whole)
    }

    fn catch_up(&mut self, cell: usize) {
        let own = &mut self.cells[cell];
        own.scores.catch_up(&self.layout, self.looks.get(own.look).map_or(0, |look| look.draws));
        self.has_failed_units |= own.scores.has_failed_units;
    }

    /// Judges the look that the cell is at, unless that waits for others.
    fn judge_next(&mut self, cell: usize) -> bool {
        let look = self.looks[self.cells[cell].look];
        let is_behind = |other: usize| {
            self.cells[other].look != self.cells[cell].look || !self.is_at_look(other)
        };
        match (self.is_racing(cell), look.judges_race) {
            (true, true) if self.racing().any(is_behind) => return false,
            (true, true) => self.judge_race(look),
            (true, false) => self.pass(cell, None),
            (false, _) => self.judge_width(cell, look),
        }
        true
    }

    fn judge_width(&mut self, cell: usize, look: Look) {
        let interval =
            self.cells[cell].scores.judged[0].full_interval(self.layout.unsampled(look.draws), 1);
        let is_narrow = interval
            .zip(self.rule.precision)
            .is_some_and(|((low, high), target)| high - low <= 2.0 * target);
        self.pass(cell, (look.judges_width && is_narrow).then_some(Stop::Precision));
    }

    fn judge_race(&mut self, look: Look) {
        let (best, unsampled) =
            (self.rule.best.unwrap_or(1) as usize, self.layout.unsampled(look.draws));
        let racing = Vec::from_iter(self.racing());
        let runners = Vec::from_iter(racing.iter().map(|cell| self.runner(*cell)));
        let alpha = pair_alpha(best, self.cells.len(), &self.looks);
        let standing = race::judge(&runners, best, self.rule.margin, alpha, unsampled);
        let is_over = unsampled == 0.0 || standing.is_decided;
        for (place, cell) in racing.into_iter().enumerate() {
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
        let scores @ Scores { judged: [judged, _], .. } = &self.cells[cell].scores;
        Runner {
            mean: judged.mean().unwrap_or_default(),
            items: judged.items() as f64,
            degrees: if scores.whole > 1 { judged.degrees() } else { 1.0 },
            pulls: scores.pulls(&self.layout),
        }
    }

    /// Moves a cell past its look. One that was allowed every draw may have paid for them, so
    /// nothing stops it.
    fn pass(&mut self, cell: usize, stop: Option<Stop>) {
        let own = &mut self.cells[cell];
        own.look += 1;
        if stop.is_some() && own.limit < self.layout.draws() {
            (own.stop, own.look, own.limit) = (stop, self.looks.len(), own.scores.whole);
            own.scores.drop_overrun(&self.layout);
        }
        self.extend(cell);
        self.catch_up(cell);
    }

    /// Lets a cell run up to the first look that may stop it, and a little further.
    fn extend(&mut self, cell: usize) {
        let (own, all, is_racing) = (&self.cells[cell], self.layout.draws(), self.is_racing(cell));
        let least = if is_racing { 0.0 } else { self.least_for_width(&own.scores) };
        let may_stop = |look: &&Look| {
            if is_racing {
                look.judges_race
            } else {
                look.judges_width && f64::from(look.draws) >= least
            }
        };
        if own.look < self.looks.len() {
            let look = self.looks[own.look..].iter().find(may_stop).map_or(all, |look| look.draws);
            let overrun =
                ((f64::from(look) * OVERRUN).ceil() as u32).min((all - look).saturating_sub(1));
            self.cells[cell].limit = (look + overrun).max(own.limit);
        }
    }

    /// The draws that the precision needs, even if the spread so far is well above the true one.
    fn least_for_width(&self, scores: &Scores) -> f64 {
        let Some(((low, high), target)) =
            scores.judged[0].full_interval(1.0, 1).zip(self.rule.precision)
        else {
            return 0.0;
        };
        let (so_far, all) = (f64::from(scores.whole), f64::from(self.layout.draws()));
        let doubt = (1.0 - 3.0 * (2.0 / so_far).sqrt()).clamp(0.0, 0.85);
        1.0 / (1.0 / all + (2.0 * target / (high - low)).powi(2) / (so_far * doubt))
    }
}
