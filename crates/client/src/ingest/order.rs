//! The order in which every cell walks a dataset. It depends on content, never on row order.

use evalsweep_core::{Digest, Hasher, Manifest, ManifestEntry};

/// Less than this, or than a tenth of the shorter history, is a common heading and not a common
/// history: grouping by it would put a whole dataset on one worker.
const LEAST_SHARED_BYTES: u32 = 1024;

pub struct BlockSize {
    pub digest: Digest,
    pub bytes: u32,
}

pub struct Listed {
    pub entry: ManifestEntry,
    /// A seeded draw that is equal for the items of one cluster, and whether that has a name.
    pub cluster: (u64, bool),
    /// See [`Manifest::histories`].
    pub history: u32,
    /// Indexes into the dataset's blocks.
    pub blocks: Vec<u32>,
}

pub fn manifest(mut items: Vec<Listed>, blocks: &[BlockSize], by_prefix: bool) -> Manifest {
    if by_prefix {
        sort_by_prefix(&mut items, blocks);
        for next in 1..items.len() {
            let shared = shared(&items[next - 1], &items[next], blocks);
            (items[next].entry.shared_blocks, items[next].entry.shared_bytes) = shared;
        }
    }
    let mut groups: Vec<_> = items.chunk_by(|_, next| next.entry.shared_blocks > 0).collect();
    groups.sort_by_cached_key(|group| {
        let Listed { entry, cluster: (draw, is_named), .. } = &group[0];
        (
            is_named.then_some(*draw),
            Hasher::new("group").digest(entry.item).number(entry.copy.into()).finish(),
        )
    });
    let draws = Vec::from_iter(std::collections::BTreeSet::from_iter(
        items.iter().map(|item| item.cluster.0),
    ));
    let place =
        |item: &Listed| (item.entry, draws.partition_point(|draw| *draw < item.cluster.0) as u32);
    let (entries, clusters) = groups.iter().copied().flatten().map(place).unzip();
    let has_histories = items.iter().any(|item| item.history != 0);
    let histories = groups.into_iter().flatten().map(|item| item.history).filter(|_| has_histories);
    Manifest { entries, clusters, histories: histories.collect() }
}

/// Sorts histories as words made of blocks. Where two part ways, the one whose block leads to
/// shorter histories goes first, so that each item extends the prefix of the one before it.
fn sort_by_prefix(items: &mut [Listed], blocks: &[BlockSize]) {
    let mut longest = vec![0; blocks.len()];
    for item in items.iter() {
        for block in &item.blocks {
            longest[*block as usize] = item.entry.history_bytes.max(longest[*block as usize]);
        }
    }
    items.sort_unstable_by(|a, b| {
        let fork = common_blocks(a, b);
        let key = |item: &Listed| {
            let branch = item.blocks.get(fork).map(|block| *block as usize);
            let branch = branch.map(|block| (longest[block], blocks[block].digest));
            (branch, item.entry.item, item.entry.copy)
        };
        key(a).cmp(&key(b))
    });
}

fn common_blocks(a: &Listed, b: &Listed) -> usize {
    a.blocks.iter().zip(&b.blocks).take_while(|(a, b)| a == b).count()
}

/// The leading blocks that are worth sharing, and their bytes.
fn shared(a: &Listed, b: &Listed, blocks: &[BlockSize]) -> (u32, u32) {
    let common = &a.blocks[..common_blocks(a, b)];
    let bytes =
        common.iter().fold(0u32, |sum, block| sum.saturating_add(blocks[*block as usize].bytes));
    let shorter = a.entry.history_bytes.min(b.entry.history_bytes);
    match bytes >= LEAST_SHARED_BYTES.max(shorter / 10) {
        true => (common.len() as u32, bytes),
        false => (0, 0),
    }
}
