//! A request that a user's program wrote in a vendor's own format.

use std::collections::BTreeMap;

use serde_json::{Map, Value, value::RawValue};

use crate::{Digest, Hasher, Model, text::Regex};

/// What an image or a sound is taken to weigh, in bytes of text, whatever its size in base64.
const MEDIA_BYTES: usize = 8000;
const CAP_FIELDS: [&str; 4] =
    ["max_completion_tokens", "max_tokens", "max_output_tokens", "maxOutputTokens"];
/// They name the model, the caller or the way of delivery, and change no reply.
const UNKEYED: [&str; 5] =
    ["user", "metadata", "prompt_cache_key", "safety_identifier", "encoding_format"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Chat,
    Responses,
    Completions,
    Embeddings,
    /// Anthropic's.
    Messages,
    /// Gemini's.
    GenerateContent,
    /// Routes of a self-hosted server, which cost nothing.
    Tokenize,
    Detokenize,
    TokenizerInfo,
}

impl Api {
    /// It is part of a call's key.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Responses => "responses",
            Self::Completions => "completions",
            Self::Embeddings => "embeddings",
            Self::Messages => "messages",
            Self::GenerateContent => "generateContent",
            Self::Tokenize => "tokenize",
            Self::Detokenize => "detokenize",
            Self::TokenizerInfo => "tokenizer_info",
        }
    }

    /// The endpoint of a model whose name says nothing else.
    pub fn vendor(self) -> &'static str {
        match self {
            Self::Messages => "anthropic",
            Self::GenerateContent => "gemini",
            _ => "openai",
        }
    }

    pub fn is_free(self) -> bool {
        matches!(self, Self::Tokenize | Self::Detokenize | Self::TokenizerInfo)
    }

    pub fn generates(self) -> bool {
        !self.is_free() && self != Self::Embeddings
    }
}

pub type Written = BTreeMap<String, Box<RawValue>>;

#[derive(Debug, Clone)]
pub struct Native {
    pub api: Api,
    /// Without the model's name, the output cap and the wish for a stream.
    pub body: Map<String, Value>,
    /// The members that hold no prompt, as they were written. The order of a schema's properties is
    /// the order in which a model writes them, and `body` has lost it.
    pub written: Written,
    /// For each sample. Unset, a server that sends no bill takes what room it has.
    pub cap: Option<u32>,
    /// Of all that decides its reply.
    pub digest: Digest,
}

impl Native {
    pub const PROMPT_FIELDS: [&str; 4] = ["messages", "contents", "input", "prompt"];
    /// Text that `volatile` matches is sent, but left out of the digest.
    pub fn new(api: Api, mut body: Map<String, Value>, model: &Model, volatile: &[Regex]) -> Self {
        if let Some(config) = body.remove("generation_config") {
            body.insert("generationConfig".into(), config);
        }
        let holder = match body.get_mut("generationConfig") {
            Some(Value::Object(config)) => config,
            _ => &mut body,
        };
        let caps = CAP_FIELDS.map(|field| holder.remove(field)?.as_u64());
        let asked = caps.into_iter().flatten().next().map(|cap| cap.try_into().unwrap_or(u32::MAX));
        let mut hasher = Hasher::new("native");
        hasher.text(api.name()).json(&asked);
        hash_members(&mut hasher, &body, volatile, &UNKEYED);
        let mut native =
            Self { api, body, written: Written::new(), cap: None, digest: hasher.finish() };
        let settings = &model.settings;
        let thinks = settings.thinking_budget.is_some() || settings.reasoning_effort.is_some();
        let is_billed = model.provider().hosted || model.price.is_some();
        native.cap = match asked {
            _ if !api.generates() => Some(0),
            _ if native.is_likelihood() => asked.or(Some(1)),
            _ if settings.max_tokens.is_some() => settings.max_tokens,
            // A cap that was meant for the answer would be used up by the thinking that the grid asks for.
            Some(cap) if thinks => Some(cap.max(model.max_tokens())),
            Some(cap) => Some(cap),
            None => is_billed.then(|| model.retry_cap().unwrap_or(model.max_tokens())),
        };
        native
    }

    /// Whether it asks how likely its own prompt is.
    pub fn is_likelihood(&self) -> bool {
        self.api == Api::Completions && self.body.get("echo") == Some(&Value::Bool(true))
    }

    /// How many replies it asks for.
    pub fn samples(&self) -> u32 {
        let config = self.body.get("generationConfig").unwrap_or(&Value::Null);
        let counts = [
            self.body.get("n"),
            self.body.get("best_of"),
            config.get("candidateCount"),
            config.get("candidate_count"),
        ];
        let each = counts.into_iter().filter_map(|count| count?.as_u64()).fold(1, u64::max);
        let prompts = self
            .body
            .get("prompt")
            .and_then(Value::as_array)
            .filter(|list| !list.iter().any(Value::is_number));
        each.saturating_mul(prompts.map_or(1, |list| list.len() as u64))
            .try_into()
            .unwrap_or(u32::MAX)
    }

    pub fn bytes(&self) -> usize {
        if self.api.is_free() { 0 } else { self.body.values().map(weight).sum() }
    }

    /// What it adds to the conversation, for a person to read: all after the model's last turn.
    pub fn latest_turns(&self) -> String {
        let asked = Self::PROMPT_FIELDS.iter().find_map(|field| self.body.get(*field));
        let is_models = |turn: &Value| {
            turn["role"] == "assistant"
                || turn["role"] == "model"
                || turn["type"] == "function_call"
        };
        match asked.unwrap_or(&Value::Null) {
            Value::Array(turns) if turns.iter().all(Value::is_object) => {
                let new = turns.rsplit(is_models).next().unwrap_or_default();
                let shown = |turn: &Value| {
                    format!("{}: {}", turn["role"].as_str().unwrap_or("tool"), readable(turn))
                };
                Vec::from_iter(new.iter().map(shown)).join("\n\n")
            }
            other => readable(other),
        }
    }
}

fn is_media(name: &str, value: &Value) -> bool {
    value.as_str().is_some_and(|text| name == "data" || text.starts_with("data:"))
}

fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(values) => values.iter().map(weight).sum(),
        Value::Object(members) => {
            let member = |(name, value): (&String, _)| {
                if is_media(name, value) { MEDIA_BYTES } else { weight(value) + 1 }
            };
            members.iter().map(member).sum()
        }
        // In a prompt, a number is a token.
        _ => 4,
    }
}

fn readable(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) if !parts.iter().any(Value::is_number) => {
            Vec::from_iter(parts.iter().map(readable)).join("\n")
        }
        Value::Object(part) => {
            match ["text", "content", "parts", "output"].iter().find_map(|field| part.get(*field)) {
                Some(inner) => readable(inner),
                None if weight(value) >= MEDIA_BYTES => "[an attachment]".to_owned(),
                None => value.to_string(),
            }
        }
        other => other.to_string(),
    }
}

fn hash_members(
    hasher: &mut Hasher,
    members: &Map<String, Value>,
    volatile: &[Regex],
    unkeyed: &[&str],
) {
    let mut keyed =
        Vec::from_iter(members.iter().filter(|(name, _)| !unkeyed.contains(&name.as_str())));
    keyed.sort_by_key(|(name, _)| *name);
    hasher.text("{").number(keyed.len() as u64);
    for (name, value) in keyed {
        hash_value(hasher.text(name), value, volatile);
    }
}

fn hash_value(hasher: &mut Hasher, value: &Value, volatile: &[Regex]) {
    match value {
        Value::Object(members) => hash_members(hasher, members, volatile, &[]),
        Value::Array(values) => {
            hasher.text("[").number(values.len() as u64);
            values.iter().for_each(|value| hash_value(hasher, value, volatile));
        }
        Value::String(text) if volatile.is_empty() => _ = hasher.text("\"").text(text),
        Value::String(text) => {
            let masked = volatile
                .iter()
                .fold(text.clone(), |text, it| it.replace_all(&text, "\0").into_owned());
            hasher.text("\"").text(&masked);
        }
        other => _ = hasher.text(&other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn native(body: Value, model: &Model) -> Native {
        let dates = [Regex::new(r"\d{4}-\d\d").unwrap()];
        Native::new(Api::Chat, body.as_object().unwrap().clone(), model, &dates)
    }

    #[test]
    fn the_digest_is_of_what_decides_the_reply_and_never_changes() {
        let digest = |body| native(body, &Model::default()).digest.to_string();
        let usual = digest(json!({"messages": ["On 2031-03."], "max_tokens": 5, "n": 2}));
        assert_eq!(
            usual,
            digest(
                json!({"n": 2, "user": "me", "max_completion_tokens": 5, "messages": ["On 2040-01."]})
            )
        );
        assert_ne!(usual, digest(json!({"messages": ["On 2031-03."], "max_tokens": 6, "n": 2})));
        assert_eq!(usual, "92da0e57ec67d8bb05650c20a8661b41");
    }

    #[test]
    fn a_call_that_is_billed_always_has_a_cap() {
        let model = |id: &str| Model { id: id.into(), default_max_tokens: 100, ..Model::default() };
        assert_eq!(native(json!({}), &model("openai/m")).cap, Some(100));
        assert_eq!(native(json!({}), &model("vllm/m")).cap, None);
        assert_eq!(native(json!({"max_tokens": 7}), &model("openai/m")).cap, Some(7));
    }
}
