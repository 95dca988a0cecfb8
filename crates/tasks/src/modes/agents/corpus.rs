//! One item's history as documents that tools can list, search, read and query.

use std::collections::HashSet;

use evalsweep_core::{Block, BlockKind, Failure, History};
use serde_json::{Value, json};

use super::sql;
use crate::{asker::Asker, history, search};

pub const SQL_HELP: &str = "runs one SQLite SELECT on the table documents(id, type, payload), \
    where payload is JSON text";

pub struct Corpus {
    blocks: History,
    ids: Vec<String>,
}

pub struct Found<'a> {
    pub id: &'a str,
    pub kind: &'a str,
    pub text: &'a str,
    /// The passage that matched best.
    pub passage: &'a str,
}

impl Corpus {
    /// A document is a block, unless there is only one: then it is each of its passages.
    pub fn new(history: &History) -> Self {
        let blocks = match history.as_slice() {
            [only] => {
                (0..only.entries.len()).map(|at| history::excerpt(only, at..at + 1)).collect()
            }
            _ => history.clone(),
        };
        let id = |(number, block): (usize, &std::sync::Arc<Block>)| {
            block.fields.get("id").cloned().unwrap_or_else(|| format!("doc_{number}"))
        };
        Self { ids: (1..).zip(&blocks).map(id).collect(), blocks }
    }

    fn documents(&self) -> impl Iterator<Item = (&str, &Block)> {
        self.ids.iter().map(String::as_str).zip(self.blocks.iter().map(|block| &**block))
    }

    /// Every id with its type.
    pub fn catalogue(&self) -> String {
        let entries = self.documents().map(|(id, block)| format!("{id} ({})", kind(block)));
        entries.collect::<Vec<_>>().join(", ")
    }

    /// The documents whose ids the text names.
    pub fn named_in(&self, text: &str) -> Vec<Found<'_>> {
        let names: HashSet<&str> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let named = self.documents().filter(|(id, _)| names.contains(id));
        named
            .map(|(id, block)| Found { id, kind: kind(block), text: &block.text, passage: "" })
            .collect()
    }

    /// The documents that match at all, best first.
    pub async fn search(&self, query: &str, asker: &Asker<'_>) -> Result<Vec<Found<'_>>, Failure> {
        let mut hits = search::rank(&self.blocks, query, asker).await?;
        let mut seen = HashSet::new();
        hits.retain(|hit| hit.score > 0.0 && seen.insert(hit.block));
        let found = hits.into_iter().map(|hit| {
            let block = &self.blocks[hit.block];
            let passage = history::entry_text(block, hit.entry);
            Found { id: &self.ids[hit.block], kind: kind(block), text: &block.text, passage }
        });
        Ok(found.collect())
    }

    /// Rows as JSON lines, or what was wrong with the query.
    pub fn query(&self, query: &str) -> String {
        let rows = self.documents().map(|(id, block)| (id, kind(block), payload(block)));
        sql::run(rows, query).unwrap_or_else(|error| format!("SQL error: {error}"))
    }
}

/// The documents in full, each under its id.
pub fn in_full(found: &[Found<'_>]) -> String {
    let texts = found.iter().map(|found| format!("<{0}>\n{1}</{0}>", found.id, found.text));
    texts.collect::<Vec<_>>().join("\n")
}

fn kind(block: &Block) -> &str {
    match (block.fields.get("type"), block.kind) {
        (Some(kind), _) => kind,
        (None, BlockKind::Session) => "session",
        (None, BlockKind::Document) => "document",
    }
}

fn payload(block: &Block) -> String {
    block.fields.get("payload").cloned().unwrap_or_else(|| {
        let content = block.text.get(history::heading(block).len()..).unwrap_or_default();
        let mut payload = json!(block.fields);
        payload["content"] = Value::from(content.trim_end());
        payload.to_string()
    })
}
