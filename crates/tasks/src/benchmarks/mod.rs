//! Benchmarks: how a kind of dataset is read, asked and scored. None knows a context mode.

pub(crate) mod horizon;
mod next_message;
mod probe;
mod task_file;

use std::{collections::BTreeMap, path::Path};

use async_trait::async_trait;
use evalsweep_grid::{CallError, Item, Reply, TaskSpec, text::suggestion};
use serde_json::json;

use crate::{
    DatasetError, Graded, Ruling, Sheet, TaskError, TaskInfo,
    asker::{Asker, shortened},
    files::{Row, file_name, with_plain_names},
    question::Question,
};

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
    ) -> Result<Option<Grade>, CallError>;

    fn judging(&self) -> Judging {
        Judging::Never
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
    pub score: f64,
    pub metrics: BTreeMap<String, f64>,
}

impl Grade {
    pub fn new(predicted: impl AsRef<str>, score: impl Into<f64>) -> Self {
        Self {
            predicted: shortened(predicted.as_ref(), PREDICTED_CHARS),
            score: score.into(),
            metrics: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Judging {
    Never,
    Optional,
    Required,
}

/// Turns rows into items on the client, and tells workers how to ask them.
pub struct Reader {
    pub task: TaskSpec,
    pub read: Box<dyn Fn(Row) -> Result<Item, String> + Send>,
}

impl BuiltIn {
    fn reader(&self) -> Reader {
        let task = TaskSpec { kind: self.name.into(), settings: json!({}) };
        let read = self.read;
        Reader { task, read: Box::new(move |row| read(with_plain_names(row))) }
    }
}

/// The reader for a dataset's `task`: a built-in's name, or a task file.
pub fn named(task: &Path, shots: Option<u32>) -> Result<Reader, DatasetError> {
    // A grid makes every `task` relative to itself, so only the last part can be a name.
    let name = file_name(task);
    match BUILT_IN.iter().find(|kind| kind.name == name) {
        _ if task.is_file() => task_file::from_file(task, shots),
        Some(kind) => Ok(kind.reader()),
        None => {
            let hint = suggestion(&name, BUILT_IN.iter().map(|kind| kind.name));
            Err(DatasetError::new(task.display(), format!("no such task file or task{hint}")))
        }
    }
}

pub fn recognise(first: &Row) -> Result<Reader, String> {
    let plain = with_plain_names(first.clone());
    match BUILT_IN.iter().find(|kind| (kind.recognises)(&plain)) {
        Some(kind) => Ok(kind.reader()),
        None => task_file::from_columns(first),
    }
}

pub fn build(spec: &TaskSpec) -> Result<Box<dyn Benchmark>, TaskError> {
    match BUILT_IN.iter().find(|kind| kind.name == spec.kind) {
        Some(kind) => Ok((kind.build)()),
        None if spec.kind == task_file::KIND => task_file::build(&spec.settings),
        None => Err(TaskError::UnknownKind(spec.kind.clone())),
    }
}

pub fn damaged(error: serde_json::Error) -> CallError {
    CallError::Failed(format!("the item is damaged: {error}"))
}

/// The tags whose value is known.
fn tags<const N: usize>(tags: [(&str, Option<String>); N]) -> BTreeMap<String, String> {
    let known = |(name, value): (&str, Option<String>)| {
        Some((name.to_owned(), value.filter(|value| !value.is_empty())?))
    };
    tags.into_iter().filter_map(known).collect()
}
