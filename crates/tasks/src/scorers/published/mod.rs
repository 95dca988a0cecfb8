//! Benchmarks' own metrics, quirks included, so that scores can stand beside published ones.

mod babilong;
mod locomo;
mod mrcr;
mod porter;

use async_trait::async_trait;
use evalsweep_core::Failure;

pub use self::{babilong::Babilong, locomo::Locomo, mrcr::Mrcr};
use super::{Case, Scorer, grade_choice};
use crate::{
    answers::{opening_choice, pattern},
    asker::Asker,
    benchmarks::Grade,
    question::Question,
};

pattern!(IN_BRACKETS, r"The correct answer is \(([A-D])\)");
pattern!(BARE, r"The correct answer is ([A-D])");

/// The first letter in LongBench v2's own phrase, or else the one that `choice` reads.
pub struct LongBench;

#[async_trait]
impl Scorer for LongBench {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, Failure> {
        let plain = case.answer.replace('*', "");
        let stated = IN_BRACKETS.captures(&plain).or_else(|| BARE.captures(&plain));
        let answer = stated.and_then(|it| it.get(1)).map_or(case.answer, |it| it.as_str());
        Ok(grade_choice(answer, &case.question.options, &case.expected.concat()))
    }

    fn opening<'a>(&self, cut_off: &'a str, question: &Question) -> Option<&'a str> {
        opening_choice(cut_off, &question.options)
    }

    fn is_choice(&self) -> bool {
        true
    }
}

/// RULER's: the expected text anywhere in the reply, in any case, even inside a longer word.
pub struct Substring;

#[async_trait]
impl Scorer for Substring {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, Failure> {
        let reply = case.answer.to_lowercase().replace(|c| c < ' ', "\n");
        let score = case.combined(|expected| reply.contains(&expected.to_lowercase()).into());
        Ok(Some(Grade::new(case.answer, score)))
    }

    /// RULER caps replies at a few dozen tokens, and scores what fits.
    fn opening<'a>(&self, cut_off: &'a str, _: &Question) -> Option<&'a str> {
        Some(cut_off)
    }

    fn can_match_all(&self) -> bool {
        true
    }
}
