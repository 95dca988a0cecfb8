//! Every `evalsweep` command that the README shows, in its order, with stand-ins for what is outside.

use evalsweep_testkit::{RedisServer, free_address, provider::Provider};

use crate::lab::Lab;

const README: &str = include_str!("../../README.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    README.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn the_readmes_commands_work() {
    let lab = Lab::with_examples();
    let (hosted, local, redis) = (Provider::start(), Provider::start(), RedisServer::start(&[]));
    local.serve("smollm2", 4096);
    let stand_ins = [
        ("cargo run --", "evalsweep".to_owned()),
        ("OPENAI_API_KEY=sk-... ", String::new()),
        ("examples/", String::new()),
        ("hf://stellalisy/HorizonBench/sample", "data/horizon.jsonl".to_owned()),
        ("http://127.0.0.1:8080/v1", local.url()),
        ("redis://127.0.0.1", redis.url()),
        ("127.0.0.1:7700", free_address().to_string()),
    ];
    let script =
        stand_ins.iter().fold(blocks("sh").collect::<String>(), |text, (real, stand_in)| {
            text.replace(real, stand_in)
        });
    let (mut services, mut commands) = (Vec::new(), 0);
    for args in
        script.replace("\\\n", " ").lines().filter_map(|line| line.strip_prefix("evalsweep "))
    {
        let args = args.split(" #").next().unwrap();
        match args.split_once(" &") {
            Some((service, _)) => services.push(lab.start_with(&hosted, service)),
            None => drop(lab.start_with(&hosted, args).exits(0).stdout()),
        }
        commands += 1;
    }
    assert!(commands >= 9 && hosted.count() > 0 && local.count() > 0);
    assert!(lab.path("out/plots/next-message-score.png").exists());

    lab.write(
        "sweep.toml",
        &blocks("toml").collect::<String>().replace(stand_ins[3].0, &stand_ins[3].1),
    );
    lab.start("plan sweep.toml").exits(0);
}
