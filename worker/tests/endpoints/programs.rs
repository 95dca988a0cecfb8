use std::{sync::Arc, time::Duration};

use evalsweep_core::Digest;
use evalsweep_core::{
    Block, BlockKind, Chat, Entry, FailureKind, Material, Recovery, Request, Role,
};
use evalsweep_providers::Attempt;
use evalsweep_worker::Endpoints;
use serde_json::{Value, json};

use crate::support::*;

fn program() -> Endpoints {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/endpoints/program.sh");
    let env = [("MINE", "kept"), ("EVALSWEEP_TOKEN", "hidden"), ("MY_KEY", KEY)];
    endpoints(&[&format!("mine=exec:sh '{script}' '$MINE; x'")], &env)
}

#[tokio::test]
async fn a_program_gets_the_history_as_sessions_and_documents() {
    let session = Block {
        text: "Day 1\nAnn: Hi\n".into(),
        fields: [("date".to_owned(), "1".to_owned())].into(),
        entries: vec![Entry { start: 6, body: 11 }],
        ..Block::default()
    };
    let document = Block { kind: BlockKind::Document, text: "Memo\n".into(), ..Block::default() };
    let material = Material {
        history: vec![Arc::new(session), Arc::new(document)],
        question: "Who?".into(),
        is_in_prompt: true,
    };
    let request =
        Request::chat(Role::Tested, Chat { material: Some(material), ..asking("Prompt") });
    let reply = program().call(attempt(&model("mine/echo"), &request)).await.result.unwrap();
    let line: Value = serde_json::from_str(&reply.text).unwrap();
    assert!(line["base_url"].as_str().unwrap().starts_with("http://127.0.0.1:"));
    let expected = json!({
        "base_url": line["base_url"], "api_key": line["api_key"],
        "id": 1, "kind": "answer", "model": "echo", "question": "Who?", "sample": 0, "settings": {},
        "messages": [{"role": "user", "content": "Prompt"}],
        "history": [
            {"kind": "session", "fields": {"date": "1"}, "text": "Day 1\nAnn: Hi\n", "hash": Digest::of(b"Day 1\nAnn: Hi\n"), "messages": [{"author": "Ann", "text": "Hi"}]},
            {"kind": "document", "fields": {}, "text": "Memo\n", "hash": Digest::of(b"Memo\n")},
        ],
    });
    assert_eq!(line, expected);
}

#[tokio::test]
async fn a_program_gets_no_shell_and_no_token() {
    assert_eq!(call(&program(), "mine/env").await.unwrap().text, "$MINE; x/kept/");
}

#[tokio::test]
async fn answers_may_come_in_any_order() {
    let program = program();
    let (first, second) =
        futures::join!(call(&program, "mine/held"), call(&program, "mine/release"));
    assert_eq!([first.unwrap().text, second.unwrap().text], ["first", "second"]);
}

#[tokio::test]
async fn a_faulty_program_is_restarted_and_its_output_shown() {
    let (program, request) = (program(), ask("Hi"));
    for (id, seconds, recovery, shown, restarts) in [
        (
            "mine/crash",
            60.0,
            Recovery::Retry(FailureKind::Unavailable),
            "3); its last output: ran out of [key] luck",
            true,
        ),
        (
            "mine/rubbish",
            60.0,
            Recovery::Retry(FailureKind::Unavailable),
            "`Loading index...`",
            true,
        ),
        ("mine/hang", 0.1, Recovery::Retry(FailureKind::TimedOut), "no reply within 0.1 s", true),
        ("mine/decline", 60.0, Recovery::Fail, "no index", false),
    ] {
        let before = call(&program, "mine/pid").await.unwrap().text;
        let (model, timeout) = (model(id), Duration::from_secs_f64(seconds));
        let error = program
            .call(Attempt { timeout, ..attempt(&model, &request) })
            .await
            .result
            .unwrap_err();
        assert!(error.recovery() == recovery && error.message.contains(shown), "{error:?}");
        assert_eq!(call(&program, "mine/pid").await.unwrap().text != before, restarts, "{id}");
    }
}

#[tokio::test]
async fn a_call_that_crashes_the_program_fails_its_neighbours_only_once() {
    let program = program();
    let both = async || futures::join!(call(&program, "mine/crash"), call(&program, "mine/pid"));
    assert!(matches!(both().await, (Err(_), Err(_))));
    assert!(matches!(both().await, (Err(_), Ok(_))));
}
