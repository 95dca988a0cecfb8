use clap::CommandFactory;

use super::*;

#[test]
fn every_command_has_examples_that_parse() {
    Cli::command().debug_assert();
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let help = command.get_after_help().unwrap().to_string();
        let examples: Vec<_> =
            help.lines().filter_map(|line| line.split_once("evalsweep ")).collect();
        assert!(!examples.is_empty(), "{}", command.get_name());
        for (_, example) in examples {
            let words = example.split(' ').take_while(|word| *word != ">");
            let parsed = Cli::try_parse_from(["evalsweep"].into_iter().chain(words));
            assert!(parsed.is_ok(), "{example}");
        }
    }
}

#[test]
fn the_research_scripts_spellings_are_understood() {
    let line = "evalsweep run --model openai/a --dataset d.json --context_mode none raw \
                --max-examples 5 --random-seed 42 --out there --output-dir here --resume";
    let Command::Run(run) = Cli::parse_from(line.split_whitespace()).command else { panic!("run") };
    assert_eq!(run.execution.place.out.to_str(), Some("here"));
    let config = run.grid.load().unwrap();
    assert_eq!((config.grid.seeds, config.grid.context_modes.len()), (vec![42], 2));
    assert_eq!(config.datasets[0].selection.max_items, Some(5));
}
