use std::fs;

use evalsweep_core::{Failure, Role, Status, Verdict};
use evalsweep_providers::read_saved_reply;
use evalsweep_tasks::{attach_predictions, open, recorded_models};
use serde_json::{Value, json};

use crate::support::*;

const FIRST: &str = "bottleneck_001_01_ilse_brandvold__mba";

fn json_file(name: &str) -> Value {
    serde_json::from_slice(&fs::read(data(name)).unwrap()).unwrap()
}

fn right_answer() -> String {
    json_file(&format!("probe/predictions/baseline_agent_right/{FIRST}_results.json")).to_string()
}

fn score_recorded(model: &str, id: &str, judge: Option<&Script>) -> Verdict {
    let paths = [data("probe/predictions").join(model)];
    let mut models = recorded_models(&paths).unwrap();
    let dataset = attach_predictions(
        open(&source(data("probe"))).unwrap(),
        &paths,
        &Default::default(),
        read_saved_reply,
    )
    .unwrap();
    let lab = Lab { model: models.remove(0), ..Lab::of(dataset) };
    let row = lab.items.iter().position(|item| item.id == id).unwrap();
    match judge {
        Some(judge) => lab.with(Role::Judge).run(row, "none", judge),
        None => lab.run(row, "none", &Script::in_turn(&[])),
    }
}

fn scripted_judge(model: &str, id: &str) -> Script {
    let file = json_file("probe/judge_replies.json");
    let (names, replies) = (file["script"][model][id].clone(), file["replies"].clone());
    Script::new(move |request, _| {
        let stage =
            if text_of(request).contains("who_blocked") { "identification" } else { "parameters" };
        let reply = replies[names[stage].as_str().unwrap()].as_str();
        reply.map_or(Err(Failure::other("timed out")), say)
    })
}

#[test]
fn scores_are_those_of_the_published_scorer() {
    let mut compared = 0;
    for case in json_lines(data("probe/scores.jsonl")) {
        let (model, id) = (case["model"].as_str().unwrap(), case["id"].as_str().unwrap());
        for (key, judge) in [("exact", None), ("judged", Some(scripted_judge(model, id)))] {
            let Some(wanted) = case[key].as_object() else { continue };
            let verdict = score_recorded(model, id, judge.as_ref());
            let stages = ["search", "identification", "action"].map(|name| verdict.metrics[name]);
            let names = ["retrieval", "identification", "task_selection", "overall"];
            for (name, value) in names.iter().zip(stages.into_iter().chain(verdict.score)) {
                assert!(
                    (value - wanted[*name].as_f64().unwrap()).abs() < 1e-6,
                    "{key} {name} {value}: {case}"
                );
            }
            compared += 1;
        }
    }
    assert!(compared > 45, "{compared}");
}

#[test]
fn a_bad_prediction_gets_a_row_that_says_why() {
    let fourth = "bottleneck_001_04_ilse_brandvold__mba";
    let cases = [
        ("rewoo_agent_broken", FIRST, Status::Error, "the call failed: Connection error."),
        ("batch_gemini_model-c", fourth, Status::Error, "missing"),
        ("batch_gemini_model-c", FIRST, Status::Ok, ""),
        ("batch_openai_model-a", fourth, Status::NoAnswer, "truncated"),
        (
            "batch_openai_model-a",
            "bottleneck_002_01_tomé_akinwale_roux",
            Status::Error,
            "the call failed: Too busy.",
        ),
    ];
    for (model, id, status, detail) in cases {
        let verdict = score_recorded(model, id, None);
        assert_eq!((verdict.status, &*verdict.detail), (status, detail));
    }
}

#[test]
fn a_failed_judge_is_an_error_and_resuming_buys_only_the_missing_verdict() {
    let replies = json_file("probe/judge_replies.json")["replies"].clone();
    let [problem, parameters] =
        ["id_no_deadline", "par_half"].map(|name| replies[name].as_str().unwrap());
    let script =
        Script::in_turn(&[&right_answer(), problem, "Fine.", "Fine.", "Fine.", parameters]);
    let mut lab = Lab::open(data("probe")).with(Role::Judge);
    let failed = lab.run(0, "raw", &script);
    assert_eq!((failed.status, failed.score, failed.reply), (Status::Error, None, right_answer()));
    lab.first_attempt = failed.next_attempt;
    let verdict = lab.run(0, "raw", &script);
    assert_eq!((verdict.metrics["identification"], verdict.metrics["action"]), (0.5, 0.5));
    let failures =
        verdict.metrics.iter().filter(|(name, value)| name.starts_with("failure") && **value > 0.0);
    let failures: Vec<_> = failures.map(|(name, _)| name).collect();
    assert_eq!(failures, ["failure.deadline", "failure.missing_parameters"]);
    assert_eq!(verdict.tags["judge"], "lab/judge");
}

#[test]
fn the_files_leaks_do_not_change_the_prompt() {
    let mut input = json_file(&format!("probe/inputs/{FIRST}_input.json"));
    input["world_model"]["available_actions"][0]["solves_bottleneck"] = json!(1);
    let mut points = input.as_object_mut().unwrap().remove("data_points").unwrap();
    let points = points.as_array_mut().unwrap();
    points[0]["metadata"] = json!({"is_evidence": true});
    points[0]["payload"]["bottleneck_evidence"] = json!(true);
    (input["true_positives"], input["distractors"]) = (json!(points[5..]), json!(points[..5]));
    let folder = Folder::new();
    folder.write(&format!("inputs/{FIRST}_input.json"), input.to_string());
    let output = format!("outputs/{FIRST}_output.json");
    folder.write(&output, json_file(&format!("probe/{output}")).to_string());

    let mut lab = Lab::open(data("probe"));
    let prompt = lab.prompt(0, "raw");
    assert_eq!(Lab::open(folder.path()).prompt(0, "raw"), prompt);
    for leak in ["email_9755d4c1", "calendar_", "2025-05-06", "solves_bottleneck", "unsigned"] {
        assert!(!prompt.contains(leak), "{leak}");
    }
    lab.seed = 1;
    assert_ne!(lab.prompt(0, "raw"), prompt);
}

#[test]
fn evidence_is_cited_by_its_alias() {
    let lab = Lab::open(data("probe"));
    let evidence = lab.items[0].history.iter().filter(|block| block.text.contains("PO-7731"));
    let cited: Vec<_> = evidence.map(|block| &block.fields["id"]).collect();
    let verdict =
        lab.run(0, "raw", &Script::saying(&json!({"retrieved_documents": cited}).to_string()));
    assert_eq!((verdict.metrics["precision"], verdict.metrics["search"]), (1.0, 0.8));
}
