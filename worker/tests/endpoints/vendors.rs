//! Where vendors and gateways depart from the formats that they speak. The sentences are made up.

use evalsweep_core::{
    FailureKind::{self, *},
    Price,
};
use serde_json::{Value, json};

use crate::support::*;

fn with(mut body: Value, more: Value) -> Value {
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

#[tokio::test]
async fn the_bill_follows_the_reply() {
    let price = Price {
        input: 1e6,
        output: 10e6,
        cached_input: Some(0.1e6),
        cache_write: Some(1.25e6),
        ..Price::default()
    };
    let model = evalsweep_core::Model { price: Some(price), ..model("openai/m") };
    for (usage, more, usd) in [
        (json!({}), json!({"service_tier": "flex"}), 100.0),
        (json!({}), json!({"service_tier": "priority"}), 400.0),
        (json!({"total_tokens": 140}), json!({}), 500.0),
        (json!({"completion_tokens_details": {"reasoning_tokens": 30}}), json!({}), 500.0),
        (
            json!({"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 8}}),
            json!({}),
            200.0,
        ),
        (json!({"prompt_cache_hit_tokens": 100}), json!({}), 110.0),
        (
            json!({"cached_tokens": 100, "prompt_tokens_details": {"cached_tokens": 0}}),
            json!({}),
            110.0,
        ),
        (
            json!({"cache_creation_input_tokens": 100, "cache_creation": {"ephemeral_1h_input_tokens": 100}}),
            json!({}),
            300.0,
        ),
        (
            json!({"cost": 0.5, "is_byok": true, "cost_details": {"upstream_inference_cost": 7}}),
            json!({}),
            7.5,
        ),
        (json!({"cost": 0, "is_byok": true}), json!({}), 200.0),
    ] {
        let usage = with(json!({"prompt_tokens": 100, "completion_tokens": 10}), usage);
        let body = with(with(chat("A"), json!({"usage": usage})), more);
        let reply = answered("openai/m", ok(&body)).await.result.unwrap();
        assert_eq!(model.cost(&reply.usage, false), Some(usd), "{body}");
    }
}

#[tokio::test]
async fn a_reply_keeps_what_served_it_and_its_log_probabilities() {
    let mut body = with(chat("A"), json!({"model": "m-2031", "provider": "Host"}));
    body["choices"][0]["logprobs"] = json!({"content": [{"token": "A", "logprob": -0.5}]});
    let reply = answered("openrouter/m", ok(body)).await.result.unwrap();
    assert_eq!(
        (&*reply.served_model, &reply.logprobs["content"][0]["logprob"]),
        ("m-2031 at Host", &json!(-0.5))
    );
}

#[tokio::test]
async fn a_streams_text_is_its_deltas_and_its_end_may_be_done_alone() {
    let chunk =
        |new, all| json!({"choices": [{"delta": {"content": new}, "message": {"content": all}}]});
    let stream = format!("data: {}\n\ndata: {}\n\n", chunk("1", "1"), chunk("2", "12"));
    assert_eq!(answered("openai/m", ok(&stream)).await.result.unwrap_err().kind, Malformed);
    assert_eq!(
        answered("openai/m", ok(stream + "data: [DONE]\n\n")).await.result.unwrap().text,
        "12"
    );
}

#[tokio::test]
async fn errors_are_known_by_their_words_and_by_sizes() {
    let server = Server::start().await;
    let long = ask(&"word ".repeat(8000));
    let cases: [(u16, &str, Value, FailureKind); 11] = [
        (429, "Over the monthly spending cap.", json!({}), NoCredit),
        (400, "At your specified API usage limits.", json!({}), NoCredit),
        (422, "Budget has been exceeded.", json!({}), NoCredit),
        (400, "Incorrect API key given.", json!({}), Unauthorized),
        (400, "Invalid model: m", json!({}), NotFound),
        (400, "The maximum prompt length is small.", json!({}), TooLong),
        (400, "Got 9,731 tokens, can do 8192.", json!({}), TooLong),
        (400, "No.", json!({"window": 9000}), TooLong),
        (400, "No.", json!({"window": 90_000}), Rejected),
        (429, "Slow down.", json!({"window": 4000}), TooLong),
        (503, "Busy.", json!({"tier": "flex"}), NoCapacity),
    ];
    for (code, message, fields, kind) in cases {
        server.on("*", status(code, json!({"error": {"message": message}})));
        let response =
            server.as_hosted().call(attempt(&model_with("openai/m", fields), &long)).await;
        assert_eq!(response.result.unwrap_err().kind, kind, "{message}");
    }
}

#[tokio::test]
async fn a_generation_that_was_broken_off_is_no_reply() {
    for (reason, text, is_reply) in
        [("insufficient_system_resource", "Let", false), ("novel", "", false), ("novel", "A", true)]
    {
        let body = json!({"choices": [{"message": {"content": text}, "finish_reason": reason}]});
        assert_eq!(answered("openai/m", ok(body)).await.result.is_ok(), is_reply, "{reason}");
    }
}

#[tokio::test]
async fn a_setting_is_sent_as_its_vendor_takes_it_or_refused() {
    let server = Server::answering(status(400, "")).await;
    let (adaptive, both) = (
        json!({"adaptive_thinking": true}),
        json!({"adaptive_thinking": true, "thinking_budget": true}),
    );
    let one = json!({"one_sampler": true});
    for (id, quirks, settings, sent) in [
        (
            "anthropic/m",
            &both,
            json!({"thinking_budget": 2000}),
            Some(("/thinking/budget_tokens", json!(2000))),
        ),
        ("anthropic/m", &adaptive, json!({"thinking_budget": 2000}), None),
        ("anthropic/m", &adaptive, json!({"reasoning_effort": "minimal"}), None),
        ("anthropic/m", &json!({"refused_efforts": ["none"]}), json!({"thinking_budget": 0}), None),
        ("anthropic/m", &one, json!({"temperature": 0, "top_p": 0.9}), None),
        (
            "anthropic/m",
            &one,
            json!({"temperature": 1, "top_p": 0.9}),
            Some(("/temperature", Value::Null)),
        ),
        (
            "anthropic/m",
            &one,
            json!({"stop": ["\n", "END"]}),
            Some(("/stop_sequences", json!(["END"]))),
        ),
        (
            "gemini/m",
            &both,
            json!({"reasoning_effort": "low"}),
            Some(("/generationConfig/thinkingConfig/thinkingBudget", json!(1024))),
        ),
        ("gemini/m", &both, json!({"reasoning_effort": "low", "thinking_budget": 99}), None),
        ("openrouter/m", &one, json!({}), Some(("/provider/require_parameters", json!(true)))),
    ] {
        let (model, endpoints) =
            (model_with(id, json!({"quirks": quirks, "settings": settings})), server.as_hosted());
        assert_eq!(endpoints.check(&model).is_ok(), sent.is_some(), "{settings}");
        if let Some((pointer, value)) = sent {
            endpoints.call(attempt(&model, &ask("Hello."))).await;
            assert_eq!(
                server.last().json().pointer(pointer).cloned().unwrap_or_default(),
                value,
                "{settings}"
            );
        }
    }
}

#[tokio::test]
async fn azures_v1_address_has_no_deployment_in_its_path() {
    let server = Server::answering(ok(chat("A"))).await;
    let address = format!("{}/openai/v1/", server.url);
    call(&endpoints(&[], &[("AZURE_API_KEY", KEY), ("AZURE_API_BASE", &address)]), "azure/m")
        .await
        .unwrap();
    assert_eq!(server.last().target, "/openai/v1/chat/completions");
}
