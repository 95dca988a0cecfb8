//! The `plots` folder: safe file names, atomic writes, and removing figures that no longer apply.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use evalsweep_core::formats;
use evalsweep_results::AtomicFile;
use serde::{Deserialize, Serialize};

use crate::PlotError;

const INDEX: &str = "figures.json";

const EXTENSIONS: [&str; 3] = ["svg", "png", "pdf"];

/// Two parts of this many bytes, a number and an extension fit in any file system's 255.
const LONGEST_PART: usize = 80;

/// The figures that were written, so that a user's own files in the folder are never removed.
#[derive(Serialize, Deserialize)]
struct Index {
    format: u32,
    figures: BTreeSet<String>,
}

pub struct PlotFolder {
    dir: PathBuf,
    earlier: BTreeSet<String>,
    current: BTreeSet<String>,
}

impl PlotFolder {
    pub fn open(dir: PathBuf) -> Result<Self, PlotError> {
        fs::create_dir_all(&dir).map_err(PlotError::writing(&dir))?;
        // Without an index that we understand, no file is known to be ours, and all stay.
        let index = fs::read(dir.join(INDEX)).ok();
        let index = index.and_then(|bytes| serde_json::from_slice::<Index>(&bytes).ok());
        let earlier =
            index.filter(|index| index.format == formats::FIGURE_INDEX).map(|index| index.figures);
        Ok(Self { dir, earlier: earlier.unwrap_or_default(), current: BTreeSet::new() })
    }

    /// A file name, without extension, that no other figure has, even where case is ignored.
    pub fn claim(&mut self, dataset: &str, kind: &str) -> String {
        let mut stem = stem(dataset, kind);
        let mut copies = 1;
        while self.is_current(&stem) {
            copies += 1;
            stem = format!("{}-{copies}-{}", file_safe(dataset), file_safe(kind));
        }
        self.current.insert(stem.clone());
        stem
    }

    fn is_current(&self, stem: &str) -> bool {
        self.current.iter().any(|current| current.to_lowercase() == stem.to_lowercase())
    }

    pub fn write(&self, stem: &str, extension: &str, bytes: &[u8]) -> Result<PathBuf, PlotError> {
        Ok(AtomicFile::write(&self.dir, &format!("{stem}.{extension}"), bytes)?)
    }

    /// Removes the figures of the earlier index that were not drawn again, and writes a new one.
    pub fn remove_stale(self) -> Result<(), PlotError> {
        // The index is a file that anyone can edit: a path in it must not lead out of the folder.
        let ours = self.earlier.iter().filter(|stem| stem.chars().all(is_file_safe));
        for stem in ours.filter(|stem| !self.is_current(stem)) {
            for extension in EXTENSIONS {
                let path = self.dir.join(format!("{stem}.{extension}"));
                match fs::remove_file(&path) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    removed => removed.map_err(PlotError::writing(&path))?,
                }
            }
        }
        let index = Index { format: formats::FIGURE_INDEX, figures: self.current };
        Ok(AtomicFile::write_json(&self.dir, INDEX, &index).map(drop)?)
    }
}

pub fn stem(dataset: &str, kind: &str) -> String {
    format!("{}-{}", file_safe(dataset), file_safe(kind))
}

fn is_file_safe(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '-' | '_')
}

fn file_safe(name: &str) -> String {
    let kept = name.char_indices().take_while(|(at, _)| *at < LONGEST_PART);
    // A leading dash would read as a flag in a shell.
    let safe = |(at, c)| if is_file_safe(c) && (at, c) != (0, '-') { c } else { '_' };
    kept.map(safe).collect()
}
