//! What particular servers and clouds do, each played by a stand-in.

use evalsweep_core::{Chat, FailureKind, Message, Part, Recovery, Request, Role, Schema, Speaker};
use evalsweep_providers::Attempt;
use serde_json::{Value, json};

use crate::support::*;

const CHAT: &str = "/v1/chat/completions";

async fn server_of(owner: &str) -> Server {
    let server = Server::start().await;
    let base = json!({"id": "m", "owned_by": owner, "root": "/w", "max_model_len": 8192});
    let adapter = json!({"id": "tuned", "owned_by": owner, "root": "/a", "parent": "m"});
    server.on("/v1/models", ok(json!({"data": [base, adapter]}))).on(CHAT, ok(chat("A")));
    server
}

/// What the server was sent for a model with these fields, or why the call failed.
async fn sent(server: &Server, id: &str, fields: Value) -> Result<Value, evalsweep_core::Failure> {
    let endpoints = match id.starts_with("own/") {
        true => endpoints(&[&server.flag("own")], &[]),
        false => endpoints(
            &[],
            &[
                ("AWS_REGION", "r"),
                ("AWS_ENDPOINT_URL", &server.url),
                ("AWS_BEARER_TOKEN_BEDROCK", KEY),
            ],
        ),
    };
    endpoints.call(attempt(&model_with(id, fields), &ask("Hi"))).await.result?;
    Ok(server.last().json())
}

fn conversed() -> Canned {
    ok(json!({"output": {"message": {"content": [{"text": "B. Next"}]}}, "stopReason": "end_turn"}))
}

#[tokio::test]
async fn sglang_is_asked_for_an_adapter_by_both_names() {
    let server = server_of("sglang").await;
    assert_eq!(sent(&server, "own/tuned", json!({})).await.unwrap()["model"], "m:tuned");
    assert_eq!(
        call(&endpoints(&[&server.flag("own")], &[]), "own/tuned").await.unwrap().served_model,
        "/a on /w"
    );
}

#[tokio::test]
async fn a_thinking_setting_reaches_each_server_in_its_own_field_or_is_refused() {
    for (owner, settings, field) in [
        ("vllm", json!({"thinking_budget": 256}), Some(("/thinking_token_budget", json!(256)))),
        (
            "llamacpp",
            json!({"thinking_budget": 256}),
            Some(("/thinking_budget_tokens", json!(256))),
        ),
        (
            "llamacpp",
            json!({"reasoning_effort": "none"}),
            Some(("/chat_template_kwargs/enable_thinking", json!(false))),
        ),
        ("llamacpp", json!({"reasoning_effort": "low"}), None),
        (
            "sglang",
            json!({"thinking_budget": 0}),
            Some(("/chat_template_kwargs/enable_thinking", json!(false))),
        ),
        ("sglang", json!({"thinking_budget": 256}), None),
        ("someone", json!({"thinking_budget": 256}), None),
    ] {
        let body = sent(&server_of(owner).await, "own/m", json!({"settings": settings})).await;
        match field {
            Some((place, value)) => {
                assert_eq!(body.unwrap().pointer(place), Some(&value), "{owner}")
            }
            None => assert_eq!(body.unwrap_err().recovery(), Recovery::StopModel, "{owner}"),
        }
    }
}

#[tokio::test]
async fn each_family_on_bedrock_gets_its_effort_where_it_reads_it() {
    let server = Server::answering(conversed()).await;
    for (name, base, place) in [
        ("openai.gpt-oss-120b-1:0", None, Some("/reasoning_effort")),
        ("us.openai.gpt-5.5", None, Some("/reasoning/effort")),
        (
            "my-profile",
            Some("amazon.nova-2-lite-v1:0"),
            Some("/reasoningConfig/maxReasoningEffort"),
        ),
        ("my-profile", None, None),
    ] {
        let fields =
            json!({"settings": {"reasoning_effort": "low"}, "quirks": {"base_model": base}});
        let body = sent(&server, &format!("bedrock/{name}"), fields).await;
        let effort = body
            .ok()
            .and_then(|body| body["additionalModelRequestFields"].pointer(place?).cloned());
        assert_eq!(effort, place.map(|_| json!("low")), "{name}");
    }
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn what_changes_no_reply_is_left_out_after_a_refusal_and_a_schema_never_is() {
    let refusal =
        json!({"error": {"message": "Unknown: prompt_cache_key, stopSequences, response_format"}});
    let server = Server::answering(status(400, refusal)).await;
    let schema = Some(Schema { name: "verdict".into(), schema: json!({"type": "object"}) });
    let request =
        Request::chat(Role::Tested, Chat { schema, stop: vec!["Next".into()], ..asking("Grade.") });
    let refused = async |fields| {
        let model = model_with("openai/m", fields);
        server
            .as_hosted()
            .call(Attempt { affinity: 7, ..attempt(&model, &request) })
            .await
            .result
            .unwrap_err()
    };
    let has = |seen: &Seen| {
        ["prompt_cache_key", "Next", "response_format", "by this JSON schema"]
            .map(|it| seen.text.contains(it))
    };
    assert!(refused(json!({})).await.message.contains(r#"refuses = ["schema"]"#));
    assert_eq!(
        Vec::from_iter(server.seen().iter().map(has)),
        [[true, true, true, false], [false, false, true, false]]
    );
    refused(json!({"quirks": {"refuses": ["schema"]}})).await;
    assert_eq!(has(&server.last()), [false, false, false, true]);
}

#[tokio::test]
async fn an_overflow_of_shared_slots_is_tried_alone_and_is_never_too_long_on_llama_cpp() {
    for (owner, recovery) in [("llamacpp", Recovery::Later), ("someone", Recovery::TooLong)] {
        let server = server_of(owner).await;
        server.on(
            CHAT,
            status(500, json!({"error": {"message": "Context size has been exceeded."}})),
        );
        assert_eq!(sent(&server, "own/m", json!({})).await.unwrap_err().recovery(), recovery);
        assert_eq!(server.count(CHAT), 3, "among others, with its share, and alone");
    }
}

#[tokio::test]
async fn too_long_is_told_from_a_refused_cap_and_its_words_can_be_added() {
    let long = ask(&"word ".repeat(80_000));
    for (message, fields, kind) in [
        (
            "maxOutputTokens of 100000 is over 65537",
            json!({"settings": {"max_tokens": 100_000}}),
            FailureKind::Rejected,
        ),
        (
            "maximum context length: 100000 + 950000",
            json!({"settings": {"max_tokens": 950_000}, "window": 1_000_000}),
            FailureKind::Rejected,
        ),
        ("That is a Mouthful", json!({}), FailureKind::Rejected),
        (
            "That is a Mouthful",
            json!({"quirks": {"too_long_errors": ["a mouthful"]}}),
            FailureKind::TooLong,
        ),
    ] {
        let server = Server::answering(status(400, json!({"error": {"message": message}}))).await;
        let response =
            server.as_hosted().call(attempt(&model_with("openai/m", fields), &long)).await;
        assert_eq!(response.result.unwrap_err().kind, kind, "{message}");
    }
}

#[tokio::test]
async fn a_reply_that_gemini_pauses_goes_on_to_its_cap_and_all_of_it_is_counted() {
    let paused = |token: Option<&str>| {
        let candidate = json!({"content": {"parts": [{"text": "a"}]}, "finishReason": "CONTINUATION", "continuationToken": token});
        ok(
            json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 5, "candidatesTokenCount": 2048}}),
        )
    };
    let server = Server::answering(paused(Some("next"))).await;
    let reply = call(&server.as_hosted(), "gemini/g").await.unwrap();
    assert_eq!((&*reply.text, reply.usage.input, reply.usage.output), ("aa", 10, 4096));
    let last = server.last().json();
    assert_eq!(
        (&last["continuationToken"], &last["generationConfig"]["maxOutputTokens"]),
        (&json!("next"), &json!(2048))
    );
    let error = answered("gemini/g", paused(None)).await.result.unwrap_err();
    assert_eq!((error.recovery(), error.usage.unwrap().output), (Recovery::Fail, 2048));
}

#[tokio::test]
async fn the_service_that_claude_names_is_kept_with_its_usage() {
    let usage =
        json!({"input_tokens": 9, "output_tokens": 1, "speed": "fast", "inference_geo": "us"});
    let usage = answered("anthropic/m", ok(json!({"content": [{"text": "A"}], "usage": usage})))
        .await
        .result
        .unwrap()
        .usage;
    assert!(usage.is_fast && usage.is_regional);
}

#[tokio::test]
async fn a_chat_history_is_marked_for_the_cache_at_an_assistants_turn() {
    let server = Server::answering(ok(json!({"content": [{"text": "A"}]}))).await;
    let turn = Message {
        speaker: Speaker::Assistant,
        parts: vec![Part { text: "Hello.".into(), blocks: Some(1) }],
    };
    let (model, request) = (
        model("anthropic/m"),
        Request::chat(Role::Tested, vec![Message::user("Hi."), turn, Message::user("Q?")]),
    );
    server
        .as_hosted()
        .call(Attempt { marks: &[1], ..attempt(&model, &request) })
        .await
        .result
        .unwrap();
    assert_eq!(
        server.last().json()["messages"][1]["content"][0]["cache_control"]["type"],
        "ephemeral"
    );
}

#[tokio::test]
async fn gclouds_login_serves_on_while_its_renewal_fails() {
    let (server, folder) = (
        Server::answering(ok(json!({"candidates": [{"content": {"parts": [{"text": "A"}]}}]})))
            .await,
        tempfile::tempdir().unwrap(),
    );
    let identity = folder.path().join("identity");
    let login = json!({
        "type": "external_account", "audience": "//iam.invalid/pools/lab", "token_url": format!("{}/token", server.url),
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "credential_source": {"file": identity, "format": {"type": "text"}},
    });
    std::fs::write(&identity, "someone").unwrap();
    std::fs::write(folder.path().join("application_default_credentials.json"), login.to_string())
        .unwrap();
    let env = [
        ("VERTEXAI_PROJECT", "lab"),
        ("VERTEXAI_API_BASE", &*server.url),
        ("CLOUDSDK_CONFIG", folder.path().to_str().unwrap()),
    ];
    let endpoints = endpoints(&[], &env);

    server.on("/token", status(503, "{}"));
    let error = call(&endpoints, "vertex_ai/g").await.unwrap_err();
    assert!(
        error.kind == FailureKind::Unreachable && error.message.contains("HTTP 503"),
        "{error}"
    );
    server.on(
        "/token",
        ok(json!({"access_token": "nearly-over", "expires_in": 100, "token_type": "Bearer"})),
    );
    call(&endpoints, "vertex_ai/g").await.unwrap();
    server.on("/token", status(503, "{}"));
    call(&endpoints, "vertex_ai/g").await.unwrap();
    assert_eq!(server.last().headers["authorization"], "Bearer nearly-over");
    assert_eq!(server.count("/token"), 3);
}
