//! `number`: the same value, however it is written.

use async_trait::async_trait;
use evalsweep_grid::CallError;

use super::{Case, Scorer};
use crate::{
    answers::numbers,
    asker::{Asker, shortened},
    benchmarks::Grade,
};

pub struct Number;

#[async_trait]
impl Scorer for Number {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, CallError> {
        let answer = case.answer.replace("{,}", ",");
        let boxed = answer.rsplit_once("\\boxed{").and_then(|(_, rest)| rest.split_once('}'));
        let value = match boxed {
            Some((boxed, _)) if !boxed.contains("frac") => numbers(boxed).last(),
            _ => numbers(&answer.replace("}{", "/")).last(),
        };
        Ok(value.map(|value| {
            let is_right = case.expected.iter().any(|expected| numbers(expected).eq([value]));
            Grade::new(value.to_string(), is_right)
        }))
    }

    fn check(&self, expected: &str) -> Result<(), String> {
        match numbers(expected).count() {
            1 => Ok(()),
            _ => Err(format!("{:?} is not one number, such as 1,234.5", shortened(expected, 60))),
        }
    }
}
