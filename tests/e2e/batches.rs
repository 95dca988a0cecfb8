//! Provider batches.

use evalsweep_testkit::{
    provider::{Answer, Provider},
    wait_until,
};

use crate::lab::Lab;

fn batched(items: usize, keys: &str) -> Lab {
    let lab = Lab::with_items(items);
    lab.grid(&format!("models = [{{ id = 'anthropic/m', batch = true, price = {{ input = 1000, output = 0 }} }}]\n{keys}"));
    lab
}

#[test]
fn a_restart_collects_its_batch_even_if_the_id_never_arrived() {
    for id_arrives in [true, false] {
        let (lab, provider) = (batched(20, ""), Provider::start());
        provider.let_batches_end(false);
        provider.let_batch_ids_arrive(id_arrives);
        let mut run = lab.run(&provider, "");
        wait_until("the batch", || provider.count() == 20);
        run.says("batch").kill();
        provider.let_batches_end(true);
        run.restart().exits(0);
        lab.assert_exact(20);
        assert_eq!((provider.count(), provider.batches()), (20, 1));
        let row = &lab.rows()[0];
        assert!(
            (row["cost_usd"].as_f64().unwrap() - row["input_tokens"].as_f64().unwrap() / 2000.0)
                .abs()
                < 1e-9
        );
    }
}

#[test]
fn partial_results_are_kept_and_only_expired_requests_are_sent_again() {
    let provider = Provider::scripted(|call| match call.row.unwrap() {
        0 if call.attempt == 1 => Answer::Never,
        1 => Answer::error(400, "invalid_request_error", "prompt is too long"),
        2 => Answer::Never,
        _ => call.usual(),
    });
    let lab = batched(5, "retries = 1");
    lab.run(&provider, "").exits(3);
    let statuses: Vec<_> = lab.rows().iter().map(|row| row["status"].clone()).collect();
    assert_eq!(statuses, ["ok", "too_long", "error", "ok", "ok"]);
    assert_eq!(provider.count(), 7);
}

#[test]
fn a_batched_prompt_can_hold_a_summary_bought_live() {
    let (lab, provider) = (
        batched(4, "context_modes = ['summary']\nsummarizer = 'openai/digest'"),
        Provider::start(),
    );
    lab.run(&provider, "").exits(0);
    lab.assert_exact(4);
    let asked = provider.calls().into_iter().filter(|call| call.prompt.contains("A short digest."));
    assert_eq!((asked.count(), provider.count(), provider.batches()), (4, 8, 1));
}
