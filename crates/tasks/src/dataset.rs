//! Opens a dataset: finds its files, recognises its task, and streams its items.

use std::{iter, path::Path};

use evalsweep_core::{DatasetSource, Digest, Hasher, Item, TaskSpec, text};
use serde_json::Value;

use crate::{Task, benchmarks::Recipe, prompt::Prompt};
use evalsweep_datasets::DatasetError;

/// Raised whenever the same files would be read as other items.
const READER_VERSION: u64 = 4;

pub struct OpenDataset {
    pub task: TaskSpec,
    /// How the rows are read, in a line.
    pub description: String,
    pub warnings: Vec<String>,
    /// Reasons why its items may not be what the user means. Nothing may be scored while there are any.
    pub doubts: Vec<String>,
    /// A column of ids, as a template names it, if the task gives its items none.
    pub unread_id: Option<String>,
    /// Whether the task says which items are one cluster. If not, those that share a history are.
    pub names_clusters: bool,
    /// Of an `hf://` dataset.
    pub commit: Option<String>,
    /// In file order. The first error ends the dataset.
    pub items: Box<dyn Iterator<Item = Result<Item, DatasetError>> + Send>,
}

/// Blocks, and downloads an `hf://` dataset. The source's `selection` is left to the caller.
pub fn open(source: &DatasetSource) -> Result<OpenDataset, DatasetError> {
    let prompt = source.prompt.as_deref().map(read_prompt).transpose()?;
    let mut dataset = Recipe::of(source)?.open(source)?;
    let task = &mut dataset.task;
    if let Some(prompt) = prompt {
        task.settings["prompt"] = Value::String(prompt);
    }
    if source.shots.is_some_and(|shots| shots > 0) {
        let shown =
            Task::new(task).map_err(|error| DatasetError::new(source.path.display(), error))?;
        let problem =
            match (shown.benchmark.has_own_introduction(), shown.prompt.shows("introduction")) {
                (false, _) => {
                    Some("`shots` needs a task file with `examples`; give this dataset `shots = 0`")
                }
                (_, false) => {
                    Some("`shots` would change nothing: add `{{ introduction }}` to the prompt")
                }
                _ => None,
            };
        problem.map_or(Ok(()), |problem| Err(DatasetError::new(source.path.display(), problem)))?;
    }
    let items = dataset.items.map(|item| item.map(trimmed));
    Ok(OpenDataset { items: Box::new(until_error(items)), ..dataset })
}

/// Changes whenever [`open`] might give another result, and reads no data.
pub fn fingerprint(source: &DatasetSource) -> Result<Digest, DatasetError> {
    let mut hasher = Hasher::new("dataset files");
    hasher.number(READER_VERSION);
    if let Some(listing) = &source.listing {
        let listed = std::fs::read(listing)
            .map_err(|cause| DatasetError::unreadable(listing.display(), cause))?;
        return Ok(hasher.digest(Digest::of(&listed)).finish());
    }
    hasher.json(&source.prompt.as_deref().map(read_prompt).transpose()?);
    let recipe = Recipe::of(source)?;
    hasher.json(&recipe);
    for layout in recipe.lookups()?.into_iter().chain([recipe.locate(source)?]) {
        layout.stamp(&mut hasher)?;
    }
    Ok(hasher.finish())
}

/// A stray space would make another cluster, or another group in a breakdown.
fn trimmed(mut item: Item) -> Item {
    for label in [&mut item.id, &mut item.cluster].into_iter().chain(item.tags.values_mut()) {
        if label.trim().len() < label.len() {
            *label = label.trim().to_owned();
        }
    }
    item
}

fn read_prompt(path: &Path) -> Result<String, DatasetError> {
    let template = text::read_settings(path)
        .map_err(|cause| DatasetError::unreadable(path.display(), cause))?;
    Prompt::new(Some(&template)).map_err(|problem| DatasetError::new(path.display(), problem))?;
    Ok(template)
}

fn until_error<T, E>(
    results: impl Iterator<Item = Result<T, E>>,
) -> impl Iterator<Item = Result<T, E>> {
    let (mut results, mut failed) = (results, false);
    iter::from_fn(move || {
        let result = if failed { None } else { results.next() }?;
        failed = result.is_err();
        Some(result)
    })
}
