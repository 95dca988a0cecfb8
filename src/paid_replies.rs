//! Brings into a run what was paid for before: by itself in another store, or by other runs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use evalsweep_client::{Folder, Import, Remote, ReplySource, RunFile};
use evalsweep_coordinator::{RunReader, StoreLocation};

use crate::{exit::bad_input, terminal::note};

/// A reply may be megabytes, and a message holds 128.
const REPLIES_AT_ONCE: usize = 50;

#[derive(Default)]
pub struct PaidReplies {
    /// The run's own folder, if its `calls.jsonl` is this run's.
    pub own_calls: Option<PathBuf>,
    /// The checkpoints of folders that are behind them, each with whether it is the run's own.
    checkpoints: Vec<(RunReader, PathBuf, bool)>,
    pub reused: Vec<ReplySource>,
}

impl PaidReplies {
    /// What `--reuse` names, where the coordinator has `runs`. If the run starts over in a folder,
    /// that folder is taken as it is.
    pub async fn reusing(
        written: &[String],
        runs: &[String],
        starts_over_in: Option<&Path>,
    ) -> Result<Self> {
        let mut paid = Self::default();
        for source in ReplySource::resolve(written, runs)? {
            if let ReplySource::Folder(dir) = &source
                && let Some(run) = RunFile::of(dir)?
            {
                match run
                    .more_elsewhere(dir)
                    .filter(|_| !starts_over_in.is_some_and(|own| is_same(own, dir)))
                {
                    Some(_) if runs.contains(&run.name) => {
                        paid.reused.push(ReplySource::Run(run.name))
                    }
                    Some(more) => return Err(bad_input(format!("--reuse: {more}"))),
                    None => paid.add_checkpoint(dir, &run, false).await?,
                }
            }
            paid.reused.push(source);
        }
        Ok(paid)
    }

    pub async fn add_checkpoint(&mut self, dir: &Path, run: &RunFile, is_own: bool) -> Result<()> {
        let location = StoreLocation::Sqlite(Folder::checkpoint_in(dir));
        let reader = match run.has_more_in_checkpoint() {
            true => RunReader::open(&location, &run.name).await.map_err(bad_input)?,
            false => None,
        };
        if reader.as_ref().is_some_and(RunReader::has_open_batches) {
            return Err(bad_input(format!(
                "the run of {} has bought batches that are not yet collected; run it there until they are",
                dir.display()
            )));
        }
        self.checkpoints.extend(reader.map(|reader| (reader, dir.to_owned(), is_own)));
        Ok(())
    }

    pub fn has_own(&self) -> bool {
        self.own_calls.is_some() || self.checkpoints.iter().any(|(.., is_own)| *is_own)
    }

    pub fn reuses(&self, dir: &Path) -> bool {
        self.reused
            .iter()
            .any(|it| matches!(it, ReplySource::Folder(source) if is_same(source, dir)))
    }

    /// The run's own go first, so that none of them is taken for another run's.
    pub async fn copy_into(&self, into: &Remote, is_new: bool) -> Result<()> {
        let report = |copied: u64, source: &dyn std::fmt::Display| {
            if copied > 0 {
                note(format_args!("Reused {copied} replies of {source}."));
            }
        };
        if let Some(dir) = &self.own_calls {
            report(Import { into, is_own: true }.folder(dir, is_new).await?, &dir.display());
        }
        for (reader, dir, is_own) in self.checkpoints.iter().rev() {
            let (import, mut copied) = (Import { into, is_own: *is_own }, 0);
            import.books(reader.books()).await?;
            for keys in reader.call_keys().chunks(REPLIES_AT_ONCE) {
                copied += import.stored(reader.replies(keys).await?).await?;
            }
            report(copied, &Folder::checkpoint_in(dir).display());
        }
        for source in &self.reused {
            let import = Import { into, is_own: false };
            match source {
                ReplySource::Folder(dir) => report(import.folder(dir, is_new).await?, source),
                ReplySource::Run(name) if name == into.run() => {}
                ReplySource::Run(name) => report(import.run(name).await?, source),
            }
        }
        Ok(())
    }
}

fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().ok() == b.canonicalize().ok()
}
