//! A persona, the people they work with, and their organisation.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::difficulty::Difficulty;
use crate::{
    ask::{Ask, Asker, DistinctList, Step, one_line, section, slug},
    people::{self, Facts},
    rng::SeededRng,
    schema::{choice, list, object, text},
};

const RELATIONSHIPS: [&str; 9] = [
    "colleague",
    "manager",
    "direct_report",
    "client",
    "stakeholder",
    "vendor",
    "mentor",
    "mentee",
    "cross_functional_partner",
];

pub struct World {
    pub persona: Persona,
    pub relationships: Vec<Relationship>,
    pub context: Context,
    pub team_size: usize,
}

#[derive(Deserialize)]
pub struct Persona {
    pub name: String,
    pub occupation: String,
    pub location: String,
    #[serde(rename = "summary")]
    pub about: String,
}

#[derive(Serialize, Deserialize)]
pub struct Relationship {
    pub name: String,
    #[serde(rename = "type")]
    kind: String,
    department: String,
    relationship_context: String,
}

#[derive(Deserialize)]
pub struct Context {
    pub communication_preferences: Vec<String>,
    pub company_name: String,
    pub current_priorities: Vec<String>,
    pub department: String,
    pub key_meetings: Vec<String>,
    pub pain_points: Vec<String>,
    pub reporting_to: String,
    pub work_style: String,
}

pub async fn invent(
    given: Option<&Facts>,
    difficulty: Difficulty,
    rng: &SeededRng,
    asker: &Asker<'_>,
) -> Step<World> {
    let (sizes, mut draws) = (difficulty.sizes(), rng.fork("world"));
    let persona = persona(given, &mut draws, asker).await?;
    let wanted = *sizes.relationships.start()..=draws.within(sizes.relationships);
    let relationships = relationships(&persona, wanted, rng, asker).await?;
    let prompt = format!(
        "{}\n\n{}Describe this person's organisation and working life. `reporting_to` is the title of their boss.",
        persona.summary(),
        section("They work with:", relationships.iter().map(Relationship::summary)),
    );
    let schema = object([
        ("communication_preferences", list(draws.within(sizes.communication_preferences), text(6))),
        ("company_name", text(3)),
        ("current_priorities", list(draws.within(sizes.priorities), text(10))),
        ("department", text(2)),
        ("key_meetings", list(3, text(5))),
        ("pain_points", list(draws.within(sizes.pain_points), text(10))),
        ("reporting_to", text(3)),
        ("work_style", text(20)),
    ]);
    let context = asker.write(rng, Ask { name: "workplace", prompt, schema }).await?;
    Ok(World { persona, relationships, context, team_size: draws.within(sizes.team) })
}

async fn persona(given: Option<&Facts>, rng: &mut SeededRng, asker: &Asker<'_>) -> Step<Persona> {
    let fact = |key: &str| given?.get(key).cloned();
    if let [Some(name), Some(occupation), Some(location), Some(about)] =
        ["name", "occupation", "location", "about"].map(fact)
    {
        return Ok(Persona { name: one_line(&name), occupation, location, about });
    }
    let prompt = format!(
        "Invent a believable professional whose work runs on mail, meetings and documents. {}\n\
         Give a full name, a job title with an invented employer, and a summary as on a CV.",
        people::brief(given, rng),
    );
    let schema = object([
        ("location", text(3)),
        ("name", text(2)),
        ("occupation", text(6)),
        ("summary", text(50)),
    ]);
    let named = |persona: Persona| Ok(Persona { name: one_line(&persona.name), ..persona });
    asker.checked(rng, Ask { name: "persona", prompt, schema }, named).await
}

async fn relationships(
    persona: &Persona,
    wanted: RangeInclusive<usize>,
    rng: &SeededRng,
    asker: &Asker<'_>,
) -> Step<Vec<Relationship>> {
    #[derive(Deserialize)]
    struct Reply {
        people: Vec<Relationship>,
    }
    let count = *wanted.end();
    let prompt = format!(
        "{}\n\nInvent {count} people whom this person works with, one of them the manager. Give each \
         one's department, full name, dealings with the person, and type: one of {}.",
        persona.summary(),
        RELATIONSHIPS.join(", "),
    );
    let person = object([
        ("department", text(2)),
        ("name", text(2)),
        ("relationship_context", text(15)),
        ("type", choice(RELATIONSHIPS)),
    ]);
    let ask =
        Ask { name: "relationships", prompt, schema: object([("people", list(count, person))]) };
    let mut distinct_list = DistinctList::new(wanted, [&persona.name]);
    let check = |Reply { mut people }| {
        // Names become the values of later schemas, in which providers refuse quotes and line breaks.
        people.iter_mut().for_each(|person| person.name = one_line(&person.name.replace('"', "'")));
        distinct_list.add("names", people, |person| &person.name)
    };
    asker.checked(rng, ask, check).await
}

impl Persona {
    fn summary(&self) -> String {
        format!("{}: {}, in {}. {}", self.name, self.occupation, self.location, self.about)
    }
}

impl Relationship {
    fn summary(&self) -> String {
        format!("{} ({}, {}): {}", self.name, self.kind, self.department, self.relationship_context)
    }
}

impl World {
    /// For prompts. It ends with a blank line.
    pub fn summary(&self) -> String {
        let Context { company_name, department, current_priorities, .. } = &self.context;
        format!(
            "{}\nWorks in {department} at {company_name}.\n\n{}{}",
            self.persona.summary(),
            section("Priorities:", current_priorities),
            section("People:", self.relationships.iter().map(Relationship::summary)),
        )
    }

    /// Under a top-level domain that is reserved for examples.
    pub fn address(&self, name: &str) -> String {
        let relationship = self.relationships.iter().find(|person| person.name == name);
        let domain =
            match relationship.filter(|person| ["client", "vendor"].contains(&&*person.kind)) {
                Some(outsider) => outsider.kind.clone(),
                None => slug(&self.context.company_name).replace('_', "-"),
            };
        format!("{}@{domain}.example", slug(name).replace('_', "."))
    }
}
