//! `exact`, `contains` and `f1`: comparisons of text.

use async_trait::async_trait;
use evalsweep_core::Failure;

use super::{Case, Scorer};
use crate::{
    answers::{folded, joins_particles, pattern, plain},
    asker::Asker,
    benchmarks::Grade,
    words::is_unspaced,
};

/// How much of the text before a match can show that it is inside a number.
const REACH: usize = 8;

pattern!(NUMBER_BEGUN, r"(?:[0-9][./:^]|(?:^|[^\w)])[-.]\$?)$");
pattern!(NUMBER_GOES_ON, r"^(?:[./:^][0-9]|,[0-9]{1,3}(?:[^0-9]|$))");
pattern!(GROUP, r"^[0-9]{1,3}(?:[^0-9]|$)");
// All of ASCII's punctuation, but for a number's sign, decimal point and fraction bar.
pattern!(PUNCTUATION, r"(?<kept>(?:^|\s)-\b|\b[./]\b)(?<digit>[0-9])|[[:punct:]]");

/// Scores an answer against one expected answer.
pub struct Comparison {
    score: fn(&str, &str) -> f64,
    can_match_all: bool,
}

pub const EXACT: Comparison = Comparison {
    score: |answer, expected| (plain(answer) == plain(expected)).into(),
    can_match_all: false,
};
pub const CONTAINS: Comparison =
    Comparison { score: |answer, expected| contains(answer, expected).into(), can_match_all: true };
pub const F1: Comparison = Comparison { score: f1, can_match_all: true };

#[async_trait]
impl Scorer for Comparison {
    async fn score(&self, case: &Case<'_>, _: &mut Asker<'_>) -> Result<Option<Grade>, Failure> {
        let score = case.combined(|expected| (self.score)(case.answer, expected));
        Ok(Some(Grade::new(case.answer, score)))
    }

    fn can_match_all(&self) -> bool {
        self.can_match_all
    }
}

/// As whole words and numbers: neither "42" nor "4.5" contains "4".
fn contains(answer: &str, expected: &str) -> bool {
    let (answer, expected) = (plain(answer), plain(expected));

    let in_word = |c: char| c.is_alphanumeric() && !is_unspaced(c) && !joins_particles(c);
    let is_digit = |c: char| c.is_ascii_digit();
    answer.match_indices(&expected).any(|(at, found)| {
        let before =
            answer.get(answer.ceil_char_boundary(at.saturating_sub(REACH))..at).unwrap_or_default();
        let (rest, after) = (
            answer.get(at..).unwrap_or_default(),
            answer.get(at + found.len()..).unwrap_or_default(),
        );
        let is_group = before.strip_suffix(',').is_some_and(|it| it.ends_with(is_digit))
            && GROUP.is_match(rest);
        let splits_word = before.ends_with(in_word)
            && found.starts_with(|c| in_word(c) || c == '-')
            || after.starts_with(in_word) && found.ends_with(in_word);
        let splits_number = found.starts_with(is_digit)
            && (is_group || NUMBER_BEGUN.is_match(before))
            || found.ends_with(is_digit) && NUMBER_GOES_ON.is_match(after);
        !splits_word && !splits_number
    })
}

/// SQuAD's: in lower case, without punctuation and articles. As in MLQA, a character of a script
/// without spaces is a word.
fn tokens(text: &str) -> Vec<String> {
    let lower = folded(text).to_lowercase();
    let bare = PUNCTUATION.replace_all(&lower, |found: &regex::Captures| {
        let is_in_number = |kept: regex::Match| {
            kept.as_str().ends_with('-')
                || lower
                    .get(..kept.start())
                    .is_some_and(|it| it.ends_with(|c: char| c.is_ascii_digit()))
        };
        let part = |name| found.name(name).map_or("", |it| it.as_str());
        let kept = if found.name("kept").is_some_and(is_in_number) { part("kept") } else { "" };
        format!("{kept}{}", part("digit"))
    });
    let spaced = |c: char| if is_unspaced(c) { format!(" {c} ") } else { c.to_string() };
    let bare: String = bare.chars().map(spaced).collect();
    bare.split_whitespace()
        .filter(|word| !["a", "an", "the"].contains(word))
        .map(String::from)
        .collect()
}

fn f1(answer: &str, expected: &str) -> f64 {
    let wanted = tokens(expected);
    if wanted.is_empty() {
        (EXACT.score)(answer, expected)
    } else {
        overlap(&tokens(answer), wanted)
    }
}

/// The F1 of two bags of words.
pub(super) fn overlap(given: &[String], mut wanted: Vec<String>) -> f64 {
    let (total, mut common) = ((given.len() + wanted.len()).max(1), 0.0);
    for word in given {
        if let Some(at) = wanted.iter().position(|other| other == word) {
            wanted.swap_remove(at);
            common += 1.0;
        }
    }
    2.0 * common / total as f64
}
