//! What a whole sweep says, and an output folder that stands alone.

use evalsweep_testkit::{
    data::Horizon,
    provider::{Answer, Provider},
};
use serde_json::Value;

use crate::lab::{Fleet, Lab};

/// `m` is right on half of the items. `n` gives no answer that can be read.
fn sweep() -> Lab {
    let lab = Lab::with_items(40);
    Horizon::short(10).write(&lab.path("few.jsonl"));
    lab.grid(
        "models = ['openai/m', 'openai/n']\ndatasets = ['items.jsonl', 'few.jsonl']\n\
         display_names = { few = 'A few' }\nsweep = { temperature = [0.0, 1.0] }",
    );
    let provider = Provider::scripted(|call| match &*call.model {
        "m" => call.usual(),
        _ => Answer::Text("Hard to say.".into()),
    });
    let printed = lab.run(&provider, "").exits(0).stdout();
    assert!(printed.starts_with("Overall") && printed.contains("A few"), "{printed}");
    lab
}

#[test]
fn the_overall_leaderboard_and_compare_agree() {
    let lab = sweep();
    let summary: Value = serde_json::from_str(&lab.read("out/summary.json")).unwrap();
    let (first, last) = (&summary["overall"][0], &summary["overall"][3]);
    assert!(first["model"] == "openai/m" && first["estimate"]["mean"] == 0.5 && first["rank"] == 1);
    assert!(last["rank"] == 3 && last["behind_best"]["mean"] == 0.5);

    let compared = lab.start("compare out openai/m openai/n --json").exits(0).stdout();
    let compared: Value = serde_json::from_str(&compared).unwrap();
    assert_eq!(compared["overall"][0]["difference"], last["behind_best"]);
}

#[test]
fn a_report_keeps_one_swept_value_and_prints_the_names_it_is_given() {
    let lab = sweep();
    lab.start(
        "report out --out paper --where temperature=1 --display-name raw=Whole --format latex",
    )
    .exits(0);
    let table = lab.read("paper/overall.tex");
    assert_eq!(table.matches("openai/m").count(), 1);
    assert!(table.contains("Whole") && table.contains(r"\label{tab:overall}"), "{table}");
    lab.start("report out --where temperature=2").exits(2).says("temperature");
}

#[test]
fn a_fleets_folder_gives_every_prompt_without_the_dataset_or_the_fleet() {
    let (lab, provider) = (Lab::with_items(12), Provider::start());
    {
        let fleet = Fleet::start(&lab, "");
        let _worker = fleet.worker(&provider, "");
        fleet.submit().exits(0);
    }
    std::fs::remove_file(lab.path("items.jsonl")).unwrap();
    let lines = lab.start("show out --all").exits(0).stdout();
    let sent = Vec::from_iter(provider.calls().into_iter().map(|call| call.prompt));
    let is_sent = |line: &str| {
        let unit: Value = serde_json::from_str(line).unwrap();
        sent.iter().any(|it| unit["calls"][0]["messages"][0]["content"] == **it)
    };
    assert_eq!(lines.lines().filter(|line| is_sent(line)).count(), 12);
}
