//! What tells apart the cells of one dataset, model and mode: swept values, and a model's labels.

use std::{
    cmp::Ordering,
    collections::BTreeMap,
    fmt,
    hash::{Hash, Hasher},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The settings of a dataset that can be swept. All others are a model's.
pub const DATASET_SETTINGS: [&str; 2] = ["prompt", "shots"];

/// By the name of the setting or label.
pub type Labels = BTreeMap<String, Label>;

/// Numbers are equal by value, so 1 is 1.0.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, a text, true or false")]
pub enum Label {
    Number(serde_json::Number),
    Flag(bool),
    Text(String),
}

impl Label {
    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self { number.as_f64() } else { None }
    }

    /// Whether a user who typed this means it.
    pub fn is_written(&self, text: &str) -> bool {
        self.to_string() == text || self.number().is_some_and(|it| text.parse() == Ok(it))
    }

    fn order(&self) -> (u8, f64, &str) {
        match self {
            // Adding 0 makes 0 of -0.
            Self::Number(_) => (0, self.number().unwrap_or_default() + 0.0, ""),
            Self::Flag(flag) => (1, f64::from(*flag), ""),
            Self::Text(text) => (2, 0.0, text),
        }
    }
}

impl Ord for Label {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order().partial_cmp(&other.order()).expect("JSON has no NaN")
    }
}

impl PartialOrd for Label {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Label {}

impl Hash for Label {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let (kind, number, text) = self.order();
        (kind, number.to_bits(), text).hash(state);
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Flag(flag) => flag.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// `name`, or `name (shots=2, system=expert)`.
pub fn labelled<'a>(
    name: &str,
    labels: impl IntoIterator<Item = (&'a String, &'a Label)>,
) -> String {
    let labels = Vec::from_iter(labels.into_iter().map(|(axis, label)| format!("{axis}={label}")));
    match (name, labels.join(", ")) {
        (name, labels) if labels.is_empty() => name.to_owned(),
        ("", labels) => labels,
        (name, labels) => format!("{name} ({labels})"),
    }
}
