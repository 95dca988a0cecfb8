//! LoCoMo: F1 over stemmed words, with a rule for each category of question.

use async_trait::async_trait;
use evalsweep_core::Failure;

use super::{Case, Scorer, porter::stem};
use crate::{answers::pattern, asker::Asker, benchmarks::Grade, scorers::text::overlap};

pattern!(FILLER, r"\b(?:a|an|the|and)\b");

pub struct Locomo;

#[async_trait]
impl Scorer for Locomo {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, Failure> {
        let (answer, expected) = (case.answer, case.expected.first().map_or("", String::as_str));
        let score = match case.facts["category"].as_u64() {
            // Each part of a list is matched with the reply's best part.
            Some(1) => {
                let given = Vec::from_iter(answer.split(',').map(stems));
                let best =
                    |part| given.iter().map(|it| overlap(it, stems(part))).fold(0.0, f64::max);
                expected.split(',').map(best).sum::<f64>() / expected.split(',').count() as f64
            }
            // What follows a semicolon is the reason.
            Some(3) => {
                overlap(&stems(answer), stems(expected.split(';').next().unwrap_or(expected)))
            }
            Some(5) => ["no information available", "not mentioned"]
                .iter()
                .any(|it| answer.to_lowercase().contains(it))
                .into(),
            _ => overlap(&stems(answer), stems(expected)),
        };
        Ok(Some(Grade::new(answer, score)))
    }
}

fn stems(text: &str) -> Vec<String> {
    let bare = text.to_lowercase().replace(|c: char| c.is_ascii_punctuation(), "");
    FILLER.replace_all(&bare, " ").split_whitespace().map(stem).collect()
}
