//! A dataset's columns, from all its rows: the task that obvious ones need no file for, and those
//! that a task seems to have overlooked.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Settings,
    definition::{Definition, Options},
};
use crate::answers::pattern;
use evalsweep_datasets::{Row, plain_name};

const QUESTION: &[&str] = &["question", "prompt", "problem", "query", "input"];
const ANSWER: &[&str] = &[
    "answer",
    "expected",
    "answerkey",
    "correctanswer",
    "correctletter",
    "target",
    "label",
    "gold",
    "answers",
    "output",
];
const OPTIONS: &[&str] = &["choices", "options"];
const HISTORY: &[&str] = &["history", "context", "passage", "documents"];
const TAGS: &[&str] = &["subject", "category"];

/// Rows whose keys are data, such as ids, would otherwise make a column each.
const MAX_COLUMNS: usize = 20_000;
/// A column this long is reading matter, whatever its name.
const LONG_BYTES: usize = 1000;
/// One with a history's name needs only to be more than a label.
const SENTENCE_BYTES: usize = 20;

pattern!(
    LIKE_HISTORY,
    r"(?:^|_)(?:history|context|ctx|passage|document|doc|article|story|conversation|dialog(?:ue)?|haystack|",
    r"session|message|paragraph|text|input|table|premise|transcript|background|narrative|fact)s?(?:$|_)"
);
pattern!(
    LIKE_OPTIONS,
    r"choice|option|candidate|ending|distractor|incorrect|wrong|alternative|^(?:sol|answer|op)_?[a-e1-9]$|^mc[0-9]"
);
pattern!(
    NOT_FOR_THE_PROMPT,
    r"solution|expla|rationale|reason|answer$|response|completion|feedback|canary|(?:^|_)(?:ids?|dates?|url|type|length|count|index)$"
);

#[derive(Default)]
pub struct Columns(BTreeMap<String, Column>);

#[derive(Default)]
struct Column {
    filled: usize,
    bytes: usize,
}

impl Columns {
    pub fn of(rows: impl Iterator<Item = Row>) -> Self {
        let mut columns = BTreeMap::<_, Column>::new();
        for (name, value) in rows.flatten() {
            if columns.len() < MAX_COLUMNS || columns.contains_key(&name) {
                let (column, bytes) = (columns.entry(name).or_default(), size(&value));
                column.filled += usize::from(bytes > 0);
                column.bytes += bytes;
            }
        }
        Self(columns)
    }

    /// The template of the first of `names` that a column has. Columns with something in them go first.
    fn find(&self, names: &[&str], may_be_empty: bool) -> Option<String> {
        let among = |least_filled| {
            let columns = self.0.iter().filter(move |(_, column)| column.filled >= least_filled);
            names.iter().find_map(|name| columns.clone().find(|(key, _)| bare(key) == *name))
        };
        let (column, _) = among(1).or_else(|| among(0).filter(|_| may_be_empty))?;
        Some(format!("row[{}]", json!(column)))
    }

    pub fn definition(&self) -> Result<Definition, String> {
        let required =
            |names, may_be_empty| Some(format!("{{{{ {} }}}}", self.find(names, may_be_empty)?));
        let optional =
            |names: &[&str]| Some(format!("{{{{ {} | default('') }}}}", self.find(names, false)?));
        let (Some(question), Some(expected)) = (required(QUESTION, true), required(ANSWER, true))
        else {
            return Err(format!(
                "the columns ({}) are not those of a built-in task, nor a `question` and an `answer`; \
                 write a task file and name it as the dataset's `task`",
                Vec::from_iter(self.0.keys().map(String::as_str)).join(", ")
            ));
        };
        let lettered = ('a'..='z').map_while(|letter| {
            optional(&[&letter.to_string(), &format!("option{letter}"), &format!("choice{letter}")])
        });
        let lettered = Some(lettered.collect::<Vec<_>>()).filter(|columns| columns.len() > 1);
        let options =
            required(OPTIONS, false).map(Options::Together).or(lettered.map(Options::Each));
        let (scorer, instruction) = match options {
            Some(_) => ("choice", None),
            None => ("exact", Some("Reply with the answer and nothing else.".into())),
        };
        Ok(Definition {
            question,
            expected,
            options,
            history: optional(HISTORY),
            id: optional(&["id"]),
            tags: TAGS
                .iter()
                .filter_map(|name| Some((name.to_string(), optional(&[name])?)))
                .collect(),
            settings: Settings { scorer: scorer.into(), instruction, ..Settings::default() },
            ..Definition::default()
        })
    }

    /// The columns that these templates name.
    pub fn named_in<'a>(&'a self, templates: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let names = |template: &str, name: &str| {
            let in_name = |c: char| c.is_alphanumeric() || c == '_';
            let expressions = template.split("{{").flat_map(|it| it.split("{%")).skip(1);
            expressions.filter_map(|it| it.split("}}").next()?.split("%}").next()).any(|code| {
                let around =
                    |(at, found): (usize, &str)| code.get(..at).zip(code.get(at + found.len()..));
                let mut uses = code.match_indices(name).filter_map(around);
                uses.any(|(before, after)| {
                    !before.ends_with(in_name) && !after.starts_with(in_name)
                })
            })
        };
        let is_named = move |name: &&str| {
            templates.iter().any(|it| names(it, name) || names(it, &plain_name(name)))
        };
        self.0.keys().map(String::as_str).filter(is_named)
    }

    /// A warning for each column that no prompt holds, and that looks as if one should.
    pub fn overlooked(&self, definition: &Definition) -> Vec<String> {
        let templates = definition.templates();
        let templates = Vec::from_iter(templates.iter().map(String::as_str));
        let used = Vec::from_iter(self.named_in(&templates));
        let warning = |(name, column): (&String, &Column)| {
            let (plain, bytes) = (plain_name(name), column.bytes.checked_div(column.filled)?);
            let key = match () {
                () if LIKE_OPTIONS.is_match(&plain) && definition.options.is_none() => "options",
                () if NOT_FOR_THE_PROMPT.is_match(&plain) => return None,
                () if bytes >= LONG_BYTES
                    || (bytes >= SENTENCE_BYTES && LIKE_HISTORY.is_match(&plain)) =>
                {
                    "history"
                }
                () => return None,
            };
            Some(format!(
                "the column `{name}` (about {bytes} bytes a row) looks like {key}, but no model sees it; \
                 use it as `{key}` in a task file, or list it there under `unused`"
            ))
        };
        let is_known = |name: &str| {
            used.contains(&name) || definition.unused.iter().any(|it| bare(it) == bare(name))
        };
        self.0.iter().filter(|(name, _)| !is_known(name)).filter_map(warning).collect()
    }
}

fn size(value: &Value) -> usize {
    match value {
        Value::Null => 0,
        Value::String(text) => text.trim().len(),
        Value::Array(values) => values.iter().map(size).sum(),
        Value::Object(fields) => fields.values().map(size).sum(),
        Value::Bool(_) | Value::Number(_) => 1,
    }
}

/// `Answer Key`, `answer_key` and `answerKey` are one name.
fn bare(column: &str) -> String {
    column.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
