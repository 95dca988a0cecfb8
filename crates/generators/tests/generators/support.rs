use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
    task::Poll,
};

use evalsweep_core::{Calls, Digest, Failure, Reply, Request};
use evalsweep_generators::{Generation, Report, Result, StandIn};
use evalsweep_grid::{GeneratorConfig, Overrides};
use serde_json::Value;
use tempfile::TempDir;

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

pub fn load(
    kind: &str,
    file: Option<&Path>,
    flags: Value,
    validators: usize,
) -> Result<Generation> {
    let validators: Vec<String> = (0..validators).map(|n| format!("vllm/v{n}")).collect();
    Generation::new(
        kind,
        GeneratorConfig::load(
            file,
            &HashMap::new(),
            Overrides::default(),
            Some("openai/gpt-4.1"),
            &validators,
        )?,
        flags,
    )
}

pub fn generation(kind: &str, flags: Value) -> Generation {
    load(kind, None, flags, 0).unwrap()
}

pub fn refusal(kind: &str, flags: Value) -> String {
    let error = load(kind, None, flags, 0).err().unwrap();
    assert!(error.is_bad_input());
    error.to_string()
}

pub struct Made {
    pub dir: TempDir,
    pub report: Report,
}

impl Made {
    pub fn by(model: &dyn Calls, generation: &Generation) -> Self {
        let dir = TempDir::new().unwrap();
        let report = generation.write(dir.path(), model).unwrap();
        Self { dir, report }
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.dir.path().join(name)).unwrap()).unwrap()
    }

    pub fn rows(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.dir.path().join(name)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The hash of every file, by its path in the folder.
    pub fn files(&self) -> BTreeMap<String, Digest> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.dir.path().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                let name = path.strip_prefix(self.dir.path()).unwrap().display().to_string();
                match path.is_dir() {
                    true => folders.push(path),
                    false => drop(files.insert(name, Digest::of(&fs::read(path).unwrap()))),
                }
            }
        }
        files
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

pub fn step(request: &Request) -> &str {
    let Some(schema) = request.schema() else { panic!("every request has a schema") };
    &schema.name
}

pub fn key(request: &Request) -> Digest {
    request.key(Digest::of(request.role.to_string().as_bytes()))
}

type Script = Box<dyn Fn(&Request) -> Option<String> + Send + Sync>;

/// The stand-in, except where its script gives a reply. It records what it is asked.
pub struct Model {
    script: Script,
    /// Decides the order in which calls that are outstanding together come back.
    pub jitter: u64,
    pub asked: Mutex<Vec<Request>>,
}

impl Model {
    pub fn scripted(script: impl Fn(&Request) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { script: Box::new(script), jitter: 0, asked: Mutex::default() }
    }

    /// Answers so many requests in a hundred with something unusable.
    pub fn sloppy(percent: u64) -> Self {
        Self::scripted(move |request| (key(request).number() % 100 < percent).then(|| "{}".into()))
    }

    pub fn keys(&self) -> std::collections::BTreeSet<Digest> {
        self.asked.lock().unwrap().iter().map(key).collect()
    }

    pub fn prompts(&self, name: &str) -> Vec<String> {
        let asked = self.asked.lock().unwrap();
        asked.iter().filter(|it| step(it) == name).map(|it| it.messages()[0].text()).collect()
    }
}

#[async_trait::async_trait]
impl Calls for Model {
    async fn call(&self, request: Request) -> Result<Reply, Failure> {
        let mut delay = (key(&request).number() >> 8) % (self.jitter + 1);
        std::future::poll_fn(|context| {
            let Some(left) = delay.checked_sub(1) else { return Poll::Ready(()) };
            delay = left;
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        self.asked.lock().unwrap().push(request.clone());
        match (self.script)(&request) {
            Some(text) => Ok(Reply { text, ..Reply::default() }),
            None => StandIn.call(request).await,
        }
    }
}

/// The same replies in another order must lead to the same calls and the same bytes.
pub fn assert_independent_of_scheduling(generation: &Generation) {
    let (orderly, mut shaken) = (Model::sloppy(35), Model::sloppy(35));
    shaken.jitter = 7;
    assert_eq!(Made::by(&orderly, generation).files(), Made::by(&shaken, generation).files());
    assert_eq!(orderly.keys(), shaken.keys());
}
