//! Items read back from the chunks that a coordinator was sent.

use std::sync::Arc;

use bytes::Bytes;
use evalsweep_chunks::ChunkReader;
use evalsweep_core::{Block, Dataset, Digest, Item, ItemRecord, Manifest, ManifestEntry};
use evalsweep_proto::v1::ChunkNames;

use crate::{ClientError, Remote, Result};

const NAMES_IN_A_REQUEST: usize = 2000;

#[async_trait::async_trait]
pub trait Chunks: Sync {
    /// The first of these chunks, and any number of the next.
    async fn page(&self, digests: &[Digest]) -> Result<Vec<Bytes>>;
}

#[async_trait::async_trait]
impl Chunks for Remote {
    async fn page(&self, digests: &[Digest]) -> Result<Vec<Bytes>> {
        let digests = digests.iter().map(|digest| Bytes::copy_from_slice(&digest.0)).collect();
        let mut names = ChunkNames { run: self.run().to_owned(), digests };
        let get = |names: ChunkNames| {
            self.retrying(move |mut runs| {
                let names = names.clone();
                async move { runs.get_chunks(names).await }
            })
        };
        let mut page = get(names.clone()).await;
        // A run that was set aside has its text under the name that it had before.
        if page.is_err() && stem(self.run()) != self.run() {
            names.run = stem(self.run()).to_owned();
            page = get(names).await;
        }
        Ok(page?.into_inner().chunks)
    }
}

#[async_trait::async_trait]
impl Chunks for ChunkReader {
    async fn page(&self, digests: &[Digest]) -> Result<Vec<Bytes>> {
        let chunk = digests.first().and_then(|digest| self.get(*digest));
        Ok(vec![chunk.ok_or_else(|| damaged("the folder lacks it"))?])
    }
}

/// Hands each chunk to `take`, in order.
pub(crate) async fn each(
    chunks: &dyn Chunks,
    mut digests: &[Digest],
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    while !digests.is_empty() {
        let page = chunks.page(&digests[..digests.len().min(NAMES_IN_A_REQUEST)]).await?;
        let rest = digests.get(page.len()..).filter(|_| !page.is_empty());
        digests = rest.ok_or_else(|| damaged("other chunks came than were asked for"))?;
        page.iter().try_for_each(|chunk| take(chunk))?;
    }
    Ok(())
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> ClientError {
    ClientError::damaged("the dataset's text")(cause)
}

async fn one(chunks: &dyn Chunks, digest: Digest) -> Result<Bytes> {
    chunks.page(&[digest]).await?.pop().ok_or_else(|| damaged("a chunk is missing"))
}

pub(crate) async fn manifest(chunks: &dyn Chunks, dataset: &Dataset) -> Result<Manifest> {
    Manifest::decode(&one(chunks, dataset.manifest).await?).map_err(damaged)
}

/// The item, and the number of identical rows before it.
pub(crate) async fn item(chunks: &dyn Chunks, dataset: &Dataset, row: u32) -> Result<(Item, u32)> {
    let entry = manifest(chunks, dataset).await?.entries.into_iter().find(|entry| entry.row == row);
    item_of(chunks, entry.ok_or_else(|| damaged(format!("it has no row {row}")))?).await
}

pub(crate) async fn item_of(chunks: &dyn Chunks, entry: ManifestEntry) -> Result<(Item, u32)> {
    let record = ItemRecord::decode(&one(chunks, entry.item).await?).map_err(damaged)?;
    let mut history = Vec::new();
    let keep = |chunk: &[u8]| {
        Block::decode(chunk).map(|block| history.push(Arc::new(block))).map_err(damaged)
    };
    each(chunks, &record.blocks, keep).await?;
    Ok((record.into_item(history), entry.copy))
}

/// `--fresh` sets a run aside as `NAME~1`, `NAME~2` and so on.
fn stem(name: &str) -> &str {
    name.rsplit_once('~')
        .filter(|(_, number)| number.parse::<u32>().is_ok())
        .map_or(name, |it| it.0)
}
