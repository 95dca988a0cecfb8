//! `exact`, `contains` and `f1`: comparisons of text.

use async_trait::async_trait;
use evalsweep_grid::CallError;

use super::{Case, Scorer};
use crate::{
    asker::Asker,
    benchmarks::Grade,
    words::{is_unspaced, words},
};

/// Scores an answer against one expected answer.
pub struct Comparison(fn(&str, &str) -> f64);

pub const EXACT: Comparison =
    Comparison(|answer, expected| (plain(answer) == plain(expected)).into());
pub const CONTAINS: Comparison = Comparison(|answer, expected| contains(answer, expected).into());
pub const F1: Comparison = Comparison(f1);

#[async_trait]
impl Scorer for Comparison {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, CallError> {
        let scores = case.expected.iter().map(|expected| self.0(case.answer, expected));
        Ok(Some(Grade::new(case.answer, scores.fold(0.0, f64::max))))
    }
}

/// In lower case, singly spaced, and without the quotes, emphasis and full stop around it.
fn plain(text: &str) -> String {
    let spaced = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let bare = spaced.trim_end_matches('.').trim_matches(['"', '*', '`']).trim_end_matches('.');
    if bare.is_empty() { spaced } else { bare.to_owned() }
}

/// As whole words: "42" does not contain "4".
fn contains(answer: &str, expected: &str) -> bool {
    let (answer, expected) = (plain(answer), plain(expected));
    let in_word = |c: char| c.is_alphanumeric() && !is_unspaced(c);
    answer.match_indices(&expected).any(|(at, found)| {
        let before = answer.get(..at).unwrap_or_default();
        let after = answer.get(at + found.len()..).unwrap_or_default();
        let continues = before.ends_with(in_word) && found.starts_with(in_word);
        !(continues || after.starts_with(in_word) && found.ends_with(in_word))
    })
}

/// Over words, without articles.
fn f1(answer: &str, expected: &str) -> f64 {
    let bag = |text| words(text).filter(|word| !["a", "an", "the"].contains(&&**word));
    let (given, mut wanted): (Vec<_>, Vec<_>) = (bag(answer).collect(), bag(expected).collect());
    if wanted.is_empty() {
        return EXACT.0(answer, expected);
    }
    let (total, mut common) = (given.len() + wanted.len(), 0.0);
    for word in &given {
        if let Some(at) = wanted.iter().position(|other| other == word) {
            wanted.swap_remove(at);
            common += 1.0;
        }
    }
    2.0 * common / total as f64
}
