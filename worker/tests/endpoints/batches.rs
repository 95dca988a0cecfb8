use evalsweep_core::{Digest, Failure, FailureKind, Recovery};
use evalsweep_worker::Endpoints;
use serde_json::{Value, json};

use crate::support::*;

const KEYS: [Digest; 3] = [Digest([1; 16]), Digest([2; 16]), Digest([3; 16])];
const TAG: &str = "intent-1";
/// 2026-01-01, in Unix time.
const SINCE: u64 = 1_767_225_600;

async fn submit(hosted: &Endpoints, id: &str) -> Result<String, Failure> {
    let mut batch =
        hosted.new_batch(&model_with(id, json!({"settings": {"max_tokens": 32_000}})))?;
    for key in KEYS {
        batch.add(key, &ask("Two\nlines"), &[])?;
    }
    hosted.submit_batch(batch, TAG).await
}

async fn poll(hosted: &Endpoints, id: &str, batch: &str) -> Option<Vec<Result<String, Recovery>>> {
    let mut results = hosted.poll_batch(&model(id), batch).await.unwrap()?;
    results.sort_by_key(|(key, _)| *key);
    assert!(results.iter().all(|(_, result)| result.as_ref().map_or(true, |reply| reply.batched)));
    Some(
        results
            .into_iter()
            .map(|(_, r)| r.map(|reply| reply.text).map_err(|e| e.recovery()))
            .collect(),
    )
}

async fn find(hosted: &Endpoints, id: &str) -> Result<Option<String>, Failure> {
    hosted.find_batch(&model(id), TAG, &KEYS, SINCE).await
}

fn lines(values: &[Value]) -> Canned {
    ok(values.iter().map(Value::to_string).collect::<Vec<_>>().join("\n"))
}

fn one_of_each() -> Option<Vec<Result<String, Recovery>>> {
    Some(vec![
        Ok("A".into()),
        Err(Recovery::TooLong),
        Err(Recovery::Retry(FailureKind::Unavailable)),
    ])
}

#[tokio::test]
async fn openai_s_batch_goes_as_a_file_and_keeps_partial_results() {
    let server = Server::start().await;
    let hosted = server.as_hosted();
    server.on("/v1/files", ok(json!({"id": "file-in"}))).on("/v1/batches", ok(json!({"id": "b1"})));
    assert_eq!(submit(&hosted, "openai/m").await.unwrap(), "b1");
    let upload = &server.seen()[0].text;
    let sent: Vec<Value> =
        upload.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    assert_eq!((sent.len(), &sent[0]["custom_id"]), (3, &json!(KEYS[0])));
    assert_eq!(sent[2]["body"]["messages"][0]["content"], "Two\nlines");
    let order = json!({"input_file_id": "file-in", "endpoint": sent[0]["url"], "completion_window": "24h", "metadata": {"evalsweep": TAG}});
    assert_eq!(server.last().json(), order);

    server.on("/v1/batches/b1", ok(json!({"id": "b1", "status": "finalizing", "errors": null})));
    assert_eq!(poll(&hosted, "openai/m", "b1").await, None);
    let expired =
        json!({"id": "b1", "status": "expired", "output_file_id": "out", "error_file_id": "bad"});
    let overflow = json!({"error": {"code": "context_length_exceeded"}});
    server.on("/v1/batches/b1", ok(expired));
    server.on("/v1/files/out/content", lines(&[
        json!({"custom_id": KEYS[0], "response": {"status_code": 200, "body": chat("A")}, "error": null}),
    ]));
    server.on(
        "/v1/files/bad/content",
        lines(&[
            json!({"custom_id": KEYS[2], "response": null, "error": {"code": "batch_expired"}}),
            json!({"custom_id": KEYS[1], "response": {"status_code": 400, "body": overflow}}),
        ]),
    );
    assert_eq!(poll(&hosted, "openai/m", "b1").await, one_of_each());

    let errors = json!({"data": [{"code": "token_limit_exceeded", "message": "Queue full."}]});
    server.on("/v1/batches/b1", ok(json!({"id": "b1", "status": "failed", "errors": errors})));
    let error = hosted.poll_batch(&model("openai/m"), "b1").await.unwrap_err();
    assert!(error.recovery() == Recovery::Fail && error.message.contains("Queue full."), "{error}");
}

#[tokio::test]
async fn openai_s_lost_batch_is_found_by_its_tag_on_any_page() {
    let server = Server::start().await;
    let job = |id: &str, tag: &str| json!({"id": id, "status": "in_progress", "created_at": SINCE, "metadata": {"evalsweep": tag}});
    server.on("/v1/batches", ok(json!({"data": [job("b2", "other")], "has_more": true})));
    let second_page = "/v1/batches?limit=100&after=b2";
    server.on(second_page, ok(json!({"data": [job("b1", TAG)]})));
    assert_eq!(find(&server.as_hosted(), "openai/m").await, Ok(Some("b1".into())));
    server.on(second_page, ok(json!({"data": []})));
    assert_eq!(find(&server.as_hosted(), "openai/m").await, Ok(None));
}

fn anthropic_job(status: &str, created_at: &str, elsewhere: &Server) -> Value {
    json!({"id": "b1", "processing_status": status, "created_at": created_at, "results_url": elsewhere.url, "request_counts": {"processing": 2, "errored": 1}})
}

fn anthropic_results(first: Digest) -> Canned {
    let overflow = json!({"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long"}});
    lines(&[
        json!({"custom_id": KEYS[2], "result": {"type": "expired"}}),
        json!({"custom_id": KEYS[1], "result": {"type": "errored", "error": overflow}}),
        json!({"custom_id": first, "result": {"type": "succeeded", "message": {"content": [{"text": "A"}]}}}),
    ])
}

#[tokio::test]
async fn anthropic_s_results_are_matched_by_id_and_fetched_from_the_same_host() {
    let (server, elsewhere) = (Server::start().await, Server::start().await);
    let hosted = server.as_hosted();
    let job = |status| ok(anthropic_job(status, "2026-01-01T00:00:05Z", &elsewhere));
    server.on("*", job("in_progress"));
    assert_eq!(submit(&hosted, "anthropic/m").await.unwrap(), "b1");
    let params = json!({"model": "m", "max_tokens": 32_000, "messages": [{"role": "user", "content": "Two\nlines"}]});
    let requests = KEYS.map(|key| json!({"custom_id": key, "params": params}));
    assert_eq!(server.last().json(), json!({"requests": requests}));
    assert_eq!(poll(&hosted, "anthropic/m", "b1").await, None);

    server.on("*", job("ended")).on("/v1/messages/batches/b1/results", anthropic_results(KEYS[0]));
    assert_eq!(poll(&hosted, "anthropic/m", "b1").await, one_of_each());
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn anthropic_s_lost_batch_is_known_by_its_results() {
    let server = Server::start().await;
    let hosted = server.as_hosted();
    let list = |status, created_at| {
        server.on(
            "/v1/messages/batches",
            ok(json!({"data": [anthropic_job(status, created_at, &server)]})),
        );
    };
    list("in_progress", "2025-06-01T00:00:00Z");
    assert_eq!(find(&hosted, "anthropic/m").await, Ok(None));
    list("in_progress", "2026-01-01T00:00:05Z");
    assert!(find(&hosted, "anthropic/m").await.is_err());
    list("ended", "2026-01-01T00:00:05Z");
    for (first, expected) in [(Digest([9; 16]), None), (KEYS[0], Some("b1".to_owned()))] {
        server.on("/v1/messages/batches/b1/results", anthropic_results(first));
        assert_eq!(find(&hosted, "anthropic/m").await, Ok(expected));
    }
}

#[tokio::test]
async fn gemini_s_batch_is_uploaded_found_and_read() {
    let server = Server::start().await;
    let hosted = server.as_hosted();
    let job = |state: &str| json!({"name": "batches/b1", "metadata": {"displayName": TAG, "state": state}, "response": {"responsesFile": "files/out"}});
    server.on(
        "/upload/v1beta/files",
        ok("").header("x-goog-upload-url", format!("{}/up", server.url)),
    );
    server.on("/up", ok(json!({"file": {"name": "files/in"}})));
    server.on("/v1beta/models/m:batchGenerateContent", ok(job("BATCH_STATE_PENDING")));
    assert_eq!(submit(&hosted, "gemini/m").await.unwrap(), "batches/b1");
    let seen = server.seen();
    assert_eq!(
        seen[0].headers["x-goog-upload-header-content-length"],
        seen[1].text.len().to_string()
    );
    let first: Value = serde_json::from_str(seen[1].text.lines().next().unwrap()).unwrap();
    assert_eq!(
        (&first["key"], &first["request"]["contents"][0]["role"]),
        (&json!(KEYS[0]), &json!("user"))
    );
    assert_eq!(seen[2].json()["batch"]["inputConfig"]["fileName"], "files/in");

    server.on("/v1beta/batches", ok(json!({"operations": [job("BATCH_STATE_RUNNING")]})));
    assert_eq!(find(&hosted, "gemini/m").await, Ok(Some("batches/b1".into())));
    server.on("/v1beta/batches/b1", ok(job("BATCH_STATE_RUNNING")));
    assert_eq!(poll(&hosted, "gemini/m", "batches/b1").await, None);
    server.on("/v1beta/batches/b1", ok(job("BATCH_STATE_SUCCEEDED")));
    server.on("/download/v1beta/files/out:download?alt=media", lines(&[
        json!({"key": KEYS[2], "error": {"code": 13, "message": "Internal."}}),
        json!({"key": KEYS[1], "error": {"code": 3, "message": "It exceeds the maximum number of tokens"}}),
        json!({"key": KEYS[0], "response": {"candidates": [{"content": {"parts": [{"text": "A"}]}}]}}),
    ]));
    assert_eq!(poll(&hosted, "gemini/m", "batches/b1").await, one_of_each());
}

#[tokio::test]
async fn an_upload_never_goes_to_another_host() {
    let elsewhere = Server::start().await;
    let server = Server::answering(ok("").header("x-goog-upload-url", &elsewhere.url)).await;
    let error = submit(&server.as_hosted(), "gemini/m").await.unwrap_err();
    assert!(error.message.contains("another host") && elsewhere.seen().is_empty(), "{error}");
}
