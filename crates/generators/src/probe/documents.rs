//! Emails, calendar events and documents, made the same way for evidence and for distractors.

use std::fmt;

use jiff::{SignedDuration, civil::DateTime};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Scene, Settings, bottlenecks::Bottleneck, world::World};
use crate::{
    ask::{Ask, Step, gist, one_line},
    rng::SeededRng,
    schema::{choice, object, text},
};

const DAYS: usize = 28;
const QUARTER_HOURS: std::ops::RangeInclusive<usize> = 8 * 4..=17 * 4;
/// The mix of kinds that evidence follows where there are no distractors to follow.
const USUAL_COUNT: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Email,
    Event,
    Document,
}

/// All that code decides about an item, before anyone knows what it says.
#[derive(Clone, Copy)]
pub struct Slot {
    pub kind: Kind,
    pub date: DateTime,
    words: usize,
    /// Decides its id, and tells it from a slot that is otherwise the same.
    pub lot: u64,
}

#[derive(Clone)]
pub struct Document {
    pub slot: Slot,
    pub payload: Value,
}

#[derive(Deserialize)]
struct Written {
    author: String,
    heading: String,
    #[serde(default)]
    location: String,
    text: String,
}

impl Kind {
    /// Half emails, three tenths documents and the rest events.
    fn mix(count: usize) -> Vec<Self> {
        let kind = |index| match index {
            _ if index < (count / 2).max(1) => Self::Email,
            _ if index < (count / 2).max(1) + (count * 3 / 10).max(1) => Self::Document,
            _ => Self::Event,
        };
        (0..count).map(kind).collect()
    }

    /// Its `type`, and how its ids start.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Email => ("email", "email"),
            Self::Event => ("event", "calendar"),
            Self::Document => ("document", "document"),
        }
    }
}

impl Slot {
    fn draw(kind: Kind, settings: &Settings, rng: &mut SeededRng) -> Self {
        let sizes = settings.difficulty.sizes();
        let words = match kind {
            Kind::Email => rng.within(sizes.email_words),
            Kind::Event => rng.within(sizes.email_words) / 2,
            Kind::Document => rng.within(sizes.document_words),
        };
        let start = DateTime::from(settings.start_date);
        let days =
            (0..DAYS as i64).map(|day| start.saturating_add(SignedDuration::from_hours(24 * day)));
        let workdays: Vec<DateTime> =
            days.filter(|day| day.weekday().to_monday_zero_offset() < 5).collect();
        let day = rng.pick(&workdays).copied().unwrap_or(start);
        let date =
            day.saturating_add(SignedDuration::from_mins(15 * rng.within(QUARTER_HOURS) as i64));
        Self { kind, date, words, lot: rng.roll() }
    }

    pub fn for_distractors(settings: &Settings, rng: &mut SeededRng) -> Vec<Self> {
        let kinds = rng.shuffled(Kind::mix(settings.distractors));
        kinds.into_iter().map(|kind| Self::draw(kind, settings, rng)).collect()
    }

    /// Oldest first, and of the kinds that the distractors have.
    pub fn for_evidence(settings: &Settings, count: usize, rng: &mut SeededRng) -> Vec<Self> {
        let kinds =
            Kind::mix(if settings.distractors == 0 { USUAL_COUNT } else { settings.distractors });
        let mut slots: Vec<Self> = (0..count)
            .filter_map(|_| Some(Self::draw(*rng.pick(&kinds)?, settings, rng)))
            .collect();
        slots.sort_by_key(|slot| slot.date);
        slots
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Email => "an email",
            Kind::Event => "a calendar entry",
            Kind::Document => "a Markdown document",
        };
        write!(f, "{kind} of {}", self.date.strftime("%A %-d %B %Y"))
    }
}

pub async fn write(
    scene: Scene<'_>,
    slot: Slot,
    brief: String,
    secrets: &[Bottleneck],
    rng: &SeededRng,
) -> Step<Document> {
    let world = scene.world;
    let prompt = format!(
        "{}Write {slot} that {} gets from one of these people. Its text has about {} words, and its tone is {}.\n\n{brief}",
        world.summary(),
        world.persona.name,
        slot.words,
        scene.settings.difficulty.sizes().tone,
    );
    let authors = choice(world.relationships.iter().map(|person| &person.name));
    let place = (slot.kind == Kind::Event).then(|| ("location", text(3)));
    let schema = object(
        [("author", authors), ("heading", text(6)), ("text", text(slot.words))]
            .into_iter()
            .chain(place),
    );
    let check = |written: Written| {
        let said = gist(&format!("{} {}", written.heading, written.text));
        match secrets.iter().any(|secret| said.contains(&gist(&secret.description))) {
            true => Err("it must not spell out a problem".to_owned()),
            false => Ok(written),
        }
    };
    let mut rng = rng.fork(slot.lot);
    let written =
        scene.asker.checked(&rng, Ask { name: "document", prompt, schema }, check).await?;
    Ok(Document { slot, payload: payload(world, slot, written, &mut rng) })
}

fn payload(world: &World, slot: Slot, written: Written, rng: &mut SeededRng) -> Value {
    let Written { author, heading, location, text } = written;
    let (heading, own) = (one_line(&heading), world.address(&world.persona.name));
    let others: Vec<_> =
        world.relationships.iter().filter(|person| person.name != author).collect();
    let copied = rng.within(0..=2);
    let copied: Vec<String> =
        rng.shuffled(others).iter().take(copied).map(|it| world.address(&it.name)).collect();
    match slot.kind {
        Kind::Email => json!({
            "subject": heading,
            "sender": world.address(&author),
            "to": [own],
            "cc": copied,
            "timestamp": slot.date,
            "body": text,
        }),
        Kind::Event => json!({
            "title": heading,
            "start_time": slot.date,
            "end_time": slot.date.saturating_add(SignedDuration::from_mins(rng.one_of(&[30, 45, 60]))),
            "location": location,
            "attendees": ([vec![world.address(&author), own], copied].concat()),
            "description": text,
        }),
        Kind::Document => json!({"title": heading, "mime": "text/markdown", "content": text}),
    }
}
