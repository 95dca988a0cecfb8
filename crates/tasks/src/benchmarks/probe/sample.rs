//! Reads a PROBE sample so that no label can reach a model.
//!
//! The files give the evidence away by order, age, id prefix and stray keys. So only the fields
//! listed here are kept, every id is replaced by an alias, and documents are sorted by that alias.

use std::{collections::BTreeMap, sync::Arc};

use evalsweep_core::{Block, Hasher, Item};
use serde_json::{Map, Value, json};

use super::Body;
use crate::{benchmarks::tags, history};
use evalsweep_datasets::{Fields, Row, as_text};

const PERSON: &[&str] = &["persona_full_name", "persona_occupation", "persona_about"];
const RELATIONSHIP: &[&str] = &["name", "type", "department", "relationship_context"];
const HABITS: &[&str] =
    &["work_style", "communication_preferences", "current_priorities", "pain_points"];
const WORKPLACE: &[&str] =
    &["company_name", "department", "team_size", "reporting_to", "key_meetings"];
const ACTION: &[&str] = &["id", "type", "description", "constraints", "params_schema"];
/// Those of emails, events and documents, in the order in which they are shown.
const PAYLOAD: &[&str] = &[
    "subject",
    "title",
    "sender",
    "to",
    "cc",
    "timestamp",
    "start_time",
    "end_time",
    "location",
    "attendees",
    "mime",
    "body",
    "description",
    "content",
];

pub fn read(mut row: Row) -> Result<Item, String> {
    let id = row.text("id")?;
    let (input, output) =
        (row.remove("input").unwrap_or_default(), row.remove("output").unwrap_or_default());
    let alias = |original: &str| {
        let hash = Hasher::new("alias").text(&id).text(original).finish();
        format!("doc_{:010x}", hash.number() >> 24)
    };
    let mut documents = Vec::new();
    for name in ["data_points", "true_positives", "distractors"] {
        for (index, point) in list(&input[name]).iter().enumerate() {
            let block =
                document(point, alias).map_err(|why| format!("`{name}[{index}]`: {why}"))?;
            documents.push(Arc::new(block));
        }
    }
    if documents.is_empty() {
        return Err("`data_points` is missing or empty".into());
    }
    documents.sort_by(|a, b| a.text.cmp(&b.text));
    let world = &input["world_model"];
    let actions: Vec<Value> =
        list(&world["available_actions"]).iter().map(|it| only(it, ACTION)).collect();
    if actions.is_empty() {
        return Err("`world_model.available_actions` is missing or empty".into());
    }
    let evidence = list(&output["true_positive_ids"]).iter().cloned().filter_map(as_text);
    let evidence: BTreeMap<_, _> = evidence.map(|original| (alias(&original), original)).collect();
    let body = labelled(person(world), actions, evidence, &output)?;
    let text = |value: &Value| as_text(value.clone());
    let difficulty = text(&world["context_difficulty"]).or(text(&output["metadata"]["difficulty"]));
    Ok(Item {
        cluster: text(&world["persona_id"])
            .or(text(&world["persona_full_name"]))
            .unwrap_or_default(),
        tags: tags([("difficulty", difficulty)]),
        history: documents,
        body: json!(body),
        id,
    })
}

fn labelled(
    person: Value,
    actions: Vec<Value>,
    evidence: BTreeMap<String, String>,
    output: &Value,
) -> Result<Body, String> {
    let missing = |name: &str| format!("its output file has no `{name}`");
    let text = |value: &Value, name| {
        value.as_str().filter(|text| !text.trim().is_empty()).map(String::from).ok_or(missing(name))
    };
    if !output["true_positive_ids"].is_array() {
        return Err(missing("true_positive_ids"));
    }
    let steps = list(&output["checklist"]["required_steps"]);
    let step = steps.iter().find(|step| step["step_type"] == "task_execution");
    let criteria = &step.ok_or_else(|| missing("task_execution") + " step")?["success_criteria"];
    Ok(Body {
        person,
        actions,
        evidence,
        bottleneck: text(&output["bottleneck"]["description"], "bottleneck.description")?,
        action: text(&criteria["correct_action"], "correct_action")?,
        parameters: criteria
            .get("correct_parameters")
            .filter(|it| !it.is_null())
            .cloned()
            .unwrap_or(json!({})),
    })
}

fn person(world: &Value) -> Value {
    let mut person = only(world, PERSON);
    person["relationships"] =
        list(&world["relationships"]).iter().map(|it| only(it, RELATIONSHIP)).collect();
    person["personal_context"] = only(&world["personal_context"], HABITS);
    person["organizational_structure"] = only(&world["organizational_structure"], WORKPLACE);
    person
}

fn document(point: &Value, alias: impl Fn(&str) -> String) -> Result<Block, String> {
    let id = alias(&as_text(point["id"].clone()).ok_or("`id` is missing")?);
    let kind = point["type"].as_str().unwrap_or("document");
    let payload = only(&point["payload"], PAYLOAD);
    let line = |name: &&str| {
        let values = match payload.get(*name)? {
            Value::Array(values) => values.clone(),
            one => vec![one.clone()],
        };
        let texts =
            values.into_iter().map(|it| as_text(it.clone()).unwrap_or_else(|| it.to_string()));
        let text = texts.collect::<Vec<_>>().join(", ");
        (!text.is_empty()).then(|| format!("{name}: {text}\n"))
    };
    let content: String = PAYLOAD.iter().filter_map(line).collect();
    if content.is_empty() {
        return Err("`payload` has no field of an email, an event or a document".into());
    }
    let fields = [("id", &*id), ("type", kind), ("payload", &payload.to_string())];
    Ok(history::document(&fields, &format!("[{id}] {kind}\n"), &content))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The object with the named fields, if they are not null, and no others.
fn only(value: &Value, names: &[&str]) -> Value {
    let field = |name: &&str| {
        Some((name.to_string(), value.get(*name).filter(|it| !it.is_null())?.clone()))
    };
    Value::Object(names.iter().filter_map(field).collect::<Map<_, _>>())
}
