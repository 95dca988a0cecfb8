use evalsweep_core::{Chat, Message, Model, Part, Request, Role, Schema, Speaker};
use evalsweep_providers::Attempt;
use serde_json::{Value, json};

use crate::support::*;

async fn sent(attempt: Attempt<'_>) -> Seen {
    let server = Server::start().await;
    server.as_hosted().call(attempt).await;
    server.last()
}

async fn body(id: &str, fields: Value, request: &Request) -> Value {
    sent(attempt(&model_with(id, fields), request)).await.json()
}

#[tokio::test]
async fn each_provider_gets_its_path_and_key_header() {
    let azure = "/openai/deployments/m/chat/completions?api-version=2025-04-01-preview";
    let bearer = format!("Bearer {KEY}");
    for (id, target, header, value) in [
        ("openai/m", "/v1/chat/completions", "authorization", &*bearer),
        ("openrouter/org/m", "/v1/chat/completions", "authorization", &bearer),
        ("together_ai/org/m", "/v1/chat/completions", "authorization", &bearer),
        ("groq/m", "/v1/chat/completions", "authorization", &bearer),
        ("azure/m", azure, "api-key", KEY),
        ("anthropic/m", "/v1/messages", "x-api-key", KEY),
        ("anthropic/m", "/v1/messages", "anthropic-version", "2023-06-01"),
        ("gemini/models/m", "/v1beta/models/m:generateContent", "x-goog-api-key", KEY),
    ] {
        let seen = sent(attempt(&model(id), &ask("Hi"))).await;
        assert_eq!((&*seen.target, seen.headers[header].to_str().unwrap()), (target, value));
    }
}

#[tokio::test]
async fn settings_are_spelled_as_each_format_wants() {
    let settings = json!({"temperature": 0.5, "top_p": 0.9, "max_tokens": 99, "system": "Be brief.", "stop": ["X"]});
    let turns = vec![Message::user("Q\n\"1\""), Message::new(Speaker::Assistant, "A")];
    let request =
        Request::chat(Role::Tested, Chat { stop: vec!["Y".into(), "X".into()], ..turns.into() });
    let (user, assistant) = (
        json!({"role": "user", "content": "Q\n\"1\""}),
        json!({"role": "assistant", "content": "A"}),
    );
    let all = json!([{"role": "system", "content": "Be brief."}, user, assistant]);
    let cases = [
        (
            "openai/m",
            json!({}),
            json!({"model": "m", "messages": all, "max_completion_tokens": 99, "temperature": 0.5, "top_p": 0.9, "stop": ["X", "Y"]}),
        ),
        (
            "groq/o/m",
            json!({"refuses": ["temperature", "top_p", "stop"]}),
            json!({"model": "o/m", "messages": all, "max_tokens": 99}),
        ),
        (
            "openai/m",
            json!({"responses_api": true}),
            json!({"model": "m", "input": [user, assistant], "instructions": "Be brief.", "max_output_tokens": 99, "temperature": 0.5, "top_p": 0.9, "store": false}),
        ),
        (
            "anthropic/m",
            json!({}),
            json!({"model": "m", "messages": [user, assistant], "system": "Be brief.", "max_tokens": 99, "temperature": 0.5, "top_p": 0.9, "stop_sequences": ["X", "Y"]}),
        ),
        (
            "gemini/m",
            json!({}),
            json!({
                "contents": [{"role": "user", "parts": [{"text": "Q\n\"1\""}]}, {"role": "model", "parts": [{"text": "A"}]}],
                "systemInstruction": {"parts": [{"text": "Be brief."}]},
                "generationConfig": {"maxOutputTokens": 99, "temperature": 0.5, "topP": 0.9, "stopSequences": ["X", "Y"]},
            }),
        ),
    ];
    for (id, quirks, expected) in cases {
        assert_eq!(
            body(id, json!({"settings": settings, "quirks": quirks}), &request).await,
            expected
        );
    }
}

#[tokio::test]
async fn reasoning_settings_reach_each_provider() {
    let effort = json!({"settings": {"reasoning_effort": "low", "temperature": 0.0}});
    let budget = json!({"settings": {"thinking_budget": 2000, "temperature": 0.0}});
    let adaptive = json!({"settings": effort["settings"], "quirks": {"adaptive_thinking": true}});
    let long = json!({"settings": {"max_tokens": 32_000}});
    for (id, fields, pointer, expected) in [
        ("openai/m", &effort, "/reasoning_effort", json!("low")),
        ("openai/m", &effort, "/temperature", Value::Null),
        ("groq/m", &effort, "/temperature", json!(0.0)),
        ("openrouter/m", &effort, "/reasoning", json!({"effort": "low"})),
        ("openrouter/m", &budget, "/reasoning", json!({"max_tokens": 2000})),
        ("openrouter/m", &budget, "/plugins/0/enabled", json!(false)),
        ("anthropic/m", &budget, "/thinking", json!({"type": "enabled", "budget_tokens": 2000})),
        ("anthropic/m", &budget, "/temperature", Value::Null),
        ("anthropic/m", &effort, "/thinking/budget_tokens", json!(1024)),
        ("anthropic/m", &adaptive, "/thinking", json!({"type": "adaptive"})),
        ("anthropic/m", &adaptive, "/output_config/effort", json!("low")),
        ("anthropic/m", &long, "/stream", json!(true)),
        ("gemini/m", &budget, "/generationConfig/thinkingConfig/thinkingBudget", json!(2000)),
        ("gemini/m", &effort, "/generationConfig/thinkingConfig/thinkingLevel", json!("low")),
    ] {
        let body = body(id, fields.clone(), &ask("Hi")).await;
        assert_eq!(body.pointer(pointer).unwrap_or(&Value::Null), &expected, "{id} {pointer}");
    }
}

#[tokio::test]
async fn extra_fields_merge_into_nested_ones() {
    let settings = json!({"temperature": 1.0, "extra": {"generationConfig": {"topK": 5, "temperature": null}}});
    let body = body("gemini/m", json!({"settings": settings}), &ask("Hi")).await;
    assert_eq!(body["generationConfig"], json!({"maxOutputTokens": 4096, "topK": 5}));
}

#[tokio::test]
async fn a_schema_reaches_each_provider() {
    let schema =
        json!({"type": "object", "properties": {"minimum": {"type": "integer", "maximum": 5}}});
    let described = json!({"type": "object", "properties": {"minimum": {"type": "integer", "description": "(maximum: 5)"}}});
    let wanted = Some(Schema { name: "verdict".into(), schema: schema.clone() });
    let request = Request::chat(Role::Tested, Chat { schema: wanted, ..asking("Hi") });
    for (id, responses_api, pointer, expected) in [
        ("openai/m", false, "/response_format/json_schema/schema", &schema),
        ("openai/m", true, "/text/format/schema", &schema),
        ("gemini/m", false, "/generationConfig/responseJsonSchema", &schema),
        ("anthropic/m", false, "/output_config/format/schema", &described),
    ] {
        let body = body(id, json!({"quirks": {"responses_api": responses_api}}), &request).await;
        assert_eq!(body.pointer(pointer), Some(expected), "{id}");
    }
}

async fn marked(model: &Model, parts: &[(&str, Option<u32>)], marks: &[u32]) -> Value {
    let parts = parts.iter().map(|(text, blocks)| Part { text: (*text).into(), blocks: *blocks });
    let message = Message { speaker: Speaker::User, parts: parts.collect() };
    let request = Request::chat(Role::Tested, vec![message]);
    sent(Attempt { marks, affinity: 255, ..attempt(model, &request) }).await.json()
}

const PARTS: &[(&str, Option<u32>)] =
    &[("Intro. ", None), ("One.", Some(1)), ("\n", Some(2)), ("Three.", Some(3)), ("Q?", None)];

#[tokio::test]
async fn marks_change_neither_the_text_nor_the_blocks() {
    let claude = model("anthropic/m");
    for (marks, expected) in
        [(&[][..], [false; 3]), (&[3], [false, true, false]), (&[2, 3], [true, true, false])]
    {
        let body = marked(&claude, PARTS, marks).await;
        let blocks = body["messages"][0]["content"].as_array().unwrap();
        let texts: Vec<_> = blocks.iter().map(|block| block["text"].as_str().unwrap()).collect();
        assert_eq!(texts, ["Intro. One.", "\nThree.", "Q?"]);
        let marks: Vec<_> =
            blocks.iter().map(|b| b["cache_control"]["type"] == "ephemeral").collect();
        assert_eq!(marks, expected);
    }
    let body = marked(&claude, &[("One.", Some(1)), (" \n", None)], &[]).await;
    assert_eq!(body["messages"][0]["content"], json!([{"type": "text", "text": "One. \n"}]));
}

#[tokio::test]
async fn only_providers_that_need_marks_or_a_cache_key_get_them() {
    let explicit = model_with("openai/m", json!({"quirks": {"explicit_cache": true}}));
    let body = marked(&explicit, PARTS, &[3]).await;
    let mode = json!({"mode": "explicit"});
    assert_eq!(body["messages"][0]["content"][1]["prompt_cache_breakpoint"], mode);
    assert_eq!(body["prompt_cache_options"], mode);
    for (id, key) in [("openai/m", json!("00000000000000ff")), ("groq/m", Value::Null)] {
        let body = marked(&model(id), PARTS, &[3]).await;
        assert_eq!(body["messages"][0]["content"], "Intro. One.\nThree.Q?");
        assert_eq!(
            (&body["prompt_cache_key"], &body["prompt_cache_options"]),
            (&key, &Value::Null)
        );
    }
}
