//! `[sweep]`: settings that are crossed with the models, modes and datasets.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    BadKey,
    document::DatasetEntry,
    schema::{conform, swept_setting},
};
use evalsweep_core::{DATASET_SETTINGS, Label, Labels, Settings};

/// Far more than anyone can pay for, and few enough to list at once.
const MAX_COMBINATIONS: usize = 4096;

pub struct Sweep {
    axes: Vec<Axis>,
}

struct Axis {
    setting: String,
    values: Vec<(Label, Value)>,
}

/// One value of each of some swept settings.
#[derive(Clone, Default)]
pub struct Combination {
    pub labels: Labels,
    values: Map<String, Value>,
}

impl Combination {
    pub fn remove(&mut self, setting: &str) {
        self.labels.remove(setting);
        self.values.remove(setting);
    }

    pub fn settings(&self) -> Result<Settings, BadKey> {
        Settings::deserialize(&self.values).map_err(|error| BadKey::new("sweep", error.to_string()))
    }

    pub fn apply_to(&self, dataset: &mut DatasetEntry, folder: &Path) -> Result<(), BadKey> {
        let prompt = self.values.get("prompt").and_then(Value::as_str).map(|it| folder.join(it));
        let shots = self.values.get("shots").map(u32::deserialize).transpose();
        dataset.prompt = dataset.prompt.take().or(prompt);
        dataset.shots =
            dataset.shots.or(shots.map_err(|it| BadKey::new("sweep.shots", it.to_string()))?);
        Ok(())
    }
}

impl Sweep {
    pub fn new(written: &Map<String, Value>) -> Result<Self, BadKey> {
        let axes = written.iter().map(|(setting, values)| Axis::new(setting, values));
        let axes: Vec<Axis> = axes.collect::<Result<_, _>>()?;
        let count = axes.iter().fold(1usize, |count, axis| count.saturating_mul(axis.values.len()));
        let problem = format!("it has {count} combinations, and a run may have {MAX_COMBINATIONS}");
        BadKey::unless(count <= MAX_COMBINATIONS, "sweep", &problem)?;
        Ok(Self { axes })
    }

    pub fn of_models(&self) -> impl Iterator<Item = &str> {
        self.axes
            .iter()
            .map(|axis| axis.setting.as_str())
            .filter(|it| !DATASET_SETTINGS.contains(it))
    }

    pub fn has(&self, setting: &str) -> bool {
        self.axes.iter().any(|axis| axis.setting == setting)
    }

    /// How many [`Self::combinations`] there are.
    pub fn count(&self, takes: impl Fn(&str) -> bool) -> usize {
        self.axes.iter().filter(|axis| takes(&axis.setting)).map(|axis| axis.values.len()).product()
    }

    /// Every way to choose a value for each of the settings that `takes` accepts. With none, one.
    pub fn combinations(&self, takes: impl Fn(&str) -> bool) -> Vec<Combination> {
        let mut all = vec![Combination::default()];
        for Axis { setting, values } in self.axes.iter().filter(|axis| takes(&axis.setting)) {
            let extended = |(before, (label, value)): (&Combination, &(Label, Value))| {
                let mut next = before.clone();
                next.labels.insert(setting.clone(), label.clone());
                next.values.extend((!value.is_null()).then(|| (setting.clone(), value.clone())));
                next
            };
            all = all
                .iter()
                .flat_map(|it| values.iter().map(move |value| (it, value)))
                .map(extended)
                .collect();
        }
        all
    }
}

impl Axis {
    fn new(setting: &str, written: &Value) -> Result<Self, BadKey> {
        let key = format!("sweep.{setting}");
        let entries: Vec<(Option<&String>, &Value)> = match written {
            Value::Object(named) => named.iter().map(|(name, value)| (Some(name), value)).collect(),
            Value::Array(values) => values.iter().map(|value| (None, value)).collect(),
            Value::Null => Vec::new(),
            one => vec![(None, one)],
        };
        BadKey::unless(!entries.is_empty(), &key, "it has no values; list some, or remove it")?;
        BadKey::unless(entries.len() <= MAX_COMBINATIONS, &key, "it has too many values")?;
        let mut values: Vec<(Label, Value)> = Vec::new();
        for (index, (name, written)) in entries.into_iter().enumerate() {
            let place = name.map_or(format!("{key}[{index}]"), |name| format!("{key}.{name}"));
            // TOML has no null, so an empty text also stands for leaving the setting unset.
            let mut value = if written == "" { Value::Null } else { written.clone() };
            if !value.is_null() {
                conform(&mut value, swept_setting(setting), &place)?;
            }
            let label = name.map(|name| Label::Text(name.trim().to_owned()));
            let label = label.or_else(|| own_name(setting, written, &value));
            let unnamed =
                format!("it needs a name, as in `{setting} = {{ first = …, second = … }}`");
            let label = label.filter(|it| !it.is_written("")).ok_or(BadKey::new(place, unnamed))?;
            let twice =
                format!("two values are called `{label}`; list it once, or name them in a table");
            BadKey::unless(values.iter().all(|(other, _)| *other != label), &key, &twice)?;
            values.push((label, value));
        }
        Ok(Self { setting: setting.to_owned(), values })
    }
}

/// A number or a text is its own name, and a prompt is called after its file.
fn own_name(setting: &str, written: &Value, value: &Value) -> Option<Label> {
    match (written, value) {
        (_, Value::Number(number)) => Some(Label::Number(number.clone())),
        (Value::String(path), _) if setting == "prompt" => {
            Some(Label::Text(PathBuf::from(path).file_stem()?.to_string_lossy().into_owned()))
        }
        (Value::String(text), _) => Some(Label::Text(text.clone())),
        _ => None,
    }
}
