//! Files of settings in TOML, YAML or JSON: grids, task files and generators' configs.

use std::{collections::HashMap, path::Path};

use config::{FileFormat, Format, ValueKind};
use serde::de::DeserializeOwned;
use serde_json::{Map, Number, Value};
use serde_path_to_error::Segment;
use yaml_rust2::{Event, YamlLoader, parser::Parser};

use crate::text;

const MAX_YAML_DEPTH: usize = 64;
const MAX_YAML_BYTES: usize = 1 << 20;
/// How many numbers may be in quotes before the file is taken for something else.
const MAX_QUOTED_NUMBERS: usize = 1000;
/// A parser's complaint quotes the line, however long it is.
const QUOTED_CHARS: usize = 200;

pub fn read(path: &Path) -> Result<Map<String, Value>, String> {
    let format = match text::extension(path).as_str() {
        "toml" => FileFormat::Toml,
        "yaml" | "yml" => FileFormat::Yaml,
        "json" => FileFormat::Json,
        _ => return Err("its name must end in .toml, .yaml or .json".to_owned()),
    };
    let text = text::read_settings(path).map_err(|error| error.to_string())?;
    if format == FileFormat::Yaml {
        check_yaml(&text)?;
    }
    // JSON's parser lets the later of two equal keys win. JSON is YAML, whose parser does not.
    if format == FileFormat::Json
        && check_yaml(&text).is_ok()
        && let Err(error) = YamlLoader::load_from_str(&text)
        && error.info().contains("duplicated key")
    {
        return Err(error.to_string());
    }
    let table = format.parse(None, &text).map_err(|error| complaint(&error.to_string(), &text))?;
    // JSON has no such numbers, so they would pass as unset: a budget of `nan` as no budget.
    if let Some((key, _)) = table.iter().find(|(_, value)| !is_finite(value)) {
        return Err(format!("`{key}` holds `nan` or `inf`; write a number, or leave the key out"));
    }
    config::Value::from(table).try_deserialize().map_err(|error| error.to_string())
}

/// Takes `"2"` and `2.0` for 2, where a number is wanted.
pub fn typed<T: DeserializeOwned>(
    mut value: Value,
) -> Result<T, serde_path_to_error::Error<serde_json::Error>> {
    for _ in 0..MAX_QUOTED_NUMBERS {
        let error = match serde_path_to_error::deserialize(&value) {
            Ok(read) => return Ok(read),
            Err(error) => error,
        };
        let refused = error.path().iter().try_fold(&mut value, |value, step| match step {
            Segment::Seq { index } => value.get_mut(index),
            Segment::Map { key } => value.get_mut(key),
            _ => None,
        });
        match refused.and_then(|refused| Some((as_number(refused)?, refused))) {
            Some((number, refused)) => *refused = number.into(),
            None => return Err(error),
        }
    }
    serde_path_to_error::deserialize(value)
}

pub(crate) fn as_number(value: &Value) -> Option<Number> {
    match value {
        Value::String(text) => text.trim().parse().ok(),
        Value::Number(number) if number.is_f64() => {
            format!("{}", number.as_f64()?).parse::<i64>().ok().map(Number::from)
        }
        _ => None,
    }
}

/// The YAML loader recurses and copies aliases without bound.
fn check_yaml(text: &str) -> Result<(), String> {
    #[derive(Clone, Copy, Default)]
    struct Node {
        anchor: usize,
        bytes: usize,
        depth: usize,
    }
    let mut parser = Parser::new_from_str(text);
    let (mut open, mut anchored, mut total) = (Vec::<Node>::new(), HashMap::new(), 0);
    while let Ok((event, place)) = parser.next_token() {
        let (done, new_bytes) = match event {
            Event::StreamEnd => break,
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push(Node { anchor, bytes: 1, depth: 1 });
                (None, 1)
            }
            Event::SequenceEnd | Event::MappingEnd => (open.pop(), 0),
            Event::Scalar(text, _, anchor, _) => {
                (Some(Node { anchor, bytes: text.len() + 1, depth: 0 }), text.len() + 1)
            }
            Event::Alias(anchor) => {
                let node: Node = anchored.get(&anchor).copied().unwrap_or_default();
                (Some(node), node.bytes)
            }
            _ => continue,
        };
        if let (Some(done), Some(parent)) = (done, open.last_mut()) {
            anchored.insert(done.anchor, done);
            parent.bytes += done.bytes;
            parent.depth = parent.depth.max(done.depth + 1);
        }
        total += new_bytes;
        let line = place.line();
        if open.len() + done.map_or(0, |done| done.depth) > MAX_YAML_DEPTH {
            return Err(format!("line {line} is nested more than {MAX_YAML_DEPTH} deep"));
        }
        if total > MAX_YAML_BYTES {
            let most = MAX_YAML_BYTES >> 20;
            return Err(format!("by line {line} it is larger than {most} MB, with its aliases"));
        }
    }
    Ok(())
}

/// Adds the causes that cannot be seen in an editor, or that come from copying a page.
fn complaint(error: &str, text: &str) -> String {
    let lines = error.trim_end().lines().map(|line| line.chars().take(QUOTED_CHARS).collect());
    let causes: [(&[&str], &str); 4] = [
        (&["```"], "a Markdown fence; remove it"),
        (&["\u{a0}", "\u{200b}"], "a no-break or zero-width space; retype it"),
        (&["“", "”"], "curly quotes; use straight ones"),
        (&[":\\"], "a Windows path; write it with / or in 'single quotes'"),
    ];
    let hints = causes.into_iter().filter_map(|(marks, cause)| {
        let line = text.lines().position(|line| marks.iter().any(|mark| line.contains(mark)))?;
        Some(format!("Line {} has {cause}.", line + 1))
    });
    lines.chain(hints).collect::<Vec<String>>().join("\n")
}

fn is_finite(value: &config::Value) -> bool {
    match &value.kind {
        ValueKind::Float(number) => number.is_finite(),
        ValueKind::Array(values) => values.iter().all(is_finite),
        ValueKind::Table(table) => table.values().all(is_finite),
        _ => true,
    }
}
