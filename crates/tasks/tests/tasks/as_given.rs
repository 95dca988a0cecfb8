//! Replies and predictions are scored as they were given, and no default of ours costs a point.

use evalsweep_core::{Finish, Payload, ProgramLine, Reply, Request, Role, Score, Status};
use evalsweep_providers::read_saved_reply;
use evalsweep_tasks::{attach_predictions, open};
use serde_json::{Value, json};

use crate::{
    support::*,
    task_files::{dataset, lab},
};

fn cut_off_below(tokens: u32, whole: &'static str) -> Script {
    Script::new(move |request, _| match request.max_tokens().is_some_and(|cap| cap >= tokens) {
        true => say(whole),
        false => Ok(Reply {
            text: "To begin with".into(),
            finish: Finish::Truncated,
            ..Reply::default()
        }),
    })
}

#[test]
fn a_reply_that_the_default_cap_cut_is_asked_again_or_is_an_error() {
    let (mut lab, script) = (lab("", json!({"q": "?", "a": "x"})), cut_off_below(9000, "x"));
    lab.model.ample_max_tokens = Some(9000);
    assert_eq!(lab.run(0, "raw", &script).score, Some(1.0));
    let seeded =
        Vec::from_iter(script.bought().iter().map(|it| it.uncapped().key(Default::default())));
    assert_eq!(seeded[0], seeded[1]);
    lab.model.ample_max_tokens = None;
    assert_eq!(lab.run(0, "raw", &script).status, Status::Error);
}

#[test]
fn a_summary_that_the_default_cap_cut_is_never_used() {
    let mut lab = lab("history = '{{ h }}'", json!({"q": "?", "a": "x", "h": "Rain."}))
        .with(Role::Summarizer);
    lab.grid.helpers.get_mut(&Role::Summarizer).unwrap().ample_max_tokens = Some(9000);
    let script = cut_off_below(9000, "It rained.");
    lab.run(0, "summary", &script);
    assert_says(&script.prompts(Role::Tested)[0], &["It rained."]);
    assert_says(
        &lab.run(0, "summary", &cut_off_below(9001, "")).detail,
        &["cut off", "max_tokens"],
    );
}

#[test]
fn a_program_gets_code_with_its_indentation_and_needs_no_expected_answer() {
    let folder = Folder::new();
    let source =
        dataset(&folder, "question = '{{ q }}'\nscorer = 'via:mine/run'", json!([{"q": "?"}]));
    let lab = Lab::of(open(&source).unwrap());
    for (text, reasoning) in [
        ("    return 2\n", ""),
        ("<think>So.</think>\n\n    return 2", ""),
        ("\n\n    return 2", "So."),
    ] {
        let script = Script::new(move |request: &Request, _| match &request.payload {
            Payload::Program(ProgramLine::Score { reply, expected, .. }) => {
                let score = f64::from(reply == "    return 2" && expected.is_null());
                Ok(Reply { score: Some(Score { score, ..Score::default() }), ..Reply::default() })
            }
            _ => Ok(Reply { text: text.into(), reasoning: reasoning.into(), ..Reply::default() }),
        });
        assert_eq!(lab.run(0, "raw", &script).score, Some(1.0), "{text}");
    }
}

#[test]
fn a_binary_judge_hears_nothing_of_partial_credit() {
    let script = Script::in_turn(&["x", r#"{"verdict": "correct"}"#]);
    lab("scorer = 'judge-binary'", json!({"q": "?", "a": "x"}))
        .with(Role::Judge)
        .run(0, "raw", &script);
    assert!(!script.prompts(Role::Judge)[0].contains("partly"));
}

#[test]
fn cuts_keep_the_end_and_the_latest_session() {
    let long = lab(
        "history = '{{ h }}'",
        json!({"q": "?", "a": "x", "h": [format!("Start. {} End.", "é ".repeat(9000)), "Note."]}),
    );
    let prompt = long.prompt(0, "raw:1k");
    assert!(
        prompt.contains("End.\n\nNote.")
            && !prompt.contains("Start.")
            && (3000..5000).contains(&prompt.len()),
        "{prompt}"
    );
    let sessions = ["new", "old"].map(|text| json!([{"role": "user", "content": text}]));
    let row = json!({"q": "?", "a": "x", "h": sessions, "d": ["2025/10/6 (Mon) 09:00", "2025/9/7 (Sun) 11:00"]});
    assert_says(
        &lab("history = '{{ h }}'\ndates = '{{ d }}'", row).prompt(0, "raw:1"),
        &["user: new"],
    );
}

#[test]
fn a_letter_with_its_text_is_a_choice_and_a_part_of_the_working_is_none() {
    let lab = lab(
        "options = '{{ o }}'",
        json!({"q": "?", "a": "C", "o": ["A worn belt", "Rust", "Low oil"]}),
    );
    for (reply, read) in [
        ("The cause of the noise is C. Low oil.", "C"),
        ("The cause of the noise is not C. Low oil.", ""),
        ("I wonder if the cause is C. Low oil.", ""),
        ("(a) The shaft turns twice. (b) The load is 12.", ""),
        ("(a) A worn belt", "A"),
    ] {
        assert_eq!(lab.run(0, "raw", &Script::saying(reply)).predicted, read, "{reply}");
    }
}

#[test]
fn a_prediction_goes_to_its_own_item_or_is_refused() {
    let joined = |rows: Value, made: Value| {
        let folder = Folder::new();
        let dataset = open(&source(folder.write("rows.json", rows.to_string()))).unwrap();
        let made = [folder.write("made.json", made.to_string())];
        let items = attach_predictions(dataset, &made, &Default::default(), read_saved_reply)
            .unwrap()
            .items;
        items
            .map(|item| Ok(item?.body["recorded"]["made"]["reply"].clone()))
            .collect::<Result<Value, _>>()
            .map_err(|error: evalsweep_datasets::DatasetError| error.to_string())
    };
    let rows = |key: &str, ids: [u32; 2]| json!([{key: ids[0], "question": "First?", "answer": "x"}, {key: ids[1], "question": "Second?", "answer": "y"}]);
    let numbered = |ids: [u32; 2]| json!([{"question_id": ids[0], "reply": "x"}, {"question_id": ids[1], "reply": "y"}]);
    assert_says(
        &joined(rows("question_id", [1, 0]), numbered([1, 0])).unwrap_err(),
        &["{{ question_id }}"],
    );
    assert_says(&joined(rows("year", [9, 9]), numbered([1, 2])).unwrap_err(), &["no row's number"]);
    let asked = |questions: [&str; 2]| {
        Value::from_iter(questions.map(|it| json!({"id": 7, "question": it, "reply": it})))
    };
    assert_eq!(
        joined(rows("id", [7, 7]), asked(["Second?", "First?"])).unwrap(),
        json!(["First?", "Second?"])
    );
    assert_says(
        &joined(rows("id", [7, 7]), asked(["Third?", "Fourth?"])).unwrap_err(),
        &["another question"],
    );
    assert_says(
        &joined(rows("id", [7, 7]), json!([{"id": 7, "reply": "y"}])).unwrap_err(),
        &["unknown which"],
    );
}

#[test]
fn probe_is_scored_by_equality_only_on_request() {
    let mut lab = Lab::open(example("data/probe"));
    assert_says(&lab.survey(&["raw"]).unwrap_err(), &["judge = \"none\""]);
    lab.grid.wants_no_judge = true;
    assert!(lab.survey(&["raw"]).is_ok());
}

#[test]
fn a_workbooks_cells_are_read_as_they_are_shown() {
    let items = items(&source(data("workbooks/formatted.xlsx"))).unwrap();
    let answers = Value::from_iter(items.iter().map(|item| item.body["expected"][0].clone()));
    assert_eq!(answers, json!(["35%", "007", "$1,200.50", "March 2024", "0.125"]));
}
