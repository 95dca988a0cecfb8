//! OpenAI's chat completions, which most providers and servers speak.

use evalsweep_core::{Failure, Finish, Reply};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Vendor, WireCall, anthropic,
    json::Body,
    ollama,
    prompt::{BlockStyle, OPENAI_MARK},
    reply::{events, finish, tool_call},
    usage,
};
use crate::classify;

const BLOCKS: BlockStyle = BlockStyle { mark: OPENAI_MARK, ..anthropic::BLOCKS };

pub(super) fn write(vendor: Vendor, call: &WireCall<'_>) -> Vec<u8> {
    let mut body = call.body();
    body.member("model").string([call.name]).member("messages");
    let claudes =
        (call.model.is_claude() && call.model.quirks.explicit_cache).then_some(&anthropic::BLOCKS);
    call.write_messages(
        &mut body,
        call.system(),
        marks_cache(vendor, call).then_some(&BLOCKS).or(claudes),
    );
    let cap = if vendor.is_openai() { "max_completion_tokens" } else { "max_tokens" };
    body.set(cap, (!call.is_uncapped).then_some(call.max_tokens)).set("stop", call.stop());
    if vendor == Vendor::SelfHosted {
        body.set("seed", call.seed());
    }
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
        // Otherwise it may pick a host that ignores some of the settings.
        body.set("provider.require_parameters", true);
        // Left on, it drops the middle of a prompt that is too long.
        body.set("plugins", json!([{"id": "context-compression", "enabled": false}]));
    } else {
        call.software.set_thinking(&mut body, call.model);
    }
    body.merge(&call.model.settings.extra);
    body.finish()
}

pub(super) fn marks_cache(vendor: Vendor, call: &WireCall<'_>) -> bool {
    vendor.is_openai() && call.model.quirks.explicit_cache && !call.model.is_claude()
}

/// The fields that the Responses API spells alike.
pub(super) fn set_shared_fields(body: &mut Body, vendor: Vendor, call: &WireCall<'_>) {
    if call.may_sample(vendor) {
        body.set("temperature", call.temperature()).set("top_p", call.top_p());
    }
    if marks_cache(vendor, call) {
        // Also with no mark: the default mode would charge for writing the whole prompt.
        body.set("prompt_cache_options.mode", "explicit");
    }
    body.set("service_tier", call.tier());
    if vendor.is_openai() && call.affinity != 0 && !call.without.cache_key {
        body.set("prompt_cache_key", format!("{:016x}", call.affinity));
    }
}

#[derive(Deserialize)]
struct Completion {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    model: Option<String>,
    /// The host behind OpenRouter.
    provider: Option<Value>,
    service_tier: Option<String>,
    error: Option<Value>,
    system_fingerprint: Option<String>,
}

#[derive(Deserialize)]
struct Choice {
    message: Option<ChatMessage>,
    delta: Option<ChatMessage>,
    finish_reason: Option<String>,
    logprobs: Option<Value>,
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
    tool_calls: Option<Vec<Value>>,
    /// The older form, which has one call and no id.
    function_call: Option<Value>,
}

pub(super) fn read(body: &[u8], call: Option<&WireCall<'_>>) -> Result<Reply, Failure> {
    let mut reading = Reading::default();
    match events(body) {
        Some(events) => {
            reading.is_stream = true;
            for event in events {
                match event {
                    b"[DONE]" => {
                        reading.complete |=
                            !reading.reply.text.is_empty() || !reading.reply.tool_calls.is_empty()
                    }
                    event => reading.add(serde_json::from_slice(event)?)?,
                }
            }
        }
        None => reading.add(serde_json::from_slice(body)?)?,
    }
    if !reading.complete {
        return Err(Failure::malformed("it holds no finished message"));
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
    is_stream: bool,
    from_ollama: bool,
    tier: Option<String>,
    /// The `index` that a stream gave each of the reply's tool calls.
    tool_indexes: Vec<Option<u64>>,
}

impl Reading {
    fn add(&mut self, completion: Completion) -> Result<(), Failure> {
        let choice = completion.choices.into_iter().flatten().next();
        if let Some(error) =
            completion.error.as_ref().or(choice.as_ref().and_then(|c| c.error.as_ref()))
        {
            return Err(classify::embedded_error(error));
        }
        self.from_ollama |= completion.system_fingerprint.as_deref() == Some("fp_ollama");
        self.tier = completion.service_tier.or(self.tier.take());
        if let Some(counts) = completion.usage {
            self.reply.usage = usage::read(&counts);
        }
        self.reply.usage.note_tier(self.tier.as_deref());
        if let Some(model) = completion.model {
            let host = completion.provider.as_ref().and_then(Value::as_str);
            self.reply.served_model =
                host.map_or(model.clone(), |host| format!("{model} at {host}"));
        }
        let Some(choice) = choice else { return Ok(()) };
        match (self.reply.logprobs.get_mut("content"), choice.logprobs) {
            (Some(Value::Array(earlier)), Some(more)) => {
                earlier.extend(more["content"].as_array().into_iter().flatten().cloned())
            }
            (_, Some(first)) => self.reply.logprobs = first,
            (_, None) => {}
        }
        self.complete |= choice.message.is_some() && !self.is_stream;
        // Perplexity's chunks also hold the whole message so far.
        let part = if self.is_stream {
            choice.delta.or(choice.message)
        } else {
            choice.message.or(choice.delta)
        };
        if let Some(message) = part {
            self.complete |= choice.finish_reason.is_some();
            self.add_message(message);
        }
        match finish(&choice.finish_reason.unwrap_or_default(), &self.reply.text)? {
            Finish::Done => {}
            finish => (self.reply.finish, self.complete) = (finish, true),
        }
        Ok(())
    }

    /// A stream sends a call in pieces: its id and name first, and then parts of its arguments.
    fn add_tool_call(&mut self, call: &Value) {
        let tool = [&call["function"], &call["custom"]]
            .into_iter()
            .find(|it| it.is_object())
            .unwrap_or(call);
        let piece =
            tool_call(&call["id"], &tool["name"], tool.get("arguments").unwrap_or(&tool["input"]));
        let index = call["index"].as_u64();
        let begun = self.tool_indexes.iter().rposition(|it| self.is_stream && *it == index);
        match begun.map(|at| &mut self.reply.tool_calls[at]) {
            Some(begun) if piece.id.is_empty() || piece.id == begun.id => {
                begun.arguments += &piece.arguments
            }
            _ => {
                self.tool_indexes.push(index);
                self.reply.tool_calls.push(piece);
            }
        }
    }

    fn add_message(&mut self, message: ChatMessage) {
        for call in message.tool_calls.iter().flatten().chain(&message.function_call) {
            self.add_tool_call(call);
        }
        let reply = &mut self.reply;
        match &message.content {
            Value::String(text) => reply.text.push_str(text),
            Value::Array(parts) => {
                reply.text.extend(parts.iter().filter_map(|p| p["text"].as_str()));
                let thoughts =
                    parts.iter().filter_map(|part| part["thinking"].as_array()).flatten();
                reply.reasoning.extend(thoughts.filter_map(|thought| thought["text"].as_str()));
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
