//! Reads the output folders of earlier releases. Most fields that came later simply have defaults.

use std::path::Path;

use crate::{
    CellSummary, PlannedCell, RESULTS_JSONL, Result, Stop, Summary, analysis::Analysis, read_rows,
    read_spec,
};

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

/// Up to format 2, each cell was scored and ranked on the items that it had answered. Where those
/// differ between cells, or there is an overall leaderboard to make, the summary is made anew from the rows.
pub(crate) fn on_same_items(mut summary: Summary, dir: &Path) -> Result<Summary> {
    if summary.format > 2 {
        return Ok(summary);
    }
    let is_partial = |cell: &CellSummary| cell.scored < cell.planned;
    let lacks_overall = summary.info.datasets.len() > 1;
    if !(lacks_overall || summary.cells.iter().any(is_partial)) || !dir.join(RESULTS_JSONL).exists()
    {
        summary.cells.iter_mut().for_each(|cell| cell.place = cell.rank);
        return Ok(summary);
    }
    for planned in &mut summary.info.planned {
        let mut rivals = summary.cells.iter().filter(|cell| cell.dataset == planned.dataset);
        let was_unfair = rivals.any(|cell| cell.too_long > 0 || cell.errors > 0);
        if let Some(ruling) = planned.ruling.as_mut().filter(|_| was_unfair) {
            (ruling.best, ruling.stopped) = (None, ruling.stopped.and(Some(Stop::Undecided)));
        }
    }
    let mut analysis = Analysis::new(&summary.info);
    read_rows(dir)?.try_for_each(|row| row.map(|row| analysis.add(&row)))?;
    Ok(Summary { format: summary.format, ..analysis.finish(summary.info, |_| Ok(()))? })
}
