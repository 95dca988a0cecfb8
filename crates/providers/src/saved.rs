//! Providers' replies as other tools save them: lines of batch results, often pruned or rewrapped.

use evalsweep_core::{Finish, Reply};
use serde_json::Value;

/// Where the text and the reason for its end are: OpenAI's, Anthropic's as PROBE saves it and as
/// Anthropic does, and Gemini's.
const PLACES: [(&str, &str); 4] = [
    ("/response/body/choices/0/message/content", "/response/body/choices/0/finish_reason"),
    ("/response/content", "/response/stop_reason"),
    ("/result/message/content", "/result/message/stop_reason"),
    ("/response/candidates/0/content/parts", "/response/candidates/0/finishReason"),
];
const ERRORS: [&str; 2] = ["/response/body/error", "/result/error"];

/// The reply or the error that a line holds, if it is in a provider's format.
pub fn read_saved_reply(line: &Value) -> Option<Result<Reply, &Value>> {
    let reply = PLACES.iter().find_map(|(text, finish)| {
        let text = line.pointer(text).and_then(said);
        let finish = match line.pointer(finish).and_then(Value::as_str) {
            Some("length" | "max_tokens" | "MAX_TOKENS") => Finish::Truncated,
            Some("content_filter" | "refusal" | "SAFETY") => Finish::Refused,
            _ => Finish::Done,
        };
        let is_there = text.is_some() || finish != Finish::Done;
        is_there.then(|| Reply { text: text.unwrap_or_default(), finish, ..Reply::default() })
    });
    let error = ERRORS.iter().filter_map(|place| line.pointer(place)).find(|it| !it.is_null());
    match error {
        Some(error) if reply.as_ref().is_none_or(|reply| reply.text.is_empty()) => Some(Err(error)),
        _ => reply.map(Ok),
    }
}

fn said(content: &Value) -> Option<String> {
    match content {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(blocks) => {
            let said = blocks.iter().filter(|block| block["thought"] != true);
            Some(said.filter_map(|block| block["text"].as_str()).collect())
        }
        other => Some(other.to_string()),
    }
}
