//! The schema of the keys in `document`, and what follows from it: checks, flags and the JSON Schema.
//!
//! Besides JSON Schema's own words, `x-short` names the key that a bare text stands for, `x-grid`
//! lets a model's setting stand at the top of a grid too, and `x-aliases` are other names of a flag.

use std::sync::LazyLock;

use schemars::{
    Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Value, json};

use super::{BadKey, document::Document};
use crate::settings::as_number;
use evalsweep_core::{DATASET_SETTINGS, Settings, text::suggestion};

pub static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let tidy = |schema: &mut Schema| {
        // `conform` removes nulls.
        if let Some(types @ Value::Array(_)) = schema.get_mut("type") {
            *types = types[0].take();
        }
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".into(), false.into());
        }
        schema.remove("default");
        schema.remove("format");
    };
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(tidy)).into_generator();
    let mut schema = generator.into_root_schema_for::<Document>().to_value();
    let of_model = schema["properties"]["judge"].clone();
    for (name, key) in properties(&of_model).filter(|(_, key)| key["x-grid"] == true) {
        schema["properties"][name] = key.clone();
    }
    let of_dataset = schema["properties"]["datasets"]["items"].clone();
    let settings = schemars::schema_for!(Settings).to_value();
    let of_model =
        properties(&of_model).filter(|(name, _)| settings["properties"].get(name).is_some());
    let sweep = &mut schema["properties"]["sweep"];
    for (name, key) in
        of_model.chain(properties(&of_dataset).filter(|(name, _)| DATASET_SETTINGS.contains(name)))
    {
        let forms = json!([key, {"type": "array", "items": key}, {"type": "object", "additionalProperties": key}]);
        sweep["properties"][name] = json!({ "anyOf": forms });
    }
    sweep["additionalProperties"] = false.into();
    schema
});

/// The schema of one value of a swept setting.
pub fn swept_setting(name: &str) -> &'static Value {
    &SCHEMA["properties"]["sweep"]["properties"][name]["anyOf"][0]
}

pub fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, key)| (name.as_str(), key))
}

/// For editors. It also allows the short forms.
pub fn json_schema() -> String {
    let allow_short = |schema: &mut Schema| {
        if schema.get("x-short").is_some() {
            schema.insert("type".into(), json!(["string", "object"]));
        } else if let Some(item) = schema.remove("items") {
            schema.remove("type");
            schema.insert("anyOf".into(), json!([item, {"type": "array", "items": item}]));
        }
    };
    let mut schema = Schema::try_from(SCHEMA.clone()).expect("the schema is an object");
    LeavesFirst(allow_short).transform(&mut schema);
    let mut schema = schema.to_value();
    schema["properties"]["$schema"] = json!({"type": "string"});
    format!("{schema:#}\n")
}

struct LeavesFirst<F>(F);

impl<F: Fn(&mut Schema)> Transform for LeavesFirst<F> {
    fn transform(&mut self, schema: &mut Schema) {
        schemars::transform::transform_subschemas(self, schema);
        self.0(schema);
    }
}

/// A top-level key that is no table, and so is also a flag and a variable.
pub struct GridKey {
    pub name: &'static str,
    pub about: &'static str,
    pub aliases: Vec<&'static str>,
    pub is_list: bool,
    pub is_switch: bool,
}

pub fn grid_keys() -> impl Iterator<Item = GridKey> {
    let is_table = |key: &Value| key["type"] == "object" && key["x-short"].is_null();
    let flags =
        properties(&SCHEMA).filter(move |(_, key)| !is_table(key) && !is_table(&key["items"]));
    flags.map(|(name, key)| GridKey {
        name,
        about: key["description"].as_str().unwrap_or(name),
        aliases: texts(&key["x-aliases"]).collect(),
        is_list: key["type"] == "array",
        is_switch: key["type"] == "boolean",
    })
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Writes out the short forms of the value at `key`, and refuses what its schema does not allow.
pub fn conform(value: &mut Value, schema: &Value, key: &str) -> Result<(), BadKey> {
    let kind = schema["type"].as_str().unwrap_or_default();
    let written_out = match (kind, &*value) {
        ("array", one) if !one.is_array() => Some(json!([one])),
        ("object", Value::String(text)) => {
            schema["x-short"].as_str().map(|key| json!({ key: text }))
        }
        ("boolean", Value::String(text)) => {
            config::Value::from(&**text).into_bool().ok().map(Value::from)
        }
        ("number", Value::String(_)) => as_number(value).map(Value::from),
        ("integer", other) => {
            as_number(other).map(|it| as_number(&it.clone().into()).unwrap_or(it).into())
        }
        _ => None,
    };
    *value = written_out.unwrap_or_else(|| value.take());
    let wanted = match (kind, &mut *value) {
        ("array", Value::Array(items)) => {
            let mut items = items.iter_mut().enumerate();
            return items
                .try_for_each(|(at, it)| conform(it, &schema["items"], &format!("{key}[{at}]")));
        }
        ("object", Value::Object(_)) => return conform_table(value, schema, key),
        ("string", Value::String(text)) => return check_text(text, schema, key),
        ("number", Value::Number(_)) => return check_bounds(value, schema, key),
        ("integer", Value::Number(it)) if !it.is_f64() => return check_bounds(value, schema, key),
        ("boolean", Value::Bool(_)) | ("", _) => return Ok(()),
        ("object", _) => match schema["x-short"].as_str() {
            Some(short) => &format!("one {short}, or one table with `{short}`"),
            None => "a table",
        },
        ("string", _) => "text",
        ("integer", _) => "a whole number",
        ("boolean", _) => "true or false",
        _ => "a number",
    };
    let found = match value {
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a table".to_owned(),
        other => format!("{:.60}", other.to_string()),
    };
    Err(BadKey::new(key, format!("expected {wanted}, not {found}")))
}

fn conform_table(table: &mut Value, schema: &Value, parent: &str) -> Result<(), BadKey> {
    let Some(table) = table.as_object_mut() else { return Ok(()) };
    let path = |name: &str| format!("{parent}.{name}").trim_start_matches('.').to_owned();
    let is_closed = schema["additionalProperties"] == false;
    // A null is a key left out, but a swept setting without values is a mistake.
    table.retain(|name, value| {
        !(value.is_null() && is_closed && parent != "sweep") && path(name) != "$schema"
    });
    for (name, value) in table.iter_mut() {
        match schema["properties"].get(name) {
            None if is_closed => {
                let hint = suggestion(name, properties(schema).map(|(known, _)| known));
                let order = match SCHEMA["properties"].get(name).filter(|_| !parent.is_empty()) {
                    Some(_) => " (in TOML, the grid's own keys must come before any [table])",
                    None => "",
                };
                return Err(BadKey::new(path(name), format!("unknown key{hint}{order}")));
            }
            own => conform(value, own.unwrap_or(&schema["additionalProperties"]), &path(name))?,
        }
    }
    let missing = texts(&schema["required"]).find(|name| !table.contains_key(*name));
    missing.map_or(Ok(()), |name| Err(BadKey::new(path(name), "is missing")))
}

fn check_text(text: &str, schema: &Value, key: &str) -> Result<(), BadKey> {
    BadKey::unless(schema["minLength"].is_null() || !text.is_empty(), key, "must not be empty")?;
    match schema["enum"].is_null() || texts(&schema["enum"]).any(|known| known == text) {
        true => Ok(()),
        false => Err(BadKey::new(
            key,
            format!("`{text}` is not known{}", suggestion(text, texts(&schema["enum"]))),
        )),
    }
}

fn check_bounds(number: &Value, schema: &Value, key: &str) -> Result<(), BadKey> {
    type Holds = fn(&f64, &f64) -> bool;
    let bounds: [(&str, Holds, &str); 3] = [
        ("minimum", f64::ge, "{} or more"),
        ("exclusiveMinimum", f64::gt, "above {}"),
        ("maximum", f64::le, "at most {}"),
    ];
    bounds.into_iter().try_for_each(|(bound, holds, wording)| {
        let pair = number.as_f64().zip(schema[bound].as_f64());
        let problem = format!("must be {}", wording.replace("{}", &schema[bound].to_string()));
        BadKey::unless(pair.is_none_or(|(number, bound)| holds(&number, &bound)), key, &problem)
    })
}
