//! Generating datasets: on a fleet, across failures, and into a folder that is in use.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use evalsweep_core::Digest;
use evalsweep_testkit::{
    provider::{Answer, Call, Provider},
    wait_until,
};
use serde_json::{Value, json};

use crate::lab::{Fleet, Lab};

const HORIZON: &str = "generate horizon --model openai/m --config small.toml --users 3 \
                       --validators openai/v1 openai/v2";
const SMALL: &str = "days = 90\nevents_per_week = 2\npreferences_per_domain = 2\nrecall_probability = 0.8\n\
                     preference_domains = ['tone', 'focus', 'pace']\nmin_exchanges = 2\nmax_exchanges = 3";
const PROBE: &str = "generate probe --model openai/m --difficulty easy --distractors 2 --out probe";

/// Fills the request's schema, always in the same way.
fn answer(call: &Call) -> Answer {
    fn fill(schema: &Value, seed: Digest) -> Value {
        let within = |key: &str| Digest::of(format!("{seed}{key}").as_bytes());
        match (schema["properties"].as_object(), schema["enum"].as_array()) {
            (Some(fields), _) => {
                fields.iter().map(|(key, of)| (key.clone(), fill(of, within(key)))).collect()
            }
            (_, Some(values)) => values[seed.number() as usize % values.len()].clone(),
            _ if schema["type"] == "boolean" => json!(true),
            _ => json!(format!("w{seed}")),
        }
    }
    match call.body.pointer("/response_format/json_schema/schema") {
        Some(schema) => {
            let seed = Digest::of(format!("{}{}", call.model, call.prompt).as_bytes());
            Answer::Text(fill(schema, seed).to_string())
        }
        None => Answer::Text("A".into()),
    }
}

/// The hash of every file that would be published.
fn published(lab: &Lab, folder: &str) -> BTreeMap<PathBuf, Digest> {
    let entry = |path: PathBuf| {
        let name =
            path.strip_prefix(lab.path(folder)).ok().filter(|it| !it.starts_with(".evalsweep"))?;
        Some((name.to_owned(), Digest::of(&fs::read(&path).unwrap())))
    };
    lab.files().into_iter().filter_map(entry).collect()
}

#[test]
fn a_generation_on_two_workers_killed_midway_ends_with_the_same_bytes() {
    let (lab, calm, stormy) =
        (Lab::empty(), Provider::scripted(answer), Provider::scripted(answer));
    lab.write("small.toml", SMALL);
    lab.start_with(&calm, &format!("{HORIZON} --out calm")).exits(0);

    let mut fleet = Fleet::start(&lab, "--lease-seconds 2");
    let mut workers = [(); 2].map(|()| fleet.worker(&stormy, "--concurrency 2"));
    stormy.hold_after(calm.count() / 2);
    let mut client = fleet.client(&format!("{HORIZON} --out stormy"));
    wait_until("half of the calls", || stormy.count() > calm.count() / 2);
    workers
        .iter_mut()
        .chain([&mut client, &mut fleet.coordinator])
        .for_each(|process| process.kill());
    lab.start("run --models baseline/random --datasets stormy").exits(2).says("unfinished");
    stormy.release();
    for process in [&mut fleet.coordinator].into_iter().chain(&mut workers) {
        process.restart();
    }
    client.restart().exits(0);

    assert_eq!(published(&lab, "stormy"), published(&lab, "calm"));
    assert!(stormy.count() <= calm.count() + 4, "only the calls in flight are bought again");
    lab.start_with(&calm, "run --models openai/m --datasets stormy --out out").exits(0);
    assert_eq!(lab.rows().len(), lab.read("stormy/benchmark.jsonl").lines().count());
}

#[test]
fn a_failed_call_leaves_the_folder_unfinished_until_it_is_mended() {
    let is_broken = Arc::new(AtomicBool::new(true));
    let broken = is_broken.clone();
    let provider = Provider::scripted(move |call| {
        match broken.load(Ordering::Relaxed)
            && call.body["response_format"]["json_schema"]["name"] == "review"
        {
            true => Answer::error(400, "invalid_request_error", "not today"),
            false => answer(call),
        }
    });
    let (lab, command) = (Lab::empty(), format!("{PROBE} --count 2"));
    lab.start_with(&provider, &command).exits(3).says("not today");
    assert_eq!(Vec::from_iter(published(&lab, "probe").into_keys()), [PathBuf::from("UNFINISHED")]);
    is_broken.store(false, Ordering::Relaxed);
    lab.start_with(&provider, &command).exits(0);
    lab.start_with(&provider, "run --models openai/m --datasets probe --judge none --out out")
        .exits(0);
}

#[test]
fn a_smaller_count_is_free_and_removes_only_what_was_generated() {
    let (lab, provider) = (Lab::empty(), Provider::scripted(answer));
    lab.start_with(&provider, &format!("{PROBE} --count 2")).exits(0);
    lab.write("probe/notes.txt", "mine");
    let paid = provider.count();
    lab.start_with(&provider, &format!("{PROBE} --count 1")).exits(0);
    assert_eq!((provider.count(), &*lab.read("probe/notes.txt")), (paid, "mine"));
    assert!(published(&lab, "probe").keys().all(|name| !name.to_string_lossy().contains("_002_")));
    lab.start_with(&provider, "generate horizon --model openai/m --out probe")
        .exits(2)
        .says("a probe dataset");
}

#[test]
fn a_dry_run_needs_no_key_and_a_users_own_files_are_not_replaced() {
    let lab = Lab::empty();
    let stdout = lab.start("generate probe --model gpt-4.1 --count 1 --dry-run").exits(0).stdout();
    assert!(stdout.contains("calls; about $") && lab.files().is_empty(), "{stdout}");
    lab.write("README.md", "mine");
    lab.start("generate probe --model gpt-4.1 --out .").exits(2).says("`README.md`");
}
