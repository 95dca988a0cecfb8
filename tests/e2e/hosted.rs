//! Tiers, snapshots and refusals of hosted models.

use evalsweep_testkit::provider::{Answer, Call, Provider};
use serde_json::{Value, json};

use crate::lab::Lab;

fn served(call: &Call, more: Value) -> Answer {
    let Answer::Text(text) = call.usual() else { unreachable!() };
    let mut body = json!({"choices": [{"message": {"content": text}}], "usage": {"prompt_tokens": 1000, "completion_tokens": 1}});
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Answer::Raw(200, body)
}

#[test]
fn flex_waits_for_capacity_costs_half_and_is_in_no_key() {
    let lab = Lab::with_items(6);
    let provider = Provider::scripted(|call| match call.attempt {
        1 | 2 if call.row == Some(3) => Answer::error(429, "resource_unavailable", "Full."),
        _ => served(call, json!({"service_tier": call.body["service_tier"]})),
    });
    lab.grid("retries = 0\nmodels = [{ id = 'openai/m', price = { input = 1000, output = 0 } }]");
    let plan: Value =
        serde_json::from_str(&lab.start("plan grid.toml --json --tier flex").exits(0).stdout())
            .unwrap();
    assert_eq!(
        (&plan["cost_usd"], &plan["models"][0]["cheapest"]),
        (&plan["flex_cost_usd"], &json!("flex"))
    );
    assert!(
        lab.run(&provider, "--tier flex").exits(0).stdout().contains("50.0% of the list price")
    );
    lab.assert_exact(6);
    lab.run(&provider, "").exits(0);
    assert_eq!(provider.count(), 8);
    assert!(lab.rows().iter().all(|row| row["cost_usd"] == 0.5));
}

#[test]
fn a_cell_that_two_snapshots_were_allowed_to_answer_says_so() {
    let lab = Lab::with_items(4);
    lab.grid("models = [{ id = 'openai/m', any_weights = true }]");
    let provider = Provider::scripted(|call| {
        served(call, json!({"model": format!("m-{}", call.row.unwrap() / 2)}))
    });
    lab.run(&provider, "").exits(0).says("m-0 (2 rows), m-1 (2 rows)");
    assert_eq!(lab.rows()[3]["served_model"], "m-1");
}

#[test]
fn a_refusal_that_every_call_gets_stops_the_model() {
    let lab = Lab::with_items(200);
    let provider = Provider::scripted(|call| {
        Answer::error(400, "odd", &format!("Not so, request {:?}.", call.row))
    });
    lab.run(&provider, "--concurrency 4").exits(3).says("every call is refused alike");
    assert!(provider.count() < 20, "{}", provider.count());
}

#[test]
fn a_temperature_that_cannot_be_sent_is_refused_or_left_unrecorded() {
    let (lab, provider) = (Lab::with_items(1), Provider::start());
    lab.grid("models = [{ id = 'o3', temperature = 0.2 }]");
    lab.start("plan grid.toml").exits(2).says("`models[0].temperature`");
    lab.grid("models = ['o3', 'openai/m']\ntemperature = 0.2");
    lab.run(&provider, "").exits(0);
    let summary: serde_json::Value = serde_json::from_str(&lab.read("out/summary.json")).unwrap();
    assert_eq!(
        [0, 1].map(|at| summary["grid"]["models"][at]["settings"]["temperature"].as_f64()),
        [None, Some(0.2)]
    );

    let unsent = "id = 'o3', quirks = { refuses = ['temperature'] }";
    lab.grid(&format!("models = [{{ {unsent}, name = 'cool', temperature = 0.2 }}, {{ {unsent}, name = 'warm', temperature = 0.8 }}]"));
    lab.start("plan grid.toml").exits(2).says("differ only in `temperature`");
}

#[test]
fn horizonbenchs_models_all_have_a_price() {
    let lab = Lab::with_examples();
    let mut run = lab.start("plan horizonbench-25.toml --datasets data/horizon.jsonl --json");
    let plan: Value = serde_json::from_str(&run.exits(0).says("retired").stdout()).unwrap();
    assert_eq!(
        (plan["models"].as_array().unwrap().len(), &plan["unpriced_models"]),
        (25, &json!([]))
    );
}
