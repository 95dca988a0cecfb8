//! What is done to every reply, whatever its format.

use std::time::Duration;

use evalsweep_core::{Failure, FailureKind, Finish, Reply, Request, ToolCall, reasoning, tokens};
use serde_json::Value;

/// Turns a filtered prompt into a refusal, moves inline reasoning out of the answer, and estimates
/// the usage that the provider left out.
pub fn settle(
    result: Result<Reply, Failure>,
    request: Option<&Request>,
    latency: Duration,
) -> Result<Reply, Failure> {
    let latency_ms = latency.as_millis().try_into().unwrap_or(u64::MAX);
    let mut reply = match result {
        Err(error) if error.kind == FailureKind::Filtered => {
            return Ok(Reply { finish: Finish::Refused, latency_ms, ..Reply::default() });
        }
        other => Reply { latency_ms, ..other? },
    };
    if reply.usage.input == 0 {
        reply.usage.input = tokens::in_bytes(request.map_or(0, Request::bytes));
    }
    if !request.is_some_and(|request| request.is_embedding()) {
        if reply.usage.output == 0 {
            reply.usage.output = tokens::in_bytes(reply.bytes() as u64);
        }
        separate_reasoning(&mut reply);
    }
    Ok(reply)
}

/// Only reasoning that opens the text is moved, so that nothing of a stored reply is lost.
fn separate_reasoning(reply: &mut Reply) {
    let (answer, reasoning) = reasoning::split(&reply.text);
    if !reasoning.is_empty() && reply.text.ends_with(&*answer) {
        reply.text = answer.into_owned();
        reply.reasoning.push_str(&reasoning);
    }
}

/// The data of each server-sent event, or `None` if the body is no event stream.
pub(super) fn events(body: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let start = body.trim_ascii_start();
    let is_stream = ["data:", "event:", ":"].iter().any(|line| start.starts_with(line.as_bytes()));
    let lines = body.split(|byte| *byte == b'\n');
    is_stream.then(|| lines.filter_map(|line| line.strip_prefix(b"data:")).map(<[u8]>::trim_ascii))
}

/// By any provider's word for why a generation ended. One that the provider broke off is no reply.
pub(super) fn finish(reason: &str, text: &str) -> Result<Finish, Failure> {
    const DONE: &[&str] = &[
        "",
        "stop",
        "eos",
        "eos_token",
        "end_turn",
        "stop_sequence",
        "tool_calls",
        "tool_use",
        "function_call",
        "pause_turn",
    ];
    const CUT_OFF: &[&str] =
        &["length", "model_length", "max_tokens", "continuation", "model_context_window_exceeded"];
    const REFUSED: &[&str] = &[
        "content_filter",
        "refusal",
        "sensitive",
        "safety",
        "recitation",
        "prohibited",
        "blocklist",
        "spii",
        "language",
        "guardrail",
        "model_armor",
    ];
    const BROKEN: &[&str] = &[
        "error",
        "abort",
        "cancel",
        "fail",
        "timeout",
        "resource",
        "interrupt",
        "overload",
        "disabled",
        "other",
    ];
    let word = reason.to_lowercase();
    let holds = |parts: &[&str]| parts.iter().any(|part| word.contains(part));
    let broken = |kind| Err(Failure::new(kind, format!("the generation ended with `{reason}`")));
    match word.as_str() {
        word if DONE.contains(&word) => Ok(Finish::Done),
        word if CUT_OFF.contains(&word) => Ok(Finish::Truncated),
        _ if holds(REFUSED) => Ok(Finish::Refused),
        "error" | "abort" => broken(FailureKind::Unavailable),
        // Its tokens may have been billed.
        _ if holds(BROKEN) || word.starts_with("malformed") || text.is_empty() => {
            broken(FailureKind::Malformed)
        }
        _ => Ok(Finish::Done),
    }
}

/// A tool call in any format. Some formats give the arguments as JSON, and others as its text.
pub(super) fn tool_call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let text = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        json => json.to_string(),
    };
    ToolCall { id: text(id), name: text(name), arguments: text(arguments) }
}
