use std::sync::atomic::{AtomicBool, Ordering};

use evalsweep_core::{Failure, Role, Status, Verdict};

use crate::support::*;

fn actions(verdict: &Verdict) -> Vec<&str> {
    verdict.trace.iter().map(|step| &*step.action).collect()
}

#[test]
fn react_searches_queries_and_answers() {
    let script = Script::in_turn(&[
        "Thought: work?\nAction: semantic_search\nAction Input: {\"query\": \"clinic\"}\nObservation: made up",
        "**Action:** sql_reader\n**Action Input:** SELECT id FROM documents WHERE payload LIKE '%lentil%'",
        "Action: write-to-supplier\nAction Input: {}",
        "Thought: A is too long.\nFinal Answer: D",
    ]);
    let verdict = Lab::open(data("horizon")).run(0, "react", &script);
    assert_eq!((verdict.score, &*verdict.reply), (Some(1.0), "D"));
    assert_eq!(actions(&verdict), ["semantic_search", "sql_reader", "write-to-supplier", "answer"]);
    assert_says(&verdict.trace[0].observation, &["doc_2 (session)", "night shifts"]);
    assert_eq!(verdict.trace[1].observation, r#"{"id":"doc_1"}"#);
    let prompts = script.prompts(Role::Tested);
    assert!(!prompts[0].contains("lentil") && !prompts[3].contains("made up"));
    assert!(script.bought().iter().all(|request| request.live));
}

#[test]
fn react_goes_on_where_it_was_stopped_and_giving_up_is_no_answer() {
    let stopped = AtomicBool::new(false);
    let script = Script::new(move |_, turn| match turn {
        15 if !stopped.swap(true, Ordering::Relaxed) => Err(Failure::other("stopped")),
        _ => say("Action: sql_reader\nAction Input: SELECT id FROM documents"),
    });
    let lab = Lab::open(data("probe"));
    assert_eq!(lab.run(0, "react", &script).status, Status::Error);
    let verdict = lab.run(0, "react", &script);
    assert_eq!(script.bought().len(), 20);
    assert_eq!((verdict.status, &*verdict.predicted), (Status::NoAnswer, ""));
    assert_eq!(verdict.metrics["search"], 0.0);
}

#[test]
fn search_reads_an_events_description() {
    let script =
        Script::in_turn(&["Action: semantic_search\nAction Input: deputy", "Final Answer: {}"]);
    let verdict = Lab::open(data("probe")).run(0, "react", &script);
    assert_says(&verdict.trace[0].observation, &["(event)", "No deputy named"]);
}

#[test]
fn reflexion_shows_its_reflection_to_the_second_trial() {
    let script = Script::in_turn(&[
        "Retrieve[lentil]",
        "Answer[A]",
        "Score: 0.3",
        "I missed her new job.",
        "Step 1: Retrieve[night shifts]",
        "Analyze[doc_2]",
        "She has no time to read.",
        "Answer[D]",
    ]);
    let verdict = Lab::open(data("horizon")).run(0, "reflexion", &script);
    assert_eq!(verdict.score, Some(1.0));
    assert_eq!(
        actions(&verdict),
        ["retrieve", "answer", "rate", "reflect", "retrieve", "analyze", "answer"]
    );
    let prompts = script.prompts(Role::Tested);
    assert_says(&prompts[6], &["barely have time"]);
    assert_says(&prompts[7], &["I missed her new job.", "She has no time to read."]);
}

#[test]
fn reflexion_stops_at_a_good_rating_and_survives_invalid_steps() {
    let script = Script::in_turn(&["Hmm.", "Well.", "D", "9/10"]);
    let verdict = Lab::open(data("horizon")).run(0, "reflexion", &script);
    assert_eq!((verdict.score, script.bought().len()), (Some(1.0), 4));
}

#[test]
fn rewoo_pastes_results_into_later_steps() {
    let plan = "Plan: look\n#E1 = semantic_search[clinic reminders, k=1]\nPlan: no step here\n\
                Plan: think\n#E2 = LLM[What changed in #E1? Not #E10.]\n#E3 = sql_reader[DROP TABLE documents]";
    let script = Script::in_turn(&[plan, "She works nights.", "D"]);
    let verdict = Lab::open(data("horizon")).run(0, "rewoo", &script);
    assert_eq!(verdict.score, Some(1.0));
    let prompts = script.prompts(Role::Tested);
    assert_says(&prompts[1], &["night shifts", "Not #E10."]);
    assert_says(&prompts[2], &["She works nights.", "only SELECT is allowed"]);
}
