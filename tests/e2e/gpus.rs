//! Workers that start their own servers, and the weights that a run is pinned to.

use evalsweep_testkit::{provider::Provider, wait_until};
use serde_json::Value;

use crate::lab::{Fleet, Lab};

fn with_serve_file(models: &str) -> Lab {
    let lab = Lab::with_items(6);
    lab.write("server.py", include_str!("model_server.py"));
    lab.write("serve.toml", &format!("gpus = [4, 5]\ncommand = ['python3', 'server.py', '{{name}}', '{{port}}']\nmodels = [{models}]"));
    lab
}

fn starts(lab: &Lab) -> Vec<Value> {
    let text = std::fs::read_to_string(lab.path("starts.jsonl")).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn engine_has_ended(start: &Value) -> bool {
    let state = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", &start["engine"].to_string()])
        .output();
    matches!(state.unwrap().stdout.trim_ascii().first(), None | Some(b'Z'))
}

#[test]
fn two_gpus_take_each_model_once_and_one_that_cannot_load_stops_alone() {
    let mut lab = with_serve_file(
        "{ name = 'a', path = '/a' }, { name = 'wide', path = '/w', gpus = 2 }, { name = 'broken', path = '/b' },\
         { name = 'tuned', path = '/t', adapter_of = 'a' }, { name = 'unasked', path = '/u' }",
    );
    lab.environment = vec![
        ("EVALSWEEP_TOKEN", "fleet-secret".into()),
        ("OPENAI_API_KEY", "provider-secret".into()),
    ];
    lab.grid("models = ['vllm/a', 'vllm/tuned', 'vllm/wide', 'vllm/broken']");
    lab.start("run grid.toml --out out --serve serve.toml").exits(3).says("the weights are torn");
    let weights =
        Vec::from_iter(lab.rows().iter().step_by(6).map(|row| row["served_model"].clone()));
    assert_eq!(weights, ["/a", "/t on /a", "/w"]);
    let started = starts(&lab);
    assert_eq!(Vec::from_iter(started.iter().map(|it| &it["name"])), ["a", "wide"]);
    assert_eq!(started[1]["env"]["CUDA_VISIBLE_DEVICES"], "4,5");
    assert!(!lab.read("starts.jsonl").contains("-secret"));
    wait_until("the engines to end", || started.iter().all(engine_has_ended));
}

#[test]
fn other_weights_under_one_name_are_refused_until_the_revision_changes() {
    let lab = with_serve_file("{ name = 'a', path = '/step-1' }");
    let run = || lab.start("run grid.toml --out out --serve serve.toml");
    lab.grid("models = ['vllm/a']");
    run().exits(0);
    lab.write("serve.toml", &lab.read("serve.toml").replace("step-1", "step-2"));
    run().exits(2).says("`/step-1`").says("`/step-2`").says("`revision`");
    lab.grid("models = [{ id = 'vllm/a', revision = '2' }]");
    run().exits(0);
    assert!(lab.rows().iter().all(|row| row["served_model"] == "/step-2"));
}

#[test]
fn a_killed_worker_takes_its_servers_with_it_and_an_idle_one_leaves() {
    let lab = with_serve_file("{ name = 'a', path = '/a' }");
    let (fleet, provider) = (Fleet::start(&lab, ""), Provider::start());
    lab.grid("models = ['vllm/a']");
    let mut worker = fleet.worker(&provider, "--serve serve.toml");
    fleet.submit().exits(0);
    assert!(fleet.client("status").exits(0).stdout().contains("serving"));
    wait_until("the metrics", || fleet.metric("evalsweep_gpus") == 2.0);
    worker.kill();
    wait_until("the engine to end", || starts(&lab).iter().all(engine_has_ended));
    fleet.worker(&provider, "--exit-when-idle 1").exits(0);
}

#[test]
fn a_bad_serve_file_names_its_fault() {
    for (models, fault) in [
        ("{ name = 'a', path = '/a', gpu = 1 }", "unknown field `gpu`"),
        ("{ name = 'a', folder = 'nowhere' }", "nowhere, does not exist"),
        ("{ name = 'a', path = '/a', gpus = 3 }", "model `a`: it needs 3 GPUs"),
        ("{ name = 'a', path = '/a', adapter_of = 'b' }", "names `b`"),
        ("{ name = 'b', path = '/b' }", "has no model `a`"),
    ] {
        with_serve_file(models)
            .start("run grid.toml --models vllm/a --serve serve.toml")
            .exits(2)
            .says(fault);
    }
}

fn write_questions(lab: &Lab, questions: impl Iterator<Item = String>) {
    let row =
        |question| serde_json::json!({"question": question, "answer": "A"}).to_string() + "\n";
    lab.write("items.jsonl", &String::from_iter(questions.map(row)));
    lab.write("task.toml", "question = '{{ question }}'\nexpected = '{{ answer }}'");
}

const QUESTIONS: &str = "datasets = [{ path = 'items.jsonl', task = 'task.toml' }]";

#[test]
fn a_prompt_that_kills_its_server_is_one_error() {
    let lab = with_serve_file("{ name = 'a', path = '/a' }");
    write_questions(
        &lab,
        (0..20).map(|n| if n == 7 { "poison".into() } else { format!("Question {n}?") }),
    );
    lab.grid(&format!("models = ['vllm/a']\n{QUESTIONS}"));
    lab.start("run grid.toml --out out --serve serve.toml").exits(3).says("kills its server");
    let failed = Vec::from_iter(
        lab.rows().into_iter().filter(|row| row["status"] != "ok").map(|row| row["row"].clone()),
    );
    assert_eq!(failed, [7]);
    assert!(starts(&lab).len() <= 4);
}

#[test]
fn a_server_that_fails_its_health_check_is_started_again() {
    let lab = with_serve_file("{ name = 'sick', path = '/s' }");
    lab.grid("models = ['vllm/sick']");
    lab.start("run grid.toml --out out --serve serve.toml")
        .exits(0)
        .says("failed its health check");
    assert_eq!(starts(&lab).len(), 2);
}

#[test]
fn a_race_on_too_few_gpus_does_not_load_its_models_at_every_look() {
    let names = ["a", "b", "c"];
    let lab = with_serve_file(
        &names.map(|name| format!("{{ name = '{name}', path = '/{name}', gpus = 2 }}")).join(","),
    );
    write_questions(&lab, (0..700).map(|n| format!("Question {n}?")));
    lab.grid(&format!("models = ['vllm/a', 'vllm/b', 'vllm/c']\nbest = 1\n{QUESTIONS}"));
    let run = || lab.start("run grid.toml --out out --serve serve.toml").exits(0).stdout();
    let (first, rows) = (run(), lab.rows().len());
    assert!(rows < 3 * 700 && first.contains("Stopping early"), "{first}");
    run();
    assert_eq!((starts(&lab).len(), lab.rows().len()), (3, rows));
}

#[test]
fn a_model_that_the_gpu_workers_gave_up_holds_no_pod() {
    let lab = with_serve_file("{ name = 'broken', path = '/b' }");
    let (fleet, provider) = (Fleet::start(&lab, ""), Provider::start());
    lab.grid("models = ['vllm/broken', 'openai/m']");
    provider.hold_after(0);
    let (_worker, mut client) = (fleet.worker(&provider, "--serve serve.toml"), fleet.submit());
    client.says("the weights are torn");
    wait_until("only the hosted model's units", || fleet.metric("evalsweep_units_pending") == 6.0);
}
