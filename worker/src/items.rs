//! Items, put together from chunks that are kept in a cache of bounded size.

use std::sync::Arc;
use std::{hash::RandomState, num::NonZeroUsize};

use clru::{CLruCache, CLruCacheConfig, WeightScale};
use evalsweep_core::{Block, ChunkError, Digest, Item, ItemRecord};
use evalsweep_proto::RunsStub;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::fetch::{self, Want};

/// A parsed record takes several times the room of its JSON.
const RECORD_OVERHEAD: usize = 4;

pub struct Items {
    cache: SharedCache,
    fetcher: mpsc::UnboundedSender<Want>,
}

pub type SharedCache = Arc<Mutex<CLruCache<Digest, SizedChunk, RandomState, BySize>>>;

/// A chunk, and the bytes of memory that it takes.
pub type SizedChunk = (Chunk, usize);

pub struct BySize;

impl WeightScale<Digest, SizedChunk> for BySize {
    fn weight(&self, _: &Digest, (_, bytes): &SizedChunk) -> usize {
        *bytes
    }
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

pub type Decode = fn(&[u8]) -> Result<SizedChunk, ChunkError>;

impl Items {
    pub fn new(coordinator: RunsStub, most_bytes: u64) -> Self {
        let room = NonZeroUsize::new(most_bytes as usize).unwrap_or(NonZeroUsize::MIN);
        let cache = CLruCache::with_config(CLruCacheConfig::new(room).with_scale(BySize));
        let (cache, (fetcher, wants)) = (Arc::new(Mutex::new(cache)), mpsc::unbounded_channel());
        tokio::spawn(fetch::serve(coordinator, cache.clone(), wants));
        Self { cache, fetcher }
    }

    pub async fn record(
        &self,
        namespace: &str,
        digest: &[u8],
    ) -> Result<Arc<ItemRecord>, ItemError> {
        let decode: Decode = |bytes| {
            Ok((Chunk::Record(ItemRecord::decode(bytes)?.into()), bytes.len() * RECORD_OVERHEAD))
        };
        let digest = Digest::from_bytes(digest).ok_or(ItemError::Mismatch)?;
        match self.chunks(namespace, &[digest], decode).await?.pop() {
            Some(Chunk::Record(record)) => Ok(record),
            _ => Err(ItemError::Mismatch),
        }
    }

    pub async fn item(&self, namespace: &str, record: &ItemRecord) -> Result<Item, ItemError> {
        let decode: Decode = |bytes| Ok((Chunk::Block(Block::decode(bytes)?.into()), bytes.len()));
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
            digests.iter().map(|digest| Some(cache.get(digest)?.0.clone())).collect()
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
