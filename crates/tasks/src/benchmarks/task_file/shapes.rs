//! The shapes in which datasets keep options, answers and histories.

use std::sync::Arc;

use evalsweep_core::{Block, Entry, History, Speaker};
use serde_json::Value;

use crate::{
    history,
    question::{MAX_OPTIONS, letter},
    scorers::Scorer,
};
use evalsweep_datasets::{as_list, as_text, literal};

/// A history with no sessions of its own is cut from its start into blocks of about this size, so
/// that items which share a start share blocks.
const BLOCK_BYTES: usize = 4096;

#[derive(Default)]
pub struct Options {
    pub texts: Vec<String>,
    /// The dataset's own names for them, if it has any.
    pub labels: Vec<String>,
    pub are_numbers: bool,
}

impl Options {
    /// A list of texts or of `{label, text}`, `{label: [], text: []}`, `{A: …, B: …}`, any of these as text, or a line for each.
    pub fn new(value: Value) -> Result<Self, String> {
        let (labels, values) = match value {
            Value::String(text) => match literal(&text) {
                Some(value) => return Self::new(value),
                None if ["['", "[\"", "{'", "{\""].iter().any(|it| text.trim().starts_with(it)) => {
                    return Err("it starts like a list, but is none; check its quotes".into());
                }
                None => (Vec::new(), lines(text.trim()).into_iter().map(Value::from).collect()),
            },
            Value::Object(mut map) => match map.remove("text").and_then(as_list) {
                Some(texts) => (map.remove("label").and_then(as_list).unwrap_or_default(), texts),
                None => map.into_iter().map(|(label, text)| (Value::from(label), text)).unzip(),
            },
            other => as_list(other).ok_or("it must give a list")?.into_iter().map(labelled).unzip(),
        };
        let are_numbers = values.iter().all(Value::is_number);
        let texts: Option<Vec<String>> = values.into_iter().map(as_text).collect();
        let mut texts = texts.ok_or("each option must be text")?;
        // A table with a column for each option leaves the last ones empty where there are fewer.
        while texts.pop_if(|text| text.trim().is_empty()).is_some() {}
        if let Some(empty) = texts.iter().position(|text| text.trim().is_empty()) {
            return Err(format!("option {} is empty", letter(empty)));
        }
        if !(2..=MAX_OPTIONS).contains(&texts.len()) {
            let count = texts.len();
            return Err(format!("it gives {count} options, not 2 to {MAX_OPTIONS}; give a list"));
        }
        Ok(Self { texts, labels: labels.into_iter().filter_map(as_text).collect(), are_numbers })
    }
}

/// A single line such as `A) red B) blue` is parted at its letters.
fn lines(text: &str) -> Vec<&str> {
    let first = [')', '.']
        .into_iter()
        .find_map(|mark| Some((mark, text.strip_prefix(&format!("A{mark} "))?)));
    let Some((mark, mut rest)) = first.filter(|_| !text.contains('\n')) else {
        return text.lines().collect();
    };
    let mut options = Vec::new();
    while let Some((option, after)) =
        rest.split_once(&format!("{}{mark} ", letter(options.len() + 1)))
    {
        options.push(option.trim());
        rest = after;
    }
    options.push(rest);
    options
}

fn labelled(option: Value) -> (Value, Value) {
    let part = |names: &[&str]| names.iter().find_map(|name| option.get(name)).cloned();
    let label = part(&["label", "letter", "key"]).unwrap_or_default();
    (label, part(&["text", "option", "content", "value"]).unwrap_or(option))
}

/// One answer, or a list of which any is right.
pub fn answers(value: Value, scorer: &dyn Scorer) -> Result<Vec<String>, String> {
    let values = match value {
        Value::Array(values) => values,
        // pandas writes a column of whole numbers with a gap in it as 3.0.
        Value::Number(number) if let Some(whole) = number.to_string().strip_suffix(".0") => {
            vec![whole.into(), number.into()]
        }
        one => vec![one],
    };
    let texts: Option<Vec<String>> = values.into_iter().map(as_text).collect();
    let texts = texts.ok_or("it must give text, a number, or a list of these")?;
    if texts.is_empty() || texts.iter().any(|text| text.trim().is_empty()) {
        return Err("it is empty".into());
    }
    texts.iter().map(|text| scorer.check(text).map(|()| text.trim().to_owned())).collect()
}

/// A list of `{role, content}`, or text that holds one.
pub fn chat(value: &Value) -> Option<Vec<(Speaker, String)>> {
    let parsed = value.as_str().and_then(literal);
    let turn = |turn: &Value| {
        Some((Speaker::named(field(turn, &["role"])?)?, field(turn, &["content"])?.to_owned()))
    };
    parsed
        .as_ref()
        .unwrap_or(value)
        .as_array()
        .filter(|it| !it.is_empty())?
        .iter()
        .map(turn)
        .collect()
}

/// Heads each session or document with its date.
pub fn dated(history: &History, dates: Value) -> Result<History, String> {
    let dates = as_list(dates).ok_or("it must give a list")?;
    if dates.len() != history.len() {
        return Err(format!("it gives {} dates for {} sessions", dates.len(), history.len()));
    }
    let headed = |(block, date): (&Arc<Block>, Value)| {
        let date = as_text(date).ok_or("each date must be text")?;
        let heading = format!("Date: {date}\n");
        let moved = |it: &Entry| Entry {
            start: it.start + heading.len() as u32,
            body: it.body + heading.len() as u32,
        };
        let (entries, fields) =
            (block.entries.iter().map(moved).collect(), [("date".to_owned(), date)].into());
        Ok(Arc::new(Block {
            kind: block.kind,
            text: [&heading, &*block.text].concat().into(),
            fields,
            entries,
        }))
    };
    history.iter().zip(dates).map(headed).collect()
}

/// Text, or a list of documents, of messages, or of sessions that are lists of messages.
pub fn history(value: Value, passage_bytes: Option<usize>) -> Result<History, String> {
    let entries = match value {
        Value::String(text) => match (literal(&text), passage_bytes) {
            (_, Some(limit)) => return Ok(passages(&text, limit)),
            (Some(Value::Array(entries)), _) => entries,
            _ => return Ok(paragraphs(&text)),
        },
        other => as_list(other).ok_or("it must give text or a list")?,
    };
    if let Some(messages) = entries.iter().map(message).collect::<Option<Vec<_>>>() {
        let runs = runs(&messages, |(_, text)| text.len());
        return Ok(runs.map(|run| Arc::new(history::session(run.iter().copied()))).collect());
    }
    entries.iter().map(|entry| block(entry).map(Arc::new)).collect()
}

fn block(entry: &Value) -> Result<Block, String> {
    if let Some(session) = entry.as_array() {
        let messages: Option<Vec<_>> = session.iter().map(message).collect();
        return Ok(history::session(messages.ok_or("a message needs a `role` and a `content`")?));
    }
    let title = field(entry, &["title"]).map(|title| format!("{title}\n")).unwrap_or_default();
    let text = match text_of(entry) {
        Some(text) => format!("{title}{}\n", text.trim_end()),
        None => format!("{entry}\n"),
    };
    Ok(history::document(&[], "", &text))
}

/// Of a document or a message.
pub fn text_of(entry: &Value) -> Option<&str> {
    entry.as_str().or_else(|| field(entry, &["content", "text"]))
}

fn message(value: &Value) -> Option<(&str, &str)> {
    Some((field(value, &["role", "author", "speaker"])?, field(value, &["content", "text"])?))
}

fn field<'a>(value: &'a Value, names: &[&str]) -> Option<&'a str> {
    let is_wanted = |key: &str| names.iter().any(|name| key.eq_ignore_ascii_case(name));
    value.as_object()?.iter().find(|(key, _)| is_wanted(key))?.1.as_str()
}

/// For text whose paragraphs may be of any length. Put together, the blocks are the text and a line break.
fn passages(text: &str, limit: usize) -> History {
    let text = if text.trim().is_empty() { String::new() } else { format!("{text}\n") };
    let passages = Vec::from_iter(history::split(&text, limit));
    let block = |run: &[&str]| {
        let starts =
            run.iter().scan(0, |end, it| Some(std::mem::replace(end, *end + it.len() as u32)));
        let entries = starts.map(|start| Entry { start, body: start }).collect();
        Arc::new(Block { entries, text: run.concat().into(), ..history::document(&[], "", "") })
    };
    runs(&passages, |passage| passage.len()).map(block).collect()
}

/// Each paragraph is a passage; in text without blank lines, each line.
fn paragraphs(text: &str) -> History {
    let text = text.trim();
    let passages: Vec<&str> =
        text.split_inclusive(if text.contains("\n\n") { "\n\n" } else { "\n" }).collect();
    let block = |run: &[&str]| {
        let (mut entries, mut start) = (Vec::new(), 0);
        for passage in run {
            if entries.is_empty() || !passage.trim().is_empty() {
                entries.push(Entry { start, body: start });
            }
            start += passage.len() as u32;
        }
        let text = run.concat();
        Arc::new(Block {
            entries,
            ..history::document(&[], "", text.strip_suffix('\n').unwrap_or(&text))
        })
    };
    runs(&passages, |passage| passage.len()).map(block).collect()
}

fn runs<T>(entries: &[T], bytes: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    let mut size = 0;
    entries.split_inclusive(move |entry| {
        size += bytes(entry);
        let is_full = size >= BLOCK_BYTES;
        size = if is_full { 0 } else { size };
        is_full
    })
}
