//! Replies that were paid for elsewhere, and stores that lose things.

use std::fs;

use evalsweep_testkit::{
    data::Horizon,
    provider::{Answer, Provider},
    wait_until,
};
use serde_json::Value;

use crate::lab::{Fleet, Lab};

const PRICED: &str = "models = [{ id = 'openai/m', price = { input = 1000, output = 0 } }]";

#[test]
fn a_pilot_is_reused_outside_the_budget_and_outlives_its_source() {
    let (lab, provider) = (Lab::with_items(10), Provider::start());
    lab.grid(PRICED);
    lab.start_with(&provider, "run grid.toml --out pilot --max-items 4").exits(0);
    let plan = lab.start("plan grid.toml --reuse pilot --json").exits(0).stdout();
    assert_eq!(serde_json::from_str::<Value>(&plan).unwrap()["finished_units"], 4);

    let fleet = Fleet::start(&lab, "");
    let _worker = fleet.worker(&provider, "");
    fleet.client("run grid.toml --out whole --name first --reuse pliot").exits(2).says("pliot");
    fleet.client("run grid.toml --out whole --name first --reuse pilot").exits(0);
    fleet.client("run grid.toml --out out --budget-usd 0.01").exits(3).says("`--reuse first`");
    fleet.client("run grid.toml --out out --budget-usd 0.01 --reuse all").exits(0);
    fleet.client("delete first").exits(0);
    fleet.client("run grid.toml --out out --budget-usd 0.01").exits(0);
    lab.assert_exact(10);
    assert!(
        provider.count() == 10 && lab.rows().iter().all(|row| row["cost_usd"].as_f64() > Some(0.0))
    );
    let spending =
        &serde_json::from_str::<Value>(&lab.read("out/summary.json")).unwrap()["spending"];
    assert!(
        spending[0]["role"] == "reused" && spending[0]["calls"] == 10 && spending[1].is_null(),
        "{spending}"
    );
}

#[test]
fn a_folder_goes_on_from_its_calls_whatever_became_of_its_checkpoint() {
    let (lab, provider) = (Lab::with_items(6), Provider::start());
    lab.run(&provider, "").exits(0);
    for content in [None, Some(""), Some("not a database, but long enough to have a header of one")]
    {
        lab.files()
            .iter()
            .filter(|it| it.to_string_lossy().contains("checkpoint"))
            .for_each(|it| fs::remove_file(it).unwrap());
        content.inspect(|content| lab.write("out/checkpoint.sqlite", content));
        lab.start("run grid.toml --out out").exits(0).says("Reused 6");
        lab.assert_exact(6);
    }
    let fleet = Fleet::start(&lab, "");
    let _worker = fleet.worker(&provider, "");
    fleet.client("run grid.toml --out out").exits(0);
    assert_eq!(provider.count(), 6);
}

#[test]
fn a_fresh_run_takes_none_of_the_folders_calls_even_when_it_is_resumed() {
    let (lab, provider) = (Lab::with_items(6), Provider::start());
    lab.run(&provider, "").exits(0);
    provider.hold_after(6);
    let mut fresh = lab.run(&provider, "--fresh --concurrency 1");
    wait_until("a new call", || provider.count() == 7);
    fresh.kill();
    provider.release();
    lab.run(&provider, "").exits(0);
    assert_eq!(provider.count(), 13);
}

#[test]
fn rows_and_replies_that_redis_lost_are_made_again_with_no_call() {
    let (lab, provider) = (Lab::with_items(6), Provider::start());
    let fleet = Fleet::start(&lab, "");
    let _worker = fleet.worker(&provider, "");
    fleet.submit().exits(0);
    let evict =
        "for _, key in ipairs(redis.call('KEYS', '*:[cr][ae]*s')) do redis.call('DEL', key) end";
    let evicted = std::process::Command::new("redis-cli")
        .args(["-u", &fleet.redis.url(), "EVAL", evict, "0"])
        .status();
    assert!(evicted.unwrap().success());
    fleet.submit().exits(3).says("lacks the rows of 6");
    fleet.submit().exits(0);
    lab.assert_exact(6);
    assert_eq!(provider.count(), 6);
}

#[test]
fn a_client_whose_grid_was_replaced_says_so() {
    let (lab, provider) = (Lab::with_items(6), Provider::start());
    let fleet = Fleet::start(&lab, "");
    let mut first = fleet.submit();
    first.says("no worker");
    let mut second = fleet.client("run grid.toml --out other --name sweep --models openai/theirs");
    first.exits(1).says("another grid");
    let _worker = fleet.worker(&provider, "");
    second.exits(0);
}

#[test]
fn a_403_for_one_prompt_fails_only_its_unit_and_for_all_stops_the_model() {
    let forbidden = || Answer::Raw(403, "blocked".into());
    let one = Provider::scripted(
        move |call| if call.row == Some(3) { forbidden() } else { call.usual() },
    );
    let lab = Lab::with_items(40);
    lab.run(&one, "").exits(3);
    assert_eq!(lab.rows().iter().filter(|row| row["status"] == "ok").count(), 39);
    let all = Provider::scripted(move |_| forbidden());
    lab.run(&all, "--fresh").exits(3).says("is stopped");
    assert!(all.count() < 30 && lab.rows().len() < 8, "{}", all.count());
}

#[test]
fn a_summarizers_refusal_for_length_is_replayed_like_a_reply() {
    let provider = Provider::scripted(|call| match call.prompt.len() {
        18_000.. => Answer::error(400, "context_length_exceeded", "maximum context length"),
        _ => call.usual(),
    });
    let lab = Lab::with_items(1);
    Horizon { sessions: 40, ..Horizon::short(1) }.write(&lab.path("items.jsonl"));
    lab.grid("context_modes = ['summary']\nsummarizer = 'openai/digest'");
    lab.run(&provider, "").exits(0);
    let summarizing = || provider.calls().iter().filter(|call| call.model == "digest").count();
    let before = summarizing();
    lab.run(&provider, "--seeds 0 1").exits(0);
    assert!(before > 2 && summarizing() == before, "{before}");
    lab.start("show out --row 0 --seed 1").exits(0);
}

#[test]
fn a_plan_learns_how_much_a_model_writes() {
    let (lab, provider) = (
        Lab::with_items(10),
        Provider::scripted(|_| {
            let choice = serde_json::json!({"message": {"content": "A"}, "finish_reason": "stop"});
            Answer::Raw(
                200,
                serde_json::json!({"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2000}}),
            )
        }),
    );
    lab.run(&provider, "--max-items 2").exits(0);
    let plan: Value =
        serde_json::from_str(&lab.start("plan grid.toml --json").exits(0).stdout()).unwrap();
    assert_eq!(plan["output_tokens"], 20_000);
}
