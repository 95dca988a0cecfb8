use std::time::Duration;

use evalsweep_core::{
    FailureKind, Finish,
    Recovery::{self, *},
};
use evalsweep_providers::{Attempt, ObservedLimits};
use serde_json::json;
use tokio::{io::AsyncReadExt, net::TcpListener};

use crate::support::*;

fn coded(http: u16, code: &str) -> Canned {
    status(
        http,
        json!({"error": {"message": "No.", "type": "invalid_request_error", "code": code}}),
    )
}

fn typed(http: u16, kind: &str) -> Canned {
    status(http, json!({"type": "error", "error": {"type": kind, "message": "No."}}))
}

fn saying(http: u16, message: &str) -> Canned {
    status(http, json!({"error": {"message": message, "code": http}}))
}

async fn check(cases: Vec<(&str, Canned, Recovery)>) {
    for (row, (id, canned, expected)) in cases.into_iter().enumerate() {
        let error = answered(id, canned).await.result.unwrap_err();
        assert_eq!(error.recovery(), expected, "case {row}: {error}");
    }
}

#[tokio::test]
async fn statuses_have_their_usual_meaning() {
    let html = "<html>Bad Gateway</html>";
    check(vec![
        ("openai/m", saying(408, "No."), Retry(FailureKind::Unavailable)),
        ("openai/m", saying(409, "No."), Retry(FailureKind::Unavailable)),
        (
            "openai/m",
            status(424, json!({"error": "generation failed"})),
            Retry(FailureKind::Unavailable),
        ),
        ("openai/m", saying(500, "No."), Retry(FailureKind::Unavailable)),
        ("openai/m", status(502, html), Retry(FailureKind::Unavailable)),
        ("gemini/m", saying(503, "No."), Retry(FailureKind::Overloaded)),
        ("anthropic/m", typed(529, "overloaded_error"), Retry(FailureKind::Overloaded)),
        (
            "openai/m",
            saying(400, "No.").header("x-should-retry", true),
            Retry(FailureKind::Unavailable),
        ),
        ("openai/m", saying(500, "No.").header("x-should-retry", false), Fail),
        ("openai/m", recorded("vllm/bad_request.400.json"), Fail),
        ("openai/m", recorded("vllm/max_tokens_too_large.400.json"), Fail),
        ("openai/m", coded(401, "invalid_api_key"), StopModel),
        ("anthropic/m", typed(403, "permission_error"), StopModel),
        ("gemini/m", saying(400, "API key not valid. Please pass a valid API key."), StopModel),
        ("openai/m", recorded("vllm/unknown_model.404.json"), StopModel),
        ("openai/m", recorded("ollama/unknown_model.404.json"), StopModel),
    ])
    .await;
}

#[tokio::test]
async fn an_empty_account_is_told_from_a_rate_limit() {
    let spend = json!({"error": {"type": "rate_limit_error", "details": {"error_code": "org_spend_limit_reached"}}});
    let in_flight = json!({"error": {"code": 402, "metadata": {"limit_source": "openrouter_in_flight_budget"}}});
    let ramp = json!({"error": {"type": "rate_limit_error", "details": {"error_code": "ramp_limit_exceeded"}}});
    let two_seconds = Wait(Some(Duration::from_secs(2)));
    check(vec![
        ("openai/m", typed(429, "insufficient_quota"), StopAccount),
        ("openai/m", coded(429, "credit_balance_exhausted"), StopAccount),
        ("openai/m", coded(429, "project_spend_limit_exceeded"), StopAccount),
        ("openai/m", coded(429, "organization_usage_limit_exceeded"), StopAccount),
        ("anthropic/m", status(429, spend), StopAccount),
        ("anthropic/m", typed(400, "billing_error"), StopAccount),
        ("anthropic/m", saying(400, "Your credit balance is too low."), StopAccount),
        ("gemini/m", saying(402, "No."), StopAccount),
        ("together_ai/m", saying(402, "No."), StopAccount),
        ("openrouter/m", saying(402, "No."), StopAccount),
        ("openrouter/m", status(402, in_flight).header("retry-after", 2), two_seconds),
        ("gemini/m", saying(429, "You exceeded your current quota; check billing."), Wait(None)),
        ("openai/m", coded(429, "slow_down"), Wait(None)),
        ("anthropic/m", status(429, ramp), Wait(None)),
        ("openai/m", saying(429, "Request too large for m on tokens per min"), Fail),
        ("groq/m", saying(413, "Request too large for model"), Fail),
    ])
    .await;
}

#[tokio::test]
async fn each_provider_s_overflow_is_too_long() {
    let tgi = |message: &str| status(422, json!({"error": message, "error_type": "validation"}));
    let total = "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens";
    let cases = vec![
        ("openai/m", coded(400, "context_length_exceeded")),
        ("openrouter/m", saying(400, "This endpoint's maximum context length is 8192 tokens.")),
        ("anthropic/m", saying(400, "prompt is too long: 210000 tokens > 200000 maximum")),
        ("anthropic/m", saying(400, "input length and `max_tokens` exceed context limit")),
        ("anthropic/m", saying(400, "Input is too long for requested model.")),
        ("gemini/m", saying(400, "The input token count exceeds the maximum number of tokens")),
        ("openai/m", recorded("vllm/context_overflow.400.json")),
        ("openai/m", recorded("vllm/context_overflow_huge.400.json")),
        ("openai/m", saying(400, "The prompt is longer than the maximum model length of 4096.")),
        ("openai/m", tgi(total)),
        ("openai/m", tgi("`inputs` must have less than 4095 tokens. Given: 5000")),
        ("together_ai/m", saying(403, total)),
        ("openai/m", recorded("llama.cpp/context_overflow.400.json")),
        ("openai/m", status(400, json!({"error": "the prompt is longer than the context length"}))),
        ("openai/m", recorded("ollama/context_overflow.200.json")),
    ];
    check(cases.into_iter().map(|(id, canned)| (id, canned, TooLong)).collect()).await;
}

#[tokio::test]
async fn a_failure_under_status_200_is_never_a_reply() {
    let ended =
        |reason| ok(json!({"choices": [{"message": {"content": "A"}, "finish_reason": reason}]}));
    let begun = "data: {\"type\":\"content_block_delta\",\"delta\":{\"text\":\"A\"}}\n\n";
    let overloaded = "data: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n";
    let chunk = "data: {\"choices\":[{\"delta\":{\"content\":\"A\"}}]}\n\n";
    check(vec![
        (
            "openrouter/m",
            ok(json!({"error": {"code": 502, "message": "No."}})),
            Retry(FailureKind::Unavailable),
        ),
        ("openrouter/m", ok(json!({"error": {"code": 429, "message": "No."}})), Wait(None)),
        ("openrouter/m", ok(json!({"error": {"code": 402, "message": "No."}})), StopAccount),
        ("openrouter/m", ended("error"), Retry(FailureKind::Unavailable)),
        ("openai/m", ended("abort"), Retry(FailureKind::Unavailable)),
        ("openai/m", ok("{\"choices\": [{\"mess"), Retry(FailureKind::Malformed)),
        ("openai/m", ok(json!({"choices": []})), Retry(FailureKind::Malformed)),
        ("openai/m", ok(""), Retry(FailureKind::Malformed)),
        ("openai/m", ok(chunk), Retry(FailureKind::Malformed)),
        ("anthropic/m", ok("{}"), Retry(FailureKind::Malformed)),
        ("anthropic/m", ok(begun), Retry(FailureKind::Malformed)),
        ("anthropic/m", ok(format!("{begun}{overloaded}")), Retry(FailureKind::Overloaded)),
        ("gemini/m", ok("{}"), Retry(FailureKind::Malformed)),
    ])
    .await;
}

#[tokio::test]
async fn a_filtered_prompt_is_a_refusal_that_cost_nothing() {
    let flagged = json!({"error": {"code": 403, "message": "No.", "metadata": {"reasons": ["x"]}}});
    let codes = ["content_filter", "invalid_prompt", "bio_policy", "cyber_policy"];
    for canned in codes.map(|code| coded(400, code)).into_iter().chain([status(403, flagged)]) {
        let reply = answered("azure/m", canned).await.result.unwrap();
        assert_eq!((reply.finish, reply.usage.input), (Finish::Refused, 0));
    }
}

async fn wait_of(canned: Canned) -> Option<f64> {
    match answered("gemini/m", canned).await.result.unwrap_err().recovery() {
        Wait(wait) => wait.map(|wait| wait.as_secs_f64()),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn wait_hints_are_read_in_order() {
    let plain = || saying(429, "No.");
    let delayed = || status(429, json!({"error": {"details": [{}, {"retryDelay": "34s"}]}}));
    let both = delayed().header("retry-after-ms", 250).header("retry-after", 9);
    assert_eq!(wait_of(both).await, Some(0.25));
    assert_eq!(wait_of(delayed().header("retry-after", 1.5)).await, Some(1.5));
    assert_eq!(wait_of(delayed()).await, Some(34.0));
    for useless in ["-3", "NaN", "inf", "1e300", "soon", "Thu, 01 Jan 2015 00:00:00 GMT"] {
        assert_eq!(wait_of(plain().header("retry-after", useless)).await, None, "{useless}");
    }
    let far = plain().header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT");
    assert_eq!(wait_of(far).await, Some(25.0 * 3600.0));

    let quota = json!({"violations": [{"quotaId": "RequestsPerDayPerProject"}]});
    let daily = status(429, json!({"error": {"details": [quota, {"retryDelay": "0s"}]}}));
    let until_midnight = wait_of(daily.header("retry-after", 0)).await.unwrap();
    assert!(until_midnight > 0.0 && until_midnight <= 25.0 * 3600.0);
}

#[tokio::test]
async fn limits_are_read_only_where_they_are_per_minute() {
    let refusal = saying(429, "No.")
        .header("x-ratelimit-limit-requests", 500)
        .header("x-ratelimit-limit-tokens", 9000);
    let limits =
        |requests, tokens, output_tokens| ObservedLimits { requests, tokens, output_tokens };
    for (id, expected) in [
        ("openai/m", limits(Some(500.0), Some(9000.0), None)),
        ("groq/m", limits(None, Some(9000.0), None)),
        ("together_ai/m", limits(None, None, None)),
    ] {
        assert_eq!(answered(id, refusal.clone()).await.limits, expected, "{id}");
    }
    let anthropic = ok(json!({"content": []}))
        .header("anthropic-ratelimit-requests-limit", 50)
        .header("anthropic-ratelimit-tokens-limit", 38_000)
        .header("anthropic-ratelimit-input-tokens-limit", 30_000)
        .header("anthropic-ratelimit-output-tokens-limit", 8000);
    let expected = limits(Some(50.0), Some(30_000.0), Some(8000.0));
    assert_eq!(answered("anthropic/m", anthropic).await.limits, expected);
}

#[tokio::test]
async fn network_faults_say_whether_the_call_may_have_been_billed() {
    let server = Server::answering(never()).await;
    let (hosted, model, request) = (server.as_hosted(), model("openai/m"), ask("Hi"));
    let hasty = Attempt { timeout: Duration::from_millis(50), ..attempt(&model, &request) };
    assert_eq!(
        hosted.call(hasty).await.result.unwrap_err().recovery(),
        Retry(FailureKind::TimedOut)
    );

    let url = server.url.clone();
    server.stop().await;
    let error = call(&hosted, "openai/m").await.unwrap_err();
    assert_eq!(error.recovery(), Retry(FailureKind::Unreachable));
    assert!(error.message.contains(&url), "{error}");

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move { listener.accept().await.unwrap().0.read_u8().await });
    let hosted = endpoints(&[], &[("OPENAI_API_KEY", KEY), ("OPENAI_BASE_URL", &url)]);
    assert_eq!(
        call(&hosted, "openai/m").await.unwrap_err().recovery(),
        Retry(FailureKind::Disconnected)
    );
}
