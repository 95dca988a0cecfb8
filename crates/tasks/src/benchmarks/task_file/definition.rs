//! A task file as it is written.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use evalsweep_core::{DatasetSource, text::suggestion};
use evalsweep_grid::settings;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Settings, key::Reading};
use crate::benchmarks::bundled;
use evalsweep_datasets::{DataFile, DatasetError, Layout, Row, locate};

const KEYS: [&str; 35] = [
    "base",
    "title",
    "columns",
    "each",
    "where",
    "lookup",
    "dates",
    "passage_bytes",
    "history_is_chat",
    "request",
    "prompt",
    "match",
    "facts",
    "question",
    "expected",
    "expected_is",
    "options",
    "history",
    "id",
    "cluster",
    "tags",
    "mean_over",
    "scorer",
    "extract",
    "rubric",
    "introduction",
    "instruction",
    "shuffle",
    "examples",
    "shots",
    "examples_by",
    "example_answer",
    "unused",
    "send_json",
    "strict",
];
pub(super) const MAX_SHOTS: usize = 1000;
/// Of a file from which only some rows will be chosen as examples.
const MAX_EXAMPLE_ROWS: usize = 100_000;

#[derive(Default, Serialize)]
pub struct Definition {
    /// The built-in task that it is, or starts from.
    pub bundled: Option<String>,
    /// Of a CSV without a header.
    pub columns: Vec<String>,
    pub each: Vec<String>,
    pub condition: Option<String>,
    pub lookup: BTreeMap<String, Lookup>,
    pub dates: Option<String>,
    pub passage_bytes: Option<usize>,
    pub request: Option<String>,
    pub prompt: Option<String>,
    pub matching: Option<String>,
    pub facts: BTreeMap<String, String>,
    pub question: String,
    /// Empty where the scorer needs none.
    pub expected: String,
    pub expected_is: Option<Reading>,
    pub options: Option<Options>,
    pub history: Option<String>,
    pub id: Option<String>,
    pub cluster: Option<String>,
    pub tags: BTreeMap<String, String>,
    /// More than `shots` if there are more, to choose from and to stand in for an item's own.
    pub examples: Vec<Row>,
    /// They were written for this task, so `where` has no say.
    pub examples_are_inline: bool,
    /// Unset, all examples are shown.
    pub shots: Option<usize>,
    pub examples_by: Option<String>,
    pub example_answer: Option<String>,
    /// Columns that are meant to stay out of prompts.
    pub unused: Vec<String>,
    pub sends_json: bool,
    /// It is checked as a dataset without a task file is.
    pub is_strict: bool,
    stated: Vec<String>,
    pub(super) settings: Settings,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    path: PathBuf,
    pub key: String,
}

impl Lookup {
    pub fn layout(&self) -> Result<Layout, DatasetError> {
        locate(
            &DatasetSource { path: self.path.clone(), ..DatasetSource::default() },
            &Default::default(),
        )
    }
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

    /// `others` are further names that may have been meant.
    pub fn bundled(name: &str, others: &[&'static str]) -> Result<Self, String> {
        let task = Self::from_keys(bundled::keys(name, others)?, Path::new(""))?;
        Ok(Self { bundled: Some(name.to_owned()), ..task })
    }

    pub(super) fn from_keys(mut keys: Row, folder: &Path) -> Result<Self, String> {
        let bundled: Option<String> = key(&keys, "base")?;
        if let Some(name) = &bundled {
            let mut base = bundled::keys(name, &[]).map_err(|why| format!("`base`: {why}"))?;
            // Under another scorer, these would mislead.
            base.retain(|name, _| {
                !keys.contains_key("scorer") || !["title", "facts", "match"].contains(&&**name)
            });
            keys = base.into_iter().chain(keys).collect();
        }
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
        let scorer = scorer.as_deref().unwrap_or(usual_scorer).trim();
        let settings = Settings {
            scorer: if evalsweep_core::Role::of_program(scorer).is_some() {
                scorer.to_owned()
            } else {
                scorer.to_lowercase()
            },
            title: key(&keys, "title")?,
            history_is_chat: key(&keys, "history_is_chat")?.unwrap_or_default(),
            extract: key(&keys, "extract")?,
            rubric: key(&keys, "rubric")?,
            introduction: key(&keys, "introduction")?.unwrap_or_default(),
            instruction: key(&keys, "instruction")?,
            shuffle: key(&keys, "shuffle")?.unwrap_or_default(),
            tags: Vec::new(),
            mean_over: key(&keys, "mean_over")?,
        };
        let tags: BTreeMap<String, String> = key(&keys, "tags")?.unwrap_or_default();
        if let Some(tag) = settings.mean_over.as_ref().filter(|tag| !tags.contains_key(*tag)) {
            return Err(format!(
                "`mean_over` names `{tag}`, which is none of the `tags`; add it there"
            ));
        }
        let shots = key(&keys, "shots")?;
        let columns: Vec<String> = key(&keys, "columns")?.unwrap_or_default();
        let are_chosen = ["where", "examples_by"].iter().any(|name| keys.contains_key(*name));
        let most = if are_chosen {
            MAX_EXAMPLE_ROWS
        } else {
            shots.unwrap_or(MAX_SHOTS).min(MAX_SHOTS) + 1
        };
        let examples = examples(key(&keys, "examples")?, most, folder, &columns)?;
        let is_judged = settings.scorer.starts_with("judge") && settings.rubric.is_some();
        let needs_expected =
            !is_judged && evalsweep_core::Role::of_program(&settings.scorer).is_none();
        let mut lookup: BTreeMap<String, Lookup> = key(&keys, "lookup")?.unwrap_or_default();
        for Lookup { path, .. } in
            lookup.values_mut().filter(|it| !DatasetSource::is_remote(&it.path))
        {
            *path = folder.join(&*path);
        }
        Ok(Self {
            bundled,
            columns,
            each: match key(&keys, "each")? {
                Some(Options::Together(one)) => vec![one],
                Some(Options::Each(levels)) => levels,
                None => Vec::new(),
            },
            condition: key(&keys, "where")?,
            lookup,
            dates: key(&keys, "dates")?,
            passage_bytes: key(&keys, "passage_bytes")?,
            request: key(&keys, "request")?,
            prompt: key(&keys, "prompt")?,
            matching: key(&keys, "match")?,
            facts: key(&keys, "facts")?.unwrap_or_default(),
            question: required("question")?,
            expected: if needs_expected {
                required("expected")?
            } else {
                key(&keys, "expected")?.unwrap_or_default()
            },
            expected_is: key(&keys, "expected_is")?,
            options,
            history: key(&keys, "history")?,
            id: key(&keys, "id")?,
            cluster: key(&keys, "cluster")?,
            tags,
            shots,
            examples,
            examples_are_inline: keys.get("examples").is_some_and(serde_json::Value::is_array),
            examples_by: key(&keys, "examples_by")?,
            example_answer: key(&keys, "example_answer")?,
            sends_json: key(&keys, "send_json")?.unwrap_or_default(),
            is_strict: key(&keys, "strict")?.unwrap_or_default(),
            stated: keys.keys().cloned().collect(),
            unused: key(&keys, "unused")?.unwrap_or_default(),
            settings,
        })
    }

    pub fn states(&self, key: &str) -> bool {
        self.stated.iter().any(|stated| stated == key)
    }

    pub fn option_templates(&self) -> Vec<&str> {
        match &self.options {
            None => Vec::new(),
            Some(Options::Together(source)) => vec![source],
            Some(Options::Each(sources)) => sources.iter().map(String::as_str).collect(),
        }
    }

    /// Those that read the row, with `each` and `where` written as templates.
    pub fn templates(&self) -> Vec<String> {
        let optional = [
            &self.history,
            &self.id,
            &self.cluster,
            &self.dates,
            &self.request,
            &self.settings.rubric,
            &self.examples_by,
            &self.example_answer,
        ]
        .into_iter()
        .flatten();
        let others = [&self.question, &self.expected]
            .into_iter()
            .chain(optional)
            .chain(self.tags.values())
            .chain(self.facts.values());
        let each =
            self.each.iter().chain(&self.condition).map(|level| format!("{{{{ {level} }}}}"));
        others
            .map(String::as_str)
            .chain(self.option_templates())
            .map(String::from)
            .chain(each)
            .collect()
    }

    /// Whether it is written for a folder of files that are no shards of one table.
    pub fn takes_variants(&self) -> bool {
        let names_file =
            |it: &String| crate::template::Template::new(it).is_ok_and(|it| it.uses("file"));
        !self.columns.is_empty() || self.templates().iter().any(names_file)
    }
}

fn key<T: DeserializeOwned>(keys: &Row, name: &str) -> Result<Option<T>, String> {
    let value = keys.get(name).cloned().map(settings::typed).transpose();
    value.map_err(|error| format!("`{name}`: {}", error.inner()))
}

fn examples(
    given: Option<Examples>,
    most: usize,
    folder: &Path,
    columns: &[String],
) -> Result<Vec<Row>, String> {
    Ok(match given {
        None => Vec::new(),
        Some(Examples::Rows(rows)) => rows.into_iter().take(most).collect(),
        Some(Examples::File(name)) => DataFile::new(&folder.join(name))
            .with_columns(columns)
            .records()
            .and_then(|records| records.take(most).map(|record| Ok(record?.row)).collect())
            .map_err(|error| format!("`examples`: {error}"))?,
    })
}
