use evalsweep_core::{FailureKind, Recovery};
use evalsweep_providers::{Attempt, Offer};
use evalsweep_worker::Endpoints;
use serde_json::json;

use crate::support::*;

const CHAT: &str = "/v1/chat/completions";

async fn vllm(answer: &str) -> Server {
    let server = Server::start().await;
    server.on("/v1/models", recorded("vllm/models.200.json")).on(CHAT, ok(chat(answer)));
    server
}

async fn ollama() -> Server {
    let server = Server::start().await;
    let reply = json!({"message": {"content": "B", "thinking": "A?"}, "done": true, "done_reason": "stop", "prompt_eval_count": 2100, "eval_count": 3});
    server.on("/v1/models", recorded("ollama/models.200.json"));
    server.on("/api/version", ok(json!({"version": "0.24.0"}))).on("/api/chat", ok(reply));
    server
}

type Sizes = (String, Option<u32>, Option<u32>, Option<u64>);

fn offer(
    scope: &str,
    window: Option<u32>,
    capacity: Option<u32>,
    cache_tokens: Option<u64>,
) -> Sizes {
    (scope.into(), window, capacity, cache_tokens)
}

async fn offers(endpoints: &Endpoints) -> Vec<Sizes> {
    let sizes = |it: Offer| (it.scope, it.window, it.capacity, it.cache_tokens);
    endpoints.survey().await.offers.into_iter().map(sizes).collect()
}

#[tokio::test]
async fn an_adapter_has_its_parents_window_and_only_pinned_weights_answer() {
    let (server, metrics) = (
        vllm("A").await,
        "vllm:num_requests_running{e=\"0\"} 200\nvllm:num_requests_waiting{e=\"0\"} 0",
    );
    let base = json!({"id": "m", "owned_by": "vllm", "root": "/w", "max_model_len": 600});
    server
        .on("/v1/models", ok(json!({"data": [base, {"id": "tuned", "root": "/a", "parent": "m"}]})))
        .on("/metrics", ok(metrics));
    let endpoints = endpoints(&[&server.flag("gpu")], &[]);
    assert_eq!(offers(&endpoints).await[1], offer("gpu/tuned", Some(600), Some(200), None));
    let (model, request) =
        (model_with("gpu/tuned", json!({"settings": {"temperature": 0.7}})), ask("Hi"));
    let under = async |weights| {
        endpoints.call(Attempt { weights: Some(weights), ..attempt(&model, &request) }).await.result
    };
    assert_eq!(under("/a on /w").await.unwrap().served_model, "/a on /w");
    assert!(server.last().json()["seed"].is_u64());
    assert_eq!(under("/b on /w").await.unwrap_err().recovery(), Recovery::Move);
    server.on("/metrics", ok("vllm:engine_sleep_state{sleep_state=\"awake\"} 0"));
    assert_eq!(offers(&endpoints).await, []);
}

#[tokio::test]
async fn the_window_never_decides_a_score() {
    let server = vllm("A").await;
    let (endpoints, model) = (endpoints(&[&server.flag("vllm")], &[]), model("vllm/smollm2"));
    for (words, read, written, finish, is_scored) in [
        (3000, 4000, 96, "length", false),
        (100, 200, 2048, "length", true),
        (9000, 4090, 1, "stop", false),
        (3200, 4090, 1, "stop", true),
    ] {
        let usage = json!({"prompt_tokens": read, "completion_tokens": written});
        server.on(CHAT, ok(json!({"choices": [{"message": {"content": "A"}, "finish_reason": finish}], "usage": usage})));
        let result = endpoints.call(attempt(&model, &ask(&"word ".repeat(words)))).await.result;
        assert_eq!(
            result.map(drop).map_err(|it| it.recovery()),
            if is_scored { Ok(()) } else { Err(Recovery::TooLong) }
        );
    }
    server.on(CHAT, recorded("vllm/context_overflow.400.json"));
    call(&endpoints, "vllm/smollm2").await.unwrap_err();
    assert_eq!(server.last().json().get("max_tokens"), None, "our own cap may be what did not fit");
}

#[tokio::test]
async fn a_server_needs_only_a_list_of_models() {
    let server = Server::start().await;
    server.on("/v1/models", ok(json!({"data": [{"id": "org/m"}]}))).on(CHAT, ok(chat("A")));
    let endpoints = endpoints(&[&format!("gpu={}", server.url)], &[("GPU_API_KEY", KEY)]);
    assert_eq!(call(&endpoints, "gpu/org/m").await.unwrap().text, "A");
    assert_eq!(server.last().headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(offers(&endpoints).await, [offer("gpu/org/m", None, None, None)]);
}

#[tokio::test]
async fn vllm_is_offered_under_both_names_with_its_window_and_cache() {
    let server = vllm("A").await;
    let info = r#"vllm:cache_config_info{block_size="16",num_gpu_blocks="100",num_gpu_blocks_override="None"} 1.0"#;
    server.on("/metrics", ok(info));
    let endpoints = endpoints(&[], &[("HOSTED_VLLM_API_BASE", &format!("{}/v1/", server.url))]);
    let names = ["vllm/smollm2", "hosted_vllm/smollm2"];
    let expected = names.map(|name| offer(name, Some(4096), None, Some(1600)));
    assert_eq!(offers(&endpoints).await, expected);
    for name in names {
        call(&endpoints, name).await.unwrap();
        assert_eq!(server.last().json()["max_tokens"], 2048, "a default cap must fit the window");
    }
}

#[tokio::test]
async fn llama_cpp_is_waited_for_and_never_asked_for_a_model_it_lacks() {
    let server = Server::answering(recorded("llama.cpp/loading.503.json")).await;
    let endpoints = endpoints(&[&server.flag("llama")], &[]);
    let survey = endpoints.survey().await;
    assert!(survey.offers.is_empty() && survey.problems[0].loading);
    assert!(survey.problems[0].message.contains(&server.url));
    assert_eq!(call(&endpoints, "llama/smollm2").await.unwrap_err().recovery(), Recovery::Move);

    let props = json!({"total_slots": 4, "default_generation_settings": {"n_ctx": 1024}});
    server.on("*", recorded("llama.cpp/success.200.json")).on("/props", ok(props));
    server.on("/v1/models", recorded("llama.cpp/models.200.json"));
    let expected = offer("llama/smollm2", Some(1024), Some(4), Some(1024));
    assert_eq!(offers(&endpoints).await, [expected]);
    let error = call(&endpoints, "llama/smolm2").await.unwrap_err();
    assert_eq!(error.recovery(), Recovery::StopModel);
    assert!(
        error.message.contains("did you mean `smollm2`?") && server.count(CHAT) == 0,
        "{error}"
    );
}

#[tokio::test]
async fn ollama_is_told_not_to_cut_however_it_was_named() {
    let server = ollama().await;
    let by_flag = endpoints(&[&server.flag("box")], &[]);
    let by_variable = endpoints(&[], &[("OLLAMA_HOST", server.url.trim_start_matches("http://"))]);
    for (endpoints, id) in [(by_flag, "box/smollm2"), (by_variable, "ollama_chat/smollm2")] {
        assert!(offers(&endpoints).await.contains(&offer(id, None, Some(1), None)));
        let model = model_with(id, json!({"window": 8192}));
        let reply = endpoints.call(attempt(&model, &ask("Hi"))).await.result.unwrap();
        assert_eq!((&*reply.text, &*reply.reasoning, reply.usage.output), ("B", "A?", 3));
        let expected = json!({
            "model": "smollm2:latest", "messages": [{"role": "user", "content": "Hi"}],
            "stream": false, "truncate": false, "shift": false,
            "options": {"num_ctx": 8192, "num_predict": 4096},
        });
        assert_eq!(server.last().json(), expected);
    }
}

#[tokio::test]
async fn an_ollama_that_cuts_anyway_is_caught() {
    let server = ollama().await;
    let (endpoints, long) = (endpoints(&[&server.flag("box")], &[]), ask(&"word ".repeat(5000)));
    let error = endpoints.call(attempt(&model("box/smollm2"), &long)).await.result.unwrap_err();
    assert_eq!(error.recovery(), Recovery::TooLong);
}

async fn answers(endpoints: &Endpoints, affinities: &[u64]) -> String {
    let (model, request, mut answers) = (model("vllm/smollm2"), ask("Hi"), String::new());
    for &affinity in affinities {
        match endpoints.call(Attempt { affinity, ..attempt(&model, &request) }).await.result {
            Ok(reply) => answers.push_str(&reply.text),
            Err(error) if error.recovery() == Recovery::Move => answers.push('>'),
            Err(error) => panic!("{error}"),
        }
    }
    answers
}

#[tokio::test]
async fn replicas_share_prefixes_and_a_dead_one_s_move() {
    let (first, second) = (vllm("1").await, vllm("2").await);
    let endpoints = endpoints(&[&first.flag("vllm"), &second.flag("hosted_vllm")], &[]);
    assert_eq!(answers(&endpoints, &[7, 7, 8, 7, 8, 0, 0]).await, "1121212");

    first.on(CHAT, status(500, "engine died")).on("/health", status(503, ""));
    assert_eq!(answers(&endpoints, &[7, 7, 9, 10]).await, ">222");
    assert_eq!(endpoints.survey().await.problems.len(), 1);

    first.on(CHAT, ok(chat("1"))).on("/health", ok(""));
    assert!(endpoints.survey().await.problems.is_empty());
    second.stop().await;
    assert_eq!(answers(&endpoints, &[11, 8, 8]).await, "1>1");
}

#[tokio::test]
async fn a_healthy_server_s_failure_costs_a_retry() {
    let server = vllm("A").await;
    server.on(CHAT, status(500, "bad luck"));
    let error = call(&endpoints(&[&server.flag("vllm")], &[]), "vllm/smollm2").await.unwrap_err();
    assert_eq!(error.recovery(), Recovery::Retry(FailureKind::Unavailable));
}
