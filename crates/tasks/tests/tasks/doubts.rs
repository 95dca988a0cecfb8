//! A dataset that can be read in two ways is read rightly, or the user is told.

use std::io::Write;

use evalsweep_core::DatasetSource;
use evalsweep_tasks::open;
use serde_json::{Value, json};

use crate::{
    support::*,
    task_files::{PLAIN, dataset},
};

/// The items and all warnings, or the refusal.
fn checked(source: &DatasetSource) -> Result<(Lab, String), String> {
    items(source)?;
    let opened = open(source).unwrap();
    let warnings = opened.warnings.concat();
    let lab = Lab::of(opened);
    let warnings = warnings + &lab.survey(&["raw"])?.warnings.concat();
    Ok((lab, warnings))
}

fn obvious(rows: impl IntoIterator<Item = Value>) -> Result<(Lab, String), String> {
    let folder = Folder::new();
    checked(&source(folder.write("rows.json", Value::from_iter(rows).to_string())))
}

fn tasked(keys: &str, rows: impl IntoIterator<Item = Value>) -> Result<(Lab, String), String> {
    checked(&dataset(&Folder::new(), &format!("{PLAIN}{keys}"), Value::from_iter(rows)))
}

fn expected(lab: &Lab) -> String {
    (0..lab.items.len()).map(|row| lab.run(row, "raw", &Script::saying("A")).expected).collect()
}

#[test]
fn columns_come_from_all_rows_and_overlooked_ones_are_named() {
    let late = [
        json!({"question": "?", "answer": "x"}),
        json!({"question": "?", "answer": "y", "passage": "A wader."}),
    ];
    assert_says(&obvious(late).unwrap().0.prompt(1, "raw"), &["A wader."]);

    let row = json!({"q": "?", "a": "x", "haystack": [["word ".repeat(9)]], "Incorrect Answer 1": "y",
        "blob": "word ".repeat(300), "solution": "word ".repeat(300), "level": "easy"});
    let (_, warnings) = tasked("", [row.clone()]).unwrap();
    assert_says(&warnings, &["`haystack`", "`blob`", "`Incorrect Answer 1`"]);
    assert!(!warnings.contains("solution") && !warnings.contains("level"), "{warnings}");
    assert_eq!(
        tasked("history = '{{ blob }}'\nunused = ['haystack', 'incorrect_answer_1']", [row])
            .unwrap()
            .1,
        ""
    );
}

#[test]
fn a_column_of_labels_is_read_as_a_whole() {
    let item = |options: &[&str], answer: Value| json!({"question": "?", "options": options, "answer": answer});
    let four = ["w", "x", "y", "z"];
    assert_eq!(
        expected(&obvious([1, 4, 2].map(|label| item(&four, json!(label)))).unwrap().0),
        "ADB"
    );
    assert_says(
        &obvious((0..40).map(|n| item(&four, json!(n % 3 + 1)))).err().unwrap(),
        &["from 1", "index_from_1"],
    );
    assert_says(&obvious([item(&four, json!(1))]).unwrap().1, &["may count from 1"]);

    let vitamins = item(&["C", "D", "A", "K"], json!("C"));
    assert_eq!(expected(&obvious([vitamins.clone(), item(&four, json!("z"))]).unwrap().0), "AD");
    assert_eq!(expected(&obvious([vitamins.clone(), item(&four, json!("B"))]).unwrap().0), "CB");
    assert_says(&obvious([vitamins]).err().unwrap(), &["a letter or an option's text"]);

    assert_eq!(
        expected(&obvious([json!(["y"]), json!("['x']")].map(|it| item(&four, it))).unwrap().0),
        "CB"
    );
    assert_says(&obvious([item(&four, json!(["x", "y"]))]).err().unwrap(), &["one option"]);
    let objects = json!({"question": "?", "choices": [{"label": "p", "text": "x"}, {"label": "q", "text": "y"}], "answer": "q"});
    assert_eq!(expected(&obvious([objects]).unwrap().0), "B");
}

#[test]
fn labels_that_are_alike_withheld_listed_or_null_are_told_of() {
    let open_ended = |answers: &[Value]| {
        obvious(
            answers
                .iter()
                .cycle()
                .take(12)
                .map(|answer| json!({"question": "?", "target": answer})),
        )
    };
    assert_says(&open_ended(&[json!("yes")]).unwrap().1, &["12 of 12 items expect `yes`"]);
    assert_says(&open_ended(&[json!(0), json!(1), json!(-1)]).unwrap().1, &["4 of 12", "withheld"]);
    assert_says(
        &open_ended(&[json!("x"), Value::Null]).err().unwrap(),
        &["row 1", "`target`", "null"],
    );
    let first = (0..12).map(|_| json!({"question": "?", "options": ["x", "y"], "answer": "x"}));
    assert_says(&obvious(first).unwrap().1, &["shuffle"]);
    assert_says(
        &tasked("id = 'of {{ m.name }}'", [json!({"q": "?", "a": 1, "m": {"name": null}})])
            .err()
            .unwrap(),
        &["null"],
    );

    let (lists, warnings) =
        open_ended(&[json!("['heron', 'grey heron']"), json!("['wren']")]).unwrap();
    assert_eq!(lists.run(0, "raw", &Script::saying("heron")).score, Some(1.0));
    assert_says(&warnings, &["any one of a list"]);
    let (whole, warnings) = open_ended(&[json!("[1, 2]"), json!("3")]).unwrap();
    assert_eq!(whole.run(0, "raw", &Script::saying("1")).score, Some(0.0));
    assert_says(&warnings, &["expected_is = \"list\""]);
}

#[test]
fn shuffling_keeps_what_options_mean() {
    let orders = |options: [&str; 4]| {
        let row = json!({"q": "?", "a": "A", "o": options});
        let (mut lab, _) = tasked("options = '{{ o }}'\nshuffle = true", [row]).unwrap();
        let prompts = (0..12).map(|seed| {
            lab.seed = seed;
            lab.prompt(0, "raw")
        });
        std::collections::BTreeSet::from_iter(prompts)
    };
    for third in
        ["Both A and B", "(a) or (b)", "A、B都对", "Neither of the above", "Same as option 1"]
    {
        assert_eq!(orders(["red", "green", third, "blue"]).len(), 1, "{third}");
    }
    let pinned = orders(["red", "A green one", "Vitamin C", "None of the above"]);
    assert!(
        pinned.len() > 1 && pinned.iter().all(|prompt| prompt.contains("D. None of the above"))
    );
}

#[test]
fn no_item_is_its_own_worked_example() {
    let rows = (0..4).map(|n| json!({"q": format!("Locker {n}?"), "a": format!("code{n}")}));
    let (lab, warnings) = tasked("examples = 'rows.json'\nshots = 2", rows).unwrap();
    for row in 0..4 {
        let prompt = lab.prompt(row, "raw");
        assert!(
            !prompt.contains(&format!("code{row}")) && prompt.matches("<example>").count() == 2,
            "{prompt}"
        );
    }
    assert_says(&warnings, &["2 of 4 items are among the worked examples"]);
}

#[test]
fn a_folders_variants_are_joined_only_by_a_pattern() {
    let folder = Folder::new();
    for name in ["easy", "hard"] {
        folder.write(&format!("{name}.csv"), format!("question,answer\n{name}?,x\n"));
    }
    assert_says(&items(&source(folder.path())).unwrap_err(), &["easy.csv, hard.csv", "*.csv"]);
    assert_eq!(items(&source(folder.path().join("*.csv"))).unwrap().len(), 2);
}

#[test]
fn gzip_and_workbooks_read_like_csv() {
    let (folder, table) =
        (Folder::new(), "question,answer,id\nHow many?,3,2026-01-05\nWhich?,007,1.5\n");
    let clean = items(&source(folder.write("rows.csv", table))).unwrap();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(table.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    assert_eq!(items(&source(folder.write("rows.csv.gz", &packed))).unwrap(), clean);
    assert!(items(&source(folder.write("cut.csv.gz", &packed[..packed.len() - 12]))).is_err());
    assert_eq!(items(&source(data("workbooks/titled.xlsx"))).unwrap(), clean);
    assert_says(
        &items(&source(data("workbooks/splits.xlsx"))).unwrap_err(),
        &["several sheets (test, train)"],
    );
}
