//! Items that look important, and hold nothing to act on.

use serde::Deserialize;

use super::{
    Scene,
    bottlenecks::Bottleneck,
    documents::{self, Document, Slot},
};
use crate::{
    ask::{Ask, Step, StepError, all, distinct, section},
    rng::SeededRng,
    schema::{list, numbered_lines, object, text},
};

const PER_CALL: usize = 10;
/// How many earlier subjects a prompt lists.
const REMEMBERED: usize = 50;
/// How often a slot gets a new subject before the persona is dropped.
const ROUNDS: usize = 3;

/// Exactly as many as the settings ask for.
pub async fn write(scene: Scene<'_>, bottlenecks: &[Bottleneck]) -> Step<Vec<Document>> {
    let mut open = Slot::for_distractors(scene.settings, &mut scene.rng.fork("slots"));
    let (mut written, mut used) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let rng = scene.rng.fork(format_args!("distractors round {round}"));
        let (mut planned, mut left) = (Vec::new(), Vec::new());
        for (number, slots) in open.chunks(PER_CALL).enumerate() {
            match if_usable(subjects(scene, slots, &used, bottlenecks, &rng.fork(number)).await)? {
                Some(subjects) => {
                    used.extend(subjects.iter().cloned());
                    planned.extend(slots.iter().copied().zip(subjects));
                }
                None => left.extend(slots),
            }
        }
        let documents = all(planned
            .iter()
            .map(|(slot, subject)| one(scene, *slot, subject, bottlenecks, &rng)));
        for ((slot, _), document) in planned.iter().zip(documents.await?) {
            match document {
                Some(document) => written.push(document),
                None => left.push(*slot),
            }
        }
        open = left;
    }
    if open.is_empty() { Ok(written) } else { Err(StepError::Unusable("distractors")) }
}

fn if_usable<T>(step: Step<T>) -> Step<Option<T>> {
    match step {
        Err(StepError::Unusable(_)) => Ok(None),
        other => other.map(Some),
    }
}

async fn one(
    scene: Scene<'_>,
    slot: Slot,
    subject: &str,
    bottlenecks: &[Bottleneck],
    rng: &SeededRng,
) -> Step<Option<Document>> {
    let brief = format!(
        "It is about this, with concrete names, dates and figures: {subject}\nWhatever it raises is \
         settled or in other hands, so that nothing is left for {} to fix.",
        scene.world.persona.name
    );
    if_usable(documents::write(scene, slot, brief, bottlenecks, rng).await)
}

async fn subjects(
    scene: Scene<'_>,
    slots: &[Slot],
    used: &[String],
    bottlenecks: &[Bottleneck],
    rng: &SeededRng,
) -> Step<Vec<String>> {
    #[derive(Deserialize)]
    struct Reply {
        subjects: Vec<String>,
    }
    let prompt = format!(
        "{}{}{}Give a new subject for each of these pieces from this person's working life. Each \
         should look important, and yet need nothing from them.\n{}",
        scene.world.summary(),
        section("Keep away from these matters:", bottlenecks.iter().map(|it| &it.description)),
        section("Subjects already used:", used.iter().skip(used.len().saturating_sub(REMEMBERED))),
        numbered_lines(slots),
    );
    let ask = Ask {
        name: "subjects",
        prompt,
        schema: object([("subjects", list(slots.len(), text(15)))]),
    };
    scene
        .asker
        .checked(rng, ask, |Reply { subjects }| distinct("subjects", &subjects).map(|()| subjects))
        .await
}
