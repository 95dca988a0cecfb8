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

use std::{
    panic,
    path::{Path, PathBuf},
    thread,
};

use index::Index;
use spending::Ledger;

use crate::{FolderWriter, Result, Row, RunInfo, Summary};

/// Writes the results of `inputs` to `out`, which may be one of them, and summarizes them anew.
///
/// An input is an output folder, or result files of a benchmark's own tools, or their folder.
/// A unit found twice counts once: a score beats `too_long`, which beats an error, and otherwise
/// the input named first wins. The returned warnings include those about the merging itself.
pub fn merge(inputs: &[PathBuf], out: &Path) -> Result<Summary> {
    let mut warnings = Vec::new();
    let mut sources = source::open_all(inputs, &mut warnings)?;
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
    warnings.extend(settings::mixed_helpers(&sources));
    summary.warnings.extend(warnings);
    Ok(summary)
}
