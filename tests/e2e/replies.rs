//! What becomes of bad replies and dead models.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use evalsweep_testkit::{
    free_address,
    provider::{Answer, Provider},
};
use serde_json::json;

use crate::lab::Lab;

#[test]
fn each_kind_of_bad_reply_has_its_status_and_only_errors_are_tried_again() {
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = Arc::clone(&mended);
    let provider = Provider::scripted(move |call| match call.row.unwrap() {
        0 => Answer::Raw(
            200,
            json!({
                "choices": [{"message": {"content": null}, "finish_reason": "length"}],
                "usage": {"prompt_tokens": 0, "completion_tokens": 500},
            }),
        ),
        1 => Answer::Text("Hard to say.".into()),
        2 => Answer::error(400, "content_filter", "filtered"),
        3 => Answer::error(400, "context_length_exceeded", "maximum context length is 8"),
        4 if call.attempt == 1 => {
            Answer::Raw(200, json!({"error": {"code": 502, "message": "upstream"}}))
        }
        5 if !is_mended.load(Ordering::SeqCst) => Answer::error(500, "server_error", "broken"),
        6 if !is_mended.load(Ordering::SeqCst) => Answer::Never,
        _ => call.usual(),
    });
    let lab = Lab::with_items(7);
    lab.grid("retries = 1\nmax_tokens = 900\ntimeout_seconds = 4\nmodels = [{ id = 'openai/m', price = { input = 0, output = 1000 } }]");
    lab.run(&provider, "").exits(3);
    let rows = lab.rows();
    let seen = |row: usize| {
        let attempts = provider.calls().iter().filter(|call| call.row == Some(row)).count();
        (rows[row]["status"].as_str().unwrap(), rows[row]["score"].as_f64(), attempts)
    };
    let unanswered = ("no_answer", Some(0.0), 1);
    let (too_long, ok, error) = (("too_long", None, 1), ("ok", Some(1.0), 2), ("error", None, 2));
    assert_eq!(
        Vec::from_iter((0..7).map(seen)),
        [unanswered, unanswered, unanswered, too_long, ok, error, error]
    );
    assert_eq!([0, 1, 2].map(|row| &rows[row]["detail"]), ["truncated", "unparsed", "refused"]);
    assert_eq!(rows[0]["cost_usd"], 0.5);
    assert_eq!((&lab.cells()[0]["scored"], &lab.cells()[0]["score"]), (&4.into(), &0.2.into()));

    mended.store(true, Ordering::SeqCst);
    let before = provider.count();
    lab.run(&provider, "").exits(0);
    assert_eq!(provider.count() - before, 2);
}

#[test]
fn the_final_answer_counts_and_not_one_quoted_in_the_reasoning() {
    let provider =
        Provider::scripted(|_| Answer::Text("<think>The example said B.</think>Answer: A".into()));
    let lab = Lab::with_items(1);
    lab.run(&provider, "").exits(0);
    lab.assert_exact(1);
}

#[test]
fn a_refused_key_and_an_empty_account_stop_only_their_models() {
    let provider = Provider::scripted(|call| match call.model.as_str() {
        "locked" => Answer::error(401, "authentication_error", "invalid key"),
        "broke" => Answer::error(429, "insufficient_quota", "no quota left"),
        _ => call.usual(),
    });
    let lab = Lab::with_items(50);
    lab.grid("models = ['anthropic/locked', 'openai/broke', 'openai/m']");
    lab.run(&provider, "").exits(3).says("ANTHROPIC_API_KEY").says("no quota left");
    lab.assert_exact(50);
    assert!(provider.count() <= 50 + 2 * 5, "{}", provider.count());
}

#[test]
fn a_hosted_endpoint_that_never_answers_is_named_and_given_up() {
    let (mut lab, nowhere) = (Lab::with_items(100), free_address());
    lab.environment =
        vec![("OPENAI_API_KEY", "k".into()), ("OPENAI_BASE_URL", format!("http://{nowhere}/v1"))];
    lab.grid("retries = 1");
    lab.start("run grid.toml --out out").exits(3).says(&nowhere.to_string());
    assert!(lab.rows().len() < 30 && lab.rows().iter().all(|row| row["status"] == "error"));
}

#[test]
fn too_long_stands_until_the_window_grows() {
    let provider = Provider::scripted(|call| match call.attempt {
        1 => Answer::error(
            400,
            "BadRequestError",
            "This model's maximum context length is 100 tokens.",
        ),
        _ => call.usual(),
    });
    let lab = Lab::with_items(2);
    lab.grid("models = ['vllm/m']");
    for (window, calls, status) in [(100, 2, "too_long"), (100, 2, "too_long"), (8000, 4, "ok")] {
        provider.serve("m", window);
        lab.start(&format!("run grid.toml --out out --endpoint vllm={}", provider.url())).exits(0);
        assert_eq!((provider.count(), lab.rows()[1]["status"].as_str()), (calls, Some(status)));
    }
}

#[test]
fn only_replies_that_were_cut_off_are_asked_again_under_the_larger_cap() {
    let cap = |call: &evalsweep_testkit::provider::Call| {
        call.body["max_tokens"].as_u64().or(call.body["max_completion_tokens"].as_u64()).unwrap()
    };
    let script = move |call: &evalsweep_testkit::provider::Call| match call.row {
        Some(0 | 1) if cap(call) <= 1024 => {
            let choice = json!({"message": {"content": "Hmm, the answer is C. But"}, "finish_reason": "length"});
            Answer::Raw(200, json!({"choices": [choice], "usage": {"prompt_tokens": 1000}}))
        }
        _ => call.usual(),
    };
    let (lab, hosted) = (Lab::with_items(6), Provider::scripted(script));
    lab.run(&hosted, "--max-tokens 64").exits(0).says("retry_truncated");
    lab.run(&hosted, "--max-tokens 64 --retry-truncated 4000").exits(0);
    lab.assert_exact(6);
    assert_eq!(
        Vec::from_iter(hosted.calls().iter().map(cap)),
        [64, 64, 64, 64, 64, 64, 4000, 4000]
    );
    assert_eq!(lab.rows().iter().filter(|row| row["tags"]["retried"] == "truncated").count(), 2);

    let own = Provider::scripted(script);
    own.serve("m", 6000);
    lab.start(&format!("run grid.toml --out out --models vllm/m --endpoint vllm={}", own.url()))
        .exits(0);
    lab.assert_exact(6);
    assert_eq!(own.calls().iter().filter(|call| cap(call) == 5000).count(), 2);
}
