//! People as models: the server behind `annotate`, and what `score` makes of its files.

use std::{fs, net::SocketAddr};

use evalsweep_testkit::{
    Process,
    data::Horizon,
    provider::{Answer, Provider},
    wait_until,
};
use serde_json::{Value, json};

use crate::lab::{Lab, exchange};

/// Invented labels, a space for a skip, and the right letters.
const LABELS: [&str; 3] = [
    "ADCEDEEBBEDEBBDDACCCADEDBAEDBB",
    "AD EAEDBBBDEDBDDDBCBDD ACAEDBB",
    "ADCEDEDBBBDED ADEDED DEDBAE  B",
];
const TRUTH: &str = "ADCEDEDBBBDEDBDDEDCCDDEDBAEDBB";

pub struct Desk {
    pub process: Process,
    pub url: String,
}

impl Desk {
    pub fn open(lab: &Lab, args: &str) -> Self {
        let mut process = lab.start(&format!("annotate {args}"));
        process.says("Open this address");
        wait_until("its address", || process.stdout().ends_with('\n'));
        Self { url: process.stdout().trim().to_owned(), process }
    }

    fn parts(&self) -> (SocketAddr, &str) {
        let (address, secret) = self.url.trim_start_matches("http://").split_once("/#").unwrap();
        (address.parse().unwrap(), secret)
    }

    fn send(&self, start: &str, header: &str, body: &str) -> String {
        let head = format!("{start} HTTP/1.0\r\n{header}\r\nContent-Length: {}", body.len());
        exchange(self.parts().0, &format!("{head}\r\n\r\n{body}"))
    }

    fn ask(&self, start: &str, body: &str) -> Value {
        let response = self.send(start, &format!("X-Secret: {}", self.parts().1), body);
        let (_, body) = response.split_once("\r\n\r\n").unwrap();
        serde_json::from_str(body).unwrap_or_else(|_| body.into())
    }

    fn sheet(&self, index: usize) -> Value {
        self.ask(&format!("GET /sheets/{index}"), "")
    }

    fn save(&self, index: usize, reply: &str) -> Value {
        self.ask(&format!("POST /sheets/{index}"), reply)
    }

    /// The letter of the option that `Horizon` marks as right.
    fn right_letter(&self, index: usize) -> String {
        let sheet = self.sheet(index);
        let options = sheet["sheet"]["form"]["options"].as_array().unwrap();
        let right = options.iter().position(|option| option.to_string().contains("right#"));
        ["A", "B", "C", "D", "E"][right.unwrap()].into()
    }
}

#[test]
fn answers_survive_a_kill_and_are_scored_like_a_models() {
    let lab = Lab::with_items(4);
    let mut desk = Desk::open(&lab, "items.jsonl --name first");
    lab.start("annotate items.jsonl --name first").exits(2).says("open in another");
    desk.save(0, "A");
    desk.save(0, &desk.right_letter(0));
    assert_eq!(desk.save(2, "Z"), "the answer is not one of the options");
    desk.save(1, "");
    desk.process.kill();

    let mut desk = Desk::open(&lab, "items.jsonl --name first");
    assert_eq!(desk.ask("GET /progress", "")["done"], json!([true, true, false, false]));
    desk.save(2, &desk.right_letter(2));
    desk.process.signal("INT").exits(0).says("--predictions answers/items/first.jsonl");
    assert!(desk.process.stdout().contains("2 of 4 answered, 1 skipped"));

    let score = "score --dataset items.jsonl --predictions answers/items/first.jsonl --out out";
    lab.start(score).exits(3);
    let cell = &lab.cells()[0];
    assert_eq!([&cell["scored"], &cell["no_answer"], &cell["errors"]], [3, 1, 1]);
    assert!((cell["score"].as_f64().unwrap() - 2.0 / 3.0).abs() < 1e-9 && cell["model"] == "first");

    let rows: Vec<String> = lab.read("items.jsonl").lines().rev().map(String::from).collect();
    lab.write("items.jsonl", &rows.join("\n"));
    lab.start("annotate items.jsonl --name first").exits(2).says("another question");
    lab.start(score).exits(2).says("remove `row`");
    let rows = rows.into_iter().rev().map(|row| row.replace("right#", "changed#") + "\n");
    lab.write("items.jsonl", &String::from_iter(rows));
    lab.start(score).exits(3);
    assert_eq!(lab.cells()[0]["scored"], 0);
}

#[test]
fn nothing_is_read_or_saved_without_the_secret() {
    let lab = Lab::with_items(1);
    let desk = Desk::open(&lab, "items.jsonl");
    assert!(desk.parts().0.ip().is_loopback());
    for header in ["Origin: http://127.0.0.1:1", "X-Secret: guess", "X-Secret:"] {
        for start in ["POST /sheets/0", "GET /sheets/0", "GET /progress", "OPTIONS /sheets/0"] {
            let response = desk.send(start, header, "");
            assert!(response.starts_with("HTTP/1.0 40"), "{response}");
            assert!(!response.to_lowercase().contains("access-control-allow"), "{response}");
        }
    }
    let page = desk.send("GET /", "Accept: */*", "");
    assert!(page.contains("frame-ancestors 'none'") && !page.contains(desk.parts().1));
    assert!(!lab.path("answers/items/human.jsonl").exists());
    lab.start("annotate items.jsonl --name ../up").exits(2).says("--name");
}

#[test]
fn the_page_gets_the_same_whatever_the_labels_are() {
    let lab = Lab::with_examples();
    let sheets = |dataset: &str| {
        let desk = Desk::open(&lab, &format!("{dataset} --max-items 1"));
        assert!(desk.sheet(0)["sheet"]["history"].as_array().unwrap().len() > 1);
        (desk.sheet(0), desk.ask("GET /progress", ""))
    };
    let edit = |file: &str, change: &dyn Fn(&mut Value)| {
        let mut values = serde_json::Deserializer::from_str(&lab.read(file))
            .into_iter::<Value>()
            .collect::<Vec<_>>();
        let mut first = values.swap_remove(0).unwrap();
        change(&mut first);
        lab.write(file, &first.to_string());
    };
    let before = ["data/horizon.jsonl", "data/probe"].map(sheets);
    edit("data/horizon.jsonl", &|row| {
        row["correct_letter"] = json!(if row["correct_letter"] == "A" { "B" } else { "A" });
        (row["distractor_letter"], row["has_evolved"]) =
            (json!(""), json!(row["has_evolved"] != true));
    });
    edit("data/probe/outputs/bottleneck_001_01_noor_halvorsen_output.json", &|labels| {
        labels["true_positive_ids"] = labels["distractor_ids"].clone();
        labels["bottleneck"]["description"] = json!("Something else.");
        labels["checklist"]["required_steps"][0]["success_criteria"] =
            json!({"correct_action": "x"});
    });
    assert_eq!(["data/horizon.jsonl", "data/probe"].map(sheets), before);
}

#[test]
fn a_shorter_history_comes_before_a_longer_one_that_would_give_it_away() {
    let lab = Lab::empty();
    Horizon { users: 1, items_per_user: 4, sessions: 9, exchanges: 9 }.write(&lab.path("a.jsonl"));
    let desk = Desk::open(&lab, "a.jsonl");
    let length = |index| desk.sheet(index)["sheet"]["history"].as_array().unwrap().len();
    assert_eq!([0, 1, 2, 3].map(length), [9, 10, 11, 12]);
}

#[test]
fn score_reports_the_agreement_between_people_and_leaves_a_model_out_of_it() {
    let lab = Lab::empty();
    let row = |letter| format!("\n?,v,w,x,y,z,{letter}");
    lab.write(
        "quiz.csv",
        &format!("question,A,B,C,D,E,answer{}", String::from_iter(TRUTH.chars().map(row))),
    );
    for (name, labels) in ["one", "two", "three"].into_iter().zip(LABELS) {
        let lines = labels.chars().map(|label| format!("{}\r\n", label.to_string().trim()));
        lab.write(&format!("{name}.txt"), &String::from_iter(lines));
    }
    let replies = (0..30).map(|row| format!("{}\n", json!({"row": row, "reply": "A"})));
    lab.write("model.jsonl", &String::from_iter(replies));
    let mut score =
        lab.start("score --dataset quiz.csv --predictions one.txt two.txt three.txt model.jsonl");
    assert!(score.exits(0).stdout().contains("0.464 ["), "{}", score.stdout());
    let found: Value = serde_json::from_str(&lab.read("out/agreement.json")).unwrap();
    assert_eq!(found["raters"], json!(["one", "two", "three"]));
    for (name, expected) in [
        ("kappa", 0.464_453_492_013_780_3),
        ("observed", 0.577_777_777_777_777_8),
        ("expected", 0.211_604_938_271_604_93),
        ("unanimous", 13.0),
        ("unanimous_score", 1.0),
        ("majority_score", 0.9),
    ] {
        assert!((found[name].as_f64().unwrap() - expected).abs() < 1e-12, "{name} in {found}");
    }
}

#[test]
fn a_judge_is_regraded_blind() {
    let provider = Provider::scripted(|call| {
        let verdict = if call.prompt.contains("Paris") { "correct" } else { "incorrect" };
        Answer::Text(match call.prompt.contains("Grade an answer") {
            true => json!({"reasoning": "Hidden.", "verdict": verdict}).to_string(),
            false => "A city".into(),
        })
    });
    let lab = Lab::empty();
    lab.write("quiz.csv", "q,a\nFrance?,Paris\nPeru?,Lima\nChad?,N'Djamena\nFiji?,Suva\n");
    lab.write("task.toml", "question = '{{ q }}'\nexpected = '{{ a }}'\nscorer = 'judge'");
    lab.grid("datasets = [{ path = 'quiz.csv', task = 'task.toml' }]\njudge = 'openai/j'");
    lab.run(&provider, "").exits(0);

    let mut desk = Desk::open(&lab, "--regrade out");
    for index in 0..4 {
        let sheet = desk.sheet(index).to_string();
        assert!(sheet.contains("A city") && !sheet.contains("openai") && !sheet.contains("Hidden"));
        assert_eq!(desk.save(index, "C")["standing"].is_null(), index < 3);
    }
    assert!(desk.process.signal("INT").exits(0).stdout().contains("agree on 75.0%"));
    let first: Value =
        serde_json::from_str(lab.read("out/regrades/human.jsonl").lines().next().unwrap()).unwrap();
    assert_eq!([&first["grade"], &first["judge_grade"]], [0.0, 1.0]);

    lab.write("quiz.csv", &lab.read("quiz.csv").replace("Lima", "Cusco"));
    lab.start("annotate --regrade out").exits(2).says("row 1 is not the one");
    fs::remove_dir_all(lab.path("out")).unwrap();
    lab.start("annotate --regrade out").exits(2).says("holds no results");
}
