//! Merging output folders.
//!
//! A first pass notes where each unit's row is; a second copies the rows that count. Only that
//! index is held in memory.

mod companions;
mod index;
mod items;
mod plan;
mod settings;
mod source;
mod spending;
mod target;

use std::{panic, path::Path, thread};

use index::Index;
pub use source::Source;
use spending::KeptSpending;
pub use target::{check_target, output_in};

use crate::{CALLS_JSONL, FolderWriter, QUESTIONS_JSONL, Result, Row, RunInfo, Summary};

/// Writes the results of `sources` to `out`, which may be one of them, and summarizes them anew.
///
/// A unit found twice counts once: a score beats `too_long`, which beats an error, and otherwise
/// the source named first wins. The returned warnings include those about the merging itself.
pub fn merge(mut sources: Vec<Source>, out: &Path) -> Result<Summary> {
    let mut warnings = settings::check_cells(&sources)?;
    let settings = settings::merge(&sources)?;
    let mut index = Index::build(&mut sources)?;
    index.items.check(&sources)?;
    let planned = plan::merge(&sources, &index);
    let mut ledger = KeptSpending::new(&sources);

    let mut writer = FolderWriter::create(out, RunInfo { planned, ..settings })?;
    let files =
        [CALLS_JSONL, QUESTIONS_JSONL].map(|name| (name, companions::files(&sources, name)));
    let companions = thread::scope(|scope| {
        let merged = scope.spawn(|| {
            files
                .map(|(name, paths)| companions::merge(paths, out, name))
                .into_iter()
                .collect::<Result<Vec<_>>>()
        });
        for entry in std::mem::take(&mut index.entries) {
            let row: Row = sources[entry.source()].rows.value_at(entry.place)?;
            ledger.keep(entry.source(), &row);
            writer.push(row)?;
        }
        merged.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })?;
    writer.set_spending(ledger.total(&sources, &index.shares));
    let mut summary = writer.finish()?;
    for file in companions.into_iter().flatten() {
        file.publish()?;
    }
    warnings.extend(index.warning());
    summary.warnings.extend(warnings);
    Ok(summary)
}
