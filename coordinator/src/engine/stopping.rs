//! Each cell's score so far, and which units its dataset's rule holds back or skips.

use std::sync::Arc;

use evalsweep_core::CellId;
use evalsweep_stats::stopping::Study;
use index_vec::IndexVec;

use super::queue::{Queue, UnitState};
use crate::plan::{Plan, UnitId, each};

#[derive(Default)]
pub struct StoppingState {
    plan: Arc<Plan>,
    /// One for each dataset's name, with its cells.
    studies: Vec<(Study, Vec<CellId>)>,
    cells: IndexVec<CellId, Place>,
}

struct Place {
    study: usize,
    cell: usize,
    /// By manifest entry, its place among the items in the order of their draws.
    items: Arc<[u32]>,
    /// Units from here on are held or skipped.
    allowed: UnitId,
    is_closed: bool,
}

impl StoppingState {
    /// Holds back what lies past the first looks, unless a cell `has_run_whole`. Every unit is fresh.
    pub fn new(plan: Arc<Plan>, has_run_whole: impl Fn(CellId) -> bool, queue: &mut Queue) -> Self {
        let (mut studies, mut cells) = (Vec::new(), IndexVec::new());
        let all = Vec::from_iter(plan.spec.cells.iter_enumerated());
        for members in all.chunk_by(|a, b| plan.are_rivals(a.0, b.0)) {
            let draws = &plan.walk(members[0].0).draws;
            let mut study =
                Study::new(plan.rule(), draws, members[0].1.seeds.len() as u32, members.len());
            let mut latest: Option<(usize, Arc<[u32]>)> = None;
            for (place, (id, cell)) in members.iter().enumerate() {
                if has_run_whole(*id) {
                    study.run_whole(place);
                }
                latest.take_if(|(dataset, _)| *dataset != cell.position.dataset);
                let (_, items) = latest.get_or_insert_with(|| {
                    (cell.position.dataset, plan.walk(*id).draws.places().into())
                });
                cells.push(Place {
                    study: studies.len(),
                    cell: place,
                    items: Arc::clone(items),
                    allowed: plan.units_of(*id).end,
                    is_closed: false,
                });
            }
            studies.push((study, members.iter().map(|(id, _)| *id).collect()));
        }
        let mut stopping = Self { plan, studies, cells };
        stopping.cells.indices().for_each(|cell| _ = stopping.apply(cell, queue));
        stopping
    }

    /// The study that a cell is in, and its number there.
    pub fn of(&self, cell: CellId) -> (&Study, usize) {
        (&self.studies[self.cells[cell].study].0, self.cells[cell].cell)
    }

    /// The cells that the next look of this cell's race waits for.
    pub fn awaited(&self, cell: CellId) -> impl Iterator<Item = CellId> {
        let (study, cells) = &self.studies[self.cells[cell].study];
        study.awaited().map(|cell| cells[cell])
    }

    /// The cells of its race that have not stopped. None under a rule that judges each cell alone.
    pub fn rivals(&self, cell: CellId) -> impl Iterator<Item = CellId> {
        let cells = self.studies[self.cells[cell].study].1.iter().copied();
        cells.filter(|it| self.plan.spec.grid.stopping.best.is_some() && !self.cells[*it].is_closed)
    }

    pub fn skipped(&self, cell: CellId) -> u32 {
        let place = &self.cells[cell];
        if place.is_closed { self.plan.units_of(cell).end.raw() - place.allowed.raw() } else { 0 }
    }

    /// Takes a unit's first result. Returns whether any cell has stopped.
    pub fn record(&mut self, unit: UnitId, score: Option<f32>, queue: &mut Queue) -> bool {
        let planned = &self.plan.units[unit];
        let place = &self.cells[planned.cell];
        let (study, cells) = &mut self.studies[place.study];
        if !study.record(place.cell, place.items[planned.entry as usize], planned.seed, score) {
            return false;
        }
        cells.clone().into_iter().filter(|cell| self.apply(*cell, queue)).count() > 0
    }

    /// Brings the queue into line with the rule. Returns whether the cell has just stopped.
    fn apply(&mut self, cell: CellId, queue: &mut Queue) -> bool {
        let (study, number) = self.of(cell);
        let (units, has_stopped) = (self.plan.units_of(cell), study.stop(number).is_some());
        let allowed = units.start
            + study.items_allowed(number) as usize * self.plan.spec.cells[cell].seeds.len();
        let place = &mut self.cells[cell];
        let before = std::mem::replace(&mut place.allowed, allowed);
        if std::mem::replace(&mut place.is_closed, has_stopped) {
            return false;
        }
        queue.release(cell, before..allowed);
        match has_stopped {
            true => {
                each(&(allowed..units.end)).for_each(|unit| _ = queue.set(unit, UnitState::Skipped))
            }
            false => each(&(allowed..before)).for_each(|unit| _ = queue.set(unit, UnitState::Held)),
        }
        has_stopped
    }
}
