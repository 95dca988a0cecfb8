//! Selects items, and cuts them into chunks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use evalsweep_core::{
    Block, Digest, Entry, Hasher, Item, ItemRecord, Manifest, ManifestEntry, Selection,
};
use evalsweep_proto::MAX_CHUNK_BYTES;
use twox_hash::{XxHash3_64, XxHash3_128};

use super::{
    order::{self, BlockSize, Listed},
    shared_history::Histories,
};
use crate::{ClientError, Result};

/// A manifest must fit one chunk.
const MAX_ITEMS: usize = 1_200_000;

/// Takes each chunk once, the manifest last.
pub trait Sink {
    fn put(&mut self, digest: Digest, chunk: Vec<u8>) -> Result<()>;
}

pub struct Discard;

impl Sink for Discard {
    fn put(&mut self, _: Digest, _: Vec<u8>) -> Result<()> {
        Ok(())
    }
}

pub struct Cut {
    pub manifest: Manifest,
    /// The name of the manifest's chunk.
    pub digest: Digest,
    /// A hash of every row that was added, in file order, whether or not it was sampled.
    pub content: Digest,
}

/// A sample is the rows of the lowest rank. A row is sent if it is among those so far, and may be
/// displaced later: some text is sent in vain, but none is read twice.
pub struct Cutter<'a> {
    sink: &'a mut dyn Sink,
    selection: Selection,
    /// The draws of the rows that are chosen so far, where a sample is taken.
    draws: BTreeSet<u64>,
    rows: u32,
    content: Hasher,
    copies: HashMap<Digest, Copies>,
    /// Blocks that were sent, by [`likeness`], and their places in `blocks`.
    sent: HashMap<u128, u32>,
    seed: u64,
    blocks: Vec<BlockSize>,
    chosen: BTreeMap<Rank, Listed>,
    /// Unless the task names the clusters.
    histories: Option<Histories>,
}

#[derive(Default)]
struct Copies {
    seen: u32,
    sent: bool,
}

type Rank = (u64, u32);

impl<'a> Cutter<'a> {
    pub fn new(selection: Selection, clusters_by_history: bool, sink: &'a mut dyn Sink) -> Self {
        Self {
            sink,
            selection,
            draws: BTreeSet::new(),
            rows: 0,
            content: Hasher::new("dataset"),
            copies: HashMap::new(),
            sent: HashMap::new(),
            seed: rand::random(),
            blocks: Vec::new(),
            chosen: BTreeMap::new(),
            histories: clusters_by_history.then(Histories::default),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Of the next row's cluster, or with no name of the row itself.
    fn draw(&self, cluster: &str) -> u64 {
        match cluster {
            "" => Hasher::new("sample of rows").number(self.rows.into()).finish().number(),
            name => Hasher::new("sample of clusters").text(name).finish().number(),
        }
    }

    fn next_rank(&self, item: &Item) -> Rank {
        match self.selection {
            Selection { sample_clusters: Some(_), .. } => (self.draw(&item.cluster), self.rows),
            Selection { sample: Some(_), .. } => (self.draw(""), self.rows),
            _ => (0, self.rows),
        }
    }

    fn most_draws(&self) -> usize {
        self.selection
            .sample_clusters
            .or(self.selection.sample)
            .map_or(usize::MAX, |size| size as usize)
    }

    pub fn next_row_if_chosen(&self, item: &Item) -> Option<u32> {
        let fits = self.draws.len() < self.most_draws()
            || self.draws.last() >= Some(&self.next_rank(item).0);
        fits.then_some(self.rows)
    }

    pub fn add(&mut self, item: Item) -> Result<()> {
        let (digest, copy) = match self.next_row_if_chosen(&item) {
            Some(row) => self.keep(row, item)?,
            None => {
                let digest = item_digest(item)?;
                (digest, self.copies.entry(digest).or_default().seen)
            }
        };
        self.copies.entry(digest).or_default().seen = copy + 1;
        self.content.digest(digest);
        self.rows = self.rows.saturating_add(1);
        Ok(())
    }

    fn keep(&mut self, row: u32, item: Item) -> Result<(Digest, u32)> {
        let (rank, cluster) =
            (self.next_rank(&item), (self.draw(&item.cluster), !item.cluster.is_empty()));
        self.draws.insert(rank.0);
        if self.draws.len() > self.most_draws()
            && let Some(displaced) = self.draws.pop_last()
        {
            self.chosen.split_off(&(displaced, 0));
        }
        if self.chosen.len() >= MAX_ITEMS {
            let problem = format!("it has over {MAX_ITEMS} rows; set `sample` or `max_items`");
            return Err(ClientError::BadInput(problem));
        }
        let mut blocks = Vec::with_capacity(item.history.len());
        for block in &item.history {
            let index = self.send_block(block, row)?;
            if let Some(histories) = self.histories.as_mut().filter(|_| item.cluster.is_empty()) {
                histories.note(index, &block.text);
            }
            blocks.push(index);
        }
        let sizes = || blocks.iter().map(|index| &self.blocks[*index as usize]);
        let history_bytes = sizes().fold(0u32, |sum, block| sum.saturating_add(block.bytes));
        let mut record = ItemRecord::new(item, sizes().map(|block| block.digest).collect());
        let chunk = within_limit(record.encode().map_err(ClientError::bad_input)?, row)?;
        let digest = Digest::of(&chunk);
        let content = match evalsweep_tasks::detach_predictions(&mut record.body) {
            true => Digest::of(&record.encode().map_err(ClientError::bad_input)?),
            false => digest,
        };
        let copies = self.copies.entry(digest).or_default();
        let entry = ManifestEntry {
            row,
            item: digest,
            copy: copies.seen,
            content: content.number(),
            history_bytes,
            record_bytes: chunk.len() as u32,
            blocks: blocks.len() as u32,
            ..ManifestEntry::default()
        };
        if !std::mem::replace(&mut copies.sent, true) {
            self.sink.put(digest, chunk)?;
        }
        self.chosen.insert(rank, Listed { entry, cluster, history: 0, blocks });
        Ok((digest, entry.copy))
    }

    fn send_block(&mut self, block: &Block, row: u32) -> Result<u32> {
        let new = self.blocks.len() as u32;
        let index = *self.sent.entry(likeness(block, self.seed)).or_insert(new);
        if index == new {
            let chunk = within_limit(block.encode().map_err(ClientError::bad_input)?, row)?;
            let digest = Digest::of(&chunk);
            self.blocks.push(BlockSize { digest, bytes: block.text.len() as u32 });
            self.sink.put(digest, chunk)?;
        }
        Ok(index)
    }

    /// With `by_prefix`, items that share the start of their history are put together.
    pub fn finish(mut self, by_prefix: bool) -> Result<Cut> {
        let mut items = Vec::from_iter(self.chosen.into_values());
        if let Some(histories) = self.histories {
            histories.name(&mut items);
        }
        let manifest = order::manifest(items, &self.blocks, by_prefix);
        let chunk = manifest.encode().map_err(ClientError::bad_input)?;
        let digest = Digest::of(&chunk);
        self.sink.put(digest, chunk)?;
        Ok(Cut { manifest, digest, content: self.content.finish() })
    }
}

/// Tells blocks apart at a tenth of the cost of encoding and naming them. Most are repeats.
fn likeness(Block { kind, text, fields, entries }: &Block, seed: u64) -> u128 {
    let mix = |seed: u64, bytes: &[u8]| XxHash3_64::oneshot_with_seed(seed, bytes);
    let seed = mix(seed, &[*kind as u8]);
    let seed = fields.iter().fold(seed, |seed, (k, v)| mix(mix(seed, k.as_bytes()), v.as_bytes()));
    let place =
        |entry: &Entry| (u64::from(entry.start) << 32 | u64::from(entry.body)).to_le_bytes();
    let seed = entries.iter().fold(seed, |seed, entry| mix(seed, &place(entry)));
    XxHash3_128::oneshot_with_seed(seed, text.as_bytes())
}

/// The hash of the item's record.
pub(crate) fn item_digest(item: Item) -> Result<Digest> {
    let blocks = item.history.iter().map(|block| block.encode().map(|chunk| Digest::of(&chunk)));
    let blocks = blocks.collect::<Result<_, _>>().map_err(ClientError::bad_input)?;
    Ok(Digest::of(&ItemRecord::new(item, blocks).encode().map_err(ClientError::bad_input)?))
}

fn within_limit(chunk: Vec<u8>, row: u32) -> Result<Vec<u8>> {
    if chunk.len() > MAX_CHUNK_BYTES {
        return Err(ClientError::BadInput(format!(
            "row {row} has a session, document or question of over {} MB; split it",
            MAX_CHUNK_BYTES >> 20
        )));
    }
    Ok(chunk)
}
