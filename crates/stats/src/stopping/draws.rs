//! The order in which a rule samples a dataset.
//!
//! A draw is a set of items that are taken together. Each cluster's draws are spread evenly over the
//! order, so any start of it holds the same share of every large cluster, and a plain mean is fair.

use serde::{Deserialize, Serialize};

/// The most items in a draw. More of one cluster would add little to what those tell.
const LARGEST_DRAW: u32 = 24;
/// A cluster with this share of the dataset is so large that it is sampled item by item.
const LARGE_SHARE: f64 = 0.01;
/// Assumed before any call: how alike a cluster's items are, and the discount on cached input.
const LIKENESS: f64 = 0.05;
const CACHE_DISCOUNT: f64 = 0.9;

/// What is drawn together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grain {
    /// Whole clusters, of any size.
    #[default]
    Clusters,
    Items,
    /// Small clusters whole, so that they share a cached prefix, and parts of larger ones.
    Prefixes,
}

impl Grain {
    /// Whole clusters take more calls for the same precision, but the prompt cache makes each cheaper.
    /// `shared` is the share of all prompts' text that repeats an earlier prompt's start.
    pub fn cheapest(shared: f64, items_per_cluster: f64) -> Self {
        let calls = 1.0 + LIKENESS * (items_per_cluster.min(LARGEST_DRAW.into()) - 1.0);
        if calls * (1.0 - CACHE_DISCOUNT * shared) < 1.0 { Self::Prefixes } else { Self::Items }
    }
}

/// What the looks depend on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub grain: Grain,
    pub items: u32,
    pub draws: u32,
    /// How many draws it takes to tell what one would if all were of one size, rounded down.
    pub unevenness: u32,
    /// Most items are of clusters that have a prefix to cache, and are taken up again at each look.
    pub revisits_prefixes: bool,
}

/// An item, as far as the order depends on it.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    /// Its cluster's place in a seeded order. No place is left unused.
    pub cluster: u32,
    /// A seeded number that orders it within that cluster.
    pub lot: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Draws {
    pub sampling: Sampling,
    /// By item, its draw's place in the order.
    pub of_items: Vec<u32>,
    /// By draw, its number of items and their cluster.
    pub sizes: Vec<u32>,
    pub clusters: Vec<u32>,
}

impl Draws {
    pub fn new(grain: Grain, members: &[Member]) -> Self {
        let mut items = Vec::from_iter(0..members.len());
        items.sort_by_key(|item| (members[*item].cluster, members[*item].lot));
        let clusters =
            Vec::from_iter(items.chunk_by(|a, b| members[*a].cluster == members[*b].cluster));
        let (all, count) = (members.len() as f64, clusters.len() as f64);
        let largest = ((2.0 * all / count) as usize).min(LARGEST_DRAW as usize);
        let (mut draws, mut revisited) = (Vec::new(), 0);
        for (place, cluster) in clusters.iter().enumerate() {
            let size = cluster.len();
            let parts = match grain {
                Grain::Clusters => 1,
                Grain::Prefixes if size <= largest || (size as f64) < LARGE_SHARE * all => {
                    size.div_ceil(largest)
                }
                Grain::Prefixes | Grain::Items => size,
            };
            revisited += if grain == Grain::Prefixes && parts > 1 { size } else { 0 };
            let offset = (place as f64 + 0.5) / count;
            draws.extend((0..parts).map(|part| {
                let turn = (part as f64 + offset) / parts as f64;
                (turn, place as u32, &cluster[part * size / parts..(part + 1) * size / parts])
            }));
        }
        draws.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut of_items = vec![0; members.len()];
        for (draw, (_, _, items)) in (0..).zip(&draws) {
            items.iter().for_each(|item| of_items[*item] = draw);
        }
        let sizes = Vec::from_iter(draws.iter().map(|(_, _, items)| items.len() as u32));
        let squares: f64 = sizes.iter().map(|size| f64::from(*size).powi(2)).sum();
        let unevenness =
            if grain == Grain::Clusters { 1.0 } else { squares * sizes.len() as f64 / all.powi(2) };
        let sampling = Sampling {
            grain,
            items: members.len() as u32,
            draws: sizes.len() as u32,
            unevenness: (unevenness as u32).max(1),
            revisits_prefixes: 2 * revisited > members.len(),
        };
        Self {
            sampling,
            of_items,
            sizes,
            clusters: draws.iter().map(|(_, cluster, _)| *cluster).collect(),
        }
    }

    /// By item, its place when all are sorted by draw.
    pub fn places(&self) -> Vec<u32> {
        let mut next = self.starts();
        let place = |draw: &u32| {
            next[*draw as usize] += 1;
            next[*draw as usize] - 1
        };
        self.of_items.iter().map(place).collect()
    }

    /// How many items come before each draw, and then how many there are.
    pub(super) fn starts(&self) -> Vec<u32> {
        let ends = self.sizes.iter().scan(0, |sum, size| {
            *sum += size;
            Some(*sum)
        });
        [0].into_iter().chain(ends).collect()
    }
}
