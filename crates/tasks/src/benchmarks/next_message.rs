//! Next-message prediction: which of several messages really came next in a two-person chat.

use std::sync::Arc;

use async_trait::async_trait;
use evalsweep_core::{Failure, Hasher, Item, Reply};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Benchmark, BuiltIn, Grade, Posed, tags};
use crate::{
    TaskInfo,
    asker::Asker,
    history,
    question::{LETTER_ONLY, MAX_OPTIONS, Question, letter, shuffled},
    scorers::grade_choice,
};
use evalsweep_datasets::{Fields, Row, as_text};

pub(super) const KIND: BuiltIn =
    BuiltIn { name: "next-message", recognises, read, build: || Box::new(NextMessage) };

/// What the original generator writes where it has no profile.
const NO_PROFILE: &str = "No extended context available.";

#[derive(Serialize, Deserialize)]
struct Body {
    snippet: String,
    author: String,
    /// The real message, then the decoys, each after its author's name.
    options: Vec<String>,
    profile: Option<String>,
    repeated_decoy: bool,
}

#[derive(PartialEq)]
struct Message {
    author: String,
    content: String,
    date: Option<String>,
}

impl Message {
    /// `None` for a row without text, such as an attachment's.
    fn read(value: Value) -> Result<Option<Self>, String> {
        let Value::Object(mut row) = value else {
            return Err("a message must be an object with `Author` and `Content`".into());
        };
        if !row.contains_key("Content") {
            return Err("`Content` is missing".into());
        }
        match row.optional_text("Content")?.filter(|content| !content.trim().is_empty()) {
            Some(content) => {
                let (author, date) = (row.text("Author")?, row.optional_text("Date")?);
                Ok(Some(Self { author, content, date }))
            }
            None => Ok(None),
        }
    }

    fn option(&self) -> String {
        format!("{}: {}", self.author, self.content.trim())
    }
}

fn recognises(row: &Row) -> bool {
    let is_message = row.get("target").is_some_and(|target| target.get("Content").is_some());
    is_message || ["context", "distractors"].iter().all(|name| row.contains_key(*name))
}

fn read(mut row: Row) -> Result<Item, String> {
    let snippet = messages(&mut row, "context")?;
    if snippet.is_empty() {
        return Err("`context` is missing or has no messages".into());
    }
    let target = Message::read(row.remove("target").ok_or("`target` is missing")?)
        .map_err(|problem| format!("`target`: {problem}"))?
        .ok_or("`target` has no text")?;
    let mut earlier = messages(&mut row, "extended_context")?;
    // The original generator leaves the snippet's own messages among the earlier ones.
    earlier.retain(|message| *message != target && !snippet.contains(message));
    let (options, repeated_decoy) = options(&target, row.list("distractors")?)?;
    let profile = row.optional_text("target_author_profile")?;
    let session = |messages: &[Message]| {
        history::session(messages.iter().map(|message| (&*message.author, &*message.content)))
    };
    let body = Body {
        snippet: session(&snippet).text.to_string(),
        author: target.author,
        options,
        profile: profile.filter(|profile| !["", NO_PROFILE].contains(&profile.trim())),
        repeated_decoy,
    };
    let channel = row.optional_text("channel")?.unwrap_or_else(|| "unknown".into());
    Ok(Item {
        tags: tags([("channel", Some(channel))]),
        history: (!earlier.is_empty()).then(|| Arc::new(session(&earlier))).into_iter().collect(),
        body: json!(body),
        ..Item::default()
    })
}

fn messages(row: &mut Row, name: &str) -> Result<Vec<Message>, String> {
    let read = |(index, value)| {
        Message::read(value).map_err(|problem| format!("`{name}[{index}]`: {problem}")).transpose()
    };
    row.list(name)?.into_iter().enumerate().filter_map(read).collect()
}

/// Also tells whether a decoy was left out for being the real message.
fn options(target: &Message, decoys: Vec<Value>) -> Result<(Vec<String>, bool), String> {
    let (mut options, mut repeated) = (vec![target.option()], false);
    for (index, decoy) in decoys.into_iter().enumerate() {
        let decoy = match decoy {
            Value::Object(_) => decoy,
            text => json!({"Author": target.author, "Content": as_text(text)}),
        };
        let decoy = Message::read(decoy).and_then(|decoy| decoy.ok_or("it has no text".into()));
        match decoy.map_err(|problem| format!("`distractors[{index}]`: {problem}"))?.option() {
            option if option == target.option() => repeated = true,
            option => options.push(option),
        }
    }
    match options.len() {
        1 if repeated => Err("`distractors` only repeat the real message".into()),
        1 => Err("`distractors` is missing or empty, so there are no options to choose from; \
                  use the file whose name ends in `_with_distractors.json`"
            .into()),
        count if count > MAX_OPTIONS => Err(format!("there are more than {MAX_OPTIONS} options")),
        _ => Ok((options, repeated)),
    }
}

struct NextMessage;

#[async_trait]
impl Benchmark for NextMessage {
    fn info(&self) -> TaskInfo {
        let view = json!({"tags": ["channel"], "choices": true});
        TaskInfo { title: "Next-message prediction".into(), shares_prefix: true, view }
    }

    fn pose(&self, item: &Item, seed: u64) -> serde_json::Result<Posed> {
        let body = Body::deserialize(&item.body)?;
        let content = Hasher::new("options").text(&body.snippet).json(&body.options).finish();
        let order = shuffled(body.options.len(), seed, content);
        let author = body.author;
        let question = Question {
            introduction: "You will read part of a group chat and work out what was written next."
                .into(),
            history: item.history.clone(),
            history_is_shuffled: false,
            history_is_chat: false,
            lead: Vec::new(),
            profile: body.profile,
            summary_topic: format!(
                "what {author} is like: way of writing, character, knowledge, interests, opinions, \
                 background, dealings with the others, and habits in replying"
            ),
            text: format!("Latest messages:\n{}", body.snippet),
            request: "One of these was really sent next. The others are made up. Which is real?"
                .into(),
            options: order.iter().map(|index| body.options[*index].clone()).collect(),
            instruction: LETTER_ONLY.into(),
        };
        let real = order.iter().position(|index| *index == 0).unwrap_or_default();
        let flaw = "have a decoy equal to the real message, which is left out of the options";
        Ok(Posed {
            question,
            expected: letter(real).into(),
            flaw: body.repeated_decoy.then_some(flaw),
        })
    }

    async fn score(
        &self,
        _: &Item,
        posed: &Posed,
        reply: &Reply,
        _: &mut Asker<'_>,
    ) -> Result<Option<Grade>, Failure> {
        Ok(grade_choice(&reply.text, &posed.question.options, &posed.expected))
    }
}
