use evalsweep_core::{DatasetSource, Role, Status};
use evalsweep_tasks::open;
use serde_json::{Value, json};

use crate::support::*;

pub const PLAIN: &str = "question = '{{ q }}'\nexpected = '{{ a }}'\n";

pub fn dataset(folder: &Folder, task: &str, rows: Value) -> DatasetSource {
    let task = Some(folder.write("task.toml", task));
    DatasetSource { task, ..source(folder.write("rows.json", rows.to_string())) }
}

pub fn lab(keys: &str, row: Value) -> Lab {
    Lab::of(open(&dataset(&Folder::new(), &format!("{PLAIN}{keys}"), json!([row]))).unwrap())
}

#[test]
fn scorers_score() {
    let number = "scorer = 'number'";
    let extract = "scorer = 'number'\nextract = '(?m)^A: *(\\S+)\\s*$'";
    let cases = [
        (number, json!("1,000"), "2 + 998 = $1000.00.", Some(1.0)),
        (number, json!(-3), "It falls to -3 degrees", Some(1.0)),
        (number, json!(-3), "From 5-3", None),
        (number, json!(0.5), "\\boxed{1/2} after 3 steps", Some(1.0)),
        (number, json!(0.5), "\\boxed{\\frac{1}{2}}", Some(1.0)),
        (number, json!(7), "Seven, I think", None),
        (extract, json!(5), "A: 4\nA: 5\nThat took 2 tries", Some(1.0)),
        (extract, json!(5), "It is 5", None),
        ("", json!("New York"), " **new  york**.", Some(1.0)),
        ("", json!(["NYC", "New York"]), "nyc", Some(1.0)),
        ("", json!("New York"), "It is New York", Some(0.0)),
        ("scorer = 'contains'", json!("New York"), "It is new york, surely", Some(1.0)),
        ("scorer = 'contains'", json!(4), "It is 42", Some(0.0)),
        ("scorer = 'f1'", json!("the red fox"), "A red hen", Some(0.5)),
    ];
    for (keys, expected, reply, score) in cases {
        let verdict =
            lab(keys, json!({"q": "?", "a": expected})).run(0, "raw", &Script::saying(reply));
        assert_eq!(verdict.score.filter(|_| verdict.status == Status::Ok), score, "{reply}");
    }
}

#[test]
fn a_judge_gets_the_rubric_and_costs_no_new_call_to_the_tested_model() {
    let row = json!({"q": "Why?", "a": "Rain"});
    let script =
        Script::in_turn(&["It was wet", "```json\n{\"verdict\": \"Partly correct\",}\n```"]);
    assert_eq!(lab("", row.clone()).run(0, "raw", &script).score, Some(0.0));
    let judged = lab("scorer = 'judge'\nrubric = 'Be kind.'", row);
    assert_says(&judged.survey(&["raw"]).unwrap_err(), &["no judge"]);
    assert_eq!(judged.with(Role::Judge).run(0, "raw", &script).score, Some(0.5));
    assert_says(&script.prompts(Role::Judge)[0], &["Be kind.", "Why?", "Rain", "It was wet"]);
}

#[test]
fn obvious_columns_need_no_task_file() {
    let rows = [
        json!({"question": "?", "choices": ["1", "5", "0"], "answer": 1}),
        json!({"question": "?", "choices": ["3", "1", "0"], "answer": "1"}),
        json!({"Question": "?", "Options": "['no', \"it's so\"]", "Answer": "b"}),
        json!({"question": "?", "choices": {"label": ["1", "2"], "text": ["x", "y"]}, "answerKey": "2"}),
        json!({"question": "?", "options": "A) x B) y", "answer": "B"}),
        json!({"question": "?", "A": "x", "B": "y", "C": null, "answer": "y"}),
    ];
    for row in rows {
        let verdict = Lab::rows(std::slice::from_ref(&row)).run(0, "raw", &Script::saying("B"));
        assert_eq!((&*verdict.expected, verdict.score), ("B", Some(1.0)), "{row}");
    }
    let mut open_ended = Lab::rows(&[json!({"question": "?", "answer": "x"})]);
    assert!(open_ended.survey(&["raw"]).unwrap().warnings.is_empty());
    open_ended.model = model("baseline/random");
    assert_says(&open_ended.survey(&["raw"]).unwrap_err(), &["baseline/random"]);
}

#[test]
fn a_column_of_numbers_is_read_one_way_or_refused() {
    let folder = Folder::new();
    let letters = |rows: &str, keys: Option<&str>| {
        let usual = "question = '?'\noptions = ['{{ A }}', '{{ B }}']\nexpected = '{{ answer }}'";
        let task = keys.map(|keys| folder.write("task.toml", format!("{usual}\n{keys}")));
        let path = folder.write("rows.csv", format!("question,A,B,answer\n{rows}"));
        let items = items(&evalsweep_core::DatasetSource { task, ..source(path) })?;
        Ok::<_, String>(String::from_iter(items.iter().map(|it| it.body["correct"].to_string())))
    };
    assert_eq!(letters("?,7,8,1\n?,1,0,0", None).unwrap(), "10");
    assert_eq!(letters("?,7,8,8\n?,1,0,0", None).unwrap(), "11");
    assert_says(
        &open(&source(folder.write("two.csv", "question,A,B,answer\n?,1,0,0"))).unwrap().doubts[0],
        &["expected_is"],
    );
    assert_says(&letters("?,7,8,1\n?,7,8,8", None).unwrap_err(), &["row 1", "no index"]);
    assert_eq!(letters("?,1,0,0", Some("expected_is = 'text'")).unwrap(), "1");
    assert_eq!(letters("?,1,0,0", Some("expected_is = 'index'")).unwrap(), "0");
}

#[test]
fn numbers_are_read_as_latex_and_pandas_write_them() {
    let whole = Lab::rows(&[json!({"question": "?", "answer": 3.0})]);
    assert_eq!(whole.run(0, "raw", &Script::saying("3")).score, Some(1.0));
    let large = lab("scorer = 'number'", json!({"q": "?", "a": 1_250_000}));
    for reply in
        [r"\boxed{1{,}250{,}000}", r"So 1\,250\,000.", "1\u{202f}250\u{202f}000", "1 250 000"]
    {
        assert_eq!(large.run(0, "raw", &Script::saying(reply)).score, Some(1.0), "{reply}");
    }
}

#[test]
fn a_history_may_be_text_documents_messages_or_sessions() {
    let message = |text| json!({"role": "user", "content": text});
    let histories = [
        json!("old\n\nnew"),
        json!(["old", {"title": "T", "text": "new"}]),
        json!([message("old"), message("new")]),
        json!([[message("old")], [message("new")]]),
    ];
    for history in histories {
        let lab = lab("history = '{{ h }}'", json!({"q": "?", "a": "x", "h": history}));
        assert_says(&lab.prompt(0, "raw"), &["old", "new"]);
        assert!(!lab.prompt(0, "raw:1").contains("old"), "{history}");
    }
}

#[test]
fn examples_come_before_the_question() {
    let folder = Folder::new();
    folder.write("train.csv", "q,a\nOne?,1\nTwo?,2\n");
    let source = dataset(
        &folder,
        &format!("{PLAIN}examples = 'train.csv'\nshots = 1"),
        json!([{"q": "Ten?", "a": 10}]),
    );
    let prompt = Lab::of(open(&source).unwrap()).prompt(0, "raw");
    assert_eq!(prompt, "<example>\nOne?\n\nAnswer: 1\n</example>\n\nTen?");
}

#[test]
fn mistakes_are_reported_with_their_file_row_and_field() {
    let folder = Folder::new();
    let rows = json!([{"q": "?", "a": "1", "topic": "x"}, {"q": "?", "a": "many", "topic": null}]);
    let cases: [(&str, &[&str]); 8] = [
        ("scorrer = 'f1'", &["task.toml", "did you mean `scorer`"]),
        ("scorer = 'numbr'", &["task.toml", "`number`"]),
        ("extract = '('", &["task.toml", "`extract`"]),
        ("id = '{{ q'", &["task.toml", "`id`", "syntax"]),
        ("id = '{{ topik }}'", &["rows.json", "row 0", "`id`", "`topik`", "`topic`"]),
        ("tags = { topic = 'on {{ topic }}' }", &["row 1", "`tags.topic`", "null"]),
        ("scorer = 'number'", &["row 1", "`expected`", "not one number"]),
        ("options = ['x', 'y']", &["row 1", "`expected`", "A to B"]),
    ];
    for (keys, words) in cases {
        assert_says(
            &items(&dataset(&folder, &format!("{PLAIN}{keys}"), rows.clone())).unwrap_err(),
            words,
        );
    }
}

#[test]
fn the_examples_can_be_read() {
    for (name, count) in [("horizon.jsonl", 12), ("next-message.json", 12), ("probe", 2)] {
        assert_eq!(items(&source(example("data").join(name))).unwrap().len(), count);
    }
    let task = Some(example("own-benchmark/task.toml"));
    let lab = Lab::of(
        open(&DatasetSource { task, ..source(example("own-benchmark/ledger.csv")) }).unwrap(),
    );
    assert_eq!(lab.run(0, "retrieve:1", &Script::saying("Answer: 1200")).score, Some(1.0));
}
