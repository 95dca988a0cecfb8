//! A run in one process: the grid, resuming, and what an edit costs.

use evalsweep_testkit::{RedisServer, data::Horizon, provider::Provider, wait_until};

use crate::lab::Lab;

#[test]
fn a_grid_gives_every_row_once_and_each_summary_is_bought_once_for_all_models() {
    let (lab, provider) = (Lab::with_items(6), Provider::start());
    lab.grid("models = ['openai/a', 'anthropic/b']\ncontext_modes = ['none', 'raw:2', 'raw', 'summary']\nsummarizer = 'openai/digest'");
    let table = lab.run(&provider, "").exits(0).says("score.png").stdout();
    lab.assert_exact(48);
    assert!(table.contains("anthropic/b") && table.contains("50.0"), "{table}");
    assert!(lab.cells().iter().all(|cell| cell["score"] == 0.5 && cell["planned"] == 6));
    let calls = provider.calls();
    assert_eq!((calls.len(), calls.iter().filter(|call| call.model == "digest").count()), (54, 6));
    let billed: usize =
        calls.iter().filter(|call| call.model != "digest").map(|call| call.tokens()).sum();
    assert_eq!(
        lab.rows().iter().map(|row| row["input_tokens"].as_u64().unwrap()).sum::<u64>(),
        billed as u64
    );
}

#[test]
fn an_edit_pays_only_for_what_it_makes_new() {
    let (lab, provider) = (Lab::with_items(4), Provider::start());
    for (keys, calls, units) in [
        ("max_items = 2", 2, 2),
        ("", 2, 4),
        ("timeout_seconds = 9\nretries = 1", 0, 4),
        ("models = [{ id = 'openai/m', name = 'renamed' }]", 0, 4),
        ("temperature = 0.5", 4, 4),
        ("models = [{ id = 'openai/m', reasoning_effort = 'low' }]", 4, 4),
        ("seeds = [0, 1, 2, 3, 4]", 16, 20),
    ] {
        let before = provider.count();
        lab.grid(keys);
        lab.run(&provider, "").exits(0);
        assert_eq!(provider.count() - before, calls, "{keys}");
        lab.assert_exact(units);
    }
}

#[test]
fn a_corrected_label_is_scored_from_the_stored_reply() {
    let (lab, provider) = (Lab::with_items(2), Provider::start());
    lab.run(&provider, "").exits(0);
    let corrected =
        lab.read("items.jsonl").replace(r#""correct_letter":"B""#, r#""correct_letter":"C""#);
    lab.write("items.jsonl", &corrected);
    lab.run(&provider, "").exits(0);
    assert_eq!((provider.count(), &lab.cells()[0]["score"]), (2, &1.0.into()));
}

#[test]
fn a_killed_run_repeats_only_its_calls_in_flight_with_either_store() {
    let redis = RedisServer::start(&[]);
    for store in [String::new(), format!("--redis {}", redis.url())] {
        let (lab, provider) = (Lab::with_items(50), Provider::start());
        provider.hold_after(40);
        let mut run = lab.run(&provider, &format!("--concurrency 3 {store}"));
        wait_until("three held calls", || provider.count() == 43);
        run.kill();
        provider.release();
        lab.run(&provider, &format!("--concurrency 8 {store}")).exits(0);
        lab.assert_exact(50);
        assert_eq!(provider.count(), 53);
    }
}

#[test]
fn ctrl_c_keeps_the_calls_in_flight_and_a_second_run_is_refused_meanwhile() {
    let (lab, provider) = (Lab::with_items(200), Provider::start());
    provider.hold_after(10);
    let mut run = lab.run(&provider, "--concurrency 4");
    wait_until("four held calls", || provider.count() == 14);
    lab.run(&provider, "").exits(2).says("out");
    run.signal("INT").says("Ctrl-C");
    provider.release();
    run.exits(130);
    assert_eq!(lab.rows().len(), provider.count());
    lab.run(&provider, "").exits(0);
    lab.assert_exact(200);
    assert_eq!(provider.count(), 200);
}

#[test]
fn fresh_buys_anew_and_keeps_the_old_checkpoint() {
    let (lab, provider) = (Lab::with_items(3), Provider::start());
    lab.run(&provider, "--name first").exits(0);
    lab.run(&provider, "--name first --fresh").exits(0).says("first~1");
    assert_eq!(provider.count(), 6);
    lab.run(&provider, "--name first~1").exits(0);
    assert_eq!(provider.count(), 6);
}

#[test]
fn shared_histories_go_shortest_first_and_marks_leave_the_text_alone() {
    let lab = Lab::with_items(0);
    Horizon { users: 2, items_per_user: 4, sessions: 3, exchanges: 20 }
        .write(&lab.path("items.jsonl"));
    lab.grid("models = ['anthropic/m']");
    let [ordered, unordered] = ["", "--fresh --no-prefix-order"].map(|flags| {
        let provider = Provider::start();
        lab.run(&provider, flags).exits(0);
        lab.assert_exact(8);
        provider.calls()
    });
    for user in 0..2 {
        assert!(
            ordered
                .iter()
                .filter(|call| call.row.unwrap() % 2 == user)
                .map(|call| call.tokens())
                .is_sorted()
        );
    }
    for call in &unordered {
        let marked = ordered.iter().find(|other| other.row == call.row).unwrap();
        assert_eq!(marked.prompt, call.prompt);
        assert!(marked.body.to_string().contains("cache_control"));
        assert!(!call.body.to_string().contains("cache_control"));
    }
}

#[test]
fn show_prints_the_prompt_that_was_sent() {
    let (lab, provider) = (Lab::with_items(1), Provider::start());
    lab.run(&provider, "").exits(0);
    assert!(
        lab.start("show out --row 0").exits(0).stdout().contains(provider.calls()[0].prompt.trim())
    );
}

#[test]
fn no_slip_buys_a_folders_calls_again_or_replaces_its_results() {
    let (lab, provider) = (Lab::with_items(3), Provider::start());
    lab.run(&provider, "").exits(0);
    let said = lab.run(&provider, "--fresh --max-items 1").exits(0).stderr();
    let earlier = said.split('`').find(|word| word.ends_with("~1")).unwrap();
    lab.run(&provider, &format!("--name {earlier}")).exits(0);
    lab.start("run --models baseline/random --datasets items.jsonl --out other").exits(0);
    lab.start("report other --out out").exits(2).says("would be replaced");
    std::fs::remove_file(lab.path("out/checkpoint.sqlite")).unwrap();
    lab.run(&provider, "").exits(0).says("Reused");
    lab.assert_exact(3);
    assert_eq!(provider.count(), 4);
}
