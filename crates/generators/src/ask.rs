//! One step of a job: ask under a schema, check the reply, and ask again if it is bad.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use evalsweep_core::{Calls, Chat, Failure, Finish, Message, Reply, Request, Role, Schema};
use futures::{FutureExt, future::join_all};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{rng::SeededRng, schema};

pub type Step<T> = Result<T, StepError>;

pub enum StepError {
    /// Ends the job in `error`, to be tried again.
    Call(Failure),
    /// Every attempt at the named step gave a bad reply. What needed it is dropped.
    Unusable(&'static str),
}

/// How many things were dropped, by what they were and why.
pub type Drops = BTreeMap<String, u64>;

pub struct Ask {
    pub name: &'static str,
    pub prompt: String,
    pub schema: Value,
}

pub struct Asker<'a> {
    calls: &'a dyn Calls,
    attempts: u32,
    drops: Mutex<Drops>,
}

impl<'a> Asker<'a> {
    pub fn new(calls: &'a dyn Calls, attempts: u32) -> Self {
        Self { calls, attempts, drops: Mutex::default() }
    }

    pub fn into_drops(self) -> Drops {
        self.drops.into_inner()
    }

    /// Asks the writer for anything that fits the schema.
    pub async fn write<T: DeserializeOwned>(&self, rng: &SeededRng, ask: Ask) -> Step<T> {
        self.checked(rng, ask, Ok).await
    }

    /// Asks the writer until `check` accepts a reply. Its complaint is shown to the model.
    pub async fn checked<T: DeserializeOwned, U>(
        &self,
        rng: &SeededRng,
        ask: Ask,
        check: impl FnMut(T) -> Result<U, String>,
    ) -> Step<U> {
        self.consult(Role::Tested, rng, ask, check).await
    }

    pub async fn consult<T: DeserializeOwned, U>(
        &self,
        role: Role,
        rng: &SeededRng,
        Ask { name, prompt, schema }: Ask,
        mut check: impl FnMut(T) -> Result<U, String>,
    ) -> Step<U> {
        let prompt =
            format!("{prompt}\n\nAnswer in JSON, with the keys {}.", schema::sketch(&schema));
        let mut complaint = String::new();
        for attempt in 0..self.attempts {
            let chat = Chat {
                schema: Some(Schema { name: name.to_owned(), schema: schema.clone() }),
                ..vec![Message::user(format!("{prompt}{complaint}"))].into()
            };
            let request = Request {
                sample: rng.fork(name).roll(),
                attempt,
                live: true,
                ..Request::chat(role.clone(), chat)
            };
            let reply = self.calls.call(request).await.map_err(StepError::Call)?;
            match read(&reply, &schema).and_then(&mut check) {
                Ok(accepted) => return Ok(accepted),
                Err(problem) => {
                    complaint = format!("\n\nAn earlier answer was refused: {problem}.")
                }
            }
        }
        Err(StepError::Unusable(name))
    }

    /// Counts `what` as dropped if the replies for it were unusable.
    pub fn or_drop<T>(&self, what: &str, step: Step<T>) -> Step<Option<T>> {
        match step {
            Err(StepError::Unusable(name)) => {
                self.count_drop(what, &format!("no usable reply for `{name}`"));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn count_drop(&self, what: &str, why: &str) {
        let mut drops = self.drops.lock();
        *drops.entry(format!("{what} dropped: {why}")).or_default() += 1;
    }
}

fn read<T: DeserializeOwned>(reply: &Reply, schema: &Value) -> Result<T, String> {
    let json = evalsweep_tasks::read_json(&reply.text).ok_or(match reply.finish {
        Finish::Truncated => "it was too long, and was cut off",
        Finish::Done | Finish::Refused => "it held no JSON",
    })?;
    serde_json::from_value(schema::conform(json, schema, "")?).map_err(|error| error.to_string())
}

/// Runs steps at once, and every one to its end: a replay would miss the reply of one cut short.
pub fn all<T, F: Future<Output = Step<T>>>(
    steps: impl IntoIterator<Item = F>,
) -> impl Future<Output = Step<Vec<T>>> {
    join_all(steps).map(|mut ends| {
        // A failed call must not hide behind an unusable reply.
        ends.sort_by_key(|end| !matches!(end, Err(StepError::Call(_))));
        ends.into_iter().collect()
    })
}

/// Text without case and punctuation, to tell whether two texts say the same.
pub fn gist(text: &str) -> String {
    let kept = text.chars().filter(|c| !c.is_ascii_punctuation() && !c.is_whitespace());
    let gist: String = kept.flat_map(char::to_lowercase).collect();
    if gist.is_empty() { text.trim().to_owned() } else { gist }
}

pub fn distinct(
    what: &str,
    texts: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    match texts.into_iter().all(|text| seen.insert(gist(text.as_ref()))) {
        true => Ok(()),
        false => Err(format!("the {what} must all differ")),
    }
}

/// Gathers the entries of a list that differ, over all attempts. A small model repeats itself
/// often, and one repeat should not cost the rest.
pub struct DistinctList<T> {
    seen: BTreeSet<String>,
    kept: Vec<T>,
    wanted: RangeInclusive<usize>,
}

impl<T> DistinctList<T> {
    pub fn new(
        wanted: RangeInclusive<usize>,
        barred: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let seen = barred.into_iter().map(|text| gist(text.as_ref())).collect();
        Self { seen, kept: Vec::new(), wanted }
    }

    /// All that was kept once that is enough, and until then a complaint about the `what`.
    pub fn add(
        &mut self,
        what: &str,
        entries: impl IntoIterator<Item = T>,
        name: fn(&T) -> &String,
    ) -> Result<Vec<T>, String> {
        let new = entries.into_iter().filter(|entry| self.seen.insert(gist(name(entry))));
        self.kept.extend(new);
        self.kept.truncate(*self.wanted.end());
        match self.wanted.contains(&self.kept.len()) {
            true => Ok(std::mem::take(&mut self.kept)),
            false => Err(format!("the {what} must all differ")),
        }
    }
}

/// A name that is safe in an id or a file name.
pub fn slug(text: &str) -> String {
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").chars().take(50).collect()
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn lines(texts: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    texts.into_iter().map(|text| text.to_string()).collect::<Vec<_>>().join("\n")
}

/// A heading over a list, or nothing if the list is empty.
pub fn section(heading: &str, texts: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let list = lines(texts.into_iter().map(|text| format!("- {text}")));
    if list.is_empty() { list } else { format!("{heading}\n{list}\n\n") }
}
