//! `calls.jsonl`: every reply that the run has paid for.

use std::{
    fs::File,
    io::{BufReader, BufWriter, Write},
    path::Path,
};

use evalsweep_grid::{Digest, Reply};
use evalsweep_proto::{RunsStub, v1};
use serde::Deserialize;

use super::{Break, Final};
use crate::{ClientError, Folder, Remote, Result};

const CALLS: &str = "calls.jsonl";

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
    let draft = folder.draft(CALLS).map_err(Final)?;
    let unwritable = |cause| Final(ClientError::file(draft.path())(cause));
    let mut lines = BufWriter::with_capacity(1 << 16, draft.as_file());
    while let Some(page) = pages.message().await? {
        page.calls.iter().try_for_each(|call| write_line(&mut lines, call)).map_err(unwritable)?;
    }
    lines.flush().map_err(unwritable)?;
    drop(lines);
    Ok(folder.publish(draft, CALLS).map_err(Final)?)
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
    let path = dir.join(CALLS);
    let file = File::open(&path).map_err(ClientError::file(&path))?;
    let calls = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter();
    Ok(calls.map(|call| call.map_err(ClientError::damaged(CALLS))))
}
