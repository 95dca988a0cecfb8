//! Reads the output folders of earlier releases. Most fields that came later simply have defaults.

use std::path::Path;

use crate::{PlannedCell, Result, Summary, read_spec};

/// A summary of format 1 does not say what decided each cell, but the run's spec tells.
pub(crate) fn complete_summary(summary: &mut Summary, dir: &Path) -> Result<()> {
    let Some(spec) = (summary.format == 1).then(|| read_spec(dir)).transpose()?.flatten() else {
        return Ok(());
    };
    for cell in &spec.cells {
        if let Some(planned) = summary.info.planned.iter_mut().find(|it| it.name() == cell.name()) {
            planned.decided_by = PlannedCell::new(cell, &spec).decided_by;
        }
    }
    Ok(())
}
