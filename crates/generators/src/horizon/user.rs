//! A user, with a personality and the people around them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    ask::{Ask, Asker, DistinctList, Step, one_line, slug},
    people::{self, Facts},
    rng::SeededRng,
    schema::{choice, list, numbered_lines, object, text},
};

const TRAITS: [&str; 5] =
    ["openness", "conscientiousness", "extraversion", "agreeableness", "neuroticism"];
const CONTACTS: usize = 7;
/// Ties among the contacts, besides each one's tie to the user.
const TIES: usize = 4;

pub struct User {
    pub profile: Profile,
    traits: Vec<String>,
    contacts: Vec<Contact>,
    ties: Vec<(usize, usize, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub age: String,
    first_name: String,
    last_name: String,
    pub gender: String,
    ethnicity: String,
    location: String,
    occupation: Occupation,
    education: Value,
    interests: Vec<String>,
    persona: String,
}

#[derive(Serialize, Deserialize)]
struct Occupation {
    organization: String,
    title: String,
}

#[derive(Deserialize)]
struct Contact {
    name: String,
    relation: String,
    sketch: String,
}

pub async fn invent(given: Option<&Facts>, rng: &SeededRng, asker: &Asker<'_>) -> Step<User> {
    let mut draws = rng.fork("person");
    let traits = TRAITS.map(|name| format!("{name}: {}", draws.within(1..=5))).to_vec();
    let prompt = format!(
        "Invent a believable person who often chats with AI assistants. {}\nPersonality, from 1 \
         (low) to 5 (high): {}.\nUnder `persona`, say what the person is like.",
        people::brief(given, &mut draws),
        traits.join(", "),
    );
    let schema = object([
        ("age", choice((16..100).map(|age| age.to_string()))),
        ("education", object(["degree", "institution", "major"].map(|key| (key, text(3))))),
        ("ethnicity", text(2)),
        ("first_name", text(1)),
        ("gender", text(1)),
        ("interests", list(4, text(3))),
        ("last_name", text(1)),
        ("location", text(3)),
        ("occupation", object([("organization", text(3)), ("title", text(3))])),
        ("persona", text(50)),
    ]);
    let profile = asker.write(rng, Ask { name: "user", prompt, schema }).await?;
    let mut user = User { profile, traits, contacts: Vec::new(), ties: Vec::new() };
    user.contacts = contacts(&user, rng, asker).await?;
    user.ties = ties(&user, rng, asker).await?;
    Ok(user)
}

async fn contacts(user: &User, rng: &SeededRng, asker: &Asker<'_>) -> Step<Vec<Contact>> {
    #[derive(Deserialize)]
    struct Reply {
        people: Vec<Contact>,
    }
    let prompt = format!(
        "{}\n\nInvent {CONTACTS} people in this person's life, from family, friends and work. \
         Give each one's full name, relation to the person, and a short sketch.",
        user.summary()
    );
    let contact = object([("name", text(2)), ("relation", text(2)), ("sketch", text(12))]);
    let ask =
        Ask { name: "contacts", prompt, schema: object([("people", list(CONTACTS, contact))]) };
    let mut distinct_list = DistinctList::new(TIES + 1..=CONTACTS, [user.name()]);
    let check = |Reply { people }| distinct_list.add("names", people, |contact| &contact.name);
    asker.checked(rng, ask, check).await
}

async fn ties(
    user: &User,
    rng: &SeededRng,
    asker: &Asker<'_>,
) -> Step<Vec<(usize, usize, String)>> {
    #[derive(Deserialize)]
    struct Reply {
        ties: Vec<String>,
    }
    let order = rng.fork("pairs").shuffled(0..user.contacts.len());
    let pairs: Vec<(usize, usize)> =
        order.windows(2).take(TIES).map(|two| (two[0], two[1])).collect();
    let name = |index: usize| &user.contacts[index].name;
    let prompt = format!(
        "{}\n\nSay in a few words how each pair know each other:\n{}",
        user.summary(),
        numbered_lines(pairs.iter().map(|(a, b)| format!("{} and {}", name(*a), name(*b)))),
    );
    let ask = Ask { name: "ties", prompt, schema: object([("ties", list(TIES, text(6)))]) };
    let Reply { ties } = asker.write(rng, ask).await?;
    Ok(pairs.into_iter().zip(ties).map(|((a, b), relation)| (a, b, relation)).collect())
}

impl User {
    pub fn name(&self) -> String {
        one_line(&format!("{} {}", self.profile.first_name, self.profile.last_name))
    }

    /// For prompts.
    pub fn summary(&self) -> String {
        let Profile { age, gender, location, occupation, interests, persona, .. } = &self.profile;
        let Occupation { title, organization } = occupation;
        let mut summary = format!(
            "The user is {} ({age}, {gender}), {title} at {organization}, in {location}. {persona}\n\
             Interests: {}.\nPersonality, from 1 to 5: {}.",
            self.name(),
            interests.join(", "),
            self.traits.join(", "),
        );
        for Contact { name, relation, sketch } in &self.contacts {
            summary += &format!("\n{name} ({relation}): {sketch}");
        }
        for (a, b, relation) in &self.ties {
            summary +=
                &format!("\n{} and {}: {relation}", self.contacts[*a].name, self.contacts[*b].name);
        }
        summary
    }

    /// In the published format.
    pub fn agent(&self, number: usize) -> Value {
        let name = self.name();
        let nodes = self.contacts.iter().map(|contact| (&contact.name, &contact.sketch));
        let nodes: Map<_, _> = nodes
            .chain([(&name, &self.profile.persona)])
            .map(|(k, v)| (k.clone(), json!(v)))
            .collect();
        let own = self.contacts.iter().map(|contact| (&name, &contact.name, &contact.relation));
        let others = self
            .ties
            .iter()
            .map(|(a, b, how)| (&self.contacts[*a].name, &self.contacts[*b].name, how));
        let edges = own.chain(others).zip(1..).map(|((a, b, relation), number)| {
            (format!("edge_{number:02}"), json!({"Nodes": [a, b], "Relation": relation}))
        });
        let mut attributes = json!(self.profile);
        attributes["name"] = json!(name);
        attributes["age"] = json!(self.profile.age.parse::<u8>().ok());
        attributes["traits"] = json!(self.traits);
        attributes["social_graph"] = json!({"nodes": nodes, "edges": Map::from_iter(edges)});
        let id = format!("{}_{number}", slug(&name));
        json!({"id": id, "role": "user", "attributes": attributes, "metadata": {}})
    }
}
