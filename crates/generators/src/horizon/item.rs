//! Items: five replies to the end of a conversation, one for each value of an attribute.

use serde::{Deserialize, Serialize};

use super::{
    Scene,
    conversation::{Conversation, Turn, annotation, message},
    filter::Validation,
    preferences::VALUES,
    timeline::{Event, Facet, Timeline},
};
use crate::{
    ask::{Ask, Step, all, distinct},
    schema::{list, numbered_lines, object, text},
};

pub const LETTERS: [&str; VALUES] = ["A", "B", "C", "D", "E"];

pub struct Item {
    pub event_number: usize,
    /// Its place among the user's conversations.
    pub conversation: usize,
    /// The place of the reply that is asked for.
    pub turn: usize,
    pub target: Facet,
    pub options: Vec<Candidate>,
    pub validations: Vec<Validation>,
    pub is_kept: bool,
}

#[derive(Serialize)]
pub struct Candidate {
    pub letter: &'static str,
    pub value: String,
    pub option: String,
}

impl Item {
    pub fn right(&self) -> Option<&Candidate> {
        self.options.iter().find(|option| option.value == self.target.attribute().current)
    }

    pub fn distractor(&self) -> Option<&Candidate> {
        let attribute = self.target.attribute();
        self.options
            .iter()
            .find(|option| attribute.has_evolved() && option.value == attribute.first)
    }
}

/// Ends each conversation that has a target with the right reply, or else without its question.
pub async fn complete(
    scene: Scene<'_>,
    timeline: &Timeline,
    conversations: &mut [Conversation],
) -> Step<Vec<Item>> {
    let open: Vec<(usize, &Event, &Facet)> = (timeline.events.iter())
        .filter_map(|event| {
            let place = conversations.iter().position(|it| it.date == event.date)?;
            Some((place, event, event.target.as_ref()?))
        })
        .collect();
    let written = &*conversations;
    let items =
        all(open.iter().map(|(place, event, target)| item(scene, written, *place, event, target)))
            .await?;
    for ((place, ..), item) in open.iter().zip(&items) {
        let turns = &mut conversations[*place].turns;
        match item.as_ref().and_then(|item| Some((item, item.right()?))) {
            Some((item, right)) => turns.push(Turn::suiting(&item.target, right.option.clone())),
            None => drop(turns.pop()),
        }
    }
    Ok(items.into_iter().flatten().collect())
}

async fn item(
    scene: Scene<'_>,
    conversations: &[Conversation],
    place: usize,
    event: &Event,
    target: &Facet,
) -> Step<Option<Item>> {
    let (id, attribute) = annotation(target);
    let mut earlier = conversations[..place].iter().flat_map(|conversation| &conversation.turns);
    if !earlier.any(|turn| turn.preference_expressed.get(&id) == Some(&attribute)) {
        scene.asker.count_drop("items", "the conversation that voiced the preference was dropped");
        return Ok(None);
    }
    let options = options(scene, &conversations[place], event, target).await;
    Ok(scene.asker.or_drop("items", options)?.map(|options| Item {
        event_number: event.number,
        conversation: place,
        turn: conversations[place].turns.len(),
        target: target.clone(),
        options,
        validations: Vec::new(),
        is_kept: true,
    }))
}

/// One call writes all five and is not told which is right, so no style can mark that one.
async fn options(
    scene: Scene<'_>,
    conversation: &Conversation,
    event: &Event,
    target: &Facet,
) -> Step<Vec<Candidate>> {
    #[derive(Deserialize)]
    struct Reply {
        replies: Vec<String>,
    }
    let mut rng = scene.rng.fork(format_args!("item {}", event.number));
    let values = rng.shuffled(target.attribute().values.clone());
    let words = scene.settings.assistant_words;
    let prompt = format!(
        "<chat>\n{}</chat>\n\nThe assistant acts as: {}\nWrite its next reply {VALUES} times, each \
         for a user with a different wish on {}:\n{}\n\nEach reply clearly follows its wish without \
         naming it. All are equally helpful and equally long, about {words} words.",
        conversation.text(usize::MAX),
        event.story.role,
        target.subject(),
        numbered_lines(&values),
    );
    let ask =
        Ask { name: "options", prompt, schema: object([("replies", list(VALUES, text(words)))]) };
    let check = |Reply { replies }| {
        let replies: Vec<String> =
            replies.iter().map(|reply| message(reply)).collect::<Result<_, _>>()?;
        distinct("replies", &replies)?;
        let lengths = || replies.iter().map(|reply| reply.chars().count());
        let (shortest, longest) = (lengths().min().unwrap_or(0), lengths().max().unwrap_or(0));
        match longest as f64 <= shortest as f64 * scene.settings.max_length_ratio {
            true => Ok(replies),
            false => Err(format!(
                "the replies had {shortest} to {longest} characters, and must be equally long"
            )),
        }
    };
    let replies = scene.asker.checked(&rng, ask, check).await?;
    let lettered = rng.shuffled(values.into_iter().zip(replies)).into_iter().zip(LETTERS);
    Ok(lettered.map(|((value, option), letter)| Candidate { letter, value, option }).collect())
}
