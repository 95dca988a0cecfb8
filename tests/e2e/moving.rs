//! A run keeps its replies and its ledger wherever it is taken, and replaces nothing but its own files.

use std::fs;

use evalsweep_testkit::{RedisServer, provider::Provider, wait_until};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::lab::{Fleet, Lab};

const ITEMS: usize = 150;
const IN_FLIGHT: usize = 2;
/// Each call costs exactly this, since the provider bills one output token and the cap is one.
const CALL_USD: f64 = 1.0;

fn grid(lab: &Lab, name: &str, model: usize, budget: usize) {
    lab.grid(&format!(
        "name = '{name}'\nbudget_usd = {budget}\nmax_tokens = 1\n\
         models = [{{ id = 'openai/m', name = 'm{model}', price = {{ input = 0, output = {} }} }}]",
        CALL_USD * 1e6
    ));
}

fn lose_checkpoint(lab: &Lab) {
    lab.files()
        .iter()
        .filter(|it| it.to_string_lossy().contains("out/checkpoint"))
        .for_each(|it| fs::remove_file(it).unwrap());
}

fn wander(seed: u64) {
    let (lab, provider, redis) =
        (Lab::with_items(ITEMS), Provider::start(), RedisServer::start(&[]));
    let fleet = Fleet::start(&lab, "");
    let _worker = fleet.worker(&provider, &format!("--concurrency {IN_FLIGHT}"));
    let here = format!("--concurrency {IN_FLIGHT}");
    let places = [
        here.clone(),
        format!("{here} --redis {}", redis.url()),
        format!("--coordinator {}", fleet.url),
    ];
    let (mut rng, mut home, mut kills, mut is_behind) = (StdRng::seed_from_u64(seed), 0, 0, false);
    for step in 1..=12 {
        let (budget, next, model) = (step * 10, rng.random_range(0..3), rng.random_range(0..2));
        grid(&lab, "another", model, budget);
        if step > 1 {
            lab.run(&provider, &places[next]).exits(2).says("the name `sweep`");
        }
        grid(&lab, "sweep", model, budget);
        if home == 0 && !is_behind && rng.random_bool(0.5) {
            lose_checkpoint(&lab);
        }
        let (before, is_killed) = (provider.count(), rng.random_bool(0.4));
        provider.hold_after(if is_killed { before + 3 } else { usize::MAX });
        let mut run = lab.run(&provider, &places[next]);
        if is_behind && home != 0 && next != home {
            run.exits(2).says("may have paid for more");
            provider.release();
            lab.run(&provider, &places[home]).exits(3);
            is_behind = false;
        } else if is_killed {
            wait_until("calls in flight", || {
                provider.count() > before + 3 && lab.path("out/spec.json").exists()
            });
            run.kill();
            provider.release();
            (home, kills, is_behind) = (next, kills + 1, true);
        } else {
            run.exits(3);
            (home, is_behind) = (next, false);
        }
        assert!(provider.count() as f64 * CALL_USD <= budget as f64, "seed {seed}, step {step}");
    }
    grid(&lab, "sweep", 0, 1000);
    lab.run(&provider, &places[home]).exits(0);
    lab.assert_exact(ITEMS);
    assert!(provider.count() <= ITEMS + kills * IN_FLIGHT, "seed {seed}: {}", provider.count());
}

#[test]
fn a_run_that_wanders_between_stores_keeps_its_budget_and_repeats_only_calls_in_flight() {
    (0..3).for_each(wander);
}

#[test]
fn a_budget_is_not_kept_on_a_guess_when_a_killed_runs_checkpoint_is_lost() {
    let (lab, provider) = (Lab::with_items(20), Provider::start());
    grid(&lab, "sweep", 0, 10);
    provider.hold_after(5);
    let mut run = lab.run(&provider, "--concurrency 1");
    wait_until("six calls", || provider.count() == 6);
    run.kill();
    provider.release();
    lose_checkpoint(&lab);
    lab.run(&provider, "").exits(2).says("is lost");
    lab.run(&provider, "--fresh --reuse out --budget-usd 4").exits(3);
    assert_eq!(provider.count(), 10);
}

#[test]
fn results_that_could_not_be_made_again_are_never_replaced() {
    let (lab, provider) = (Lab::with_items(4), Provider::start());
    for name in ["a", "b", "c"] {
        lab.start_with(&provider, &format!("run grid.toml --out {name} --models openai/{name}"))
            .exits(0);
    }
    lab.start("report a b --out out").exits(0);
    lab.start("report a b --out out").exits(0);
    lab.start("report a c --out out").exits(2).says("openai/b");
    lab.run(&provider, "").exits(2).says("results.csv");
    assert_eq!(lab.rows().len(), 8);

    lab.start_with(&provider, "run grid.toml --out a --models openai/new --fresh").exits(0);
    lab.start("run grid.toml --out again --models openai/a --reuse a/.earlier/1").exits(0);
}

#[test]
fn a_redis_that_may_lose_replies_and_a_link_in_the_clear_are_refused() {
    let (lab, provider) = (Lab::with_items(2), Provider::start());
    for (flags, cause) in
        [(["--appendonly", "no"], "append-only"), (["--maxmemory-policy", "allkeys-lru"], "evict")]
    {
        let redis = RedisServer::start(&flags);
        let redis = format!("--redis {}", redis.url());
        lab.run(&provider, &redis).exits(2).says(cause);
        lab.run(&provider, &format!("{redis} --volatile-redis")).exits(0);
    }
    // These are refused before any connection is made.
    for command in
        ["status --coordinator http://lab.invalid:1", "run grid.toml --redis redis://lab.invalid"]
    {
        lab.start(command).exits(2).says("--plaintext");
    }
}

#[test]
fn what_a_failed_call_cost_counts_and_an_absurd_cost_does_not() {
    let lab = Lab::with_items(40);
    lab.grid("models = ['mine/v1']\nbudget_usd = 1");
    for (cost, flags) in [("0.1", ""), ("1e308", "--fresh")] {
        lab.script(
            "main.py",
            &format!(
                "import json, sys
for line in sys.stdin:
    print(file=open('asked-{cost}', 'a'))
    print(json.dumps({{'id': json.loads(line)['id'], 'error': 'no', 'cost_usd': {cost}}}))"
            ),
        );
        lab.start(&format!("run grid.toml --endpoint mine=exec:./main.py {flags}")).exits(3);
    }
    assert!((8..=10).contains(&lab.read("asked-0.1").len()));
    assert!(
        lab.rows()
            .iter()
            .all(|row| row["detail"].as_str().unwrap().contains("which no call costs"))
    );
}
