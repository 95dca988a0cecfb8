//! The task file that a dataset with obvious columns does not need.

use serde_json::json;

use super::{
    Settings,
    definition::{Definition, Options},
};
use crate::files::Row;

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

pub fn definition(first: &Row) -> Result<Definition, String> {
    let template = |names: &[&str]| {
        let column = names.iter().find_map(|name| first.keys().find(|key| bare(key) == *name))?;
        Some(format!("row[{}]", json!(column)))
    };
    let required = |names| Some(format!("{{{{ {} }}}}", template(names)?));
    let optional = |names: &[&str]| Some(format!("{{{{ {} | default('') }}}}", template(names)?));
    let (Some(question), Some(expected)) = (required(QUESTION), required(ANSWER)) else {
        let columns: Vec<&str> = first.keys().map(String::as_str).collect();
        return Err(format!(
            "the columns ({}) are not those of a built-in task, nor a `question` and an `answer`; \
             write a task file and name it as the dataset's `task`",
            columns.join(", ")
        ));
    };
    let lettered = ('a'..='z').map_while(|letter| {
        optional(&[&letter.to_string(), &format!("option{letter}"), &format!("choice{letter}")])
    });
    let lettered = Some(lettered.collect::<Vec<_>>()).filter(|columns| columns.len() > 1);
    let options = required(OPTIONS).map(Options::Together).or(lettered.map(Options::Each));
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
        tags: TAGS.iter().filter_map(|name| Some((name.to_string(), optional(&[name])?))).collect(),
        settings: Settings { scorer: scorer.into(), instruction, ..Settings::default() },
        ..Definition::default()
    })
}

/// `Answer Key`, `answer_key` and `answerKey` are one name.
fn bare(column: &str) -> String {
    column.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
