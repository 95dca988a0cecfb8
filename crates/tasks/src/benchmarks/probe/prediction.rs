//! A model's answer to a PROBE sample.

use serde_json::{Value, json};

use crate::answers::{json_values, read_json};
use evalsweep_datasets::as_text;

/// Each part's name, and its name in the benchmark's annotation files.
const PARTS: [[&str; 2]; 3] = [
    ["retrieved_documents", "retrieved_document_ids"],
    ["bottleneck", "bottleneck_description"],
    ["action", "action_selection"],
];

pub struct Prediction {
    pub documents: Vec<String>,
    pub bottleneck: String,
    pub action: String,
    pub parameters: Value,
}

impl Prediction {
    /// The last object in the reply that has any of the parts. Absent parts are empty.
    pub fn read(reply: &str) -> Option<Self> {
        let has_part = |value: &Value| PARTS.iter().any(|names| !either(value, *names).is_null());
        let answer = json_values(reply).into_iter().rfind(has_part)?;
        let [documents, bottleneck, action] = PARTS.map(|names| either(&answer, names));
        let text = |value: &Value| as_text(value.clone()).unwrap_or_default();
        let id = |cited: &Value| text(cited.get("id").unwrap_or(cited));
        Some(Self {
            documents: match documents {
                Value::Array(cited) => cited.iter().map(id).collect(),
                one => one.as_str().map(String::from).into_iter().collect(),
            },
            bottleneck: text(bottleneck.get("description").unwrap_or(bottleneck)),
            action: text(either(action, ["function_name", "name"])),
            parameters: match either(action, ["parameters", "schema"]) {
                Value::Null => json!({}),
                Value::String(text) => parameters(text),
                given => given.clone(),
            },
        })
    }
}

fn either<'a>(value: &'a Value, [name, other]: [&str; 2]) -> &'a Value {
    value.get(name).unwrap_or(&value[other])
}

/// Parameters given as text, which may lack its closing braces.
fn parameters(text: &str) -> Value {
    if text.trim().is_empty() {
        return json!({});
    }
    let open = text.matches('{').count().saturating_sub(text.matches('}').count());
    let closed = read_json(text).or_else(|| read_json(&format!("{text}{}", "}".repeat(open))));
    closed.filter(Value::is_object).unwrap_or_else(|| json!({"raw_parameters": text}))
}

/// Deep equality in which 6 is 6.0, but not "6".
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}
