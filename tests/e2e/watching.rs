//! `status`, `pause` and `resume`, and what a run says at its end.

use std::os::unix::fs::PermissionsExt;

use evalsweep_testkit::{Process, provider::Provider, wait_until};
use serde_json::Value;

use crate::lab::{Fleet, Lab};

fn models(mut status: Process) -> Vec<Value> {
    let answer: Value = serde_json::from_str(&status.exits(0).stdout()).unwrap();
    answer["runs"][0]["models"].as_array().unwrap().clone()
}

fn calls_of(provider: &Provider, model: &str) -> usize {
    provider.calls().iter().filter(|call| call.model == model).count()
}

#[test]
fn one_model_of_a_local_run_is_paused_and_nothing_is_bought_twice() {
    let (lab, provider) = (Lab::with_items(30), Provider::start());
    lab.grid("name = 'sweep'\nmodels = ['openai/a', 'openai/b']");
    provider.hold_after(10);
    let mut run = lab.run(&provider, "--concurrency 4");
    wait_until("held calls", || provider.count() == 14);
    assert_eq!(lab.path("out/.live.json").metadata().unwrap().permissions().mode() & 0o077, 0);
    lab.start("pause --out out --model openai/c").exits(2).says("no model `openai/c`");
    lab.start("pause --out out --model openai/a").exits(0).says("1 of the 2 models");
    let before = calls_of(&provider, "a");
    provider.release();
    wait_until("the other model", || models(lab.start("status out --json"))[1]["done"] == 30);
    assert_eq!(models(lab.start("status --json"))[0]["waiting_for"], "resume");
    assert_eq!(calls_of(&provider, "a"), before);
    run.says("openai/a is paused");

    lab.start("resume out").exits(0);
    run.exits(0);
    lab.assert_exact(60);
    assert_eq!(provider.count(), 60);
    assert!(!lab.path("out/.live.json").exists());
    lab.start("pause out").exits(2).says("no run");
    let expected = "\
Workers: 0. Runs: 1.

sweep: finished, 60/60 units
model      done  failed  running  units/s  spent  left  waiting
openai/a  30/30       0        0      0.0      -     -
openai/b  30/30       0        0      0.0      -     -

Scores so far
items
  model            raw
  openai/a  50.0 ±16.8
  openai/b  50.0 ±16.8
  Scores in %, with the 95% interval or ± its longer side.
";
    assert_eq!(lab.start("status --out out").exits(0).says("last written").stdout(), expected);
}

#[test]
fn a_fleets_pause_outlasts_its_coordinator_and_a_new_submission() {
    let (lab, provider) = (Lab::with_items(10), Provider::start());
    let mut fleet = Fleet::start(&lab, "");
    fleet.client("run grid.toml --name sweep --detach").exits(0);
    fleet.client("pause").exits(2).says("name the run");
    fleet.client("pause --out out").exits(0);
    fleet.coordinator.restart();
    let (_worker, mut run) = (fleet.worker(&provider, ""), fleet.submit());
    run.says("is paused");
    wait_until("the worker", || fleet.metric("evalsweep_workers") == 1.0);
    assert_eq!((provider.count(), fleet.metric("evalsweep_units_pending")), (0, 0.0));
    fleet.client("resume sweep").exits(0);
    run.exits(0);
    fleet.client("pause sweep").exits(2).says("not running");
}

#[test]
fn a_killed_or_foreign_folder_leads_nowhere() {
    let (lab, provider) = (Lab::with_items(10), Provider::start());
    provider.hold_after(0);
    let mut run = lab.run(&provider, "");
    wait_until("a call", || provider.count() > 0);
    run.kill();
    lab.start("status out").exits(2).says("no results yet");
    lab.start("view gone --no-open").exits(2).says("no folder gone");
    lab.start("view . --no-open").exits(2).says("holds no results");
}

#[test]
fn a_budget_stop_is_named_once_for_all_models_and_in_the_report() {
    let (lab, provider) = (Lab::with_items(40), Provider::start());
    let model =
        |index| format!("{{ id = 'openai/m{index}', price = {{ input = 10, output = 10 }} }}");
    let models = Vec::from_iter((0..12).map(model)).join(", ");
    lab.grid(&format!(
        "models = [{models}]\nbudget_usd = 0.5\nmax_tokens = 8\ncontext_modes = ['raw', 'raw:2']"
    ));
    let said = lab.run(&provider, "").exits(3).stderr();
    assert!(said.lines().filter(|line| line.starts_with("warning")).count() <= 10, "{said}");
    lab.start("report out --out again").exits(0).says("the budget of $0.5000 stopped the run");
    assert!(lab.read("again/report.html").contains("stopped the run"));
    assert_eq!(lab.read("again/questions.jsonl").lines().count(), 40);
}
