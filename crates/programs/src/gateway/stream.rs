//! A whole reply as the server-sent events that a program asked for.

use evalsweep_core::Api;
use serde_json::{Value, json};

pub fn events(api: Api, whole: Value, wants_usage: bool) -> String {
    let data = |event: Value| format!("data: {event}\n\n");
    let named = |event: Value| {
        format!("event: {}\n{}", event["type"].as_str().unwrap_or_default(), data(event.clone()))
    };
    match api {
        Api::Messages => messages(&whole).into_iter().map(named).collect(),
        Api::Responses => {
            let numbered = |(number, event): (usize, Value)| {
                named(with(&event, json!({"sequence_number": number})))
            };
            responses(&whole).into_iter().enumerate().map(numbered).collect()
        }
        Api::Chat => chat(&whole, wants_usage)
            .into_iter()
            .map(data)
            .chain(["data: [DONE]\n\n".into()])
            .collect(),
        Api::Completions => data(whole) + "data: [DONE]\n\n",
        _ => data(whole),
    }
}

/// An object with these members in place of its own.
fn with(object: &Value, changes: Value) -> Value {
    let members = |value: Value| {
        if let Value::Object(members) = value { members } else { Default::default() }
    };
    Value::Object(members(object.clone()).into_iter().chain(members(changes)).collect())
}

fn each(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
    list.as_array().into_iter().flatten().enumerate()
}

fn chat(whole: &Value, wants_usage: bool) -> Vec<Value> {
    let chunk = |choices, usage| {
        with(whole, json!({"object": "chat.completion.chunk", "choices": choices, "usage": usage}))
    };
    let mut chunks = Vec::new();
    for (index, choice) in each(&whole["choices"]) {
        let tools = each(&choice["message"]["tool_calls"])
            .map(|(index, call)| with(call, json!({"index": index})));
        let tools = Some(Vec::from_iter(tools)).filter(|tools| !tools.is_empty());
        let delta = with(&choice["message"], json!({"role": "assistant", "tool_calls": tools}));
        chunks.push(chunk(json!([{"index": index, "delta": delta, "logprobs": choice["logprobs"], "finish_reason": null}]), &Value::Null));
        chunks.push(chunk(
            json!([{"index": index, "delta": {}, "finish_reason": choice["finish_reason"]}]),
            &Value::Null,
        ));
    }
    chunks.extend(wants_usage.then(|| chunk(json!([]), &whole["usage"])));
    chunks
}

fn messages(whole: &Value) -> Vec<Value> {
    let mut events = vec![
        json!({"type": "message_start", "message": with(whole, json!({"content": [], "stop_reason": null}))}),
    ];
    for (index, block) in each(&whole["content"]) {
        let (emptied, delta) = match block["type"].as_str() {
            Some("text") => {
                (json!({"text": ""}), Some(json!({"type": "text_delta", "text": block["text"]})))
            }
            Some("thinking") => (
                json!({"thinking": ""}),
                Some(json!({"type": "thinking_delta", "thinking": block["thinking"]})),
            ),
            Some("tool_use") => (
                json!({"input": {}}),
                Some(
                    json!({"type": "input_json_delta", "partial_json": block["input"].to_string()}),
                ),
            ),
            _ => (json!({}), None),
        };
        let signature =
            block.get("signature").map(|it| json!({"type": "signature_delta", "signature": it}));
        events.push(json!({"type": "content_block_start", "index": index, "content_block": with(block, emptied)}));
        events.extend(
            delta.into_iter().chain(signature).map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let ending =
        json!({"stop_reason": whole["stop_reason"], "stop_sequence": whole["stop_sequence"]});
    events.extend([
        json!({"type": "message_delta", "delta": ending, "usage": whole["usage"]}),
        json!({"type": "message_stop"}),
    ]);
    events
}

fn responses(whole: &Value) -> Vec<Value> {
    let mut events = vec![
        json!({"type": "response.created", "response": with(whole, json!({"output": [], "status": "in_progress"}))}),
    ];
    for (index, item) in each(&whole["output"]) {
        let event = |kind: &str, more| {
            with(
                &json!({"type": format!("response.{kind}"), "output_index": index, "item_id": item["id"]}),
                more,
            )
        };
        let (is_message, is_call) = (item["type"] == "message", item["type"] == "function_call");
        let emptied = if is_message {
            json!({"content": []})
        } else if is_call {
            json!({"arguments": ""})
        } else {
            json!({})
        };
        events.push(event("output_item.added", json!({"item": with(item, emptied)})));
        events.extend(
            is_call.then(|| {
                event("function_call_arguments.delta", json!({"delta": item["arguments"]}))
            }),
        );
        for (at, part) in
            each(&item["content"]).filter(|(_, part)| is_message && part["type"] == "output_text")
        {
            events.extend([
                event(
                    "content_part.added",
                    json!({"content_index": at, "part": with(part, json!({"text": ""}))}),
                ),
                event(
                    "output_text.delta",
                    json!({"content_index": at, "delta": part["text"], "logprobs": []}),
                ),
                event(
                    "output_text.done",
                    json!({"content_index": at, "text": part["text"], "logprobs": []}),
                ),
                event("content_part.done", json!({"content_index": at, "part": part})),
            ]);
        }
        events.push(event("output_item.done", json!({"item": item})));
    }
    let kind =
        if whole["status"] == "incomplete" { "response.incomplete" } else { "response.completed" };
    events.push(json!({"type": kind, "response": whole}));
    events
}
