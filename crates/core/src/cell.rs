//! A cell: all that decides a set of results, resolved once.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    ContextMode, Dataset, Digest, Hasher, Labels, ManifestEntry, Model, Role, labelled, migrations,
};

/// Raised whenever the same replies would give another result. Stored runs then replay, with no call.
pub const SCORING_VERSION: u32 = 4;

index_vec::define_index_type! {
    /// A cell's place in its run's spec.
    pub struct CellId = u32;
}

#[derive(Debug, Clone, PartialEq)]
pub struct Cell {
    pub dataset: Arc<Dataset>,
    pub model: Arc<Model>,
    pub mode: ContextMode,
    /// `mode` as text.
    pub(crate) mode_name: String,
    /// Its swept values and its model's labels.
    pub sweep: Labels,
    /// Each item is run once under each: the dataset's own seeds, or else the grid's.
    pub seeds: Arc<[u64]>,
    /// Only those that its units may call.
    pub helpers: Arc<BTreeMap<Role, Model>>,
    pub history: HistoryUse,
    pub position: Position,
}

/// What tells a cell from all others: in a spec, in a status, in result rows and in summaries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CellName<'a> {
    pub dataset: &'a str,
    pub model: &'a str,
    pub context_mode: &'a str,
    pub sweep: &'a Labels,
}

impl fmt::Display for CellName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}, {}", self.dataset, labelled(self.model, self.sweep), self.context_mode)
    }
}

/// Indexes into a spec's lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Position {
    pub dataset: usize,
    pub model: usize,
    pub mode: usize,
}

/// What a context mode needs on one dataset, and how its prompts use the history.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ModeFit {
    /// The helpers that can decide a result.
    pub helpers: Vec<Role>,
    pub history: HistoryUse,
    /// The dataset has no such mode, so it makes no cell.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_absent: bool,
}

/// How a cell's prompts hold an item's history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryUse {
    #[default]
    Unseen,
    /// The prompt holds the history in a form that items cannot be relied on to share, such as a
    /// summary.
    Unshared,
    /// Whole, after something that is particular to the item but the same under every seed.
    SharedBySeeds,
    /// Whole and first, so that items which share a start share that of their prompts.
    Prefix,
}

impl HistoryUse {
    pub fn is_cacheable(self) -> bool {
        matches!(self, Self::SharedBySeeds | Self::Prefix)
    }
}

impl Cell {
    pub fn name(&self) -> CellName<'_> {
        CellName {
            dataset: &self.dataset.name,
            model: &self.model.name,
            context_mode: &self.mode_name,
            sweep: &self.sweep,
        }
    }

    /// Whether a user's program calls the tested model, and not we.
    pub fn is_driven_by_program(&self) -> bool {
        self.mode.is_own_agent() || self.dataset.task.kind == crate::PROGRAM_TASK
    }

    pub fn units(&self) -> u64 {
        self.dataset.items.saturating_mul(self.seeds.len() as u64)
    }

    /// A hash of each thing that decides the cell's results, besides the mode and the scoring
    /// version. Merging uses them to say what two runs differ in.
    pub fn ingredients(&self) -> BTreeMap<String, Digest> {
        let helper = |role| self.helpers.get(&role);
        let judge = helper(Role::Judge).map(Model::identity);
        // A summarizer's window decides where a history is cut.
        let summarizer = helper(Role::Summarizer).map(|model| {
            (model.identity(), model.window.map(|window| (window, model.max_tokens())))
        });
        let embedder = helper(Role::Embedder).map(Model::identity);
        let others = self
            .helpers
            .iter()
            .filter(|(role, _)| matches!(role, Role::Other(_) | Role::Program(_)));
        let model = if self.is_driven_by_program() {
            self.model.for_programs().identity()
        } else {
            self.model.identity()
        };
        let retried = self
            .model
            .retry_truncated
            .map(|cap| Hasher::new("retried").digest(model).number(cap.into()).finish());
        let ingredients = [
            ("model", retried.unwrap_or(model)),
            ("task", Hasher::new("task").json(&(&self.dataset.task, judge)).finish()),
            ("summarizer", Hasher::new("summarizer").json(&summarizer).finish()),
            ("embedder", Hasher::new("embedder").json(&embedder).finish()),
        ];
        let named = ingredients.into_iter().map(|(name, hash)| (name.to_owned(), hash));
        named.chain(others.map(|(role, model)| (role.to_string(), model.identity()))).collect()
    }

    /// Its key under a scoring version and under each one before, newest first.
    pub fn keys(&self, scoring: u32) -> Vec<CellKey> {
        let ingredients = self.ingredients();
        let key = |version: u32| match version {
            1 => migrations::cell_key_of_scoring_1(self),
            _ => Hasher::new("cell")
                .number(version.into())
                .json(&(&self.mode, &ingredients))
                .finish(),
        };
        (1..=scoring).rev().map(key).map(CellKey).collect()
    }

    pub fn unit(&self, seed: u64, copy: u32) -> Unit<'_> {
        let Self { model, mode, helpers, .. } = self;
        Unit { model, mode, helpers, seed, copy, first_attempt: 0 }
    }
}

/// A hash of all that decides a cell's results, apart from its items and seeds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CellKey(Digest);

impl CellKey {
    /// Names a unit by what its row holds: see [`ManifestEntry::content`].
    pub fn of_content(self, content: u64, seed: u64) -> Digest {
        Hasher::new("row").digest(self.0).number(content).number(seed).finish()
    }

    /// What a unit's result is stored under.
    pub fn of_unit(self, entry: &ManifestEntry, seed: u64) -> Digest {
        let mut hasher = Hasher::new("unit");
        hasher.digest(self.0).digest(entry.item).number(entry.copy.into()).number(seed).finish()
    }
}

/// Everything but the item that a unit's program is given.
#[derive(Debug, Clone, Copy)]
pub struct Unit<'a> {
    pub model: &'a Model,
    pub mode: &'a ContextMode,
    pub helpers: &'a BTreeMap<Role, Model>,
    pub seed: u64,
    /// See [`ManifestEntry::copy`].
    pub copy: u32,
    /// Where attempt numbers start for a helper whose replies were unusable on an earlier run.
    pub first_attempt: u32,
}

impl Unit<'_> {
    /// The [`crate::Request::sample`] of calls to the tested model.
    pub fn sample(&self) -> u64 {
        Hasher::new("sample").number(self.seed).number(self.copy.into()).finish().number()
    }

    pub fn model_for(&self, role: &Role) -> Option<&Model> {
        match role {
            Role::Tested => Some(self.model),
            helper => self.helpers.get(helper),
        }
    }
}
