//! Keeps a command from writing over results that it could not make again.

use std::path::Path;

use super::Source;
use crate::{
    BREAKDOWN_CSV, CellSummary, Error, RESULTS_CSV, RESULTS_JSONL, Result, SUMMARY_CSV,
    SUMMARY_JSON, Summary,
};

const REPLACED: [&str; 6] =
    [RESULTS_CSV, RESULTS_JSONL, SUMMARY_CSV, SUMMARY_JSON, BREAKDOWN_CSV, "report.html"];

/// A file in `dir` that writing results there would replace.
pub fn output_in(dir: &Path) -> Option<&'static str> {
    REPLACED.into_iter().find(|name| dir.join(name).exists())
}

/// `out` is none of the sources. It may hold an earlier merge of them, and nothing else.
pub fn check_target(sources: &[Source], out: &Path) -> Result<()> {
    let Some(file) = output_in(out) else { return Ok(()) };
    let rows = |cell: &CellSummary| cell.scored + cell.too_long;
    let is_covered = |cell: &CellSummary| {
        let inputs = sources.iter().flat_map(|source| &source.summary.cells);
        // Rows that come without a summary have not been counted yet.
        let is_uncounted = |source: &Source| {
            let Summary { cells, info, .. } = &source.summary;
            cells.is_empty() && (info.models.is_empty() || info.model(&cell.model).is_some())
        };
        sources.iter().any(is_uncounted)
            || inputs.filter(|it| it.name() == cell.name()).map(rows).sum::<u64>() >= rows(cell)
    };
    let held = match Summary::read(out).ok().filter(|earlier| !earlier.cells.is_empty()) {
        None => format!("a {file} that would be replaced;"),
        Some(earlier) => match earlier.cells.iter().find(|cell| !is_covered(cell)) {
            Some(cell) => format!(
                "results of {} that the inputs lack; name it as an input too, or",
                cell.name()
            ),
            None => return Ok(()),
        },
    };
    Err(Error::Unfit(format!("{} holds {held} choose another --out", out.display())))
}
