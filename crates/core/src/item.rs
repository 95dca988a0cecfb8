//! One row of a dataset, and the chunks it travels as.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::Digest;

/// One row of a dataset: a long history and a short question.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Item {
    /// The dataset's own id, which may repeat. Empty where it has none: the row number stands in.
    pub id: String,
    /// Items of one cluster are not independent. Empty where the item stands alone.
    pub cluster: String,
    pub tags: BTreeMap<String, String>,
    pub history: History,
    /// The question and its labels, in a shape that only the task knows.
    pub body: serde_json::Value,
}

/// Blocks in reading order. Their texts put together are the history as a model reads it.
pub type History = Vec<Arc<Block>>;

/// A session or a document: the grain at which text is stored, sent and cached.
///
/// Items that share the start of their history must be cut into equal blocks there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub kind: BlockKind,
    /// A heading, which may be empty, and then the entries. Includes its final line break.
    pub text: Arc<str>,
    /// What the heading says, for programs: `date`, `scenario`, `id`, `type`, …
    pub fields: BTreeMap<String, String>,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlockKind {
    #[default]
    Session,
    Document,
}

/// A message or a document's content, as byte offsets into its block. It ends where the next starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Where its label (`Author: `) starts.
    pub start: u32,
    /// Where its own text starts; equal to `start` if it has no label.
    pub body: u32,
}

impl Block {
    /// The author and text of each entry.
    pub fn messages(&self) -> impl Iterator<Item = (&str, &str)> {
        let ends = self.entries.iter().skip(1).map(|next| next.start as usize);
        self.entries.iter().zip(ends.chain([self.text.len()])).map(|(entry, end)| {
            let label = self.text.get(entry.start as usize..entry.body as usize);
            let text = self.text.get(entry.body as usize..end);
            (
                label.unwrap_or_default().trim_end().trim_end_matches(':'),
                text.unwrap_or_default().trim_end_matches(['\r', '\n']),
            )
        })
    }

    pub fn encode(&self) -> Result<Vec<u8>, ChunkError> {
        Ok(postcard::to_extend(self, Vec::with_capacity(self.text.len() + 512))?)
    }

    pub fn decode(chunk: &[u8]) -> Result<Self, ChunkError> {
        Ok(postcard::from_bytes(chunk)?)
    }
}

/// An item as a chunk of its own, naming its blocks by hash.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ItemRecord {
    pub id: String,
    pub cluster: String,
    pub tags: BTreeMap<String, String>,
    pub blocks: Vec<Digest>,
    pub body: serde_json::Value,
}

impl ItemRecord {
    pub fn new(item: Item, blocks: Vec<Digest>) -> Self {
        Self { id: item.id, cluster: item.cluster, tags: item.tags, blocks, body: item.body }
    }

    pub fn into_item(self, history: History) -> Item {
        Item { id: self.id, cluster: self.cluster, tags: self.tags, history, body: self.body }
    }

    pub fn encode(&self) -> Result<Vec<u8>, ChunkError> {
        Ok(serde_json::to_vec(self)?)
    }

    pub fn decode(chunk: &[u8]) -> Result<Self, ChunkError> {
        Ok(serde_json::from_slice(chunk)?)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ChunkError {
    #[error("a dataset chunk is damaged: {0}")]
    Binary(#[from] postcard::Error),
    #[error("a dataset item is damaged: {0}")]
    Json(#[from] serde_json::Error),
}
