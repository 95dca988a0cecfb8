//! Carrying replies and questions along with the rows that refer to them.

use std::{
    collections::HashSet,
    fs::{self, File},
    path::{Path, PathBuf},
};

use super::source::Source;
use crate::{
    Error, Result,
    folder::{AtomicFile, JsonLines, Sealed},
};

pub(super) fn files(sources: &[Source], name: &str) -> Vec<PathBuf> {
    let paths = sources.iter().map(|source| source.path.join(name));
    paths.filter_map(|path| fs::canonicalize(path).ok()).collect()
}

/// The distinct lines of the files; `None` if `out` has nothing to gain.
pub(super) fn merge(paths: Vec<PathBuf>, out: &Path, name: &str) -> Result<Option<Sealed>> {
    let own = fs::canonicalize(out.join(name)).ok();
    if paths.iter().all(|path| Some(path) == own.as_ref()) {
        return Ok(None);
    }
    let mut merged = AtomicFile::create(out, name)?;
    let mut seen = HashSet::new();
    for path in paths {
        let file = File::open(&path).map_err(Error::reading(&path))?;
        let mut lines = JsonLines::new(path, file);
        while lines.advance()?.is_some() {
            if seen.insert(blake3::hash(lines.line()).as_bytes().as_chunks::<16>().0[0]) {
                merged.bytes(lines.line())?;
                merged.bytes(b"\n")?;
            }
        }
    }
    merged.seal().map(Some)
}
