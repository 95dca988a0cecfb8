//! Runs that stop early: by a rule, by a sample of clusters, or by their budget.

use evalsweep_testkit::{
    data::Horizon,
    provider::{Answer, Call, Provider},
    wait_until,
};
use serde_json::{Value, json};

use crate::lab::{Fleet, Lab};

const USERS: usize = 150;

fn with_users(keys: &str) -> Lab {
    let lab = Lab::empty();
    Horizon { users: USERS, items_per_user: 4, sessions: 2, exchanges: 3 }
        .write(&lab.path("items.jsonl"));
    lab.grid(keys);
    lab
}

/// The model `pN` gets about N% right.
fn by_skill(call: &Call) -> Answer {
    let row = call.row.unwrap();
    let is_right =
        (row * 2_654_435_761) % 4_294_967_296 / 7 % 100 < call.model[1..].parse::<usize>().unwrap();
    Answer::Text(char::from(b'A' + ((row + usize::from(!is_right)) % 5) as u8).into())
}

fn units(lab: &Lab) -> Vec<[Value; 3]> {
    lab.rows().iter().map(|row| ["model", "row", "score"].map(|key| row[key].clone())).collect()
}

#[test]
fn a_precision_stops_at_the_same_rows_alone_batched_and_on_a_crashing_fleet() {
    let lab = with_users("models = ['anthropic/p50', 'anthropic/p80']\nprecision = 7");
    let provider = Provider::scripted(by_skill);
    assert!(lab.run(&provider, "").exits(0).stdout().contains("Stopping early skipped"));
    let (alone, calls) = (units(&lab), provider.count());
    assert!(
        alone.len() < 600 && calls <= alone.len() * 11 / 10,
        "{} rows, {calls} calls",
        alone.len()
    );
    for cell in lab.cells() {
        let width = cell["full_ci_high"].as_f64().unwrap() - cell["full_ci_low"].as_f64().unwrap();
        assert!(cell["stopped"] == "precision" && cell["not_run"] == 0 && width <= 0.14, "{cell}");
        assert_eq!(cell["scored"], 4 * cell["clusters"].as_u64().unwrap());
    }
    lab.run(&provider, "--precision 5").exits(0);
    assert!(
        lab.rows().len() > alone.len() && provider.calls().iter().all(|call| call.attempt == 1)
    );

    lab.run(&provider, "--fresh --batch").exits(0);
    assert_eq!(units(&lab), alone);

    std::fs::remove_dir_all(lab.path("out")).unwrap();
    let (mut fleet, provider) = (Fleet::start(&lab, ""), Provider::scripted(by_skill));
    provider.hold_after(150);
    let (_worker, mut client) = (fleet.worker(&provider, "--concurrency 3"), fleet.submit());
    wait_until("150 calls", || provider.count() > 150);
    fleet.coordinator.restart();
    provider.release();
    client.exits(0);
    assert_eq!(units(&lab), alone);
    assert!(fleet.client("status sweep").exits(0).stdout().contains("precision"));
}

#[test]
fn a_race_names_the_best_though_some_units_fail() {
    let lab =
        with_users("models = ['openai/p10', 'openai/p90', 'openai/p50']\nbest = 1\nretries = 0");
    let provider = Provider::scripted(|call| match call.row.unwrap() % 40 {
        0 if call.model == "p50" => Answer::error(500, "server_error", "no"),
        _ => by_skill(call),
    });
    lab.run(&provider, "").exits(3);
    let cells =
        Vec::from_iter(lab.cells().iter().map(|cell| json!([cell["stopped"], cell["best"]])));
    assert_eq!(
        cells,
        [json!(["beaten", false]), json!(["decided", true]), json!(["beaten", false])]
    );
    assert!(provider.count() < 500);
}

#[test]
fn a_stopped_model_ends_a_race_without_a_verdict() {
    let lab = with_users("models = ['openai/p10', 'openai/locked']\nbest = 1");
    let provider = Provider::scripted(|call| {
        if call.model == "locked" { Answer::error(401, "no", "no") } else { by_skill(call) }
    });
    lab.run(&provider, "").exits(3).says("the race's next look, which needs openai/locked");
    assert!(lab.cells().iter().all(|cell| cell["best"].is_null()));
}

#[test]
fn a_sample_of_clusters_is_whole_and_a_larger_one_only_adds() {
    let (lab, provider) = (with_users(""), Provider::start());
    for clusters in [5, 9] {
        lab.run(&provider, &format!("--sample-clusters {clusters}")).exits(0);
        assert_eq!(
            (&lab.cells()[0]["clusters"], provider.count()),
            (&json!(clusters), 4 * clusters)
        );
    }
    lab.run(&provider, "--sample-clusters 9 --precision 3")
        .exits(0)
        .says("too few for a first look");
}

#[test]
fn half_done_users_are_kept_but_not_scored() {
    let (lab, provider) = (with_users(""), Provider::start());
    provider.hold_after(60);
    let mut run = lab.run(&provider, "--concurrency 8");
    wait_until("60 calls", || provider.count() > 60);
    run.signal("INT").says("Interrupted");
    provider.release();
    run.exits(130);
    let (cell, rows) = (&lab.cells()[0], lab.rows());
    let half_done = rows.iter().filter(|row| row["half_done"] == true).count();
    assert!(
        half_done > 0 && rows.len() == provider.count() && cell["scored"] == rows.len() - half_done,
        "{cell}"
    );
    assert_eq!(cell["scored"], 4 * cell["clusters"].as_u64().unwrap());
}

#[test]
fn a_short_budget_finishes_the_users_that_it_starts() {
    let (lab, provider) = (
        with_users(
            "models = [{ id = 'openai/m', max_tokens = 1, price = { input = 100, output = 0 } }]",
        ),
        Provider::start(),
    );
    lab.run(&provider, "--budget-usd 10").exits(3);
    assert!(
        lab.rows().len() > 80 && lab.cells()[0]["half_done"].as_u64() < Some(8),
        "{}",
        lab.cells()[0]
    );
}

#[test]
fn a_rule_is_checked_and_foreseen() {
    let lab = with_users("models = ['openai/a', 'openai/b']");
    for (flags, fault) in [
        ("--precision 0", "precision"),
        ("--best 1 --margin 0", "margin"),
        ("--best 2", "below the number of cells"),
    ] {
        lab.start(&format!("plan grid.toml {flags}")).exits(2).says(fault);
    }
    assert!(
        lab.start("plan grid.toml --precision 7")
            .exits(0)
            .stdout()
            .contains("Stopping early, it needs")
    );
}
