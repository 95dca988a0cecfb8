//! A generator's config file. Its models, limits and budget are written as in a grid file.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    BadKey, GridError, Overrides,
    document::{self, Document, ModelEntry},
    overrides, resolve,
};
use crate::{ContextMode, Grid, Limit, Role};

const WRITER_TEMPERATURE: f64 = 0.7;
const VALIDATOR_TEMPERATURE: f64 = 0.3;
/// A whole conversation or document is one reply.
const LEAST_DEFAULT_CAP: u32 = 4096;

/// The writer is the grid's one model, and the validators are its helpers.
#[derive(Debug, Clone)]
pub struct GeneratorConfig {
    pub name: Option<String>,
    pub grid: Grid,
    pub warnings: Vec<String>,
    pub settings: GeneratorSettings,
}

/// The keys that only the generator understands.
#[derive(Debug, Clone, Default)]
pub struct GeneratorSettings {
    pub keys: Map<String, Value>,
    /// Paths among the keys are relative to this file.
    pub file: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    name: Option<String>,
    model: Option<ModelEntry>,
    validators: Vec<ModelEntry>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    max_tokens: Option<u32>,
    retries: Option<u32>,
    timeout_seconds: Option<f64>,
    budget_usd: Option<f64>,
    limits: Vec<Limit>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl GeneratorSettings {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, GridError> {
        crate::settings::typed(Value::Object(self.keys.clone()))
            .map_err(|error| document::explain(&error).found_in(origin(self.file.as_deref())))
    }
}

fn origin(file: Option<&Path>) -> String {
    file.map_or(overrides::ORIGIN.to_owned(), |path| path.display().to_string())
}

impl GeneratorConfig {
    /// The writer is the one of `flags.models`. Flags win over variables, and those over the file.
    pub fn load(
        file: Option<&Path>,
        env: &HashMap<String, String>,
        flags: Overrides,
        validators: &[String],
    ) -> Result<Self, GridError> {
        let mut written = file.map(Written::read).transpose()?.unwrap_or_default();
        if let Some(word) = flags.models.first() {
            written.model = Some(overrides::model(word, written.model.as_slice()));
        }
        if !validators.is_empty() {
            let named = |word| overrides::model(word, &written.validators);
            written.validators = overrides::words(validators).map(named).collect();
        }
        let flags = flags.or(Overrides::from_env(env)?);
        let document = Document {
            temperature: flags.temperature.or(written.temperature),
            top_p: flags.top_p.or(written.top_p),
            max_tokens: flags.max_tokens.or(written.max_tokens),
            retries: flags.retries.or(written.retries),
            timeout_seconds: flags.timeout_seconds.or(written.timeout_seconds),
            budget_usd: flags.budget_usd.or(written.budget_usd),
            limits: written.limits,
            ..Document::default()
        };
        let mut warnings = Vec::new();
        let grid = grid(&document, written.model, written.validators, &mut warnings);
        Ok(Self {
            name: flags.name.or(written.name),
            grid: grid.map_err(|bad| bad.found_in(origin(file)))?,
            warnings,
            settings: GeneratorSettings { keys: written.rest, file: file.map(Path::to_owned) },
        })
    }
}

impl Written {
    fn read(path: &Path) -> Result<Self, GridError> {
        let mut value = crate::settings::read(path)
            .map_err(|cause| GridError::File { path: path.to_owned(), cause })?;
        if let Some(table) = value.as_object_mut() {
            table.retain(|_, value| !value.is_null());
            table.get_mut("model").into_iter().for_each(document::expand_model);
            let validators = table.get_mut("validators").into_iter().flat_map(document::as_list);
            validators.for_each(document::expand_model);
        }
        crate::settings::typed(value)
            .map_err(|error| document::explain(&error).found_in(origin(Some(path))))
    }
}

fn grid(
    document: &Document,
    writer: Option<ModelEntry>,
    validators: Vec<ModelEntry>,
    warnings: &mut Vec<String>,
) -> Result<Grid, BadKey> {
    resolve::check_scalars(document)?;
    let mut model = |entry: ModelEntry, key: &str| {
        let model = resolve::model(entry, key, document, warnings)?;
        BadKey::unless(!model.is_built_in(), key, "must be a real model, not a baseline")?;
        BadKey::unless(!model.batch, key, "cannot use `batch`: a generator's calls are chained")?;
        Ok(model)
    };
    let mut writer = writer.ok_or_else(|| BadKey::new("model", "none is given; pass --model"))?;
    writer.temperature = writer.temperature.or(document.temperature).or(Some(WRITER_TEMPERATURE));
    writer.top_p = writer.top_p.or(document.top_p);
    writer.max_tokens = writer.max_tokens.or(document.max_tokens);
    let mut writer = model(writer, "model")?;
    writer.default_max_tokens = writer.default_max_tokens.max(LEAST_DEFAULT_CAP);
    let mut grid = Grid {
        models: vec![writer],
        context_modes: vec![ContextMode { name: "none".into(), count: None }],
        seeds: vec![0],
        retries: document.retries.unwrap_or(resolve::DEFAULT_RETRIES),
        timeout_seconds: document.timeout_seconds.unwrap_or(resolve::DEFAULT_TIMEOUT_SECONDS),
        budget_usd: document.budget_usd,
        ..Grid::default()
    };
    for (index, mut entry) in validators.into_iter().enumerate() {
        let key = format!("validators[{index}]");
        entry.temperature.get_or_insert(VALIDATOR_TEMPERATURE);
        let validator = model(entry, &key)?;
        let is_new = grid.helpers.values().all(|other| other.identity() != validator.identity());
        BadKey::unless(is_new, &key, "appears twice; list it once")?;
        grid.helpers.insert(Role::Other(format!("validator-{}", index + 1)), validator);
    }
    grid.limits = resolve::limits(document, &grid)?;
    Ok(grid)
}
