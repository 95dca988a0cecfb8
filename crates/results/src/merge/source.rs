//! The inputs of a merge.

use std::path::{Path, PathBuf};

use crate::{Error, JsonLines, Result, Summary, migrations};

pub struct Source {
    /// What messages call it.
    pub path: PathBuf,
    pub summary: Summary,
    pub rows: JsonLines,
}

impl Source {
    pub fn open(dir: &Path) -> Result<Self> {
        // The rows alone are enough to score, though not to check settings.
        let mut summary = match Summary::read(dir) {
            Err(Error::NoResults { .. }) => Summary::default(),
            read => read?,
        };
        migrations::complete_summary(&mut summary, dir)?;
        Ok(Self { path: dir.to_owned(), summary, rows: JsonLines::of_folder(dir)? })
    }
}
