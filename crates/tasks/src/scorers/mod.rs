//! The scorers that a task file can name.

mod choice;
mod judge;
mod number;
mod text;

use async_trait::async_trait;
use evalsweep_grid::{CallError, text::suggestion};

pub use self::{choice::grade_choice, judge::RUBRIC};
use crate::{
    asker::Asker,
    benchmarks::{Grade, Judging},
    question::Question,
};

static SCORERS: &[(&str, &dyn Scorer)] = &[
    ("choice", &choice::Choice),
    ("number", &number::Number),
    ("exact", &text::EXACT),
    ("contains", &text::CONTAINS),
    ("f1", &text::F1),
    ("judge", &judge::Judge),
];

/// One answer to be scored.
pub struct Case<'a> {
    pub question: &'a Question,
    /// The reply, or what `extract` took from it.
    pub answer: &'a str,
    /// Any of these is right. For a choice there is one: its letter.
    pub expected: &'a [String],
    pub rubric: Option<&'a str>,
}

#[async_trait]
pub trait Scorer: Sync {
    /// `None` if the answer is not of the kind that it scores.
    async fn score(
        &self,
        case: &Case<'_>,
        asker: &mut Asker<'_>,
    ) -> Result<Option<Grade>, CallError>;

    /// Refuses, while the dataset is read, an expected answer that it could never match.
    fn check(&self, _expected: &str) -> Result<(), String> {
        Ok(())
    }

    /// What to score of a reply that was cut off, if it can be told to open with its answer.
    fn opening<'a>(&self, _cut_off: &'a str, _: &Question) -> Option<&'a str> {
        None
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
    let found = SCORERS.iter().find(|(known, _)| *known == name).map(|(_, scorer)| *scorer);
    found.ok_or_else(|| {
        let hint = suggestion(name, SCORERS.iter().map(|(known, _)| *known));
        format!("`{name}` is not a scorer{hint}")
    })
}
