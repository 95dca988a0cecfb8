//! What a person is shown of an item, or of a judge's verdict. A sheet holds no label.

use std::collections::BTreeMap;

use evalsweep_core::{Block, Digest, Hasher, Item};
use serde::Serialize;
use serde_json::Value;

use crate::{Task, TaskError, answers::without_reasoning, history, question::Question};

/// People answer under the seed that `score` uses, so their letters mean the same options.
const SEED: u64 = 0;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Sheet {
    pub introduction: String,
    pub history: Vec<Section>,
    pub question: String,
    pub request: String,
    pub form: Form,
    /// Changes with what is asked, so that an answer is never taken for another question's.
    #[serde(skip)]
    pub stamp: Digest,
}

/// A session or a document.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Section {
    /// What an answer cites it by.
    pub id: Option<String>,
    pub heading: String,
    /// Authors, which may be empty, and their texts.
    pub entries: Vec<(String, String)>,
}

/// What the person fills in.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Form {
    Choice {
        options: Vec<String>,
    },
    #[default]
    Text,
    /// Evidence, a problem, and an action with its parameters.
    Case {
        person: Value,
        actions: Vec<Value>,
    },
}

/// One verdict of a judge, with what it had to go by.
#[derive(Debug, Clone, Default)]
pub struct Ruling {
    /// Which of a unit's verdicts it is.
    pub part: &'static str,
    pub rubric: String,
    pub question: String,
    pub reference: String,
    pub answer: String,
    /// 1, 0.5 or 0.
    pub grade: f64,
}

/// A stored result whose score came from a judge.
pub struct Graded<'a> {
    pub reply: &'a str,
    pub score: f64,
    pub metrics: &'a BTreeMap<String, f64>,
}

impl Sheet {
    /// With the question's own words, and a choice if it has options.
    pub(crate) fn plain(question: &Question, is_choice: bool) -> Self {
        let (request, form) = match is_choice {
            true => (question.request.clone(), Form::Choice { options: question.options.clone() }),
            false => (question.after_text(), Form::Text),
        };
        Self {
            introduction: question.introduction.clone(),
            history: question.history.iter().map(|block| Section::of(block)).collect(),
            question: question.lead_in() + &question.text,
            request,
            form,
            stamp: Digest::default(),
        }
    }
}

impl Section {
    fn of(block: &Block) -> Self {
        Self {
            id: block.fields.get("id").cloned(),
            heading: history::heading(block).trim().to_owned(),
            entries: block.messages().map(|(author, text)| (author.into(), text.into())).collect(),
        }
    }
}

impl Task {
    pub fn sheet(&self, item: &Item) -> Result<Sheet, TaskError> {
        let question = self.benchmark.pose(item, SEED)?.question;
        Ok(Sheet { stamp: stamp(item, &question), ..self.benchmark.sheet(item, &question)? })
    }

    /// The question and its options, in the order that this seed shows them.
    pub fn asked(&self, item: &Item, seed: u64) -> Result<(String, Vec<String>), TaskError> {
        let question = self.benchmark.pose(item, seed)?.question;
        Ok((question.asked(), question.options))
    }

    /// The verdicts behind a score.
    pub fn rulings(&self, item: &Item, seed: u64, of: Graded) -> Result<Vec<Ruling>, TaskError> {
        let question = self.benchmark.pose(item, seed)?.question;
        let reply = without_reasoning(of.reply);
        Ok(self.benchmark.rulings(item, &question, &Graded { reply: &reply, ..of })?)
    }
}

pub(crate) fn stamp(item: &Item, question: &Question) -> Digest {
    Hasher::new("sheet").text(&item.id).text(&question.text).json(&question.options).finish()
}
