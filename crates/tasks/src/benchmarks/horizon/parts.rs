//! HorizonBench piece by piece, for callers who run their own loop. No label is needed.

use evalsweep_core::{DatasetSource, History, Item};
use serde_json::json;

pub use super::sessions::all as sessions;
use super::{Body, Horizon, options, sessions::split};
use crate::{
    benchmarks::Benchmark,
    prompt::{Context, Prompt},
    question::Question,
};
use evalsweep_datasets::{DatasetError, Fields, Row};

/// A dataset's rows as they are stored, in file order.
pub fn rows(
    source: &DatasetSource,
) -> Result<impl Iterator<Item = Result<Row, DatasetError>>, DatasetError> {
    Ok(evalsweep_datasets::locate(source, &evalsweep_datasets::Hints::default())?
        .records()?
        .map(|record| record.map(|record| record.row)))
}

/// What follows the conversation in a prompt. It needs only the row's `options`.
pub fn question(row: Row) -> Result<String, String> {
    Ok(Question { text: String::new(), ..pose(row, History::new(), "")? }.in_full())
}

/// The prompt of the `raw` context mode, from the row's `conversation` and `options`.
pub fn prompt(mut row: Row) -> Result<String, String> {
    let conversation = row.text("conversation")?;
    let (history, session) = split(&conversation);
    let question = pose(row, history, session)?;
    let blocks = question.history.clone();
    let context = Context { heading: "History:", blocks, is_stored_history: true };
    Ok(Prompt::new(None)?.message(&question, &context)?.text())
}

fn pose(mut row: Row, history: History, session: &str) -> Result<Question, String> {
    let options = options(row.list("options")?)?;
    let body = Body { session: session.trim_end().into(), options, correct: 'A', distractor: None };
    let item = Item { history, body: json!(body), ..Item::default() };
    Horizon.pose(&item, 0).map(|posed| posed.question).map_err(|error| error.to_string())
}
