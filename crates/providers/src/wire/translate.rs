//! Reads a program's request as plain text, for a provider that does not speak its format. Whatever
//! would be lost that way is refused by name.

use evalsweep_core::{
    Api, Chat, Message, Model, Native, Payload, Request, Schema, Settings, Speaker,
};
use serde_json::Value;

/// They say who asks, or how the reply is kept, and change no word of it.
const HARMLESS: [&str; 7] = [
    "user",
    "metadata",
    "store",
    "prompt_cache_key",
    "safety_identifier",
    "cache_control",
    "include",
];
const ANY_JSON: &str = "Reply with one JSON object, and nothing else.";

#[derive(Default)]
struct Reading {
    chat: Chat,
    settings: Settings,
}

/// The error names what is no plain text.
pub(super) fn to_chat(
    native: &Native,
    model: &Model,
    request: &Request,
) -> Result<(Model, Request), String> {
    if !matches!(native.api, Api::Chat | Api::Responses | Api::Messages | Api::GenerateContent) {
        return Err("this one".into());
    }
    let mut reading = Reading::default();
    native.body.iter().try_for_each(|(name, value)| reading.take(name, value))?;
    let Reading { mut chat, mut settings } = reading;
    chat.max_tokens = native.cap;
    // Some formats take only one system prompt, and that apart from the messages.
    let system =
        chat.messages.extract_if(.., |it| it.speaker == Speaker::System).map(|it| it.text());
    let system =
        Vec::from_iter(model.settings.system.clone().into_iter().chain(system)).join("\n\n");
    settings = Settings {
        system: Some(system).filter(|it| !it.is_empty()),
        ..model.settings.or(&settings)
    };
    Ok((
        Model { settings, ..model.clone() },
        Request { payload: Payload::Chat(chat), ..request.clone() },
    ))
}

fn is_unset(value: &Value) -> bool {
    matches!(value, Value::Null | Value::Bool(false)) || value.as_array().is_some_and(Vec::is_empty)
}

impl Reading {
    fn take(&mut self, name: &str, value: &Value) -> Result<(), String> {
        let unknown = || format!("its `{name}`");
        match (name.replace('_', "").to_lowercase().as_str(), value) {
            _ if is_unset(value) || HARMLESS.contains(&name) => {}
            ("generationconfig" | "text" | "outputconfig" | "reasoning", Value::Object(inner)) => {
                inner.iter().try_for_each(|(name, value)| self.take(name, value))?
            }
            ("messages" | "input" | "contents", Value::Array(turns)) => {
                turns.iter().try_for_each(|turn| self.take_turn(turn))?
            }
            ("input", Value::String(text)) => self.chat.messages.push(Message::user(&**text)),
            ("system" | "instructions" | "systeminstruction", _) => self.chat.messages.insert(
                0,
                Message::new(Speaker::System, text_of(value.get("parts").unwrap_or(value))?),
            ),
            ("temperature", _) => self.settings.temperature = value.as_f64(),
            ("topp", _) => self.settings.top_p = value.as_f64(),
            ("reasoningeffort" | "effort", Value::String(effort)) => {
                self.settings.reasoning_effort = Some(effort.clone())
            }
            ("stop" | "stopsequences", Value::String(stop)) => self.chat.stop.push(stop.clone()),
            ("stop" | "stopsequences", Value::Array(stops)) => {
                self.chat.stop.extend(stops.iter().filter_map(Value::as_str).map(String::from))
            }
            ("n" | "candidatecount", _) if value == 1 => {}
            ("presencepenalty" | "frequencypenalty", _) if value.as_f64() == Some(0.0) => {}
            ("responseformat" | "format", _) => match value["type"].as_str() {
                Some("text") => {}
                Some("json_object") => self.ask_for_json(),
                Some("json_schema") => {
                    self.take_schema(&value.get("json_schema").unwrap_or(value)["schema"])
                }
                _ => return Err(unknown()),
            },
            ("responsemimetype", _) if value == "application/json" => self.ask_for_json(),
            ("responsemimetype", _) if value == "text/plain" => {}
            ("responsejsonschema", _) => self.take_schema(value),
            _ => return Err(unknown()),
        }
        Ok(())
    }

    fn ask_for_json(&mut self) {
        self.chat.messages.push(Message::new(Speaker::System, ANY_JSON));
    }

    fn take_schema(&mut self, schema: &Value) {
        self.chat.schema = Some(Schema { name: "reply".into(), schema: schema.clone() });
    }

    fn take_turn(&mut self, turn: &Value) -> Result<(), String> {
        let is_plain = |name: &str| {
            ["role", "content", "parts", "type", "id", "status"].contains(&name)
                || HARMLESS.contains(&name)
        };
        if let Some((name, _)) = turn
            .as_object()
            .into_iter()
            .flatten()
            .find(|(name, value)| !is_plain(name) && !is_unset(value))
        {
            return Err(format!("a message's `{name}`"));
        }
        let role = turn["role"].as_str().unwrap_or("user");
        let speaker = Speaker::named(role).or((role == "model").then_some(Speaker::Assistant));
        let speaker = speaker.ok_or_else(|| format!("a message of the role `{role}`"))?;
        self.chat
            .messages
            .push(Message::new(speaker, text_of(turn.get("parts").unwrap_or(&turn["content"]))?));
        Ok(())
    }
}

fn text_of(content: &Value) -> Result<String, String> {
    match content {
        Value::String(text) => Ok(text.clone()),
        Value::Array(parts) => parts.iter().map(text_of).collect(),
        part => part["text"].as_str().map(String::from).ok_or_else(|| {
            let first = part.as_object().and_then(|members| members.keys().next());
            format!(
                "a message's `{}`",
                part["type"].as_str().or(first.map(String::as_str)).unwrap_or("content")
            )
        }),
    }
}
