//! Anthropic's Messages API.

use evalsweep_core::{Failure, Model, Reply, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Format, WireCall,
    json::Body,
    prompt::BlockStyle,
    reply::{events, finish, tool_call},
};
use crate::classify;

pub(super) const BLOCKS: BlockStyle = BlockStyle {
    opening: r#"{"type":"text","text":"#,
    mark: r#","cache_control":{"type":"ephemeral"}"#,
    always: false,
};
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
            (None, _) if model.quirks.adaptive_thinking => Self::Adaptive,
            (Some(..0), _) => Self::Adaptive,
            (Some(budget), _) => Self::Budget(budget),
            // Older models know no effort. These are the budgets that litellm sends them.
            (None, Some("low")) => Self::Budget(LEAST_BUDGET),
            (None, Some("medium")) => Self::Budget(2048),
            (None, Some("xhigh")) => Self::Budget(8192),
            (None, Some("max")) => Self::Budget(16_384),
            (None, Some(_)) => Self::Budget(4096),
        }
    }
}

pub(super) fn check(model: &Model) -> Result<(), String> {
    let (cap, quirks) = (model.max_tokens(), &model.quirks);
    let (effort, has_budget) =
        (model.settings.reasoning_effort.as_deref(), model.settings.thinking_budget.is_some());
    match Thinking::of(model) {
        _ if effort == Some("minimal") => Err("its lowest `reasoning_effort` is `low`".into()),
        _ if has_budget
            && effort.is_some()
            && (!quirks.adaptive_thinking || effort == Some("none")) =>
        {
            Err("it takes `thinking_budget` or `reasoning_effort`, not both".into())
        }
        Thinking::Budget(_) if quirks.adaptive_thinking && !quirks.thinking_budget => {
            Err("it takes no `thinking_budget`; set `reasoning_effort`".into())
        }
        Thinking::Budget(budget) if budget < LEAST_BUDGET || budget >= cap.into() => Err(format!(
            "its thinking budget ({budget}) must be at least {LEAST_BUDGET} and below its \
             `max_tokens` ({cap}), which includes the thinking"
        )),
        _ => Ok(()),
    }
}

/// Sets its fields after `prefix`. Returns the temperature and `top_p`, which a thinking model refuses.
pub(super) fn set_thinking(
    body: &mut Body,
    prefix: &str,
    call: &WireCall<'_>,
) -> (Option<f64>, Option<f64>) {
    let thinking = Thinking::of(call.model);
    let field = match thinking {
        Thinking::Unset => Value::Null,
        Thinking::Off => json!({"type": "disabled"}),
        Thinking::Adaptive => json!({"type": "adaptive"}),
        Thinking::Budget(tokens) => json!({"type": "enabled", "budget_tokens": tokens}),
    };
    let effort =
        call.effort().filter(|effort| call.model.quirks.adaptive_thinking && *effort != "none");
    body.set(&format!("{prefix}thinking"), field)
        .set(&format!("{prefix}output_config.effort"), effort);
    match thinking {
        Thinking::Unset | Thinking::Off => (call.temperature(), call.top_p()),
        Thinking::Adaptive | Thinking::Budget(_) => (None, None),
    }
}

pub(super) fn is_streamed(call: &WireCall<'_>) -> bool {
    call.stream_asked() || (!call.batched && call.max_tokens > STREAM_ABOVE_TOKENS)
}

pub(super) fn write(format: Format, call: &WireCall<'_>) -> Vec<u8> {
    let mut body = call.body();
    match format {
        Format::VertexClaude => body.set("anthropic_version", "vertex-2023-10-16"),
        _ => body.member("model").string([call.name]),
    };
    call.write_messages(body.member("messages"), None, Some(&BLOCKS));
    let (temperature, top_p) = set_thinking(&mut body, "", call);
    body.set("system", call.system())
        .set("max_tokens", call.max_tokens)
        .set("stop_sequences", call.stop())
        .set("temperature", temperature)
        .set("top_p", top_p);
    if let Some(schema) = call.schema() {
        let mut schema = schema.schema.clone();
        describe_bounds(&mut schema);
        body.set("output_config.format", json!({"type": "json_schema", "schema": schema}));
    }
    if is_streamed(call) {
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
    model: Option<String>,
    message: Option<Box<Event>>,
    content: Option<Vec<Block>>,
    content_block: Option<Block>,
    delta: Option<Block>,
    stop_reason: Option<String>,
    usage: Option<Tokens>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Block {
    /// These three are those of a tool call.
    #[serde(default)]
    id: Value,
    name: Option<Value>,
    #[serde(default)]
    input: Value,
    /// In a stream, the next part of the latest tool call's arguments.
    partial_json: Option<String>,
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
    cache_creation: Option<Value>,
    output_tokens_details: Option<Value>,
    speed: Option<String>,
    inference_geo: Option<String>,
}

pub(super) fn read(body: &[u8]) -> Result<Reply, Failure> {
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
        return Err(Failure::malformed("it holds no finished message"));
    }
    let cached = tokens.cache_read_input_tokens.unwrap_or(0);
    let cache_write = tokens.cache_creation_input_tokens.unwrap_or(0);
    let input = tokens.input_tokens.unwrap_or(0).saturating_add(cached).saturating_add(cache_write);
    let part = |of: Option<Value>, name: &str| of.and_then(|it| it[name].as_u64()).unwrap_or(0);
    let usage = Usage {
        input,
        cached,
        cache_write,
        long_cache_write: part(tokens.cache_creation, "ephemeral_1h_input_tokens"),
        output: tokens.output_tokens.unwrap_or(0),
        reasoning: part(tokens.output_tokens_details, "thinking_tokens"),
        is_fast: tokens.speed.is_some_and(|speed| speed != "standard"),
        is_regional: tokens
            .inference_geo
            .is_some_and(|geo| !["", "global", "not_available"].contains(&&*geo)),
        ..Usage::default()
    };
    Ok(Reply { usage, ..reply })
}

fn add(event: Event, reply: &mut Reply, tokens: &mut Tokens) -> Result<(), Failure> {
    if let Some(error) = &event.error {
        return Err(classify::embedded_error(error));
    }
    if let Some(message) = event.message {
        add(*message, reply, tokens)?;
    }
    let mut stop_reason = event.stop_reason;
    if let Some(Block { id, name: Some(name), .. }) = &event.content_block {
        reply.tool_calls.push(tool_call(id, name, &Value::Null));
    }
    for block in event.content.into_iter().flatten().chain(event.delta) {
        reply.tool_calls.extend(block.name.map(|name| tool_call(&block.id, &name, &block.input)));
        if let Some(call) = reply.tool_calls.last_mut() {
            call.arguments.extend(block.partial_json);
        }
        reply.text.extend(block.text);
        reply.reasoning.extend(block.thinking);
        stop_reason = stop_reason.or(block.stop_reason);
    }
    if let Some(reason) = stop_reason {
        reply.finish = finish(&reason, &reply.text)?;
    }
    if let Some(model) = event.model {
        reply.served_model = model;
    }
    if let Some(new) = event.usage {
        *tokens = Tokens {
            input_tokens: new.input_tokens.or(tokens.input_tokens),
            cache_read_input_tokens: new.cache_read_input_tokens.or(tokens.cache_read_input_tokens),
            cache_creation_input_tokens: new
                .cache_creation_input_tokens
                .or(tokens.cache_creation_input_tokens),
            output_tokens: new.output_tokens.or(tokens.output_tokens),
            cache_creation: new.cache_creation.or(tokens.cache_creation.take()),
            speed: new.speed.or(tokens.speed.take()),
            inference_geo: new.inference_geo.or(tokens.inference_geo.take()),
            output_tokens_details: new
                .output_tokens_details
                .or(tokens.output_tokens_details.take()),
        };
    }
    Ok(())
}
