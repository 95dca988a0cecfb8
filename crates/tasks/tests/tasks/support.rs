use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

use evalsweep_core::{
    Calls, DatasetSource, Digest, Failure, Grid, Item, Model, Procedure, Reply, Request, Role,
    Unit, Verdict,
};
use evalsweep_tasks::{Findings, OpenDataset, Task, open};
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

pub fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name)
}

pub fn json_lines(path: PathBuf) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn source(path: PathBuf) -> DatasetSource {
    DatasetSource { path, ..DatasetSource::default() }
}

pub fn model(id: &str) -> Model {
    Model { id: id.into(), name: id.into(), ample_max_tokens: Some(0), ..Model::default() }
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().into()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}

pub fn items(source: &DatasetSource) -> Result<Vec<Item>, String> {
    open(source).and_then(|dataset| dataset.items.collect()).map_err(|error| error.to_string())
}

#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

/// A HorizonBench row with a session for each text, and then the one in progress.
pub fn horizon_row(sessions: &[String], asked: &str) -> Value {
    let session =
        |(day, text): (usize, &str)| format!("Date: 2026-01-01T09:{day:02}:00\nUser: {text}\n");
    let texts = sessions.iter().map(String::as_str).chain([asked]);
    let conversation: String = texts.enumerate().map(session).collect();
    json!({
        "conversation": format!("Conversation History:\n{conversation}\n"),
        "options": [{"option": "first option"}, {"option": "second option"}],
        "correct_letter": "B",
    })
}

/// A dataset, and the unit that its items are run as.
pub struct Lab {
    pub task: Task,
    pub items: Vec<Item>,
    pub grid: Grid,
    pub model: Model,
    pub seed: u64,
    pub first_attempt: u32,
}

impl Lab {
    pub fn of(dataset: OpenDataset) -> Self {
        Self {
            task: Task::new(&dataset.task).unwrap(),
            items: dataset.items.map(Result::unwrap).collect(),
            grid: Grid::default(),
            model: model("lab/tested"),
            seed: 0,
            first_attempt: 0,
        }
    }

    pub fn open(path: PathBuf) -> Self {
        Self::of(open(&source(path)).unwrap())
    }

    pub fn rows(rows: &[Value]) -> Self {
        let folder = Folder::new();
        Self::open(folder.write("rows.json", json!(rows).to_string()))
    }

    pub fn with(mut self, role: Role) -> Self {
        self.grid.helpers.insert(role.clone(), model(&format!("lab/{role}")));
        self
    }

    pub fn run(&self, row: usize, mode: &str, script: &impl Calls) -> Verdict {
        let unit = Unit {
            model: &self.model,
            mode: &mode.parse().unwrap(),
            helpers: &self.grid.helpers,
            seed: self.seed,
            copy: 0,
            first_attempt: self.first_attempt,
        };
        let sendable: &mut (dyn Future<Output = Verdict> + Send + Unpin) =
            &mut Box::pin(self.task.run(&unit, &self.items[row], script));
        futures::executor::block_on(sendable)
    }

    /// What the tested model is asked.
    pub fn prompt(&self, row: usize, mode: &str) -> String {
        let script = Script::saying("A");
        self.run(row, mode, &script);
        script.prompts(Role::Tested).pop().unwrap()
    }

    pub fn survey(&self, modes: &[&str]) -> Result<Findings, String> {
        let context_modes = modes.iter().map(|mode| mode.parse().unwrap()).collect();
        let grid = Grid { context_modes, models: vec![self.model.clone()], ..self.grid.clone() };
        let mut survey = self.task.survey(&grid);
        self.items.iter().for_each(|item| survey.add(item));
        survey.finish().map_err(|error| error.to_string())
    }
}

type Replier = dyn Fn(&Request, usize) -> Result<Reply, Failure> + Send + Sync;

/// Scripted models behind a checkpoint: a call that was answered once is replayed.
pub struct Script {
    reply: Box<Replier>,
    stored: Mutex<HashMap<Digest, Reply>>,
    bought: Mutex<Vec<Request>>,
}

pub fn say(text: impl Into<String>) -> Result<Reply, Failure> {
    Ok(Reply { text: text.into(), ..Reply::default() })
}

pub fn text_of(request: &Request) -> String {
    request.sections().into_iter().map(|(_, text)| text).collect::<Vec<_>>().join("\n")
}

impl Script {
    /// `reply` is also told how many calls were bought before.
    pub fn new(
        reply: impl Fn(&Request, usize) -> Result<Reply, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self { reply: Box::new(reply), stored: Mutex::default(), bought: Mutex::default() }
    }

    pub fn saying(text: &str) -> Self {
        let text = text.to_owned();
        Self::new(move |_, _| say(&text))
    }

    pub fn in_turn(replies: &[&str]) -> Self {
        let replies: Vec<String> = replies.iter().map(|reply| reply.to_string()).collect();
        Self::new(move |_, turn| say(&replies[turn]))
    }

    pub fn bought(&self) -> Vec<Request> {
        self.bought.lock().unwrap().clone()
    }

    pub fn prompts(&self, role: Role) -> Vec<String> {
        self.bought().iter().filter(|request| request.role == role).map(text_of).collect()
    }
}

#[async_trait::async_trait]
impl Calls for Script {
    async fn call(&self, request: Request) -> Result<Reply, Failure> {
        let key = request.key(Digest::of(request.role.to_string().as_bytes()));
        let (mut stored, mut bought) = (self.stored.lock().unwrap(), self.bought.lock().unwrap());
        if let Some(reply) = stored.get(&key) {
            return Ok(reply.clone());
        }
        let reply = (self.reply)(&request, bought.len())?;
        stored.insert(key, reply.clone());
        bought.push(request);
        Ok(reply)
    }
}
