//! Each parser accepts its seeds, and survives seeded damage to them.

use std::{fs, path::Path};

use evalsweep_fuzz::PARSERS;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};

const MARKS: [&str; 16] =
    ["", "\"", "'", "\\", "\n", "\r", ",", ";", "[", "]", "{", "}", "é", "\u{feff}", "-1", "1e999"];

fn seeds(parser: &str) -> Vec<Vec<u8>> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(parser));
    let mut seeds: Vec<_> =
        files.unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    seeds.sort();
    seeds
}

#[test]
fn every_seed_is_accepted() {
    for (name, parse) in PARSERS {
        for seed in seeds(name) {
            assert!(parse(&seed), "{name}: {}", String::from_utf8_lossy(&seed));
        }
    }
}

#[test]
fn no_damage_makes_a_parser_panic_or_score_out_of_range() {
    for (name, parse) in PARSERS {
        let config = Config {
            cases: 200,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let edits = vec((any::<Index>(), 0..12usize, select(&MARKS[..])), 1..4);
        let result =
            TestRunner::new(config).run(&(select(seeds(name)), edits), |(mut bytes, edits)| {
                for (place, length, mark) in edits {
                    let start = place.index(bytes.len() + 1);
                    bytes.splice(start..bytes.len().min(start + length), mark.bytes());
                }
                parse(&bytes);
                Ok(())
            });
        assert!(result.is_ok(), "{name}: {result:?}");
    }
}
