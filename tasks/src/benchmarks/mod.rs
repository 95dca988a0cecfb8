//! Benchmarks: how a kind of dataset is read, asked and scored. None knows a context mode.

pub(crate) mod horizon;
mod next_message;

use std::{collections::BTreeMap, path::Path};

use async_trait::async_trait;
use evalsweep_grid::{CallError, Item, Reply, TaskSpec, text::suggestion};
use serde_json::json;

use crate::{
    DatasetError, TaskError, TaskInfo,
    answers::read_choice,
    asker::Asker,
    files::Row,
    question::{Question, letter},
};

static BUILT_IN: &[BuiltIn] = &[horizon::KIND, next_message::KIND];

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
    ) -> Result<Option<Mark>, CallError>;

    fn judging(&self) -> Judging {
        Judging::Never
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
pub struct Mark {
    pub predicted: String,
    pub score: f64,
    pub metrics: BTreeMap<String, f64>,
}

impl Mark {
    pub fn new(predicted: impl Into<String>, score: impl Into<f64>) -> Self {
        Self { predicted: predicted.into(), score: score.into(), metrics: BTreeMap::new() }
    }

    pub fn of_choice(posed: &Posed, reply: &str) -> Option<Self> {
        let predicted = letter(read_choice(reply, &posed.question.options)?).to_string();
        let is_right = predicted == posed.expected;
        Some(Self::new(predicted, is_right))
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
        Reader { task, read: Box::new(self.read) }
    }
}

/// The reader for a dataset's `task`: a built-in's name, or a task file.
pub fn named(task: &Path) -> Result<Reader, DatasetError> {
    // A grid makes every `task` relative to itself, so only the last part can be a name.
    let name = crate::files::file_name(task);
    match BUILT_IN.iter().find(|kind| kind.name == name) {
        Some(kind) if !task.is_file() => Ok(kind.reader()),
        _ => {
            let hint = suggestion(&name, BUILT_IN.iter().map(|kind| kind.name));
            Err(DatasetError::new(task.display(), format!("no such task file or task{hint}")))
        }
    }
}

pub fn recognise(first: &Row) -> Result<Reader, String> {
    match BUILT_IN.iter().find(|kind| (kind.recognises)(first)) {
        Some(kind) => Ok(kind.reader()),
        None => Err("the columns fit no built-in task".into()),
    }
}

pub fn build(spec: &TaskSpec) -> Result<Box<dyn Benchmark>, TaskError> {
    match BUILT_IN.iter().find(|kind| kind.name == spec.kind) {
        Some(kind) => Ok((kind.build)()),
        None => Err(TaskError::UnknownKind(spec.kind.clone())),
    }
}

/// The tags whose value is known.
fn tags<const N: usize>(tags: [(&str, Option<String>); N]) -> BTreeMap<String, String> {
    let known = |(name, value): (&str, Option<String>)| {
        Some((name.to_owned(), value.filter(|value| !value.is_empty())?))
    };
    tags.into_iter().filter_map(known).collect()
}
