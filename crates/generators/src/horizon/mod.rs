//! HorizonBench: months of one user's chats, over which life events change their preferences.
//!
//! A job is one user. Its timeline is a chain of calls, since each event follows from the last.
//! No state depends on the wording of a conversation, so those are then all written at once.

mod conversation;
mod evolution;
mod export;
mod filter;
mod item;
mod preferences;
mod settings;
mod timeline;
mod user;

use std::path::Path;

use evalsweep_core::{Grid, Role};
use evalsweep_grid::GeneratorSettings;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Report, Result,
    ask::{Asker, Step, all},
    people::{self, Facts},
    recipe::{About, Jobs, Recipe},
    rng::SeededRng,
};
use conversation::Conversation;
use item::Item;
use settings::{Expression, Filter, Settings};
use timeline::Timeline;
use user::User;

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// From 1.
    number: usize,
    person: Option<Facts>,
    validators: Vec<Role>,
    settings: Settings,
}

/// What every step after the first needs.
#[derive(Clone, Copy)]
struct Scene<'a> {
    asker: &'a Asker<'a>,
    settings: &'a Settings,
    user: &'a User,
    rng: &'a SeededRng,
}

pub struct Life {
    number: usize,
    settings: Settings,
    user: User,
    timeline: Timeline,
    /// One for each of [`Settings::expressions`].
    tellings: Vec<Telling>,
}

/// The timeline's conversations in one expression type, and the items cut from them.
struct Telling {
    expression: Expression,
    /// In time order, with those about life events.
    conversations: Vec<Conversation>,
    /// With those that the filter rejected.
    items: Vec<Item>,
}

pub struct Horizon;

impl Recipe for Horizon {
    const ABOUT: About = About {
        name: "horizon",
        title: "HorizonBench",
        jobs: "users",
        description: "Each item is a simulated user's chats with assistants, and five next \
                      replies, of which one suits what the user now prefers. On evolved items a \
                      life event has changed that preference, and one option holds its old value. \
                      A model wrote all the text.",
        outputs: &["benchmark.", "benchmark_", "mental_state_graphs.", "timelines", export::SINGLE],
        renamed: settings::RENAMED,
        ignored: settings::IGNORED,
        takes_validators: true,
    };
    type Job = Job;
    type Made = Life;

    fn plan(settings: &GeneratorSettings, grid: &Grid) -> Result<Jobs<Job>> {
        let mut settings = settings.read::<Settings>()?.completed()?;
        let validators: Vec<Role> = grid.helpers.keys().cloned().collect();
        let mut warnings = Vec::new();
        if validators.is_empty() && settings.filter != Filter::None {
            settings.filter = Filter::None;
            warnings.extend((!settings.single_event).then(|| {
                "without --validators, items that need no history are kept; adding validators \
                 later pays only for their calls"
                    .to_owned()
            }));
        }
        let people = people::choose(settings.people.as_deref(), 0, settings.users)?;
        let jobs = people.into_iter().zip(1..).map(|(person, number)| Job {
            number,
            person,
            validators: validators.clone(),
            settings: Settings { users: 1, ..settings.clone() },
        });
        Ok(Jobs { jobs: jobs.collect(), settings: json!(settings), warnings })
    }

    async fn make(job: &Job, asker: &Asker<'_>) -> Step<Life> {
        let Job { number, settings, .. } = job;
        let rng = SeededRng::new(settings.seed).fork(format_args!("user {number}"));
        let user = user::invent(job.person.as_ref(), &rng, asker).await?;
        let scene = Scene { asker, settings, user: &user, rng: &rng };
        let timeline = timeline::live(scene, preferences::invent(scene).await?).await?;
        let tellings = tell(scene, &timeline, &job.validators).await?;
        Ok(Life { number: *number, settings: settings.clone(), user, timeline, tellings })
    }

    fn write(dir: &Path, model: &str, made: impl Iterator<Item = Result<Life>>) -> Result<Report> {
        export::write(dir, model, made)
    }
}

async fn tell(scene: Scene<'_>, timeline: &Timeline, validators: &[Role]) -> Step<Vec<Telling>> {
    let chats = timeline.events.iter().filter(|event| event.has_conversation);
    let written = all(chats.map(|event| conversation::write(scene, event))).await?;
    let mut tellings = Vec::new();
    for (index, expression) in scene.settings.expressions().enumerate() {
        let mut conversations: Vec<Conversation> =
            written.iter().filter_map(|versions| versions.get(index)?.clone()).collect();
        conversations.extend(timeline.life_events.iter().map(|event| event.conversation.clone()));
        conversations.sort_by_key(|conversation| conversation.date);
        let mut items = item::complete(scene, timeline, &mut conversations).await?;
        filter::apply(scene, validators, &conversations, &mut items).await?;
        tellings.push(Telling { expression, conversations, items });
    }
    Ok(tellings)
}
