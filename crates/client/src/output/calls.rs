//! `calls.jsonl`: every reply that the run has paid for.

use std::{
    fs::File,
    io::{BufReader, Write},
    path::Path,
};

use evalsweep_grid::{Digest, Reply};
use evalsweep_proto::{RunsStub, v1};
use evalsweep_results::{AtomicFile, CALLS_JSONL};
use serde::Deserialize;

use super::Break;
use crate::{ClientError, Folder, Remote, Result};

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
    let mut lines = AtomicFile::create(folder.path(), CALLS_JSONL)?;
    while let Some(page) = pages.message().await? {
        let written = page.calls.iter().try_for_each(|call| write_line(&mut lines, call));
        written.map_err(ClientError::file(lines.target()))?;
    }
    Ok(lines.commit().map(drop)?)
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
    let calls = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter();
    Ok(calls.map(|call| call.map_err(ClientError::damaged(CALLS_JSONL))))
}
