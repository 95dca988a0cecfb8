//! A run's cells expanded into units, and the order in which each model walks them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use evalsweep_core::{
    Cell, CellId, CellKey, Dataset, Digest, HistoryUse, Manifest, ManifestEntry, Model, Role,
    RunSpec,
};
use evalsweep_proto::MAX_UNITS;
use evalsweep_stats::stopping::{Grain, Rule};
use index_vec::{IndexVec, define_index_type};
use indexmap::IndexMap;

use crate::walk::Walk;

/// A larger group is cut up, so that context modes and datasets still advance together.
const MAX_SHARD_ITEMS: usize = 256;

define_index_type! { pub struct UnitId = u32; }
define_index_type! { pub struct LaneId = u32; }
define_index_type! { pub struct ShardId = u32; }
define_index_type! { pub struct TargetId = u32; }

#[derive(Default, Clone)]
pub struct Plan {
    pub spec: RunSpec,
    pub spec_json: Bytes,
    /// Of all but the scoring version, which the coordinator may raise.
    pub grid_hash: u64,
    pub units: IndexVec<UnitId, PlannedUnit>,
    /// In the grid's order.
    pub lanes: IndexVec<LaneId, Lane>,
    /// The grid's models, then its helpers, and then those that programs have chosen since.
    pub targets: IndexVec<TargetId, Target>,
    cells: IndexVec<CellId, CellUnits>,
    /// By dataset, as they were uploaded.
    manifests: Vec<Arc<Manifest>>,
}

#[derive(Clone)]
pub struct PlannedUnit {
    pub key: Digest,
    pub cell: CellId,
    /// Its places in its cell's manifest and among its cell's seeds.
    pub entry: u32,
    pub seed: u32,
}

/// The cells of one model's name. They share the model's part of the workers' slots, but each has
/// its own settings and helpers, so one may wait while the others go on.
#[derive(Clone)]
pub struct Lane {
    /// The model under its first settings. It stands for the name, id and price, which are the
    /// same under all.
    pub target: TargetId,
    pub cells: Vec<CellId>,
    /// Each is a run of one cell's units whose items share a prefix. They start in this order.
    pub shards: IndexVec<ShardId, Range<UnitId>>,
}

/// A model that the run calls, with one combination of settings and in one role.
#[derive(Clone)]
pub struct Target {
    pub role: Role,
    pub model: Model,
}

#[derive(Default, Clone)]
struct CellUnits {
    lane: usize,
    units: Range<usize>,
    shards: Vec<ShardId>,
    walk: Arc<Walk>,
    keys: Vec<CellKey>,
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

pub fn each(units: &Range<UnitId>) -> impl Iterator<Item = UnitId> + use<> {
    (units.start.raw()..units.end.raw()).map(UnitId::from_raw)
}

impl Plan {
    /// `manifests` has one for each of the spec's datasets.
    pub fn new(spec: RunSpec, manifests: &[Arc<Manifest>]) -> Result<Self, PlanError> {
        let units = check(&spec, manifests)?;
        let walk = |(manifest, dataset): (_, &Arc<Dataset>)| {
            Arc::new(Walk::new(manifest, rule_of(&spec), dataset.sampling.grain))
        };
        let walks = Vec::from_iter(manifests.iter().zip(&spec.datasets).map(walk));
        let tested = spec.grid.models.iter().map(|model| (&Role::Tested, model));
        let target =
            |(role, model): (&Role, &Model)| Target { role: role.clone(), model: model.clone() };
        let mut plan = Self {
            spec_json: spec.to_json().to_string().into(),
            grid_hash: evalsweep_core::Hasher::new("grid")
                .json(&RunSpec { scoring: 0, ..spec.clone() }.to_json())
                .finish()
                .number(),
            targets: tested.chain(&spec.grid.helpers).map(target).collect(),
            units: IndexVec::with_capacity(units),
            cells: spec.cells.iter().map(|_| CellUnits::default()).collect(),
            manifests: manifests.to_vec(),
            ..Self::default()
        };
        let mut by_name = IndexMap::<&str, (usize, Vec<CellId>)>::new();
        for (index, model) in spec.grid.models.iter().enumerate() {
            by_name.entry(&model.name).or_insert((index, Vec::new()));
        }
        for (id, cell) in spec.cells.iter_enumerated() {
            by_name[&*cell.model.name].1.push(id);
        }
        for (target, cells) in by_name.into_values() {
            plan.add_lane(target.into(), cells, &spec, &walks);
        }
        Ok(Self { spec, ..plan })
    }

    /// Interleaves the model's cells by how far along its dataset each group is.
    fn add_lane(
        &mut self,
        target: TargetId,
        cells: Vec<CellId>,
        spec: &RunSpec,
        walks: &[Arc<Walk>],
    ) {
        let (grid, mut shards) = (&spec.grid, Vec::new());
        for &id in &cells {
            let cell = &spec.cells[id];
            let (walk, keys) = (Arc::clone(&walks[cell.position.dataset]), cell.keys(spec.scoring));
            let manifest = &walk.manifest;
            let groups = manifest.entries.chunk_by(|_, next| next.shared_blocks > 0);
            let size = if grid.no_prefix_order { 1 } else { MAX_SHARD_ITEMS };
            let (cell_start, mut entry) = (self.units.len(), 0);
            for group in groups.flat_map(|group| group.chunks(size)) {
                let rank = if grid.no_prefix_order && !grid.stopping.is_set() {
                    group[0].row
                } else {
                    entry
                };
                let start = self.units.next_idx();
                for item in group {
                    let unit = |(seed, value): (u32, &u64)| PlannedUnit {
                        key: keys[0].of_unit(item, *value),
                        cell: id,
                        entry,
                        seed,
                    };
                    self.units.extend((0..).zip(&*cell.seeds).map(unit));
                    entry += 1;
                }
                shards.push((
                    f64::from(rank) / manifest.entries.len() as f64,
                    start..self.units.next_idx(),
                ));
            }
            let (lane, units) = (self.lanes.len(), cell_start..self.units.len());
            self.cells[id] = CellUnits { lane, units, shards: Vec::new(), walk, keys };
        }
        shards.sort_by(|a, b| a.0.total_cmp(&b.0));
        let shards = IndexVec::from_iter(shards.iter().map(|(_, units)| units.clone()));
        for (shard, units) in shards.iter_enumerated() {
            self.cells[self.units[units.start].cell].shards.push(shard);
        }
        cells.iter().for_each(|cell| self.cells[*cell].shards.shrink_to_fit());
        self.lanes.push(Lane { target, cells, shards });
    }

    /// The same plan, with results kept under another scoring version.
    pub fn rescored(&self, scoring: u32) -> Result<Self, PlanError> {
        Self::new(RunSpec { scoring, ..self.spec.clone() }, &self.manifests)
    }

    /// The plan for a run that `earlier` was the plan of. If its rule drew whole clusters, it goes on
    /// doing so where that is sound, since another order would need other items bought.
    pub fn continuing(self, earlier: &Self) -> Self {
        let cells =
            earlier.spec.cells.iter_enumerated().filter(|_| earlier.spec.grid.stopping.is_set());
        let by_cluster = cells.filter(|(id, _)| earlier.walk(*id).is_sound_by_cluster());
        let names = BTreeSet::from_iter(by_cluster.map(|(_, cell)| &cell.dataset.name));
        if names.is_empty() {
            return self;
        }
        let mut spec = self.spec.clone();
        for dataset in spec.datasets.iter_mut().filter(|it| names.contains(&it.name)) {
            Arc::make_mut(dataset).sampling.grain = Grain::Clusters;
        }
        Self::new(spec, &self.manifests).unwrap_or(self)
    }

    /// See [`evalsweep_core::Grid::revise`].
    pub fn revised(self, revisions: &BTreeMap<String, String>) -> Self {
        if revisions.is_empty() {
            return self;
        }
        Self::new(self.spec.revised(revisions), &self.manifests).unwrap_or(self)
    }

    pub fn rule(&self) -> Rule {
        rule_of(&self.spec)
    }

    /// Whether two cells are of one dataset, with the same draws.
    pub fn are_rivals(&self, a: CellId, b: CellId) -> bool {
        let (first, second) = (self.walk(a), self.walk(b));
        self.spec.cells[a].dataset.name == self.spec.cells[b].dataset.name
            && (std::ptr::eq(first, second) || first.draws.sizes == second.draws.sizes)
    }

    /// In the order that the cell's units have.
    pub fn walk(&self, cell: CellId) -> &Walk {
        &self.cells[cell].walk
    }

    pub fn units_of(&self, cell: CellId) -> Range<UnitId> {
        let units = &self.cells[cell].units;
        units.start.into()..units.end.into()
    }

    pub fn model(&self, target: TargetId) -> &Model {
        &self.targets[target].model
    }

    pub fn cell(&self, unit: UnitId) -> &Cell {
        &self.spec.cells[self.units[unit].cell]
    }

    pub fn lane(&self, cell: CellId) -> LaneId {
        self.cells[cell].lane.into()
    }

    /// The cell's shards in its lane, in the order in which they start.
    pub fn shards_of(&self, cell: CellId) -> &[ShardId] {
        &self.cells[cell].shards
    }

    /// The cell's own model, with its settings.
    pub fn tested(&self, cell: CellId) -> TargetId {
        self.spec.cells[cell].position.model.into()
    }

    pub fn tested_by(&self, unit: UnitId) -> TargetId {
        self.tested(self.units[unit].cell)
    }

    pub fn helper(&self, role: &Role) -> Option<TargetId> {
        let first = self.spec.grid.models.len();
        self.spec
            .grid
            .helpers
            .keys()
            .position(|helper| helper == role)
            .map(|at| (first + at).into())
    }

    /// Whether a program has named the model, and not the grid.
    pub fn is_chosen(&self, target: TargetId) -> bool {
        target.index() >= self.spec.grid.models.len() + self.spec.grid.helpers.len()
    }

    /// A number that is equal for the items of one cluster.
    pub fn cluster(&self, unit: UnitId) -> u32 {
        let PlannedUnit { cell, entry, .. } = self.units[unit];
        self.walk(cell).manifest.clusters.get(entry as usize).copied().unwrap_or(entry)
    }

    pub fn entry(&self, unit: UnitId) -> &ManifestEntry {
        let PlannedUnit { cell, entry, .. } = self.units[unit];
        &self.walk(cell).manifest.entries[entry as usize]
    }

    /// See [`Manifest::histories`].
    pub fn shared_history(&self, unit: UnitId) -> Option<u32> {
        let PlannedUnit { cell, entry, .. } = self.units[unit];
        self.walk(cell).manifest.history(entry as usize)
    }

    pub fn seed(&self, unit: UnitId) -> u64 {
        self.cell(unit).seeds[self.units[unit].seed as usize]
    }

    pub fn cell_keys(&self) -> impl Iterator<Item = CellKey> {
        self.cells.iter().filter_map(|cell| cell.keys.first().copied())
    }

    /// The unit's keys under earlier scoring versions.
    pub fn earlier_keys(&self, unit: UnitId) -> impl Iterator<Item = Digest> {
        let keys = self.cells[self.units[unit].cell].keys.iter().skip(1);
        keys.map(move |key| key.of_unit(self.entry(unit), self.seed(unit)))
    }

    /// The model that a unit reaches under this role.
    pub fn target(&self, unit: UnitId, role: &Role) -> Option<TargetId> {
        match role {
            Role::Tested => Some(self.tested_by(unit)),
            helper => self.helper(helper),
        }
    }

    /// What two units of one shard have in common. The manifest is sorted, so that is the least
    /// that any two neighbours between them share.
    pub fn common_prefix(&self, earlier: UnitId, later: UnitId) -> Prefix {
        let with_previous = |unit| match self.entry(unit) {
            entry if self.units[unit].seed == 0 => {
                Prefix { bytes: entry.shared_bytes, blocks: entry.shared_blocks }
            }
            entry => Prefix { bytes: entry.history_bytes, blocks: entry.blocks },
        };
        each(&(earlier + 1..later + 1)).map(with_previous).min().unwrap_or_default()
    }

    /// The most text that the unit's prompt can hold.
    pub fn prompt_bytes(&self, unit: UnitId) -> u64 {
        let (entry, is_seen) = (self.entry(unit), self.cell(unit).history != HistoryUse::Unseen);
        u64::from(entry.record_bytes) + if is_seen { entry.history_bytes.into() } else { 0 }
    }

    /// Every unit, by cell, seed and row.
    pub fn in_output_order(&self) -> impl Iterator<Item = UnitId> {
        self.cells.iter().flat_map(|cell| {
            let mut units = Vec::from_iter(cell.units.clone().map(UnitId::new));
            units.sort_by_key(|unit| (self.units[*unit].seed, self.entry(*unit).row));
            units
        })
    }
}

/// Results of format 1 hold no score for a rule to read.
fn rule_of(spec: &RunSpec) -> Rule {
    if spec.scoring > 1 { spec.grid.stopping.rule() } else { Rule::default() }
}

/// Any gRPC client may have written the spec. Returns its number of units.
fn check(spec: &RunSpec, manifests: &[Arc<Manifest>]) -> Result<usize, PlanError> {
    let grid = &spec.grid;
    let items = |cell: &Cell| manifests[cell.position.dataset].entries.len() as u128;
    let units: u128 = spec.cells.iter().map(|cell| items(cell) * cell.seeds.len() as u128).sum();
    let positive = |limit: &evalsweep_core::Limit| {
        [limit.requests_per_minute, limit.tokens_per_minute, limit.concurrency.map(f64::from)]
            .into_iter()
            .flatten()
            .all(|value| value > 0.0)
    };
    let faults = [
        (
            units == 0 || spec.cells.iter().any(|cell| cell.seeds.is_empty()),
            "models, context modes, seeds or items are empty",
        ),
        (manifests.iter().any(|it| it.entries.is_empty()), "datasets have no items"),
        (grid.stopping.best == Some(0), "`best` must be above 0"),
        (grid.timeout_seconds <= 0.0, "`timeout_seconds` must be above 0"),
        (!grid.limits.iter().all(positive), "limits must be above 0"),
        (grid.helpers.contains_key(&Role::Tested), "helpers cannot have the role `model`"),
    ];
    match faults.into_iter().find(|(present, _)| *present) {
        Some((_, fault)) => Err(PlanError::Invalid(fault)),
        None if units > MAX_UNITS.into() => Err(PlanError::TooLarge(units)),
        None => Ok(units as usize),
    }
}
