//! A run's grid expanded into numbered units, and the order to walk them in.
//!
//! Every model has the same *positions*: by dataset, context mode, manifest entry and seed. A unit's
//! number is its model's index times the count of positions, plus its position.

use std::ops::Range;

use bytes::Bytes;
use evalsweep_grid::{Digest, Manifest, ManifestEntry, Model, Role, RunSpec, UnitKeys};
use evalsweep_proto::MAX_UNITS;

/// A larger group is cut up, so that context modes and datasets still advance together.
const MAX_SHARD_ITEMS: usize = 256;

#[derive(Default)]
pub struct Plan {
    pub spec: RunSpec,
    pub spec_json: Bytes,
    /// The grid's models, in order, and then its helpers.
    pub targets: Vec<Target>,
    /// Positions that share a prefix, in walking order.
    pub shards: Vec<Range<u32>>,
    manifests: Vec<Manifest>,
    /// Each dataset's first position.
    starts: Vec<u32>,
    positions: u32,
    keys: Vec<Digest>,
}

/// A model that the run calls.
pub struct Target {
    pub role: Role,
    pub model: Model,
}

/// What a position stands for.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub dataset: usize,
    pub mode: usize,
    pub entry: &'a ManifestEntry,
    pub seed: u64,
    first_seed: bool,
}

/// A leading part of a history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Prefix {
    pub bytes: u32,
    pub blocks: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("the grid has {0} units, and a run may have {MAX_UNITS}; split it into several runs")]
    TooLarge(u128),
    #[error("the grid's {0}")]
    Invalid(&'static str),
}

impl Plan {
    /// `manifests` has one for each of the spec's datasets.
    pub fn new(
        spec: RunSpec,
        spec_json: Bytes,
        manifests: Vec<Manifest>,
    ) -> Result<Self, PlanError> {
        check(&spec, &manifests)?;
        let grid = &spec.grid;
        let tested = grid.models.iter().map(|model| (&Role::Tested, model));
        let targets = tested
            .chain(&grid.helpers)
            .map(|(role, model)| Target { role: role.clone(), model: model.clone() })
            .collect();
        let (mut starts, mut positions) = (Vec::new(), 0);
        for manifest in &manifests {
            starts.push(positions);
            positions +=
                (manifest.entries.len() * grid.context_modes.len() * grid.seeds.len()) as u32;
        }
        let keys = keys(&spec, &manifests);
        let shards = shards(&spec, &manifests, &starts);
        Ok(Self { spec, spec_json, targets, shards, manifests, starts, positions, keys })
    }

    pub fn models(&self) -> usize {
        self.spec.grid.models.len()
    }

    pub fn positions(&self) -> u32 {
        self.positions
    }

    pub fn unit(&self, model: usize, position: u32) -> u32 {
        model as u32 * self.positions + position
    }

    /// A unit's model and position.
    pub fn split(&self, unit: u32) -> (usize, u32) {
        ((unit / self.positions) as usize, unit % self.positions)
    }

    /// By unit.
    pub fn keys(&self) -> &[Digest] {
        &self.keys
    }

    /// The index of the target that a model's units reach under this role.
    pub fn target(&self, model: usize, role: &Role) -> Option<usize> {
        match role {
            Role::Tested => Some(model),
            helper => self.targets.iter().position(|target| target.role == *helper),
        }
    }

    pub fn place(&self, position: u32) -> Place<'_> {
        let dataset = self.starts.partition_point(|start| *start <= position) - 1;
        let (entries, seeds) = (&self.manifests[dataset].entries, &self.spec.grid.seeds);
        let within = (position - self.starts[dataset]) as usize;
        let (item, seed) = (within / seeds.len(), within % seeds.len());
        let (mode, entry) = (item / entries.len(), &entries[item % entries.len()]);
        Place { dataset, mode, entry, seed: seeds[seed], first_seed: seed == 0 }
    }

    /// What two positions of one shard have in common. The manifest is sorted, so that is the
    /// least that any two neighbours between them share.
    pub fn common_prefix(&self, earlier: u32, later: u32) -> Prefix {
        let with_previous = |position| match self.place(position) {
            Place { entry, first_seed: true, .. } => {
                Prefix { bytes: entry.shared_bytes, blocks: entry.shared_blocks }
            }
            Place { entry, .. } => Prefix { bytes: entry.history_bytes, blocks: entry.blocks },
        };
        (earlier + 1..=later).map(with_previous).min().unwrap_or_default()
    }

    /// Whether a prompt cache can serve this position's history.
    pub fn is_cacheable(&self, position: u32) -> bool {
        let grid = &self.spec.grid;
        grid.context_modes[self.place(position).mode].sends_whole_history() && !grid.no_prefix_order
    }

    /// Every unit in the order of the output: by dataset, model, context mode, seed and row.
    pub fn in_output_order(&self) -> impl Iterator<Item = u32> {
        let (modes, seeds) = (self.spec.grid.context_modes.len(), self.spec.grid.seeds.len());
        self.manifests.iter().zip(&self.starts).flat_map(move |(manifest, start)| {
            let items = manifest.entries.len();
            let mut by_row: Vec<usize> = (0..items).collect();
            by_row.sort_by_key(|entry| manifest.entries[*entry].row);
            (0..self.models() * modes * seeds * items).map(move |n| {
                let (cell, entry) = (n / items, by_row[n % items]);
                let (model, mode, seed) =
                    (cell / seeds / modes, cell / seeds % modes, cell % seeds);
                self.unit(model, start + ((mode * items + entry) * seeds + seed) as u32)
            })
        })
    }
}

/// Any gRPC client may have written the spec.
fn check(spec: &RunSpec, manifests: &[Manifest]) -> Result<(), PlanError> {
    let grid = &spec.grid;
    let items = manifests.iter().map(|manifest| manifest.entries.len()).sum();
    let sides = [items, grid.models.len(), grid.context_modes.len(), grid.seeds.len()];
    let units = sides.into_iter().fold(1u128, |units, side| units.saturating_mul(side as u128));
    let positive = |limit: &evalsweep_grid::Limit| {
        [limit.requests_per_minute, limit.tokens_per_minute, limit.concurrency.map(f64::from)]
            .into_iter()
            .flatten()
            .all(|value| value > 0.0)
    };
    let faults = [
        (units == 0, "models, context modes, seeds or items are empty"),
        (grid.timeout_seconds <= 0.0, "`timeout_seconds` must be above 0"),
        (!grid.limits.iter().all(positive), "limits must be above 0"),
        (grid.helpers.contains_key(&Role::Tested), "helpers cannot have the role `model`"),
    ];
    match faults.into_iter().find(|(present, _)| *present) {
        Some((_, fault)) => Err(PlanError::Invalid(fault)),
        None if units > MAX_UNITS.into() => Err(PlanError::TooLarge(units)),
        None => Ok(()),
    }
}

fn keys(spec: &RunSpec, manifests: &[Manifest]) -> Vec<Digest> {
    let grid = &spec.grid;
    let mut keys = Vec::new();
    for model in &grid.models {
        for (dataset, manifest) in spec.datasets.iter().zip(manifests) {
            for mode in 0..grid.context_modes.len() {
                let cell = UnitKeys::new(grid, dataset, model, mode);
                for entry in &manifest.entries {
                    keys.extend(grid.seeds.iter().map(|seed| cell.key(entry, *seed)));
                }
            }
        }
    }
    keys
}

/// Interleaves all cells by how far along their dataset each group is.
fn shards(spec: &RunSpec, manifests: &[Manifest], starts: &[u32]) -> Vec<Range<u32>> {
    let grid = &spec.grid;
    let mut shards = Vec::new();
    for (manifest, start) in manifests.iter().zip(starts) {
        let (items, mut first) = (manifest.entries.len(), 0);
        let groups = manifest.entries.chunk_by(|_, next| next.shared_blocks > 0);
        let size = if grid.no_prefix_order { 1 } else { MAX_SHARD_ITEMS };
        for group in groups.flat_map(|group| group.chunks(size)) {
            let rank = if grid.no_prefix_order { group[0].row as usize } else { first };
            for mode in 0..grid.context_modes.len() {
                let at = |entry| start + ((mode * items + entry) * grid.seeds.len()) as u32;
                shards.push((rank as f64 / items as f64, at(first)..at(first + group.len())));
            }
            first += group.len();
        }
    }
    shards.sort_by(|a, b| a.0.total_cmp(&b.0));
    shards.into_iter().map(|(_, positions)| positions).collect()
}
