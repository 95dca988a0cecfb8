//! Every `evalsweep` command that the README shows, in its order, with stand-ins for what is outside.
//! The guides are followed in `tests/programs`.

use evalsweep_testkit::provider::Provider;

use crate::lab::Lab;

const README: &str = include_str!("../../README.md");

#[test]
fn the_readmes_commands_work() {
    let (lab, hosted, local) = (Lab::with_examples(), Provider::start(), Provider::start());
    local.serve("smollm2", 4096);
    let blocks = README.split("```").filter_map(|block| block.strip_prefix("sh"));
    let script = String::from_iter(blocks)
        .replace("examples/", "")
        .replace("\\\n", " ")
        .replace("cargo run --", "evalsweep")
        .replace("OPENAI_API_KEY=sk-... ", "")
        .replace("http://127.0.0.1:8080/v1", &local.url());
    for args in script.lines().filter_map(|it| it.strip_prefix("evalsweep ")) {
        lab.start_with(&hosted, args.split(" #").next().unwrap()).exits(0);
    }
    assert!(hosted.count() > 0 && local.count() > 0);
    assert!(lab.path("out/plots/recall-score.png").exists());
    assert!(lab.read("both/summary.csv").contains("smollm2"));
}
