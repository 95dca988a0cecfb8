//! Exports, and the files of the benchmarks' own tools.

use std::fs::{self, File};

use evalsweep_results::{Format, Row, Status, export};
use parquet::file::reader::SerializedFileReader;
use serde_json::{Value, json};

use crate::support::*;

const RUNNER_CSV: &str = "\
prompt,response,answer,correct_letter,is_correct,channel,context_mode,model,provider,example_id,context_length,num_options
\"two
lines\",B,B,B,True,general,none,gpt-4.1,openai,0,6,4
p,A,A,C,False,general,none,gpt-4.1,openai,1,6,4
p,?,,C,False,glazes,none,gpt-4.1,openai,2,6,4
p,,,D,False,glazes,none,gpt-4.1,openai,3,6,4
";

#[test]
fn names_stay_text_in_markdown_and_latex() {
    let model = "a|b_c & <i>\\50%\n";
    let folder = Folder::write(info(&[model], 4), rows(model, 1, 2));
    export(folder.path(), &folder.summary, Format::Markdown).unwrap();
    export(folder.path(), &folder.summary, Format::Latex).unwrap();
    let (markdown, latex) = (folder.text("summary.md"), folder.text("summary.tex"));
    println!("{markdown}\n{latex}");
    assert!(markdown.contains(r"| a\|b\_c \& \<i\>\\50%  | raw"), "{markdown}");
    assert!(latex.contains(r"a\textbar{}b\_c \& \textless{}i\textgreater{}\textbackslash{}50\%"));
    assert!(markdown.contains("2 not run") && latex.contains("2 not run"));
}

#[test]
fn parquet_holds_typed_rows() {
    let full = Row {
        reply: "=é".into(),
        seed: u64::MAX,
        metrics: [("f1".into(), 0.5)].into(),
        tags: tags(&[("side", "left")]),
        ..row("m", 1, 1.0)
    };
    let folder = Folder::write(info(&["m"], 2), [failed("m", 0, Status::Error), full]);
    let file =
        File::open(export(folder.path(), &folder.summary, Format::Parquet).unwrap().remove(0))
            .unwrap();
    let brief = |row: Value| {
        json!(["score", "reply", "seed", "metrics.f1", "tags.side"].map(|key| &row[key]))
    };
    let rows = SerializedFileReader::new(file).unwrap().into_iter();
    assert_eq!(
        rows.map(|row| brief(row.unwrap().to_json_value())).collect::<Value>(),
        json!([[null, null, 0, null, null], [1.0, "=é", u64::MAX, 0.5, "left"]])
    );
}

#[test]
fn horizonbench_results_are_read() {
    let summary = Folder::merge(&[&fixture("results_demo_model.jsonl")]).unwrap().summary;
    println!("{}", summary.table());
    let (cell, expected) = (&summary.cells[0], &expected()["horizon_run"]);
    assert_eq!((&*cell.model, cell.clusters), ("demo_model", 3));
    let contrast = cell.contrast.unwrap();
    let mut found = vec![
        (cell.estimate().unwrap(), &expected["overall"]),
        (contrast.first.unwrap(), &expected["evolved"]),
        (contrast.second.unwrap(), &expected["static"]),
    ];
    let generators = cell.breakdowns.iter().filter(|part| part.tag == "generator");
    found.extend(generators.map(|part| (part.score, &expected["by_generator"][&part.value])));
    assert_eq!(found.len(), 6);
    for (estimate, wanted) in found {
        assert_eq!(estimate.n, wanted["n"]);
        assert_near(estimate.mean * estimate.n as f64, number(&wanted["correct"]), 1e-9);
    }
    assert!(cell.breakdowns.iter().any(|part| part.value == "recipe_detail_preferences"));
}

#[test]
fn repeated_horizonbench_lines_count_once_and_missing_ones_show() {
    let (dir, lines) =
        (temp_dir(), fs::read_to_string(fixture("results_demo_model.jsonl")).unwrap());
    fs::write(dir.path().join("results_twice.jsonl"), lines.repeat(2)).unwrap();
    fs::write(dir.path().join("results_failing.jsonl"), lines.lines().last().unwrap()).unwrap();
    let cells = Folder::merge(&[dir.path()]).unwrap().summary.cells;
    let counts = cells.iter().map(|cell| (&*cell.model, cell.scored, cell.not_run));
    assert_eq!(Vec::from_iter(counts), [("failing", 1, 9), ("twice", 10, 0)]);
}

#[test]
fn horizonbench_results_are_written_as_they_were_read() {
    let original = fixture("results_demo_model.jsonl");
    let folder = Folder::merge(&[&original]).unwrap();
    let written = evalsweep_results::originals::export(folder.path()).unwrap().remove(0);
    assert!(written.ends_with("raw_seed0/results_demo_model.jsonl"));
    let [before, after] = [original, written].map(|path| -> Vec<Value> {
        let text = fs::read_to_string(path).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    });
    assert_eq!(before.len(), after.len());
    for (before, after) in before.iter().zip(&after) {
        assert!(before.as_object().unwrap().iter().all(|(key, value)| after[key] == *value));
    }
}

#[test]
fn horizonbenchs_scripts_find_a_model_under_the_name_that_they_know() {
    let mut info = info(&[], 4);
    info.datasets[0].task = "horizon".into();
    let models = ["bedrock/us.anthropic.claude-v1:0", "openai/gpt-4.1"];
    let folder = Folder::write(info, models.into_iter().flat_map(|model| rows(model, 3, 4)));
    evalsweep_results::originals::export(folder.path()).unwrap();
    let dir = folder.path().join("original/data/raw_seed0/for-scripts");
    for name in ["anthropic.claude-v1:0", "gpt-4.1", "gpt-4.1_nothink"] {
        assert!(dir.join(format!("results_{name}.jsonl")).exists(), "{name}");
    }
}

#[test]
fn next_message_results_are_read_however_they_were_saved() {
    let utf16 = format!("\u{feff}{RUNNER_CSV}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let spreadsheet = RUNNER_CSV.replace(',', ";").replace('\n', "\r\n").replace("True", "TRUE");
    let dir = temp_dir();
    for (run, bytes) in [RUNNER_CSV.into(), utf16, spreadsheet.into_bytes()].iter().enumerate() {
        fs::write(dir.path().join(format!("run{run}.csv")), bytes).unwrap();
    }
    let summary = Folder::merge(&[dir.path()]).unwrap().summary;
    let cell = &summary.cells[0];
    assert_eq!((cell.scored, cell.no_answer, cell.errors), (9, 3, 3));
    assert_eq!(Vec::from_iter(cell.seed_scores.iter().map(|seed| seed.score)), [1.0 / 3.0; 3]);
    assert_eq!(summary.info.datasets[0].chance, Some(0.25));
}

#[test]
fn next_message_results_survive_a_round_trip() {
    let answered = |row: Row| Row {
        seed: 42,
        expected: "A".into(),
        predicted: if row.score == Some(1.0) { "A" } else { "B" }.into(),
        tags: tags(&[("channel", "general")]),
        ..row
    };
    let all = rows("../gpt-4.1", 3, 4).into_iter().map(answered);
    let mut info = viewed(json!({ "tags": ["channel"] }));
    let own_task = Folder::write(info.clone(), all.clone());
    assert!(evalsweep_results::originals::export(own_task.path()).unwrap_err().is_bad_input());
    info.datasets[0].task = "next-message".into();
    let folder = Folder::write(info, all);
    let written = evalsweep_results::originals::export(folder.path()).unwrap();
    let dir = folder.path().join("original/data");
    assert_eq!(written[0], dir.join("---gpt-4-1_raw_seed42.csv"));
    let metadata: Value = serde_json::from_slice(&fs::read(&written[1]).unwrap()).unwrap();
    assert_eq!(
        metadata["results"]["channel_accuracy"]["general"],
        json!({ "accuracy": 0.75, "count": 4 })
    );

    let summary = Folder::merge(&[&dir]).unwrap().summary;
    let cell = summary.cell("data-imported", "../gpt-4.1", "raw").unwrap();
    assert_eq!(cell.seed_scores, folder.summary.cells[0].seed_scores);
}

#[test]
fn other_benchmarks_have_no_original_format() {
    let folder = Folder::write(info(&["m"], 1), rows("m", 1, 1));
    assert!(evalsweep_results::originals::export(folder.path()).unwrap_err().is_bad_input());
}
