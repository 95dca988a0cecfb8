//! A reason not to trust how a dataset is read, and the keys of a task file that would settle it.

use std::fmt;

use serde_json::Value;

/// Keys of a task file that go together.
pub type Edit = Vec<(&'static str, Value)>;

#[derive(Debug, Clone)]
pub struct Doubt {
    pub problem: String,
    /// Any one of these settles it.
    pub edits: Vec<Edit>,
    /// Whether the first is so likely to be right that a draft has it made.
    pub is_likely: bool,
}

impl Doubt {
    pub fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), edits: Vec::new(), is_likely: false }
    }

    pub fn or(self, key: &'static str, value: impl Into<Value>) -> Self {
        self.or_all(vec![(key, value.into())])
    }

    pub fn or_all(mut self, edit: Edit) -> Self {
        self.edits.push(edit);
        self
    }

    pub fn likely(self) -> Self {
        Self { is_likely: true, ..self }
    }
}

/// As a line of TOML.
pub fn line(key: &str, value: &Value) -> String {
    fn written(value: &Value) -> String {
        match value {
            Value::Array(list) => {
                format!("[{}]", Vec::from_iter(list.iter().map(written)).join(", "))
            }
            Value::Object(table) => {
                format!(
                    "{{ {} }}",
                    Vec::from_iter(table.iter().map(|(key, it)| line(key, it))).join(", ")
                )
            }
            other => other.to_string().replace('\u{7f}', "\\u007f"),
        }
    }
    format!("{key} = {}", written(value))
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let edit = |keys: &Edit| {
            Vec::from_iter(keys.iter().map(|(key, it)| format!("`{}`", line(key, it))))
                .join(" and ")
        };
        write!(
            f,
            "{}; a task file can set {}",
            self.problem,
            Vec::from_iter(self.edits.iter().map(edit)).join(", or ")
        )
    }
}
