use std::collections::{BTreeMap, BTreeSet};

use evalsweep_generators::StandIn;
use serde_json::{Value, json};

use crate::support::*;

fn samples(made: &Made) -> Vec<(Value, Value)> {
    let files = made.files();
    let named = |folder| files.keys().filter(move |name| name.starts_with(folder));
    assert_eq!(named("inputs").count(), named("outputs").count());
    named("inputs")
        .map(|name| (made.json(name), made.json(&name.replace("input", "output"))))
        .collect()
}

fn set(values: &Value) -> BTreeSet<&str> {
    list(values).iter().map(text).collect()
}

fn check_items(input: &Value, output: &Value) {
    let (evidence, distractors) =
        (set(&output["true_positive_ids"]), set(&output["distractor_ids"]));
    let items = list(&input["data_points"]);
    assert_eq!(
        BTreeSet::from_iter(items.iter().map(|it| text(&it["id"]))),
        &evidence | &distractors
    );
    assert_eq!(items.len(), evidence.len() + distractors.len());
    for item in items {
        let (prefix, fields) = match text(&item["type"]) {
            "email" => ("email_", "body cc sender subject timestamp to"),
            "event" => ("calendar_", "attendees description end_time location start_time title"),
            _ => ("document_", "content mime title"),
        };
        assert_eq!(text(&item["id"]).strip_prefix(prefix).unwrap().len(), 8);
        assert!(item["payload"].as_object().unwrap().keys().eq(fields.split(' ')));
    }
    assert!(!input.to_string().contains(text(&output["bottleneck"]["description"])));
}

fn check_labels(input: &Value, output: &Value) {
    let mut world = output["world_model"].clone();
    let mut solvers = Vec::new();
    for action in world["available_actions"].as_array_mut().unwrap() {
        let solves = action.as_object_mut().unwrap().remove("solves_bottleneck").unwrap();
        solvers.extend((solves == output["metadata"]["bottleneck_index"]).then(|| action.clone()));
    }
    assert_eq!(world, input["world_model"]);
    let actions = list(&world["available_actions"]);
    assert_eq!(BTreeSet::from_iter(actions.iter().map(|it| text(&it["id"]))).len(), actions.len());

    let [search, identify, act] = list(&output["checklist"]["required_steps"]) else {
        panic!("three steps")
    };
    assert_eq!(search["success_criteria"]["required_items"], output["true_positive_ids"]);
    assert_eq!(search["evidence_required"], output["true_positive_ids"]);
    assert_eq!(identify["success_criteria"]["target_problem"], output["bottleneck"]["description"]);
    let [solver] = &solvers[..] else { panic!("one solver") };
    assert_eq!(act["success_criteria"]["correct_action"], solver["id"]);
    let parameters = act["success_criteria"]["correct_parameters"].as_object().unwrap();
    assert!(parameters.keys().eq(set(&solver["params_schema"]["required"])));
}

#[test]
fn the_invariants_hold_for_any_seed_even_when_many_replies_are_bad() {
    let levels =
        [("easy", 5, 1..=2, 3..=5), ("medium", 12, 2..=3, 8..=12), ("hard", 25, 3..=6, 15..=20)];
    let mut checked = 0;
    for (seed, distractors) in [0, 1, 2, 13, 7, 4].into_iter().enumerate() {
        let (difficulty, actions, evidence, relationships) = &levels[seed % 3];
        let flags =
            json!({"seed": seed, "count": 2, "difficulty": difficulty, "distractors": distractors});
        let made =
            Made::by(&Model::sloppy(if seed < 3 { 0 } else { 45 }), &generation("probe", flags));
        let mut pools = BTreeMap::new();
        for (input, output) in samples(&made) {
            check_items(&input, &output);
            check_labels(&input, &output);
            assert_eq!(list(&input["world_model"]["available_actions"]).len(), *actions);
            assert!(relationships.contains(&list(&input["world_model"]["relationships"]).len()));
            assert!(evidence.contains(&list(&output["true_positive_ids"]).len()));
            let pool = json!(set(&output["distractor_ids"]));
            assert_eq!(list(&pool).len(), distractors);
            assert_eq!(
                *pools
                    .entry(output["metadata"]["persona_index"].to_string())
                    .or_insert(pool.clone()),
                pool
            );
            checked += 1;
        }
    }
    assert!(checked > 20, "{checked}");
}

#[test]
fn place_age_and_length_give_no_label_away() {
    let flags = json!({"count": 80, "difficulty": "easy", "distractors": 4});
    let report = Made::by(&StandIn, &generation("probe", flags)).report;
    assert_eq!(report.baselines.len(), 10);
    for (rule, score, chance) in report.baselines {
        assert!((score - chance).abs() < 0.13, "{rule}: {score} against {chance}");
    }
}

#[test]
fn scheduling_changes_nothing() {
    assert_independent_of_scheduling(&generation("probe", json!({"count": 3, "distractors": 5})));
}

#[test]
fn evidence_that_fails_its_review_is_written_again_and_then_dropped() {
    let objection = r#"{"findings": "The date is missing.", "sound": false}"#;
    let strict = Model::scripted(|request| (step(request) == "review").then(|| objection.into()));
    let report =
        Made::by(&strict, &generation("probe", json!({"count": 1, "difficulty": "easy"}))).report;
    assert!(
        report.is_empty
            && report.drops["samples dropped: the review found the evidence lacking"] > 0
    );
    assert!(
        strict.prompts("document").iter().any(|prompt| prompt.contains("The date is missing."))
    );
}

#[test]
fn personas_can_come_from_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let people = dir.path().join("people.csv");
    std::fs::write(
        &people,
        "\u{feff}Name;Occupation;Location;About\r\n../Tomé R;Clerk;Lagos;Files.\r\n",
    )
    .unwrap();
    let flags = json!({"count": 1, "difficulty": "easy", "distractors": 0, "people": people});
    let input = Made::by(&StandIn, &generation("probe", flags))
        .json("inputs/bottleneck_001_01_tomé_r_input.json");
    assert_eq!(input["world_model"]["persona_occupation"], "Clerk");
    assert!(
        refusal("probe", json!({"count": 2, "people": people}))
            .contains("1 people, and 2 are needed")
    );
}
