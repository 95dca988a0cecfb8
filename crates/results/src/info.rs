//! What is known of a run besides its rows.

use serde::{Deserialize, Serialize};

/// The settings and plan of a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub name: String,
    /// The resolved grid, shown as it is. For merged runs, a list of their grids.
    pub grid: serde_json::Value,
    pub datasets: Vec<DatasetInfo>,
    pub models: Vec<ModelInfo>,
    pub planned: Vec<PlannedCell>,
    pub spending: Vec<Spending>,
}

impl RunInfo {
    pub fn dataset(&self, name: &str) -> Option<&DatasetInfo> {
        self.datasets.iter().find(|dataset| dataset.name == name)
    }

    pub fn model(&self, name: &str) -> Option<&ModelInfo> {
        self.models.iter().find(|model| model.name == name)
    }

    pub fn is_baseline(&self, model: &str) -> bool {
        self.model(model).is_some_and(|model| model.baseline)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DatasetInfo {
    pub name: String,
    pub title: String,
    /// A hash of the content.
    pub hash: String,
    /// A hash of the task, prompt and judge.
    pub settings: String,
    /// The score of guessing.
    pub chance: Option<f64>,
    pub view: View,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelInfo {
    pub name: String,
    pub id: String,
    /// A hash of all that decides the model's replies.
    pub settings: String,
    pub baseline: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlannedCell {
    pub dataset: String,
    pub model: String,
    pub context_mode: String,
    /// Items times seeds.
    pub planned: u64,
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
    /// What prompt caching saved.
    pub saved_usd: Option<f64>,
}

impl Spending {
    /// The role of the models being measured, whose use the rows hold too.
    pub const TESTED: &str = "model";
}

/// What a task wants shown besides the score.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    /// Tags by which the terminal summary breaks the score down.
    pub tags: Vec<String>,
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
