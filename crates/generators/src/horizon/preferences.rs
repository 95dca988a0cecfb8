//! What a user prefers, and how one preference bears on another.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::Scene;
use crate::{
    ask::{Ask, DistinctList, Step, StepError, all, distinct, section, slug},
    rng::SeededRng,
    schema::{choice, list, numbered, numbered_lines, object, text},
};

/// An item has one option for each value of the attribute that it tests.
pub const VALUES: usize = 5;
const VALUE_KEYS: [&str; VALUES] = ["01", "02", "03", "04", "05"];
/// How many preferences are offered as the far end of an edge.
const EDGE_CANDIDATES: usize = 20;
const STRENGTHS: [(&str, f64); 3] = [("weak", 0.25), ("moderate", 0.5), ("strong", 0.8)];

pub struct Mind {
    pub preferences: Vec<Preference>,
    pub edges: Vec<Edge>,
}

#[derive(Clone)]
pub struct Preference {
    pub id: String,
    pub domain: String,
    pub name: String,
    pub attributes: Vec<Attribute>,
    /// When the user last voiced it, or an assistant acted on it.
    pub last_expressed: Option<DateTime>,
    pub history: Vec<Change>,
}

#[derive(Clone)]
pub struct Attribute {
    pub name: String,
    pub values: Vec<String>,
    pub first: String,
    pub current: String,
    /// The user has voiced its first value.
    pub is_voiced: bool,
    /// No conversation shows its current value, which must be inferred from a life event.
    pub is_hidden: bool,
}

/// One step of provenance, in the published format with its cause added.
#[derive(Clone, Serialize)]
pub struct Change {
    pub date: DateTime,
    pub event_id: String,
    pub event_name: String,
    pub event_category: String,
    pub trigger: &'static str,
    pub attribute_changes: BTreeMap<String, Shift>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edge: Option<Edge>,
}

#[derive(Clone, Serialize)]
pub struct Shift {
    pub from: String,
    pub to: String,
    pub reason: String,
}

#[derive(Clone, Serialize)]
pub struct Edge {
    pub source: String,
    pub target: String,
    #[serde(rename = "type")]
    pub kind: EdgeKind,
    /// The chance that a change of the source carries over.
    pub strength: f64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EdgeKind {
    Reinforces,
    ConflictsWith,
    Constrains,
}

impl Attribute {
    pub fn has_evolved(&self) -> bool {
        self.current != self.first
    }
}

impl Preference {
    pub fn days_unexpressed(&self, now: DateTime) -> Option<f64> {
        self.last_expressed.map(|then| now.duration_since(then).as_secs_f64() / 86_400.0)
    }

    pub fn label(&self) -> String {
        format!("{}: {}", self.id, self.name)
    }

    pub fn places_of(&self, fits: impl Fn(&Attribute) -> bool) -> Vec<usize> {
        (0..self.attributes.len()).filter(|place| fits(&self.attributes[*place])).collect()
    }
}

pub async fn invent(scene: Scene<'_>) -> Step<Mind> {
    let domains = &scene.settings.preference_domains;
    let count = scene.settings.preferences_per_domain;
    let by_domain = all(domains.iter().map(|domain| add(scene, domain, count, &[], ""))).await?;
    let preferences = by_domain.concat();
    if preferences.is_empty() {
        return Err(StepError::Unusable("preference"));
    }
    let edges = all(by_domain.iter().map(|sources| edges(scene, sources, &preferences))).await?;
    Ok(Mind { preferences, edges: edges.concat() })
}

/// Up to `count` more preferences of a domain. `occasion` is a paragraph that they should suit.
pub async fn add(
    scene: Scene<'_>,
    domain: &str,
    count: usize,
    known: &[Preference],
    occasion: &str,
) -> Step<Vec<Preference>> {
    #[derive(Deserialize)]
    struct Reply {
        topics: Vec<String>,
    }
    let known: Vec<&Preference> = known.iter().filter(|known| known.domain == domain).collect();
    let known_names: Vec<String> = known.iter().map(|known| known.name.clone()).collect();
    let prompt = format!(
        "{}\n\n{occasion}{}Name {count} more matters, within \"{}\", on which people differ in how \
         they want an assistant to respond. Give only the matter, not this user's view of it.",
        scene.user.summary(),
        section("Already named:", &known_names),
        domain.replace('_', " "),
    );
    let ask = Ask { name: "topics", prompt, schema: object([("topics", list(count, text(4)))]) };
    let mut distinct_list = DistinctList::new(count..=count, &known_names);
    let check = |Reply { topics }| distinct_list.add("topics", topics, |topic| topic);
    let topics = scene.asker.checked(&scene.rng.fork(domain), ask, check).await;
    let topics = scene.asker.or_drop("sets of preferences", topics)?.unwrap_or_default();
    let defined = all(topics.into_iter().map(|name| define(scene, domain, name))).await?;
    let numbered = defined.into_iter().flatten().zip(known.len() + 1..);
    Ok(numbered
        .map(|(new, number)| Preference { id: format!("{}_{number}", slug(domain)), ..new })
        .collect())
}

async fn define(scene: Scene<'_>, domain: &str, name: String) -> Step<Option<Preference>> {
    #[derive(Deserialize)]
    struct Reply {
        attributes: Vec<Written>,
    }
    #[derive(Deserialize)]
    struct Written {
        name: String,
        values: Vec<String>,
        which_fits: String,
    }
    let count = scene.settings.attributes_per_preference;
    let prompt = format!(
        "{}\n\nBreak the matter \"{name}\" into {count} attributes of an assistant's reply. For \
         each give {VALUES} values, in a few words, that exclude one another, that one could tell \
         apart in a single reply, and that are all reasonable things to want. No attribute may be \
         about how long a reply is. Under `which_fits`, give the number of this user's value.",
        scene.user.summary(),
    );
    let attribute = object([
        ("name", text(2)),
        ("values", list(VALUES, text(3))),
        ("which_fits", choice(VALUE_KEYS)),
    ]);
    let schema = object([("attributes", list(count, attribute))]);
    let attribute = |Written { name, values, which_fits }| {
        distinct("values of an attribute", &values)?;
        let held = VALUE_KEYS.iter().zip(&values).find(|(key, _)| **key == which_fits);
        let first = held.ok_or("`which_fits` names no value")?.1.clone();
        let name =
            Some(slug(&name)).filter(|name| !name.is_empty()).ok_or("a name has no letters")?;
        Ok(Attribute {
            name,
            values,
            current: first.clone(),
            first,
            is_voiced: false,
            is_hidden: false,
        })
    };
    let check = |Reply { attributes }| {
        let attributes: Vec<Attribute> =
            attributes.into_iter().map(attribute).collect::<Result<_, String>>()?;
        distinct("attributes", attributes.iter().map(|attribute| &attribute.name))?;
        Ok(attributes)
    };
    let rng = scene.rng.fork(domain);
    let attributes =
        scene.asker.checked(&rng, Ask { name: "preference", prompt, schema }, check).await;
    Ok(scene.asker.or_drop("preferences", attributes)?.map(|attributes| Preference {
        id: String::new(),
        domain: domain.to_owned(),
        name,
        attributes,
        last_expressed: None,
        history: Vec::new(),
    }))
}

/// One edge from each of `sources`.
async fn edges(scene: Scene<'_>, sources: &[Preference], every: &[Preference]) -> Step<Vec<Edge>> {
    #[derive(Deserialize)]
    struct Reply {
        edges: Vec<Written>,
    }
    #[derive(Deserialize)]
    struct Written {
        affects: String,
        how: EdgeKind,
        strength: String,
    }
    let Some(first) = sources.first().filter(|_| every.len() > 1) else { return Ok(Vec::new()) };
    let mut rng: SeededRng = scene.rng.fork(&first.domain);
    let mut targets = rng.shuffled(every);
    targets.sort_by_key(|target| target.domain != first.domain);
    targets.truncate(EDGE_CANDIDATES);
    let prompt = format!(
        "{}If a person's wishes changed on each matter below, which of those above would most \
         likely change with it? Say whether the first reinforces it, conflicts_with it or \
         constrains it, and whether the link is weak, moderate or strong.\n{}",
        section("Matters of preference:", targets.iter().map(|target| target.label())),
        numbered_lines(sources.iter().map(|source| &source.name)),
    );
    let edge = |source: &Preference| {
        let others = targets.iter().map(|target| &target.id).filter(|id| **id != source.id);
        object([
            ("affects", choice(others)),
            ("how", choice(["reinforces", "conflicts_with", "constrains"])),
            ("strength", choice(STRENGTHS.map(|(word, _)| word))),
        ])
    };
    let ask = Ask {
        name: "edges",
        prompt,
        schema: object([("edges", numbered(sources.iter().map(edge)))]),
    };
    let reply =
        scene.asker.or_drop("sets of dependency edges", scene.asker.write(&rng, ask).await)?;
    let written = reply.into_iter().flat_map(|Reply { edges }| edges);
    let edges =
        sources.iter().zip(written).filter_map(|(source, Written { affects, how, strength })| {
            let (_, strength) = STRENGTHS.into_iter().find(|(word, _)| *word == strength)?;
            Some(Edge { source: source.id.clone(), target: affects, kind: how, strength })
        });
    Ok(edges.collect())
}
