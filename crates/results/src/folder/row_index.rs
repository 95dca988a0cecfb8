//! Any cell's rows, without reading the others'.

use super::{JsonLines, Place, RowHead};
use crate::{CellIndex, CellName, Result, Row, Summary};

pub struct RowIndex {
    lines: JsonLines,
    /// By the cell's place in the summary.
    cells: Vec<Vec<Entry>>,
}

#[derive(Clone)]
struct Entry {
    row: u32,
    seed: u64,
    place: Place,
}

impl RowIndex {
    pub fn new(mut lines: JsonLines, summary: &Summary) -> Result<Self> {
        let (mut names, mut cells) = (CellIndex::default(), vec![Vec::new(); summary.cells.len()]);
        for cell in &summary.cells {
            names.id(cell.name());
        }
        while let Some(place) = lines.advance()? {
            let RowHead { dataset, model, context_mode, sweep, row, seed, .. } = &lines.value()?;
            if let Some(entries) =
                cells.get_mut(names.id(CellName { dataset, model, context_mode, sweep }))
            {
                entries.push(Entry { row: *row, seed: *seed, place });
            }
        }
        Ok(Self { lines, cells })
    }

    pub fn each(&mut self, cell: usize, take: &mut dyn FnMut(Row)) -> Result<()> {
        self.cells
            .get(cell)
            .into_iter()
            .flatten()
            .try_for_each(|entry| self.lines.value_at(entry.place).map(&mut *take))
    }

    pub fn find(&mut self, cell: usize, row: u32, seed: Option<u64>) -> Result<Option<Row>> {
        let entry = self
            .cells
            .get(cell)
            .into_iter()
            .flatten()
            .find(|it| it.row == row && seed.is_none_or(|seed| seed == it.seed));
        entry.map(|entry| self.lines.value_at(entry.place)).transpose()
    }
}
