//! HorizonBench: which reply suits a user now, after months in which preferences have changed.

pub mod parts;
mod sessions;

use async_trait::async_trait;
use evalsweep_core::{Failure, Item, Reply};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Benchmark, BuiltIn, Grade, Posed, tags};
use crate::{
    TaskInfo,
    asker::Asker,
    question::{LETTER_ONLY, MAX_OPTIONS, Question, letter, letter_index},
    scorers::grade_choice,
};
use evalsweep_datasets::{Fields, Row};

pub(super) const KIND: BuiltIn =
    BuiltIn { name: "horizon", recognises, read, build: || Box::new(Horizon) };

#[derive(Serialize, Deserialize)]
struct Body {
    /// The session in progress.
    session: String,
    options: Vec<String>,
    correct: char,
    /// The option that suits the preference as it was before it changed.
    distractor: Option<char>,
}

fn recognises(row: &Row) -> bool {
    let columns = ["conversation", "correct_letter", "options", "has_evolved"];
    let present = columns.iter().filter(|name| row.contains_key(**name)).count();
    present >= 2 && !row.contains_key("question")
}

fn read(mut row: Row) -> Result<Item, String> {
    let conversation = row.text("conversation")?;
    let (history, session) = sessions::split(&conversation);
    let options = options(row.list("options")?)?;
    let offered = |name: &str, text: String| match letter_index(&text) {
        Some(index) if index < options.len() => Ok(letter(index)),
        _ => Err(format!(
            "`{name}` is {text:?}, but the options are A to {}",
            letter(options.len() - 1)
        )),
    };
    let correct = offered("correct_letter", row.text("correct_letter")?)?;
    let distractor = row.optional_text("distractor_letter")?.filter(|text| !text.trim().is_empty());
    let distractor = distractor.map(|text| offered("distractor_letter", text)).transpose()?;
    let evolved = has_evolved(&mut row)?;
    let distractor = distractor.filter(|letter| evolved == Some(true) && *letter != correct);
    Ok(Item {
        id: row.optional_text("id")?.unwrap_or_default(),
        cluster: row.optional_text("user_id")?.unwrap_or_default(),
        tags: tags([
            ("generator", row.optional_text("generator")?),
            ("domain", row.optional_text("preference_domain")?),
            (
                "preference",
                evolved.map(|evolved| if evolved { "evolved" } else { "static" }.into()),
            ),
        ]),
        history,
        body: json!(Body { session: session.trim_end().into(), options, correct, distractor }),
    })
}

fn has_evolved(row: &mut Row) -> Result<Option<bool>, String> {
    let text = row.optional_text("has_evolved")?.unwrap_or_default();
    match text.trim().to_lowercase().as_str() {
        "true" | "1" => Ok(Some(true)),
        "false" | "0" => Ok(Some(false)),
        "" => Ok(None),
        _ => Err(format!("`has_evolved` is {text:?}, but must be true or false")),
    }
}

/// The options' texts in the order of their letters.
fn options(listed: Vec<Value>) -> Result<Vec<String>, String> {
    if !(2..=MAX_OPTIONS).contains(&listed.len()) {
        return Err(format!(
            "`options` has {} entries, but needs 2 to {MAX_OPTIONS}",
            listed.len()
        ));
    }
    let mut lettered = Vec::new();
    for (index, option) in listed.into_iter().enumerate() {
        let within = |problem: String| format!("`options[{index}]`: {problem}");
        let Value::Object(mut option) = option else {
            return Err(within("it must be an object with `letter` and `option`".into()));
        };
        let given = option.optional_text("letter").map_err(within)?;
        let place = given.map_or(Some(index), |letter| letter_index(&letter));
        lettered.push((place, option.text("option").map_err(within)?));
    }
    lettered.sort();
    if lettered.iter().enumerate().any(|(index, (place, _))| *place != Some(index)) {
        return Err(
            "the letters of `options` must run from A, with none missing or repeated".into()
        );
    }
    Ok(lettered.into_iter().map(|(_, text)| text).collect())
}

struct Horizon;

#[async_trait]
impl Benchmark for Horizon {
    fn info(&self) -> TaskInfo {
        let view = json!({
            "tags": ["generator", "domain"],
            "contrast": {"tag": "preference", "first": "evolved", "second": "static"},
            "rates": [{"metric": "distractor", "title": "Distractor rate", "null": 0.25}],
            "choices": true,
        });
        TaskInfo { title: "HorizonBench".into(), shares_prefix: true, view }
    }

    fn pose(&self, item: &Item, _seed: u64) -> serde_json::Result<Posed> {
        let body = Body::deserialize(&item.body)?;
        let question = Question {
            introduction: "You will read a user's chats with an assistant and choose the \
                           assistant's next reply."
                .into(),
            history: item.history.clone(),
            summary_topic: "who the user is, what has happened in their life, and how they like \
                            the assistant to respond"
                .into(),
            text: format!("Current conversation:\n{}", body.session),
            request: "Which reply is most in keeping with what this user prefers?".into(),
            options: body.options,
            instruction: LETTER_ONLY.into(),
            ..Question::default()
        };
        let flaw = (!sessions::opens_session(&body.session)).then_some(
            "have no line such as `Date: 2026-01-31T09:00:00` to start a session, so every mode \
             shows their whole conversation",
        );
        Ok(Posed { question, expected: body.correct.into(), flaw })
    }

    async fn score(
        &self,
        item: &Item,
        posed: &Posed,
        reply: &Reply,
        _: &mut Asker<'_>,
    ) -> Result<Option<Grade>, Failure> {
        let mut grade = grade_choice(&reply.text, &posed.question.options, &posed.expected);
        if let (Some(grade), Some(distractor)) = (&mut grade, item.body["distractor"].as_str())
            && grade.predicted != posed.expected
        {
            grade.metrics.insert("distractor".into(), (grade.predicted == distractor).into());
        }
        Ok(grade)
    }
}
