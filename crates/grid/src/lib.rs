//! The grid file, the variables and flags that override it, and the catalogue of models.

pub mod catalogue;
mod document;
mod generator;
mod models;
mod overrides;
mod resolve;
mod schema;
pub mod settings;
mod sweep;
mod tested;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

pub use generator::{GeneratorConfig, GeneratorSettings};
pub use overrides::Overrides;
pub use schema::{grid_keys, json_schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use evalsweep_core::{DatasetSource, Grid, Model, Role};

/// What the user asked for, checked and with every default filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct GridConfig {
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

impl GridConfig {
    /// A flag wins over an `EVALSWEEP_*` variable, and that over the file.
    pub fn load(
        file: Option<&Path>,
        env: &HashMap<String, String>,
        flags: Overrides,
    ) -> Result<Self, GridError> {
        let overrides = flags.or_variables(env)?;
        resolve::resolve(overrides.apply(read(file)?, file)?).map_err(|bad| {
            let top = bad.key.split(['.', '[']).next().unwrap_or_default();
            let file = file.filter(|_| !overrides.0.contains_key(top));
            bad.found_in(origin(file))
        })
    }
}

/// Gives a program that the grid does not list its usual settings.
pub fn add_program(grid: &mut Grid, role: &Role) {
    let Role::Program(id) = role else { return };
    grid.helpers.entry(role.clone()).or_insert_with(|| plain_model(id));
}

/// A model that a program has named: with no settings, and the price that the grid or else the
/// catalogue has for it.
pub fn named_model(grid: &Grid, id: &str) -> Model {
    let plain = plain_model(id);
    let price = grid.model_with_id(id).and_then(|listed| listed.price.clone());
    Model { price: price.or(plain.price), ..plain }
}

fn plain_model(id: &str) -> Model {
    let entry = document::ModelEntry { id: id.to_owned(), ..Default::default() };
    models::resolve(entry, &mut Vec::new()).unwrap_or_else(|_| Model {
        id: id.into(),
        name: id.into(),
        ..Model::default()
    })
}

fn origin(file: Option<&Path>) -> String {
    file.map_or("flags and EVALSWEEP_ variables".to_owned(), |path| path.display().to_string())
}

fn read(file: Option<&Path>) -> Result<Map<String, Value>, GridError> {
    let Some(path) = file else { return Ok(Map::new()) };
    settings::read(path).map_err(|cause| GridError::File { path: path.to_owned(), cause })
}

/// Puts serde's complaint into a user's words.
fn typed<T: DeserializeOwned>(value: Value, file: Option<&Path>) -> Result<T, GridError> {
    settings::typed(value).map_err(|error| {
        let message = error.inner().to_string();
        let wordings = [
            ("expected u32", "expected a whole number from 0 to 4294967295"),
            ("expected u64", "expected a whole number from 0"),
            ("expected i64", "expected a whole number"),
            ("expected f64", "expected a number"),
            ("expected struct ", "expected a table: "),
        ];
        let mut quoted = message.split('`').skip(1).step_by(2);
        let problem = match quoted.next().filter(|_| message.starts_with("unknown field")) {
            Some(wrong) => {
                format!("unknown key{}", evalsweep_core::text::suggestion(wrong, quoted))
            }
            None => {
                wordings.iter().fold(message.clone(), |text, (from, to)| text.replace(from, to))
            }
        };
        BadKey::new(error.path().to_string(), problem).found_in(origin(file))
    })
}
