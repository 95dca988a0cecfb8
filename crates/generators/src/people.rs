//! Where people come from: the user's file, or a few drawn facts for the model to build on.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde_json::Value;

use crate::{
    Error, Result,
    ask::lines,
    files::{has_extension, read_text},
    rng::SeededRng,
};

/// What the file says of one person, by column or key.
pub type Facts = BTreeMap<String, String>;

const REGIONS: [&str; 14] = [
    "North America",
    "Central America",
    "South America",
    "Western Europe",
    "Northern Europe",
    "Eastern Europe",
    "the Mediterranean",
    "the Middle East",
    "West Africa",
    "East Africa",
    "South Asia",
    "East Asia",
    "Southeast Asia",
    "Oceania",
];
const FIELDS: [&str; 20] = [
    "health care",
    "education",
    "construction",
    "logistics",
    "software",
    "finance",
    "law",
    "farming and food",
    "retail",
    "public service",
    "the arts",
    "media",
    "manufacturing",
    "energy",
    "hospitality",
    "research",
    "sport",
    "charity",
    "insurance",
    "transport",
];

/// `count` people after the first `skip`. Without a file, each is `None`.
pub fn choose(file: Option<&Path>, skip: usize, count: usize) -> Result<Vec<Option<Facts>>> {
    let Some(path) = file else { return Ok(vec![None; count]) };
    let people = read(path)?;
    if people.len() < skip + count {
        let (has, needed) = (people.len(), skip + count);
        return Err(Error::input(path, format!("it has {has} people, and {needed} are needed")));
    }
    let mut seen = BTreeSet::new();
    if let Some(index) = people.iter().take(skip + count).position(|facts| !seen.insert(facts)) {
        return Err(Error::input(path, format!("person {} repeats an earlier one", index + 1)));
    }
    Ok(people.into_iter().skip(skip).take(count).map(Some).collect())
}

fn read(path: &Path) -> Result<Vec<Facts>> {
    let mut people = Vec::new();
    if ["csv", "tsv", "json", "jsonl", "parquet"].iter().any(|kind| has_extension(path, kind)) {
        let rows = evalsweep_datasets::read_rows(path)?;
        people
            .extend(rows.iter().map(|row| facts(row.iter().map(|(key, it)| (&**key, plain(it))))));
    } else {
        let text = read_text(path)?;
        people.extend(text.lines().map(|line| facts([("about", line.to_owned())].into_iter())));
    }
    people.retain(|facts| !facts.is_empty());
    Ok(people)
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn facts<'a>(pairs: impl Iterator<Item = (&'a str, String)>) -> Facts {
    let filled = pairs.filter(|(_, value)| !value.trim().is_empty());
    filled.map(|(key, value)| (key.to_owned(), value.trim().to_owned())).collect()
}

/// What the model is told to start from. Left to itself, it invents the same person every time.
pub fn brief(given: Option<&Facts>, rng: &mut SeededRng) -> String {
    if let Some(facts) = given {
        let facts = lines(facts.iter().map(|(key, value)| format!("{key}: {value}")));
        return format!("Keep to these facts, and invent the rest:\n{facts}");
    }
    let initials = b"ABCDEFGHIJKLMNOPRSTVWYZ";
    format!(
        "The person is a {} of {} who lives in {}, works in {} and has the initials {}. {}.",
        rng.one_of(&["woman", "man"]),
        rng.within(22..=66),
        rng.one_of(&REGIONS),
        rng.one_of(&FIELDS),
        char::from(rng.one_of(initials)),
        char::from(rng.one_of(initials)),
    )
}
