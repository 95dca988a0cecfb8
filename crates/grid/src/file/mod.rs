//! The grid file, and the variables and flags that override it.

mod document;
mod generator;
mod models;
mod overrides;
mod resolve;
mod schema;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

pub use generator::{GeneratorConfig, GeneratorSettings};
pub use overrides::Overrides;
pub use schema::GRID_SCHEMA;

use crate::{DatasetSource, Grid};
use document::Document;

/// What the user asked for, checked and with every default filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Sweep {
    pub name: Option<String>,
    pub grid: Grid,
    pub datasets: Vec<DatasetSource>,
    /// Settings that will not have the effect that the user may expect.
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum GridError {
    #[error("cannot read the grid file {}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("{origin}: `{key}`: {problem}")]
    Key { origin: String, key: String, problem: String },
    #[error("an EVALSWEEP_ variable cannot be read: {0}")]
    Variable(String),
}

/// A value that is refused, before it is known which file or flag gave it.
#[derive(Debug)]
struct BadKey {
    key: String,
    problem: String,
}

impl BadKey {
    fn new(key: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { key: key.into(), problem: problem.into() }
    }

    fn unless(holds: bool, key: &str, problem: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(key, problem)) }
    }

    fn under(self, parent: &str) -> Self {
        Self { key: format!("{parent}.{}", self.key), ..self }
    }

    fn found_in(self, origin: String) -> GridError {
        GridError::Key { origin, key: self.key, problem: self.problem }
    }
}

impl Sweep {
    /// A flag wins over an `EVALSWEEP_*` variable, and that over the file.
    pub fn load(
        file: Option<&Path>,
        env: &HashMap<String, String>,
        flags: Overrides,
    ) -> Result<Self, GridError> {
        let mut document = file.map(Document::read).transpose()?.unwrap_or_default();
        let overridden = flags.or(Overrides::from_env(env)?).apply(&mut document)?;
        resolve::resolve(document).map_err(|bad| {
            let top = bad.key.split(['.', '[']).next().unwrap_or_default();
            let origin = match file {
                Some(path) if !overridden.contains(&top) => path.display().to_string(),
                _ => overrides::ORIGIN.to_owned(),
            };
            bad.found_in(origin)
        })
    }
}
