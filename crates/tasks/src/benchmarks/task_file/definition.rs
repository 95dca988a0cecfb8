//! A task file as it is written.

use std::{collections::BTreeMap, path::Path};

use evalsweep_grid::{settings, text::suggestion};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Settings, key::Reading};
use crate::{
    DatasetError,
    files::{DataFile, Row},
};

const KEYS: [&str; 17] = [
    "question",
    "expected",
    "expected_is",
    "options",
    "history",
    "id",
    "cluster",
    "tags",
    "scorer",
    "extract",
    "rubric",
    "introduction",
    "instruction",
    "shuffle",
    "examples",
    "shots",
    "unused",
];
const MAX_SHOTS: usize = 1000;

#[derive(Default, Serialize)]
pub struct Definition {
    pub question: String,
    pub expected: String,
    pub expected_is: Option<Reading>,
    pub options: Option<Options>,
    pub history: Option<String>,
    pub id: Option<String>,
    pub cluster: Option<String>,
    pub tags: BTreeMap<String, String>,
    /// One more than `shots` if there is one, to stand in for an item's own.
    pub examples: Vec<Row>,
    pub shots: usize,
    /// Columns that are meant to stay out of prompts.
    pub unused: Vec<String>,
    pub(super) settings: Settings,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a template, or a list of templates")]
pub enum Options {
    /// One template that gives them all.
    Together(String),
    Each(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a file's name, or a list of rows")]
enum Examples {
    File(String),
    Rows(Vec<Row>),
}

impl Definition {
    pub fn load(path: &Path, shots: Option<u32>) -> Result<Self, DatasetError> {
        let folder = path.parent().unwrap_or(path);
        settings::read(path)
            .and_then(|mut keys| {
                keys.extend(shots.map(|shots| ("shots".to_owned(), shots.into())));
                Self::from_keys(keys, folder)
            })
            .map_err(|problem| DatasetError::new(path.display(), problem))
    }

    fn from_keys(keys: Row, folder: &Path) -> Result<Self, String> {
        if let Some(unknown) = keys.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(format!(
                "`{unknown}` is not a key of a task file{}",
                suggestion(unknown, KEYS)
            ));
        }
        let required = |name| key(&keys, name)?.ok_or(format!("`{name}` is missing"));
        let options: Option<Options> = key(&keys, "options")?;
        let scorer: Option<String> = key(&keys, "scorer")?;
        let usual_scorer = if options.is_some() { "choice" } else { "exact" };
        let settings = Settings {
            scorer: scorer.as_deref().unwrap_or(usual_scorer).trim().to_lowercase(),
            extract: key(&keys, "extract")?,
            rubric: key(&keys, "rubric")?,
            introduction: key(&keys, "introduction")?.unwrap_or_default(),
            instruction: key(&keys, "instruction")?,
            shuffle: key(&keys, "shuffle")?.unwrap_or_default(),
            tags: Vec::new(),
        };
        let shots = key(&keys, "shots")?;
        let examples = examples(key(&keys, "examples")?, shots, folder)?;
        Ok(Self {
            question: required("question")?,
            expected: required("expected")?,
            expected_is: key(&keys, "expected_is")?,
            options,
            history: key(&keys, "history")?,
            id: key(&keys, "id")?,
            cluster: key(&keys, "cluster")?,
            tags: key(&keys, "tags")?.unwrap_or_default(),
            shots: shots.unwrap_or(examples.len()),
            examples,
            unused: key(&keys, "unused")?.unwrap_or_default(),
            settings,
        })
    }

    pub fn option_templates(&self) -> Vec<&str> {
        match &self.options {
            None => Vec::new(),
            Some(Options::Together(source)) => vec![source],
            Some(Options::Each(sources)) => sources.iter().map(String::as_str).collect(),
        }
    }

    pub fn templates(&self) -> Vec<&str> {
        let optional = [&self.history, &self.id, &self.cluster].into_iter().flatten();
        let others =
            [&self.question, &self.expected].into_iter().chain(optional).chain(self.tags.values());
        others.map(String::as_str).chain(self.option_templates()).collect()
    }
}

fn key<T: DeserializeOwned>(keys: &Row, name: &str) -> Result<Option<T>, String> {
    let value = keys.get(name).cloned().map(settings::typed).transpose();
    value.map_err(|error| format!("`{name}`: {}", error.inner()))
}

fn examples(
    given: Option<Examples>,
    shots: Option<usize>,
    folder: &Path,
) -> Result<Vec<Row>, String> {
    let most = shots.unwrap_or(MAX_SHOTS).min(MAX_SHOTS) + 1;
    let rows: Vec<Row> = match given {
        None => Vec::new(),
        Some(Examples::Rows(rows)) => rows.into_iter().take(most).collect(),
        Some(Examples::File(name)) => DataFile::new(&folder.join(name))
            .records()
            .and_then(|records| records.take(most).map(|record| Ok(record?.row)).collect())
            .map_err(|error| format!("`examples`: {error}"))?,
    };
    match (shots.unwrap_or(rows.len()), rows.len()) {
        (shots, _) if shots > MAX_SHOTS => {
            Err(format!("there are over {MAX_SHOTS} examples; lower `shots`"))
        }
        (shots, count) if count < shots => {
            Err(format!("`shots` is {shots}, but `examples` has {count} rows"))
        }
        _ => Ok(rows),
    }
}
