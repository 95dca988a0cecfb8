//! Swept settings, and what decides a cell's results.

use std::collections::BTreeSet;

use evalsweep_testkit::{
    Process,
    data::Horizon,
    provider::{Answer, Provider},
};
use serde_json::{Value, json};

use crate::lab::Lab;

fn json_of(process: &mut Process) -> Value {
    serde_json::from_str(&process.exits(0).stdout()).unwrap()
}

#[test]
fn swept_values_reach_the_calls_and_every_output() {
    let provider = Provider::scripted(|call| match call.prompt.contains("archivist") {
        true => call.usual(),
        false => Answer::Text("No idea.".into()),
    });
    let lab = Lab::with_items(10);
    lab.grid(
        "models = ['openai/m', 'baseline/random']\n[sweep]\ntemperature = [0.0, 0.7]\n\
         system = { plain = '', expert = 'You are an archivist.' }",
    );
    assert_eq!(json_of(&mut lab.start("plan grid.toml --json"))["units"], 50);
    lab.run(&provider, "").exits(0);
    let sent = provider.calls().into_iter().map(|call| {
        (call.body["temperature"].to_string(), call.prompt.contains("archivist"), call.row)
    });
    assert_eq!((BTreeSet::from_iter(sent).len(), provider.count()), (40, 40));

    let cells = lab.cells();
    assert_eq!(cells.len(), 5, "a baseline ignores both settings");
    for cell in cells.iter().filter(|cell| cell["model"] == "openai/m") {
        assert_eq!(cell["score"], if cell["sweep"]["system"] == "expert" { 0.5 } else { 0.0 });
    }
    let wanted = json!({"system": "expert", "temperature": 0.7});
    assert_eq!(lab.rows().iter().filter(|row| row["sweep"] == wanted).count(), 10);
    for file in ["results", "summary", "breakdown"] {
        assert!(lab.read(&format!("out/{file}.csv")).contains("sweep.system,sweep.temperature"));
    }
    assert!(lab.read("out/plots/items-sweep-temperature.svg").contains("system=expert"));

    let compared = lab.start("compare out system=expert system=plain").exits(0).stdout();
    assert!(
        compared.contains("temperature") && compared.matches("+50.0").count() == 2,
        "{compared}"
    );
    let shown = lab.start("show out --row 0 --sweep system=expert --sweep temperature=0");
    let shown = { shown }.exits(0).stdout();
    assert!(shown.contains("archivist") && !shown.contains("temperature=0.7"), "{shown}");

    lab.start("report out out --out merged").exits(0);
    assert_eq!(lab.rows_of("merged"), lab.rows());

    lab.start("report merged --models openai/m --where temperature=0.7").exits(0);
    let figure = lab.read("merged/plots/items-score.svg");
    assert!(figure.contains("items (temperature=0.7)") && figure.contains("m (system=expert)"));
}

#[test]
fn a_sweep_that_grows_buys_only_the_new_value_and_a_narrower_run_says_what_it_leaves_out() {
    let (lab, provider) = (Lab::with_items(4), Provider::start());
    lab.grid("temperature = 0.7");
    lab.run(&provider, "").exits(0);
    lab.grid("[sweep]\ntemperature = [0.7, 1]");
    lab.run(&provider, "").exits(0);
    assert_eq!((lab.rows().len(), provider.count()), (8, 8));

    lab.run(&provider, "--temperature 1").exits(0).says("leaves out 4 rows");
    assert_eq!(lab.rows().len(), 4);
    lab.run(&provider, "").exits(0);
    assert_eq!((lab.rows().len(), provider.count()), (8, 8));
}

#[test]
fn checkpoints_served_in_turn_fill_one_folder_and_one_line() {
    let (lab, gpu) = (Lab::with_items(4), Provider::start());
    let model = |step| format!("{{ id = 'vllm/step-{step}', labels = {{ step = {step} }} }}");
    for steps in [&[100][..], &[100, 200]] {
        gpu.serve(&format!("step-{}", steps[steps.len() - 1]), 100_000);
        lab.grid(&format!("models = [{}]", Vec::from_iter(steps.iter().map(model)).join(", ")));
        lab.start(&format!("run grid.toml --out out --endpoint vllm={}", gpu.url())).exits(0);
    }
    lab.assert_exact(8);
    assert_eq!((gpu.count(), &lab.cells()[1]["sweep"]), (8, &json!({"step": 200})));
    assert!(lab.path("out/plots/items-sweep-step.png").exists());
}

#[test]
fn a_finished_model_needs_no_key_even_to_be_scored_again() {
    let (lab, provider) = (Lab::with_items(4), Provider::start());
    lab.start("run grid.toml --out out").exits(2).says("OPENAI_API_KEY");
    lab.run(&provider, "").exits(0);
    lab.start("run grid.toml --out out").exits(0);
    lab.write("items.jsonl", &lab.read("items.jsonl").replace("item-", "renamed-"));
    lab.start("run grid.toml --out out").exits(0);
    lab.assert_exact(4);
    assert!(lab.read("out/results.csv").contains("renamed-3"));
}

#[test]
fn a_token_cut_gives_every_model_the_same_whole_messages() {
    let (lab, provider) = (Lab::with_items(1), Provider::start());
    Horizon { sessions: 40, ..Horizon::short(1) }.write(&lab.path("items.jsonl"));
    lab.grid("models = ['openai/m', 'anthropic/n']\ncontext_modes = ['raw:1k', 'raw:2k']");
    lab.run(&provider, "").exits(0);
    let mut prompts = Vec::from_iter(provider.calls().into_iter().map(|call| call.prompt));
    prompts.sort_by_key(String::len);
    let notes = Vec::from_iter(prompts.iter().map(|prompt| prompt.matches("note 0.").count()));
    assert!(notes[0] == notes[1] && notes[1] < notes[2] && notes[2] == notes[3], "{notes:?}");
    assert!((3500..4500).contains(&(prompts[2].len() - prompts[0].len())));
    assert!(prompts[0].contains("note 0.40.") && !prompts[3].contains("note 0.0."));
    assert!(lab.path("out/plots/items-history-tokens.png").exists());
}

#[test]
fn another_window_for_the_summarizer_gives_all_models_the_new_summary() {
    let provider = Provider::scripted(|call| match &*call.model {
        "digest" => Answer::Text(format!("A digest of {} bytes.", call.prompt.len())),
        _ => call.usual(),
    });
    let lab = Lab::with_items(1);
    Horizon { sessions: 60, ..Horizon::short(1) }.write(&lab.path("items.jsonl"));
    for (models, window) in [("'openai/a'", 100_000), ("'openai/a', 'openai/b'", 4000)] {
        lab.grid(&format!(
            "models = [{models}]\ncontext_modes = ['summary']\n\
             summarizer = {{ id = 'openai/digest', window = {window}, max_tokens = 200 }}"
        ));
        lab.run(&provider, "").exits(0);
    }
    let last = |model| provider.calls().into_iter().rfind(|call| call.model == model).unwrap();
    assert_eq!(last("a").prompt, last("b").prompt);
    assert_eq!(provider.calls().iter().filter(|call| call.model == "a").count(), 2);
}

#[test]
fn a_plan_counts_on_a_cache_only_where_prompts_share_a_prefix() {
    let lab = Lab::with_items(1);
    Horizon { items_per_user: 8, sessions: 60, ..Horizon::short(1) }
        .write(&lab.path("items.jsonl"));
    let cost = |prompt: &str| {
        lab.write("prompt.txt", prompt);
        lab.grid(
            "models = [{ id = 'openai/m', price = { input = 2, cached_input = 0.2, output = 8 } }]\n\
             datasets = [{ path = 'items.jsonl', prompt = 'prompt.txt' }]",
        );
        json_of(&mut lab.start("plan grid.toml --json"))["cost_usd"].as_f64().unwrap()
    };
    let history_first = cost("{{ history }}\n{{ question }}\n{{ options }}");
    let options_first = cost("{{ options }}\n{{ history }}\n{{ question }}");
    assert!(options_first > 3.0 * history_first, "{options_first} against {history_first}");
}

#[test]
fn an_agent_that_is_a_program_answers_each_item_from_its_own_history() {
    let lab = Lab::empty();
    let item = |colour| json!({"log": format!("secret-{colour}."), "q": "Which?", "a": colour});
    lab.write("items.json", &json!(["red", "blue", "green"].map(item)).to_string());
    lab.write("task.toml", "history = '{{ log }}'\nquestion = '{{ q }}'\nexpected = '{{ a }}'");
    lab.grid(
        "models = ['mine/agent']\ncontext_modes = ['react']\n\
         datasets = [{ path = 'items.json', task = 'task.toml' }]",
    );
    let reply = r#"s/^{"id":\([^,]*\),.*secret-\([a-z]*\).*/{"id":\1,"reply":"Final Answer: \2"}/"#;
    lab.write(
        "agent.sh",
        &format!("while read -r line; do printf '%s\\n' \"$line\" | sed '{reply}'; done"),
    );
    let mut command = lab.command("run grid.toml --out out --endpoint");
    command.arg("mine=exec:sh agent.sh");
    Process::start(command).exits(0);
    assert_eq!(lab.cells()[0]["score"], 1.0);
}

#[test]
fn swept_shots_and_prompts_are_never_dropped_in_silence() {
    let (lab, provider) = (Lab::empty(), Provider::scripted(|_| Answer::Text("4".into())));
    lab.write("sums.csv", "q,a\n2+2?,4\n");
    lab.write("train.csv", "q,a\n1+5?,6\n3+4?,7\n");
    lab.write("task.toml", "question = '{{ q }}'\nexpected = '{{ a }}'\nexamples = 'train.csv'");
    lab.write("short.txt", "{{ introduction }}\n{{ question }}");
    lab.write("long.txt", "{{ question }} Take care.");
    lab.grid(
        "datasets = [{ path = 'sums.csv', task = 'task.toml' }]\ncontext_modes = ['none']\n\
         [sweep]\nshots = [0, 2]\nprompt = ['short.txt', 'long.txt']",
    );
    lab.run(&provider, "").exits(2).says("{{ introduction }}");
    lab.write("long.txt", "{{ introduction }}\n{{ question }} Take care.");
    lab.run(&provider, "").exits(0);
    let shown = provider.calls().into_iter();
    let shown = shown.map(|call| (call.prompt.matches('+').count(), call.prompt.contains("care")));
    assert_eq!(BTreeSet::from_iter(shown), [(1, false), (1, true), (3, false), (3, true)].into());
    assert!(lab.rows().iter().any(|row| row["sweep"] == json!({"prompt": "long", "shots": 2})));
}

#[test]
fn a_bad_sweep_or_helper_is_refused_by_name() {
    let lab = Lab::with_items(1);
    for (keys, named) in [
        ("[sweep]\ntemprature = [0, 1]", "temprature"),
        ("[sweep]\ntemperature = []", "sweep.temperature"),
        ("[sweep]\ntemperature = [1, 1.0]", "two values are called `1"),
        ("[sweep]\nmax_tokens = ['many']", "sweep.max_tokens[0]"),
        ("[sweep]\nprompt = ['a/p.txt', 'b/p.txt']", "two values are called `p`"),
        ("judge = ['openai/a', 'openai/b']", "`judge`"),
        ("context_modes = ['raw:0k']", "raw:0k"),
    ] {
        lab.grid(keys);
        lab.start("plan grid.toml").exits(2).says(named);
    }
}

#[test]
fn swept_texts_with_commas_stay_apart_in_the_status() {
    let (lab, provider) = (Lab::with_items(3), Provider::start());
    lab.grid("[sweep]\nsystem = ['Think, then answer', 'Think, then explain']\ntop_p = [1.0]");
    let fleet = crate::lab::Fleet::start(&lab, "");
    let _worker = fleet.worker(&provider, "");
    fleet.submit().exits(0);
    let status = json_of(&mut fleet.client("status sweep --json"));
    let cells = status["runs"][0]["cells"].as_array().unwrap();
    let expected =
        ["Think, then answer", "Think, then explain"].map(|it| json!({"system": it, "top_p": 1.0}));
    assert_eq!(Vec::from_iter(cells.iter().map(|cell| cell["sweep"].clone())), expected);
    let shown = lab.start("status out").exits(0).stdout();
    assert!(shown.contains("then answer") && shown.contains("then explain"), "{shown}");
}

#[test]
fn a_dataset_has_its_own_seeds_and_sampling_and_a_models_own_setting_wins() {
    let (lab, provider) = (Lab::with_items(4), Provider::start());
    let warm = "{ path = 'items.jsonl', name = 'warm', seeds = [1, 2, 3], temperature = 0.6 }";
    lab.grid(&format!("models = ['openai/m', {{ id = 'openai/own', temperature = 0.2 }}]\ndatasets = ['items.jsonl', {warm}]"));
    let plan = json_of(&mut lab.start("plan grid.toml --json"));
    assert_eq!((&plan["units"], plan["models"].as_array().unwrap().len()), (&json!(32), 2));
    lab.run(&provider, "").exits(0);
    let sent_at =
        |warmth: f64| provider.calls().iter().filter(|it| it.body["temperature"] == warmth).count();
    assert_eq!([0.0, 0.6, 0.2].map(sent_at), [4, 12, 16]);

    lab.start("report out --out merged").exits(0);
    let summary: Value = serde_json::from_str(&lab.read("merged/summary.json")).unwrap();
    let counts =
        summary["cells"].as_array().unwrap().iter().map(|it| json!([it["planned"], it["scored"]]));
    assert_eq!(Value::from_iter(counts), json!([[4, 4], [4, 4], [12, 12], [12, 12]]));
    assert_eq!(json_of(&mut lab.start("plan grid.toml --json --seeds 0"))["units"], 16);
}
