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
    sync::mpsc,
    thread,
};

use index::{Entry, Index};
use spending::Ledger;

use crate::{FolderWriter, Result, Row, RunInfo, Summary};

const BATCH_ROWS: usize = 256;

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
    let (sender, batches) = mpsc::sync_channel::<Result<Vec<Row>>>(2);
    // Parsing the rows takes about as long as writing them, so each has a thread.
    let calls = thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut read = |entry: &Entry| {
                let row: Row = sources[entry.source()].rows.value_at(entry.place)?;
                ledger.keep(entry.source(), &row);
                Ok(row)
            };
            let mut rows =
                index.entries.chunks(BATCH_ROWS).map(|it| it.iter().map(&mut read).collect());
            match rows.try_for_each(move |batch| sender.send(batch)) {
                Ok(()) => calls::merge(call_files, out),
                Err(_) => Ok(None),
            }
        });
        for batch in batches {
            batch?.into_iter().try_for_each(|row| writer.push(row))?;
        }
        reader.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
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
