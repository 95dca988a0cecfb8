//! Anthropic's Messages API.

use evalsweep_grid::{Finish, Model, Reply, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, prompt::BlockStyle, reply::events};
use crate::{ProviderError, classify};

const BLOCKS: BlockStyle =
    BlockStyle { kind: "text", mark: r#""cache_control":{"type":"ephemeral"}"# };
/// A longer reply can take over ten minutes, which Anthropic serves only as a stream.
const STREAM_ABOVE_TOKENS: u32 = 21_000;
const LEAST_BUDGET: i64 = 1024;

enum Thinking {
    Unset,
    Off,
    Adaptive,
    Budget(i64),
}

impl Thinking {
    fn of(model: &Model) -> Self {
        match (model.settings.thinking_budget, model.settings.reasoning_effort.as_deref()) {
            (None, None) => Self::Unset,
            (Some(0), _) | (None, Some("none")) => Self::Off,
            _ if model.quirks.adaptive_thinking => Self::Adaptive,
            (Some(..0), _) => Self::Adaptive,
            (Some(budget), _) => Self::Budget(budget),
            // Older models know no effort. These are the budgets that litellm sends them.
            (None, Some("minimal" | "low")) => Self::Budget(LEAST_BUDGET),
            (None, Some("medium")) => Self::Budget(2048),
            (None, Some(_)) => Self::Budget(4096),
        }
    }
}

pub(super) fn check(model: &Model) -> Result<(), String> {
    let cap = model.max_tokens();
    match Thinking::of(model) {
        Thinking::Budget(budget) if budget < LEAST_BUDGET || budget >= cap.into() => Err(format!(
            "its thinking budget ({budget}) must be at least {LEAST_BUDGET} and below its \
             `max_tokens` ({cap}), which includes the thinking"
        )),
        _ => Ok(()),
    }
}

pub(super) fn write(call: &Call<'_>) -> Vec<u8> {
    let mut body = call.body();
    body.member("model").string([call.name]).member("messages");
    call.write_messages(&mut body, None, Some(&BLOCKS));
    body.set("system", call.system().map(|pieces| pieces.concat()))
        .set("max_tokens", call.max_tokens)
        .set("stop_sequences", call.stop());
    let thinking = Thinking::of(call.model);
    // A thinking model refuses the sampling fields.
    if matches!(thinking, Thinking::Unset | Thinking::Off) {
        body.set("temperature", call.temperature()).set("top_p", call.top_p());
    }
    match thinking {
        Thinking::Unset => &mut body,
        Thinking::Off => body.set("thinking.type", "disabled"),
        Thinking::Adaptive => {
            body.set("thinking.type", "adaptive").set("output_config.effort", call.effort())
        }
        Thinking::Budget(n) => body.set("thinking", json!({"type": "enabled", "budget_tokens": n})),
    };
    if let Some(schema) = call.schema() {
        let mut schema = schema.schema.clone();
        describe_bounds(&mut schema);
        body.set("output_config.format", json!({"type": "json_schema", "schema": schema}));
    }
    if call.stream_asked() || (!call.batched && call.max_tokens > STREAM_ABOVE_TOKENS) {
        body.set("stream", true);
    }
    body.merge(&call.model.settings.extra);
    body.finish()
}

/// Anthropic refuses a schema with bounds, so they are moved into its descriptions.
fn describe_bounds(schema: &mut Value) {
    const BOUNDS: &[&str] = &[
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
    ];
    match schema {
        Value::Array(items) => items.iter_mut().for_each(describe_bounds),
        Value::Object(members) => {
            for bound in BOUNDS {
                // A property that happens to have such a name holds a schema, not a number.
                let Some(Value::Number(number)) = members.get(*bound) else { continue };
                let before = members.get("description").and_then(Value::as_str).unwrap_or_default();
                let description = format!("{before} ({bound}: {number})");
                members.insert("description".into(), description.trim_start().into());
                members.remove(*bound);
            }
            members.values_mut().for_each(describe_bounds);
        }
        _ => {}
    }
}

/// A whole message or one event of a stream: they share their members' names.
#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: Option<String>,
    message: Option<Box<Event>>,
    content: Option<Vec<Block>>,
    delta: Option<Block>,
    stop_reason: Option<String>,
    usage: Option<Tokens>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Block {
    text: Option<String>,
    thinking: Option<String>,
    stop_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Tokens {
    /// Leaves out what was read from the cache or written to it.
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

pub(super) fn read(body: &[u8]) -> Result<Reply, ProviderError> {
    let (mut reply, mut tokens) = (Reply::default(), Tokens::default());
    let mut complete = false;
    if let Some(events) = events(body) {
        for event in events {
            let event: Event = serde_json::from_slice(event)?;
            complete |= event.kind.as_deref() == Some("message_stop");
            add(event, &mut reply, &mut tokens)?;
        }
    } else {
        let message: Event = serde_json::from_slice(body)?;
        complete = message.content.is_some() || message.stop_reason.is_some();
        add(message, &mut reply, &mut tokens)?;
    }
    if !complete {
        return Err(ProviderError::malformed("it holds no finished message"));
    }
    let cached = tokens.cache_read_input_tokens.unwrap_or(0);
    let cache_write = tokens.cache_creation_input_tokens.unwrap_or(0);
    let input = tokens.input_tokens.unwrap_or(0).saturating_add(cached).saturating_add(cache_write);
    let output = tokens.output_tokens.unwrap_or(0);
    Ok(Reply { usage: Usage { input, cached, cache_write, output, billed_usd: None }, ..reply })
}

fn add(event: Event, reply: &mut Reply, tokens: &mut Tokens) -> Result<(), ProviderError> {
    if let Some(error) = &event.error {
        return Err(classify::embedded_error(error));
    }
    if let Some(message) = event.message {
        add(*message, reply, tokens)?;
    }
    let mut stop_reason = event.stop_reason;
    for block in event.content.into_iter().flatten().chain(event.delta) {
        reply.text.extend(block.text);
        reply.reasoning.extend(block.thinking);
        stop_reason = stop_reason.or(block.stop_reason);
    }
    match stop_reason.as_deref() {
        Some("max_tokens" | "model_context_window_exceeded") => reply.finish = Finish::Truncated,
        Some("refusal") => reply.finish = Finish::Refused,
        _ => {}
    }
    if let Some(new) = event.usage {
        *tokens = Tokens {
            input_tokens: new.input_tokens.or(tokens.input_tokens),
            cache_read_input_tokens: new.cache_read_input_tokens.or(tokens.cache_read_input_tokens),
            cache_creation_input_tokens: new
                .cache_creation_input_tokens
                .or(tokens.cache_creation_input_tokens),
            output_tokens: new.output_tokens.or(tokens.output_tokens),
        };
    }
    Ok(())
}
