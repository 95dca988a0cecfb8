//! Bedrock and Vertex AI. Every address, the token service's too, is a stand-in on loopback.

use evalsweep_core::{FailureKind, Finish, Message, Part, Recovery, Request, Role, Speaker, Tier};
use evalsweep_providers::Attempt;
use evalsweep_worker::Endpoints;
use serde_json::{Value, json};

use crate::support::*;

const CLAUDE: &str = "bedrock/us.anthropic.claude-sonnet-5-v1:0";

fn conversed(stop_reason: &str) -> Value {
    let content = json!([{"reasoningContent": {"reasoningText": {"text": "Hm."}}}, {"text": "B"}]);
    let usage = json!({"inputTokens": 5, "outputTokens": 7, "cacheReadInputTokens": 100, "cacheWriteInputTokens": 20,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 20}]});
    json!({"output": {"message": {"content": content}}, "stopReason": stop_reason, "usage": usage, "serviceTier": {"type": "flex"}})
}

fn bedrock(server: &Server, keys: &[(&str, &str)]) -> Endpoints {
    endpoints(
        &[],
        &[&[("AWS_REGION", "us-west-2"), ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &*server.url)], keys]
            .concat(),
    )
}

#[tokio::test]
async fn converse_marks_the_cache_and_counts_it() {
    let server = Server::answering(ok(conversed("end_turn"))).await;
    let fields = json!({"quirks": {"explicit_cache": true}, "tier": "flex", "settings": {"thinking_budget": 2000, "system": "S"}});
    let parts = vec![Part { text: "History".into(), blocks: Some(1) }, "Question".into()];
    let (model, request) = (
        model_with(CLAUDE, fields),
        Request::chat(Role::Tested, vec![Message { speaker: Speaker::User, parts }]),
    );
    let endpoints = bedrock(&server, &[("AWS_BEARER_TOKEN_BEDROCK", KEY)]);
    let reply =
        endpoints.call(Attempt { marks: &[1], ..attempt(&model, &request) }).await.result.unwrap();
    let seen = server.last();
    assert_eq!(seen.target, "/model/us.anthropic.claude-sonnet-5-v1%3A0/converse");
    assert_eq!(seen.headers["authorization"], format!("Bearer {KEY}"));
    let content =
        json!([{"text": "History"}, {"cachePoint": {"type": "default"}}, {"text": "Question"}]);
    let expected = json!({
        "messages": [{"role": "user", "content": content}], "system": [{"text": "S"}],
        "inferenceConfig": {"maxTokens": 4096}, "serviceTier": {"type": "flex"},
        "additionalModelRequestFields": {"thinking": {"type": "enabled", "budget_tokens": 2000}},
    });
    assert_eq!(seen.json(), expected);
    let usage = reply.usage;
    assert_eq!((&*reply.text, &*reply.reasoning, usage.tier), ("B", "Hm.", Some(Tier::Flex)));
    assert_eq!(
        [usage.input, usage.cached, usage.cache_write, usage.long_cache_write, usage.output],
        [125, 100, 20, 20, 7]
    );
    server.on("*", ok(conversed("guardrail_intervened")));
    assert_eq!(call(&endpoints, CLAUDE).await.unwrap().finish, Finish::Refused);
}

#[tokio::test]
async fn keys_that_were_renewed_in_their_file_are_read_again() {
    let (server, home) =
        (Server::answering(ok(conversed("end_turn"))).await, tempfile::tempdir().unwrap());
    let file = home.path().join("credentials");
    let write = |id: &str| {
        std::fs::write(&file, format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = {KEY}\naws_session_token = token-of-{id}\n")).unwrap()
    };
    let endpoints = bedrock(&server, &[("AWS_SHARED_CREDENTIALS_FILE", file.to_str().unwrap())]);
    write("OLD");
    call(&endpoints, CLAUDE).await.unwrap();
    let signature = || server.last().headers["authorization"].to_str().unwrap().to_owned();
    assert!(
        signature().starts_with("AWS4-HMAC-SHA256 Credential=OLD/")
            && signature().contains("/us-west-2/bedrock/aws4_request")
    );
    write("NEW");
    server.on(
        "*",
        status(403, json!({"message": "token-of-NEW has expired"}))
            .header("x-amzn-errortype", "ExpiredTokenException:x"),
    );
    let error = call(&endpoints, CLAUDE).await.unwrap_err();
    assert!(signature().contains("Credential=NEW/"));
    assert_eq!(error.recovery(), Recovery::StopModel);
    assert!(!error.message.contains("token-of-NEW"), "{error}");
}

#[tokio::test]
async fn no_metadata_service_is_asked_unless_that_is_turned_on() {
    let server = Server::start().await;
    let (url, full) = (&*server.url, format!("{}/role", server.url));
    let host = url.trim_start_matches("http://");
    let env = [
        ("AWS_REGION", "us-west-2"),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", url),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", url),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &full),
        ("VERTEXAI_PROJECT", "lab"),
        ("VERTEXAI_API_BASE", url),
        ("GCE_METADATA_HOST", host),
    ];
    let endpoints = endpoints(&[], &env);
    for id in [CLAUDE, "vertex_ai/gemini-3.8-flash"] {
        let error = call(&endpoints, id).await.unwrap_err();
        assert!(
            error.kind == FailureKind::Unauthorized
                && error.message.contains("EVALSWEEP_CLOUD_METADATA"),
            "{error}"
        );
    }
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn vertex_serves_gemini_and_claude_under_a_token_that_is_renewed() {
    let (server, folder) = (Server::start().await, tempfile::tempdir().unwrap());
    let key = std::process::Command::new("openssl")
        .args(["genpkey", "-algorithm", "RSA"])
        .output()
        .unwrap()
        .stdout;
    let account = json!({"type": "service_account", "private_key": String::from_utf8(key).unwrap(),
        "client_email": "test@lab.invalid", "token_uri": format!("{}/token", server.url)});
    let file = folder.path().join("account.json");
    std::fs::write(&file, account.to_string()).unwrap();
    let env = [
        ("VERTEXAI_PROJECT", "lab"),
        ("VERTEXAI_API_BASE", &*server.url),
        ("GOOGLE_APPLICATION_CREDENTIALS", file.to_str().unwrap()),
    ];
    let (endpoints, place) = (endpoints(&[], &env), "/v1/projects/lab/locations/global/publishers");
    let gemini = json!({"candidates": [{"content": {"parts": [{"text": "A"}]}}], "usageMetadata": {"trafficType": "ON_DEMAND_FLEX"}});
    server.on(&format!("{place}/google/models/g:generateContent"), ok(gemini));
    server.on(
        &format!("{place}/anthropic/models/claude-x@1:rawPredict"),
        ok(json!({"content": [{"text": "B"}]})),
    );

    server.on("/token", ok(json!({"access_token": "nearly-over", "expires_in": 60})));
    let (flex, request) = (model_with("vertex_ai/g", json!({"tier": "flex"})), ask("Hello."));
    assert_eq!(
        endpoints.call(attempt(&flex, &request)).await.result.unwrap().usage.tier,
        Some(Tier::Flex)
    );
    assert_eq!(server.last().headers["x-vertex-ai-llm-shared-request-type"], "flex");

    server.on("/token", ok(json!({"access_token": "lasting", "expires_in": 3600})));
    for _ in 0..2 {
        assert_eq!(call(&endpoints, "vertex_ai/claude-x@1").await.unwrap().text, "B");
    }
    let seen = server.last();
    assert_eq!(
        (server.count("/token"), seen.headers["authorization"].to_str().unwrap()),
        (2, "Bearer lasting")
    );
    assert_eq!(
        (&seen.json()["anthropic_version"], seen.json().get("model")),
        (&json!("vertex-2023-10-16"), None)
    );
}

#[tokio::test]
async fn a_gateway_may_still_bear_a_clouds_name() {
    let server = Server::answering(ok(chat("A"))).await;
    server.on("/v1/models", ok(json!({"data": [{"id": "claude", "owned_by": "openai"}]})));
    assert_eq!(
        call(&endpoints(&[&server.flag("bedrock")], &[]), "bedrock/claude").await.unwrap().text,
        "A"
    );
    assert_eq!(
        (server.last().target.as_str(), server.count("/health")),
        ("/v1/chat/completions", 0)
    );
}
