//! A name that comes to stand for something else never gets the old score, or a blend.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use evalsweep_testkit::provider::{Answer, Provider};
use serde_json::json;

use crate::lab::{Fleet, Lab};

const PROGRAM: &str = "--endpoint mine=exec:./main.py";

fn write_program(lab: &Lab, letter: &str) {
    lab.script(
        "main.py",
        "import json, sys, helper
for line in sys.stdin:
    print(file=open('asked', 'a'))
    print(json.dumps({'id': json.loads(line)['id'], 'reply': helper.LETTER}))",
    );
    lab.write("helper.py", &format!("LETTER = '{letter}'"));
}

#[track_caller]
fn assert_answers(lab: &Lab, letter: &str, asked: usize) {
    assert!(lab.rows().iter().all(|row| row["reply"] == letter));
    assert_eq!(lab.read("asked").len(), asked);
}

#[test]
fn an_edited_program_is_asked_anew_and_an_edit_undone_costs_nothing() {
    let lab = Lab::with_items(3);
    lab.grid("models = ['mine/v1']");
    for (letter, asked) in [("A", 3), ("BB", 6), ("BB", 6), ("A", 6)] {
        write_program(&lab, letter);
        lab.start(&format!("run grid.toml {PROGRAM}")).exits(0);
        assert_answers(&lab, letter, asked);
    }
    write_program(&lab, "CCC");
    lab.start(&format!("run grid.toml {PROGRAM} --out next --reuse out")).exits(0);
    assert!(lab.rows_of("next").iter().all(|row| row["reply"] == "CCC"));
    lab.start("show next --row 0").exits(0);
}

#[test]
fn a_stated_revision_stands_for_a_programs_code() {
    let lab = Lab::with_items(3);
    lab.grid("models = [{ id = 'mine/v1', revision = '1' }]");
    for letter in ["A", "BB"] {
        write_program(&lab, letter);
        lab.start(&format!("run grid.toml {PROGRAM}")).exits(0);
        assert_answers(&lab, "A", 3);
    }
}

#[test]
fn a_worker_that_lives_on_runs_the_edited_program() {
    let lab = Lab::with_items(3);
    lab.grid("models = ['mine/v1']");
    write_program(&lab, "A");
    let fleet = Fleet::start(&lab, "");
    let _worker = fleet.worker(&Provider::start(), PROGRAM);
    fleet.submit().exits(0);
    write_program(&lab, "BB");
    evalsweep_testkit::wait_until("the edit to be noticed", || {
        fleet.submit().exits(0).stderr().contains("was edited")
    });
    assert_answers(&lab, "BB", 6);
}

#[test]
fn an_alias_that_moves_stops_its_model_and_what_it_answered_is_kept_aside() {
    let has_moved = Arc::new(AtomicBool::new(false));
    let moved = Arc::clone(&has_moved);
    let provider = Provider::scripted(move |_| {
        let model = if moved.load(SeqCst) { "m-june" } else { "m-march" };
        Answer::Raw(
            200,
            json!({"model": model, "choices": [{"message": {"content": "A"}, "finish_reason": "stop"}]}),
        )
    });
    let lab = Lab::with_items(20);
    lab.run(&provider, "--max-items 10").exits(0);
    has_moved.store(true, SeqCst);
    lab.run(&provider, "").exits(3).says("m-march").says("m-june");
    assert_eq!(
        Vec::from_iter(lab.rows().iter().map(|row| row["served_model"].clone())),
        ["m-march"; 10]
    );

    lab.start_with(&provider, "run grid.toml --out june --max-items 1").exits(0);
    lab.start("report out june --out both").exits(2).says("m-june");
    lab.run(&provider, "--reuse june").exits(2).says("m-june");
    lab.grid("models = [{ id = 'openai/m', any_weights = true }]");
    lab.run(&provider, "").exits(0);
    assert_eq!(provider.count(), 21);
}
