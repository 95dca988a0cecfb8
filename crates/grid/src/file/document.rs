//! The grid file as it is written.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{BadKey, GridError};
use crate::{DatasetSource, Limit, Price, settings, text};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Document {
    pub name: Option<String>,
    pub models: Vec<ModelEntry>,
    pub context_modes: Option<Vec<String>>,
    pub datasets: Vec<DatasetEntry>,
    pub seeds: Option<Vec<u64>>,
    pub summarizer: Option<ModelEntry>,
    pub judge: Option<ModelEntry>,
    pub embedder: Option<ModelEntry>,
    pub max_items: Option<u32>,
    pub sample: Option<u32>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_tokens: Option<u32>,
    pub batch: Option<bool>,
    pub prefix_order: Option<bool>,
    pub retries: Option<u32>,
    pub timeout_seconds: Option<f64>,
    pub budget_usd: Option<f64>,
    pub limits: Vec<Limit>,
    /// Models of the file that a flag left out. A limit may still name them.
    #[serde(skip)]
    pub left_out: Vec<ModelEntry>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelEntry {
    pub id: String,
    pub name: Option<String>,
    pub revision: Option<String>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_tokens: Option<u32>,
    pub reasoning_effort: Option<String>,
    pub thinking_budget: Option<i64>,
    pub system: Option<String>,
    pub stop: Vec<String>,
    pub extra: Map<String, Value>,
    pub window: Option<u32>,
    pub price: Option<Price>,
    pub batch: Option<bool>,
    pub quirks: QuirksEntry,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QuirksEntry {
    pub refuses: Option<Vec<String>>,
    pub responses_api: Option<bool>,
    pub adaptive_thinking: Option<bool>,
    pub explicit_cache: Option<bool>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DatasetEntry {
    pub path: PathBuf,
    pub name: Option<String>,
    pub task: Option<PathBuf>,
    pub prompt: Option<PathBuf>,
    pub revision: Option<String>,
    pub max_items: Option<u32>,
    pub sample: Option<u32>,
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

    pub fn may_exist(&self) -> bool {
        DatasetSource::is_remote(&self.path) || self.path.exists()
    }

    fn relative_to(&mut self, folder: &Path) {
        if !DatasetSource::is_remote(&self.path) && !self.path.as_os_str().is_empty() {
            self.path = folder.join(&self.path);
        }
        self.prompt = self.prompt.take().map(|prompt| folder.join(prompt));
        // Without an extension, it is the name of a built-in task.
        self.task = self.task.take().map(|task| match task.extension() {
            Some(_) => folder.join(task),
            None => task,
        });
    }
}

impl Document {
    pub fn read(path: &Path) -> Result<Self, GridError> {
        let mut value = settings::read(path)
            .map_err(|cause| GridError::File { path: path.to_owned(), cause })?;
        expand_short_forms(&mut value);
        let mut document: Self = settings::typed(value)
            .map_err(|error| explain(&error).found_in(path.display().to_string()))?;
        for dataset in &mut document.datasets {
            dataset.relative_to(path.parent().unwrap_or(Path::new("")));
        }
        Ok(document)
    }
}

/// Lets one value stand for a list of one, and a string for a table with one key.
fn expand_short_forms(document: &mut Value) {
    let Some(table) = document.as_object_mut() else { return };
    table.retain(|key, value| !value.is_null() && key != "$schema");
    for (key, value) in table {
        match key.as_str() {
            "models" => as_list(value).for_each(expand_model),
            "summarizer" | "judge" | "embedder" => expand_model(value),
            "datasets" => as_list(value).for_each(|dataset| as_table(dataset, "path")),
            "context_modes" | "seeds" | "limits" => drop(as_list(value)),
            _ => {}
        }
    }
}

pub fn expand_model(model: &mut Value) {
    as_table(model, "id");
    if let Some(stop) = model.get_mut("stop") {
        drop(as_list(stop));
    }
}

pub fn as_list(value: &mut Value) -> impl Iterator<Item = &mut Value> {
    if !value.is_array() {
        *value = json!([value.take()]);
    }
    value.as_array_mut().into_iter().flatten()
}

fn as_table(value: &mut Value, key: &str) {
    if value.is_string() {
        *value = json!({ key: value.take() });
    }
}

/// Puts serde's complaint into a user's words.
pub fn explain(error: &serde_path_to_error::Error<serde_json::Error>) -> BadKey {
    let key = error.path().to_string();
    let message = error.inner().to_string();
    if message.starts_with("unknown field") {
        let mut quoted = message.split('`').skip(1).step_by(2);
        let wrong = quoted.next().unwrap_or_default();
        let mut problem = format!("unknown key{}", text::suggestion(wrong, quoted));
        if key.starts_with("limits") {
            problem += " (in TOML, the grid's own keys must come before the first [[limits]])";
        }
        return BadKey::new(key, problem);
    }
    let wordings = [
        ("expected u32", "expected a whole number from 0 to 4294967295"),
        ("expected u64", "expected a whole number from 0"),
        ("expected i64", "expected a whole number"),
        ("expected f64", "expected a number"),
        ("expected struct ModelEntry", "expected a model's id, or a table with `id`"),
        ("expected struct DatasetEntry", "expected a path, or a table with `path`"),
        ("expected struct ", "expected a table: "),
    ];
    BadKey::new(key, wordings.iter().fold(message, |text, (from, to)| text.replace(from, to)))
}
