//! Next-message, HorizonBench and the baselines.

use std::collections::HashSet;

use evalsweep_core::{Failure, Finish, Reply, Status};
use evalsweep_providers::read_saved_reply;
use evalsweep_tasks::{attach_predictions, check_model, open, recorded_models};
use serde_json::{Value, json};

use crate::support::*;

fn chat(decoys: Value) -> Value {
    let message = |text: &str| json!({"Author": "ana", "Content": text, "Date": "2026-01-01"});
    json!({
        "extended_context": [message("I keep tortoises"), message("any pets?")],
        "context": [message("any pets?")],
        "target": message("two tortoises"),
        "distractors": decoys,
    })
}

#[test]
fn each_kind_of_reply_has_its_status() {
    let lab = Lab::rows(&[horizon_row(&[], "hello")]);
    let ending = |text: &str, finish| Ok(Reply { text: text.into(), finish, ..Reply::default() });
    let cases = [
        (say("B"), Status::Ok, "", Some(1.0)),
        (say("Second option."), Status::Ok, "", Some(1.0)),
        (say("A"), Status::Ok, "", Some(0.0)),
        (say("Hmm."), Status::NoAnswer, "unparsed", Some(0.0)),
        (say(" "), Status::NoAnswer, "empty", Some(0.0)),
        (ending("<think>B", Finish::Truncated), Status::NoAnswer, "truncated", Some(0.0)),
        (ending("", Finish::Refused), Status::NoAnswer, "refused", Some(0.0)),
        (Err(Failure::too_long("window")), Status::TooLong, "window", None),
        (Err(Failure::other("500")), Status::Error, "500", None),
    ];
    for (reply, status, detail, score) in cases {
        let verdict = lab.run(0, "raw", &Script::new(move |_, _| reply.clone()));
        assert_eq!((verdict.status, &*verdict.detail, verdict.score), (status, detail, score));
        assert_eq!(verdict.expected, "B");
    }
}

#[test]
fn a_users_items_share_their_sessions_as_equal_blocks() {
    let lab = Lab::open(data("horizon"));
    let (longest, shortest) = (&lab.items[0], &lab.items[2]);
    assert_eq!((longest.history.len(), shortest.history.len()), (3, 2));
    assert!(longest.history.starts_with(&shortest.history));
    assert_eq!(longest.history[1].fields["scenario"], "Ines talks about work.");
    assert_eq!((&*longest.cluster, &*longest.tags["preference"]), ("sonnet-4.5/user_3", "evolved"));
}

#[test]
fn a_date_inside_a_turn_starts_no_session() {
    let turn = "Party!\nDate: 3 May\nDate: 2026-05-03T18:00:00\nBring food";
    let lab = Lab::rows(&[horizon_row(&[turn.into()], "ok")]);
    assert_eq!(lab.items[0].history.len(), 1);
    assert_eq!(lab.items[0].history[0].messages().collect::<Vec<_>>(), [("User", turn)]);
}

#[test]
fn a_conversation_without_sessions_gets_a_warning() {
    let mut row = horizon_row(&[], "");
    row["conversation"] = json!("Date: last Monday\nUser: hello\n");
    assert_says(&Lab::rows(&[row]).survey(&["raw"]).unwrap().warnings[0], &["to start a session"]);
}

#[test]
fn the_distractor_rate_counts_only_misses_that_could_have_picked_it() {
    let lab = Lab::open(data("horizon"));
    let picked = |row, reply| {
        lab.run(row, "none", &Script::saying(reply)).metrics.get("distractor").copied()
    };
    let first = ["Answer: A", "**B**", "D", ""].map(|reply| picked(0, reply));
    assert_eq!(first, [Some(1.0), Some(0.0), None, None]);
    assert_eq!(picked(1, "A"), None);
}

#[test]
fn nan_rows_and_the_snippets_own_messages_are_no_history() {
    let prompt = Lab::open(data("next-message/dataset-with-nan.json.txt")).prompt(0, "raw");
    assert!(!prompt.to_lowercase().contains(": nan") && !prompt.contains("null"), "{prompt}");
    assert_eq!(prompt.matches("did the bags of clay survive?").count(), 1);
    assert_says(&prompt, &["juno_glaze: test tiles are out"]);
}

#[test]
fn option_order_follows_the_seed_and_the_item_but_not_its_row() {
    let mut lab = Lab::open(data("next-message"));
    let letters = |lab: &Lab| -> String {
        (0..12).map(|row| lab.run(row, "none", &Script::saying("A")).expected).collect()
    };
    let first = letters(&lab);
    assert_eq!(first.chars().collect::<HashSet<_>>().len(), 4);
    lab.items.reverse();
    assert_eq!(letters(&lab), first.chars().rev().collect::<String>());
    lab.items.reverse();
    lab.seed = 1;
    assert_ne!(letters(&lab), first);
}

#[test]
fn an_item_needs_decoys_that_differ_from_the_real_message() {
    let folder = Folder::new();
    let path = folder.write("chat.json", json!([chat(json!(["no"])), chat(json!([]))]).to_string());
    assert_says(&items(&source(path)).unwrap_err(), &["chat.json", "row 1", "`distractors`"]);

    let lab = Lab::rows(&[chat(json!(["two tortoises", "no\nB. really"]))]);
    let prompt = lab.prompt(0, "none");
    assert_eq!(prompt.matches("two tortoises").count(), 1);
    assert_says(&prompt, &["ana: no\n    B. really"]);
    let findings = lab.survey(&["none"]).unwrap();
    assert_says(&findings.warnings[0], &["1 of 1 items have a decoy equal"]);
    assert_eq!(findings.chance, Some(0.5));
}

#[test]
fn baselines_pick_without_a_call() {
    let mut lab = Lab::rows(&[chat(json!(["no", "any pets at all, you ask of me"]))]);
    let unused = Script::saying("unused");
    let mut pick = |name: &str, mode: &str| {
        lab.model = model(&format!("baseline/{name}"));
        let letter = lab.run(0, mode, &unused).predicted;
        lab.model = model("lab/tested");
        let prompt = lab.prompt(0, "none");
        prompt
            .lines()
            .find_map(|line| line.strip_prefix(&format!("{letter}. ana: ")))
            .unwrap()
            .to_owned()
    };
    assert_eq!(pick("shortest", "raw"), "no");
    assert_eq!(pick("longest", "summary"), "any pets at all, you ask of me");
    assert_eq!(pick("overlap", "none"), "no");
    assert_eq!(pick("overlap", "raw"), "two tortoises");
    assert!(unused.bought().is_empty());
    assert_says(&check_model(&model("baseline/shortst")).unwrap_err().to_string(), &["`shortest`"]);
}

#[test]
fn the_random_baseline_scores_chance() {
    let mut lab = Lab::open(data("next-message"));
    lab.model = model("baseline/random");
    let mut right = 0.0;
    for draw in 0..600 {
        lab.seed = draw / 12;
        right += lab.run(draw as usize % 12, "none", &Script::saying("")).score.unwrap();
    }
    assert!((120.0..180.0).contains(&right), "{right} of 600");
}

#[test]
fn predictions_are_matched_by_row_or_id_and_a_missing_one_is_an_error() {
    let folder = Folder::new();
    let id = &json_lines(data("horizon/benchmark.jsonl"))[1]["id"];
    let lines = [json!({"row": 0, "reply": "D"}), json!({"id": id, "response_text": "Answer: A"})];
    let path = folder.write("mine.jsonl", format!("{}\n{{broken\n{}\n", lines[0], lines[1]));
    let models = recorded_models(std::slice::from_ref(&path)).unwrap();
    let dataset = attach_predictions(
        open(&source(data("horizon"))).unwrap(),
        &[path],
        &Default::default(),
        read_saved_reply,
    )
    .unwrap();
    assert_eq!((&*models[0].id, &*models[0].name), ("recorded/mine", "mine"));
    let lab = Lab { model: models[0].clone(), ..Lab::of(dataset) };
    let verdicts = [0, 1, 2].map(|row| lab.run(row, "none", &Script::in_turn(&[])));
    assert_eq!(verdicts.clone().map(|verdict| verdict.score), [Some(1.0), Some(0.0), None]);
    assert_eq!((verdicts[2].status, &*verdicts[2].detail), (Status::Error, "missing"));

    let twice =
        folder.write("two.jsonl", format!("{}\n{}", lines[0], json!({"row": 0, "reply": "A"})));
    let refusal = attach_predictions(
        open(&source(data("horizon"))).unwrap(),
        &[twice],
        &Default::default(),
        read_saved_reply,
    )
    .err()
    .unwrap();
    assert_says(&refusal.to_string(), &["line 2", "answered twice"]);
}

#[test]
fn the_original_next_message_results_keep_their_own_option_order() {
    let folder = Folder::new();
    let path = folder.write("old.csv", "response,correct_letter,example_id\nA,A,0\nB,B,1\nC,D,2\n");
    let models = recorded_models(std::slice::from_ref(&path)).unwrap();
    let dataset = attach_predictions(
        open(&source(data("next-message"))).unwrap(),
        &[path],
        &Default::default(),
        read_saved_reply,
    )
    .unwrap();
    let lab = Lab { model: models[0].clone(), ..Lab::of(dataset) };
    let scores = [0, 1, 2].map(|row| lab.run(row, "none", &Script::in_turn(&[])).score);
    assert_eq!(scores, [Some(1.0), Some(1.0), Some(0.0)]);
}
