//! `bridge`, which lends the Python package this program's readers, prompts and statistics.
//!
//! Each line of stdin is a request, and is answered by a line `{"value": …}` or `{"error": "…"}`.
//! Both ends ship in one wheel, so this is no public interface.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Error, Result};
use evalsweep_core::{Block, DatasetSource};
use evalsweep_results::{
    Summary,
    stats::{ClusterId, Mean},
};
use evalsweep_tasks::{horizon, read_letter};
use serde::Deserialize;
use serde_json::{Map, Value, json};

const HORIZON_LETTERS: [&str; 5] = ["A", "B", "C", "D", "E"];

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    CopyRows { dataset: PathBuf, max_items: Option<usize>, to: PathBuf },
    Sessions(String),
    Question(Map<String, Value>),
    Prompt(Map<String, Value>),
    Letter(String),
    Estimate(Vec<(ClusterId, f64)>),
    Table(PathBuf),
}

pub fn serve() -> Result<()> {
    let mut stdout = io::stdout().lock();
    for line in io::stdin().lines() {
        let response = match serde_json::from_str(&line?).map_err(Error::from).and_then(answer) {
            Ok(value) => json!({ "value": value }),
            Err(error) => json!({ "error": format!("{error:#}") }),
        };
        stdout.write_all(format!("{response}\n").as_bytes())?;
        stdout.flush()?;
    }
    Ok(())
}

fn answer(request: Request) -> Result<Value> {
    Ok(match request {
        Request::CopyRows { dataset, max_items, to } => copy_rows(dataset, max_items, &to)?.into(),
        Request::Sessions(text) => horizon::sessions(&text).iter().map(|s| session(s)).collect(),
        Request::Question(row) => horizon::question(row).map_err(Error::msg)?.into(),
        Request::Prompt(row) => horizon::prompt(row).map_err(Error::msg)?.into(),
        Request::Letter(reply) => {
            let index = read_letter(&reply, HORIZON_LETTERS.len());
            index.and_then(|index| HORIZON_LETTERS.get(index)).copied().unwrap_or_default().into()
        }
        Request::Estimate(mut observations) => {
            observations.sort_by_key(|(cluster, _)| *cluster);
            json!(Mean::from_iter(observations).estimate())
        }
        Request::Table(folder) => Summary::read(&folder)?.table().into(),
    })
}

/// Writes the rows as JSON lines, since gigabytes are too much for one answer. Gives their lengths.
fn copy_rows(dataset: PathBuf, max_items: Option<usize>, to: &Path) -> Result<Vec<usize>> {
    let unwritable = || format!("cannot write {}", to.display());
    let source = DatasetSource { path: dataset, ..DatasetSource::default() };
    let mut file = BufWriter::new(File::create(to).with_context(unwritable)?);
    let mut lengths = Vec::new();
    for row in horizon::rows(&source)?.take(max_items.unwrap_or(usize::MAX)) {
        let line = serde_json::to_string(&row?)? + "\n";
        file.write_all(line.as_bytes()).with_context(unwritable)?;
        lengths.push(line.len());
    }
    file.flush().with_context(unwritable)?;
    Ok(lengths)
}

fn session(block: &Block) -> Value {
    let field = |name: &str| block.fields.get(name).map_or("", String::as_str);
    let turn = |(role, text): (&str, &str)| json!({ "role": role.to_lowercase(), "content": text });
    let turns: Value = block.messages().map(turn).collect();
    json!({ "date": field("date"), "scenario": field("scenario"), "turns": turns })
}
