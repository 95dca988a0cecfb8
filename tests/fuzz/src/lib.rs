//! Every parser of ours as a function of bytes. A panic is a finding.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use evalsweep_core::{
    Calls, DatasetSource, Failure, Model, Procedure, Reply, Request, Role, Status, Unit,
};
use evalsweep_generators::Generation;
use evalsweep_grid::{GeneratorConfig, GridConfig, Overrides};
use evalsweep_providers::read_saved_reply;
use evalsweep_tasks::{OpenDataset, Task, attach_predictions, open};
use tempfile::TempDir;

/// Returns whether the bytes were accepted.
pub type Parser = fn(&[u8]) -> bool;

/// Each has valid inputs under `seeds/NAME`.
pub const PARSERS: [(&str, Parser); 7] = [
    ("dataset-json", |bytes| dataset("rows.jsonl", bytes)),
    ("dataset-csv", |bytes| dataset("rows.csv", bytes)),
    ("grid", grid),
    ("task-file", task_file),
    ("predictions", predictions),
    ("discord", discord),
    ("reply", reply),
];

fn with_file<T>(name: &str, bytes: &[u8], read: impl FnOnce(PathBuf) -> T) -> T {
    let dir = TempDir::new().expect("a scratch folder");
    fs::write(dir.path().join(name), bytes).expect("a scratch file");
    read(dir.path().join(name))
}

fn example(name: &str) -> DatasetSource {
    source(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name))
}

fn source(path: PathBuf) -> DatasetSource {
    DatasetSource { path, ..DatasetSource::default() }
}

fn dataset(name: &str, bytes: &[u8]) -> bool {
    // Parquet's parser is not ours.
    !bytes.starts_with(b"PAR1")
        && with_file(name, bytes, |path| {
            open(&source(path)).is_ok_and(|rows| run(rows, "lab/m", &["raw:2", "retrieve:1"], "A"))
        })
}

fn grid(bytes: &[u8]) -> bool {
    let load = |path: PathBuf| GridConfig::load(Some(&path), &HashMap::new(), Overrides::default());
    ["g.toml", "g.yaml", "g.json"].map(|name| with_file(name, bytes, load).is_ok()).contains(&true)
}

fn task_file(bytes: &[u8]) -> bool {
    with_file("task.toml", bytes, |task| {
        let source = DatasetSource { task: Some(task), ..example("own-benchmark/ledger.csv") };
        open(&source).is_ok_and(|rows| run(rows, "lab/m", &["raw"], "Answer: 23"))
    })
}

fn predictions(bytes: &[u8]) -> bool {
    let score = |path| {
        let rows = open(&example("data/horizon.jsonl")).expect("the example");
        attach_predictions(rows, &[path], &Default::default(), read_saved_reply)
            .is_ok_and(|rows| run(rows, "recorded/p", &["raw"], ""))
    };
    !bytes.starts_with(b"PAR1")
        && ["p.jsonl", "p.csv", "p.txt"].map(|name| with_file(name, bytes, score)).contains(&true)
}

fn discord(bytes: &[u8]) -> bool {
    let config =
        GeneratorConfig::load(None, &HashMap::new(), Overrides::default(), Some("lab/m"), &[])
            .expect("a config");
    with_file("chat.csv", bytes, |input| {
        let flags = serde_json::json!({"input": input, "pseudonyms": true});
        Generation::new("next-message", config, flags).is_ok()
    })
}

/// What a model, an agent and a judge might say, with `§` between turns.
fn reply(bytes: &[u8]) -> bool {
    let said = String::from_utf8_lossy(bytes);
    let task = Some(example("own-benchmark/task.toml").path);
    [
        (example("data/horizon.jsonl"), &["none", "react", "reflexion", "rewoo"][..]),
        (example("data/probe"), &["none"]),
        (DatasetSource { task, ..example("own-benchmark/ledger.csv") }, &["none"]),
    ]
    .into_iter()
    .all(|(source, modes)| {
        let whole = open(&source).expect("the example");
        run(OpenDataset { items: Box::new(whole.items.take(1)), ..whole }, "lab/m", modes, &said)
    })
}

struct Turns<'a>(Vec<&'a str>, AtomicUsize);

#[async_trait::async_trait]
impl Calls for Turns<'_> {
    async fn call(&self, _: Request) -> Result<Reply, Failure> {
        match self.0.get(self.1.fetch_add(1, Ordering::Relaxed)) {
            Some(text) => Ok(Reply { text: (*text).to_owned(), ..Reply::default() }),
            None => Err(Failure::other("no more turns")),
        }
    }
}

/// Whatever was read can be asked, and gets a score from 0 to 1 exactly if its status has one.
fn run(dataset: OpenDataset, model: &str, modes: &[&str], said: &str) -> bool {
    let task = Task::new(&dataset.task).expect("a reader's own task");
    let model = Model { id: model.into(), ..Model::default() };
    let helpers = BTreeMap::from([(Role::Judge, model.clone())]);
    dataset.items.take(3).all(|item| {
        let Ok(item) = item else { return false };
        task.sheet(&item).expect("a reader's own item");
        for mode in modes.iter().map(|mode| mode.parse().expect("a mode")) {
            let unit = Unit {
                model: &model,
                mode: &mode,
                helpers: &helpers,
                seed: 0,
                copy: 0,
                first_attempt: 0,
            };
            let turns = Turns(said.split('§').collect(), AtomicUsize::new(0));
            let verdict = futures::executor::block_on(task.run(&unit, &item, &turns));
            let is_scored = matches!(verdict.status, Status::Ok | Status::NoAnswer);
            assert_eq!(
                verdict.score.map(|it| (0.0..=1.0).contains(&it)),
                is_scored.then_some(true)
            );
        }
        true
    })
}
