//! `calls.jsonl` and `ledger.json`: every reply that the run has paid for, and what it has spent.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::Path,
};

use evalsweep_core::{Digest, Reply};
use evalsweep_proto::{RunsStub, v1};
use evalsweep_results::{AtomicFile, CALLS_JSONL};
use foldhash::HashSet;
use serde::Deserialize;

use super::Break;
use crate::{ClientError, Folder, Remote, Result};

pub(crate) const LEDGER_JSON: &str = "ledger.json";

/// See [`v1::CallsPage::books_json`]. Only a coordinator reads into them.
pub(crate) type Books = serde_json::Map<String, serde_json::Value>;

#[derive(Debug, Clone, Deserialize)]
pub struct StoredCall {
    pub key: Digest,
    pub reply: Reply,
}

pub(super) async fn download(
    mut runs: RunsStub,
    remote: &Remote,
    folder: &Folder,
) -> Result<(), Break> {
    let mut pages = runs.export_calls(remote.name()).await?.into_inner();
    let heading =
        pages.message().await?.ok_or_else(|| tonic::Status::unavailable("the export was empty"))?;
    let books: Books = serde_json::from_slice(&heading.books_json)
        .map_err(ClientError::damaged("the run's ledger"))?;
    let mut lines = AtomicFile::create(folder.path(), CALLS_JSONL)?;
    // The folder may have the last copy of calls that the store has lost.
    let (keeps_others, mut keys) = (Folder::holds_own_calls(folder.path())?, HashSet::default());
    while let Some(page) = pages.message().await? {
        keys.extend(
            page.calls
                .iter()
                .filter(|_| keeps_others)
                .filter_map(|call| Digest::from_bytes(&call.key)),
        );
        let written = page.calls.iter().try_for_each(|call| write_line(&mut lines, call));
        written.map_err(ClientError::file(lines.target()))?;
    }
    if keeps_others {
        keep_others(&mut lines, &keys)
            .map_err(ClientError::file(&folder.path().join(CALLS_JSONL)))?;
    }
    folder.set_foreign_calls_aside()?;
    folder.write(LEDGER_JSON, &books)?;
    lines.commit()?;
    if !heading.is_buying {
        folder.note_up_to_date(heading.is_running)?;
    }
    Ok(())
}

fn keep_others(lines: &mut AtomicFile, written: &HashSet<Digest>) -> std::io::Result<()> {
    #[derive(Deserialize)]
    struct Keyed {
        key: Digest,
    }
    for line in BufReader::new(File::open(lines.target())?).split(b'\n') {
        let line = line?;
        if serde_json::from_slice(&line).is_ok_and(|Keyed { key }| !written.contains(&key)) {
            lines.write_all(&line).and_then(|()| lines.write_all(b"\n"))?;
        }
    }
    Ok(())
}

/// The reply is already JSON on one line.
fn write_line(lines: &mut impl Write, call: &v1::StoredCall) -> std::io::Result<()> {
    let key = Digest::from_bytes(&call.key).ok_or(std::io::ErrorKind::InvalidData)?;
    write!(lines, r#"{{"key":"{key}","reply":"#)?;
    lines.write_all(&call.reply_json)?;
    lines.write_all(b"}\n")
}

/// Streams the calls of an output folder.
pub fn read_calls(dir: &Path) -> Result<impl Iterator<Item = Result<StoredCall>> + use<>> {
    let path = dir.join(CALLS_JSONL);
    let file = File::open(&path).map_err(ClientError::file(&path))?;
    let lines = (1..).zip(BufReader::new(evalsweep_core::text::decoded(file)).split(b'\n'));
    Ok(lines.filter_map(move |(number, line)| match line {
        Err(cause) => Some(Err(ClientError::file(&path)(cause))),
        Ok(line) if line.trim_ascii().is_empty() => None,
        // The other lines were paid for too.
        Ok(line) => serde_json::from_slice(&line)
            .inspect_err(|error| {
                tracing::warn!("{}, line {number} is left out: {error}", path.display())
            })
            .ok()
            .map(Ok),
    }))
}
