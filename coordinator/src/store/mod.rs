//! The checkpoint: facts that must outlive the coordinator. A store decides nothing.

mod redis;
mod sqlite;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use bytes::Bytes;
use evalsweep_core::{Digest, Status, formats::CHECKPOINT as FORMAT};
use foldhash::{HashMap, HashSet};

use crate::RunId;

#[derive(Clone)]
pub enum StoreLocation {
    Sqlite(PathBuf),
    /// Coordinators with different namespaces can share one Redis.
    Redis {
        url: String,
        namespace: String,
        /// Allows `redis://` for another machine.
        plaintext: bool,
        /// Allows a Redis that may lose what it has acknowledged.
        volatile: bool,
    },
}

#[async_trait::async_trait]
pub trait Store: Send + Sync {
    /// Starts a new epoch and returns it. From now on, earlier coordinators cannot write.
    async fn take_over(&self) -> Result<u64, StoreError>;

    /// The same, but only once no other coordinator leads. Only Redis can tell.
    async fn succeed(&self) -> Result<u64, StoreError> {
        self.take_over().await
    }

    /// Shows standbys that this epoch's coordinator is alive, and returns if it no longer can.
    async fn lead(&self, _epoch: u64) -> StoreError {
        std::future::pending().await
    }

    async fn resign(&self, _epoch: u64) {}

    async fn load(&self) -> Result<Snapshot, StoreError>;

    async fn load_run(&self, run: RunId) -> Result<StoredRun, StoreError>;

    /// Frees any memory that is kept for the run. It must be loaded again before it is used.
    fn unload_run(&self, _run: RunId) {}

    /// Applies all of the writes or none. After [`StoreError::Unavailable`], the next commit must
    /// be the same one again.
    async fn commit(&self, writes: Arc<Vec<Write>>) -> Result<(), StoreError>;

    /// Only after [`Store::load`].
    async fn read(
        &self,
        run: RunId,
        table: Table,
        keys: Vec<Digest>,
    ) -> Result<Vec<Option<Bytes>>, StoreError>;

    /// Frees the replies and results of a run that is being deleted, without waiting for a commit.
    async fn make_room(&self, run: RunId) -> Result<(), StoreError>;
}

pub async fn open(location: &StoreLocation) -> Result<Arc<dyn Store>, StoreError> {
    Ok(match location {
        StoreLocation::Sqlite(path) => Arc::new(sqlite::Sqlite::open(path)?),
        StoreLocation::Redis { url, namespace, plaintext, volatile } => {
            let store = redis::Redis::open(url, namespace, *plaintext).await?;
            if !volatile {
                store.check_durability().await?;
            }
            Arc::new(store)
        }
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Calls,
    Results,
}

#[derive(Debug, Clone)]
pub enum Write {
    Call {
        run: RunId,
        key: Digest,
        reply: Bytes,
    },
    Result {
        run: RunId,
        key: Digest,
        meta: ResultMeta,
        outcome: Bytes,
    },
    /// A small JSON document; `None` removes it.
    Document {
        run: RunId,
        name: String,
        json: Option<Bytes>,
    },
    DeleteRun(RunId),
}

impl Write {
    fn bytes(&self) -> usize {
        match self {
            Self::Call { reply: json, .. }
            | Self::Result { outcome: json, .. }
            | Self::Document { json: Some(json), .. } => json.len(),
            Self::Document { json: None, .. } | Self::DeleteRun(_) => 0,
        }
    }

    pub fn document(run: RunId, name: &str, value: &impl serde::Serialize) -> Self {
        let json = serde_json::to_vec(value).expect("documents are plain structs");
        Self::Document { run, name: name.to_owned(), json: Some(json.into()) }
    }
}

/// As much of a result as scheduling needs, so that a restart reads no replies.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ResultMeta {
    /// `score` is 0 in format 1, whose results are made again before any rule reads them.
    Ok {
        score: f32,
    },
    NoAnswer,
    /// `window` is 0 if it was unknown.
    TooLong {
        window: u32,
    },
    Error {
        next_attempt: u32,
    },
}

impl ResultMeta {
    pub fn status(self) -> Status {
        match self {
            Self::Ok { .. } => Status::Ok,
            Self::NoAnswer => Status::NoAnswer,
            Self::TooLong { .. } => Status::TooLong,
            Self::Error { .. } => Status::Error,
        }
    }

    /// See [`Status::counted`].
    pub fn score(self) -> Option<f32> {
        let own = if let Self::Ok { score } = self { Some(score.into()) } else { None };
        self.status().counted(own).map(|score| score as f32)
    }

    fn encode(self) -> (u8, u32) {
        match self {
            Self::Error { next_attempt } => (0, next_attempt),
            Self::Ok { score } => (1, score.to_bits()),
            Self::NoAnswer => (2, 0),
            Self::TooLong { window } => (3, window),
        }
    }

    fn decode(status: u8, number: u32) -> Option<Self> {
        match status {
            0 => Some(Self::Error { next_attempt: number }),
            1 => Some(Self::Ok { score: f32::from_bits(number) }),
            2 => Some(Self::NoAnswer),
            3 => Some(Self::TooLong { window: number }),
            _ => None,
        }
    }
}

pub type Snapshot = BTreeMap<RunId, StoredRun>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct StoredRun {
    pub documents: BTreeMap<String, Bytes>,
    pub calls: HashSet<Digest>,
    pub results: HashMap<Digest, ResultMeta>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {store}: {cause}")]
    Unavailable { store: String, cause: String },
    #[error("a newer coordinator has taken over {0}, so this one stops")]
    Fenced(String),
    #[error("{0} is out of reach, and a standby may have taken over")]
    CutOff(String),
    #[error(
        "{0} has lost results that it had acknowledged. Restore its data, or start again with what \
         it still has; `appendonly yes` on a lasting volume prevents this"
    )]
    Lost(String),
    #[error(
        "{store} is in format {found}, and this evalsweep reads up to format {FORMAT}; \
         upgrade evalsweep"
    )]
    Newer { store: String, found: u32 },
    #[error("the checkpoint's `{name}` is damaged: {cause}; restore it from a backup")]
    Damaged { name: String, cause: String },
    #[error(
        "the Redis address is not valid ({0}); write it as redis://[:PASSWORD@]HOST:PORT, or \
         redis+sentinel://[:PASSWORD@]HOST:PORT,HOST:PORT/NAME, and with rediss for TLS"
    )]
    RedisUrl(String),
    #[error("{0} is a Redis Cluster, which cannot apply a commit whole; use a single Redis")]
    Cluster(String),
    #[error(
        "{0} is reached without TLS, so its password and the replies would cross the network in the clear; \
use rediss://, or pass --plaintext if the network is trusted"
    )]
    Plaintext(String),
    #[error("{store} {risk}, or pass --volatile-redis to take that risk")]
    Volatile { store: String, risk: String },
    /// The file as a whole.
    #[error("{store} is damaged: {cause}; restore it from a backup")]
    Corrupt { store: String, cause: String },
}

pub fn parse_document<T: serde::de::DeserializeOwned>(
    name: &str,
    json: &[u8],
) -> Result<T, StoreError> {
    serde_json::from_slice(json)
        .map_err(|error| StoreError::Damaged { name: name.to_owned(), cause: error.to_string() })
}

/// The keys of the results that a resume keeps.
pub fn finished(results: &HashMap<Digest, ResultMeta>) -> impl Iterator<Item = Digest> {
    results.iter().filter(|(_, meta)| meta.status() != Status::Error).map(|(key, _)| *key)
}
