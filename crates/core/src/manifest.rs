//! A dataset as the coordinator knows it: hashes and sizes, in the order that every cell walks.

use evalsweep_stats::stopping::{Draws, Grain, Member};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};

use crate::{ChunkError, Digest, Hasher};

/// Items that share a prefix stand together, shortest first. The groups are in a seeded order, so
/// that a run stopped early is a fair sample.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub entries: Vec<ManifestEntry>,
    /// By entry, its cluster's place in a seeded order. It follows the entries in the chunk, and is
    /// absent from one of format 1.
    #[serde(skip)]
    pub clusters: Vec<u32>,
    /// By entry, a hash of the history that it shares with others though its task names no cluster,
    /// or else 0. It comes last in the chunk, and is absent if all are 0.
    #[serde(skip)]
    pub histories: Vec<u32>,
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
        let chunk = postcard::to_stdvec(&(self, &self.clusters))?;
        Ok(if self.histories.is_empty() {
            chunk
        } else {
            postcard::to_extend(&self.histories, chunk)?
        })
    }

    pub fn decode(chunk: &[u8]) -> Result<Self, ChunkError> {
        let (mut manifest, mut rest): (Self, _) = postcard::take_from_bytes(chunk)?;
        for list in [&mut manifest.clusters, &mut manifest.histories] {
            if !rest.is_empty() {
                (*list, rest) = postcard::take_from_bytes(rest)?;
            }
        }
        let Self { entries, clusters, histories } = &manifest;
        let fits =
            [clusters, histories].iter().all(|list| list.is_empty() || list.len() == entries.len());
        match fits && clusters.iter().all(|it| (*it as usize) < clusters.len()) {
            true => Ok(manifest),
            false => Err(postcard::Error::DeserializeBadEncoding.into()),
        }
    }

    pub fn history(&self, entry: usize) -> Option<u32> {
        self.histories.get(entry).copied().filter(|history| *history != 0)
    }

    /// The order in which a rule would sample it.
    pub fn draws(&self, grain: Grain) -> Draws {
        let clusters = self.clusters_with_histories();
        let member = |(at, entry): (usize, &ManifestEntry)| match grain {
            Grain::Clusters => Member { cluster: self.cluster(at), lot: 0 },
            // By its row, which is the same under every prompt that a sweep tries.
            _ => Member {
                cluster: clusters[at],
                lot: Hasher::new("lot").number(entry.row.into()).finish().number(),
            },
        };
        let mut draws =
            Draws::new(grain, &Vec::from_iter(self.entries.iter().enumerate().map(member)));
        draws
            .of_items
            .iter()
            .zip(clusters)
            .for_each(|(draw, cluster)| draws.clusters[*draw as usize] = cluster);
        draws
    }

    /// What a rule should draw together, if prompts start with their items' histories.
    pub fn cheapest_grain(&self) -> Grain {
        let sum = |of: fn(&ManifestEntry) -> u32| {
            self.entries.iter().map(|it| f64::from(of(it))).sum::<f64>()
        };
        let shared =
            sum(|it| it.shared_bytes) / (sum(|it| it.history_bytes) + sum(|it| it.record_bytes));
        let clusters = self.clusters_with_histories().into_iter().max().unwrap_or(0) + 1;
        Grain::cheapest(shared, self.entries.len() as f64 / f64::from(clusters))
    }

    fn cluster(&self, entry: usize) -> u32 {
        self.clusters.get(entry).copied().unwrap_or(entry as u32)
    }

    /// Like `clusters`, but items that share a history are one. They take the place of their first row.
    fn clusters_with_histories(&self) -> Vec<u32> {
        let (mut firsts, entries) = (HashMap::<u32, usize>::new(), 0..self.entries.len());
        for (at, history) in entries.clone().filter_map(|at| Some((at, self.history(at)?))) {
            let first = firsts.entry(history).or_insert(at);
            if self.entries[at].row < self.entries[*first].row {
                *first = at;
            }
        }
        let places = Vec::from_iter(
            entries.map(|at| self.cluster(self.history(at).map_or(at, |it| firsts[&it]))),
        );
        let used = Vec::from_iter(BTreeSet::from_iter(&places));
        places.iter().map(|place| used.partition_point(|it| *it < place) as u32).collect()
    }
}
