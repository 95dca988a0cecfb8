use std::{fs, path::Path};

use evalsweep_core::{Calls, Failure, Reply, Request, Status};
use evalsweep_generators::JobRunner;
use futures::executor::block_on;
use serde_json::json;

use crate::support::*;

#[test]
fn the_examples_load() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/generate");
    for (kind, file, jobs) in [("horizon", "tutoring.toml", 3), ("probe", "probe-hard.toml", 11)] {
        assert_eq!(load(kind, Some(&examples.join(file)), json!({}), 0).unwrap().jobs.len(), jobs);
    }
}

#[test]
fn the_originals_names_are_understood_and_flags_win() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("config.yaml");
    fs::write(
        &file,
        "user_count: 4\nstable_agentB: true\nconversation_config:\n  max_conversation_turns: 7\n",
    )
    .unwrap();
    let from_file = load("horizon", Some(&file), json!({"users": 2}), 0).unwrap();
    let from_flags =
        generation("horizon", json!({"users": 2, "stable_assistant": true, "max_exchanges": 7}));
    assert_eq!(from_file.jobs, from_flags.jobs);
}

#[test]
fn bad_settings_are_refused_by_name() {
    for (kind, flags, cause) in [
        ("horizon", json!({"userz": 2}), "did you mean `users`"),
        ("horizon", json!({"days": 20}), "`days`: must exceed `recall_min_days`"),
        ("horizon", json!({"max_exchanges": 3}), "`max_exchanges`: must be from 6 to 99"),
        ("horizon", json!({"category_weights": {"a": 0}}), "`category_weights`"),
        ("horizon", json!({"paired_expression_types": ["natural"]}), "must not repeat"),
        ("probe", json!({"count": 0}), "`count`"),
        ("probe", json!({"start_date": "May"}), "`start_date`"),
        ("next-message", json!({}), "pass --input"),
    ] {
        let message = refusal(kind, flags);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_estimate_counts_the_calls_that_are_then_made() {
    let (generation, model) = (generation("probe", json!({"count": 2})), Model::sloppy(0));
    Made::by(&model, &generation);
    let writer = &generation.estimate().roles[0];
    assert_eq!(writer.calls, model.keys().len() as u64);
    assert!(writer.cost_usd.unwrap() > 0.0);
}

#[test]
fn a_failed_call_ends_its_job_in_error_even_beside_unusable_replies() {
    struct Failing(Model);
    #[async_trait::async_trait]
    impl Calls for Failing {
        async fn call(&self, request: Request) -> Result<Reply, Failure> {
            match step(&request) == "actions" && self.0.prompts("actions").len() >= 4 {
                true => Err(Failure::too_long("over the window")),
                false => self.0.call(request).await,
            }
        }
    }
    let generation = generation("probe", json!({"count": 1}));
    let useless = || Model::scripted(|request| (step(request) == "actions").then(String::new));
    let run = |model: &dyn Calls| {
        block_on(
            JobRunner::of(&generation.task).unwrap().unwrap().run_job(&generation.jobs[0], model),
        )
    };
    assert_eq!(run(&useless()).status, Status::Ok);
    let verdict = run(&Failing(useless()));
    assert_eq!((verdict.status, &*verdict.detail), (Status::Error, "over the window"));
}
