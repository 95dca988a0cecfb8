//! A dataset in the order that its cells walk it under a rule for stopping early.

use std::sync::Arc;

use evalsweep_core::{Manifest, ManifestEntry};
use evalsweep_stats::stopping::{Draws, Grain, Rule, looks};

/// A cluster this many times the usual size is too large to be drawn whole.
const OUTSIZED: u64 = 3;
/// Fewer clusters than this, drawn whole, leave nothing to save.
const FEWEST_CLUSTERS: u32 = 31;

#[derive(Default)]
pub struct Walk {
    /// In stages, each of which ends at a look. Within a stage, shared prefixes stay together.
    pub manifest: Arc<Manifest>,
    /// Its items are those entries.
    pub draws: Draws,
}

impl Walk {
    pub fn new(manifest: &Arc<Manifest>, rule: Rule, grain: Grain) -> Self {
        let has_rule = rule.precision.is_some() || rule.best.is_some();
        let draws = manifest.draws(if has_rule { grain } else { Grain::Clusters });
        let looks = looks(rule, draws.sampling);
        if looks.len() == 1 {
            return Self { manifest: Arc::clone(manifest), draws };
        }
        let mut stages = vec![Vec::new(); looks.len()];
        // By stage, what its latest entry has in common with all that have come since.
        let mut shared = vec![(0, 0); stages.len()];
        for (at, entry) in manifest.entries.iter().enumerate() {
            shared
                .iter_mut()
                .for_each(|it| *it = (entry.shared_bytes, entry.shared_blocks).min(*it));
            let stage = looks.partition_point(|look| look.draws <= draws.of_items[at]);
            let (shared_bytes, shared_blocks) =
                std::mem::replace(&mut shared[stage], (u32::MAX, u32::MAX));
            stages[stage].push((ManifestEntry { shared_bytes, shared_blocks, ..*entry }, at));
        }
        let (entries, order): (Vec<_>, Vec<_>) = stages.into_iter().flatten().unzip();
        let in_order =
            |list: &[u32]| Vec::from_iter(order.iter().filter_map(|at| list.get(*at).copied()));
        let (clusters, histories) = (in_order(&manifest.clusters), in_order(&manifest.histories));
        Self {
            manifest: Manifest { entries, clusters, histories }.into(),
            draws: Draws { of_items: in_order(&draws.of_items), ..draws },
        }
    }

    /// Whether it draws whole clusters, and those are many and even enough for that to be sound.
    pub fn is_sound_by_cluster(&self) -> bool {
        let (sampling, largest) =
            (self.draws.sampling, self.draws.sizes.iter().max().copied().unwrap_or(0));
        sampling.grain == Grain::Clusters
            && sampling.draws >= FEWEST_CLUSTERS
            && u64::from(largest) * u64::from(sampling.draws)
                <= OUTSIZED * u64::from(sampling.items)
    }
}
