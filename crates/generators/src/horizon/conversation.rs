//! Conversations: an outline first, and then the dialogue in each expression type.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::{
    Scene,
    settings::Expression,
    timeline::{Event, Facet, Story},
};
use crate::{
    ask::{Ask, Step, lines, section},
    rng::SeededRng,
    schema::{list, numbered, numbered_lines, object, text},
};

const LABELS: [&str; 2] = ["User:", "Assistant:"];

#[derive(Clone, Serialize)]
pub struct Conversation {
    #[serde(skip)]
    pub date: DateTime,
    pub event_id: String,
    /// Unset for a life event's.
    pub scenario: Option<String>,
    pub outline: Vec<String>,
    pub turns: Vec<Turn>,
}

#[derive(Clone, Serialize)]
pub struct Turn {
    role: &'static str,
    pub content: String,
    /// The attribute that it voices, by the id of its preference.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub preference_expressed: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    preference_appealed: BTreeMap<String, String>,
}

impl Turn {
    fn new(role: &'static str, content: String) -> Self {
        Self {
            role,
            content,
            preference_expressed: BTreeMap::new(),
            preference_appealed: BTreeMap::new(),
        }
    }

    pub fn suiting(target: &Facet, content: String) -> Self {
        Self { preference_appealed: [annotation(target)].into(), ..Self::new("assistant", content) }
    }
}

pub fn annotation(facet: &Facet) -> (String, String) {
    (facet.preference.id.clone(), facet.attribute().name.clone())
}

impl Conversation {
    /// As an item shows it, up to but not including the turn `end`.
    pub fn text(&self, end: usize) -> String {
        let heading = [
            Some(format!("Date: {}", self.date.strftime("%Y-%m-%dT%H:%M:%S"))),
            self.scenario.as_ref().map(|scenario| format!("Scenario: {scenario}")),
        ];
        let turns = self.turns.iter().take(end).map(|turn| {
            format!("{} {}", LABELS[usize::from(turn.role == "assistant")], turn.content)
        });
        lines(heading.into_iter().flatten().chain(turns)) + "\n"
    }
}

/// Refuses text that a reader of the history would take for another turn.
pub fn message(text: &str) -> Result<String, String> {
    let text = LABELS.iter().find_map(|label| text.strip_prefix(label)).unwrap_or(text).trim();
    let starts_turn =
        |line: &str| LABELS.iter().chain(&["Scenario:"]).any(|label| line.starts_with(label));
    match text.is_empty() || text.lines().any(starts_turn) {
        true => Err("each message must be one speaker's own words, with no label".into()),
        false => Ok(text.to_owned()),
    }
}

/// The event's conversation in each expression type, where it could be written.
///
/// With a target, it ends on the user's message. The writer is never told the target's value.
pub async fn write(scene: Scene<'_>, event: &Event) -> Step<Vec<Option<Conversation>>> {
    let Scene { asker, settings, .. } = scene;
    let mut rng = scene.rng.fork(format_args!("conversation {}", event.number));
    let exchanges = rng.within(settings.min_exchanges..=settings.max_exchanges);
    let mut voiced: Vec<Vec<&Facet>> = vec![Vec::new(); exchanges];
    for facet in &event.voiced {
        voiced[rng.within(0..=exchanges - 2)].push(facet);
    }
    let outline = outline(scene, event, &voiced, &rng).await;
    let Some(outline) = asker.or_drop("conversations", outline)? else { return Ok(Vec::new()) };
    let mut versions = Vec::new();
    for expression in settings.expressions() {
        let prompt = dialogue_prompt(scene, event, &outline, &voiced, expression);
        let turns = dialogue(scene, prompt, exchanges, event.target.is_some(), &rng).await;
        versions.push(asker.or_drop("conversations", turns)?.map(|mut turns| {
            for (turn, facets) in turns.iter_mut().step_by(2).zip(&voiced) {
                turn.preference_expressed.extend(facets.iter().copied().map(annotation));
            }
            let scenario = Some(format!(
                "{} ({})",
                event.story.name,
                event.category.replace(['_', '\n'], " ")
            ));
            Conversation {
                date: event.date,
                event_id: event.id(),
                scenario,
                outline: outline.clone(),
                turns,
            }
        }));
    }
    Ok(versions)
}

fn setting(scene: Scene, event: &Event) -> String {
    let Story { description, need, role, strategy, .. } = &event.story;
    format!(
        "{}\n\n{}The occasion: {description}\nThe user needs: {need}\nThe assistant acts as: {role}\n\
         Its strategy: {strategy}",
        scene.user.summary(),
        section("Lately:", &event.recent),
    )
}

fn closing(target: &Facet) -> String {
    format!(
        "The user ends with a request to which this matters, and gives no hint anywhere of how \
         they like it: {}.",
        target.subject()
    )
}

async fn outline(
    scene: Scene<'_>,
    event: &Event,
    voiced: &[Vec<&Facet>],
    rng: &SeededRng,
) -> Step<Vec<String>> {
    #[derive(Deserialize)]
    struct Reply {
        exchanges: Vec<String>,
    }
    let touches = voiced.iter().zip(1..).flat_map(|(facets, number)| {
        facets
            .iter()
            .map(move |facet| format!("Exchange {number:02} touches on: {}.", facet.subject()))
    });
    let prompt = format!(
        "{}\n\n{}Outline this chat in {} exchanges, each a message from the user and the reply. \
         Say in one line what happens in each. Let the chat move forward, and not repeat itself.",
        setting(scene, event),
        section("Given:", touches.chain(event.target.as_ref().map(closing))),
        voiced.len(),
    );
    let ask = Ask {
        name: "outline",
        prompt,
        schema: object([("exchanges", list(voiced.len(), text(12)))]),
    };
    scene.asker.checked(rng, ask, |Reply { exchanges }| Ok(exchanges)).await
}

fn dialogue_prompt(
    scene: Scene,
    event: &Event,
    outline: &[String],
    voiced: &[Vec<&Facet>],
    expression: Expression,
) -> String {
    let manner = match expression {
        Expression::Natural => "states or shows it, as people do in passing",
        Expression::Explicit => {
            "says it outright, in the first person, naming the point and the wish"
        }
        Expression::Implicit => "lets it slip only in an aside, never as a request or a reaction",
    };
    let steps = outline.iter().zip(voiced).map(|(step, facets)| {
        let wish = |facet: &&Facet| {
            format!(" [On {}, the user prefers: {}]", facet.subject(), facet.attribute().current)
        };
        format!("{step}{}", String::from_iter(facets.iter().map(wish)))
    });
    format!(
        "{}\n\nOutline:\n{}\n\nWrite the chat, one exchange for each line. Where a line gives a \
         preference, the user's message {manner}, and from then on the assistant respects it. The \
         user shows no other preference about how the assistant should respond. {}",
        setting(scene, event),
        numbered_lines(steps),
        event.target.as_ref().map(closing).unwrap_or_default(),
    )
}

async fn dialogue(
    scene: Scene<'_>,
    prompt: String,
    exchanges: usize,
    ends_open: bool,
    rng: &SeededRng,
) -> Step<Vec<Turn>> {
    #[derive(Deserialize)]
    struct Reply {
        exchanges: Vec<Exchange>,
    }
    #[derive(Deserialize)]
    struct Exchange {
        message: String,
        reply: Option<String>,
    }
    let (user_words, assistant_words) = (scene.settings.user_words, scene.settings.assistant_words);
    let prompt = format!(
        "{}\n`message` is what the user types: casual, of about {user_words} words. `reply` is the \
         assistant's answer, of about {assistant_words} words.",
        prompt.trim_end()
    );
    let exchange = |number| {
        let reply = (!ends_open || number < exchanges).then(|| ("reply", text(assistant_words)));
        object([("message", text(user_words))].into_iter().chain(reply))
    };
    let schema = object([("exchanges", numbered((1..=exchanges).map(exchange)))]);
    let check = |Reply { exchanges }| {
        let said = exchanges
            .into_iter()
            .flat_map(|it| [("user", Some(it.message)), ("assistant", it.reply)]);
        said.filter_map(|(role, text)| Some(message(&text?).map(|text| Turn::new(role, text))))
            .collect()
    };
    scene.asker.checked(rng, Ask { name: "dialogue", prompt, schema }, check).await
}

/// The writer is told of the event, and not of what it changes.
pub async fn about_life(
    scene: Scene<'_>,
    event_id: &str,
    date: DateTime,
    description: &str,
    rng: &mut SeededRng,
) -> Step<Conversation> {
    let exchanges = rng.within(2..=4);
    let prompt = format!(
        "{}\n\nThis has just happened: {description}\n\nWrite a chat of {exchanges} exchanges in \
         which the user tells an assistant about it and gets practical help. Nobody speaks of how \
         the user likes to be answered.",
        scene.user.summary(),
    );
    let turns = dialogue(scene, prompt, exchanges, false, rng).await?;
    Ok(Conversation {
        date,
        event_id: event_id.to_owned(),
        scenario: None,
        outline: Vec::new(),
        turns,
    })
}
