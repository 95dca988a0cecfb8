//! A dataset that can be read in two ways is read rightly, or refused.

use std::io::Write;

use evalsweep_core::DatasetSource;
use evalsweep_tasks::{offer_draft, open};
use serde_json::{Value, json};

use crate::{
    support::*,
    task_files::{PLAIN, dataset},
};

/// The items and all warnings, or the refusal.
fn checked(source: &DatasetSource) -> Result<(Lab, String), String> {
    items(source)?;
    let opened = open(source).unwrap();
    if !opened.doubts.is_empty() {
        return Err(opened.doubts.join("\n"));
    }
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
    let warnings = tasked("", [row.clone()]).err().unwrap();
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
    assert_says(&obvious([item(&four, json!(1))]).err().unwrap(), &["may count from 1"]);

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
    assert_says(
        &open_ended(&[json!(0), json!(1), json!(-1)]).err().unwrap(),
        &["4 of 12", "withheld"],
    );
    assert_says(
        &open_ended(&[json!("x"), Value::Null]).err().unwrap(),
        &["row 1", "`target`", "null"],
    );
    let first = (0..12).map(|_| json!({"question": "?", "options": ["x", "y"], "answer": "x"}));
    assert_says(&obvious(first).err().unwrap(), &["shuffle"]);
    assert_says(
        &tasked("id = 'of {{ m.name }}'", [json!({"q": "?", "a": 1, "m": {"name": null}})])
            .err()
            .unwrap(),
        &["null"],
    );

    let listed = json!("['heron', 'grey heron']");
    assert_says(
        &open_ended(std::slice::from_ref(&listed)).err().unwrap(),
        &["lists", "expected_is"],
    );
    for (reading, score) in [("list", 1.0), ("text", 0.0)] {
        let (lab, _) =
            tasked(&format!("expected_is = '{reading}'"), [json!({"q": "?", "a": listed})])
                .unwrap();
        assert_eq!(lab.run(0, "raw", &Script::saying("heron")).score, Some(score));
    }
}

#[test]
fn objects_are_sent_as_json_only_if_the_task_says_so() {
    let row = json!({"q": "?", "a": "x", "h": [{"body": "A barn.", "is_supporting": true}]});
    for keys in ["history = '{{ h }}'", "request = 'See {{ h }}'"] {
        assert_says(&tasked(keys, [row.clone()]).err().unwrap(), &["raw JSON", "send_json"]);
        assert!(tasked(&format!("{keys}\nsend_json = true"), [row.clone()]).is_ok());
    }
    let (lab, _) = tasked("history = \"{{ h | map(attribute='body') | list }}\"", [row]).unwrap();
    assert!(!lab.prompt(0, "raw").contains("is_supporting"));
}

#[test]
fn a_prompt_leaves_out_the_options_only_on_purpose() {
    let row = json!({"q": "?", "a": "A", "o": ["x", "y"]});
    let with = |prompt: &str| {
        tasked(&format!("options = '{{{{ o }}}}'\nprompt = '{prompt}'"), [row.clone()])
    };
    assert_says(&with("{{ question }}").err().unwrap(), &["{{ options }}"]);
    assert_eq!(with("{{ question }}{# without options #}").unwrap().0.prompt(0, "raw"), "?");
}

#[test]
fn options_keep_one_letter_and_a_twin_of_the_right_one_is_right() {
    let row = json!({"q": "?", "a": "A", "o": ["(A)wren", "(B)vole", "(C)wren"]});
    let (lab, _) = tasked("options = '{{ o }}'\nshuffle = true", [row]).unwrap();
    assert!(!lab.prompt(0, "raw").contains('('));
    let scores =
        ["A", "B", "C"].map(|letter| lab.run(0, "raw", &Script::saying(letter)).score.unwrap());
    assert_eq!(scores.iter().sum::<f64>(), 2.0);
}

/// Each file is refused, and its draft scores a right reply 1 once the named line is uncommented.
#[test]
fn a_doubtful_file_gets_a_draft_that_is_one_edit_from_right() {
    let lettered = "Which?\n(A) wren\n(B) vole";
    let cases = [
        (json!({"question": "?", "answer": "Two fives.\n#### 1,000"}), "", "1000", "?"),
        (json!({"input": lettered, "target": "(B)"}), "", "B. vole", "vole"),
        (json!({"question": "?", "label": true}), "", "True", "true or false"),
        (
            json!({"Body": "Ann has 3 jars.", "Question": "?", "Answer": 3.0}),
            "question",
            "3",
            "3 jars",
        ),
        (
            json!({"question": "?", "answer": "A gull.", "ground_truth": "wren"}),
            "expected unused",
            "wren",
            "?",
        ),
        (json!({"goal": "Dry it", "sol1": "sun", "sol2": "rain", "label": 0}), "", "A", "B. rain"),
        (
            json!({"question": "?", "answer": "x", "a story": "word ".repeat(300)}),
            "history",
            "x",
            "word",
        ),
    ];
    for (row, edits, reply, shown) in cases {
        let folder = Folder::new();
        let bare = DatasetSource {
            name: "quiz".into(),
            ..source(folder.write("rows.json", json!([row]).to_string()))
        };
        assert!(checked(&bare).is_err(), "{row}");
        assert_says(
            &offer_draft(&bare, &folder.path()).unwrap(),
            &["quiz.task.toml", "the first item asks"],
        );
        let drafted =
            DatasetSource { task: Some(folder.path().join("quiz.task.toml")), ..bare.clone() };
        assert_eq!(checked(&drafted).is_ok(), edits.is_empty(), "{row}");
        let mut draft = std::fs::read_to_string(folder.path().join("quiz.task.toml")).unwrap();
        for key in edits.split_whitespace() {
            draft = draft
                .replace(&format!("\n{key} ="), "\n#")
                .replace(&format!("\n# {key} ="), &format!("\n{key} ="));
        }
        folder.write("quiz.task.toml", draft.replace("[\"ground_truth\"]", "[\"answer\"]"));
        assert_says(&offer_draft(&bare, &folder.path()).unwrap(), &["left as it is"]);
        let (lab, _) = checked(&drafted).unwrap();
        assert_eq!(lab.run(0, "raw", &Script::saying(reply)).score, Some(1.0), "{draft}");
        assert_says(&lab.prompt(0, "raw"), &[shown]);
    }
}

#[test]
fn a_column_of_numbers_is_scored_by_value() {
    let (lab, _) =
        obvious([json!({"problem": "?", "answer": "047", "year": 2024, "source": "a contest"})])
            .unwrap();
    assert_eq!(lab.run(0, "raw", &Script::saying("47")).score, Some(1.0));
}

#[test]
fn worked_examples_are_shuffled_and_in_the_form_that_is_scored() {
    let drills =
        || (0..8).map(|n| json!({"q": format!("Drill {n}?"), "a": "A", "o": ["right", "x", "y"]}));
    let (lab, _) =
        tasked("options = '{{ o }}'\nshuffle = true\nexamples = 'rows.json'", drills()).unwrap();
    let prompt = lab.prompt(0, "raw");
    let taught = ['A', 'B', 'C'].map(|it| {
        (
            prompt.matches(&format!("Answer: {it}")).count(),
            prompt.matches(&format!("{it}. right")).count(),
        )
    });
    assert!(taught.iter().all(|(said, shown)| *said < 7 && shown - said <= 1), "{prompt}");

    let (example, row) = (
        "examples = [{ q = 'One?', a = 'uno', why = 'It is first.' }]\nwhere = 'ok'\n",
        json!({"q": "Two?", "a": "dos", "ok": true}),
    );
    let (lab, _) = tasked(example, [row.clone()]).unwrap();
    assert_eq!(lab.run(0, "raw", &Script::saying("Answer: dos")).score, Some(1.0));
    let extracted = format!("{example}extract = 'So: (.+)'\n");
    assert_says(&tasked(&extracted, [row.clone()]).err().unwrap(), &["example_answer"]);
    let (lab, _) =
        tasked(&(extracted + "example_answer = '{{ why }} So: {{ right_answer }}'"), [row])
            .unwrap();
    assert_says(&lab.prompt(0, "raw"), &["It is first. So: uno"]);
}

#[test]
fn worked_examples_come_from_the_rows_that_fit_the_item() {
    let rows = || (0..6).map(|n| json!({"q": format!("Drill {n}?"), "a": n, "subject": n / 3}));
    for keys in ["where = 'subject == 1'", "examples_by = '{{ subject }}'"] {
        let (lab, _) =
            tasked(&format!("{keys}\nexamples = 'rows.json'\nshots = 2"), rows()).unwrap();
        let prompt = lab.prompt(lab.items.len() - 1, "raw");
        assert!(
            prompt.starts_with("<example>\nDrill 3?") && prompt.matches("<example>").count() == 2,
            "{prompt}"
        );
        assert_says(
            &tasked(&format!("{keys}\nexamples = 'rows.json'\nshots = 4"), rows()).err().unwrap(),
            &["`shots` is 4"],
        );
    }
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
