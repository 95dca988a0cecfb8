//! A dataset's columns, from all its rows, and the task that obvious ones need no file for.

use std::collections::BTreeMap;

use evalsweep_datasets::{DatasetError, Layout, Row, plain_name};
use serde_json::{Value, json};

use crate::{answers::pattern, asker::shortened};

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
pattern!(IDENTIFIER, r"^[A-Za-z][A-Za-z0-9_]*$");
pattern!(JINJA_WORD, r"^(?i:true|false|none|in|is|not|and|or|if|else|loop|self|row)$");
pattern!(LIKE_AN_ID, r"(?:^|_)(?:q|u|uu|gu)?id$|^(?:idx|ind|index)$");

#[derive(Default)]
pub struct Columns(BTreeMap<String, Column>);

#[derive(Default)]
pub struct Column {
    filled: usize,
    bytes: usize,
    /// Whether any value is more than a number or a switch.
    pub has_text: bool,
    /// Whether any is an object, or a list that holds one.
    pub has_objects: bool,
    /// The start of its first value.
    pub sample: String,
}

impl Column {
    /// Of the rows that fill it.
    pub fn mean_bytes(&self) -> usize {
        self.bytes.checked_div(self.filled).unwrap_or(0)
    }

    fn add(&mut self, value: &Value) {
        let bytes = size(value);
        if bytes == 0 {
            return;
        }
        if self.filled == 0 {
            self.sample = shortened(&value.to_string(), 70);
        }
        (self.filled, self.bytes) = (self.filled + 1, self.bytes + bytes);
        self.has_text |= match value {
            Value::String(text) => text.trim().parse::<f64>().is_err(),
            other => other.is_array() || other.is_object(),
        };
        self.has_objects |=
            value.is_object() || value.as_array().is_some_and(|it| it.iter().any(Value::is_object));
    }
}

/// How a template names the column.
pub fn variable(column: &str) -> String {
    match IDENTIFIER.is_match(column) && !JINJA_WORD.is_match(column) {
        true => column.to_owned(),
        false => format!("row[{}]", json!(column)),
    }
}

pub fn required(column: &str) -> String {
    format!("{{{{ {} }}}}", variable(column))
}

pub fn optional(column: &str) -> String {
    format!("{{{{ {} | default('') }}}}", variable(column))
}

impl Columns {
    /// A row that cannot be read is reported when its turn comes, if the run goes that far.
    pub fn of_data(data: &Layout) -> Result<Self, DatasetError> {
        let mut columns = BTreeMap::<_, Column>::new();
        for (name, value) in
            data.clone().records()?.map_while(Result::ok).flat_map(|record| record.row)
        {
            if columns.len() < MAX_COLUMNS || columns.contains_key(&name) {
                columns.entry(name).or_default().add(&value);
            }
        }
        Ok(Self(columns))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Those that some row has something in.
    pub fn filled(&self) -> impl Iterator<Item = (&str, &Column)> + Clone {
        self.0
            .iter()
            .filter(|(_, column)| column.filled > 0)
            .map(|(name, column)| (name.as_str(), column))
    }

    pub fn id(&self) -> Option<&str> {
        self.filled().map(|(name, _)| name).find(|name| LIKE_AN_ID.is_match(&plain_name(name)))
    }

    /// The first of `names` that a column has. Columns with something in them go first.
    fn find(&self, names: &[&str], may_be_empty: bool) -> Option<&str> {
        let among = |least_filled| {
            let columns = self.0.iter().filter(move |(_, column)| column.filled >= least_filled);
            names.iter().find_map(|name| columns.clone().find(|(key, _)| bare(key) == *name))
        };
        Some(among(1).or_else(|| among(0).filter(|_| may_be_empty))?.0)
    }

    /// The keys of the task file that the columns' names alone tell.
    pub fn task(&self) -> Row {
        let filled = |names: &[&str]| self.find(names, false).map(optional);
        let lettered = ('a'..='z').map_while(|letter| {
            filled(&[&letter.to_string(), &format!("option{letter}"), &format!("choice{letter}")])
        });
        let lettered = Some(Vec::from_iter(lettered)).filter(|columns| columns.len() > 1);
        let options =
            self.find(OPTIONS, false).map(|it| json!(required(it))).or(lettered.map(Value::from));
        let tags = Row::from_iter(
            TAGS.iter().filter_map(|name| Some((name.to_string(), filled(&[name])?.into()))),
        );
        let keys = json!({
            "question": self.find(QUESTION, true).map(required),
            "expected": self.find(ANSWER, true).map(required),
            "instruction": options.is_none().then_some("Reply with the answer and nothing else."),
            "options": options,
            "history": filled(HISTORY),
            "id": filled(&["id"]),
            "tags": (!tags.is_empty()).then_some(tags),
            "strict": true,
        });
        keys.as_object()
            .into_iter()
            .flatten()
            .filter(|(_, it)| !it.is_null())
            .map(|(key, it)| (key.clone(), it.clone()))
            .collect()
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
pub fn bare(column: &str) -> String {
    column.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
