//! The exercise of answering a dataset's items.

use evalsweep_client::ingest::SpooledDataset;
use evalsweep_core::DatasetSource;
use evalsweep_tasks::Sheet;
use serde_json::{Map, Value};

use super::{Exercise, Result, answer_file::Subject};

/// Of items that share a history the shortest comes first, since a longer one holds its answer.
pub struct Items(SpooledDataset);

impl Items {
    /// Blocks.
    pub fn read(dataset: DatasetSource) -> Result<Self> {
        Ok(Self(SpooledDataset::read(&dataset.into())?))
    }
}

impl Exercise for Items {
    fn subjects(&self) -> Vec<Subject> {
        self.0.rows().map(|row| Subject { row, verdict: None }).collect()
    }

    fn sheet(&mut self, index: usize) -> Result<Sheet> {
        let item = self.0.item(index)?;
        Ok(self.0.task.sheet(&item)?)
    }

    fn notes(&mut self, index: usize, _: &str) -> Result<Map<String, Value>> {
        let id = Some(self.0.item(index)?.id).filter(|id| !id.is_empty());
        Ok(id.map(|id| ("item_id".to_owned(), id.into())).into_iter().collect())
    }
}
