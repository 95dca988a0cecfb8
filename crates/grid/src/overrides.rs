//! The grid's keys as flags and `EVALSWEEP_*` variables.

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    path::Path,
};

use config::{Environment, Source};
use serde_json::{Map, Value};

use super::{
    GridError,
    document::{DatasetEntry, Document, ModelEntry},
    origin,
    schema::{SCHEMA, conform, grid_keys},
    typed,
};

/// Values by key, as they were typed. Each entry of a list may hold several, parted by spaces or
/// commas.
#[derive(Debug, Clone, Default)]
pub struct Overrides(pub(super) BTreeMap<String, Vec<String>>);

impl Overrides {
    /// With no value, the key stays unset.
    pub fn with(mut self, key: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
        self.0.extend((!values.is_empty()).then(|| (key.to_owned(), values)));
        self
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.first().map(String::as_str)
    }

    /// Adds the variables of the keys that are unset.
    pub(super) fn or_variables(mut self, env: &HashMap<String, String>) -> Result<Self, GridError> {
        let source = Some(env.clone().into_iter().collect());
        let variables = Environment::with_prefix("EVALSWEEP").ignore_empty(true).source(source);
        let variables = variables.collect().map_err(|it| GridError::Variable(it.to_string()))?;
        for key in grid_keys() {
            if let Some(value) = variables.get(key.name) {
                self.0.entry(key.name.to_owned()).or_insert_with(|| vec![value.to_string()]);
            }
        }
        Ok(self)
    }

    /// The document that a file's keys make with these in their place.
    pub(super) fn apply(
        &self,
        keys: Map<String, Value>,
        file: Option<&Path>,
    ) -> Result<Document, GridError> {
        let mut keys = Value::Object(keys);
        conform(&mut keys, &SCHEMA, "").map_err(|bad| bad.found_in(origin(file)))?;
        // `--models` and `--datasets` are applied below, since they select entries of the grid file
        // by name.
        for key in grid_keys().filter(|key| !["models", "datasets"].contains(&key.name)) {
            let Some(given) = self.0.get(key.name) else { continue };
            keys[key.name] =
                if key.is_list { words(given).collect() } else { given.concat().into() };
            conform(&mut keys[key.name], &SCHEMA["properties"][key.name], key.name)
                .map_err(|bad| bad.found_in(origin(None)))?;
            // A flag wins over the file's sweep too: it picks one value.
            if keys["sweep"].get(key.name).is_some() {
                keys["sweep"][key.name] = keys[key.name].take();
                keys.as_object_mut().map(|keys| keys.remove(key.name));
            }
        }
        let mut document: Document = typed(keys, file)?;
        document.folder = file.and_then(Path::parent).map(Path::to_owned).unwrap_or_default();
        for dataset in &mut document.datasets {
            dataset.relative_to(&document.folder);
            // A quick trial with `--max-items 5` must not run a dataset's own larger selection.
            dataset.selection.max_items.take_if(|_| self.0.contains_key("max_items"));
            dataset.selection.sample.take_if(|_| self.0.contains_key("sample"));
            dataset.selection.sample_clusters.take_if(|_| self.0.contains_key("sample_clusters"));
            dataset.seeds.take_if(|_| self.0.contains_key("seeds"));
            dataset.sampling.temperature.take_if(|_| self.0.contains_key("temperature"));
            dataset.sampling.top_p.take_if(|_| self.0.contains_key("top_p"));
            dataset.sampling.max_tokens.take_if(|_| self.0.contains_key("max_tokens"));
        }
        if let Some(given) = self.0.get("models") {
            document.left_out = mem::take(&mut document.models);
            document.models = words(given).map(|id| model(id, &document.left_out)).collect();
        }
        if let Some(given) = self.0.get("datasets") {
            document.datasets =
                given.iter().flat_map(|it| datasets(it, &document.datasets)).collect();
        }
        Ok(document)
    }
}

pub fn words(entries: &[String]) -> impl Iterator<Item = &str> {
    let parts = entries.iter().flat_map(|entry| entry.split([' ', ',', '\t', '\n']));
    parts.filter(|word| !word.is_empty())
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
