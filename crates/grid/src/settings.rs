//! Files of settings in TOML, YAML or JSON: grids, task files and generators' configs.

use std::path::Path;

use config::{FileFormat, Format, ValueKind};
use serde::de::DeserializeOwned;
use serde_json::{Map, Number, Value};
use serde_path_to_error::Segment;

use evalsweep_core::text;

const MAX_YAML_DEPTH: usize = 64;
const MAX_YAML_BYTES: usize = 1 << 20;
/// How many numbers may be in quotes before the file is taken for something else.
const MAX_QUOTED_NUMBERS: usize = 1000;
/// A parser's complaint quotes the line, however long it is.
const QUOTED_CHARS: usize = 200;

pub fn read(path: &Path) -> Result<Map<String, Value>, String> {
    let format = match text::extension(path).as_str() {
        "toml" => Some(FileFormat::Toml),
        "json" => Some(FileFormat::Json),
        "yaml" | "yml" => None,
        _ => return Err("its name must end in .toml, .yaml or .json".to_owned()),
    };
    let text = text::read_settings(path).map_err(|error| error.to_string())?;
    parse(&text, format)
}

pub fn toml(text: &str) -> Result<Map<String, Value>, String> {
    parse(text, Some(FileFormat::Toml))
}

/// With no format, as YAML.
fn parse(text: &str, format: Option<FileFormat>) -> Result<Map<String, Value>, String> {
    let Some(format) = format else {
        return yaml(text).map_err(|error| yaml_complaint(&error, text));
    };
    // JSON's parser lets the later of two equal keys win. JSON is YAML, whose parser does not.
    if format == FileFormat::Json
        && let Err(error @ serde_saphyr::Error::DuplicateMappingKey { .. }) = yaml(text)
    {
        return Err(yaml_complaint(&error, text));
    }
    let table = format.parse(None, text).map_err(|error| complaint(&error.to_string(), text))?;
    // JSON has no such numbers, so they would pass as unset: a budget of `nan` as no budget.
    if let Some((key, _)) = table.iter().find(|(_, value)| !is_finite(value)) {
        return Err(format!("`{key}` holds `nan` or `inf`; write a number, or leave the key out"));
    }
    config::Value::from(table).try_deserialize().map_err(|error| error.to_string())
}

/// Takes `"2"` and `2.0` for 2, where a number is wanted, and `yes` for true.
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
        let as_switch =
            |value: &Value| config::Value::from(value.as_str()?).into_bool().ok().map(Value::from);
        let meant = |value: &Value| as_number(value).map(Value::from).or_else(|| as_switch(value));
        match refused.and_then(|refused| Some((meant(refused)?, refused))) {
            Some((meant, refused)) => *refused = meant,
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

/// `no` stays text here, and is false only where a switch is wanted.
fn yaml(text: &str) -> Result<Map<String, Value>, serde_saphyr::Error> {
    let budget =
        serde_saphyr::budget! { max_depth: MAX_YAML_DEPTH, max_total_scalar_bytes: MAX_YAML_BYTES };
    let options =
        serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map(Option::unwrap_or_default)
}

fn yaml_complaint(error: &serde_saphyr::Error, text: &str) -> String {
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let limits = format!(
        "; YAML may be {} MB with its aliases written out, and no more than {MAX_YAML_DEPTH} deep",
        MAX_YAML_BYTES >> 20
    );
    let is_over =
        ["budget", "limit", "too large", "too complex"].iter().any(|word| message.contains(word));
    complaint(&message, text) + if is_over { &limits } else { "" }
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
