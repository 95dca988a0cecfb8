//! What earlier releases stored must open, whole, and resume with no call.
//!
//! Each folder of `stored/` was written by the release that introduced its format. Never write one
//! again: a new format gets a new folder beside them.

use std::{fs, path::PathBuf};

use evalsweep_testkit::{RedisServer, provider::Provider};
use serde_json::Value;

use crate::lab::Lab;

fn releases() -> Vec<PathBuf> {
    let stored = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/stored")).unwrap();
    let releases: Vec<PathBuf> = stored.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

/// Later releases may add columns.
fn assert_holds(rows: &[Value], stored: &[Value]) {
    assert_eq!(rows.len(), stored.len());
    for (row, stored) in rows.iter().zip(stored) {
        assert!(
            stored.as_object().unwrap().iter().all(|(column, value)| row[column] == *value),
            "{row}\n{stored}"
        );
    }
}

#[test]
fn a_stored_sqlite_checkpoint_resumes_with_no_call() {
    for release in releases() {
        let (lab, provider) = (Lab::copy_of(&release), Provider::start());
        let stored = lab.rows_of("folder");
        lab.start_with(&provider, "run grid.toml --out folder").exits(0);
        assert_holds(&lab.rows_of("folder"), &stored);

        // Another id makes each result anew, which only the stored calls can pay for.
        lab.write(
            "horizon.jsonl",
            &lab.read("horizon.jsonl").replace("{\"id\": \"", "{\"id\": \"new-"),
        );
        lab.start_with(&provider, "run grid.toml --out folder").exits(0);
        assert!(lab.read("folder/results.csv").contains("new-"));
        assert_eq!(provider.count(), 0);
    }
}

#[test]
fn a_stored_redis_checkpoint_resumes_with_no_call() {
    for release in releases() {
        let (lab, provider) = (Lab::copy_of(&release), Provider::start());
        let redis =
            RedisServer::start(&["--appendonly", "no", "--dir", lab.path("").to_str().unwrap()]);
        lab.run(&provider, &format!("--redis {}", redis.url())).exits(0);
        let scores =
            |folder| Vec::from_iter(lab.rows_of(folder).iter().map(|row| row["score"].clone()));
        assert_eq!((scores("out"), provider.count()), (scores("folder"), 0));
    }
}

#[test]
fn a_stored_output_folder_is_read_and_a_newer_one_is_refused() {
    for release in releases() {
        let lab = Lab::copy_of(&release);
        lab.start("report folder --out out").exits(0);
        assert_holds(&lab.rows(), &lab.rows_of("folder"));
        lab.start("compare folder none raw").exits(0);

        let mut summary: Value = serde_json::from_str(&lab.read("folder/summary.json")).unwrap();
        summary["format"] = 999.into();
        lab.write("folder/summary.json", &summary.to_string());
        lab.start("report folder").exits(2).says("999");
    }
}
