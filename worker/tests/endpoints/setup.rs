use evalsweep_worker::{EndpointSpec, Endpoints};
use serde_json::json;

use crate::support::*;

#[test]
fn a_bad_flag_says_what_to_write() {
    for (flag, expected) in [
        ("http://127.0.0.1:1/v1", "NAME=URL"),
        ("a/b=http://127.0.0.1:1", "NAME=URL"),
        ("gpu=localhost:8000", "must start with http://"),
        ("gpu=", "is no URL"),
        ("mine=exec:", "give a command"),
        ("mine=exec:run 'a", "unclosed quote"),
        ("baseline=exec:cat", "built in"),
    ] {
        let error = flag.parse::<EndpointSpec>().unwrap_err().to_string();
        assert!(error.contains(expected), "{flag}: {error}");
    }
    let mixed = ["a=exec:cat", "a=http://127.0.0.1:1"].map(|flag| flag.parse().unwrap());
    assert!(Endpoints::new(&mixed, &Default::default()).is_err());
}

#[test]
fn a_model_that_cannot_work_is_found_before_any_call() {
    let env = [
        ("OPENAI_API_KEY", KEY),
        ("ANTHROPIC_API_KEY", KEY),
        ("GROQ_API_KEY", KEY),
        ("AZURE_API_KEY", KEY),
        ("GEMINI_API_KEY", "  "),
        ("TOGETHER_API_KEY", "two\nlines"),
    ];
    let endpoints = endpoints(&["mine=exec:no-such-program-anywhere"], &env);
    let thinking = |budget: u32| json!({"settings": {"thinking_budget": budget}});
    for (id, fields, expected) in [
        ("antropic/m", json!({}), "did you mean `anthropic`?"),
        ("gemini/m", json!({}), "GEMINI_API_KEY"),
        ("azure/m", json!({}), "AZURE_OPENAI_ENDPOINT"),
        ("together_ai/m", json!({}), "TOGETHER_API_KEY is not usable"),
        ("hosted_vllm/m", json!({}), "--endpoint vllm=URL"),
        ("groq/m", json!({"batch": true}), "cannot be batched"),
        ("openai/m", thinking(2000), "set `reasoning_effort`"),
        ("anthropic/m", thinking(100), "at least 1024"),
        ("anthropic/m", thinking(5000), "below its `max_tokens` (4096)"),
        ("mine/m", json!({}), "`no-such-program-anywhere` is neither"),
    ] {
        let error = endpoints.check(&model_with(id, fields)).unwrap_err().to_string();
        assert!(error.contains(expected), "{id}: {error}");
    }
    assert_eq!(endpoints.check(&model("baseline/random")), Ok(()));
    assert_eq!(endpoints.check(&model_with("openai/m", json!({"batch": true}))), Ok(()));
}

#[tokio::test]
async fn a_hosted_endpoint_is_offered_for_its_key_and_never_probed() {
    let server = Server::start().await;
    let env =
        [("OPENAI_API_KEY", KEY), ("OPENAI_BASE_URL", &server.url), ("GROQ_API_BASE", &server.url)];
    let survey = endpoints(&[], &env).survey().await;
    assert_eq!(survey.offers.iter().map(|offer| &offer.scope).collect::<Vec<_>>(), ["openai"]);
    assert!(survey.problems.is_empty() && server.seen().is_empty());
}
