//! The one idea of a word, for overlap and search.

use std::borrow::Cow;

/// Runs of letters and digits, in lower case. In scripts without spaces each character is one.
pub fn words(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
        let first = rest.chars().next()?;
        let end = match is_unspaced(first) {
            true => first.len_utf8(),
            false => {
                rest.find(|c: char| !c.is_alphanumeric() || is_unspaced(c)).unwrap_or(rest.len())
            }
        };
        let word;
        (word, rest) = rest.split_at_checked(end)?;
        let is_lower = word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        Some(if is_lower { Cow::Borrowed(word) } else { Cow::Owned(word.to_lowercase()) })
    })
}

/// Japanese kana and Chinese characters.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}
