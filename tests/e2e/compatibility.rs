//! What earlier releases stored must open, whole, and resume with no call.
//!
//! Each folder of `stored/` was written by the release that introduced its format. Never write one
//! again: a new format gets a new folder beside them.

use std::{fs, path::PathBuf};

use evalsweep_testkit::{RedisServer, provider::Provider};
use serde_json::{Value, json};

use crate::lab::Lab;

fn releases() -> Vec<PathBuf> {
    let stored = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/stored")).unwrap();
    let releases: Vec<PathBuf> = stored.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

/// The program that a stored grid may name. It notes in `asked.txt` each line that it is sent.
const PROGRAM: &str = "--endpoint mine=exec:./program.py";

fn scores(lab: &Lab, folder: &str) -> Vec<Value> {
    lab.rows_of(folder).iter().map(|row| json!([row["score"], row["metrics"]])).collect()
}

#[track_caller]
fn assert_nothing_was_bought(lab: &Lab, provider: &Provider) {
    assert_eq!(provider.count(), 0);
    assert!(!lab.path("asked.txt").exists(), "the program was asked again");
}

/// Later releases may add columns.
fn assert_holds(rows: &[Value], stored: &[Value]) {
    assert_eq!(rows.len(), stored.len());
    for (row, stored) in rows.iter().zip(stored) {
        // Up to format 3, a part of a cost was given as the full one.
        let is_dropped =
            |column: &str| column == "full_cost_usd" && row["has_unpriced_helper"] == true;
        assert!(
            stored
                .as_object()
                .unwrap()
                .iter()
                .all(|(column, value)| row[column] == *value || is_dropped(column)),
            "{row}\n{stored}"
        );
    }
}

#[test]
fn a_stored_sqlite_checkpoint_resumes_with_no_call() {
    for release in releases() {
        let (lab, provider) = (Lab::copy_of(&release), Provider::start());
        let stored = lab.rows_of("folder");
        lab.start_with(&provider, &format!("run grid.toml --out folder {PROGRAM}")).exits(0);
        assert_holds(&lab.rows_of("folder"), &stored);

        // Another id makes each result anew, which only the stored calls can pay for.
        lab.write(
            "horizon.jsonl",
            &lab.read("horizon.jsonl").replace("{\"id\": \"", "{\"id\": \"new-"),
        );
        lab.start_with(&provider, &format!("run grid.toml --out folder {PROGRAM}")).exits(0);
        assert!(lab.read("folder/results.csv").contains("new-"));
        assert_nothing_was_bought(&lab, &provider);
    }
}

/// A new run has no results, so every request must hash to the key that its reply was stored under.
#[test]
fn stored_replies_give_the_same_scores_in_a_new_run() {
    for release in releases() {
        let (lab, provider) = (Lab::copy_of(&release), Provider::start());
        lab.run(&provider, &format!("--reuse folder {PROGRAM}")).exits(0);
        assert_eq!(scores(&lab, "out"), scores(&lab, "folder"));
        assert_nothing_was_bought(&lab, &provider);
    }
}

#[test]
fn a_stored_redis_checkpoint_resumes_with_no_call() {
    for release in releases() {
        let (lab, provider) = (Lab::copy_of(&release), Provider::start());
        let redis =
            RedisServer::start(&["--appendonly", "no", "--dir", lab.path("").to_str().unwrap()]);
        lab.run(&provider, &format!("--redis {} --volatile-redis {PROGRAM}", redis.url())).exits(0);
        assert_eq!(scores(&lab, "out"), scores(&lab, "folder"));
        assert_nothing_was_bought(&lab, &provider);
    }
}

#[test]
fn a_stored_output_folder_is_read_and_a_newer_one_is_refused() {
    for release in releases() {
        let lab = Lab::copy_of(&release);
        lab.start("report folder --out out").exits(0);
        assert_holds(&lab.rows(), &lab.rows_of("folder"));
        lab.start("compare folder retrieve:2 raw").exits(0);

        let mut summary: Value = serde_json::from_str(&lab.read("folder/summary.json")).unwrap();
        summary["format"] = 999.into();
        lab.write("folder/summary.json", &summary.to_string());
        lab.start("report folder").exits(2).says("999");
    }
}
