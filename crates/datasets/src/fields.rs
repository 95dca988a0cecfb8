//! Reads a row's fields, with messages that name them.

use serde_json::Value;

use super::Row;

/// Each method takes the field out of the row, so that long text is never copied.
pub trait Fields {
    /// Absent and null are both `None`.
    fn optional_text(&mut self, name: &str) -> Result<Option<String>, String>;
    /// Must be there, and not blank.
    fn text(&mut self, name: &str) -> Result<String, String>;
    /// A list, or JSON text that holds one. Absent, null and blank are all empty.
    fn list(&mut self, name: &str) -> Result<Vec<Value>, String>;
}

impl Fields for Row {
    fn optional_text(&mut self, name: &str) -> Result<Option<String>, String> {
        match self.remove(name) {
            None | Some(Value::Null) => Ok(None),
            Some(value) => as_text(value).map(Some).ok_or_else(|| format!("`{name}` must be text")),
        }
    }

    fn text(&mut self, name: &str) -> Result<String, String> {
        let text = self.optional_text(name)?.filter(|text| !text.trim_start().is_empty());
        text.ok_or_else(|| format!("`{name}` is missing or empty"))
    }

    fn list(&mut self, name: &str) -> Result<Vec<Value>, String> {
        as_list(self.remove(name).unwrap_or_default())
            .ok_or_else(|| format!("`{name}` must be a list, or JSON text that holds one"))
    }
}

/// `Item ID` as `item_id`.
pub fn plain_name(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

/// Renames the fields, as far as their plain names are free.
pub fn with_plain_names(mut row: Row) -> Row {
    let is_plain = |name: &&String| name.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
    for name in Vec::from_iter(row.keys().filter(|name| !is_plain(name)).cloned()) {
        let plain = plain_name(&name);
        if !row.contains_key(&plain)
            && let Some(value) = row.remove(&name)
        {
            row.insert(plain, value);
        }
    }
    row
}

/// Numbers and booleans count as text, since spreadsheets and pandas convert what they can.
pub fn as_text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

pub fn as_list(value: Value) -> Option<Vec<Value>> {
    match value {
        Value::Null => Some(Vec::new()),
        Value::Array(list) => Some(list),
        Value::String(text) if text.trim().is_empty() => Some(Vec::new()),
        Value::String(text) => super::literal(&text).filter(Value::is_array).and_then(as_list),
        Value::Bool(_) | Value::Number(_) | Value::Object(_) => None,
    }
}
