//! The inputs of a merge.

use std::path::{Path, PathBuf};

use crate::{Error, JsonLines, PlannedCell, Result, Summary, read_spec};

pub struct Source {
    /// What messages call it.
    pub path: PathBuf,
    pub summary: Summary,
    pub rows: JsonLines,
}

impl Source {
    pub fn open(dir: &Path) -> Result<Self> {
        // The rows alone are enough to score, though not to check settings.
        let mut summary = match Summary::read(dir) {
            Err(Error::NoResults { .. }) => Summary::default(),
            read => read?,
        };
        // Format 1 does not say what decided each cell, but the run's spec tells.
        let is_format_1 = summary.format == 1;
        if let Some(spec) = is_format_1.then(|| read_spec(dir)).transpose()?.flatten() {
            for known in spec.cells.iter().map(|cell| PlannedCell::new(cell, &spec)) {
                if let Some(cell) =
                    summary.info.planned.iter_mut().find(|it| it.name() == known.name())
                {
                    cell.decided_by = known.decided_by;
                }
            }
        }
        Ok(Self { path: dir.to_owned(), summary, rows: JsonLines::of_folder(dir)? })
    }
}
