//! Every `evalsweep` command that the README and the walk-through show, in their order, with
//! stand-ins for what is outside.

use evalsweep_testkit::{RedisServer, free_address, provider::Provider};

use crate::lab::Lab;

const README: &str = include_str!("../../README.md");
const STUDY: &str = include_str!("../../docs/study.md");

fn blocks(page: &str, language: &str) -> String {
    let blocks = page.split("```").skip(1).step_by(2);
    String::from_iter(blocks.filter_map(|block| block.strip_prefix(language)))
        .replace("examples/", "")
        .replace("hf://stellalisy/HorizonBench/sample", "data/horizon.jsonl")
}

/// Gives the number of commands. One that ends in `&` runs beside those that follow.
fn follow(page: &str, lab: &Lab, hosted: &Provider, local: &Provider) -> usize {
    let redis = RedisServer::start(&[]);
    let script = blocks(page, "sh")
        .replace("\\\n", " ")
        .replace("cargo run --", "evalsweep")
        .replace("OPENAI_API_KEY=sk-... ", "")
        .replace("evalsweep view", "evalsweep view --no-open")
        .replace("http://127.0.0.1:8080/v1", &local.url())
        .replace("redis://127.0.0.1", &redis.url())
        .replace("127.0.0.1:7700", &free_address().to_string());
    let commands = Vec::from_iter(script.lines().filter_map(|it| it.strip_prefix("evalsweep ")));
    let mut services = Vec::new();
    for args in commands.iter().map(|args| args.split(" #").next().unwrap()) {
        match args.split_once(" &") {
            Some((service, _)) => services.push(lab.start_with(hosted, service)),
            None => drop(lab.start_with(hosted, args).exits(0).stdout()),
        }
    }
    assert!(!services.iter_mut().any(|service| service.has_ended()));
    commands.len()
}

#[test]
fn the_readmes_commands_work() {
    let (lab, hosted, local) = (Lab::with_examples(), Provider::start(), Provider::start());
    local.serve("smollm2", 4096);
    assert!(follow(README, &lab, &hosted, &local) >= 10);
    assert!(hosted.count() > 0 && local.count() > 0);
    assert!(lab.path("out/plots/recall-score.png").exists());

    lab.write("sweep.toml", &blocks(README, "toml"));
    lab.start("plan sweep.toml").exits(0);
}

#[test]
fn the_walk_through_ends_in_a_papers_files() {
    let (lab, hosted) = (Lab::with_examples(), Provider::start());
    lab.write("study.toml", &blocks(STUDY, "toml"));
    assert!(follow(STUDY, &lab, &hosted, &hosted) >= 11);
    assert!(lab.read("study/summary.csv").contains("precision"));
    assert!(lab.read("paper/matrix.tex").contains("gpt-5.4-mini"));
    assert!(lab.path("paper/plots/recall-score.pdf").exists());
}
