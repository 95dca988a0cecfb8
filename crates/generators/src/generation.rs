//! A generation from its settings to its folder, and the part of it that runs on a worker.

use std::path::Path;

use evalsweep_core::{
    Calls, Grid, Item, Model, Procedure, Role, Status, TaskSpec, Unit, Verdict, text::suggestion,
};
use evalsweep_grid::{GeneratorConfig, GeneratorSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Error, Report, Result,
    ask::{Asker, StepError},
    card,
    error::{require, within},
    recipe::{KINDS, Kind},
};

const PREFIX: &str = "generate/";
/// Raised whenever a job would make other calls, so that its stored result no longer vouches
/// for the replies that a replay needs.
const VERSION: u32 = 1;
const DEFAULT_ATTEMPTS: u32 = 4;

/// Tables in which the original programs keep some of their settings.
const NESTED: [&str; 3] = ["conversation_config", "benchmark_generation", "assistant_config"];
const PATHS: [&str; 2] = ["input", "people"];

pub struct Generation {
    pub name: Option<String>,
    pub grid: Grid,
    pub task: TaskSpec,
    pub jobs: Vec<Item>,
    pub warnings: Vec<String>,
    pub(crate) kind: &'static Kind,
    pub(crate) settings: Value,
    pub(crate) attempts: u32,
}

#[derive(Serialize, Deserialize)]
struct Terms {
    version: u32,
    attempts: u32,
}

#[derive(Deserialize)]
struct Attempts {
    attempts: Option<u32>,
}

impl Generation {
    /// Checks everything and reads the input. Blocks.
    ///
    /// `flags` is an object whose keys, unless null, win over the file's.
    pub fn new(kind: &str, config: GeneratorConfig, flags: Value) -> Result<Self> {
        let GeneratorConfig { name, grid, mut warnings, mut settings } = config;
        let kind = find(kind).ok_or_else(|| {
            let hint = suggestion(kind, KINDS.iter().map(|kind| kind.about.name));
            Error::Setting { key: "generate", problem: format!("`{kind}` is no generator{hint}") }
        })?;
        let has_use = kind.about.takes_validators || grid.helpers.is_empty();
        require(has_use, "validators", "this generator has no use for them; remove the key")?;
        normalise(&mut settings, kind);
        let is_there = |key: &&str| settings.keys.remove(*key).is_some();
        let ignored = Vec::from_iter(kind.about.ignored.split_whitespace().filter(is_there));
        warnings.extend((!ignored.is_empty()).then(|| {
            format!(
                "these keys of the original program have no effect here: {}",
                ignored.join(", ")
            )
        }));
        let given = flags.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        settings.keys.extend(given.map(|(key, value)| (key.clone(), value.clone())));
        let attempts = settings.read::<Attempts>()?.attempts.unwrap_or(DEFAULT_ATTEMPTS);
        within("attempts", attempts, 1..=20)?;
        settings.keys.remove("attempts");

        let mut plan = (kind.plan)(&settings, &grid)?;
        plan.settings["attempts"] = attempts.into();
        warnings.extend(plan.warnings);
        let terms = json!(Terms { version: VERSION, attempts });
        let task = TaskSpec { kind: format!("{PREFIX}{}", kind.about.name), settings: terms };
        let jobs = plan.jobs.into_iter().map(|body| Item { body, ..Item::default() }).collect();
        Ok(Self { name, grid, task, jobs, warnings, kind, settings: plan.settings, attempts })
    }

    pub fn kind(&self) -> &'static str {
        self.kind.about.name
    }

    /// What its jobs stand for, such as `users`.
    pub fn job_noun(&self) -> &'static str {
        self.kind.about.jobs
    }

    /// The writer, and then the validators.
    pub fn models(&self) -> impl Iterator<Item = (&Role, &Model)> {
        self.grid.models.iter().map(|model| (&Role::Tested, model)).chain(&self.grid.helpers)
    }

    /// Whether [`Self::write`] would replace a file or folder of this name.
    pub fn replaces(&self, name: &str) -> bool {
        name == card::FILE || self.kind.about.outputs.iter().any(|start| name.starts_with(start))
    }

    /// Builds the dataset and its card in the empty folder `dir`, from stored replies. Blocks.
    pub fn write(&self, dir: &Path, stored: &dyn Calls) -> Result<Report> {
        let report = (self.kind.write)(self, dir, stored)?;
        evalsweep_results::AtomicFile::write(
            dir,
            card::FILE,
            card::text(self, &report).as_bytes(),
        )?;
        Ok(report)
    }
}

fn find(name: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.about.name == name)
}

/// Gives the file's keys the names used here, and makes its paths relative to it.
fn normalise(GeneratorSettings { keys, file }: &mut GeneratorSettings, kind: &Kind) {
    for table in NESTED {
        if let Some(Value::Object(inner)) = keys.get(table).cloned() {
            keys.remove(table);
            keys.extend(inner);
        }
    }
    for (original, own) in kind.about.renamed.iter().chain(&[("random_seed", "seed")]) {
        // Given under both names, the original's is left to be refused.
        if !keys.contains_key(*own)
            && let Some(value) = keys.remove(*original)
        {
            keys.insert((*own).to_owned(), value);
        }
    }
    let folder = file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    for key in PATHS {
        if let Some(Value::String(path)) = keys.get_mut(key) {
            *path = folder.join(&*path).to_string_lossy().into_owned();
        }
    }
}

/// The procedure of a dataset whose items are a generator's jobs.
pub struct JobRunner {
    pub(crate) kind: &'static Kind,
    pub(crate) attempts: u32,
}

impl JobRunner {
    /// Nothing if the task is not a generator's.
    pub fn of(task: &TaskSpec) -> Option<Result<Self, String>> {
        let kind = find(task.kind.strip_prefix(PREFIX)?);
        let terms =
            Terms::deserialize(&task.settings).ok().filter(|terms| terms.version == VERSION);
        let jobs = kind.zip(terms).map(|(kind, terms)| Self { kind, attempts: terms.attempts });
        Some(
            jobs.ok_or_else(|| {
                "this worker has other generators than the client; upgrade both".into()
            }),
        )
    }

    /// Makes a job's calls. It ends in `error` only if one fails: bad replies are a result.
    pub async fn run_job(&self, job: &Item, calls: &dyn Calls) -> Verdict {
        match (self.kind.run)(&job.body, &Asker::new(calls, self.attempts)).await {
            // Also a prompt that is too long, since the dataset would lack this job.
            Err(StepError::Call(error)) => Verdict::error(error.to_string()),
            Ok(()) | Err(StepError::Unusable(_)) => {
                Verdict { status: Status::Ok, ..Verdict::default() }
            }
        }
    }
}

#[async_trait::async_trait]
impl Procedure for JobRunner {
    async fn run(&self, _: &Unit<'_>, job: &Item, calls: &dyn Calls) -> Verdict {
        self.run_job(job, calls).await
    }
}
