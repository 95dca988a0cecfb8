use evalsweep_core::Recovery;
use evalsweep_worker::EndpointSpec;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_model_s_name_cannot_leave_its_place_in_the_path() {
    let server = Server::start().await;
    let hosted = server.as_hosted();
    for id in ["gemini/../files", "azure/..", "azure/.", "azure/.\t.", "gemini/a/../../b"] {
        assert!(hosted.check(&model(id)).is_err(), "{id}");
        assert_eq!(call(&hosted, id).await.unwrap_err().recovery(), Recovery::StopModel);
    }
    assert!(server.seen().is_empty());
    call(&hosted, "gemini/a/b\\c?d#e%2e").await.unwrap_err();
    assert_eq!(server.last().target, "/v1beta/models/a%2Fb%5Cc%3Fd%23e%252e:generateContent");
}

#[tokio::test]
async fn extra_cannot_replace_the_prompt_or_lift_the_cap() {
    let server = Server::start().await;
    for extra in [
        json!({"model": "dearer"}),
        json!({"max_tokens": 1e6}),
        json!({"generationConfig": {"maxOutputTokens": 1e6}}),
        json!({"truncate_prompt_tokens": 100}),
    ] {
        let model = model_with("openai/m", json!({"settings": {"extra": extra}}));
        let error = server.as_hosted().call(attempt(&model, &ask("Hi"))).await.result.unwrap_err();
        assert!(error.message.contains("`extra` may not set"), "{error}");
    }
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Server::answering(ok(chat("A"))).await;
    let response =
        answered("anthropic/m", status(307, "").header("location", &elsewhere.url)).await;
    assert_eq!(response.result.unwrap_err().recovery(), Recovery::StopModel);
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn a_message_names_the_key_s_variable_but_never_the_key() {
    let echo = json!({"error": {"message": format!("Bad key {KEY}\u{1b}[2J{}", "x".repeat(9000))}});
    let message = answered("anthropic/m", status(401, echo)).await.result.unwrap_err().message;
    assert!(
        message.contains("Bad key [key]") && message.contains("ANTHROPIC_API_KEY"),
        "{message}"
    );
    assert!(!message.contains(KEY) && !message.contains('\u{1b}') && message.len() < 800);
}

#[tokio::test]
async fn a_password_in_an_address_is_sent_but_never_shown() {
    let server = Server::answering(status(401, "No.")).await;
    let flag = server.flag("gpu").replace("://", "://me:hunter22@");
    let problems = endpoints(&[&flag], &[]).survey().await.problems;
    assert_eq!(server.last().headers["authorization"], "Basic bWU6aHVudGVyMjI=");
    let shown = format!("{problems:?} {:?}", flag.parse::<EndpointSpec>());
    assert!(shown.contains("GPU_API_KEY") && !shown.contains("hunter22"), "{shown}");
}

#[tokio::test]
async fn a_proxy_is_used_except_for_loopback() {
    let proxy = Server::answering(ok(chat("proxied"))).await;
    let direct = Server::answering(ok(chat("direct"))).await;
    for (base, expected) in [("http://provider.invalid/v1", "proxied"), (&direct.url, "direct")] {
        let env = [("OPENAI_API_KEY", KEY), ("OPENAI_BASE_URL", base), ("http_proxy", &proxy.url)];
        assert_eq!(call(&endpoints(&[], &env), "openai/m").await.unwrap().text, expected);
    }
}

#[tokio::test]
async fn an_endless_reply_is_given_up() {
    let error = answered("openai/m", ok(" ".repeat(129 << 20))).await.result.unwrap_err();
    assert!(error.message.contains("larger than 128 MB"), "{error}");
}
