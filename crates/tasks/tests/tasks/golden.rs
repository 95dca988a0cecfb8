//! Built-in prompts and call keys are a stored format: a change makes users buy calls again.

use std::{env, fs};

use evalsweep_core::{Digest, Role};
use serde_json::json;

use crate::support::*;

#[test]
fn built_in_prompts_and_their_keys_never_change() {
    let horizon = || Lab::open(example("data/horizon.jsonl"));
    let chat = || Lab::open(example("data/next-message.json"));
    let prediction =
        r#"{"bottleneck": "A form is late.", "action": {"function_name": "escalate"}}"#;
    let steps = ["Analyze[doc_1]", "Noted.", "No.", "No.", "A", "0", "Look again.", "Answer[B]"];
    let verdict = r#"{"judgment": "INCORRECT"}"#;
    let cases: [(Lab, &str, &[&str]); 10] = [
        (chat(), "none", &["A"]),
        (chat(), "raw:2", &["A"]),
        (chat().with(Role::Summarizer), "summary:2", &["A summary.", "A"]),
        (horizon(), "raw", &["A"]),
        (horizon(), "retrieve:1", &["A"]),
        (horizon(), "react", &["Action: semantic_search\nAction Input: knee", "A"]),
        (horizon(), "reflexion", &steps),
        (horizon(), "rewoo", &["#E1 = semantic_search[knee]", "A"]),
        (
            Lab::open(example("data/probe")).with(Role::Judge),
            "raw",
            &[prediction, verdict, verdict],
        ),
        (Lab::rows(&[json!({"question": "Why?", "answer": "Rain"})]), "raw", &["Rain"]),
    ];
    let mut seen = String::new();
    for (lab, mode, replies) in cases {
        let script = Script::in_turn(replies);
        lab.run(0, mode, &script);
        for (turn, request) in script.bought().iter().enumerate() {
            let (title, key) = (lab.task.info().title, request.key(Digest::default()));
            seen += &format!("==== {title}, {mode}, {}: {key}\n", request.role);
            // An agent's later turns repeat its first, so their keys are enough.
            if turn == 0 || !request.live {
                seen += &format!("{}\n\n", text_of(request));
            }
        }
    }
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(data("prompts.txt"), &seen).unwrap();
    }
    assert_eq!(seen, fs::read_to_string(data("prompts.txt")).unwrap());
}
