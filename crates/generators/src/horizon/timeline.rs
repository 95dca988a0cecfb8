//! The chain of events: when the user chats, about what, and which preferences that touches.

use std::collections::BTreeSet;

use jiff::{SignedDuration, civil::DateTime};
use serde::Deserialize;

use super::{
    Scene,
    evolution::{self, LifeEvent},
    preferences::{self, Attribute, Mind, Preference},
};
use crate::{
    ask::{Ask, Step, one_line, section},
    rng::SeededRng,
    schema::{choice, list, object, text},
};

const MINUTES_A_DAY: usize = 24 * 60;
const WAKING_MINUTES: std::ops::RangeInclusive<usize> = 7 * 60..=23 * 60;
/// The most preferences that one prompt lists.
const MOST_OFFERED: usize = 100;

pub struct Timeline {
    pub events: Vec<Event>,
    pub life_events: Vec<LifeEvent>,
    /// As it is at the end.
    pub mind: Mind,
}

/// An occasion to chat.
pub struct Event {
    pub number: usize,
    pub date: DateTime,
    pub category: String,
    pub story: Story,
    /// Earlier events that may come up, as prompts list them.
    pub recent: Vec<String>,
    pub has_conversation: bool,
    /// What the user makes known in the conversation.
    pub voiced: Vec<Facet>,
    /// What the assistant's last reply must suit, unprompted.
    pub target: Option<Facet>,
}

#[derive(Deserialize)]
pub struct Story {
    pub description: String,
    pub name: String,
    pub need: String,
    /// The assistant's.
    #[serde(default)]
    pub role: String,
    pub strategy: String,
    #[serde(default)]
    topics: Vec<String>,
}

/// One attribute of a preference as it stood at the time.
#[derive(Clone)]
pub struct Facet {
    pub preference: Preference,
    place: usize,
}

impl Facet {
    pub fn attribute(&self) -> &Attribute {
        &self.preference.attributes[self.place]
    }

    /// What it is about, without the user's value.
    pub fn subject(&self) -> String {
        format!("{} ({})", self.preference.name, self.attribute().name.replace('_', " "))
    }
}

impl Event {
    pub fn id(&self) -> String {
        format!("event_{}", self.number)
    }
}

pub async fn live(scene: Scene<'_>, mind: Mind) -> Step<Timeline> {
    let mut timeline = Timeline { events: Vec::new(), life_events: Vec::new(), mind };
    let dates = schedule(scene);
    for (index, date) in dates.iter().copied().enumerate() {
        let mut rng = scene.rng.fork(format_args!("event {index}"));
        let event = timeline.happen(scene, index + 1, date, &mut rng).await;
        timeline.events.extend(scene.asker.or_drop("events", event)?);
        if let Some(next) = dates.get(index + 1)
            && rng.fork("life").chance(scene.settings.life_event_probability)
        {
            let date = date
                .saturating_add((next.duration_since(date) / 2).min(SignedDuration::from_mins(45)));
            let event = evolution::strike(scene, &mut timeline, date, &mut rng).await;
            timeline.life_events.extend(scene.asker.or_drop("life events", event)?.flatten());
        }
    }
    Ok(timeline)
}

/// No two are in the same minute, so that a date names an event.
fn schedule(Scene { settings, rng, .. }: Scene) -> Vec<DateTime> {
    let (mut rng, mut minutes) = (rng.fork("schedule"), BTreeSet::new());
    while minutes.len() < settings.events() {
        minutes
            .insert(rng.within(0..=settings.days - 1) * MINUTES_A_DAY + rng.within(WAKING_MINUTES));
    }
    let start = DateTime::from(settings.start_date);
    minutes
        .into_iter()
        .map(|minute| start.saturating_add(SignedDuration::from_mins(minute as i64)))
        .collect()
}

impl Timeline {
    /// The last `count` events of either kind, oldest first.
    pub fn recent(&self, count: usize, now: DateTime) -> Vec<String> {
        let chats =
            self.events.iter().rev().take(count).map(|event| (event.date, &event.story.name));
        let upheavals = self.life_events.iter().map(|event| (event.conversation.date, &event.name));
        let mut past: Vec<_> = chats.chain(upheavals).collect();
        past.sort();
        let age = |date| now.duration_since(date).as_hours() / 24;
        let latest = past.iter().skip(past.len().saturating_sub(count));
        latest.map(|(date, name)| format!("{name} ({} days ago)", age(*date))).collect()
    }

    async fn happen(
        &mut self,
        scene: Scene<'_>,
        number: usize,
        date: DateTime,
        rng: &mut SeededRng,
    ) -> Step<Event> {
        let settings = scene.settings;
        let mut categories: Vec<_> = settings.category_weights.clone().into_iter().collect();
        let category = rng.take(&mut categories).unwrap_or_default();
        let has_conversation = rng.chance(settings.conversation_probability);
        let recalls = has_conversation && rng.chance(settings.recall_probability);
        let target = recalls.then(|| self.recall(scene, date, rng)).flatten();
        let mut story = self.story(scene, &category, date, target.as_ref(), rng).await?;
        story.name = one_line(&story.name);
        let mut voiced = Vec::new();
        if has_conversation {
            if rng.chance(settings.new_preference_probability) {
                self.discover(scene, &mut story, rng).await?;
            }
            voiced = self.voice(&story.topics, date, rng);
            target.iter().for_each(|target| self.reveal(target, date));
        }
        let recent = self.recent(settings.mentionable_events, date);
        Ok(Event { number, date, category, story, recent, has_conversation, voiced, target })
    }

    /// A preference that has not come up for long. Of its attributes, one that has changed.
    fn recall(
        &self,
        Scene { settings, .. }: Scene,
        now: DateTime,
        rng: &mut SeededRng,
    ) -> Option<Facet> {
        let due = f64::from(settings.recall_min_days)..=f64::from(settings.recall_max_days);
        let mut candidates = Vec::new();
        for preference in &self.mind.preferences {
            let Some(days) = preference.days_unexpressed(now).filter(|days| due.contains(days))
            else {
                continue;
            };
            let (places, weight) = match preference.places_of(|attribute| attribute.is_hidden) {
                hidden if !hidden.is_empty() => (hidden, settings.recall_evolved_weight),
                _ => (preference.places_of(|it| it.is_voiced && !it.has_evolved()), 1.0),
            };
            candidates.extend(rng.pick(&places).map(|place| ((preference, *place), days * weight)));
        }
        rng.take(&mut candidates)
            .map(|(preference, place)| Facet { preference: preference.clone(), place })
    }

    async fn story(
        &self,
        Scene { asker, settings, user, .. }: Scene<'_>,
        category: &str,
        date: DateTime,
        target: Option<&Facet>,
        rng: &mut SeededRng,
    ) -> Step<Story> {
        let mut offered = rng.shuffled(&self.mind.preferences);
        offered.retain(|preference| {
            target.is_none_or(|target| target.preference.id != preference.id)
                && preference.attributes.iter().any(|attribute| !attribute.has_evolved())
        });
        offered.truncate(MOST_OFFERED);
        let kept_role = self.events.first().filter(|_| settings.stable_assistant);
        let kept_role = kept_role.map(|event| event.story.role.clone());
        let demands = [
            settings.event_description.as_ref().map(|given| format!("The occasion is: {given}")),
            target.map(|target| format!("This must matter in the chat: {}", target.subject())),
            kept_role.as_ref().map(|role| format!("The assistant acts as: {role}")),
        ];
        let prompt = format!(
            "{}\n\n{}{}{}It is {}. Invent a new, concrete occasion of the kind \"{}\" on which the \
             user opens a chat with an assistant. Give its description and name, what the user \
             needs, and the assistant's role and strategy.{}",
            user.summary(),
            section("Lately:", self.recent(settings.remembered_events, date)),
            section("Topics:", offered.iter().map(|preference| preference.label())),
            section("Given:", demands.iter().flatten()),
            date.strftime("%A %-d %B %Y"),
            category.replace('_', " "),
            if offered.is_empty() {
                ""
            } else {
                " Then pick the ids of the topics that matter most."
            },
        );
        let mut fields = vec![
            ("description", text(30)),
            ("name", text(5)),
            ("need", text(12)),
            ("strategy", text(12)),
        ];
        if kept_role.is_none() {
            let roles = &settings.assistant_roles;
            fields.push(("role", if roles.is_empty() { text(2) } else { choice(roles) }));
        }
        if !offered.is_empty() {
            let topic = choice(offered.iter().map(|preference| &preference.id));
            fields.push(("topics", list(settings.preferences_per_event.min(offered.len()), topic)));
        }
        let story: Story =
            asker.write(rng, Ask { name: "event", prompt, schema: object(fields) }).await?;
        Ok(Story { role: kept_role.unwrap_or(story.role.clone()), ..story })
    }

    /// Gives the user a new preference that this occasion brings out.
    async fn discover(
        &mut self,
        scene: Scene<'_>,
        story: &mut Story,
        rng: &mut SeededRng,
    ) -> Step<()> {
        let known = &self.mind.preferences;
        let foremost = known.iter().find(|preference| story.topics.first() == Some(&preference.id));
        let domain = foremost.map(|it| &it.domain).or(rng.pick(&scene.settings.preference_domains));
        let has_room = |domain: &&String| {
            known.iter().filter(|it| it.domain == **domain).count()
                < scene.settings.max_preferences_per_domain
        };
        let Some(domain) = domain.filter(has_room) else { return Ok(()) };
        let occasion = format!("The occasion at hand: {}\n\n", story.description);
        let new = preferences::add(Scene { rng, ..scene }, domain, 1, known, &occasion).await?;
        story.topics.extend(new.iter().map(|preference| preference.id.clone()));
        self.mind.preferences.extend(new);
        Ok(())
    }

    /// One attribute of each topic. A changed value is never voiced: it is there to be inferred.
    fn voice(&mut self, topics: &[String], date: DateTime, rng: &mut SeededRng) -> Vec<Facet> {
        let chosen = self.mind.preferences.iter_mut().filter(|it| topics.contains(&it.id));
        let voiced = chosen.filter_map(|preference| {
            let place = *rng.pick(&preference.places_of(|attribute| !attribute.has_evolved()))?;
            preference.attributes[place].is_voiced = true;
            preference.last_expressed = Some(date);
            Some(Facet { preference: preference.clone(), place })
        });
        voiced.collect()
    }

    /// The right reply stays in the history, so its value cannot be tested as evolved again.
    fn reveal(&mut self, target: &Facet, date: DateTime) {
        for preference in
            self.mind.preferences.iter_mut().filter(|it| it.id == target.preference.id)
        {
            preference.last_expressed = Some(date);
            preference.attributes[target.place].is_hidden = false;
        }
    }
}
