//! A generator's config file. Its models, limits and budget are written as in a grid file.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    BadKey, GridError, Overrides,
    document::{Document, ModelEntry},
    origin, overrides, read, resolve,
    schema::{SCHEMA, conform},
    typed,
};
use evalsweep_core::{Grid, Role};

/// The grid's keys that a generator takes too.
const GRID_KEYS: [&str; 9] = [
    "name",
    "temperature",
    "top_p",
    "max_tokens",
    "retries",
    "tier",
    "timeout_seconds",
    "budget_usd",
    "limits",
];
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

impl GeneratorSettings {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, GridError> {
        typed(Value::Object(self.keys.clone()), self.file.as_deref())
    }
}

impl GeneratorConfig {
    /// Flags win over variables, and those over the file.
    pub fn load(
        file: Option<&Path>,
        env: &HashMap<String, String>,
        flags: Overrides,
        writer: Option<&str>,
        validators: &[String],
    ) -> Result<Self, GridError> {
        let mut keys = read(file)?;
        adopt_original_model(&mut keys);
        keys.retain(|_, value| !value.is_null());
        let mut take = |key: &str, like: &str| {
            let Some(mut value) = keys.remove(key) else { return Ok(Vec::new()) };
            conform(&mut value, &SCHEMA["properties"][like], key)
                .map_err(|bad| bad.found_in(origin(file)))?;
            typed::<Vec<ModelEntry>>(if value.is_array() { value } else { json!([value]) }, file)
        };
        let (mut own_writer, mut own_validators) =
            (take("model", "judge")?, take("validators", "models")?);
        let writer = writer.map(|word| overrides::model(word, &own_writer)).or(own_writer.pop());
        if !validators.is_empty() {
            let named = |word| overrides::model(word, &own_validators);
            own_validators = overrides::words(validators).map(named).collect();
        }
        let mut flags = flags.or_variables(env)?;
        flags.0.retain(|key, _| GRID_KEYS.contains(&key.as_str()));
        let shared = GRID_KEYS.into_iter().filter_map(|key| keys.remove_entry(key)).collect();
        let (document, mut warnings) = (flags.apply(shared, file)?, Vec::new());
        let grid = grid(&document, writer, own_validators, &mut warnings);
        Ok(Self {
            name: document.name,
            grid: grid.map_err(|bad| bad.found_in(origin(file)))?,
            warnings,
            settings: GeneratorSettings { keys, file: file.map(Path::to_owned) },
        })
    }
}

/// HorizonBench keeps its writer under `llm_config`, and PROBE under `llm_model`.
fn adopt_original_model(keys: &mut Map<String, Value>) {
    let mut found = Vec::from_iter(keys.remove("llm_model").map(|model| ("model", model)));
    if let Some(Value::Object(table)) = keys.get_mut("llm_config") {
        let names = [
            ("model", "model"),
            ("temperature", "temperature"),
            ("max_tokens", "max_tokens"),
            ("max_retries", "retries"),
        ];
        found.extend(
            names.into_iter().filter_map(|(original, own)| Some((own, table.remove(original)?))),
        );
    }
    for (key, value) in found.into_iter().filter(|(_, value)| value != "") {
        keys.entry(key).or_insert(value);
    }
}

fn grid(
    document: &Document,
    writer: Option<ModelEntry>,
    validators: Vec<ModelEntry>,
    warnings: &mut Vec<String>,
) -> Result<Grid, BadKey> {
    let mut model = |entry: ModelEntry, key: &str| {
        let model = resolve::model(entry, key, document, warnings)?;
        BadKey::unless(!model.is_built_in(), key, "must be a real model, not a baseline")?;
        BadKey::unless(!model.batch, key, "cannot use `batch`: a generator's calls are chained")?;
        Ok(model)
    };
    let mut writer = writer.ok_or_else(|| BadKey::new("model", "none is given; pass --model"))?;
    writer.settings = writer.settings.or(&document.settings);
    writer.settings.temperature.get_or_insert(WRITER_TEMPERATURE);
    let mut writer = model(writer, "model")?;
    writer.default_max_tokens = writer.default_max_tokens.max(LEAST_DEFAULT_CAP);
    let context_modes = vec![evalsweep_core::ContextMode::named("none")];
    let mut grid = Grid { models: vec![writer], context_modes, ..resolve::bare_grid(document)? };
    for (index, mut entry) in validators.into_iter().enumerate() {
        let key = format!("validators[{index}]");
        entry.settings.temperature.get_or_insert(VALIDATOR_TEMPERATURE);
        let validator = model(entry, &key)?;
        let is_new = grid.helpers.values().all(|other| other.identity() != validator.identity());
        BadKey::unless(is_new, &key, "appears twice; list it once")?;
        grid.helpers.insert(Role::Other(format!("validator-{}", index + 1)), validator);
    }
    grid.limits = resolve::limits(document, &grid)?;
    Ok(grid)
}
