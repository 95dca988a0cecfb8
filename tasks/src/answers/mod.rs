//! Reads answers out of replies, as models really write them.

mod json;
mod letter;

use std::borrow::Cow;

pub use self::{
    json::read_json,
    letter::{read_choice, read_letter},
};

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
