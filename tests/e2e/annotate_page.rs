//! The page of `annotate`, used in headless Chromium.

use evalsweep_testkit::{
    Browser,
    provider::{Answer, Provider},
};
use serde_json::{Value, json};

use crate::{annotate::Desk, lab::Lab};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

fn count(browser: &mut Browser, selector: &str) -> Value {
    browser.value(&format!("document.querySelectorAll({}).length", json!(selector)))
}

#[test]
fn a_person_searches_answers_skips_and_goes_back() {
    let lab = Lab::empty();
    let history = ["Tea (green) at four.", MARKUP, "No tea (Green) after six."];
    let row = |id| json!({"id": id, "question": MARKUP, "documents": history, "choices": [MARKUP, "b"], "answer": "B"});
    lab.write("quiz.jsonl", &format!("{}\n{}", row(0), row(1)));
    let mut desk = Desk::open(&lab, "quiz.jsonl");
    let mut browser = Browser::open(&desk.url);
    browser.shows("#question", MARKUP);
    browser.shows("#history", MARKUP);
    assert_eq!(count(&mut browser, "img"), 0);

    browser.type_in("#search", "(green");
    browser.shows("#matches", "2 matches");
    assert_eq!(["mark", "article[hidden]"].map(|found| count(&mut browser, found)), [2, 1]);
    browser.click("#save");
    browser.shows("#problem", "Pick an option");
    browser.click("[value=B]");
    browser.click("#save");
    browser.shows("#place", "2 of 2");
    browser.click("#skip");
    browser.shows("#standing", "1 of 2 answered, 1 skipped");
    browser.shows("#state", "Skipped");
    browser.click("#previous");
    browser.shows("#state", "Saved");
    assert_eq!(count(&mut browser, "[value=B]:checked"), 1);

    desk.process.kill();
    browser.click("#save");
    browser.shows("#problem", "is not running");
    lab.start("score --dataset quiz.jsonl --predictions answers/quiz/human.jsonl").exits(0);
    assert_eq!(lab.cells()[0]["score"], 0.5);
}

#[test]
fn a_probe_case_is_answered_in_full_and_its_verdicts_are_regraded() {
    let lab = Lab::with_examples();
    let read = |part: &str| -> Value {
        let file = format!("data/probe/{part}s/bottleneck_001_01_noor_halvorsen_{part}.json");
        serde_json::from_str(&lab.read(&file)).unwrap()
    };
    let (input, labels) = (read("input"), read("output"));
    let problem = labels["bottleneck"]["description"].as_str().unwrap();
    let right = &labels["checklist"]["required_steps"][0]["success_criteria"];
    let desk = Desk::open(&lab, "data/probe --max-items 1");
    let mut browser = Browser::open(&desk.url);
    browser.shows("#fields", "Noor Halvorsen");
    for document in input["data_points"].as_array().unwrap() {
        if labels["true_positive_ids"].as_array().unwrap().contains(&document["id"]) {
            let fields = ["body", "description", "content"].map(|name| &document["payload"][name]);
            browser.type_in(
                "#search",
                fields.iter().find_map(|text| text.as_str()).unwrap().lines().next().unwrap(),
            );
            browser.click("article:not([hidden]) input");
        }
    }
    browser.type_in("textarea", problem);
    browser.click(&format!("[value={}]", right["correct_action"]));
    let names =
        browser.value("[...document.querySelectorAll('.parameter')].map((it) => it.innerText)");
    for (place, name) in (1..).zip(names.as_array().unwrap()) {
        let value = right["correct_parameters"][name.as_str().unwrap().trim()].as_str().unwrap();
        browser.type_in(&format!(".parameter:nth-child({place}) input"), value);
    }
    browser.click("#save");
    browser.shows("#state", "Saved");
    let score = "score --dataset data/probe --max-items 1 --predictions answers/probe/human.jsonl";
    assert!(lab.start(score).exits(0).stdout().contains("paraphrase"));
    assert_eq!(lab.rows()[0]["score"], 1.0);

    let judge = Provider::scripted(|_| Answer::Text(r#"{"judgment": "INCORRECT"}"#.into()));
    let mut judged = lab.start_with(&judge, &format!("{score} --judge openai/j"));
    assert!(!judged.exits(0).stdout().contains("paraphrase"));
    let desk = Desk::open(&lab, "--regrade out");
    browser.go(&desk.url);
    for (place, grade) in [("1 of 2", "[value=A]"), ("2 of 2", "[value=C]")] {
        browser.shows("#place", place);
        browser.shows("#history", problem);
        browser.click(grade);
        browser.click("#save");
    }
    browser.shows("#standing", "agree on 50.0%");
}
