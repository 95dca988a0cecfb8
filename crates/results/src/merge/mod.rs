//! Merging output folders.
//!
//! A first pass notes where each unit's row is; a second copies the rows that count. Only that
//! index is held in memory.

mod calls;
mod index;
mod items;
mod plan;
mod settings;
mod source;
mod spending;

use std::{panic, path::Path, thread};

use index::Index;
pub use source::Source;
use spending::Ledger;

use crate::{FolderWriter, Result, Row, RunInfo, Summary};

/// Writes the results of `sources` to `out`, which may be one of them, and summarizes them anew.
///
/// A unit found twice counts once: a score beats `too_long`, which beats an error, and otherwise
/// the source named first wins. The returned warnings include those about the merging itself.
pub fn merge(mut sources: Vec<Source>, out: &Path) -> Result<Summary> {
    let mut warnings = settings::check_cells(&sources)?;
    let settings = settings::merge(&sources)?;
    let index = Index::build(&mut sources)?;
    index.items.check(&sources)?;
    let planned = plan::merge(&sources, &index);
    let mut ledger = Ledger::new(&sources);

    let mut writer = FolderWriter::create(out, RunInfo { planned, ..settings })?;
    let call_files = calls::files(&sources);
    let calls = thread::scope(|scope| {
        let calls = scope.spawn(|| calls::merge(call_files, out));
        for entry in &index.entries {
            let row: Row = sources[entry.source()].rows.value_at(entry.place)?;
            ledger.keep(entry.source(), &row);
            writer.push(row)?;
        }
        calls.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })?;
    writer.set_spending(ledger.total(&sources, &index.shares));
    let mut summary = writer.finish()?;
    if let Some(calls) = calls {
        calls.publish()?;
    }
    warnings.extend(index.warning());
    summary.warnings.extend(warnings);
    Ok(summary)
}
