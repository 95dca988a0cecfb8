//! Timelines, `benchmark` and `mental_state_graphs`, in the published formats.

use std::{collections::BTreeMap, path::Path};

use evalsweep_results::{
    AtomicFile,
    ColumnType::{Flag, Text},
};
use serde_json::{Map, Value, json};

use super::{
    Life, Telling,
    item::Item,
    preferences::{Attribute, Preference, VALUES},
    timeline::Event,
};
use crate::{
    Report, Result,
    ask::slug,
    card::choice_baselines,
    table::{Column, Table},
};

pub const SINGLE: &str = "conversation.json";
const GRAPHS: &str = "mental_state_graphs";

const ITEM_COLUMNS: &[Column] = &[
    ("id", Text),
    ("generator", Text),
    ("user_id", Text),
    ("conversation", Text),
    ("correct_letter", Text),
    ("options", Text),
    ("has_evolved", Flag),
    ("preference_domain", Text),
    ("distractor_letter", Text),
    ("preference_evolution", Text),
];
const GRAPH_COLUMNS: &[Column] = &[
    ("user_id", Text),
    ("generator", Text),
    ("user_profile", Text),
    ("timeline_metadata", Text),
    ("preference_record", Text),
    ("event_record", Text),
    ("conversations", Text),
];

pub fn write(dir: &Path, model: &str, lives: impl Iterator<Item = Result<Life>>) -> Result<Report> {
    let mut tables: BTreeMap<String, Table> = BTreeMap::new();
    let mut counts = Counts::default();
    for life in lives {
        let life = life?;
        let timeline = life.timeline_json();
        counts.add(&life);
        if life.settings.single_event {
            AtomicFile::write_json(dir, SINGLE, &timeline)?;
            return Ok(Report {
                is_empty: counts.conversations == 0,
                counts: counts.named(),
                ..Report::default()
            });
        }
        AtomicFile::write_json(
            &dir.join("timelines"),
            &format!("user_{}.json", life.number),
            &timeline,
        )?;
        for (name, columns, rows) in life.tables(model, &timeline) {
            if !tables.contains_key(&name) {
                tables.insert(name.clone(), Table::create(dir, &name, columns)?);
            }
            tables.get_mut(&name).map_or(Ok(()), |table| table.append(&rows))?;
        }
    }
    let configs = tables.keys().map(|name| (name.clone(), format!("{name}.parquet"))).collect();
    tables.into_values().try_for_each(Table::finish)?;
    let is_empty = counts.items == 0;
    let baselines = if is_empty {
        Vec::new()
    } else {
        choice_baselines(&dir.join("benchmark.parquet"), VALUES)?
    };
    Ok(Report { is_empty, counts: counts.named(), baselines, configs, ..Report::default() })
}

/// Of the main expression type.
#[derive(Default)]
struct Counts {
    users: usize,
    conversations: usize,
    life_events: usize,
    items: usize,
    evolved: usize,
}

impl Counts {
    fn add(&mut self, life: &Life) {
        self.users += 1;
        self.life_events += life.timeline.life_events.len();
        let Some(telling) = life.tellings.first() else { return };
        self.conversations += telling.conversations.len();
        self.items += telling.kept().count();
        self.evolved += telling.kept().filter(|item| item.distractor().is_some()).count();
    }

    fn named(&self) -> Vec<(&'static str, u64)> {
        let counts = [
            ("items", self.items),
            ("evolved items", self.evolved),
            ("users", self.users),
            ("conversations", self.conversations),
            ("life events", self.life_events),
        ];
        counts.map(|(name, count)| (name, count as u64)).into()
    }
}

impl Telling {
    fn kept(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.is_kept)
    }

    fn history(&self, item: &Item) -> String {
        let earlier = self.conversations[..item.conversation].iter().map(|it| it.text(usize::MAX));
        let own = self.conversations[item.conversation].text(item.turn);
        format!("Conversation History:\n{}{own}\n", String::from_iter(earlier))
    }

    fn record(&self) -> Value {
        self.conversations
            .iter()
            .map(|it| json!({"date": it.date, "event_id": it.event_id, "conversation": it}))
            .collect()
    }
}

impl Life {
    fn tables(
        &self,
        model: &str,
        timeline: &Value,
    ) -> Vec<(String, &'static [Column], Vec<Value>)> {
        let user_id = format!("{model}/user_{}", self.number);
        let graph = json!({
            "user_id": user_id,
            "generator": model,
            "user_profile": timeline["user"].to_string(),
            "timeline_metadata": timeline["timeline_meta"].to_string(),
            "preference_record": timeline["preference_record"].to_string(),
            "event_record": timeline["event_record"].to_string(),
            "conversations": timeline["conversation_record"].to_string(),
        });
        let items = self.tellings.iter().enumerate().map(|(index, telling)| {
            let name = match index {
                0 => "benchmark".to_owned(),
                _ => format!("benchmark_{}", telling.expression.name()),
            };
            let rows = telling.kept().map(|item| self.row(model, &user_id, telling, item));
            (name, ITEM_COLUMNS, rows.collect())
        });
        items.chain([(GRAPHS.to_owned(), GRAPH_COLUMNS, vec![graph])]).collect()
    }

    /// The published pattern, with the user's number so that namesakes stay apart.
    fn item_id(&self, telling: &Telling, item: &Item) -> String {
        format!(
            "{} {}_event{}_{}_turn{}_{}_counterfactuals.json",
            self.user.name(),
            self.number,
            item.event_number,
            telling.conversations[item.conversation].date.strftime("%Y%m%d"),
            item.turn,
            item.target.preference.id,
        )
    }

    fn row(&self, model: &str, user_id: &str, telling: &Telling, item: &Item) -> Value {
        let preference = &item.target.preference;
        let evolution = item.distractor().map(|_| {
            let changed = preference.attributes.iter().filter(|it| it.has_evolved());
            let changed = changed
                .map(|it| (it.name.clone(), json!({"original": it.first, "current": it.current})));
            json!({
                "tested_attribute": item.target.attribute().name,
                "original_attributes": by_attribute(preference, |it| json!(it.first)),
                "current_attributes": by_attribute(preference, |it| json!(it.current)),
                "changed_attributes": Map::from_iter(changed),
                "evolution_history": preference.history,
            })
        });
        json!({
            "id": self.item_id(telling, item),
            "generator": model,
            "user_id": user_id,
            "conversation": telling.history(item),
            "correct_letter": item.right().map(|option| option.letter),
            "options": json!(item.options).to_string(),
            "has_evolved": evolution.is_some(),
            "preference_domain": slug(&preference.domain),
            "distractor_letter": item.distractor().map_or("", |option| option.letter),
            "preference_evolution": json!(evolution).to_string(),
        })
    }

    fn timeline_json(&self) -> Value {
        let (settings, timeline) = (&self.settings, &self.timeline);
        let (main, paired) = (self.tellings.first(), self.tellings.iter().skip(1));
        let end_date = settings
            .start_date
            .saturating_add(jiff::SignedDuration::from_hours(24 * settings.days as i64));
        json!({
            "format": 1,
            "user": self.user.agent(self.number),
            "assistant": timeline.events.last().map(assistant),
            "timeline_meta": {
                "start_date": settings.start_date,
                "end_date": end_date,
                "event_count": timeline.events.len(),
                "expected_event_count": settings.events(),
                "conversation_count": main.map(|telling| telling.conversations.len()),
                "preference_change_count": timeline.life_events.iter().map(|it| it.changed.len()).sum::<usize>(),
                "expression_type": settings.expression_type,
                "dependency_edges": timeline.mind.edges,
            },
            "preferences": by_id(&timeline.mind.preferences),
            "preference_record": self.preference_record(),
            "event_record": self.event_record(),
            "intent_record": Value::from_iter(timeline.events.iter().map(intents)),
            "conversation_record": main.map(Telling::record),
            "paired_conversation_records": Map::from_iter(paired.map(|it| (it.expression.name().to_owned(), it.record()))),
            "items": Value::from_iter(self.tellings.iter().flat_map(|it| it.items.iter().map(|item| self.audit(it, item)))),
        })
    }

    /// What an item tests, and what the filter made of it.
    fn audit(&self, telling: &Telling, item: &Item) -> Value {
        json!({
            "id": self.item_id(telling, item),
            "expression_type": telling.expression,
            "event_id": telling.conversations[item.conversation].event_id,
            "preference_id": item.target.preference.id,
            "attribute": item.target.attribute().name,
            "options": item.options,
            "correct_letter": item.right().map(|option| option.letter),
            "history_validation": item.validations,
            "kept": item.is_kept,
        })
    }

    /// By date, the preferences that each event touched.
    fn preference_record(&self) -> Map<String, Value> {
        let chats = self.timeline.events.iter().map(|event| {
            (
                event.date,
                by_id(event.voiced.iter().chain(&event.target).map(|facet| &facet.preference)),
            )
        });
        let changes =
            self.timeline.life_events.iter().map(|it| (it.conversation.date, by_id(&it.changed)));
        chats.chain(changes).map(|(date, preferences)| (date.to_string(), preferences)).collect()
    }

    fn event_record(&self) -> Value {
        let entry = |date,
                     id: &str,
                     name: &str,
                     category: &str,
                     description: &str,
                     agent: Value| {
            let event = json!({"id": id, "name": name, "category": category, "description": description, "date": date});
            (date, json!({"date": date, "event": event, "assistant_agent": agent}))
        };
        let chats = self.timeline.events.iter().map(|it| {
            entry(
                it.date,
                &it.id(),
                &it.story.name,
                &it.category,
                &it.story.description,
                assistant(it),
            )
        });
        let changes = self.timeline.life_events.iter().map(|it| {
            let chat = &it.conversation;
            entry(chat.date, &chat.event_id, &it.name, &it.category, &it.description, Value::Null)
        });
        BTreeMap::from_iter(chats.chain(changes)).into_values().collect()
    }
}

fn assistant(event: &Event) -> Value {
    json!({"id": format!("assistant_{}", event.number), "role": {"role": event.story.role}, "attributes": {}})
}

fn intents(event: &Event) -> Value {
    json!({
        "date": event.date,
        "event_id": event.id(),
        "user_intent": {"attributes": {"primary_goal": event.story.need}},
        "assistant_intent": {"attributes": {"primary_goal": event.story.strategy}},
    })
}

fn by_attribute(preference: &Preference, value: impl Fn(&Attribute) -> Value) -> Value {
    preference
        .attributes
        .iter()
        .map(|attribute| (attribute.name.clone(), value(attribute)))
        .collect()
}

fn by_id<'a>(preferences: impl IntoIterator<Item = &'a Preference>) -> Value {
    let entry = |preference: &Preference| {
        let state = json!({
            "structure_id": preference.id,
            "metadata": {"name": preference.name, "domain": preference.domain},
            "attributes": by_attribute(preference, |it| json!(it.current)),
            "original_expressed_attributes": by_attribute(preference, |it| json!(it.first)),
            "possible_values": by_attribute(preference, |it| json!(it.values)),
            "last_expressed_date": preference.last_expressed,
            "evolution_history": preference.history,
        });
        (preference.id.clone(), state)
    };
    preferences.into_iter().map(entry).collect()
}
