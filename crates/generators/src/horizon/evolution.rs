//! Life events, which change preferences directly and along the edges between them.

use jiff::civil::DateTime;
use serde::Deserialize;

use super::{
    Scene,
    conversation::{self, Conversation},
    preferences::{Change, Edge, EdgeKind, Mind, Preference, Shift},
    timeline::Timeline,
};
use crate::{
    ask::{Ask, Step, one_line, section},
    rng::SeededRng,
    schema::{choice, numbered, numbered_lines, object, text},
};

/// What is left of an edge's strength at the first hop and at the second.
const HOPS: [f64; 2] = [1.0, 0.7];
const MOST_CARRIED_ALONG: usize = 5;

pub struct LifeEvent {
    pub name: String,
    pub category: String,
    pub description: String,
    /// The only trace that the event leaves in the history.
    pub conversation: Conversation,
    /// As they stood afterwards.
    pub changed: Vec<Preference>,
}

/// An attribute that is to change, by its places in the mind.
struct Affected {
    preference: usize,
    attribute: usize,
    edge: Option<Edge>,
}

#[derive(Deserialize)]
struct Happening {
    description: String,
    kind: String,
    name: String,
    shifts: Vec<NewValue>,
}

#[derive(Deserialize)]
struct NewValue {
    reason: String,
    value: String,
}

/// Nothing changes unless the conversation about it is written too. `None` if nothing is due.
pub async fn strike(
    scene: Scene<'_>,
    timeline: &mut Timeline,
    date: DateTime,
    rng: &mut SeededRng,
) -> Step<Option<LifeEvent>> {
    let mut affected = struck(scene, &timeline.mind, date, rng);
    if affected.is_empty() {
        return Ok(None);
    }
    carry_along(&timeline.mind, &mut affected, rng);
    let Happening { description, kind, name, shifts } =
        invent(scene, timeline, &affected, rng).await?;
    let (id, name) = (format!("life_event_{}", timeline.life_events.len() + 1), one_line(&name));
    let conversation = conversation::about_life(scene, &id, date, &description, rng).await?;
    let mut changed = Vec::new();
    for (Affected { preference, attribute, edge }, NewValue { reason, value }) in
        affected.into_iter().zip(shifts)
    {
        let preference = &mut timeline.mind.preferences[preference];
        let attribute = &mut preference.attributes[attribute];
        let from = std::mem::replace(&mut attribute.current, value.clone());
        attribute.is_hidden = true;
        preference.history.push(Change {
            date,
            event_id: id.clone(),
            event_name: name.clone(),
            event_category: kind.clone(),
            trigger: if edge.is_some() { "dependency" } else { "evolution_event" },
            attribute_changes: [(attribute.name.clone(), Shift { from, to: value, reason })].into(),
            edge,
        });
        changed.push(preference.clone());
    }
    Ok(Some(LifeEvent { name, category: kind, description, conversation, changed }))
}

/// Only what the user has voiced can change, or its old value would be no temptation.
fn voiced_attribute(
    mind: &Mind,
    preference: usize,
    edge: Option<Edge>,
    rng: &mut SeededRng,
) -> Option<Affected> {
    let voiced = mind.preferences[preference].places_of(|attribute| attribute.is_voiced);
    Some(Affected { preference, attribute: *rng.pick(&voiced)?, edge })
}

/// Preferences that have not come up for a while, the longer the likelier.
fn struck(
    Scene { settings, .. }: Scene,
    mind: &Mind,
    now: DateTime,
    rng: &mut SeededRng,
) -> Vec<Affected> {
    let ages = mind
        .preferences
        .iter()
        .enumerate()
        .filter_map(|(place, it)| Some((place, it.days_unexpressed(now)?)));
    let mut stale: Vec<_> =
        ages.filter(|(_, days)| *days >= settings.life_event_min_days.into()).collect();
    let count =
        rng.within(settings.life_event_min_preferences..=settings.life_event_max_preferences);
    (0..count).filter_map(|_| voiced_attribute(mind, rng.take(&mut stale)?, None, rng)).collect()
}

fn carry_along(mind: &Mind, affected: &mut Vec<Affected>, rng: &mut SeededRng) {
    let (most, mut start) = (affected.len() + MOST_CARRIED_ALONG, 0);
    for share in HOPS {
        let sources: Vec<&String> =
            affected[start..].iter().map(|it| &mind.preferences[it.preference].id).collect();
        start = affected.len();
        for edge in mind.edges.iter().filter(|edge| sources.contains(&&edge.source)) {
            let target =
                mind.preferences.iter().position(|preference| preference.id == edge.target);
            let target = target.filter(|target| affected.iter().all(|it| it.preference != *target));
            if let Some(target) = target
                && affected.len() < most
                && rng.chance(edge.strength * share)
            {
                affected.extend(voiced_attribute(mind, target, Some(edge.clone()), rng));
            }
        }
    }
}

async fn invent(
    scene: Scene<'_>,
    timeline: &Timeline,
    affected: &[Affected],
    rng: &SeededRng,
) -> Step<Happening> {
    let preferences = &timeline.mind.preferences;
    let (mut described, mut shifts) = (Vec::new(), Vec::new());
    for Affected { preference, attribute, edge } in affected {
        let preference = &preferences[*preference];
        let attribute = &preference.attributes[*attribute];
        // Going back to the first value would make an evolved item look static.
        let mut values = attribute.values.clone();
        values.retain(|value| *value != attribute.current && *value != attribute.first);
        let cause = edge.as_ref().and_then(|edge| {
            let source = preferences.iter().find(|preference| preference.id == edge.source)?;
            Some(format!(" It changes because \"{}\" {}.", source.name, consequence(edge.kind)))
        });
        described.push(format!(
            "{}, {}: was \"{}\", and becomes one of {values:?}.{}",
            preference.name,
            attribute.name,
            attribute.current,
            cause.unwrap_or_default(),
        ));
        shifts.push(object([("reason", text(15)), ("value", choice(values))]));
    }
    let prompt = format!(
        "{}\n\n{}Invent one believable turn in this person's life that changes what they want from \
         an assistant on each point below. Someone who heard only of the event should be able to \
         guess each new value. Describe the event without naming any preference, give its kind and \
         name, and then the reason and the new value for each point.\n{}",
        scene.user.summary(),
        section("What has happened already:", timeline.life_events.iter().map(|event| &event.name)),
        numbered_lines(described),
    );
    let schema = object([
        ("description", text(40)),
        ("kind", text(2)),
        ("name", text(5)),
        ("shifts", numbered(shifts)),
    ]);
    scene.asker.write(rng, Ask { name: "life_event", prompt, schema }).await
}

fn consequence(kind: EdgeKind) -> &'static str {
    match kind {
        EdgeKind::Reinforces => "does, and pulls it the same way",
        EdgeKind::ConflictsWith => "does, and pushes it the other way",
        EdgeKind::Constrains => "does, and rules out its old value",
    }
}
