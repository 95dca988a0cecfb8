//! The scorers that a task file can name.

mod choice;
mod judge;
mod number;
mod published;
mod text;
mod via;

use async_trait::async_trait;
use evalsweep_core::{Failure, Role, text::suggestion};
use serde_json::Value;

pub use self::choice::{expected_letter, grade_choice};
use crate::{
    asker::Asker,
    benchmarks::{Grade, Judging},
    question::Question,
};

static SCORERS: &[(&str, &dyn Scorer)] = &[
    ("choice", &choice::Choice),
    ("letter", &choice::Letter),
    ("number", &number::Number),
    ("exact", &text::EXACT),
    ("contains", &text::CONTAINS),
    ("f1", &text::F1),
    ("judge", &judge::WITH_PARTIAL_CREDIT),
    ("judge-binary", &judge::BINARY),
    ("substring", &published::Substring),
    ("locomo", &published::Locomo),
    ("babilong", &published::Babilong),
    ("mrcr", &published::Mrcr),
    ("longbench-v2", &published::LongBench),
];

/// One answer to be scored.
pub struct Case<'a> {
    /// As the task names it.
    pub scorer: &'a str,
    pub question: &'a Question,
    /// Whole, but for its reasoning.
    pub reply: &'a str,
    /// The reply, or what `extract` took from it.
    pub answer: &'a str,
    /// Any of these is right. For a choice there is one: its letter.
    pub expected: &'a [String],
    /// Whether the score is the share of `expected` that is given.
    pub wants_all: bool,
    pub rubric: &'a str,
    /// The task's `facts`, or for a program the row.
    pub facts: &'a Value,
}

impl Case<'_> {
    /// Of the scores against each expected answer.
    fn combined(&self, score: impl Fn(&str) -> f64) -> f64 {
        let scores = self.expected.iter().map(|it| score(it));
        if self.wants_all {
            scores.sum::<f64>() / self.expected.len().max(1) as f64
        } else {
            scores.fold(0.0, f64::max)
        }
    }
}

#[async_trait]
pub trait Scorer: Sync {
    /// `None` if the answer is not of the kind that it scores.
    async fn score(&self, case: &Case<'_>, asker: &mut Asker<'_>)
    -> Result<Option<Grade>, Failure>;

    /// Refuses, while the dataset is read, an expected answer that it could never match.
    fn check(&self, _expected: &str) -> Result<(), String> {
        Ok(())
    }

    /// What to score of a reply that was cut off, if it can be told to open with its answer.
    fn opening<'a>(&self, _cut_off: &'a str, _: &Question) -> Option<&'a str> {
        None
    }

    /// What is amiss with an item, to follow "3 of 10 items".
    fn flaw(&self, _expected: &str, _facts: &Value) -> Option<&'static str> {
        None
    }

    /// What a judge grades by, unless the task has a rubric of its own.
    fn rubric(&self) -> &'static str {
        ""
    }

    fn can_match_all(&self) -> bool {
        false
    }

    /// Whether it picks among lettered options.
    fn is_choice(&self) -> bool {
        false
    }

    fn judging(&self) -> Judging {
        Judging::Never
    }
}

pub fn find(name: &str) -> Result<&'static dyn Scorer, String> {
    if Role::of_program(name).is_some() {
        return Ok(&via::Via);
    }
    let found = SCORERS.iter().find(|(known, _)| *known == name).map(|(_, scorer)| *scorer);
    found.ok_or_else(|| {
        let hint = suggestion(name, SCORERS.iter().map(|(known, _)| *known));
        format!("`{name}` is not a scorer{hint}")
    })
}
