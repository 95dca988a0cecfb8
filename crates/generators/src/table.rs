//! Writes the same rows as JSON Lines and as Parquet, a group at a time.

use std::path::Path;

use evalsweep_results::{AtomicFile, ColumnType, ParquetFile, Result};
use serde_json::Value;

pub type Column = (&'static str, ColumnType);

pub struct Table {
    jsonl: AtomicFile,
    parquet: ParquetFile,
}

impl Table {
    pub fn create(dir: &Path, name: &str, columns: &[Column]) -> Result<Self> {
        let columns = columns.iter().map(|(name, kind)| (name.to_string(), *kind)).collect();
        Ok(Self {
            jsonl: AtomicFile::create(dir, &format!("{name}.jsonl"))?,
            parquet: ParquetFile::create(dir, &format!("{name}.parquet"), columns)?,
        })
    }

    pub fn append(&mut self, rows: &[Value]) -> Result<()> {
        rows.iter().try_for_each(|row| self.jsonl.json_line(row))?;
        if rows.is_empty() { Ok(()) } else { self.parquet.append(rows) }
    }

    pub fn finish(self) -> Result<()> {
        self.jsonl.commit().and(self.parquet.commit()).map(drop)
    }
}
