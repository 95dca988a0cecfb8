//! Reads a finished dataset, to copy it with a shorter context.

use std::path::{Path, PathBuf};

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use super::{FILE, Item, Message};
use crate::{
    Error, Result,
    files::{has_extension, read_text},
};

/// The dataset that `input` is or holds. A folder with exports in it is those exports.
pub fn find(input: &Path) -> Option<PathBuf> {
    if has_extension(input, "json") {
        return Some(input.to_owned());
    }
    let mut entries = input.read_dir().ok()?.flatten();
    let has_exports = entries.any(|entry| has_extension(&entry.path(), "csv"));
    Some(input.join(FILE)).filter(|file| file.is_file() && !has_exports)
}

/// Its items without their profiles, and with at most `context_length` earlier messages.
pub fn read(path: &Path, context_length: usize) -> Result<Vec<Item>> {
    // Python writes a bare NaN for a message without text.
    let tokens = Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN)"#).map_err(|e| Error::input(path, e))?;
    let text = read_text(path)?;
    let json = tokens.replace_all(&text, |found: &Captures| {
        found.get(1).map_or(&found[0], |_| "null").to_owned()
    });
    let rows: Vec<Value> = serde_json::from_str(&json).map_err(|error| {
        Error::input(path, format!("it is no next-message dataset ({error}); chats must be CSV"))
    })?;
    if rows.is_empty() {
        return Err(Error::input(path, "it has no items"));
    }
    let shortened = rows.into_iter().enumerate().map(|(index, row)| {
        shorten(row, context_length)
            .map_err(|why| Error::input(path, format!("row {index}: {why}")))
    });
    shortened.collect()
}

fn shorten(mut row: Value, context_length: usize) -> Result<Item, String> {
    let fields = row.as_object_mut().ok_or("it must be an object")?;
    fields.remove("target_author_profile");
    fields.entry("channel").or_insert("unknown".into());
    if let Some(Value::Array(earlier)) = fields.get_mut("extended_context") {
        earlier.retain(|message| {
            message["Content"].as_str().is_some_and(|text| !text.trim().is_empty())
        });
    }
    for decoy in fields.get_mut("distractors").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(content) = decoy.get_mut("Content") {
            *decoy = content.take();
        }
    }
    let mut item = Item::deserialize(row).map_err(|error| error.to_string())?;
    // The original generator leaves the snippet's own messages among the earlier ones.
    item.extended_context.retain(|earlier| {
        let plain = Message { channel: None, ..earlier.clone() };
        plain != item.target && !item.context.contains(&plain)
    });
    item.extended_context.drain(..item.extended_context.len().saturating_sub(context_length));
    Ok(item)
}
