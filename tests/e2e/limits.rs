//! Limits and money. Only lower bounds on time are checked, which a busy machine cannot break.

use std::time::Duration;

use evalsweep_testkit::{
    data::Horizon,
    provider::{Answer, Provider},
    wait_until,
};
use serde_json::Value;

use crate::lab::{Fleet, Lab};

const PRICED: &str = "models = [{ id = 'openai/m', price = { input = 1000, output = 0 } }]";

fn bill(provider: &Provider) -> f64 {
    provider.calls().iter().map(|call| call.tokens() as f64 / 1000.0).sum()
}

#[test]
fn four_workers_stay_under_one_token_limit_and_one_concurrency() {
    let (lab, provider) = (Lab::with_items(60), Provider::start());
    lab.grid("max_tokens = 8\n[[limits]]\nscope = 'openai'\ntokens_per_minute = 600_000\nconcurrency = 3");
    let fleet = Fleet::start(&lab, "");
    let _workers = [(); 4].map(|()| fleet.worker(&provider, ""));
    let started = std::time::Instant::now();
    fleet.submit().exits(0);
    lab.assert_exact(60);
    let mut tokens = 0;
    for call in provider.calls() {
        tokens += call.tokens();
        assert!(tokens as f64 <= 10_000.0 * ((call.at - started).as_secs_f64() + 1.0));
    }
    assert!(provider.most_in_flight() <= 3);
}

#[test]
fn a_429_pauses_the_model_and_uses_up_neither_retries_nor_the_timeout() {
    let provider = Provider::scripted(|call| match call.attempt {
        ..=3 if call.row == Some(0) => Answer::Throttled(1500),
        _ => call.usual(),
    });
    let lab = Lab::with_items(10);
    lab.grid("retries = 0\ntimeout_seconds = 4");
    lab.run(&provider, "--concurrency 1").exits(0);
    lab.assert_exact(10);
    for pair in
        provider.calls().windows(2).filter(|pair| pair[0].row == Some(0) && pair[0].attempt <= 3)
    {
        assert!(pair[1].at - pair[0].at >= Duration::from_millis(1500));
    }
}

#[test]
fn a_request_that_can_never_fit_its_limit_fails_without_a_call() {
    let (lab, provider) = (Lab::with_items(2), Provider::start());
    lab.grid("max_tokens = 8\n[[limits]]\nscope = 'openai/m'\ntokens_per_minute = 100");
    lab.run(&provider, "").exits(3).says("100 tokens a minute");
    assert_eq!((provider.count(), lab.rows()[0]["status"].as_str()), (0, Some("error")));
}

#[test]
fn a_long_queue_starts_at_once_and_keeps_to_its_slots() {
    let (lab, provider) = (Lab::with_items(100), Provider::start());
    lab.grid(&format!("seeds = {:?}", Vec::from_iter(0..200)));
    provider.hold_after(100);
    let _run = lab.run(&provider, "--concurrency 12");
    wait_until("every slot to fill", || provider.count() >= 112);
    assert_eq!(provider.most_in_flight(), 12);
}

#[test]
fn huge_prompts_in_flight_are_bounded_by_memory_and_not_by_slots() {
    let (lab, provider) = (Lab::with_items(0), Provider::start());
    Horizon { items_per_user: 1, ..Horizon::long(8) }.write(&lab.path("items.jsonl"));
    lab.run(&provider, "--concurrency 64 --memory-mb 3").exits(0);
    lab.assert_exact(8);
    assert!(provider.most_in_flight() <= 2);
}

#[test]
fn a_budget_holds_across_a_crash_and_a_raised_one_resumes() {
    let (lab, provider) = (Lab::with_items(100), Provider::start());
    lab.grid(PRICED);
    let plan: Value =
        serde_json::from_str(&lab.start("plan grid.toml --json").exits(0).stdout()).unwrap();
    provider.hold_after(10);
    let mut run = lab.run(&provider, "--budget-usd 30 --concurrency 6");
    wait_until("six held calls", || provider.count() == 16);
    run.kill();
    provider.release();
    run.restart().exits(3).says("budget");
    assert!((27.0..=30.0).contains(&bill(&provider)), "${}", bill(&provider));

    lab.run(&provider, "--budget-usd 1000").exits(0);
    lab.assert_exact(100);
    assert_eq!(provider.count(), 106);
    let cost: f64 = lab.rows().iter().map(|row| row["cost_usd"].as_f64().unwrap()).sum();
    assert!(
        (plan["cost_usd"].as_f64().unwrap() / cost - 1.0).abs() < 0.25,
        "{plan} against ${cost}"
    );
}

#[test]
fn an_unknown_price_is_empty_until_the_grid_gives_one() {
    let (lab, provider) = (Lab::with_items(2), Provider::start());
    lab.run(&provider, "--budget-usd 5").exits(2).says("price");
    lab.run(&provider, "").exits(0);
    assert!(lab.rows()[0]["cost_usd"].is_null());
    lab.grid(PRICED);
    lab.run(&provider, "").exits(0);
    assert!((lab.cells()[0]["cost_usd"].as_f64().unwrap() - bill(&provider)).abs() < 1e-9);
    assert_eq!(provider.count(), 2);
}
