//! Files as people save them, and files that are too large or too deep to be meant.

use std::{fs::File, io::Write, process::Command};

use evalsweep_testkit::Process;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::lab::Lab;

const PLAN: &str = "plan --models baseline/random --datasets";

/// Under 500 MB, which each of these files would pass if it were taken in whole.
#[track_caller]
fn assert_refused(lab: &Lab, args: &str, words: &str) {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit -d 500000; exec \"$0\" {args}")]);
    command.arg(env!("CARGO_BIN_EXE_evalsweep")).current_dir(lab.path(""));
    let message = Process::start(command).exits(2).stderr();
    assert!(message.contains(words) && message.len() < 2000, "{args}: {message:.2000}");
}

fn zip(lab: &Lab, fill: impl FnOnce(&mut ZipWriter<File>)) {
    let mut zip = ZipWriter::new(File::create(lab.path("a.zip")).unwrap());
    fill(&mut zip);
    zip.finish().unwrap();
}

#[test]
fn settings_that_are_too_deep_or_too_large_are_refused() {
    let lab = Lab::with_items(1);
    let nested = "[".repeat(100_000);
    let aliases = |line: &dyn Fn(usize) -> String| {
        format!(
            "a0: &a0 x\n{}",
            String::from_iter((0..150).map(|n| format!("a{0}: &a{0} {1}\n", n + 1, line(n))))
        )
    };
    for (name, text, words) in [
        ("g.toml", format!("models = {nested}"), "recurs"),
        ("g.json", format!("{{\"models\": {nested}"), "recursion"),
        ("g.yaml", format!("models:\n  {}a", "- ".repeat(100_000)), "more than 64 deep"),
        ("g.yaml", aliases(&|n| format!("[*a{n}, *a{n}, *a{n}]")), "with its aliases"),
        ("g.yaml", aliases(&|n| format!("[[[[[[[[*a{n}]]]]]]]]")), "more than 64 deep"),
        (
            "g.yaml",
            format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a, ".repeat(50)),
            "with its aliases",
        ),
        ("g.toml", "#".repeat(5 << 20), "larger than 4 MB"),
    ] {
        lab.write(name, &text);
        assert_refused(&lab, &format!("plan {name}"), words);
    }
    lab.grid("datasets = [{ path = 'items.jsonl', task = 'task.toml' }]");
    for (question, words) in [
        (format!("{{{{ {} id }}}}", "id ~ ".repeat(100_000)), "longer than 2000 bytes"),
        ("{% for _ in range(9999) %}{{ conversation * 999 }}{% endfor %}".into(), "128 MB"),
    ] {
        lab.write("task.toml", &format!("unused = ['*']\nexpected = 'x'\nquestion = '{question}'"));
        assert_refused(&lab, "plan grid.toml", words);
    }
}

#[test]
fn rows_that_are_too_deep_or_too_large_are_refused() {
    let lab = Lab::empty();
    let chain = "'a' ~ ".repeat(100_000);
    for (name, start, bytes, words) in [
        ("a.csv", "question,answer\nopen,\"".to_owned(), 8 << 30, "larger than 64 MB"),
        ("a.jsonl", "{\"question\": \"".into(), 8 << 30, "larger than 64 MB"),
        ("a.json", "[{\"question\": \"".into(), 8 << 30, "larger than 64 MB"),
        ("a.jsonl", format!("{{\"a\": {}", "[".repeat(100_000)), 0, "recursion"),
        ("a.jsonl", format!("{{\"a\": [{}0]}}", "{\"a\":0},".repeat(1_500_000)), 0, "values"),
        ("a.csv", format!("question,choices,answer\n?,[{chain}'a'],A"), 0, "like a list"),
        ("a.csv", "a,".repeat(20_000), 0, "16384 columns"),
    ] {
        let mut file = File::create(lab.path(name)).unwrap();
        file.write_all(start.as_bytes()).unwrap();
        // The rest is a hole, which takes no room on disk.
        file.set_len(bytes.max(start.len() as u64)).unwrap();
        assert_refused(&lab, &format!("{PLAN} {name}"), words);
    }
}

#[test]
fn a_zip_that_is_a_bomb_or_leads_outside_is_refused() {
    let (lab, plain) = (Lab::empty(), SimpleFileOptions::default());
    zip(&lab, |zip| {
        zip.start_file("0.jsonl", plain).unwrap();
        zip.write_all(&vec![b' '; 4 << 20]).unwrap();
        (1..100)
            .for_each(|copy| zip.shallow_copy_file("0.jsonl", &format!("{copy}.jsonl")).unwrap());
    });
    assert_refused(&lab, &format!("{PLAN} a.zip"), "unpacks to more than 256 MB");
    zip(&lab, |zip| zip.start_file("../up.jsonl", plain).unwrap());
    assert_refused(&lab, &format!("{PLAN} a.zip"), "leads out");
    zip(&lab, |zip| zip.add_symlink("a.jsonl", "../up.jsonl", plain).unwrap());
    assert_refused(&lab, &format!("{PLAN} a.zip"), "a link");
}

#[test]
fn a_spreadsheets_spellings_give_the_clean_files_results() {
    let lab = Lab::empty();
    let results = |data: &str, task: &str, answers: &str| {
        lab.write("quiz.csv", data);
        lab.write("task.yaml", task);
        lab.write("mine.csv", answers);
        lab.start("score --dataset quiz.csv --task task.yaml --predictions mine.csv").exits(0);
        lab.rows()
    };
    let task = "question: '{{ q }}'\noptions: '{{ all_options }}'\nexpected: '{{ right }}'\n\
                id: '{{ id }}'\ntags: {kind: '{{ kind }}'}\nexpected_is: index\nscorer: choice\n";
    let clean = results(
        "id,q,all_options,right,kind\n7,Café?,\"[\"\"it's\"\", \"\"no\"\"]\",1,food\n",
        task,
        "item_id,reply\n7,B\n",
    );
    assert_eq!(clean[0]["score"], 1.0);
    let saved = results(
        "\u{feff}My quiz;;\r\nID;Q;All Options;Right;Kind\r\n 7;Café?;[\"it's\" 'no'];1.0; food \r\n",
        &task.replace("choice", "Choice").replace('\n', "\r\n"),
        "Item ID;Reply\r\n7.0;B\r\n",
    );
    assert_eq!(saved, clean);
}

#[test]
fn a_grid_takes_quoted_numbers_and_names_what_cannot_be_seen() {
    let lab = Lab::with_items(3);
    lab.grid("max_items = '2'\nseeds = [0.0, '1']");
    assert!(lab.start("plan grid.toml --json").exits(0).stdout().contains("\"units\": 4"));
    for (keys, words) in [
        ("max_items = 2.5", "whole number"),
        ("max_items\u{a0}= 2", "Line 3 has a no-break"),
        ("name = “mine”", "curly quotes"),
        ("datasets = [\"C:\\data\\items.jsonl\"]", "Windows path"),
    ] {
        lab.grid(keys);
        lab.start("plan grid.toml").exits(2).says(words);
    }
}

#[test]
fn yaml_reads_as_in_python_and_an_edited_template_is_read_again() {
    let (lab, provider) = (Lab::empty(), evalsweep_testkit::provider::Provider::start());
    lab.write("rows.csv", "q,r,x,y,a\nFirst?,Second?,u,v,A\n");
    lab.write(
"grid.yaml",
"max_tokens: 1_000\nprefix_order: no\nmodels: [\n  &m {id: openai/m, system: no},\n  {<<: *m, name: n}\n]\n\
         datasets: [{path: rows.csv, task: task.yaml}]",
);
    for column in ["q", "r"] {
        let keys = "expected: '{{ a }}'\noptions: ['{{ x }}', '{{ y }}']\nshuffle: yes";
        lab.write("task.yaml", &format!("question: '{{{{ {column} }}}}'\n{keys}"));
        let said = format!(
            "question from `{column}`, answer from `a` (letter), options from `x` + `y`, no history, scorer `choice`"
        );
        lab.start_with(&provider, "run grid.yaml").exits(0).says(&said);
    }
    let calls = provider.calls();
    assert!(
        calls.len() == 2
            && calls[1].prompt.contains("Second?")
            && calls[1].prompt.starts_with("no")
    );
}
