//! `number`: the same value, however it is written.

use async_trait::async_trait;
use evalsweep_core::Failure;

use super::{Case, Scorer};
use crate::{
    answers::{read_number, whole_number},
    asker::{Asker, shortened},
    benchmarks::Grade,
    question::Question,
};

pub struct Number;

#[async_trait]
impl Scorer for Number {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, Failure> {
        Ok(read_number(case.answer).map(|given| {
            let is_right = case.expected.iter().any(|it| whole_number(it).as_ref() == Some(&given));
            Grade::new(given.to_string(), is_right)
        }))
    }

    fn check(&self, expected: &str) -> Result<(), String> {
        whole_number(expected).map(drop).ok_or_else(|| {
            format!(
                "{:?} is not one number, such as 1,234.5 or 3/4; correct it, or score by `exact` or `judge`",
                shortened(expected, 60)
            )
        })
    }

    /// A whole first line, since a number that was cut off is another number.
    fn opening<'a>(&self, cut_off: &'a str, _: &Question) -> Option<&'a str> {
        let (line, _) = cut_off.trim_start().split_once('\n')?;
        let stated = line.rsplit_once(':').filter(|(lead, _)| lead.len() <= "**Final answer".len());
        let stated = stated.filter(|(lead, _)| lead.to_lowercase().contains("answer"));
        let value =
            stated.map(|(_, value)| value).or(line.strip_prefix("The answer is")).unwrap_or(line);
        whole_number(value).map(|_| line)
    }
}
