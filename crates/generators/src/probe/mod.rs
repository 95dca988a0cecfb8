//! PROBE: a person's mail, calendar and documents, with one problem hidden among them.
//!
//! A job is one persona. Nothing may mark the answer, so the actions are written before any
//! bottleneck exists, and evidence and distractors share their kinds, dates, lengths and prompt.

mod actions;
mod bottlenecks;
mod difficulty;
mod distractors;
mod documents;
mod export;
mod world;

use std::path::{Path, PathBuf};

use evalsweep_core::Grid;
use evalsweep_grid::GeneratorSettings;
use jiff::civil::{Date, date};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Report, Result,
    ask::{Asker, Step, all},
    error::within,
    people::{self, Facts},
    recipe::{About, Jobs, Recipe},
    rng::SeededRng,
};
use actions::Action;
use bottlenecks::Bottleneck;
use difficulty::Difficulty;
use documents::Document;
use world::World;

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    seed: u64,
    #[serde(skip_serializing)]
    mode: Mode,
    /// Of personas, each of whom gives one sample for each bottleneck.
    count: usize,
    start_persona_index: usize,
    #[serde(skip_serializing)]
    people: Option<PathBuf>,
    difficulty: Difficulty,
    generate_distractors: bool,
    distractors: usize,
    /// Whether the writer of a bottleneck's evidence is told to avoid the persona's others.
    coordinated_generation: bool,
    review: bool,
    start_date: Date,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[serde(alias = "single")]
    Batch,
    /// One persona, whatever the count.
    Test,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            mode: Mode::Batch,
            count: 30,
            start_persona_index: 0,
            people: None,
            difficulty: Difficulty::Medium,
            generate_distractors: true,
            distractors: 20,
            coordinated_generation: true,
            review: true,
            start_date: date(2025, 3, 3),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// From 0.
    index: usize,
    person: Option<Facts>,
    settings: Settings,
}

/// What every step after the first needs.
#[derive(Clone, Copy)]
struct Scene<'a> {
    asker: &'a Asker<'a>,
    settings: &'a Settings,
    world: &'a World,
    rng: &'a SeededRng,
}

pub struct Workplace {
    index: usize,
    settings: Settings,
    rng: SeededRng,
    world: World,
    actions: Vec<Action>,
    /// Each with its evidence.
    samples: Vec<(Bottleneck, Vec<Document>)>,
    distractors: Vec<Document>,
}

pub struct Probe;

impl Recipe for Probe {
    const ABOUT: About = About {
        name: "probe",
        title: "PROBE",
        jobs: "personas",
        description: "Each sample is one person's profile, mail, calendar and documents, in which \
                      one problem lies hidden. `inputs/` holds what a model sees, and `outputs/` \
                      the evidence, the problem and the action that solves it. A model wrote all \
                      the text.",
        outputs: &["inputs", "outputs", export::SUMMARY],
        renamed: &[("distractor_count", "distractors")],
        ignored: "output_directory prepare_annotations use_multi_llm parallel max_workers example_emails_path",
        takes_validators: false,
    };
    type Job = Job;
    type Made = Workplace;

    fn plan(settings: &GeneratorSettings, _: &Grid) -> Result<Jobs<Job>> {
        let mut settings: Settings = settings.read()?;
        if settings.mode == Mode::Test {
            settings.count = 1;
        }
        within("count", settings.count, 1..=100_000)?;
        within("start_persona_index", settings.start_persona_index, 0..=10_000_000)?;
        within("distractors", settings.distractors, 0..=10_000)?;
        within("start_date", settings.start_date, date(1970, 1, 1)..=date(9000, 1, 1))?;
        if !settings.generate_distractors {
            settings.distractors = 0;
        }
        let first = settings.start_persona_index;
        let people = people::choose(settings.people.as_deref(), first, settings.count)?;
        let jobs = people.into_iter().zip(first..).map(|(person, index)| Job {
            index,
            person,
            settings: Settings { count: 1, start_persona_index: 0, ..settings.clone() },
        });
        Ok(Jobs { jobs: jobs.collect(), settings: json!(settings), warnings: Vec::new() })
    }

    async fn make(Job { index, person, settings }: &Job, asker: &Asker<'_>) -> Step<Workplace> {
        let rng = SeededRng::new(settings.seed).fork(format_args!("persona {index}"));
        let world = world::invent(person.as_ref(), settings.difficulty, &rng, asker).await?;
        let scene = Scene { asker, settings, world: &world, rng: &rng };
        let actions = actions::invent(scene).await?;
        let planned = bottlenecks::plan(scene, &actions).await?;
        let evidence =
            all(planned.iter().map(|it| bottlenecks::evidence(scene, it, &planned))).await?;
        let distractors = match evidence.iter().any(Option::is_some) {
            true => distractors::write(scene, &planned).await?,
            false => Vec::new(),
        };
        let samples = planned
            .into_iter()
            .zip(evidence)
            .filter_map(|(it, pieces)| Some((it, pieces?)))
            .collect();
        Ok(Workplace {
            index: *index,
            settings: settings.clone(),
            rng,
            world,
            actions,
            samples,
            distractors,
        })
    }

    fn write(
        dir: &Path,
        model: &str,
        made: impl Iterator<Item = Result<Workplace>>,
    ) -> Result<Report> {
        export::write(dir, model, made)
    }
}
