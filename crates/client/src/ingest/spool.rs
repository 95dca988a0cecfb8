//! A dataset whose items can be had in any order, kept in a temporary file and not in memory.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::Arc,
};

use evalsweep_core::{Block, Digest, Item, ItemRecord, ManifestEntry};
use evalsweep_tasks::{OpenDataset, Task};

use super::{Cutter, Sink, Source};
use crate::{ClientError, Result};

pub struct SpooledDataset {
    pub task: Task,
    /// In the order of a run: seeded, and of items that share a history, the shortest first.
    entries: Vec<ManifestEntry>,
    chunks: Spool,
}

struct Spool {
    file: File,
    places: HashMap<Digest, (u64, usize)>,
}

impl SpooledDataset {
    /// Reads the rows that a run with this selection would. Blocks.
    pub fn read(source: &Source) -> Result<Self> {
        let OpenDataset { task, items, .. } = source.open()?;
        let task = Task::new(&task).map_err(|error| source.unfit(error))?;
        let file = tempfile::tempfile().map_err(unusable)?;
        let (mut chunks, selection) =
            (Spool { file, places: HashMap::new() }, source.dataset.selection);
        let mut cutter = Cutter::new(selection, false, &mut chunks);
        for item in items.take(selection.rows_read()) {
            cutter.add(item.map_err(ClientError::bad_input)?)?;
        }
        let entries = cutter.finish(true)?.manifest.entries;
        Ok(Self { task, entries, chunks })
    }

    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.entries.iter().map(|entry| entry.row)
    }

    /// By its place in [`SpooledDataset::rows`].
    pub fn item(&mut self, index: usize) -> Result<Item> {
        let absent = || ClientError::BadInput(format!("there is no item {index}"));
        let chunk = self.chunks.get(self.entries.get(index).ok_or_else(absent)?.item)?;
        let record = ItemRecord::decode(&chunk).map_err(ClientError::damaged("an item"))?;
        let block = |digest: &Digest| {
            let block = Block::decode(&self.chunks.get(*digest)?);
            block.map(Arc::new).map_err(ClientError::damaged("an item's history"))
        };
        let history = record.blocks.iter().map(block).collect::<Result<_>>()?;
        Ok(record.into_item(history))
    }
}

impl Spool {
    fn get(&mut self, digest: Digest) -> Result<Vec<u8>> {
        let (start, length) = self.places.get(&digest).copied().unwrap_or_default();
        let mut chunk = vec![0; length];
        self.file.seek(SeekFrom::Start(start)).map_err(unusable)?;
        self.file.read_exact(&mut chunk).map_err(unusable)?;
        Ok(chunk)
    }
}

impl Sink for Spool {
    fn put(&mut self, digest: Digest, chunk: Vec<u8>) -> Result<()> {
        let start = self.file.seek(SeekFrom::End(0)).map_err(unusable)?;
        self.places.insert(digest, (start, chunk.len()));
        self.file.write_all(&chunk).map_err(unusable)
    }
}

fn unusable(cause: io::Error) -> ClientError {
    ClientError::File { path: std::env::temp_dir(), cause }
}
