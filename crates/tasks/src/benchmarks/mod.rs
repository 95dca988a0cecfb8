//! Benchmarks: how a kind of dataset is read, asked and scored. None knows a context mode.

mod bundled;
pub(crate) mod horizon;
mod next_message;
mod probe;
pub(crate) mod program;
mod task_file;

use std::{collections::BTreeMap, path::PathBuf};

use async_trait::async_trait;
use evalsweep_core::{
    DatasetSource, Digest, Failure, Item, PROGRAM_TASK, Reply, Role, TaskSpec, Verdict,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    Graded, OpenDataset, Ruling, Sheet, TaskError, TaskInfo,
    answers::{opening_choice, plain},
    asker::{Asker, shortened},
    question::Question,
};
use evalsweep_datasets::{DatasetError, Layout, PlacedRow, Row, file_name, with_plain_names};

/// How much of a free-text answer is repeated beside the whole reply.
const PREDICTED_CHARS: usize = 300;

static BUILT_IN: &[BuiltIn] = &[horizon::KIND, next_message::KIND, probe::KIND];

/// A benchmark that is recognised from its data.
struct BuiltIn {
    name: &'static str,
    recognises: fn(&Row) -> bool,
    read: fn(Row) -> Result<Item, String>,
    build: fn() -> Box<dyn Benchmark>,
}

#[async_trait]
pub trait Benchmark: Send + Sync {
    fn info(&self) -> TaskInfo;

    /// Fails only if the item's body is not one that this benchmark's reader wrote.
    fn pose(&self, item: &Item, seed: u64) -> serde_json::Result<Posed>;

    /// `None` if the reply holds no answer. The reply is not empty, and its reasoning is removed.
    async fn score(
        &self,
        item: &Item,
        posed: &Posed,
        reply: &Reply,
        asker: &mut Asker<'_>,
    ) -> Result<Option<Grade>, Failure>;

    /// What to score of a reply that was cut off. Unless it opens with its answer, it was still
    /// working towards one.
    fn opening<'a>(&self, cut_off: &'a str, question: &Question) -> Option<&'a str> {
        opening_choice(cut_off, &question.options)
    }

    fn judging(&self) -> Judging {
        Judging::Never
    }

    /// The verdict of a benchmark that gets its items answered by itself.
    async fn run_whole(&self, _: &Item, _: &Asker<'_>) -> Option<Verdict> {
        None
    }

    /// For such a benchmark: the bytes of the prompts that it says an item will send.
    fn foreseen_prompts(&self, _: &Item) -> Vec<u64> {
        Vec::new()
    }

    fn needs_likelihood(&self) -> bool {
        false
    }

    /// Whether [`Self::run_whole`] gives one.
    fn is_program(&self) -> bool {
        false
    }

    /// The user's own program that scores it.
    fn program(&self) -> Option<Role> {
        None
    }

    /// Whether the answer is one of the options, so that a baseline can give it.
    fn is_choice(&self) -> bool {
        true
    }

    /// Whether the introduction holds the user's own text or worked examples.
    fn has_own_introduction(&self) -> bool {
        false
    }

    /// The question as a person is asked it.
    fn sheet(&self, _item: &Item, question: &Question) -> serde_json::Result<Sheet> {
        Ok(Sheet::plain(question, self.is_choice()))
    }

    /// The judge's verdicts behind a score.
    fn rulings(&self, _: &Item, _: &Question, _: &Graded) -> serde_json::Result<Vec<Ruling>> {
        Ok(Vec::new())
    }

    /// The metrics of a reply without an answer.
    fn unanswered_metrics(&self) -> BTreeMap<String, f64> {
        BTreeMap::new()
    }
}

pub struct Posed {
    pub question: Question,
    /// The right answer as results show it.
    pub expected: String,
    /// What is amiss with the item, to follow "3 of 10 items".
    pub flaw: Option<&'static str>,
}

#[derive(Debug, Default)]
pub struct Grade {
    pub predicted: String,
    pub vote: String,
    pub score: f64,
    pub metrics: BTreeMap<String, f64>,
}

impl Grade {
    /// Answers that differ only in typography are one vote.
    pub fn new(predicted: impl AsRef<str>, score: impl Into<f64>) -> Self {
        let (answer, score) = (predicted.as_ref(), score.into());
        Self { predicted: shortened(answer, PREDICTED_CHARS), score, ..Self::default() }
            .voting(&plain(answer))
    }

    /// Names the answer by what it says, so that seeds can be counted whatever their letters.
    pub fn voting(self, answer: &str) -> Self {
        Self { vote: format!("{:08x}", Digest::of(answer.as_bytes()).number() as u32), ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Judging {
    Never,
    Optional,
    Required,
}

impl BuiltIn {
    fn open(&self, data: Layout) -> Result<OpenDataset, DatasetError> {
        let read = self.read;
        let item = move |PlacedRow { row, place }| {
            read(with_plain_names(row)).map_err(|why| place.error(why))
        };
        Ok(OpenDataset {
            commit: None,
            task: TaskSpec { kind: self.name.into(), settings: json!({}) },
            description: format!("the built-in task `{}`", self.name),
            warnings: Vec::new(),
            doubts: Vec::new(),
            unread_id: None,
            names_clusters: false,
            items: Box::new(data.records()?.map(move |record| item(record?))),
        })
    }
}

/// What a dataset's `task` says, before any data is read.
#[derive(Serialize)]
pub enum Recipe {
    Unnamed,
    BuiltIn(&'static str),
    File(#[serde(skip)] PathBuf, Box<task_file::Definition>),
}

impl Recipe {
    pub fn of(source: &DatasetSource) -> Result<Self, DatasetError> {
        let Some(task) = &source.task else { return Ok(Self::Unnamed) };
        // A grid makes every `task` relative to itself, so only the last part can be a name.
        let name = file_name(task);
        match BUILT_IN.iter().find(|kind| kind.name == name) {
            _ if task.is_file() => Ok(Self::File(
                task.clone(),
                task_file::Definition::load(task, source.shots)?.into(),
            )),
            Some(kind) => Ok(Self::BuiltIn(kind.name)),
            None => {
                let definition = task_file::Definition::bundled(
                    &name,
                    &Vec::from_iter(BUILT_IN.iter().map(|it| it.name)),
                );
                Ok(Self::File(
                    source.path.clone(),
                    definition.map_err(|why| DatasetError::new(task.display(), why))?.into(),
                ))
            }
        }
    }

    pub fn locate(&self, source: &DatasetSource) -> Result<Layout, DatasetError> {
        let hints = match self {
            Self::File(_, task) => evalsweep_datasets::Hints {
                columns: task.columns.clone(),
                takes_variants: task.takes_variants(),
            },
            _ => evalsweep_datasets::Hints::default(),
        };
        evalsweep_datasets::locate(source, &hints)
    }

    /// The other files that the task reads rows from.
    pub fn lookups(&self) -> Result<Vec<Layout>, DatasetError> {
        let Self::File(_, task) = self else { return Ok(Vec::new()) };
        task.lookup.values().map(|it| it.layout()).collect()
    }

    pub fn open(self, source: &DatasetSource) -> Result<OpenDataset, DatasetError> {
        if let Some(role) = DatasetSource::program(&source.path) {
            return program::open(source, role);
        }
        let data = self.locate(source)?;
        Ok(OpenDataset { commit: data.commit(), ..self.read(source, data)? })
    }

    fn read(self, source: &DatasetSource, data: Layout) -> Result<OpenDataset, DatasetError> {
        let blame = |why| DatasetError::new(source.path.display(), why);
        let first = data
            .clone()
            .records()?
            .next()
            .ok_or_else(|| blame("the dataset has no rows".to_owned()))??
            .row;
        let is_it = |kind: &&BuiltIn| match &self {
            Self::Unnamed => (kind.recognises)(&with_plain_names(first.clone())),
            Self::BuiltIn(name) => kind.name == *name,
            Self::File(..) => false,
        };
        match (BUILT_IN.iter().find(is_it), self) {
            (Some(kind), _) => kind.open(data),
            (None, Self::File(file, definition)) => {
                task_file::open(Some(*definition), &data, |why| {
                    DatasetError::new(file.display(), why)
                })
            }
            (None, _) => {
                let definition = bundled::recognised(&first)
                    .map(|name| task_file::Definition::bundled(name, &[]));
                task_file::open(definition.transpose().map_err(blame)?, &data, blame)
            }
        }
    }
}

/// A task file for a dataset that names no task, and is no built-in one's.
pub fn draft(source: &DatasetSource) -> Option<String> {
    let data = source.task.is_none().then(|| Recipe::Unnamed.locate(source).ok())??;
    let first = data.clone().records().ok()?.next()?.ok()?.row;
    let plain = with_plain_names(first.clone());
    let is_known = BUILT_IN.iter().any(|kind| (kind.recognises)(&plain))
        || bundled::recognised(&first).is_some();
    if is_known { None } else { task_file::draft(&data) }
}

pub fn build(spec: &TaskSpec) -> Result<Box<dyn Benchmark>, TaskError> {
    match BUILT_IN.iter().find(|kind| kind.name == spec.kind) {
        Some(kind) => Ok((kind.build)()),
        None if spec.kind == task_file::KIND => task_file::build(&spec.settings),
        None if spec.kind == PROGRAM_TASK => program::build(&spec.settings),
        None => Err(TaskError::UnknownKind(spec.kind.clone())),
    }
}

pub fn damaged(error: serde_json::Error) -> Failure {
    Failure::other(format!("the item is damaged: {error}"))
}

/// The tags whose value is known.
fn tags<const N: usize>(tags: [(&str, Option<String>); N]) -> BTreeMap<String, String> {
    let known = |(name, value): (&str, Option<String>)| {
        Some((name.to_owned(), value.filter(|value| !value.is_empty())?))
    };
    tags.into_iter().filter_map(known).collect()
}
