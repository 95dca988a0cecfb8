//! The grid file as it is written. A key is declared here once, or in [`Settings`] if it decides a
//! model's replies: its checks, flag, variable and JSON Schema follow from that, in `schema`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::Deserialize;

use serde_json::{Map, Value};

use evalsweep_core::{DatasetSource, Labels, Limit, Price, Selection, Settings, Stopping, Tier};

/// Models, context modes, datasets and seeds. Flags may supply any key that is left out.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(title = "evalsweep grid")]
pub struct Document {
    /// The run's name [default: a random one, kept in the output folder]
    pub name: Option<String>,
    /// The tested models, each as endpoint/model; a flag may also name the grid file's entries
    #[schemars(extend("x-aliases" = ["model"]))]
    pub models: Vec<ModelEntry>,
    /// none, raw, raw:N, raw:32k, summary, summary:N, summary:32k, retrieve:K, react, reflexion, rewoo, via:ENDPOINT/NAME, agent:ENDPOINT/NAME [default: raw]
    #[schemars(extend("x-aliases" = ["context-mode", "context_mode", "context_modes", "agent"]))]
    pub context_modes: Option<Vec<String>>,
    /// Files, folders, zips, hf://OWNER/NAME/CONFIG, lm-eval://TASK, inspect://TASK, evalscope://TASK, or via:ENDPOINT/NAME for a program
    #[schemars(extend("x-aliases" = ["dataset", "data_dir"]))]
    pub datasets: Vec<DatasetEntry>,
    /// Each seed is a separate sample [default: 0]
    #[schemars(extend("x-aliases" = ["random-seed"]))]
    pub seeds: Option<Vec<u64>>,
    /// The model that writes summaries
    pub summarizer: Option<ModelEntry>,
    /// The model that grades free-text answers
    pub judge: Option<ModelEntry>,
    /// The model that embeds passages for retrieval
    pub embedder: Option<ModelEntry>,
    /// Programs that are modes, scorers or datasets, to give them settings of their own
    pub programs: Vec<ModelEntry>,
    #[serde(flatten)]
    pub selection: Selection,
    #[serde(flatten)]
    pub stopping: Stopping,
    /// Those marked `x-grid`, for tested models that set none of their own.
    #[serde(flatten)]
    #[schemars(skip)]
    pub settings: Settings,
    /// Ask once more, under this cap, for a reply that max_tokens cut off; 0 is never [default: 32768 or more, where max_tokens is unset]
    pub retry_truncated: Option<u32>,
    /// Use providers' half-price batch APIs
    pub batch: Option<bool>,
    /// flex costs half and may wait for minutes; priority costs about double. For the models that have it
    pub tier: Option<Tier>,
    /// Run items that share a history together, so that a prompt cache serves them [default: true]
    pub prefix_order: Option<bool>,
    /// Retries of each call [default: 6]
    pub retries: Option<u32>,
    /// The time allowed for each attempt [default: 600, and 1800 on the flex tier]
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 86_400))]
    pub timeout_seconds: Option<f64>,
    /// The most that the run may spend, across resumes
    #[schemars(range(min = 0))]
    pub budget_usd: Option<f64>,
    /// Settings to cross with the models, modes and datasets, each with a list or a table of values
    pub sweep: Map<String, Value>,
    /// What tables and figures call a context mode or a dataset
    pub display_names: BTreeMap<String, String>,
    /// The folder that paths are relative to.
    #[serde(skip)]
    pub folder: PathBuf,
    /// Limits for the whole fleet
    pub limits: Vec<Limit>,
    /// Models of the file that a flag left out. A limit may still name them.
    #[serde(skip)]
    pub left_out: Vec<ModelEntry>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[schemars(extend("x-short" = "id"))]
pub struct ModelEntry {
    /// endpoint/model, as in openai/gpt-5.4
    #[schemars(length(min = 1))]
    pub id: String,
    /// What results call it [default: the id]
    #[schemars(length(min = 1))]
    pub name: Option<String>,
    #[serde(flatten)]
    pub settings: Settings,
    /// Facts about it, such as a checkpoint's step, which become columns of the results
    #[serde(default)]
    pub labels: Labels,
    /// Ask once more, under this cap, for a reply that max_tokens cut off; 0 is never
    pub retry_truncated: Option<u32>,
    /// The longest prompt, in tokens
    #[schemars(range(min = 1))]
    pub window: Option<u32>,
    pub price: Option<Price>,
    /// Use the provider's half-price batch API
    pub batch: Option<bool>,
    /// Accept replies from other weights or another snapshot than those that first answered
    pub any_weights: Option<bool>,
    /// The provider's tier for its live calls
    pub tier: Option<Tier>,
    #[serde(default)]
    pub quirks: QuirksEntry,
    /// For a program: the models to call in place of names that are fixed in its code
    #[serde(default)]
    pub models: BTreeMap<String, SwapEntry>,
    /// For a program: patterns of text in its calls, such as today's date, that is no reason to buy them again
    #[serde(default)]
    pub volatile: Vec<String>,
    /// For a program: the most calls for one line [default: 100000 for a memory system, otherwise 1000]
    #[schemars(range(min = 1))]
    pub max_calls: Option<u32>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[schemars(extend("x-short" = "id"))]
pub struct SwapEntry {
    /// endpoint/model, as in openai/gpt-5.4
    #[schemars(length(min = 1))]
    pub id: String,
    #[serde(flatten)]
    pub settings: Settings,
    pub price: Option<Price>,
    /// Accept replies of other weights or another snapshot
    pub any_weights: Option<bool>,
}

/// Replaces what the catalogue says of how the model departs from its provider's usual requests
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct QuirksEntry {
    /// Fields to leave out of requests
    #[schemars(extend("items" = {"type": "string", "enum": ["temperature", "top_p", "stop", "seed", "schema"]}))]
    pub refuses: Option<Vec<String>>,
    /// The model needs OpenAI's Responses API
    pub responses_api: Option<bool>,
    /// The model takes no thinking budget
    pub adaptive_thinking: Option<bool>,
    /// The model caches only what is marked
    pub explicit_cache: Option<bool>,
    /// The model takes a thinking budget, though its provider's newer models do not
    pub thinking_budget: Option<bool>,
    /// The model takes temperature or top_p, but not both
    pub one_sampler: Option<bool>,
    /// The values of reasoning_effort that the model does not take
    pub refused_efforts: Option<Vec<String>>,
    /// The provider's name for the model that this deployment or profile stands for
    #[schemars(length(min = 1))]
    pub base_model: Option<String>,
    /// Phrases by which its server says that a prompt is too long
    #[serde(default)]
    #[schemars(inner(length(min = 1)))]
    pub too_long_errors: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[schemars(extend("x-short" = "path"))]
pub struct DatasetEntry {
    /// A file, a folder, a zip, hf://OWNER/NAME/CONFIG, lm-eval://TASK, inspect://TASK, evalscope://TASK, or via:ENDPOINT/NAME for a program
    #[schemars(length(min = 1))]
    pub path: PathBuf,
    /// What results call it [default: the file's stem]
    #[schemars(length(min = 1))]
    pub name: Option<String>,
    /// A task file, or a built-in task's name
    pub task: Option<PathBuf>,
    /// A template file that replaces the task's prompt
    pub prompt: Option<PathBuf>,
    /// How many of the task file's worked examples to show
    pub shots: Option<u32>,
    /// The commit, tag or branch of an hf:// dataset
    pub revision: Option<String>,
    /// A harness's own options for the task, or what a program is told
    #[serde(default)]
    pub args: Map<String, Value>,
    /// Replace the grid's seeds for this dataset
    pub seeds: Option<Vec<u64>>,
    #[serde(flatten)]
    pub sampling: Sampling,
    #[serde(flatten)]
    pub selection: Selection,
}

/// The settings of tested models that a dataset may have in place of the grid's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Sampling {
    /// Replaces the grid's temperature for this dataset; a model's own still wins
    #[schemars(range(min = 0))]
    pub temperature: Option<f64>,
    /// Replaces the grid's top_p for this dataset; a model's own still wins
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 1))]
    pub top_p: Option<f64>,
    /// Replaces the grid's max_tokens for this dataset; a model's own still wins
    #[schemars(range(min = 1))]
    pub max_tokens: Option<u32>,
}

impl Sampling {
    pub fn settings(self) -> Settings {
        let Self { temperature, top_p, max_tokens } = self;
        Settings { temperature, top_p, max_tokens, ..Settings::default() }
    }
}

impl ModelEntry {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id).trim()
    }
}

impl DatasetEntry {
    pub fn name(&self) -> String {
        let own = self.name.as_ref().map(|name| name.trim().to_owned());
        own.unwrap_or_else(|| DatasetSource::usual_name(&self.path))
    }

    /// Whether a sweep of this setting makes variants of the dataset.
    pub fn is_swept_by(&self, setting: &str) -> bool {
        DatasetSource::program(&self.path).is_none()
            && ((setting == "prompt" && self.prompt.is_none())
                || (setting == "shots" && self.shots.is_none()))
    }

    fn is_file(&self) -> bool {
        !DatasetSource::is_remote(&self.path) && DatasetSource::program(&self.path).is_none()
    }

    pub fn may_exist(&self) -> bool {
        !self.is_file() || self.path.exists() || DatasetSource::is_pattern(&self.path)
    }

    pub fn relative_to(&mut self, folder: &Path) {
        if self.is_file() {
            self.path = folder.join(&self.path);
        } else if let Some((harness, task)) = DatasetSource::harness_task(&self.path)
            && folder.join(task.split('@').next().unwrap_or(task)).is_file()
        {
            self.path = format!("{harness}://{}", folder.join(task).display()).into();
        }
        self.prompt = self.prompt.take().map(|prompt| folder.join(prompt));
        // Without an extension, it is the name of a built-in task.
        self.task = self.task.take().map(|task| match task.extension() {
            Some(_) => folder.join(task),
            None => task,
        });
    }
}
