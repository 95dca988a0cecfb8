//! Copies replies that were paid for elsewhere into a run.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use evalsweep_core::{Digest, Reply, text::suggestion};
use evalsweep_proto::{PAGE_BYTES, v1};
use evalsweep_results::CALLS_JSONL;
use tokio::sync::mpsc;

use crate::{ClientError, Remote, Result, error::off_thread, read_calls};

/// Stands for every run on the coordinator.
const ALL: &str = "all";
/// Keeps one commit short.
const PAGE_CALLS: usize = 5000;

#[derive(Debug, Clone, PartialEq)]
pub enum ReplySource {
    Folder(PathBuf),
    Run(String),
}

impl std::fmt::Display for ReplySource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(dir) => dir.join(CALLS_JSONL).display().fmt(f),
            Self::Run(name) => write!(f, "the run `{name}`"),
        }
    }
}

impl ReplySource {
    /// What `--reuse` means, where the coordinator has `runs`. A folder goes before a run of its name.
    pub fn resolve(written: &[String], runs: &[String]) -> Result<Vec<Self>> {
        let mut sources = Vec::new();
        for name in written {
            // A generated dataset keeps its calls out of sight.
            let folders = [Path::new(name).to_owned(), Path::new(name).join(crate::generate::WORK)];
            match folders.into_iter().find(|folder| folder.join(CALLS_JSONL).is_file()) {
                Some(folder) => sources.push(Self::Folder(folder)),
                None if runs.contains(name) => sources.push(Self::Run(name.clone())),
                None if name == ALL => sources.extend(runs.iter().cloned().map(Self::Run)),
                None => {
                    let hint = if runs.is_empty() {
                        String::new()
                    } else {
                        suggestion(name, runs.iter().map(String::as_str))
                    };
                    return Err(ClientError::BadInput(format!(
                        "--reuse: `{name}` is neither a folder with {CALLS_JSONL} nor a run on the coordinator{hint}"
                    )));
                }
            }
        }
        Ok(sources)
    }

    /// Returns how many replies the run lacked.
    pub async fn copy_into(&self, remote: &Remote) -> Result<u64> {
        match self {
            Self::Folder(dir) => from_folder(dir.clone(), remote).await,
            Self::Run(name) if name == remote.run() => Ok(0),
            Self::Run(name) => from_run(&remote.of_run(name), remote).await,
        }
    }
}

async fn from_folder(dir: PathBuf, remote: &Remote) -> Result<u64> {
    let (sender, mut pages) = mpsc::channel(1);
    let reading = off_thread(move || {
        let (mut page, mut bytes) = (Vec::new(), 0);
        let send = |page| sender.blocking_send(page).map_err(|_| ClientError::Abandoned);
        for call in read_calls(&dir)? {
            let call = call?;
            bytes += call.reply.bytes();
            page.push((call.key, call.reply));
            if bytes >= PAGE_BYTES || page.len() >= PAGE_CALLS {
                send(std::mem::take(&mut page))?;
                bytes = 0;
            }
        }
        send(page)
    });
    let mut copied = 0;
    while let Some(page) = pages.recv().await {
        copied += import(remote, page).await?;
    }
    reading.await.map(|()| copied)
}

async fn from_run(source: &Remote, remote: &Remote) -> Result<u64> {
    let copying = source.retrying(|mut runs| async move {
        let (mut pages, mut copied) = (runs.export_calls(source.name()).await?.into_inner(), 0);
        while let Some(page) = pages.message().await? {
            let read = |call: &v1::StoredCall| {
                Some((
                    Digest::from_bytes(&call.key)?,
                    serde_json::from_slice(&call.reply_json).ok()?,
                ))
            };
            let imported = match page.calls.iter().map(read).collect() {
                Some(page) => import(remote, page).await,
                None => Err(ClientError::damaged("a stored reply")(source.run())),
            };
            match imported {
                Ok(count) => copied += count,
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(Ok(copied))
    });
    copying.await?
}

/// Sends those of a page that the run lacks.
async fn import(remote: &Remote, page: Vec<(Digest, Reply)>) -> Result<u64> {
    let keys = page.iter().flat_map(|(key, _)| key.0).collect();
    let asked = &v1::CallKeys { run: remote.run().to_owned(), keys };
    let missing =
        remote.retrying(|mut runs| async move { runs.missing_calls(asked.clone()).await });
    let missing = HashSet::<Digest>::from_iter(
        missing.await?.get_ref().keys.as_chunks().0.iter().copied().map(Digest),
    );
    let stored = |(key, reply): (Digest, Reply)| {
        let json = serde_json::to_vec(&Reply { reused: true, ..reply })
            .expect("a reply is a plain struct");
        v1::StoredCall { key: Bytes::copy_from_slice(&key.0), reply_json: json.into() }
    };
    let calls =
        Vec::from_iter(page.into_iter().filter(|(key, _)| missing.contains(key)).map(stored));
    let request = &v1::ImportRequest { run: remote.run().to_owned(), calls };
    if !request.calls.is_empty() {
        remote.retrying(|mut runs| async move { runs.import_calls(request.clone()).await }).await?;
    }
    Ok(request.calls.len() as u64)
}
