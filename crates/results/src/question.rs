//! What an item asks.

use std::{collections::HashMap, path::Path};

use serde::{Deserialize, Serialize};

use crate::{JsonLines, Place, QUESTIONS_JSONL, Result, Row};

/// One line of `questions.jsonl`. An item has several if its seeds order the options differently.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub dataset: String,
    pub row: u32,
    pub item_hash: String,
    pub seeds: Vec<u64>,
    pub question: String,
    /// Lettered from A.
    pub options: Vec<String>,
}

/// A folder's questions, of which only the places are held. It may have none.
#[derive(Default)]
pub struct Questions {
    lines: Option<JsonLines>,
    /// By row, in any dataset.
    places: HashMap<u32, Vec<Place>>,
}

impl Questions {
    pub fn open(dir: &Path) -> Result<Self> {
        let Some(mut lines) = JsonLines::optional(dir, QUESTIONS_JSONL)? else {
            return Ok(Self::default());
        };
        let mut places = HashMap::<_, Vec<_>>::new();
        while let Some(place) = lines.advance()? {
            // A damaged line costs one item its question, which is no reason to lose the report.
            if let Ok(Question { row, .. }) = lines.value() {
                places.entry(row).or_default().push(place);
            }
        }
        Ok(Self { lines: Some(lines), places })
    }

    pub fn of(&mut self, row: &Row) -> Result<Option<Question>> {
        let Some((lines, places)) = self.lines.as_mut().zip(self.places.get(&row.row)) else {
            return Ok(None);
        };
        for &place in places {
            let it: Question = lines.value_at(place)?;
            if (&it.dataset, &it.item_hash) == (&row.dataset, &row.item_hash)
                && it.seeds.contains(&row.seed)
            {
                return Ok(Some(it));
            }
        }
        Ok(None)
    }
}
