//! The files of an output folder.

use std::fs;

use evalsweep_results::{FolderWriter, Row, Status, Summary, read_rows};
use serde_json::Value;

use crate::support::*;

#[test]
fn rows_and_summary_read_back_exactly() {
    let written = vec![
        Row { reply: "=1+1\n\"é\"".into(), cost_usd: Some(0.1 + 0.2), ..row("m", 0, 1.0 / 3.0) },
        Row {
            metrics: [("f1".into(), 0.25)].into(),
            tags: tags(&[("a", "b")]),
            ..row("m", 1, 1.0)
        },
        failed("m", 2, Status::Error),
    ];
    let folder = Folder::write(info(&["m"], 3), written.clone());
    assert_eq!(folder.rows(), written);
    assert_eq!(
        Summary::read(folder.path()).unwrap(),
        Summary { pairs: Vec::new(), hardest: Default::default(), ..folder.summary.clone() }
    );

    let last: Value =
        serde_json::from_str(folder.text("results.jsonl").lines().last().unwrap()).unwrap();
    for key in ["score", "cost_usd", "predicted", "cluster"] {
        assert_eq!(last.get(key), Some(&Value::Null), "{key}");
    }
    let summary: Value = serde_json::from_str(&folder.text("summary.json")).unwrap();
    assert!(summary["format"] == 3 && summary.get("grid").is_some());
}

#[test]
fn columns_that_appear_late_are_in_the_csv() {
    let tagged = Row { tags: tags(&[("z", "a,\n\"b\"")]), ..row("m", 1, 1.0) };
    let measured = Row { metrics: [("f1".into(), -0.5)].into(), ..row("m", 2, 1.0) };
    let folder = Folder::write(info(&["m"], 3), [row("m", 0, 1.0), tagged, measured]);
    assert!(folder.text("results.csv").contains(
        "cost_usd,latency_ms,reasoning_tokens,served_model,half_done,metrics.f1,tags.z\n"
    ));
    let csv = folder.csv("results.csv");
    let extras: Vec<_> = csv.iter().map(|line| (&*line["metrics.f1"], &*line["tags.z"])).collect();
    assert_eq!(extras, [("", ""), ("", "a,\n\"b\""), ("-0.5", "")]);
}

#[test]
fn no_csv_cell_starts_a_formula() {
    let hostile = Row {
        expected: "-12".into(),
        predicted: "-2+3".into(),
        tags: tags(&[("@tag", "+value")]),
        ..row("=model", 0, 1.0)
    };
    let folder = Folder::write(info(&["=model"], 1), [hostile]);
    for name in ["results.csv", "summary.csv", "breakdown.csv"] {
        for field in folder.csv(name)[0].values().filter(|field| *field != "-12") {
            assert!(!field.starts_with(['=', '+', '-', '@']), "{name} has {field}");
        }
    }
    assert_eq!(folder.csv("results.csv")[0]["expected"], "-12");
}

#[test]
fn a_planned_cell_without_rows_is_listed_without_a_score() {
    let folder = Folder::write(info(&["m", "stopped"], 2), rows("m", 1, 2));
    let line = &folder.csv("summary.csv")[1];
    let fields = ["model", "planned", "not_run", "score", "ci_low", "cost_usd"];
    assert_eq!(fields.map(|name| &*line[name]), ["stopped", "2", "2", "", "", ""]);
}

#[test]
fn an_unknown_price_is_empty_and_not_zero() {
    let priced = Row { cost_usd: Some(0.5), input_tokens: 9, ..row("priced", 0, 1.0) };
    let unpriced = Row { input_tokens: 9, ..row("unpriced", 0, 1.0) };
    let all = [priced, failed("priced", 1, Status::Error), unpriced];
    let cells = Folder::write(info(&["priced", "unpriced"], 2), all).csv("summary.csv");
    assert_eq!([&cells[0]["cost_usd"], &cells[1]["cost_usd"]], ["0.5", ""]);
}

#[test]
fn numbers_that_json_cannot_hold_do_not_poison_a_mean() {
    let odd = Row { metrics: [("ratio".into(), f64::INFINITY)].into(), ..row("m", 1, f64::NAN) };
    let folder = Folder::write(info(&["m"], 2), [row("m", 0, 1.0), odd]);
    let cell = &Summary::read(folder.path()).unwrap().cells[0];
    assert_eq!((cell.score, cell.errors), (Some(1.0), 1));
}

#[test]
fn an_unfinished_writer_changes_nothing() {
    let folder = Folder::write(info(&["m"], 2), rows("m", 1, 2));
    let before = folder.files();
    let mut writer = FolderWriter::create(folder.path(), info(&["other"], 1)).unwrap();
    writer.push(row("other", 0, 1.0)).unwrap();
    drop(writer);
    assert_eq!(folder.files(), before);
}

#[test]
fn a_newer_format_is_refused() {
    let folder = Folder::write(info(&["m"], 1), rows("m", 1, 1));
    fs::write(folder.path().join("summary.json"), r#"{"format": 99, "cells": "new"}"#).unwrap();
    let message = Folder::merge(&[folder.path()]).err().unwrap().to_string();
    assert!(message.contains("format 99") && message.contains("upgrade"), "{message}");
}

#[test]
fn a_broken_row_is_named_by_file_and_line() {
    let folder = Folder::write(info(&["m"], 2), rows("m", 1, 2));
    let resaved = folder.text("results.jsonl").replace('\n', "\r\n\r\n");
    fs::write(folder.path().join("results.jsonl"), format!("\u{feff}{resaved}{{\"data")).unwrap();
    let rows: Vec<_> = read_rows(folder.path()).unwrap().collect();
    let [Ok(_), Ok(_), Err(error)] = rows.as_slice() else { panic!("{rows:?}") };
    assert!(error.to_string().contains("results.jsonl, line 5"), "{error}");
}
