//! Published benchmarks in their own layouts, with invented content; and task files for such layouts.

use evalsweep_testkit::provider::{Answer, Provider};
use serde_json::{Value, json};

use crate::lab::Lab;

fn with_rows(rows: Value) -> Lab {
    let lab = Lab::empty();
    lab.write("items.json", &rows.to_string());
    lab.grid("datasets = ['items.json']");
    lab
}

fn scores(lab: &Lab) -> Vec<f64> {
    lab.rows().iter().map(|row| (row["score"].as_f64().unwrap() * 100.0).round() / 100.0).collect()
}

fn scored(lab: &Lab, file: &str, content: &str, flags: &str) -> Vec<f64> {
    lab.write(file, content);
    lab.start(&format!("score --dataset items.json --predictions {file} --fresh {flags}")).exits(0);
    scores(lab)
}

/// Runs the grid, and gives what `show` prints of the first unit.
fn first_prompt(lab: &Lab, reply: &'static str, flags: &str) -> String {
    let provider = Provider::scripted(move |call| {
        Answer::Text(if call.model == "judge" { r#"{"verdict": "correct"}"# } else { reply }.into())
    });
    lab.run(&provider, flags).exits(0);
    lab.start("show out --row 0").exits(0).stdout()
}

#[test]
fn locomo_scores_each_category_by_its_rule_and_reads_its_own_predictions() {
    let ask = |category, answer: Value, reply| json!({"question": "Well?", "category": category, "answer": answer, "m_prediction": reply});
    let rows = json!([{"sample_id": "c", "qa": [
        ask(1, json!("rowing, kites"), "A kite, chess"),
        ask(2, json!(2031), "In 2031"),
        ask(3, json!("Yes; she sails"), "yes"),
        {"question": "Well?", "category": 5, "adversarial_answer": "A tern", "m_prediction": "Not mentioned."},
    ], "conversation": {
        "session_10_date_time": "9 May", "session_10": [{"speaker": "Ro", "text": "Later.", "dia_id": "D10:1"}],
        "session_2_date_time": "1 May", "session_2": [{"speaker": "Al", "text": "Look!", "blip_caption": "a kite"}],
        "session_11_date_time": "never",
    }}]);
    let lab = with_rows(rows.clone());
    assert_eq!(scored(&lab, "m.json", &rows.to_string(), ""), [0.5, 0.67, 1.0, 1.0]);
    let prompt = first_prompt(&lab, "x", "--fresh");
    assert!(
        prompt.contains(
            "Date: 1 May\nAl: Look! [shares a picture: a kite]\nDate: 9 May\nRo: Later.\n"
        ),
        "{prompt}"
    );
    first_prompt(
        &lab,
        "x",
        "--context-modes none raw:1 summary retrieve:1 react --summarizer openai/s",
    );
}

#[test]
fn longmemeval_hides_its_evidence_and_picks_each_rubric() {
    let lab = with_rows(
        json!([{"question_id": "q_abs", "question_type": "multi-session", "question": "My boat?",
        "question_date": "2031/05/09", "answer": "Never said.", "haystack_dates": ["2031/05/01"],
        "haystack_sessions": [[{"role": "user", "content": "Hello.", "has_answer": true}]]}]),
    );
    let shown = first_prompt(&lab, "No idea.", "--judge openai/judge");
    assert!(
        shown.contains("Date: 2031/05/01\nuser: Hello.\n")
            && shown.contains("information is missing")
            && !shown.contains("has_answer"),
        "{shown}"
    );
    assert_eq!((scores(&lab), &lab.rows()[0]["tags"]["abstention"]), (vec![1.0], &json!("yes")));
}

#[test]
fn mrcr_is_a_chat_and_needs_its_prefix() {
    let chat = json!([{"role": "user", "content": "A poem."}, {"role": "assistant", "content": "abce"}, {"role": "user", "content": "Again, after X1."}]);
    let row = json!({"prompt": chat.to_string(), "answer": "X1abce", "random_string_to_prepend": "X1", "n_needles": 2});
    let lab = with_rows(json!([row, row, row]));
    assert_eq!(
        scored(
            &lab,
            "m.json",
            r#"{"0": "X1abcd", "1": "abce", "2": "<think>Hm.</think>\n\nX1abce"}"#,
            ""
        ),
        [0.75, 0.0, 1.0]
    );
    assert!(!first_prompt(&lab, "x", "--fresh").contains("assistant: abce"));
}

#[test]
fn ruler_wants_every_needle_but_any_answer_and_keeps_its_prompt() {
    let row = |index, input: &str| json!({"index": index, "input": input, "outputs": ["417", "Tern"], "length": 9, "answer_prefix": " They are"});
    let lab = with_rows(json!([
        row(7, "Some special magic words.\n\nHay.\nWhich?"),
        row(3, "Say, based on the given documents.\nWhich?")
    ]));
    assert_eq!(
        scored(
            &lab,
            "m.jsonl",
            "{\"index\": 3, \"pred\": \"terns\"}\n{\"index\": 7, \"pred\": \"94170\"}",
            ""
        ),
        [0.5, 1.0]
    );
    assert!(
        first_prompt(&lab, "x", "--fresh")
            .contains("Some special magic words.\n\nHay.\nWhich? They are")
    );
}

#[test]
fn babilong_wants_the_one_label_and_longbench_its_phrase() {
    let row =
        json!({"input": "Hay.", "question": "What is north of the office?", "target": "garden"});
    let lab = with_rows(json!([row, row, row]));
    let replies = ["The garden is north of the office", "garden or kitchen", "Hm. Garden"]
        .map(|it| format!("0,garden,{it},What is north of the office?\n"));
    assert_eq!(
        scored(
            &lab,
            "m.csv",
            &format!(",target,output,question\n{}", replies.concat()),
            "--task babilong:qa4"
        ),
        [1.0, 0.0, 0.0]
    );
    lab.start("score --dataset items.json --predictions m.csv --task babilong")
        .exits(2)
        .says("babilong:qa20");

    let lab = with_rows(
        json!([{"_id": "a", "domain": "d", "sub_domain": "s", "difficulty": "hard", "length": "long", "context": "Hay.",
        "question": "Which?", "choice_A": "w", "choice_B": "x", "choice_C": "y", "choice_D": "z", "answer": "B"}]),
    );
    assert_eq!(
        scored(
            &lab,
            "m.csv",
            "Which,SAID\na,The correct answer is **(B)**. The answer is C",
            "--id-column which --reply-column said"
        ),
        [1.0]
    );
}

#[test]
fn nested_rows_are_filtered_looked_up_and_refused_by_row() {
    let asks = json!([{"q": "Which?", "a": ["Tern", "Skua"], "ok": "True"}, {"q": "Spoilt", "a": [], "ok": "False"}]);
    let lab = with_rows(json!([{"log": 1, "asks": asks}, {"log": 2, "asks": asks}]));
    lab.write("logs.csv", "name,text\n1,First note.\n2,Second note.");
    lab.grid("datasets = [{ path = 'items.json', task = 'task.toml' }]");
    let task = "each = 'ask in asks'\nwhere = 'ask.ok'\nhistory = '{{ logs[log].text }}'\nquestion = '{{ ask.q }}'\nexpected = '{{ ask.a }}'\n\
        scorer = 'contains'\nmatch = 'all'\nlookup.logs = { path = 'logs.csv', key = 'name' }";
    lab.write("task.toml", task);
    assert!(first_prompt(&lab, "A tern", "").contains("First note."));
    assert_eq!(scores(&lab), [0.5, 0.5]);
    lab.start("plan grid.toml").exits(0).says("leaves out 2 of 4");
    for (from, to, fault) in [
        ("where = 'ask.ok'", "", "set `where`"),
        ("in asks", "in log", "row 0): `each`"),
        ("[log]", "[log + 1]", "has no \"3\""),
    ] {
        lab.write("task.toml", &task.replace(from, to));
        lab.start("plan grid.toml").exits(2).says(fault);
    }
}

#[test]
fn a_folder_of_tables_without_headers_is_tagged_by_file() {
    let lab = Lab::empty();
    std::fs::create_dir(lab.path("exam")).unwrap();
    lab.write("exam/birds_test.csv", "Which?,tern,skua,A\n");
    lab.write("exam/boats_test.csv", "And?,yawl,ketch,B\n");
    lab.write("task.toml", "columns = ['q', 'A', 'B', 'key']\nquestion = '{{ q }}'\noptions = ['{{ A }}', '{{ B }}']\nexpected = '{{ key }}'");
    lab.grid("datasets = [{ path = 'exam', task = 'task.toml' }]");
    first_prompt(&lab, "A", "");
    assert_eq!(
        (scores(&lab), &lab.rows()[1]["tags"]["file"]),
        (vec![1.0, 0.0], &json!("boats_test"))
    );
    lab.write("exam/boats_dev.csv", "Or?,yawl,ketch,B\n");
    lab.start("plan grid.toml").exits(2).says("several splits");
}

#[test]
fn a_chat_is_sent_as_it_is_under_every_mode() {
    let chat = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}, {"role": "user", "content": "Boat?"}]);
    let shown = first_prompt(
        &with_rows(json!([{"prompt": chat, "answer": "Tern"}])),
        "Tern",
        "--context-modes none",
    );
    assert!(
        shown.contains("Be brief.") && shown.contains("Hello.") && !shown.contains("content"),
        "{shown}"
    );
}

#[test]
fn a_memory_system_is_asked_once_and_a_failing_scorer_keeps_the_reply() {
    let (lab, provider) = (Lab::with_examples(), Provider::start());
    lab.grid("models = ['openai/a', 'openai/b']\nseeds = [0, 1]\ncontext_modes = ['via:mine/memory']\ndatasets = ['data/horizon.jsonl']");
    lab.write("memory.sh", "tee asked | python3 memory/memory.py");
    let run = |endpoint: &str| {
        let mut command = lab.command("run grid.toml");
        command.args(["--endpoint", endpoint]).envs(provider.environment());
        evalsweep_testkit::Process::start(command)
    };
    run("mine=exec:sh memory.sh").exits(0);
    assert_eq!(lab.read("asked").lines().count() * 4, lab.rows().len());
    assert!(lab.cells().iter().all(|cell| cell["context_seconds"].is_number()));

    lab.write("items.jsonl", r#"{"question": "Boat?", "answer": "Tern"}"#);
    lab.write(
        "task.toml",
        "question = '{{ question }}'\nexpected = '{{ answer }}'\nscorer = 'via:mine/s'",
    );
    lab.grid("datasets = [{ path = 'items.jsonl', task = 'task.toml' }]");
    lab.write("s.py", "import json, sys\nfor it in sys.stdin: print(json.dumps({'id': json.loads(it)['id'], 'score': float(sys.argv[1])}))");
    run("mine=exec:python3 s.py 7").exits(3).says("from 0 to 1");
    let (failed, calls) = (lab.rows().remove(0), provider.count());
    assert!(failed["score"].is_null() && failed["reply"].is_string());
    run("mine=exec:python3 s.py 0.25").exits(0);
    assert_eq!((scores(&lab), provider.count()), (vec![0.25], calls));
}

#[test]
fn the_original_tools_configs_load_with_one_warning() {
    let lab = Lab::empty();
    lab.write("h.yaml", "user_count: 2\ndev_mode: false\nllm_config: {model: '', max_tokens: 900, log_prompts: false}\nassistant_config: {example_roles: [coach], role_selection: any}");
    lab.start("generate horizon --config h.yaml --model gpt-5.4 --dry-run")
        .exits(0)
        .says("no effect here: llm_config, role_selection, dev_mode");
    lab.write("p.yaml", "mode: test\nllm_model: gpt-4.1\nparallel: true");
    lab.start("generate probe --config p.yaml --workers 2 --output made --dry-run")
        .exits(0)
        .says("no effect here: parallel");
}
