//! Finds the items that ask about one history, where the task names no clusters.
//!
//! Two items share a history if one's is all of the other's, or its first lines. A common start is
//! not enough: haystacks made of one filler text have that, and are independent.

use std::collections::{HashMap, HashSet};

use twox_hash::XxHash3_64;

use super::order::Listed;

/// A shorter history is a placeholder or a heading, and says nothing of the items that have it.
const LEAST_BYTES: u32 = 64;

#[derive(Default)]
pub struct Histories {
    /// By block, a hash of its text up to the end of each line.
    lines: HashMap<u32, Box<[u64]>>,
}

fn mix(seed: u64, hash: u64) -> u64 {
    XxHash3_64::oneshot_with_seed(seed, &hash.to_le_bytes())
}

impl Histories {
    pub fn note(&mut self, block: u32, text: &str) {
        let so_far = |hash: &mut u64, line: &str| {
            *hash = XxHash3_64::oneshot_with_seed(*hash, line.as_bytes());
            Some(*hash)
        };
        self.lines
            .entry(block)
            .or_insert_with(|| text.trim_end().lines().scan(0, so_far).collect());
    }

    /// Sets `history` on the items that share one.
    pub fn name(&self, items: &mut [Listed]) {
        let is_candidate =
            |item: &&Listed| !item.cluster.1 && item.entry.history_bytes >= LEAST_BYTES;
        // Each whole history, and what comes before its last block.
        let (mut wholes, mut starts) = (HashSet::new(), HashSet::new());
        for (start, lines) in
            items.iter().filter(is_candidate).filter_map(|item| self.blocks(item).last())
        {
            starts.insert(start);
            wholes.extend(lines.last().map(|end| mix(start, *end)));
        }
        let mut found = HashMap::new();
        let mut shortest = |item: &Listed| {
            self.blocks(item).filter(|(start, _)| starts.contains(start)).find_map(
                |(start, lines)| {
                    let search =
                        || lines.iter().map(|end| mix(start, *end)).find(|it| wholes.contains(it));
                    *found.entry((start, lines.last())).or_insert_with(search)
                },
            )
        };
        let names = Vec::from_iter(
            items.iter().map(|item| Some(item).filter(is_candidate).and_then(&mut shortest)),
        );
        let mut sizes = HashMap::<u64, usize>::new();
        names.iter().flatten().for_each(|name| *sizes.entry(*name).or_default() += 1);
        // Where all have one history, the dataset is about that one, and its items are what varies.
        let is_cluster = |name: &u64| (2..names.len()).contains(&sizes[name]);
        for (item, name) in items.iter_mut().zip(&names) {
            item.history = name.filter(is_cluster).map_or(0, |name| (name as u32).max(1));
        }
    }

    /// For each block that has text: a hash of all before it, and its lines.
    fn blocks<'a>(&'a self, item: &Listed) -> impl Iterator<Item = (u64, &'a [u64])> {
        let blocks = item.blocks.iter().filter_map(|block| self.lines.get(block));
        blocks.filter(|lines| !lines.is_empty()).scan(0, |start, lines| {
            let next = mix(*start, *lines.last()?);
            Some((std::mem::replace(start, next), &**lines))
        })
    }
}
