//! `choice` and `letter`: the letter of the right option.

use async_trait::async_trait;
use evalsweep_core::Failure;

use super::{Case, Scorer};
use crate::{
    answers::{opening_choice, read_choice, read_letter},
    asker::{Asker, shortened},
    benchmarks::Grade,
    question::{MAX_OPTIONS, Question, letter, letter_index},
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

/// For a question that lists its own options.
pub struct Letter;

/// The index of an answer such as `B` or `(B)`.
pub fn expected_letter(expected: &str) -> Option<usize> {
    letter_index(expected.trim().trim_matches(['(', ')', '.']))
}

#[async_trait]
impl Scorer for Letter {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, Failure> {
        Ok(read_letter(case.answer, MAX_OPTIONS).map(|index| {
            let is_right = case.expected.iter().any(|it| expected_letter(it) == Some(index));
            Grade::new(letter(index).to_string(), is_right)
        }))
    }

    fn check(&self, expected: &str) -> Result<(), String> {
        let problem =
            || format!("{:?} is not one letter, such as B or (B)", shortened(expected, 60));
        expected_letter(expected).map(drop).ok_or_else(problem)
    }
}

pub fn grade_choice(reply: &str, options: &[String], expected: &str) -> Option<Grade> {
    let index = read_choice(reply, options)?;
    let predicted = letter(index).to_string();
    // A dataset may offer the right answer twice.
    let right = letter_index(expected).and_then(|right| options.get(right));
    let is_right = right.map(|it| it.trim()) == Some(options.get(index)?.trim());
    Some(Grade::new(predicted, is_right).voting(options.get(index)?))
}
