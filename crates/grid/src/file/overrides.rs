//! The grid's keys as flags and `EVALSWEEP_*` variables.

use std::{collections::HashMap, mem, path::Path};

use config::{Config, Environment};
use serde::{Deserialize, Deserializer};

use super::{
    BadKey, GridError,
    document::{DatasetEntry, Document, ModelEntry},
};

pub const ORIGIN: &str = "flags and EVALSWEEP_ variables";

/// Each entry of a list may hold several values, parted by spaces or commas.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Overrides {
    pub name: Option<String>,
    #[serde(deserialize_with = "one_entry")]
    pub models: Vec<String>,
    #[serde(deserialize_with = "one_entry")]
    pub context_modes: Vec<String>,
    #[serde(deserialize_with = "one_entry")]
    pub datasets: Vec<String>,
    #[serde(deserialize_with = "one_entry")]
    pub seeds: Vec<String>,
    pub summarizer: Option<String>,
    pub judge: Option<String>,
    pub embedder: Option<String>,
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
}

fn one_entry<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(vec![String::deserialize(deserializer)?])
}

impl Overrides {
    pub(super) fn from_env(env: &HashMap<String, String>) -> Result<Self, GridError> {
        let variables = Environment::with_prefix("EVALSWEEP")
            .ignore_empty(true)
            .source(Some(env.clone().into_iter().collect()));
        Config::builder()
            .add_source(variables)
            .build()
            .and_then(Config::try_deserialize)
            .map_err(|error| GridError::Variable(error.to_string()))
    }

    pub(super) fn or(self, weaker: Self) -> Self {
        let list = |own: Vec<String>, other| if own.is_empty() { other } else { own };
        Self {
            name: self.name.or(weaker.name),
            models: list(self.models, weaker.models),
            context_modes: list(self.context_modes, weaker.context_modes),
            datasets: list(self.datasets, weaker.datasets),
            seeds: list(self.seeds, weaker.seeds),
            summarizer: self.summarizer.or(weaker.summarizer),
            judge: self.judge.or(weaker.judge),
            embedder: self.embedder.or(weaker.embedder),
            max_items: self.max_items.or(weaker.max_items),
            sample: self.sample.or(weaker.sample),
            temperature: self.temperature.or(weaker.temperature),
            top_p: self.top_p.or(weaker.top_p),
            max_tokens: self.max_tokens.or(weaker.max_tokens),
            batch: self.batch.or(weaker.batch),
            prefix_order: self.prefix_order.or(weaker.prefix_order),
            retries: self.retries.or(weaker.retries),
            timeout_seconds: self.timeout_seconds.or(weaker.timeout_seconds),
            budget_usd: self.budget_usd.or(weaker.budget_usd),
        }
    }

    /// Returns the keys that it set.
    pub(super) fn apply(self, document: &mut Document) -> Result<Vec<&'static str>, GridError> {
        let mut set = self.apply_lists(document)?;
        // A quick trial with `--max-items 5` must not run a dataset's own larger selection.
        for dataset in &mut document.datasets {
            dataset.max_items = dataset.max_items.filter(|_| self.max_items.is_none());
            dataset.sample = dataset.sample.filter(|_| self.sample.is_none());
        }
        macro_rules! replace {
            ($convert:expr => $($key:ident),+) => {$(
                if let Some(value) = self.$key {
                    document.$key = Some($convert(value));
                    set.push(stringify!($key));
                }
            )+};
        }
        replace!(|id| ModelEntry { id, ..ModelEntry::default() } => summarizer, judge, embedder);
        replace!(std::convert::identity => name, max_items, sample, temperature, top_p, max_tokens);
        replace!(std::convert::identity => batch, prefix_order, retries, timeout_seconds, budget_usd);
        Ok(set)
    }

    fn apply_lists(&self, document: &mut Document) -> Result<Vec<&'static str>, GridError> {
        let mut set = Vec::new();
        if !self.models.is_empty() {
            document.left_out = mem::take(&mut document.models);
            document.models = words(&self.models).map(|id| model(id, &document.left_out)).collect();
            set.push("models");
        }
        if !self.datasets.is_empty() {
            let listed = self.datasets.iter().flat_map(|entry| datasets(entry, &document.datasets));
            document.datasets = listed.collect();
            set.push("datasets");
        }
        if !self.context_modes.is_empty() {
            document.context_modes = Some(words(&self.context_modes).map(Into::into).collect());
            set.push("context_modes");
        }
        if !self.seeds.is_empty() {
            document.seeds = Some(words(&self.seeds).map(seed).collect::<Result<_, _>>()?);
            set.push("seeds");
        }
        Ok(set)
    }
}

pub fn words(entries: &[String]) -> impl Iterator<Item = &str> {
    let parts = entries.iter().flat_map(|entry| entry.split([' ', ',', '\t', '\n']));
    parts.filter(|word| !word.is_empty())
}

fn seed(word: &str) -> Result<u64, GridError> {
    let problem = || BadKey::new("seeds", format!("`{word}` is not a whole number from 0"));
    word.parse().map_err(|_| problem().found_in(ORIGIN.to_owned()))
}

/// A name that the file defines keeps its settings, and so its paid calls.
pub fn model(word: &str, in_file: &[ModelEntry]) -> ModelEntry {
    let defined = in_file.iter().find(|entry| entry.name() == word).cloned();
    defined.unwrap_or_else(|| ModelEntry { id: word.to_owned(), ..ModelEntry::default() })
}

/// A path may hold spaces, so an entry is a list only if some part of it is a dataset.
fn datasets(entry: &String, in_file: &[DatasetEntry]) -> Vec<DatasetEntry> {
    let whole = dataset(entry, in_file);
    let parts: Vec<_> = words(std::slice::from_ref(entry)).map(|w| dataset(w, in_file)).collect();
    let is_list = !whole.path.exists() && parts.iter().any(DatasetEntry::may_exist);
    if is_list { parts } else { vec![whole] }
}

fn dataset(word: &str, in_file: &[DatasetEntry]) -> DatasetEntry {
    let defined =
        in_file.iter().find(|entry| entry.path == Path::new(word) || entry.name() == word);
    defined.cloned().unwrap_or_else(|| DatasetEntry { path: word.into(), ..Default::default() })
}
