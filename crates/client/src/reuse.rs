//! Copies replies that were paid for elsewhere into a run.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use evalsweep_core::{Digest, Reply, text::suggestion};
use evalsweep_proto::{PAGE_BYTES, v1};
use evalsweep_results::{CALLS_JSONL, SPEC_JSON, Spending, Summary};
use tokio::sync::mpsc;

use crate::{
    ClientError, Remote, Result,
    error::off_thread,
    folder,
    output::{Books, LEDGER_JSON},
    read_calls,
};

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
            Self::Folder(dir) => dir.display().fmt(f),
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
            match folders.into_iter().find(|folder| {
                [CALLS_JSONL, SPEC_JSON].iter().any(|name| folder.join(name).is_file())
            }) {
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
                        "--reuse: `{name}` is neither an output folder nor a run on the coordinator{hint}"
                    )));
                }
            }
        }
        Ok(sources)
    }
}

/// Copies from one source. Each method returns how many replies the run lacked.
#[derive(Clone, Copy)]
pub struct Import<'a> {
    pub into: &'a Remote,
    /// The source is where the same run was kept before, so what it spent there still counts.
    pub is_own: bool,
}

impl Import<'_> {
    /// `is_new` says that the coordinator has no checkpoint of the run.
    pub async fn folder(mut self, dir: &Path, is_new: bool) -> Result<u64> {
        if !dir.join(CALLS_JSONL).is_file() {
            return Ok(0);
        }
        match folder::read::<Books>(dir, LEDGER_JSON)? {
            Some(books) => self.books(serde_json::Value::Object(books).to_string().into()).await?,
            // Earlier releases left only the summary's totals.
            None if std::mem::take(&mut self.is_own) && is_new => {
                let spending =
                    Summary::read(dir).map(|summary| summary.info.spending).unwrap_or_default();
                let spent_usd = spending
                    .iter()
                    .filter(|it| it.role != Spending::REUSED)
                    .filter_map(|it| it.cost_usd)
                    .sum();
                self.send(v1::ImportRequest { spent_usd, ..Default::default() }).await?;
            }
            None => {}
        }
        let ((sender, mut pages), dir) = (mpsc::channel(1), dir.to_owned());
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
            copied += self.replies(page).await?;
        }
        reading.await.map(|()| copied)
    }

    /// Another run on the same coordinator.
    pub async fn run(self, name: &str) -> Result<u64> {
        let source = &self.into.of_run(name);
        let copying = source.retrying(|mut runs| async move {
            let (mut pages, mut copied) = (runs.export_calls(source.name()).await?.into_inner(), 0);
            while let Some(page) = pages.message().await? {
                let keyed =
                    |call: v1::StoredCall| Some((Digest::from_bytes(&call.key)?, call.reply_json));
                let imported = match page.books_json.is_empty() {
                    true => self.stored(page.calls.into_iter().filter_map(keyed).collect()).await,
                    false => self.books(page.books_json).await.map(|()| 0),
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

    /// These go first, since they may show that the replies do not belong in this run.
    pub async fn books(self, books_json: Bytes) -> Result<()> {
        self.send(v1::ImportRequest { books_json, ..Default::default() }).await
    }

    /// Replies as a checkpoint holds them.
    pub async fn stored(self, page: Vec<(Digest, Bytes)>) -> Result<u64> {
        let read = |(key, json): (_, Bytes)| {
            Ok((
                key,
                serde_json::from_slice(&json).map_err(ClientError::damaged("a stored reply"))?,
            ))
        };
        self.replies(page.into_iter().map(read).collect::<Result<_>>()?).await
    }

    async fn replies(self, page: Vec<(Digest, Reply)>) -> Result<u64> {
        let keys = page.iter().flat_map(|(key, _)| key.0).collect();
        let asked = &v1::CallKeys { run: self.into.run().to_owned(), keys };
        let missing =
            self.into.retrying(|mut runs| async move { runs.missing_calls(asked.clone()).await });
        let missing = HashSet::<Digest>::from_iter(
            missing.await?.get_ref().keys.as_chunks().0.iter().copied().map(Digest),
        );
        let stored = |(key, reply): (Digest, Reply)| {
            let json = serde_json::to_vec(&Reply { reused: reply.reused || !self.is_own, ..reply })
                .expect("a reply is a plain struct");
            v1::StoredCall { key: Bytes::copy_from_slice(&key.0), reply_json: json.into() }
        };
        let calls =
            Vec::from_iter(page.into_iter().filter(|(key, _)| missing.contains(key)).map(stored));
        let count = calls.len() as u64;
        if count > 0 {
            self.send(v1::ImportRequest { calls, ..Default::default() }).await?;
        }
        Ok(count)
    }

    async fn send(self, request: v1::ImportRequest) -> Result<()> {
        let request =
            &v1::ImportRequest { run: self.into.run().to_owned(), own: self.is_own, ..request };
        self.into
            .retrying(|mut runs| async move { runs.import_calls(request.clone()).await })
            .await
            .map(drop)
    }
}
