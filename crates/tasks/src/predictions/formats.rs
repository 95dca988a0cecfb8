//! The forms in which other tools leave their answers.

use std::{fmt, io, path::Path};

use evalsweep_core::{Digest, Finish, text::read_settings};
use serde_json::Value;

use super::{Recorded, SavedReplyReader};
use crate::{answers::plain, asker::shortened, question::letter_index};
use evalsweep_datasets::{Row, as_text, extension, plain_name, with_plain_names};

/// Where a row keeps its text: ours, HorizonBench's two, next-message's CSV, LongMemEval's,
/// LongBench's, RULER's and BABILong's.
const REPLIES: [&str; 8] = [
    "/reply",
    "/response_text",
    "/response/response_text",
    "/prediction",
    "/hypothesis",
    "/response",
    "/pred",
    "/output",
];
const IDS: [&str; 7] =
    ["item_id", "id", "test_node_id", "example_id", "question_id", "_id", "index"];

/// The columns of any table of predictions, as the user names them.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct PredictionColumns {
    pub id: Option<String>,
    pub reply: Option<String>,
}

/// The predictions that one row of a file holds, each with names that [`row`] knows.
pub fn unpacked(
    mut row: Row,
    number: u64,
    is_alone: bool,
    columns: &PredictionColumns,
) -> Result<Vec<Row>, String> {
    let pair = |name: &str, key: Value, reply: Value| {
        Row::from_iter([(name.to_owned(), key), ("reply".to_owned(), reply)])
    };
    if let (Some(Value::String(sample)), Some(Value::Array(asks))) =
        (row.get("sample_id"), row.get("qa"))
    {
        let names = asks.iter().filter_map(Value::as_object).flat_map(Row::keys);
        let names = Vec::from_iter(std::collections::BTreeSet::from_iter(
            names.filter(|it| it.ends_with("prediction")),
        ));
        let name = match (&columns.reply, names.as_slice()) {
            (Some(name), _) | (None, &[name]) => name,
            _ => {
                return Err(format!(
                    "its questions hold the predictions {names:?}; choose with --reply-column"
                ));
            }
        };
        let of_ask = |(index, ask): (usize, &Value)| {
            pair("item_id", format!("{sample}:{index}").into(), ask[name].clone())
        };
        return Ok(asks.iter().enumerate().map(of_ask).collect());
    }
    let mut named = Vec::new();
    for (column, ours) in [(&columns.id, "item_id"), (&columns.reply, "reply")] {
        let Some(column) = column else { continue };
        let known = || Vec::from_iter(row.keys().map(String::as_str)).join(", ");
        let alike = || row.iter().find(|(name, _)| plain_name(name) == plain_name(column));
        let value = row
            .get(column)
            .or_else(|| Some(alike()?.1))
            .ok_or_else(|| format!("it has no column `{column}`, only {}", known()))?;
        named.push((ours.to_owned(), value.clone()));
    }
    if columns.id.is_some() {
        row.retain(|name, _| !["row", "custom_id", "key"].contains(&&*plain_name(name)));
    }
    if columns.reply.is_some() {
        row.retain(|name, _| {
            !REPLIES.iter().any(|place| place.strip_prefix('/') == Some(&plain_name(name)))
        });
    }
    row.extend(named);
    let plain = Value::Object(with_plain_names(row.clone()));
    match key(&plain) {
        // BABILong's tables are in the order of the dataset.
        Err(_) if ["target", "output", "question"].iter().all(|it| row.contains_key(*it)) => {
            row.insert("row".to_owned(), number.into());
        }
        Err(_)
            if is_alone
                && plain.get("reply").is_none()
                && row.values().all(|it| !it.is_array() && !it.is_object()) =>
        {
            return Ok(row
                .into_iter()
                .map(|(id, reply)| pair("item_id", id.into(), reply))
                .collect());
        }
        _ => {}
    }
    Ok(vec![row])
}

/// A per-example file's name is its id and one of these. The earlier is preferred.
const SUFFIXES: [&str; 3] = ["_results.json", "_output.json", ".json"];

/// How a prediction names its item.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key {
    Row(u64),
    Id(String),
    /// A provider batch's `custom_id`.
    Batch(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Row(row) => write!(f, "row {row}"),
            Self::Id(id) | Self::Batch(id) => write!(f, "`{id}`"),
        }
    }
}

/// The `custom_id`s that PROBE's batch scripts give an item. Anthropic allows only 64 plain characters.
pub fn batch_keys(id: &str) -> [Key; 4] {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let results = format!("{id}_results");
    let anthropic = results.chars().map(plain).take(64).collect();
    [id.to_owned(), format!("{results}.json"), results, anthropic].map(Key::Batch)
}

/// The rank of a per-example file's name, and the id in it.
pub fn file_id(name: &str) -> Option<(usize, String)> {
    if name.ends_with("_metadata.json") {
        return None;
    }
    let (rank, id) =
        (0..).zip(SUFFIXES).find_map(|(rank, end)| Some((rank, name.strip_suffix(end)?)))?;
    Some((rank, id.rsplit_once("_annotation_").map_or(id, |(id, _)| id).to_owned()))
}

/// The whole file is the reply, unless it records a failure.
pub fn example_file(path: &Path) -> Recorded {
    match read_settings(path) {
        Ok(reply) => {
            let content = serde_json::from_str(&reply).unwrap_or(Value::Null);
            let failure = failure(&content).filter(|_| !is_bare_prediction(&content));
            let by_person = content["_metadata"].get("annotator").is_some();
            failure.unwrap_or(Recorded { reply, by_person, ..Recorded::default() })
        }
        Err(cause) => Recorded::failed(format!("its file cannot be read: {cause}")),
    }
}

/// A person's answers as HorizonBench keeps them: in a `.txt` file, a line for each row, blank for
/// a skip. `None` for any other file.
pub fn labels(path: &Path) -> io::Result<Option<Vec<(Key, Recorded)>>> {
    if extension(path) != "txt" {
        return Ok(None);
    }
    let text = read_settings(path)?;
    let label = |(row, line): (u64, &str)| {
        let reply = line.trim();
        if !reply.is_empty() && letter_index(reply).is_none() {
            let problem = format!("line {} must hold one letter, or nothing for a skip", row + 1);
            return Err(io::Error::other(problem));
        }
        Ok((
            Key::Row(row),
            Recorded { reply: reply.into(), by_person: true, ..Recorded::default() },
        ))
    };
    let is_json = text.trim_start().starts_with(['{', '[']);
    (!is_json).then(|| (0..).zip(text.lines()).map(label).collect()).transpose()
}

pub fn row(row: Row, read_saved: SavedReplyReader) -> Result<(Key, Recorded), String> {
    let row = Value::Object(with_plain_names(row));
    if row["verdict"].get("part").is_some() {
        return Err("this regrades a judge, and is no answer; `annotate --regrade` reads it".into());
    }
    let key = key(&row)?;
    let (saved, failure) = match read_saved(&row) {
        Some(Err(error)) => (None, Some(failed_call(error))),
        saved => (saved.and_then(Result::ok), failure(&row)),
    };
    let finish = saved.as_ref().map_or(Finish::Done, |reply| reply.finish);
    let own = || REPLIES.iter().find_map(|place| text(place, row.pointer(place)?));
    let reply = saved.map(|reply| reply.text).or_else(own);
    let reply = reply.or_else(|| is_bare_prediction(&row).then(|| row.to_string()));
    let expected = own_right_letter(&row).map(String::from);
    let recorded = match (reply.as_deref().unwrap_or_default(), failure) {
        ("", Some(failure)) => failure,
        _ if reply.is_none() => Recorded::failed("the prediction has no `reply`"),
        (reply, _) => Recorded {
            reply: reply.into(),
            finish,
            error: None,
            expected,
            by_person: !row["annotator"].is_null(),
            asked: row["question"].as_str().map(plain).filter(|it| !it.is_empty()),
            sheet: row["sheet"].as_str().and_then(Digest::from_hex),
            item_id: as_text(row["item_id"].clone())
                .map(|id| id.trim().to_owned())
                .filter(|id| !id.is_empty()),
        },
    };
    Ok((key, recorded))
}

/// Next-message's original runner, and ours under another seed, showed the options in another order.
fn own_right_letter(row: &Value) -> Option<&str> {
    let is_other_seed = row["seed"].as_u64().is_some_and(|seed| seed != 0);
    let ours = row["expected"].as_str().filter(|_| is_other_seed);
    let letter = row.get("example_id").and(row["correct_letter"].as_str()).or(ours)?;
    letter_index(letter).map(|_| letter.trim())
}

fn key(row: &Value) -> Result<Key, String> {
    let field = |names: &[&str]| {
        let texts = names.iter().filter_map(|name| as_text(row[name].clone()));
        texts.map(|text| text.trim().to_owned()).find(|text| !text.is_empty())
    };
    if let Some(number) = field(&["row"]) {
        let wrong = |_| format!("`row` is {number:?}, but must be a whole number counted from 0");
        return number.trim_end_matches(".0").parse().map(Key::Row).map_err(wrong);
    }
    if let Some(id) = field(&["custom_id", "key"]) {
        // PROBE's Gemini batches only number their requests.
        let number = id.strip_prefix("req_").and_then(|number| number.parse().ok());
        return Ok(number.map_or(Key::Batch(id), Key::Row));
    }
    let id = field(&IDS);
    id.map(Key::Id)
        .ok_or_else(|| "a prediction needs a `row` or an `item_id`, and a `reply`; name other columns with --id-column and --reply-column".into())
}

fn text(place: &str, value: &Value) -> Option<String> {
    match value {
        Value::Object(_) if place != "/response" => Some(value.to_string()),
        _ => as_text(value.clone()),
    }
}

fn is_bare_prediction(value: &Value) -> bool {
    ["retrieved_documents", "bottleneck"].iter().any(|name| value.get(name).is_some())
}

fn failure(row: &Value) -> Option<Recorded> {
    let ours = matches!(row["status"].as_str(), Some("error" | "too_long")).then(|| &row["detail"]);
    [&row["error"]]
        .into_iter()
        .chain(ours)
        .find(|error| !error.is_null() && *error != "")
        .map(failed_call)
}

fn failed_call(error: &Value) -> Recorded {
    let message = error.get("message").unwrap_or(error);
    let message = message.as_str().map_or_else(|| message.to_string(), String::from);
    Recorded::failed(format!("the call failed: {}", shortened(&message, 300)))
}
