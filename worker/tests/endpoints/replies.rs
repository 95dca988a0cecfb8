use evalsweep_core::{
    Chat,
    Finish::{self, *},
    Reply, Request, Role,
};
use serde_json::{Value, json};

use crate::support::*;

async fn read(id: &str, canned: Canned) -> Reply {
    answered(id, canned).await.result.unwrap()
}

fn words(reply: &Reply) -> (&str, &str, Finish) {
    (&reply.text, &reply.reasoning, reply.finish)
}

fn tokens(reply: &Reply) -> [u64; 4] {
    [reply.usage.input, reply.usage.cached, reply.usage.cache_write, reply.usage.output]
}

#[tokio::test]
async fn recorded_chat_replies_are_read() {
    let reply = read("openai/m", recorded("llama.cpp/success_cached.200.json")).await;
    assert_eq!((words(&reply), tokens(&reply)), (("The", "", Truncated), [2038, 2030, 0, 1]));
    let reply = read("openai/m", recorded("ollama/success.200.json")).await;
    assert_eq!(tokens(&reply), [16, 0, 0, 8]);
    let reply = read("openai/m", recorded("llama.cpp/stream.200.sse")).await;
    assert!(reply.text.starts_with("The capital"), "{reply:?}");
    assert_eq!(reply.usage.input, 37);
}

#[tokio::test]
async fn reasoning_is_kept_apart_from_the_answer() {
    let json = r#"{"tag": "</think>"}"#;
    for (message, finish, expected) in [
        (json!({"content": "B", "reasoning": "A?"}), "stop", ("B", "A?", Done)),
        (json!({"content": "B", "reasoning_content": "A?"}), "eos", ("B", "A?", Done)),
        (json!({"content": "\n<think>A?</think>\n\nB"}), "stop", ("B", "A?", Done)),
        (json!({"content": "A?\n</think>B"}), "stop", ("B", "A?", Done)),
        (json!({"content": "<think>It is A, or"}), "length", ("", "It is A, or", Truncated)),
        (json!({"content": json}), "stop", (json, "", Done)),
        (json!({"content": [{"type": "text", "text": "B"}]}), "novel", ("B", "", Done)),
        (json!({"content": null}), "length", ("", "", Truncated)),
        (json!({"content": null, "refusal": "No."}), "stop", ("No.", "", Refused)),
        (json!({"content": ""}), "content_filter", ("", "", Refused)),
    ] {
        let body = json!({"choices": [{"message": message, "finish_reason": finish}]});
        assert_eq!(words(&read("openai/m", ok(body)).await), expected);
    }
}

#[tokio::test]
async fn missing_usage_is_estimated_and_a_billed_cost_is_kept() {
    let mut body = chat("Twelve bytes");
    assert_eq!(tokens(&read("openai/m", ok(&body)).await), [3, 0, 0, 3]);
    body["usage"] = json!({"prompt_tokens": 9, "completion_tokens": 2, "cost": 0.25});
    assert_eq!(read("openrouter/m", ok(&body)).await.usage.billed_usd, Some(0.25));
}

#[tokio::test]
async fn anthropic_s_input_gets_its_cache_tokens_added_streamed_or_not() {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 7});
    let content = json!([{"type": "thinking", "thinking": "A?"}, {"type": "redacted_thinking"}, {"type": "text", "text": "B"}, {"type": "text", "text": "."}]);
    for (reason, finish) in [("end_turn", Done), ("max_tokens", Truncated), ("refusal", Refused)] {
        let events = [
            json!({"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 1}}}),
            json!({"type": "ping"}),
            json!({"type": "content_block_delta", "delta": {"thinking": "A?"}}),
            json!({"type": "content_block_delta", "delta": {"text": "B."}}),
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}),
            json!({"type": "message_stop"}),
        ];
        let stream = events.map(|event| format!("event: x\r\ndata: {event}\r\n\r\n")).concat();
        let whole = json!({"content": content, "stop_reason": reason, "usage": usage});
        for canned in [ok(whole), ok(stream)] {
            let reply = read("anthropic/m", canned).await;
            assert_eq!((words(&reply), tokens(&reply)), (("B.", "A?", finish), [125, 100, 20, 7]));
        }
    }
}

#[tokio::test]
async fn gemini_s_output_gets_its_thoughts_added() {
    let usage = json!({"promptTokenCount": 50, "cachedContentTokenCount": 30, "candidatesTokenCount": 2, "thoughtsTokenCount": 8});
    let content = json!({"parts": [{"text": "A?", "thought": true}, {"text": "B"}]});
    for (reason, finish) in [("STOP", Done), ("MAX_TOKENS", Truncated), ("SAFETY", Refused)] {
        let body = json!({"candidates": [{"content": content, "finishReason": reason}], "usageMetadata": usage});
        let reply = read("gemini/m", ok(body)).await;
        assert_eq!((words(&reply), tokens(&reply)), (("B", "A?", finish), [50, 30, 0, 10]));
    }
    let blocked = json!({"promptFeedback": {"blockReason": "OTHER"}});
    assert_eq!(read("gemini/m", ok(blocked)).await.finish, Refused);
}

#[tokio::test]
async fn responses_are_read() {
    let model = model_with("openai/m", json!({"quirks": {"responses_api": true}}));
    let read = async |body: Value| {
        let server = Server::answering(ok(body)).await;
        server.as_hosted().call(attempt(&model, &ask("Hi"))).await.result
    };
    let thought = json!({"type": "reasoning", "summary": [{"text": "A?"}]});
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "B"}]});
    let usage = json!({"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 2}, "output_tokens": 3});
    let done =
        json!({"status": "completed", "error": null, "output": [thought, message], "usage": usage});
    let reply = read(done).await.unwrap();
    assert_eq!((words(&reply), tokens(&reply)), (("B", "A?", Done), [9, 4, 2, 3]));

    let cut = json!({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": []});
    assert_eq!(read(cut).await.unwrap().finish, Truncated);
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    assert_eq!(
        read(json!({"status": "completed", "output": [refusal]})).await.unwrap().finish,
        Refused
    );
    assert!(read(json!({"status": "failed", "output": []})).await.is_err());
}

#[tokio::test]
async fn embeddings_come_in_the_order_of_their_inputs() {
    let request = Request::embedding(vec!["one".into(), String::new()]);
    let server = Server::start().await;
    let unordered = json!([{"index": 1, "embedding": [2.0]}, {"index": 0, "embedding": [1]}]);
    server.on("/v1/embeddings", ok(json!({"data": unordered, "usage": {"prompt_tokens": 2}})));
    let listed = json!({"embeddings": [{"values": [1.0]}, {"values": [2.0]}]});
    server.on("/v1beta/models/e:batchEmbedContents", ok(listed));
    for id in ["gemini/e", "openai/e"] {
        let reply = server.as_hosted().call(attempt(&model(id), &request)).await.result.unwrap();
        assert_eq!(
            (&json!(reply)["vectors"], reply.usage.output),
            (&json!(["AACAPw==", "AAAAQA=="]), 0)
        );
    }
    assert_eq!(server.last().json(), json!({"model": "e", "input": ["one", " "]}));

    server.on("/v1/embeddings", ok(json!({"data": [{"index": 0, "embedding": [1.0]}]})));
    let error = server.as_hosted().call(attempt(&model("openai/e"), &request)).await.result;
    assert!(error.unwrap_err().message.contains("for 2 inputs"));
}

#[tokio::test]
async fn a_model_that_takes_no_stop_sequences_is_stopped_here() {
    let server = Server::answering(ok(chat("Act. Observation: invented. END"))).await;
    let fields = json!({"settings": {"stop": ["END"]}, "quirks": {"refuses": ["stop"]}});
    let model = model_with("openai/m", fields);
    let request =
        Request::chat(Role::Tested, Chat { stop: vec![" Observation:".into()], ..asking("Hi") });
    let reply = server.as_hosted().call(attempt(&model, &request)).await.result.unwrap();
    assert_eq!(reply.text, "Act.");
}

#[tokio::test]
async fn a_tool_call_is_kept_in_every_format() {
    let (place, text) = (json!({"place": "pier"}), r#"{"place":"pier"}"#);
    let function = json!({"id": "c1", "function": {"name": "look", "arguments": text}});
    let block = json!({"type": "tool_use", "id": "c1", "name": "look", "input": place});
    let part = json!({"functionCall": {"id": "c1", "name": "look", "args": place}});
    let stream =
        |events: &[Value]| String::from_iter(events.iter().map(|it| format!("data: {it}\n\n")));
    let delta = |call: Value| json!({"choices": [{"delta": {"tool_calls": [call]}}]});
    let chat_stream = stream(&[
        delta(json!({"index": 0, "id": "c1", "function": {"name": "look", "arguments": ""}})),
        delta(json!({"index": 0, "function": {"arguments": &text[..5]}})),
        delta(json!({"index": 0, "function": {"arguments": &text[5..]}})),
        json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}),
    ]);
    let anthropic_stream = stream(&[
        json!({"content_block": {"type": "tool_use", "id": "c1", "name": "look", "input": {}}}),
        json!({"delta": {"partial_json": &text[..5]}}),
        json!({"delta": {"partial_json": &text[5..]}}),
        json!({"type": "message_stop"}),
    ]);
    for (id, canned) in [
        (
            "openai/m",
            ok(
                json!({"choices": [{"message": {"tool_calls": [function]}, "finish_reason": "tool_calls"}]}),
            ),
        ),
        ("openai/m", ok(chat_stream)),
        ("anthropic/m", ok(json!({"content": [block], "stop_reason": "tool_use"}))),
        ("anthropic/m", ok(anthropic_stream)),
        (
            "gemini/m",
            ok(json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]})),
        ),
    ] {
        let calls = json!(read(id, canned).await.tool_calls);
        assert_eq!(calls, json!([{"id": "c1", "name": "look", "arguments": text}]), "{id}");
    }
}
