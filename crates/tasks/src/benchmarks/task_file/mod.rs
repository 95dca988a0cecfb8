//! A user's own benchmark: templates that make a question of each row, and a scorer.
//!
//! The client renders the templates as it reads, so workers see only finished questions.

mod columns;
mod definition;
mod doubt;
mod draft;
mod examples;
mod free_text;
mod key;
mod order;
mod reader;
mod review;
mod rows;
mod shapes;
mod templates;
mod unused;

use async_trait::async_trait;
use evalsweep_core::{Failure, Item, Reply, Role, Speaker, reasoning::from_first_line};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) use self::{definition::Definition, draft::draft, reader::open};
use super::{Benchmark, Grade, Judging, Posed};
use crate::{
    Graded, Ruling, TaskError, TaskInfo,
    asker::Asker,
    question::{LETTER_ONLY, Question, letter},
    scorers::{self, Case, Scorer},
};

pub(super) const KIND: &str = "task-file";

/// What workers need of a task file. Unset fields stay out of result keys.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Settings {
    scorer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    history_is_chat: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    extract: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rubric: Option<String>,
    /// Includes the worked examples.
    #[serde(skip_serializing_if = "String::is_empty")]
    introduction: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    instruction: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    shuffle: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean_over: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Body {
    question: String,
    options: Vec<String>,
    /// For a choice, the index of the right option.
    correct: Option<usize>,
    expected: Vec<String>,
    /// In place of the task's, whose worked examples have this item among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    introduction: Option<String>,
    /// That introduction is instead the one of its group of examples.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_example_group: bool,
    /// Where the question is a chat, the turns before its last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lead: Vec<(Speaker, String)>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    request: String,
    /// Where the task's is a template.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    rubric: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    wants_all: bool,
    /// For the scorer.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    facts: Value,
}

pub(super) fn build(settings: &Value) -> Result<Box<dyn Benchmark>, TaskError> {
    let task = TaskFile::new(Settings::deserialize(settings)?).map_err(TaskError::Invalid)?;
    Ok(Box::new(task))
}

struct TaskFile {
    settings: Settings,
    scorer: &'static dyn Scorer,
    extract: Option<Regex>,
}

impl TaskFile {
    fn new(settings: Settings) -> Result<Self, String> {
        let extract = settings.extract.as_deref().map(Regex::new).transpose();
        let extract =
            extract.map_err(|error| format!("`extract` is not a valid pattern: {error}"))?;
        Ok(Self { scorer: scorers::find(&settings.scorer)?, extract, settings })
    }

    fn rubric<'a>(&'a self, body: &'a Body) -> &'a str {
        let own = Some(&*body.rubric).filter(|it| !it.is_empty());
        own.or(self.settings.rubric.as_deref()).unwrap_or(self.scorer.rubric())
    }

    /// The last match's first group, or all of that match if it has none. With no `extract` it is the
    /// whole reply, less any label that it has copied from the examples.
    fn answer_in<'a>(&self, reply: &'a str, has_examples: bool) -> Option<&'a str> {
        let answer = match &self.extract {
            Some(pattern) => {
                let found = pattern.captures_iter(reply).last()?;
                found.iter().skip(1).flatten().next().or_else(|| found.get(0))?.as_str()
            }
            // A judge is shown the reply as it is.
            _ if has_examples && !self.is_choice() && matches!(self.judging(), Judging::Never) => {
                reply.trim_start().strip_prefix(examples::ANSWER_LABEL).unwrap_or(reply)
            }
            _ => reply,
        };
        // A program may run it as code.
        let answer =
            if self.program().is_some() { from_first_line(answer) } else { answer.trim_start() };
        Some(answer.trim_end()).filter(|answer| !answer.is_empty())
    }
}

#[async_trait]
impl Benchmark for TaskFile {
    fn info(&self) -> TaskInfo {
        let mut view = json!({"tags": self.settings.tags, "choices": self.scorer.is_choice()});
        if let Some(tag) = &self.settings.mean_over {
            view["mean_over"] = json!(tag);
        }
        let title = self
            .settings
            .title
            .clone()
            .unwrap_or_else(|| format!("Scored by {}", self.settings.scorer));
        TaskInfo { title, shares_prefix: true, view }
    }

    fn pose(&self, item: &Item, seed: u64) -> serde_json::Result<Posed> {
        let body = Body::deserialize(&item.body)?;
        let (options, right) = order::shown(&body, self.settings.shuffle, seed);
        let expected =
            right.map_or_else(|| body.expected.join(" | "), |place| letter(place).into());
        let flaws = [
            (
                body.introduction.is_some() && !body.has_example_group,
                "are among the worked examples; their own is left out of their prompts, and the next one is shown",
            ),
            (
                self.settings.shuffle && order::refer_to_each_other(&body.options),
                "have options that refer to others, so `shuffle` leaves those in place",
            ),
            (
                self.settings.scorer == "exact" && expected.contains('\n'),
                "expect an answer of several lines, which `exact` will hardly ever match; \
                 a task file can pick out the part that counts",
            ),
        ];
        let usual = if self.scorer.is_choice() { LETTER_ONLY } else { "" };
        let question = Question {
            introduction: body.introduction.unwrap_or_else(|| self.settings.introduction.clone()),
            history: item.history.clone(),
            summary_topic: "the facts that someone might later ask about".into(),
            history_is_chat: self.settings.history_is_chat,
            lead: body.lead,
            request: body.request,
            text: body.question,
            options,
            instruction: self.settings.instruction.as_deref().unwrap_or(usual).into(),
            ..Question::default()
        };
        let flaw = flaws
            .into_iter()
            .find_map(|(is_so, flaw)| is_so.then_some(flaw))
            .or_else(|| self.scorer.flaw(&expected, &body.facts));
        Ok(Posed { question, expected, flaw })
    }

    async fn score(
        &self,
        item: &Item,
        posed: &Posed,
        reply: &Reply,
        asker: &mut Asker<'_>,
    ) -> Result<Option<Grade>, Failure> {
        let has_examples = posed.question.introduction.ends_with("</example>");
        let Some(answer) = self.answer_in(&reply.text, has_examples) else { return Ok(None) };
        let body = Body::deserialize(&item.body).map_err(super::damaged)?;
        let case = Case {
            scorer: &self.settings.scorer,
            question: &posed.question,
            reply: &reply.text,
            answer,
            expected: if body.correct.is_some() {
                std::slice::from_ref(&posed.expected)
            } else {
                &body.expected
            },
            wants_all: body.wants_all,
            rubric: self.rubric(&body),
            facts: &body.facts,
        };
        self.scorer.score(&case, asker).await
    }

    fn rulings(
        &self,
        item: &Item,
        question: &Question,
        graded: &Graded,
    ) -> serde_json::Result<Vec<Ruling>> {
        let body = Body::deserialize(&item.body)?;
        let reference = body.expected.join("\nor: ");
        Ok(Vec::from_iter(self.answer_in(graded.reply, false).map(|answer| Ruling {
            part: "answer",
            rubric: self.rubric(&body).into(),
            question: question.asked(),
            reference,
            answer: answer.into(),
            grade: graded.score,
        })))
    }

    fn opening<'a>(&self, cut_off: &'a str, question: &Question) -> Option<&'a str> {
        let Some(pattern) = &self.extract else { return self.scorer.opening(cut_off, question) };
        let found = pattern.find(cut_off)?;
        let is_first = !cut_off.get(..found.start())?.contains(char::is_alphanumeric);
        // A match that runs to the cut may be part of a longer one.
        let is_whole = found.end() < cut_off.len()
            || !cut_off.ends_with(char::is_alphanumeric)
            || self.is_choice();
        cut_off.get(..found.end()).filter(|_| is_first && is_whole)
    }

    fn has_own_introduction(&self) -> bool {
        !self.settings.introduction.is_empty()
    }

    fn program(&self) -> Option<Role> {
        Role::of_program(&self.settings.scorer)
    }

    fn judging(&self) -> Judging {
        self.scorer.judging()
    }

    fn is_choice(&self) -> bool {
        self.scorer.is_choice()
    }
}
