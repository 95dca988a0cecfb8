//! Items, fetched from the coordinator by hash and kept in a cache of bounded size.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use evalsweep_grid::{Block, ChunkError, Digest, Item, ItemRecord};
use evalsweep_proto::{RunsStub, describe, is_transient, v1::ChunkNames};
use lru::LruCache;
use tonic::Status;

/// Fetches whose first chunks fall on one stripe take turns, so that units which start together
/// fetch what they share once.
const STRIPES: usize = 256;

/// A parsed record takes several times the room of its JSON.
const RECORD_OVERHEAD: u64 = 4;

pub struct Items {
    coordinator: RunsStub,
    cache: Mutex<Cache>,
    stripes: [tokio::sync::Mutex<()>; STRIPES],
}

struct Cache {
    chunks: LruCache<Digest, (Chunk, u64)>,
    bytes: u64,
    most_bytes: u64,
}

#[derive(Clone)]
enum Chunk {
    Record(Arc<ItemRecord>),
    Block(Arc<Block>),
}

#[derive(Debug, thiserror::Error)]
pub enum ItemError {
    #[error("cannot fetch the item: {}", describe(.0))]
    Fetch(#[from] Status),
    #[error(transparent)]
    Decode(#[from] ChunkError),
    #[error(
        "the coordinator's copy of the dataset is damaged; delete its file in the data folder and run again"
    )]
    Mismatch,
}

type Decode = fn(&[u8]) -> Result<(Chunk, u64), ChunkError>;

impl Items {
    pub fn new(coordinator: RunsStub, most_bytes: u64) -> Self {
        let cache = Mutex::new(Cache { chunks: LruCache::unbounded(), bytes: 0, most_bytes });
        Self { coordinator, cache, stripes: std::array::from_fn(|_| tokio::sync::Mutex::new(())) }
    }

    pub async fn record(&self, library: &str, digest: &[u8]) -> Result<Arc<ItemRecord>, ItemError> {
        let decode: Decode = |bytes| {
            Ok((
                Chunk::Record(ItemRecord::decode(bytes)?.into()),
                bytes.len() as u64 * RECORD_OVERHEAD,
            ))
        };
        let digest = Digest::from_bytes(digest).ok_or(ItemError::Mismatch)?;
        match self.chunks(library, &[digest], decode).await?.pop() {
            Some(Chunk::Record(record)) => Ok(record),
            _ => Err(ItemError::Mismatch),
        }
    }

    pub async fn item(&self, library: &str, record: &ItemRecord) -> Result<Item, ItemError> {
        let decode: Decode =
            |bytes| Ok((Chunk::Block(Block::decode(bytes)?.into()), bytes.len() as u64));
        let block = |chunk| match chunk {
            Chunk::Block(block) => Ok(block),
            Chunk::Record(_) => Err(ItemError::Mismatch),
        };
        let history = self.chunks(library, &record.blocks, decode).await?.into_iter().map(block);
        Ok(record.clone().into_item(history.collect::<Result<_, _>>()?))
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn chunks(
        &self,
        library: &str,
        digests: &[Digest],
        decode: Decode,
    ) -> Result<Vec<Chunk>, ItemError> {
        let Some(first) = digests.first() else { return Ok(Vec::new()) };
        let _turn = self.stripes[first.number() as usize % STRIPES].lock().await;
        let mut found: Vec<Option<Chunk>> = {
            let mut cache = self.cache();
            digests.iter().map(|digest| Some(cache.chunks.get(digest)?.0.clone())).collect()
        };
        loop {
            let missing: Vec<usize> = (0..found.len()).filter(|at| found[*at].is_none()).collect();
            if missing.is_empty() {
                return Ok(found.into_iter().flatten().collect());
            }
            let names = missing.iter().map(|at| Bytes::copy_from_slice(&digests[*at].0)).collect();
            let names = ChunkNames { run: library.to_owned(), digests: names };
            let page = persist(|| {
                let (mut coordinator, names) = (self.coordinator.clone(), names.clone());
                async move { coordinator.get_chunks(names).await }
            });
            for (at, bytes) in missing.into_iter().zip(page.await?.chunks) {
                if Digest::of(&bytes) != digests[at] {
                    return Err(ItemError::Mismatch);
                }
                let (chunk, size) = decode(&bytes)?;
                self.cache().put(digests[at], chunk.clone(), size);
                found[at] = Some(chunk);
            }
        }
    }
}

impl Cache {
    fn put(&mut self, digest: Digest, chunk: Chunk, size: u64) {
        self.bytes += size;
        self.bytes -= self.chunks.put(digest, (chunk, size)).map_or(0, |(_, size)| size);
        while self.bytes > self.most_bytes
            && let Some((_, (_, size))) = self.chunks.pop_lru()
        {
            self.bytes -= size;
        }
    }
}

/// Repeats a request for as long as the coordinator is merely out of reach.
pub async fn persist<T, F>(mut request: impl FnMut() -> F) -> Result<T, Status>
where
    F: Future<Output = Result<tonic::Response<T>, Status>>,
{
    loop {
        match request().await {
            Err(status) if is_transient(&status) => {
                tokio::time::sleep(Duration::from_millis(250)).await
            }
            result => return result.map(tonic::Response::into_inner),
        }
    }
}
