//! Which row stands for each unit.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{items::Items, source::Source};
use crate::{
    CellIndex, CellName, Result, Status,
    folder::{Place, RowHead},
};

#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    pub cell: u32,
    pub seed: u64,
    row: u32,
    outcome: Outcome,
    source: u32,
    pub place: Place,
    score: f32,
}

/// In order of preference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Scored,
    HalfDone,
    TooLong,
    Error,
}

impl Entry {
    pub fn source(&self) -> usize {
        self.source as usize
    }

    fn unit(&self) -> (u32, u64, u32) {
        (self.cell, self.seed, self.row)
    }
}

#[derive(Debug, Default)]
pub(super) struct Index {
    pub cells: CellIndex,
    pub items: Items,
    /// One for each unit, in the order to write them.
    pub entries: Vec<Entry>,
    /// The (source, cell, seed) combinations that have rows.
    pub seeds: BTreeSet<(usize, u32, u64)>,
    /// For each source, the share of its rows that no larger source has too.
    pub shares: Vec<f64>,
    repeated: u64,
    disagreeing: u64,
}

impl Index {
    pub fn build(sources: &mut [Source]) -> Result<Self> {
        let mut index = Self::default();
        for plan in sources.iter().flat_map(|source| &source.summary.info.planned) {
            index.cells.id(plan.name());
        }
        let sizes = sources.iter_mut().enumerate().map(|(id, source)| index.scan(id, source));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        index.entries.sort_unstable_by_key(|e| (e.unit(), e.outcome, e.source, e.place));
        index.count_overlap(&sizes);
        index.entries.dedup_by_key(|entry| entry.unit());
        if sources.len() == 1 {
            // Reporting on one run leaves its rows in their order.
            index.entries.sort_unstable_by_key(|entry| entry.place);
        }
        Ok(index)
    }

    pub fn warning(&self) -> Option<String> {
        let repeated = format!("{} units were found more than once and count once", self.repeated);
        match (self.repeated, self.disagreeing) {
            (0, _) => None,
            (_, 0) => Some(repeated),
            (_, n) => Some(format!("{repeated}; {n} had different scores, and the first was kept")),
        }
    }

    /// Returns the number of rows.
    fn scan(&mut self, id: usize, source: &mut Source) -> Result<usize> {
        let before = self.entries.len();
        while let Some(place) = source.rows.advance()? {
            let head: RowHead = source.rows.value()?;
            let RowHead { dataset, model, context_mode, sweep, .. } = &head;
            let cell = self.cells.id(CellName { dataset, model, context_mode, sweep }) as u32;
            self.seeds.insert((id, cell, head.seed));
            if !head.item_hash.is_empty() {
                self.items.note(id, &head.dataset, head.row, &head.item_hash);
            }
            self.entries.push(Entry {
                cell,
                seed: head.seed,
                row: head.row,
                outcome: match head.status {
                    Status::Ok | Status::NoAnswer if head.half_done => Outcome::HalfDone,
                    Status::Ok | Status::NoAnswer => Outcome::Scored,
                    Status::TooLong => Outcome::TooLong,
                    Status::Error => Outcome::Error,
                },
                source: id as u32,
                place,
                score: head.score.unwrap_or_default() as f32,
            });
        }
        Ok(self.entries.len() - before)
    }

    fn count_overlap(&mut self, sizes: &[usize]) {
        let mut own = vec![0; sizes.len()];
        for copies in self.entries.chunk_by(|a, b| a.unit() == b.unit()) {
            let [best, others @ ..] = copies else { continue };
            let differs = |e: &Entry| e.outcome == Outcome::Scored && e.score != best.score;
            self.repeated += u64::from(!others.is_empty());
            self.disagreeing += u64::from(others.iter().any(differs));
            let payer = copies.iter().min_by_key(|e| (e.outcome, Reverse(sizes[e.source()])));
            own[payer.unwrap_or(best).source()] += 1;
        }
        let share = |(own, &size): (usize, &usize)| match size {
            0 => 1.0,
            _ => own as f64 / size as f64,
        };
        self.shares = own.into_iter().zip(sizes).map(share).collect();
    }
}
