//! What a client leaves in a run's spec, so that any other can write the same output folder.

use evalsweep_grid::{Digest, RunSpec, Selection};
use serde::{Deserialize, Serialize};

use crate::{ClientError, Result};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// In the order of the spec's datasets.
    pub datasets: Vec<DatasetNotes>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DatasetNotes {
    pub title: String,
    pub view: serde_json::Value,
    pub chance: Option<f64>,
    /// A hash of the rows that were read.
    pub content: Digest,
    pub selection: Selection,
    /// The number of rows selected.
    pub items: u64,
}

impl Notes {
    pub fn of(spec: &RunSpec) -> Result<Self> {
        let notes = Option::<Self>::deserialize(&spec.notes);
        let mut notes = notes.map_err(ClientError::damaged("the run's notes"))?.unwrap_or_default();
        notes.datasets.resize_with(spec.datasets.len(), DatasetNotes::default);
        Ok(notes)
    }
}
