//! A grid with every default filled in, and its datasets.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use evalsweep_stats::stopping::{Rule, Sampling};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ContextMode, Digest, Labels, Model, Role};

/// Other evaluation tools whose tasks are datasets. Each is the name of an endpoint too.
pub const HARNESSES: [&str; 3] = ["lm-eval", "inspect", "evalscope"];

/// The kind of task of a dataset that is a program.
pub const PROGRAM_TASK: &str = "program";

/// What to run, apart from the datasets. It holds no address, key, path or command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grid {
    pub models: Vec<Model>,
    pub context_modes: Vec<ContextMode>,
    pub seeds: Vec<u64>,
    /// By name, the datasets that have seeds of their own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub dataset_seeds: BTreeMap<String, Vec<u64>>,
    /// The judge, summarizer and the like. Never [`Role::Tested`].
    pub helpers: BTreeMap<Role, Model>,
    /// The grid says `judge = "none"`, so a task that usually has one may score by equality.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub wants_no_judge: bool,
    pub retries: u32,
    pub timeout_seconds: f64,
    pub budget_usd: Option<f64>,
    pub limits: Vec<Limit>,
    /// Ignores shared prefixes, to measure what ordering by them saves.
    pub no_prefix_order: bool,
    pub stopping: Stopping,
    /// What tables and figures call modes and datasets.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub display_names: BTreeMap<String, String>,
}

/// When a cell has run enough. Precision and margin are in points.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stopping {
    /// Stop each cell once the full run's score is known to within this many points, at 95%
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 100))]
    pub precision: Option<f64>,
    /// Race each dataset's cells, and stop once the best N are known
    #[schemars(range(min = 1))]
    pub best: Option<u32>,
    /// In a race, a lead of fewer points than this does not matter [default: 2]
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 100))]
    pub margin: Option<f64>,
}

impl Stopping {
    pub fn is_set(self) -> bool {
        self.precision.is_some() || self.best.is_some()
    }

    pub fn rule(self) -> Rule {
        Rule {
            precision: self.precision.map(|points| points / 100.0),
            best: self.best,
            margin: self.margin.unwrap_or(2.0) / 100.0,
        }
    }
}

impl Grid {
    pub fn seeds_for(&self, dataset: &str) -> &[u64] {
        self.dataset_seeds.get(dataset).unwrap_or(&self.seeds)
    }

    /// The grid's own entry for a model that a program has named, for its price and quirks.
    pub fn model_with_id(&self, id: &str) -> Option<&Model> {
        let listed = || self.models.iter().chain(self.helpers.values());
        listed().flat_map(|it| it.gateway.models.values()).chain(listed()).find(|it| it.id == id)
    }

    /// Gives each model without a revision the one that `revisions` has for its id.
    pub fn revise(&mut self, revisions: &BTreeMap<String, String>) {
        for model in self.models.iter_mut().chain(self.helpers.values_mut()) {
            let revision = &mut model.settings.revision;
            *revision = revision.take().or(revisions.get(&model.id).cloned());
        }
    }

    /// The time allowed for one attempt at a call.
    pub fn timeout_for(&self, model: &Model) -> f64 {
        model.timeout_seconds.unwrap_or(self.timeout_seconds)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    /// An endpoint's name, or one model's id
    pub scope: String,
    /// The most requests in a minute. They are spread evenly over it
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub requests_per_minute: Option<f64>,
    /// The most tokens in a minute. They are spread evenly over it
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub tokens_per_minute: Option<f64>,
    /// The most calls in flight at once
    #[schemars(range(min = 1))]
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
    /// Replaces the task file's number of worked examples.
    pub shots: Option<u32>,
    /// The swept values among those two. A grid lists a dataset once for each combination.
    pub sweep: Labels,
    /// For a dataset that is a program.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub args: serde_json::Map<String, serde_json::Value>,
    /// The file into which such a dataset's items have been listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listing: Option<PathBuf>,
    /// The commit, tag or branch of an `hf://` dataset.
    pub revision: Option<String>,
    pub selection: Selection,
}

impl DatasetSource {
    pub fn is_remote(path: &Path) -> bool {
        path.to_string_lossy().starts_with("hf://")
    }

    /// The program that a dataset is, if it is written as `via:ENDPOINT/NAME` or `HARNESS://TASK`.
    pub fn program(path: &Path) -> Option<Role> {
        match Self::harness_task(path) {
            Some((harness, task)) => Some(Role::Program(format!("{harness}/{task}"))),
            None => Role::of_program(path.to_str()?),
        }
    }

    pub fn harness_task(path: &Path) -> Option<(&str, &str)> {
        path.to_str()?
            .split_once("://")
            .filter(|(harness, task)| HARNESSES.contains(harness) && !task.is_empty())
    }

    /// Whether it stands for several files.
    pub fn is_pattern(path: &Path) -> bool {
        path.to_string_lossy().contains('*') && !path.exists()
    }

    /// The folder that a pattern starts from.
    pub fn before_pattern(path: &Path) -> &Path {
        path.ancestors().find(|it| !Self::is_pattern(it)).unwrap_or(path)
    }

    /// The name of a dataset that was given none.
    pub fn usual_name(path: &Path) -> String {
        if let Some(Role::Program(id)) = Self::program(path) {
            return id
                .rsplit(['/', '@'])
                .next()
                .unwrap_or(&id)
                .trim_end_matches(".yaml")
                .trim_end_matches(".py")
                .to_owned();
        }
        if Self::is_pattern(path) {
            let folder = Self::before_pattern(path);
            return Self::usual_name(if folder == Path::new("") { Path::new(".") } else { folder });
        }
        if Self::is_remote(path) {
            let address = path.to_string_lossy();
            return address.trim_end_matches('/').split('/').skip(3).collect::<Vec<_>>().join("-");
        }
        let name = match path.canonicalize() {
            // A dot in a folder's name starts no extension, and `.` has a name only once resolved.
            Ok(folder) if folder.is_dir() => {
                path.file_name().or(folder.file_name()).map(ToOwned::to_owned)
            }
            _ => crate::text::unzipped(path).file_stem().map(ToOwned::to_owned),
        };
        name.unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// Which rows of a dataset take part.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    /// Use the first N rows
    #[schemars(range(min = 1), extend("x-aliases" = ["max-examples"]))]
    pub max_items: Option<u32>,
    /// Use a seeded choice of N among those rows; a larger N only adds rows
    #[schemars(range(min = 1))]
    pub sample: Option<u32>,
    /// Use a seeded choice of N whole clusters among those rows; a larger N only adds
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_clusters: Option<u32>,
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
    /// See [`DatasetSource::sweep`].
    pub sweep: Labels,
    /// The hash of its encoded [`crate::Manifest`].
    pub manifest: Digest,
    pub title: String,
    /// What summaries and figures should show, in the shape that `evalsweep-results` reads.
    pub view: serde_json::Value,
    /// The score of guessing, where every item is a choice.
    pub chance: Option<f64>,
    /// The commit of an `hf://` dataset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// A hash of the rows that were read.
    pub content: Digest,
    pub selection: Selection,
    /// The number of rows selected.
    pub items: u64,
    /// How a rule for stopping early samples those. Up to format 3, it took whole clusters.
    pub sampling: Sampling,
    /// No two items ask the same, so a prompt without its history still names one.
    pub distinct_questions: bool,
}

impl Dataset {
    /// The tag whose values count alike in its score, if that is no plain mean.
    pub fn mean_over(&self) -> Option<&str> {
        self.view["mean_over"].as_str()
    }
}
