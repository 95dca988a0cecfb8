//! What a generator provides. A new one implements [`Recipe`] and adds a line to [`KINDS`].

use std::path::Path;

use evalsweep_core::{Calls, Failure, Grid};
use evalsweep_grid::GeneratorSettings;
use futures::{executor::block_on, future::BoxFuture};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Error, Generation, Report, Result,
    ask::{Asker, Step, StepError},
    horizon::Horizon,
    next_message::NextMessage,
    probe::Probe,
};

pub static KINDS: [Kind; 3] =
    [Kind::of::<NextMessage>(), Kind::of::<Horizon>(), Kind::of::<Probe>()];

pub trait Recipe {
    const ABOUT: About;
    /// All that one unit needs. It must not hold the number of jobs, so that more can be added.
    type Job: Serialize + DeserializeOwned + Send + Sync;
    type Made: Send;

    /// Checks the settings and reads the input.
    fn plan(settings: &GeneratorSettings, grid: &Grid) -> Result<Jobs<Self::Job>>;

    /// Deterministic given the replies.
    fn make(job: &Self::Job, asker: &Asker) -> impl Future<Output = Step<Self::Made>> + Send;

    /// Writes what the jobs made, one at a time. `model` is the writer's name.
    fn write(
        dir: &Path,
        model: &str,
        made: impl Iterator<Item = Result<Self::Made>>,
    ) -> Result<Report>;
}

pub struct About {
    pub name: &'static str,
    pub title: &'static str,
    /// What its jobs stand for.
    pub jobs: &'static str,
    /// For the card: what the data is, and which part a model wrote.
    pub description: &'static str,
    /// How the names of the files and folders that it writes start.
    pub outputs: &'static [&'static str],
    /// The original program's names for settings, each with the name it has here.
    pub renamed: &'static [(&'static str, &'static str)],
    /// The original program's settings that have no effect here, parted by spaces.
    pub ignored: &'static str,
    pub takes_validators: bool,
}

pub struct Jobs<J> {
    pub jobs: Vec<J>,
    /// With defaults filled in and without paths, for the card.
    pub settings: Value,
    pub warnings: Vec<String>,
}

/// A [`Recipe`] with its jobs as JSON.
pub struct Kind {
    pub about: About,
    pub plan: fn(&GeneratorSettings, &Grid) -> Result<Jobs<Value>>,
    pub run: for<'a> fn(&'a Value, &'a Asker<'a>) -> BoxFuture<'a, Step<()>>,
    pub write: fn(&Generation, &Path, &dyn Calls) -> Result<Report>,
}

impl Kind {
    const fn of<R: Recipe>() -> Self {
        Self { about: R::ABOUT, plan: plan::<R>, run: run::<R>, write: write::<R> }
    }
}

fn plan<R: Recipe>(settings: &GeneratorSettings, grid: &Grid) -> Result<Jobs<Value>> {
    let Jobs { jobs, settings, warnings } = R::plan(settings, grid)?;
    Ok(Jobs { jobs: jobs.into_iter().map(|job| json!(job)).collect(), settings, warnings })
}

async fn make<R: Recipe>(job: &Value, asker: &Asker<'_>) -> Step<R::Made> {
    let damaged = |error| StepError::Call(Failure::other(format!("the job is damaged: {error}")));
    let job = R::Job::deserialize(job).map_err(damaged)?;
    R::make(&job, asker).await
}

fn run<'a, R: Recipe>(job: &'a Value, asker: &'a Asker<'a>) -> BoxFuture<'a, Step<()>> {
    Box::pin(async { make::<R>(job, asker).await.map(drop) })
}

fn write<R: Recipe>(generation: &Generation, dir: &Path, stored: &dyn Calls) -> Result<Report> {
    let asker = Asker::new(stored, generation.attempts);
    let made = generation.jobs.iter().filter_map(|job| {
        match asker.or_drop(R::ABOUT.jobs, block_on(make::<R>(&job.body, &asker))) {
            Err(StepError::Call(error)) => Some(Err(Error::Replay(error.to_string()))),
            made => made.ok().flatten().map(Ok),
        }
    });
    let writer = generation.grid.models.first().map_or("", |model| &model.name);
    let report = R::write(dir, writer, made)?;
    Ok(Report { drops: asker.into_drops(), ..report })
}
