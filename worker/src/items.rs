//! Items, put together from chunks that are kept in a cache of bounded size.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use evalsweep_core::{Block, ChunkError, Digest, Item, ItemRecord};
use evalsweep_proto::RunsStub;
use lru::LruCache;
use tokio::sync::{mpsc, oneshot};

use crate::fetch::{self, Want};

/// A parsed record takes several times the room of its JSON.
const RECORD_OVERHEAD: u64 = 4;

pub struct Items {
    cache: SharedCache,
    fetcher: mpsc::UnboundedSender<Want>,
}

#[derive(Clone)]
pub struct SharedCache(Arc<Mutex<Cache>>);

pub struct Cache {
    chunks: LruCache<Digest, (Chunk, u64)>,
    bytes: u64,
    most_bytes: u64,
}

#[derive(Clone)]
pub enum Chunk {
    Record(Arc<ItemRecord>),
    Block(Arc<Block>),
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum ItemError {
    #[error("cannot fetch the item: {0}")]
    Fetch(String),
    #[error("{0}")]
    Decode(String),
    #[error("the coordinator's copy of the dataset is damaged; run again, which uploads it anew")]
    Mismatch,
}

/// Gives a chunk and the room that it takes.
pub type Decode = fn(&[u8]) -> Result<(Chunk, u64), ChunkError>;

impl Items {
    pub fn new(coordinator: RunsStub, most_bytes: u64) -> Self {
        let cache = Cache { chunks: LruCache::unbounded(), bytes: 0, most_bytes };
        let (cache, (fetcher, wants)) =
            (SharedCache(Arc::new(cache.into())), mpsc::unbounded_channel());
        tokio::spawn(fetch::serve(coordinator, cache.clone(), wants));
        Self { cache, fetcher }
    }

    pub async fn record(
        &self,
        namespace: &str,
        digest: &[u8],
    ) -> Result<Arc<ItemRecord>, ItemError> {
        let decode: Decode = |bytes| {
            Ok((
                Chunk::Record(ItemRecord::decode(bytes)?.into()),
                bytes.len() as u64 * RECORD_OVERHEAD,
            ))
        };
        let digest = Digest::from_bytes(digest).ok_or(ItemError::Mismatch)?;
        match self.chunks(namespace, &[digest], decode).await?.pop() {
            Some(Chunk::Record(record)) => Ok(record),
            _ => Err(ItemError::Mismatch),
        }
    }

    pub async fn item(&self, namespace: &str, record: &ItemRecord) -> Result<Item, ItemError> {
        let decode: Decode =
            |bytes| Ok((Chunk::Block(Block::decode(bytes)?.into()), bytes.len() as u64));
        let block = |chunk| match chunk {
            Chunk::Block(block) => Ok(block),
            Chunk::Record(_) => Err(ItemError::Mismatch),
        };
        let history = self.chunks(namespace, &record.blocks, decode).await?.into_iter().map(block);
        Ok(record.clone().into_item(history.collect::<Result<_, _>>()?))
    }

    async fn chunks(
        &self,
        namespace: &str,
        digests: &[Digest],
        decode: Decode,
    ) -> Result<Vec<Chunk>, ItemError> {
        let cached: Option<Vec<Chunk>> = {
            let mut cache = self.cache.lock();
            digests.iter().map(|digest| cache.get(digest)).collect()
        };
        if let Some(chunks) = cached {
            return Ok(chunks);
        }
        let (answer, answered) = oneshot::channel();
        let want =
            Want { namespace: namespace.to_owned(), digests: digests.to_vec(), decode, answer };
        // A want that is not taken is dropped, which the wait below reports.
        let _ = self.fetcher.send(want);
        answered.await.unwrap_or_else(|_| Err(ItemError::Fetch("the worker is stopping".into())))
    }
}

impl SharedCache {
    pub fn lock(&self) -> MutexGuard<'_, Cache> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cache {
    pub fn get(&mut self, digest: &Digest) -> Option<Chunk> {
        Some(self.chunks.get(digest)?.0.clone())
    }

    /// Gives the chunk back, since the cache may be too small to hold it.
    pub fn put(&mut self, digest: Digest, chunk: Chunk, size: u64) -> Chunk {
        self.bytes += size;
        self.bytes -= self.chunks.put(digest, (chunk.clone(), size)).map_or(0, |(_, size)| size);
        while self.bytes > self.most_bytes
            && let Some((_, (_, size))) = self.chunks.pop_lru()
        {
            self.bytes -= size;
        }
        chunk
    }
}
