//! OpenAI's chat completions, which most providers and servers speak.

use evalsweep_grid::{Finish, Reply, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Call, Vendor,
    json::Body,
    ollama,
    prompt::{BlockStyle, OPENAI_MARK},
    reply::events,
};
use crate::{ErrorKind, ProviderError, classify};

const BLOCKS: BlockStyle = BlockStyle { kind: "text", mark: OPENAI_MARK };

pub(super) fn write(vendor: Vendor, call: &Call<'_>) -> Vec<u8> {
    let mut body = call.body();
    body.member("model").string([call.name]).member("messages");
    call.write_messages(&mut body, call.system(), marks_cache(vendor, call).then_some(&BLOCKS));
    let cap = if vendor.is_openai() { "max_completion_tokens" } else { "max_tokens" };
    body.set(cap, call.max_tokens).set("stop", call.stop());
    set_shared_fields(&mut body, vendor, call);
    if let Some(schema) = call.schema() {
        let schema = json!({"name": schema.name, "schema": schema.schema, "strict": true});
        body.set("response_format", json!({"type": "json_schema", "json_schema": schema}));
    }
    if call.stream_asked() {
        body.set("stream", true).set("stream_options.include_usage", true);
    }
    let budget = call.model.settings.thinking_budget;
    if vendor == Vendor::OpenRouter {
        body.set("reasoning.effort", call.effort()).set("reasoning.max_tokens", budget);
        // Left on, it drops the middle of a prompt that is too long.
        body.set("plugins", json!([{"id": "context-compression", "enabled": false}]));
    } else {
        body.set("reasoning_effort", call.effort()).set("thinking_token_budget", budget);
    }
    body.merge(&call.model.settings.extra);
    body.finish()
}

pub(super) fn marks_cache(vendor: Vendor, call: &Call<'_>) -> bool {
    vendor.is_openai() && call.model.quirks.explicit_cache
}

/// The fields that the Responses API spells alike.
pub(super) fn set_shared_fields(body: &mut Body, vendor: Vendor, call: &Call<'_>) {
    if call.may_sample(vendor) {
        body.set("temperature", call.temperature()).set("top_p", call.top_p());
    }
    if marks_cache(vendor, call) {
        // Also with no mark: the default mode would charge for writing the whole prompt.
        body.set("prompt_cache_options.mode", "explicit");
    }
    if vendor == Vendor::OpenAi && call.affinity != 0 {
        body.set("prompt_cache_key", format!("{:016x}", call.affinity));
    }
}

#[derive(Deserialize)]
struct Completion {
    choices: Option<Vec<Choice>>,
    usage: Option<OpenAiUsage>,
    error: Option<Value>,
    system_fingerprint: Option<String>,
}

#[derive(Deserialize)]
struct Choice {
    message: Option<ChatMessage>,
    delta: Option<ChatMessage>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct ChatMessage {
    /// A string, null, or a list of parts.
    #[serde(default)]
    content: Value,
    reasoning: Option<String>,
    reasoning_content: Option<String>,
    refusal: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct OpenAiUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheDetails>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<CacheDetails>,
    /// OpenRouter's figure in USD. Other gateways put an object here.
    #[serde(default)]
    cost: Value,
}

#[derive(Default, Deserialize)]
struct CacheDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl From<OpenAiUsage> for Usage {
    fn from(usage: OpenAiUsage) -> Self {
        let cache = usage.prompt_tokens_details.or(usage.input_tokens_details).unwrap_or_default();
        Self {
            input: usage.prompt_tokens.or(usage.input_tokens).unwrap_or(0),
            cached: cache.cached_tokens.unwrap_or(0),
            cache_write: cache.cache_write_tokens.unwrap_or(0),
            output: usage.completion_tokens.or(usage.output_tokens).unwrap_or(0),
            billed_usd: usage.cost.as_f64().filter(|cost| *cost >= 0.0),
        }
    }
}

pub(super) fn read(body: &[u8], call: Option<&Call<'_>>) -> Result<Reply, ProviderError> {
    let mut reading = Reading::default();
    match events(body) {
        Some(events) => {
            for event in events.filter(|event| *event != b"[DONE]") {
                reading.add(serde_json::from_slice(event)?)?;
            }
        }
        None => reading.add(serde_json::from_slice(body)?)?,
    }
    if !reading.complete {
        return Err(ProviderError::malformed("it holds no finished message"));
    }
    if let Some(call) = call.filter(|_| reading.from_ollama) {
        ollama::check_compatible_reply(call, reading.reply.usage.input)?;
    }
    Ok(reading.reply)
}

/// A reply, put together from one completion or from the chunks of a stream.
#[derive(Default)]
struct Reading {
    reply: Reply,
    complete: bool,
    from_ollama: bool,
}

impl Reading {
    fn add(&mut self, completion: Completion) -> Result<(), ProviderError> {
        let choice = completion.choices.into_iter().flatten().next();
        if let Some(error) =
            completion.error.as_ref().or(choice.as_ref().and_then(|c| c.error.as_ref()))
        {
            return Err(classify::embedded_error(error));
        }
        self.from_ollama |= completion.system_fingerprint.as_deref() == Some("fp_ollama");
        if let Some(usage) = completion.usage {
            self.reply.usage = usage.into();
        }
        let Some(choice) = choice else { return Ok(()) };
        self.complete |= choice.message.is_some();
        if let Some(message) = choice.message.or(choice.delta) {
            self.complete |= choice.finish_reason.is_some();
            self.add_message(message);
        }
        match choice.finish_reason.as_deref() {
            Some("length" | "model_length") => self.end(Finish::Truncated),
            Some("content_filter") => self.end(Finish::Refused),
            Some(reason @ ("error" | "abort")) => {
                let message = format!("the generation ended with `{reason}`");
                return Err(ProviderError::new(ErrorKind::Unavailable, message));
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, finish: Finish) {
        (self.reply.finish, self.complete) = (finish, true);
    }

    fn add_message(&mut self, message: ChatMessage) {
        let reply = &mut self.reply;
        match &message.content {
            Value::String(text) => reply.text.push_str(text),
            Value::Array(parts) => {
                reply.text.extend(parts.iter().filter_map(|p| p["text"].as_str()))
            }
            _ => {}
        }
        reply.reasoning.extend(message.reasoning.or(message.reasoning_content));
        if let Some(refusal) = message.refusal.filter(|refusal| !refusal.is_empty()) {
            reply.text.push_str(&refusal);
            reply.finish = Finish::Refused;
        }
    }
}
