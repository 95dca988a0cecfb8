use std::{fs, ops::Range};

use evalsweep_results::{Row, RunInfo, Source, Spending, Status, merge};
use serde_json::json;

use crate::support::*;

/// A run of model `m` in which each unit and each verdict costs a dollar.
fn paid(items: Range<u32>, planned: u64) -> Folder {
    let units = items.len() as u64;
    let line = |role: &str| Spending {
        role: role.into(),
        model: "m".into(),
        calls: units,
        input_tokens: 10 * units,
        cost_usd: Some(units as f64),
        ..Spending::default()
    };
    let spending = vec![line(Spending::TESTED), line("judge")];
    let paid = |index| Row { input_tokens: 10, cost_usd: Some(1.0), ..row("m", index, 1.0) };
    Folder::write(RunInfo { spending, ..info(&["m"], planned) }, items.map(paid))
}

#[test]
fn reporting_again_gives_the_same_bytes() {
    let seeded = |row: Row| Row {
        seed: 9 - u64::from(row.row % 2),
        cluster: (row.row % 3).to_string(),
        ..row
    };
    let info = RunInfo { grid: json!({ "seeds": [9, 8] }), ..info(&["b", "a", "idle"], 20) };
    let folder =
        Folder::write(info, [rows("b", 3, 9), rows("a", 5, 9)].concat().into_iter().map(seeded));
    let before = folder.files();
    merge(vec![Source::open(folder.path()).unwrap()], folder.path()).unwrap();
    assert_eq!(folder.files(), before);
}

#[test]
fn a_unit_in_two_folders_counts_and_costs_once() {
    for (first, second) in [(0..8, 0..8), (0..4, 0..8), (4..8, 0..6), (0..4, 4..8)] {
        let merged = Folder::merge(&[paid(first, 8).path(), paid(second, 8).path()]).unwrap();
        let whole = paid(0..8, 8);
        assert_eq!(merged.rows(), whole.rows());
        assert_eq!(merged.summary.cells, whole.summary.cells);
        assert_eq!(merged.summary.info, whole.summary.info);
    }
}

#[test]
fn a_final_result_beats_an_error_in_either_order() {
    let early = [failed("m", 0, Status::Error), failed("m", 1, Status::TooLong)];
    let late = [row("m", 0, 1.0), failed("m", 1, Status::Error)];
    let [early, late] = [early, late].map(|rows| Folder::write(info(&["m"], 2), rows));
    for inputs in [[early.path(), late.path()], [late.path(), early.path()]] {
        let statuses = Folder::merge(&inputs).unwrap().rows().into_iter().map(|row| row.status);
        assert_eq!(Vec::from_iter(statuses), [Status::Ok, Status::TooLong]);
    }
}

#[test]
fn results_that_disagree_keep_the_first_and_say_so() {
    let [first, second] = [1, 2].map(|right| Folder::write(info(&["m"], 2), rows("m", right, 2)));
    let summary = Folder::merge(&[first.path(), second.path()]).unwrap().summary;
    assert_eq!(summary.cells[0].score, Some(0.5));
    assert!(summary.warnings[0].contains("1 had different scores"), "{:?}", summary.warnings);
}

#[test]
fn runs_of_other_seeds_add_up_with_what_they_left_unrun() {
    let run = |seed: u64, done| {
        let info = RunInfo { grid: json!({ "seeds": [seed] }), ..info(&["m"], 10) };
        Folder::write(info, rows("m", 1, done).into_iter().map(|row| Row { seed, ..row }))
    };
    let merged = Folder::merge(&[run(0, 10).path(), run(1, 6).path(), run(2, 0).path()]).unwrap();
    let cell = &merged.summary.cells[0];
    assert_eq!((cell.planned, cell.scored, cell.not_run), (30, 16, 14));
}

#[test]
fn one_name_with_two_meanings_is_refused() {
    let edits: [(fn(&mut RunInfo), _); 3] = [
        (|info| info.models[0].settings = "hotter".into(), "model `m` differs in its"),
        (|info| info.datasets[0].hash = "2".into(), "dataset `data` differs in its"),
        (|info| info.datasets[0].settings = "other".into(), "task, prompt or judge"),
    ];
    let mut usual = info(&["m"], 1);
    usual.datasets[0].settings = "usual".into();
    let first = Folder::write(usual.clone(), rows("m", 1, 1));
    for (edit, wanted) in edits {
        let mut edited = usual.clone();
        edit(&mut edited);
        let second = Folder::write(edited, rows("m", 1, 1));
        let message = Folder::merge(&[first.path(), second.path()]).err().unwrap().to_string();
        assert!(message.contains(wanted), "{message}");
        assert!(message.contains(&second.path().display().to_string()), "{message}");
    }
}

#[test]
fn a_cell_or_a_mode_that_was_made_in_two_ways_is_refused() {
    let run = |model, what: &str, hash: &str| {
        let mut info = info(&[model], 1);
        info.planned[0].decided_by.insert(what.into(), hash.into());
        Folder::write(info, rows(model, 1, 1))
    };
    let merged = |model, what, hash| {
        let merged = Folder::merge(&[run("a", what, "1").path(), run(model, what, hash).path()]);
        merged.map(|folder| folder.summary.warnings.concat()).map_err(|error| error.to_string())
    };
    assert!(
        merged("a", "embedder", "2")
            .unwrap_err()
            .contains("`data, a, raw` differs in its embedder")
    );
    assert!(merged("b", "summarizer", "2").unwrap_err().contains("a different summarizer"));
    assert!(merged("a", "scoring", "2").unwrap().contains("scored by different versions"));
    assert_eq!(merged("b", "summarizer", "1").unwrap(), "");
}

#[test]
fn the_output_may_be_an_input_and_gains_the_calls() {
    let [a, b] = ["a", "b"].map(|model| Folder::write(info(&[model], 3), rows(model, 1, 3)));
    fs::write(a.path().join("calls.jsonl"), "{\"key\":1}\n").unwrap();
    fs::write(b.path().join("calls.jsonl"), "{\"key\":1}\n{\"key\":2}\n").unwrap();
    for _ in 0..2 {
        merge([&a, &b].map(|it| Source::open(it.path()).unwrap()).into(), a.path()).unwrap();
        assert_eq!(a.rows(), [rows("a", 1, 3), rows("b", 1, 3)].concat());
        assert_eq!(a.text("calls.jsonl"), "{\"key\":1}\n{\"key\":2}\n");
    }
}

#[test]
fn rows_alone_are_enough_and_an_empty_folder_is_not() {
    let folder = Folder::write(info(&["m"], 4), rows("m", 1, 4));
    fs::remove_file(folder.path().join("summary.json")).unwrap();
    assert_eq!(Folder::merge(&[folder.path()]).unwrap().summary.cells, folder.summary.cells);
    let error = Folder::merge(&[temp_dir().path()]).err().unwrap();
    assert!(error.is_bad_input() && error.to_string().contains("holds no results"), "{error}");
}

#[test]
fn a_pilot_merges_with_the_full_run_only_if_their_common_rows_are_the_same_items() {
    let run = |hash: &str, items: &[&str]| {
        let mut info = info(&["m"], items.len() as u64);
        info.datasets[0].hash = hash.into();
        let item = |(index, hash): (u32, &&str)| Row {
            item_hash: hash.to_string(),
            ..row("m", index, 1.0)
        };
        Folder::write(info, (0..).zip(items).map(item))
    };
    let (pilot, full, edited) = (run("1", &["a"]), run("2", &["a", "b"]), run("3", &["a", "x"]));
    assert!(Folder::merge(&[pilot.path(), full.path()]).is_ok());
    assert!(Folder::merge(&[pilot.path(), full.path(), edited.path()]).is_err());
}
