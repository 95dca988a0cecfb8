//! A task file as it is written, and the reader that it compiles to.

use std::{cell::Cell, collections::BTreeMap, path::Path};

use evalsweep_grid::{Item, TaskSpec, settings, text::suggestion};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Body, KIND, Settings, TaskFile,
    shapes::{self, Reading},
};
use crate::{
    DatasetError,
    benchmarks::Reader,
    files::{DataFile, Row, as_text},
    question::{Question, letter, paragraphs},
    scorers::{self, Scorer},
    template::{Template, variables},
};

const KEYS: [&str; 16] = [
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
];
const MAX_SHOTS: usize = 1000;

#[derive(Default)]
pub struct Definition {
    pub question: String,
    pub expected: String,
    pub expected_is: Option<Reading>,
    pub options: Option<Options>,
    pub history: Option<String>,
    pub id: Option<String>,
    pub cluster: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub examples: Vec<Row>,
    pub settings: Settings,
}

#[derive(Deserialize)]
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
        Ok(Self {
            question: required("question")?,
            expected: required("expected")?,
            expected_is: key(&keys, "expected_is")?,
            options,
            history: key(&keys, "history")?,
            id: key(&keys, "id")?,
            cluster: key(&keys, "cluster")?,
            tags: key(&keys, "tags")?.unwrap_or_default(),
            examples: examples(key(&keys, "examples")?, key(&keys, "shots")?, folder)?,
            settings,
        })
    }

    pub fn reader(mut self) -> Result<Reader, String> {
        let templates = Templates::new(&self)?;
        if templates.scorer.is_choice() && self.options.is_none() {
            return Err("the scorer `choice` needs `options`".into());
        }
        for (number, row) in self.examples.into_iter().enumerate() {
            let shown = templates.example(row).map_err(|why| format!("example {number}: {why}"))?;
            self.settings.introduction = paragraphs([self.settings.introduction.as_str(), &shown]);
        }
        self.settings.tags = self.tags.into_keys().collect();
        let task =
            TaskSpec { kind: KIND.into(), settings: json!(TaskFile::new(self.settings)?.settings) };
        Ok(Reader { task, read: Box::new(move |row| templates.item(row)) })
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
    let most = shots.unwrap_or(MAX_SHOTS + 1);
    let rows: Vec<Row> = match given {
        None => Vec::new(),
        Some(Examples::Rows(rows)) => rows.into_iter().take(most).collect(),
        Some(Examples::File(name)) => DataFile::new(&folder.join(name))
            .records()
            .and_then(|records| records.take(most).map(|record| Ok(record?.row)).collect())
            .map_err(|error| format!("`examples`: {error}"))?,
    };
    match rows.len() {
        count if count > MAX_SHOTS => {
            Err(format!("there are over {MAX_SHOTS} examples; lower `shots`"))
        }
        count if shots.is_some() && count < most => {
            Err(format!("`shots` is {most}, but `examples` has {count} rows"))
        }
        _ => Ok(rows),
    }
}

/// A key's template. Its errors name the key.
struct Field {
    key: String,
    template: Template,
}

impl Field {
    fn new(key: &str, source: &str) -> Result<Self, String> {
        let template = Template::keeping_type(source).map_err(|why| format!("`{key}`: {why}"))?;
        Ok(Self { key: key.into(), template })
    }

    fn read<T>(
        &self,
        row: &minijinja::Value,
        shape: impl Fn(Value) -> Result<T, String>,
    ) -> Result<T, String> {
        self.template.evaluate(row).and_then(shape).map_err(|why| format!("`{}`: {why}", self.key))
    }

    fn text(&self, row: &minijinja::Value) -> Result<String, String> {
        self.read(row, |value| Ok(as_text(value.clone()).unwrap_or_else(|| value.to_string())))
    }
}

struct Templates {
    question: Field,
    expected: Field,
    reading: Cell<Option<Reading>>,
    options: Vec<Field>,
    history: Option<Field>,
    id: Option<Field>,
    cluster: Option<Field>,
    tags: Vec<(String, Field)>,
    scorer: &'static dyn Scorer,
}

impl Templates {
    fn new(file: &Definition) -> Result<Self, String> {
        let optional = |key, source: &Option<String>| {
            source.as_ref().map(|it| Field::new(key, it)).transpose()
        };
        let options = match &file.options {
            None => &[],
            Some(Options::Together(source)) => std::slice::from_ref(source),
            Some(Options::Each(sources)) => sources.as_slice(),
        };
        let tag = |(name, source): (&String, &String)| {
            Ok::<_, String>((name.clone(), Field::new(&format!("tags.{name}"), source)?))
        };
        Ok(Self {
            question: Field::new("question", &file.question)?,
            expected: Field::new("expected", &file.expected)?,
            reading: Cell::new(file.expected_is),
            options: options
                .iter()
                .map(|it| Field::new("options", it))
                .collect::<Result<_, _>>()?,
            history: optional("history", &file.history)?,
            id: optional("id", &file.id)?,
            cluster: optional("cluster", &file.cluster)?,
            tags: file.tags.iter().map(tag).collect::<Result<_, _>>()?,
            scorer: scorers::find(&file.settings.scorer)?,
        })
    }

    fn item(&self, row: Row) -> Result<Item, String> {
        let row = variables(row);
        let text =
            |field: &Option<Field>| field.as_ref().map_or(Ok(String::new()), |it| it.text(&row));
        let tags = self.tags.iter().map(|(name, field)| Ok((name.clone(), field.text(&row)?)));
        let history = self.history.as_ref().map(|field| field.read(&row, shapes::history));
        Ok(Item {
            body: json!(self.body(&row)?),
            id: text(&self.id)?,
            cluster: text(&self.cluster)?,
            tags: tags.collect::<Result<_, String>>()?,
            history: history.transpose()?.unwrap_or_default(),
        })
    }

    fn body(&self, row: &minijinja::Value) -> Result<Body, String> {
        let question = self.question.text(row)?.trim().to_owned();
        if question.is_empty() {
            return Err("`question` is empty".into());
        }
        let options = match self.options.as_slice() {
            [] => shapes::Options::default(),
            [all] => all.read(row, shapes::Options::new)?,
            each => {
                let texts =
                    each.iter().map(|field| field.text(row)).collect::<Result<Vec<_>, _>>()?;
                shapes::Options::new(json!(texts)).map_err(|why| format!("`options`: {why}"))?
            }
        };
        let (correct, expected) = match self.scorer.is_choice() {
            true => (
                Some(self.expected.read(row, |value| options.index_of(value, &self.reading))?),
                Vec::new(),
            ),
            false => (None, self.expected.read(row, |value| shapes::answers(value, self.scorer))?),
        };
        Ok(Body { question, options: options.texts, correct, expected })
    }

    fn example(&self, row: Row) -> Result<String, String> {
        let Body { question, options, correct, expected } = self.body(&variables(row))?;
        let answer = correct.map(|index| letter(index).into()).or(expected.into_iter().next());
        let asked = Question { text: question, options, ..Question::default() }.in_full();
        Ok(format!("<example>\n{asked}\n\nAnswer: {}\n</example>", answer.unwrap_or_default()))
    }
}
