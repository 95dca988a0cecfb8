//! A reply in the format that a program asked in.

use evalsweep_core::{Api, Digest, Finish, Reply, Usage, Vector};
use serde_json::{Value, json};

/// One that came in that format is passed on as it came.
pub fn whole(api: Api, asked_for: &str, reply: Reply, is_base64: bool) -> Value {
    if !reply.native.is_null() {
        return reply.native;
    }
    let Usage { input, cached, output, reasoning, .. } = reply.usage;
    let (total, text) = (input.saturating_add(output), &reply.text);
    let model = if reply.served_model.is_empty() { asked_for } else { &reply.served_model };
    // A program may put it into its next request, which must be the same when it is replayed.
    let id = Digest::of(text.as_bytes());
    let ending = |[done, truncated, refused]: [&'static str; 3]| match reply.finish {
        Finish::Done => done,
        Finish::Truncated => truncated,
        Finish::Refused => refused,
    };
    match api {
        Api::Embeddings => {
            let entry = |(index, vector): (usize, &Vector)| {
                let embedding = if is_base64 { json!(vector) } else { json!(vector.0) };
                json!({"object": "embedding", "index": index, "embedding": embedding})
            };
            let data = Vec::from_iter(reply.vectors.iter().enumerate().map(entry));
            json!({"object": "list", "model": model, "data": data, "usage": {"prompt_tokens": input, "total_tokens": input}})
        }
        Api::Messages => json!({
            "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": ending(["end_turn", "max_tokens", "refusal"]), "stop_sequence": null,
            "usage": {"input_tokens": input.saturating_sub(cached), "cache_read_input_tokens": cached, "output_tokens": output},
        }),
        Api::GenerateContent => json!({
            "candidates": [{"index": 0, "content": {"role": "model", "parts": [{"text": text}]}, "finishReason": ending(["STOP", "MAX_TOKENS", "SAFETY"])}],
            "usageMetadata": {"promptTokenCount": input, "candidatesTokenCount": output, "totalTokenCount": total},
            "modelVersion": model,
        }),
        Api::Responses => json!({
            "id": format!("resp_{id}"), "object": "response", "created_at": 0, "model": model,
            "status": ending(["completed", "incomplete", "incomplete"]),
            "incomplete_details": (reply.finish != Finish::Done).then(|| json!({"reason": ending(["", "max_output_tokens", "content_filter"])})),
            "output": [{
                "id": format!("msg_{id}"), "type": "message", "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }],
            "parallel_tool_calls": false, "tool_choice": "auto", "tools": [],
            "usage": {
                "input_tokens": input, "input_tokens_details": {"cached_tokens": cached}, "output_tokens": output,
                "output_tokens_details": {"reasoning_tokens": reasoning}, "total_tokens": total,
            },
        }),
        _ => {
            let (object, mut choice) = match api {
                Api::Chat => {
                    ("chat.completion", json!({"message": {"role": "assistant", "content": text}}))
                }
                _ => ("text_completion", json!({"text": text})),
            };
            (choice["index"], choice["finish_reason"]) =
                (0.into(), ending(["stop", "length", "content_filter"]).into());
            json!({
                "id": format!("chatcmpl-{id}"), "object": object, "created": 0, "model": model, "choices": [choice],
                "usage": {"prompt_tokens": input, "completion_tokens": output, "total_tokens": total},
            })
        }
    }
}
