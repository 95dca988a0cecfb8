//! What is known of a run besides its rows.

use std::collections::BTreeMap;

use evalsweep_core::{Cell, Hasher, Label, Labels, Role, RunSpec};
use serde::{Deserialize, Serialize};

use crate::CellName;

/// The entry of [`PlannedCell::decided_by`] that holds the scoring version.
pub(crate) const SCORING: &str = "scoring";

/// The settings and plan of a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub name: String,
    /// The release that wrote the results. For merged runs, each of theirs.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub evalsweep_version: String,
    /// By a model's name: the code, weights or snapshot that answered, where that is known.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub identities: BTreeMap<String, String>,
    /// The resolved grid, shown as it is. For merged runs, a list of their grids.
    pub grid: serde_json::Value,
    /// What tables and figures call modes and datasets. Result files keep their own names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub display_names: BTreeMap<String, String>,
    pub datasets: Vec<DatasetInfo>,
    pub models: Vec<ModelInfo>,
    pub planned: Vec<PlannedCell>,
    pub spending: Vec<Spending>,
    /// The budget, if it kept units from running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_by_budget_usd: Option<f64>,
    /// The rest is on its way, so its absence is nothing to warn of.
    #[serde(skip)]
    pub is_under_way: bool,
}

impl RunInfo {
    pub fn dataset(&self, name: &str) -> Option<&DatasetInfo> {
        self.datasets.iter().find(|dataset| dataset.name == name)
    }

    /// The name to print for a mode or a dataset.
    pub fn printed<'a>(&'a self, name: &'a str) -> &'a str {
        self.display_names.get(name).map_or(name, String::as_str)
    }

    pub(crate) fn mean_over(&self, dataset: &str) -> Option<&str> {
        self.dataset(dataset)?.view.mean_over.as_deref()
    }

    pub fn model(&self, name: &str) -> Option<&ModelInfo> {
        self.models.iter().find(|model| model.name == name)
    }

    /// The looks that a test of these cells must allow for, since a race chose when they stopped.
    pub fn looks(&self, cells: [CellName; 2]) -> u32 {
        let planned = self.planned.iter().filter(|it| cells.contains(&it.name()));
        planned.filter_map(|it| Some(it.ruling?.looks)).fold(1, u32::max)
    }

    /// Whether it is a label of models, and so no swept setting.
    pub fn is_label(&self, axis: &str) -> bool {
        self.models.iter().any(|model| model.labels.contains_key(axis))
    }

    pub fn is_baseline(&self, model: &str) -> bool {
        self.model(model).is_some_and(|model| model.baseline)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DatasetInfo {
    pub name: String,
    /// The kind of its task.
    pub task: String,
    pub title: String,
    /// A hash of the content.
    pub hash: String,
    /// The commit of an `hf://` dataset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// A hash of the task, prompt and judge. Empty where one of them is swept.
    pub settings: String,
    /// The score of guessing.
    pub chance: Option<f64>,
    pub view: TaskDisplay,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelInfo {
    pub name: String,
    pub id: String,
    /// A hash of all that decides the model's replies. Empty where any of that is swept, or
    /// set by a dataset.
    pub settings: String,
    pub labels: Labels,
    pub baseline: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlannedCell {
    pub dataset: String,
    pub model: String,
    pub context_mode: String,
    pub sweep: Labels,
    /// Items times seeds.
    pub planned: u64,
    /// The parts of the cell's key, by what each covers. One that is absent is unknown.
    pub decided_by: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ruling: Option<StopRuling>,
}

/// What a rule for stopping early made of a cell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct StopRuling {
    pub stopped: Option<crate::Stop>,
    pub best: Option<bool>,
    pub skipped: u64,
    /// Those that its interval must allow for.
    pub looks: u32,
    /// The interval that it was stopped on. The rows alone do not tell how they were drawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_ci: Option<(f64, f64)>,
}

impl PlannedCell {
    pub fn new(cell: &Cell, spec: &RunSpec) -> Self {
        let (mut hashes, settings) = (cell.ingredients(), cell.model.settings.keys());
        // A baseline stands beside every variant of a swept dataset.
        hashes.retain(|what, _| {
            what != "task" || !cell.model.is_built_in() || cell.dataset.sweep.is_empty()
        });
        for (setting, name) in
            cell.model.sweep.iter().filter(|(_, it)| matches!(it, Label::Text(_)))
        {
            hashes.insert(
                format!("{setting}={name}"),
                Hasher::new("value").json(&settings.get(setting)).finish(),
            );
        }
        let hashes = hashes.into_iter().map(|(what, hash)| (what, hash.to_string()));
        Self {
            dataset: cell.dataset.name.clone(),
            model: cell.model.name.clone(),
            context_mode: cell.mode.to_string(),
            sweep: cell.sweep.clone(),
            planned: cell.units(),
            ruling: None,
            decided_by: hashes.chain([(SCORING.to_owned(), spec.scoring.to_string())]).collect(),
        }
    }

    pub fn name(&self) -> CellName<'_> {
        let Self { dataset, model, context_mode, sweep, .. } = self;
        CellName { dataset, model, context_mode, sweep }
    }
}

/// What one model used in one role.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spending {
    /// [`Spending::TESTED`], `judge` or `summarizer`.
    pub role: String,
    pub model: String,
    pub calls: u64,
    /// Includes the cached tokens.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
    /// The cost with no cache, tier or batch.
    pub list_cost_usd: Option<f64>,
    /// What prompt caching saved.
    pub saved_usd: Option<f64>,
    /// Its replies count no cached tokens, so `cached_tokens` says nothing.
    pub cache_unreported: bool,
    /// Then, the share of hits by its server's own counters.
    pub server_cache_share: Option<f64>,
}

impl Spending {
    /// In place of a role, for calls that another run paid for.
    pub const REUSED: &str = "reused";
    /// The role of the models being measured, whose use the rows hold too.
    pub const TESTED: &str = "model";

    /// Whether it counts calls to a model, or anything else that may cost money. The ledger also
    /// counts the lines that a user's program is sent.
    pub fn is_worth_listing(&self) -> bool {
        let is_free_program = Role::is_program_itself(&self.role, &self.model)
            && self.cost_usd == Some(0.0)
            && self.input_tokens == 0;
        self.calls > 0 && !is_free_program
    }
}

/// What a task wants shown besides the score.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskDisplay {
    /// Tags by which the terminal summary breaks the score down.
    pub tags: Vec<String>,
    /// The score is the mean of this tag's means.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_over: Option<String>,
    pub contrast: Option<Contrast>,
    pub rates: Vec<Rate>,
    /// Metrics shown beside the score.
    pub stages: Vec<String>,
    /// Metrics of 0 or 1 that the report counts.
    pub failure_modes: Vec<String>,
    /// Whether answers are letters of options.
    pub choices: bool,
    /// A caveat on scores that no judge gave.
    pub note: Option<String>,
}

/// Two values of a tag whose scores are set against each other.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Contrast {
    pub tag: String,
    pub first: String,
    pub second: String,
}

/// A metric of 0 or 1, present only on the rows where it is defined.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rate {
    pub metric: String,
    pub title: String,
    /// The rate to expect by chance.
    pub null: Option<f64>,
}
