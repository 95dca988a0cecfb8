//! Writes rows to their files on a thread of its own. Formatting a row takes about as long as
//! reading it, so a large run is written in little more than half the time.

use std::{
    mem, panic,
    path::Path,
    sync::mpsc::{self, Receiver, SyncSender},
    thread::{self, JoinHandle},
};

use super::{
    atomic::{AtomicFile, Sealed},
    results_csv::ResultsCsv,
};
use crate::{Error, RESULTS_JSONL, Result, Row};

/// Rows are handed over in batches of about this many bytes, and only a few batches wait at a time.
const BATCH_BYTES: usize = 128 << 10;
const WAITING_BATCHES: usize = 2;

/// `results.jsonl` and `results.csv`. If this is dropped unfinished, both stay as they were.
#[derive(Debug)]
pub(super) struct RowFiles {
    batch: Vec<Row>,
    batch_bytes: usize,
    /// An empty batch says that there are no more rows.
    sender: Option<SyncSender<Vec<Row>>>,
    /// Written batches come back to be dropped, since memory is freed fastest by the thread that took it.
    written: Receiver<Vec<Row>>,
    thread: Option<JoinHandle<Result<Vec<Sealed>>>>,
}

impl RowFiles {
    pub fn create(dir: &Path) -> Result<Self> {
        let (mut jsonl, mut csv) =
            (AtomicFile::create(dir, RESULTS_JSONL)?, ResultsCsv::create(dir)?);
        let (sender, batches) = mpsc::sync_channel::<Vec<Row>>(WAITING_BATCHES);
        let (give_back, written) = mpsc::channel();
        let write = move || {
            for batch in batches {
                if batch.is_empty() {
                    return Ok(vec![jsonl.seal()?, csv.seal()?]);
                }
                batch
                    .iter()
                    .try_for_each(|row| jsonl.json_line(row).and_then(|()| csv.push(row)))?;
                drop(give_back.send(batch));
            }
            Ok(Vec::new())
        };
        let thread = thread::Builder::new().spawn(write).map_err(Error::writing(dir))?;
        Ok(Self {
            batch: Vec::new(),
            batch_bytes: 0,
            sender: Some(sender),
            written,
            thread: Some(thread),
        })
    }

    pub fn push(&mut self, row: Row) -> Result<()> {
        if self.batch_bytes >= BATCH_BYTES {
            self.send_batch()?;
        }
        let trace = row.trace.iter().map(|step| step.input.len() + step.observation.len());
        self.batch_bytes +=
            size_of::<Row>() + row.reply.len() + row.predicted.len() + trace.sum::<usize>();
        self.batch.push(row);
        Ok(())
    }

    /// Has the thread finish the files, while the caller goes on with other work.
    pub fn close(&mut self) -> Result<()> {
        if !self.batch.is_empty() {
            self.send_batch()?;
        }
        self.send_batch()
    }

    /// Waits for the thread. The files are there only after [`Self::close`].
    pub fn join(&mut self) -> Result<Vec<Sealed>> {
        self.sender = None;
        let joined = self.thread.take().map_or(Ok(Ok(Vec::new())), JoinHandle::join);
        joined.unwrap_or_else(|panic| panic::resume_unwind(panic))
    }

    fn send_batch(&mut self) -> Result<()> {
        self.batch_bytes = 0;
        self.written.try_iter().for_each(drop);
        match self.sender.as_ref().map(|sender| sender.send(mem::take(&mut self.batch))) {
            Some(Ok(())) => Ok(()),
            // The thread stops early only for an error, which joining it gives.
            _ => self.join().map(drop),
        }
    }
}

impl Drop for RowFiles {
    /// The thread must have removed its unfinished files before another writer takes their names.
    fn drop(&mut self) {
        self.sender = None;
        self.thread.take().map(JoinHandle::join);
    }
}
