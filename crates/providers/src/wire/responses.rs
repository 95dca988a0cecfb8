//! OpenAI's Responses API, for the models that have no other.

use evalsweep_core::{Failure, FailureKind, Finish, Reply};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Vendor, WireCall, chat,
    prompt::{BlockStyle, OPENAI_MARK},
    reply::tool_call,
    usage,
};
use crate::classify;

const BLOCKS: BlockStyle =
    BlockStyle { opening: r#"{"type":"input_text","text":"#, mark: OPENAI_MARK, always: false };

pub(super) fn write(vendor: Vendor, call: &WireCall<'_>) -> Vec<u8> {
    let mut body = call.body();
    body.member("model").string([call.name]).member("input");
    call.write_messages(&mut body, None, chat::marks_cache(vendor, call).then_some(&BLOCKS));
    body.set("instructions", call.system())
        .set("max_output_tokens", call.max_tokens)
        .set("reasoning.effort", call.effort())
        .set("store", false);
    chat::set_shared_fields(&mut body, vendor, call);
    if let Some(schema) = call.schema() {
        let (name, schema) = (&schema.name, &schema.schema);
        let format = json!({"type": "json_schema", "name": name, "schema": schema, "strict": true});
        body.set("text.format", format);
    }
    body.merge(&call.model.settings.extra);
    body.finish()
}

#[derive(Deserialize)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Item>>,
    incomplete_details: Option<Incomplete>,
    #[serde(default)]
    usage: Value,
    model: Option<String>,
    service_tier: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(rename = "type")]
    kind: String,
    phase: Option<String>,
    /// These three are those of a tool call.
    #[serde(default)]
    call_id: Value,
    name: Option<Value>,
    #[serde(default, alias = "input")]
    arguments: Value,
    content: Option<Vec<Part>>,
    summary: Option<Vec<Part>>,
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
    refusal: Option<String>,
    logprobs: Option<Vec<Value>>,
}

pub(super) fn read(body: &[u8]) -> Result<Reply, Failure> {
    let response: Response = serde_json::from_slice(body)?;
    if let Some(error) = &response.error {
        return Err(classify::embedded_error(error));
    }
    let reason = response.incomplete_details.and_then(|details| details.reason);
    let finish = match (response.status.as_deref(), reason.as_deref()) {
        (Some("completed") | None, _) => Finish::Done,
        (Some("incomplete"), Some("content_filter")) => Finish::Refused,
        (Some("incomplete"), _) => Finish::Truncated,
        (Some(status), _) => {
            let message = format!("the response's status is `{status}`");
            return Err(Failure::new(FailureKind::Unavailable, message));
        }
    };
    let mut usage = usage::read(&response.usage);
    usage.note_tier(response.service_tier.as_deref());
    let mut reply = Reply {
        finish,
        usage,
        served_model: response.model.unwrap_or_default(),
        ..Reply::default()
    };
    for item in response.output.ok_or_else(|| Failure::malformed("it has no `output`"))? {
        reply
            .tool_calls
            .extend(item.name.map(|name| tool_call(&item.call_id, &name, &item.arguments)));
        for part in item.summary.into_iter().chain(item.content).flatten() {
            if let Some(logprobs) = part.logprobs.filter(|it| !it.is_empty()) {
                reply.logprobs = logprobs.into();
            }
            match (item.kind.as_str(), part.refusal) {
                ("message", None) if item.phase.as_deref() == Some("commentary") => {
                    reply.reasoning.extend(part.text)
                }
                ("message", Some(refusal)) => {
                    reply.text.push_str(&refusal);
                    reply.finish = Finish::Refused;
                }
                ("message", None) => reply.text.extend(part.text),
                ("reasoning", _) => reply.reasoning.extend(part.text),
                _ => {}
            }
        }
    }
    Ok(reply)
}
