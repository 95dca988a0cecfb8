//! A grid with every default filled in, and the units that it expands to.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{ContextMode, Digest, Hasher, ManifestEntry, Model, Role};

/// What to run, apart from the datasets. It holds no address, key, path or command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grid {
    pub models: Vec<Model>,
    pub context_modes: Vec<ContextMode>,
    pub seeds: Vec<u64>,
    /// The judge, summarizer and the like. Never [`Role::Tested`].
    pub helpers: BTreeMap<Role, Model>,
    pub retries: u32,
    pub timeout_seconds: f64,
    pub budget_usd: Option<f64>,
    pub limits: Vec<Limit>,
    /// Ignores shared prefixes, to measure what ordering by them saves.
    pub no_prefix_order: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limit {
    /// An endpoint's name or a model's id.
    pub scope: String,
    pub requests_per_minute: Option<f64>,
    pub tokens_per_minute: Option<f64>,
    pub concurrency: Option<u32>,
}

/// Where the client reads a dataset from. Paths never leave the client.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DatasetSource {
    pub name: String,
    /// A file, a folder, a zip or an `hf://` address.
    pub path: PathBuf,
    /// A task file, or the name of a built-in task. Unset, the task is recognised from the data.
    pub task: Option<PathBuf>,
    /// A template that replaces the task's prompt.
    pub prompt: Option<PathBuf>,
    /// The commit, tag or branch of an `hf://` dataset.
    pub revision: Option<String>,
    pub selection: Selection,
}

impl DatasetSource {
    pub fn is_remote(path: &Path) -> bool {
        path.to_string_lossy().starts_with("hf://")
    }

    /// The name of a dataset that was given none.
    pub fn usual_name(path: &Path) -> String {
        if Self::is_remote(path) {
            let address = path.to_string_lossy();
            return address.trim_end_matches('/').split('/').skip(3).collect::<Vec<_>>().join("-");
        }
        let name = match path.canonicalize() {
            // A dot in a folder's name starts no extension, and `.` has a name only once resolved.
            Ok(folder) if folder.is_dir() => {
                path.file_name().or(folder.file_name()).map(ToOwned::to_owned)
            }
            _ => path.file_stem().map(ToOwned::to_owned),
        };
        name.unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// Which rows of a dataset take part.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// The first so many.
    pub max_items: Option<u32>,
    /// A seeded choice of so many, among those. A larger number only adds items.
    pub sample: Option<u32>,
}

impl Selection {
    pub fn rows_read(&self) -> usize {
        self.max_items.map_or(usize::MAX, |most| most as usize)
    }
}

/// All that a worker needs to ask and score a dataset's items.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub kind: String,
    /// Templates, scorer and the like, in a shape that only the task knows.
    pub settings: serde_json::Value,
}

/// A dataset that has been read and cut into chunks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dataset {
    pub name: String,
    pub task: TaskSpec,
    /// The hash of its encoded [`crate::Manifest`].
    pub manifest: Digest,
    /// For each of the grid's context modes, the helpers that can decide a result.
    pub roles: Vec<Vec<Role>>,
}

/// What a client submits and a coordinator stores, as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSpec {
    pub grid: Grid,
    pub datasets: Vec<Dataset>,
    /// The client's own account of the run, which comes back with the results.
    pub notes: serde_json::Value,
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

/// Gives the units of one cell the keys that their results are stored under.
#[derive(Debug, Clone, Copy)]
pub struct UnitKeys(Digest);

impl UnitKeys {
    /// `mode` is an index into the grid's context modes.
    pub fn new(grid: &Grid, dataset: &Dataset, model: &Model, mode: usize) -> Self {
        let mut hasher = Hasher::new("cell");
        hasher.json(&dataset.task).digest(model.identity()).json(&grid.context_modes.get(mode));
        for role in dataset.roles.get(mode).into_iter().flatten() {
            if let Some(helper) = grid.helpers.get(role) {
                hasher.text(&role.to_string()).digest(helper.identity());
            }
        }
        Self(hasher.finish())
    }

    pub fn key(&self, entry: &ManifestEntry, seed: u64) -> Digest {
        let mut hasher = Hasher::new("unit");
        hasher.digest(self.0).digest(entry.item).number(entry.copy.into()).number(seed).finish()
    }
}
