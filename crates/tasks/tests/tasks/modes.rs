use std::sync::Arc;

use evalsweep_core::{DatasetSource, Failure, Payload, Reply, Role, Status, Vector};
use evalsweep_tasks::{check_mode, open};

use crate::support::*;

/// Two cuts of one history of 40 sessions, each about 500 bytes.
fn two_cuts() -> Lab {
    let sessions: Vec<String> =
        (0..40).map(|n| format!("topic{n}x {}", "filler ".repeat(65))).collect();
    Lab::rows(&[
        horizon_row(&sessions[..36], "topic7x or topic30x?"),
        horizon_row(&sessions, "topic38x?"),
    ])
}

#[test]
fn a_raw_prompt_shares_the_items_text_and_says_where_it_can_be_cached() {
    let (lab, script) = (Lab::open(data("horizon")), Script::saying("A"));
    lab.run(0, "raw", &script);
    let request = &script.bought()[0];
    let parts = &request.messages()[0].parts;
    let marks: Vec<_> = parts.iter().map(|part| part.blocks).collect();
    assert_eq!(marks, [None, Some(1), Some(2), Some(3), None]);
    assert!(Arc::ptr_eq(&parts[1].text, &lab.items[0].history[0].text));
    assert_eq!(request.material().unwrap().history, lab.items[0].history);
}

#[test]
fn none_and_a_count_leave_out_the_rest() {
    let lab = Lab::open(data("horizon"));
    let (none, two) = (lab.prompt(0, "none"), lab.prompt(0, "raw:2"));
    assert_says(&none, &["water the seedlings"]);
    assert!(!none.contains("peaches") && !none.contains("History"));
    assert_says(
        &two,
        &["between shifts.\nUser: Could I put tinned peaches in it?\nAssistant: No."],
    );
    assert!(!two.contains("spinach"));
}

#[test]
fn a_short_history_is_summarised_in_one_call_for_all_seeds_without_the_options() {
    let mut lab = Lab::open(data("horizon")).with(Role::Summarizer);
    let script = Script::saying("She is busy.");
    for seed in [0, 1] {
        lab.seed = seed;
        lab.run(0, "summary", &script);
    }
    let (summaries, asked) = (script.prompts(Role::Summarizer), script.prompts(Role::Tested));
    assert_eq!((summaries.len(), asked.len()), (1, 2));
    assert!(summaries[0].contains("lentil") && !summaries[0].contains("Carrots"));
    assert!(asked[0].contains("She is busy.") && !asked[0].contains("lentil"));
}

#[test]
fn a_long_history_is_summarised_in_parts_that_items_share() {
    for window in [None, Some(2000)] {
        let mut lab = two_cuts().with(Role::Summarizer);
        lab.grid.helpers.get_mut(&Role::Summarizer).unwrap().window = window;
        let script = Script::new(|request, turn| match request.bytes() {
            6000.. => Err(Failure::too_long("too long")),
            _ if request.role == Role::Tested => say("B"),
            _ => say(format!("summary {turn}")),
        });
        for row in [0, 1] {
            assert_eq!(lab.run(row, "summary", &script).score, Some(1.0));
        }
        let read = script.prompts(Role::Summarizer).concat();
        assert!((0..40).all(|n| read.contains(&format!("topic{n}x"))));
        assert!((0..30).all(|n| read.matches(&format!("topic{n}x")).count() == 1), "{window:?}");
    }
}

#[test]
fn a_summarizer_that_says_nothing_is_an_error_and_is_asked_anew_on_resume() {
    let mut lab = Lab::open(data("horizon")).with(Role::Summarizer);
    let script = Script::in_turn(&["", "", "", "She is busy.", "D"]);
    let verdict = lab.run(0, "summary", &script);
    assert_eq!((verdict.status, verdict.next_attempt), (Status::Error, 3));
    lab.first_attempt = verdict.next_attempt;
    assert_eq!(lab.run(0, "summary", &script).score, Some(1.0));
}

#[test]
fn retrieval_gives_the_best_passages_of_the_items_own_cut_in_order() {
    let prompt = two_cuts().prompt(0, "retrieve:2");
    assert_eq!(prompt.matches("filler\n").count() + prompt.matches("filler \n").count(), 2);
    assert!(prompt.find("topic7x filler").unwrap() < prompt.find("topic30x filler").unwrap());
    assert!(!two_cuts().prompt(0, "retrieve:99").contains("topic38x"));
}

#[test]
fn an_embedder_ranks_by_meaning_and_embeds_each_passage_once() {
    let lab = two_cuts().with(Role::Embedder);
    let script = Script::new(|request, _| {
        let Payload::Embedding(texts) = &request.payload else { return say("A") };
        let vector = |text: &String| {
            Vector(vec![1.0, f32::from(text.contains('?') || text.contains("topic3x"))])
        };
        Ok(Reply { vectors: texts.iter().map(vector).collect(), ..Reply::default() })
    });
    for row in [0, 1] {
        lab.run(row, "retrieve:1", &script);
    }
    assert_eq!(script.prompts(Role::Embedder).len(), 40 + 2);
    assert_says(&script.prompts(Role::Tested)[1], &["topic3x filler"]);
}

#[test]
fn the_survey_names_helpers_and_what_cannot_be_served() {
    let horizon = Lab::open(data("horizon"));
    assert_says(&horizon.survey(&["summary"]).unwrap_err(), &["`summary`", "summarizer"]);
    let findings =
        horizon.with(Role::Summarizer).with(Role::Judge).survey(&["raw:500", "summary"]).unwrap();
    assert_eq!(
        Vec::from_iter(findings.fits.iter().map(|fit| fit.helpers.clone())),
        [vec![], vec![Role::Summarizer]]
    );
    assert_says(&findings.warnings[0], &["`raw:500` exceeds every history"]);

    let chat = Lab::open(example("data/next-message.json"));
    assert_eq!(chat.survey(&["summary"]).unwrap().fits[0].helpers, []);
    assert!(chat.survey(&["summary:5"]).is_err());

    let bare = Lab::rows(&[horizon_row(&[], "hello")]);
    assert_says(&bare.survey(&["react"]).unwrap_err(), &["no item has a history"]);
    assert_says(&bare.survey(&["none", "raw"]).unwrap().warnings[0], &["no history"]);
}

#[test]
fn a_mistyped_mode_is_explained() {
    for (mode, words) in
        [("sumary", "`summary`"), ("retrieve", "needs a number"), ("none:3", "no number")]
    {
        assert_says(&check_mode(&mode.parse().unwrap()).unwrap_err().to_string(), &[words]);
    }
}

#[test]
fn a_datasets_prompt_replaces_the_built_in_one() {
    let folder = Folder::new();
    let with = |template: &str| {
        let prompt = Some(folder.write("prompt.txt", template));
        open(&DatasetSource { prompt, ..source(data("horizon")) }).map(Lab::of)
    };
    let lab = with("Read:\n{{ history }}{{ question }}\n{{ options }}\nWhich?").unwrap();
    let prompt = lab.prompt(0, "raw");
    assert!(prompt.starts_with("Read:\nDate: 2025-10-02") && prompt.ends_with("town...\nWhich?"));
    assert!(lab.task.info().shares_prefix);
    assert!(!with("{{ question }}{{ history }}").unwrap().task.info().shares_prefix);
    assert_says(
        &with("{{ question }}{{ options }}").unwrap().survey(&["raw"]).unwrap_err(),
        &["{{ history }}"],
    );
    assert_says(&with("{{ qestion }}").err().unwrap().to_string(), &["prompt.txt", "`question`"]);
}
