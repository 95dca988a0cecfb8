//! A dataset as the coordinator knows it: hashes and sizes, in the order that every cell walks.

use serde::{Deserialize, Serialize};

use crate::{ChunkError, Digest};

/// Items that share a prefix stand together, shortest first. The groups are in a seeded order, so
/// that a run stopped early is a fair sample.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub entries: Vec<ManifestEntry>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ManifestEntry {
    /// From 0, in file order.
    pub row: u32,
    /// The hash of its encoded [`crate::ItemRecord`].
    pub item: Digest,
    /// How many identical rows come before it in the file. Each is a sample of its own.
    pub copy: u32,
    /// A short hash of the row alone, without any predictions that were joined to it.
    pub content: u64,
    pub history_bytes: u32,
    /// The size of its record, which is roughly that of its question.
    pub record_bytes: u32,
    pub blocks: u32,
    /// The leading blocks it has in common with the entry before it. 0 starts a group.
    pub shared_blocks: u32,
    pub shared_bytes: u32,
}

impl Manifest {
    pub fn encode(&self) -> Result<Vec<u8>, ChunkError> {
        Ok(postcard::to_stdvec(self)?)
    }

    pub fn decode(chunk: &[u8]) -> Result<Self, ChunkError> {
        Ok(postcard::from_bytes(chunk)?)
    }
}
