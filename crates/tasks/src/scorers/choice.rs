//! `choice`: the letter of the right option.

use async_trait::async_trait;
use evalsweep_core::Failure;

use super::{Case, Scorer};
use crate::{
    answers::{opening_choice, read_choice},
    asker::Asker,
    benchmarks::Grade,
    question::{Question, letter},
};

pub struct Choice;

#[async_trait]
impl Scorer for Choice {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, Failure> {
        Ok(grade_choice(case.answer, &case.question.options, &case.expected.concat()))
    }

    fn opening<'a>(&self, cut_off: &'a str, question: &Question) -> Option<&'a str> {
        opening_choice(cut_off, &question.options)
    }

    fn is_choice(&self) -> bool {
        true
    }
}

pub fn grade_choice(reply: &str, options: &[String], expected: &str) -> Option<Grade> {
    let index = read_choice(reply, options)?;
    let predicted = letter(index).to_string();
    let is_right = predicted == expected;
    Some(Grade::new(predicted, is_right).voting(options.get(index)?))
}
