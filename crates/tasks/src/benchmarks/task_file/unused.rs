//! Columns that a task makes no use of, or would send as they are stored.

use evalsweep_datasets::plain_name;
use serde_json::json;

use super::{
    columns::{Column, Columns, bare, required, variable},
    definition::Definition,
    doubt::Doubt,
};
use crate::answers::pattern;

/// A column this long is reading matter, whatever its name.
const LONG_BYTES: usize = 1000;
/// One with a history's name needs only to be more than a label.
const SENTENCE_BYTES: usize = 20;
/// A message names no more.
const MOST_NAMED: usize = 12;

pattern!(
    LIKE_HISTORY,
    r"(?:^|_)(?:history|context|ctx|passage|document|doc|article|story|conversation|dialog(?:ue)?|haystack|",
    r"session|message|paragraph|text|input|table|premise|transcript|background|narrative|fact)s?(?:$|_)"
);
pattern!(
    LIKE_OPTIONS,
    r"(?:^|_)(?:choice|option|candidate|ending|distractor|incorrect|wrong|alternative)s?(?:$|[_0-9])|",
    r"^(?:sol|answer|op)_?[a-e0-9]$|^mc[0-9]"
);
pattern!(
    LIKE_AN_ANSWER,
    r"answer|truth|gold|correct|expected|reference|target|label|^(?:outputs?|ans|gt|cop|key|result)$"
);
pattern!(
    WORKING,
    r"solution|expla|rationale|reason|feedback|canary|equation|formula|(?:^|_)(?:cot|tests?)(?:$|_)"
);
pattern!(A_REPLY, r"answer$|response|completion");
pattern!(
    LABELLING,
    r"(?:^|_)(?:(?:q|u|uu|gu)?ids?|idx|ind|index|no|number|dates?|url|type|length|count|source|src|split|level|",
    r"difficulty|subject|(?:sub)?category|domain|topic|task|year|lang|language|license|version|grade|tags?|dataset|user|file)$|",
    r"^unnamed|^$"
);

/// With a task file, only what looks like part of the prompt is in doubt. In a strict task, so is
/// all that is not plainly harmless.
fn is_in_doubt(name: &str, column: &Column, task: &Definition) -> bool {
    let (name, bytes) = (plain_name(name), column.mean_bytes());
    if LIKE_OPTIONS.is_match(&name) && !LABELLING.is_match(&name) && task.options.is_none() {
        return true;
    }
    if task.is_strict && is_like_an_answer(&name) {
        return true;
    }
    match (WORKING.is_match(&name) || LABELLING.is_match(&name), task.is_strict) {
        (true, _) => {
            bytes >= LONG_BYTES
                && !WORKING.is_match(&name)
                && !name.ends_with("ids")
                && !name.ends_with("dates")
        }
        (false, true) => column.has_text,
        (false, false) => {
            !A_REPLY.is_match(&name)
                && (bytes >= LONG_BYTES
                    || (bytes >= SENTENCE_BYTES && LIKE_HISTORY.is_match(&name)))
        }
    }
}

pub fn columns_in_doubt<'a>(columns: &'a Columns, task: &Definition) -> Vec<(&'a str, &'a Column)> {
    let templates = task.templates();
    let templates = Vec::from_iter(templates.iter().map(String::as_str));
    let used = Vec::from_iter(columns.named_in(&templates));
    let is_known = |name: &str| {
        used.contains(&name) || task.unused.iter().any(|it| it == "*" || bare(it) == bare(name))
    };
    columns
        .filled()
        .filter(|(name, column)| !is_known(name) && is_in_doubt(name, column, task))
        .collect()
}

pub fn is_like_options(column: &str) -> bool {
    LIKE_OPTIONS.is_match(&plain_name(column))
}

pub fn is_like_an_answer(column: &str) -> bool {
    let name = plain_name(column);
    LIKE_AN_ANSWER.is_match(&name)
        && !is_like_options(column)
        && !name.ends_with("type")
        && !name.starts_with("is_")
}

pub fn doubt(columns: &Columns, task: &Definition) -> Option<Doubt> {
    let all = Some(columns_in_doubt(columns, task)).filter(|it| !it.is_empty())?;
    let described = |(name, column): &(&str, &Column)| match () {
        () if is_like_options(name) => format!("`{name}` (which may hold options)"),
        () if is_like_an_answer(name) => format!("`{name}` (which may hold the right answer)"),
        () => format!("`{name}` (about {} bytes a row)", column.mean_bytes()),
    };
    let more = if all.len() > MOST_NAMED { ", and more" } else { "" };
    let listed = Vec::from_iter(all.iter().take(MOST_NAMED).map(described)).join(", ");
    let mut doubt = Doubt::new(format!("nothing would be made of {listed}{more}"));
    let texts = all.iter().filter(|(name, _)| !is_like_options(name) && !is_like_an_answer(name));
    if let Some((name, column)) = texts.max_by_key(|(_, column)| column.mean_bytes()) {
        let is_history =
            column.mean_bytes() >= LONG_BYTES || LIKE_HISTORY.is_match(&plain_name(name));
        doubt = match is_history && task.history.is_none() {
            true => doubt.or("history", required(name)),
            false => doubt.or("question", format!("{}\n\n{}", required(name), task.question)),
        };
    }
    if let Some((name, _)) = all.iter().find(|(name, _)| is_like_an_answer(name)) {
        doubt = doubt.or("expected", required(name));
    }
    let unused = task.unused.iter().map(String::as_str).chain(all.iter().map(|(name, _)| *name));
    Some(doubt.or("unused", if more.is_empty() { unused.collect() } else { json!(["*"]) }))
}

/// A column of objects that stands whole inside a longer text.
pub fn printed_objects<'a>(columns: &'a Columns, task: &Definition) -> Option<&'a str> {
    let texts =
        [Some(&task.question), task.request.as_ref(), task.history.as_ref()].into_iter().flatten();
    let texts = Vec::from_iter(texts.map(|text| text.replace(char::is_whitespace, "")));
    let is_printed = |name: &str| {
        let whole = format!("{{{{{}}}}}", variable(name));
        texts.iter().any(|text| text.contains(&whole) && *text != whole)
    };
    columns
        .filled()
        .find(|(name, column)| column.has_objects && is_printed(name))
        .map(|(name, _)| name)
}
