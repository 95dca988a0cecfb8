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
fn a_race_has_no_verdict_until_failed_units_are_mended() {
    let lab =
        with_users("models = ['openai/p10', 'openai/p90', 'openai/p50']\nbest = 1\nretries = 0");
    let provider = Provider::scripted(|call| match call.row.unwrap() % 10 {
        0 if call.model == "p50" && call.attempt == 1 => Answer::error(500, "server_error", "no"),
        _ => by_skill(call),
    });
    let rulings =
        || Value::from_iter(lab.cells().iter().map(|cell| json!([cell["stopped"], cell["best"]])));
    lab.run(&provider, "").exits(3);
    assert_eq!(rulings(), json!([["undecided", null], ["undecided", null], ["undecided", null]]));
    lab.run(&provider, "").exits(0);
    assert_eq!(rulings(), json!([["beaten", false], ["decided", true], ["beaten", false]]));
    assert!(provider.count() < 500);
}

#[test]
fn a_small_window_wins_no_race() {
    let lab = with_users("models = ['openai/p95', 'openai/p70']\nbest = 1");
    let provider = Provider::scripted(|call| match call.row.unwrap() % 2 {
        0 if call.model == "p95" => {
            Answer::error(400, "context_length_exceeded", "maximum context length")
        }
        _ => by_skill(call),
    });
    lab.run(&provider, "").exits(0).says("too long");
    let cells = lab.cells();
    assert_eq!(
        json!([cells[0]["best"], cells[0]["rank"], cells[1]["best"]]),
        json!([false, 2, true])
    );
}

#[test]
fn a_rule_takes_nothing_from_a_run_that_is_whole() {
    let (lab, provider) = (with_users(""), Provider::start());
    lab.run(&provider, "").exits(0);
    lab.run(&provider, "--precision 9").exits(0);
    lab.assert_exact(4 * USERS);
}

#[test]
fn a_few_large_histories_are_clusters_and_are_sampled_within() {
    let (lab, provider) = (Lab::empty(), Provider::scripted(|_| Answer::Text("yes".into())));
    let row = |it: usize| {
        let (history, answer) =
            (format!("Diary {}. {}", it / 100, "Rain. ".repeat(300)), ["yes", "no"][it % 2]);
        json!({ "context": history, "question": format!("Day {it}?"), "answer": answer })
            .to_string()
            + "\n"
    };
    lab.write("items.jsonl", &(0..600).map(row).collect::<String>());
    lab.grid("precision = 7");
    lab.run(&provider, "").exits(0);
    let (cell, rows) = (&lab.cells()[0], lab.rows());
    assert_eq!(json!([cell["stopped"], cell["clusters"]]), json!(["precision", 6]));
    let first = rows.iter().filter(|row| row["cluster"] == rows[0]["cluster"]).count();
    assert!(provider.count() < 200 && first.abs_diff(rows.len() / 6) <= 1);

    lab.write("task.toml", "question = '{{ question }}'\nexpected = '{{ answer }}'\nhistory = '{{ context }}'\ncluster = ''");
    lab.grid("datasets = [{ path = 'items.jsonl', task = 'task.toml' }]\nmax_items = 150");
    lab.run(&provider, "").exits(0);
    assert_eq!(lab.cells()[0]["clusters"], 150);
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
