//! Reads answers out of replies, as models really write them.

mod json;
mod letter;
mod number;

use std::borrow::Cow;

pub use self::{
    json::{json_values, read_json},
    letter::{read_choice, read_letter},
    number::numbers,
};

/// Declares a regular expression, given in pieces, that is compiled when it is first used.
macro_rules! pattern {
    ($name:ident, $($piece:expr),+) => {
        static $name: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(concat!($($piece),+)).expect("a fixed pattern, which tests compile")
        });
    };
}
pub(crate) use pattern;

const REASONING_TAGS: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<reasoning>", "</reasoning>")];

/// Removes reasoning, closed or not. A chat template may have opened the tag in the prompt.
pub fn without_reasoning(reply: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(reply);
    for (open, close) in REASONING_TAGS {
        if text.contains(open) || text.contains(close) {
            let mut stretches: Vec<&str> = text.split(close).collect();
            let last = stretches.pop().unwrap_or_default();
            let before = stretches.iter().filter_map(|text| Some(text.split_once(open)?.0));
            text = Cow::Owned(before.chain(last.split(open).next()).collect());
        }
    }
    text
}
