//! A dataset as the coordinator knows it: hashes and sizes, in the order that every cell walks.

use serde::{Deserialize, Serialize};

use crate::{ChunkError, Digest};

/// Items that share a prefix stand together, shortest first. The groups are in a seeded order, so
/// that a run stopped early is a fair sample.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub entries: Vec<ManifestEntry>,
    /// By entry, its cluster's place in a seeded order. It follows the entries in the chunk, and is
    /// absent from one of format 1.
    #[serde(skip)]
    pub clusters: Vec<u32>,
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
        Ok(postcard::to_stdvec(&(self, &self.clusters))?)
    }

    pub fn decode(chunk: &[u8]) -> Result<Self, ChunkError> {
        let (manifest, rest): (Self, _) = postcard::take_from_bytes(chunk)?;
        let clusters: Vec<u32> =
            if rest.is_empty() { Vec::new() } else { postcard::from_bytes(rest)? };
        let fits = clusters.len() == manifest.entries.len()
            && clusters.iter().all(|it| (*it as usize) < clusters.len());
        match fits || clusters.is_empty() {
            true => Ok(Self { clusters, ..manifest }),
            false => Err(postcard::Error::DeserializeBadEncoding.into()),
        }
    }

    pub fn cluster(&self, entry: usize) -> usize {
        self.clusters.get(entry).map_or(entry, |cluster| *cluster as usize)
    }

    /// The number of items in each cluster.
    pub fn cluster_sizes(&self) -> Vec<u32> {
        let mut sizes = Vec::new();
        for cluster in (0..self.entries.len()).map(|entry| self.cluster(entry)) {
            sizes.resize(sizes.len().max(cluster + 1), 0);
            sizes[cluster] += 1;
        }
        sizes
    }

    /// By entry, its place when all are sorted by cluster.
    pub fn places_by_cluster(&self) -> Vec<u32> {
        let (mut sorted, mut places) =
            (Vec::from_iter(0..self.entries.len()), vec![0; self.entries.len()]);
        sorted.sort_by_key(|entry| self.cluster(*entry));
        (0..).zip(sorted).for_each(|(place, entry)| places[entry] = place);
        places
    }

    /// In stages that end at these numbers of clusters. Within each, shared prefixes stay together.
    pub fn in_stages(&self, ends: &[u32]) -> Self {
        let mut stages = vec![Vec::new(); ends.len() + 1];
        // By stage, what its latest entry has in common with all that have come since.
        let mut shared = vec![(0, 0); stages.len()];
        for (at, entry) in self.entries.iter().enumerate() {
            shared
                .iter_mut()
                .for_each(|it| *it = (entry.shared_bytes, entry.shared_blocks).min(*it));
            let stage = ends.partition_point(|end| *end as usize <= self.cluster(at));
            let (shared_bytes, shared_blocks) =
                std::mem::replace(&mut shared[stage], (u32::MAX, u32::MAX));
            stages[stage].push((
                ManifestEntry { shared_bytes, shared_blocks, ..*entry },
                self.cluster(at) as u32,
            ));
        }
        let (entries, clusters) = stages.into_iter().flatten().unzip();
        Self { entries, clusters }
    }
}
