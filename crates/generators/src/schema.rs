//! The shapes of replies, in the part of JSON Schema that every provider can enforce.

use serde_json::{Map, Value, json};

/// Above this a bound makes a server's grammar too large, and the output cap is bound enough.
const LONGEST_BOUNDED: usize = 1500;
const PLACEHOLDERS: [&str; 9] =
    ["", "...", "…", "default", "placeholder", "string", "tbd", "todo", "n/a"];

/// The bounds are for small models, which leave fields empty or ramble. The upper one is twice
/// the length asked for.
pub fn text(words: usize) -> Value {
    let description = format!("about {words} words");
    let mut schema = json!({"type": "string", "description": description, "minLength": 1});
    let bound = 40 + 12 * words;
    if bound <= LONGEST_BOUNDED {
        schema["maxLength"] = bound.into();
    }
    schema
}

/// The length that [`text`] asked for.
pub fn words_of(schema: &Value) -> Option<usize> {
    schema["description"].as_str()?.split(' ').nth(1)?.parse().ok()
}

pub fn choice(values: impl IntoIterator<Item = impl Into<String>>) -> Value {
    let values: Vec<String> = values.into_iter().map(Into::into).collect();
    json!({"type": "string", "enum": values})
}

pub fn flag() -> Value {
    json!({"type": "boolean"})
}

/// A model writes the fields in alphabetical order, so name them in the order they should come.
pub fn object(fields: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Value {
    let properties: Map<_, _> = fields.into_iter().map(|(key, of)| (key.into(), of)).collect();
    let required: Vec<&String> = properties.keys().collect();
    json!({
        "type": "object",
        "required": required,
        "properties": properties,
        "additionalProperties": false,
    })
}

/// One to 99 entries under the keys `01`, `02`, …, since not every provider can enforce the
/// length of an array. [`conform`] turns them into one.
pub fn numbered(entries: impl IntoIterator<Item = Value>) -> Value {
    object(entries.into_iter().zip(1..).map(|(of, number)| (format!("{number:02}"), of)))
}

pub fn list(count: usize, of: Value) -> Value {
    numbered(std::iter::repeat_n(of, count))
}

/// Text as the entries of [`numbered`] are keyed, one to a line.
pub fn numbered_lines(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let lines = lines.into_iter().zip(1..).map(|(line, number)| format!("{number:02}. {line}"));
    lines.collect::<Vec<_>>().join("\n")
}

/// The keys in brief, for a prompt: many servers enforce a schema without showing it to the model.
pub fn sketch(schema: &Value) -> String {
    let Some(properties) = schema["properties"].as_object() else { return String::new() };
    let entry = |key: &str, of: &Value| format!("{key} {}", sketch(of)).trim_end().to_owned();
    let entries = match properties.get("01") {
        Some(of) => entry(&format!("01 to {:02}", properties.len()), of),
        None => properties.iter().map(|(key, of)| entry(key, of)).collect::<Vec<_>>().join(", "),
    };
    format!("({entries})")
}

/// The reply with its text trimmed and only the fields asked for, or what is wrong with it.
pub fn conform(reply: Value, schema: &Value, place: &str) -> Result<Value, String> {
    if let Some(properties) = schema["properties"].as_object() {
        return conform_fields(reply, properties, place);
    }
    match (reply, schema["enum"].as_array()) {
        (Value::Bool(flag), _) if schema["type"] == "boolean" => Ok(flag.into()),
        (_, _) if schema["type"] == "boolean" => Err(format!("`{place}` must be true or false")),
        (Value::String(text), Some(values)) if values.contains(&text.trim().into()) => {
            Ok(text.trim().into())
        }
        (_, Some(_)) => Err(format!("`{place}` must be one of {}", schema["enum"])),
        (Value::String(text), None) if !is_placeholder(text.trim()) => Ok(text.trim().into()),
        _ => Err(format!("`{place}` must hold real text")),
    }
}

fn conform_fields(
    mut reply: Value,
    properties: &Map<String, Value>,
    place: &str,
) -> Result<Value, String> {
    let is_list = properties.contains_key("01");
    let fits_list = is_list && reply.as_array().is_some_and(|all| all.len() == properties.len());
    let mut fields = Map::new();
    for (index, (key, of)) in properties.iter().enumerate() {
        let given = if fits_list { reply.get_mut(index) } else { reply.get_mut(key) };
        let place = if place.is_empty() { key.clone() } else { format!("{place}.{key}") };
        let given = given.ok_or_else(|| format!("`{place}` is missing"))?;
        fields.insert(key.clone(), conform(given.take(), of, &place)?);
    }
    Ok(if is_list { fields.into_values().collect() } else { fields.into() })
}

fn is_placeholder(text: &str) -> bool {
    PLACEHOLDERS.iter().any(|placeholder| text.eq_ignore_ascii_case(placeholder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_held_to_its_schema_even_if_the_provider_did_not_enforce_it() {
        let schema = object([("lines", list(2, text(3))), ("pick", choice(["A", "B"]))]);
        let read = |reply| conform(reply, &schema, "");
        let tidy = Ok(json!({"lines": ["a", "b"], "pick": "B"}));
        assert_eq!(read(json!({"lines": {"01": " a", "02": "b"}, "pick": "B", "x": 1})), tidy);
        assert_eq!(read(json!({"lines": ["a", "b"], "pick": "B"})), tidy);
        for (reply, problem) in [
            (json!({"lines": ["a"], "pick": "B"}), "`lines.01` is missing"),
            (json!({"lines": ["a", "Default"], "pick": "B"}), "`lines.02` must hold real text"),
            (json!({"lines": ["a", "b"], "pick": "C"}), r#"`pick` must be one of ["A","B"]"#),
        ] {
            assert_eq!(read(reply), Err(problem.to_owned()));
        }
        assert_eq!(sketch(&schema), "(lines (01 to 02), pick)");
    }
}
