//! Units of several calls, agents and judges, and users' own programs as models.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use evalsweep_testkit::{
    provider::{Answer, Provider},
    wait_until,
};

use crate::lab::{Fleet, Lab};

fn in_turn(replies: &'static [&'static str]) -> Provider {
    let turn = std::sync::atomic::AtomicUsize::new(0);
    Provider::scripted(move |_| Answer::Text(replies[turn.fetch_add(1, Ordering::SeqCst)].into()))
}

fn actions(lab: &Lab) -> Vec<String> {
    let trace = lab.rows()[0]["trace"].as_array().unwrap().clone();
    trace.iter().map(|step| step["action"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn react_killed_at_step_15_goes_on_from_there() {
    let provider = Provider::scripted(|call| match call.prompt.matches("SELECT 'step'").count() {
        ..18 => Answer::Text("Action: sql_reader\nAction Input: SELECT 'step' AS n".into()),
        _ => Answer::Text("Final Answer: A".into()),
    });
    let lab = Lab::with_items(1);
    provider.hold_after(15);
    let mut run = lab.run(&provider, "--context-modes react");
    wait_until("the sixteenth turn", || provider.count() == 16);
    run.kill();
    provider.release();
    run.restart().exits(0);
    lab.assert_exact(1);
    let prompts: Vec<String> = provider.calls().into_iter().map(|call| call.prompt).collect();
    let repeated = (1..prompts.len()).filter(|turn| prompts[..*turn].contains(&prompts[*turn]));
    // Only the turn that never got its reply is sent again.
    assert_eq!((repeated.collect::<Vec<_>>(), prompts.len()), (vec![16], 20));
    assert!(lab.start("show out --row 0").exits(0).stdout().contains("sql_reader"));
}

#[test]
fn reflexion_tries_again_after_a_low_rating() {
    let provider = in_turn(&["Retrieve[note]", "Answer[B]", "0.2", "Too hasty.", "Answer[A]"]);
    let lab = Lab::with_items(1);
    lab.run(&provider, "--context-modes reflexion").exits(0);
    lab.assert_exact(1);
    assert_eq!(actions(&lab), ["retrieve", "answer", "rate", "reflect", "answer"]);
}

#[test]
fn rewoo_answers_from_what_its_plan_found() {
    let provider = in_turn(&["Plan: look\n#E1 = semantic_search[note, k=1]", "A"]);
    let lab = Lab::with_items(1);
    lab.run(&provider, "--context-modes rewoo").exits(0);
    lab.assert_exact(1);
    let calls = provider.calls();
    assert!(["note 0.0.", "note 0.1."].iter().any(|note| calls[1].prompt.contains(note)));
}

#[test]
fn a_judge_is_reached_from_a_gpu_worker_and_its_failure_costs_no_new_answer() {
    let readable = Arc::new(AtomicBool::new(false));
    let is_readable = Arc::clone(&readable);
    let judges = Provider::scripted(move |_| match is_readable.load(Ordering::SeqCst) {
        true => Answer::Text(r#"{"reasoning": "Same city.", "verdict": "correct"}"#.into()),
        false => Answer::Text("Looks fine to me.".into()),
    });
    let gpu = Provider::scripted(|_| Answer::Text("The City of Light".into()));
    gpu.serve("small", 4096);
    let lab = Lab::empty();
    lab.write("quiz.csv", "question,answer\nCapital of France?,Paris\n");
    lab.write(
        "task.toml",
        "question = '{{ question }}'\nexpected = '{{ answer }}'\nscorer = 'judge'",
    );
    let keys = "models = ['vllm/small']\ndatasets = [{ path = 'quiz.csv', task = 'task.toml' }]";
    let fleet = Fleet::start(&lab, "");
    let _workers =
        [fleet.client(&format!("worker --endpoint vllm={}", gpu.url())), fleet.worker(&judges, "")];

    lab.grid(&format!("{keys}\njudge = 'openai/first'"));
    fleet.submit().exits(3);
    let row = &lab.rows()[0];
    assert!(row["score"].is_null() && row["reply"] == "The City of Light", "{row}");
    readable.store(true, Ordering::SeqCst);
    for judge in ["first", "second"] {
        lab.grid(&format!("{keys}\njudge = 'openai/{judge}'"));
        let before = judges.count();
        fleet.submit().exits(0);
        assert_eq!((lab.rows()[0]["score"].as_f64(), judges.count() - before), (Some(1.0), 1));
    }
    assert_eq!(gpu.count(), 1);
}

#[test]
fn a_program_is_a_model_and_its_crash_is_an_error_with_its_last_words() {
    let lab = Lab::with_items(2);
    lab.grid("models = ['mine/method']\nretries = 0");
    let run = || {
        let mut command = lab.command("run grid.toml --out out --concurrency 1 --endpoint");
        command.arg("mine=exec:sh method.sh");
        evalsweep_testkit::Process::start(command)
    };
    lab.write("method.sh", "read -r line; echo 'index is missing' >&2; exit 1");
    run().exits(3);
    assert!(
        lab.rows().iter().all(|row| row["detail"].as_str().unwrap().contains("index is missing"))
    );

    let answer_a = r#"s/^{"id":\([^,]*\),.*/{"id":\1,"reply":"A"}/"#;
    lab.write(
        "method.sh",
        &format!(
            "while read -r line; do printf '%s\\n' \"$line\" | tee -a seen | sed '{answer_a}'; done"
        ),
    );
    run().exits(0);
    assert_eq!(lab.cells()[0]["score"], 0.5);
    assert!(
        lab.read("seen").contains("\"history\"") && !lab.read("seen").contains("correct_letter")
    );
}

#[test]
fn a_program_can_be_the_embedder_and_its_vectors_are_stored_as_such() {
    let (lab, provider) = (Lab::with_items(2), Provider::start());
    lab.grid("context_modes = ['retrieve:1']\nembedder = 'mine/vectors'");
    lab.write("e.py", "#!/usr/bin/env python3\nimport json, sys\nfor it in map(json.loads, sys.stdin):\n    print(json.dumps({'id': it['id'], 'reply': [[1.0]] * len(it['messages'])}), flush=True)");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(lab.path("e.py"), executable).unwrap();
    lab.run(&provider, "--endpoint mine=exec:./e.py").exits(0);
    assert!(lab.read("out/calls.jsonl").contains(r#""vectors":["AACAPw==""#));
}
