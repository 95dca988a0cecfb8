//! The history filter: an item that validators can answer from its last chat alone is left out.

use evalsweep_core::Role;
use serde::{Deserialize, Serialize};

use super::{
    Scene,
    conversation::Conversation,
    item::{Item, LETTERS},
    settings::Filter,
};
use crate::{
    ask::{Ask, Step, StepError, all, lines},
    schema::{choice, object},
};

#[derive(Serialize)]
pub struct Validation {
    validator: Role,
    /// For each run, the item's own letter for the option chosen. Unset if no reply was usable.
    choices: Vec<Option<&'static str>>,
}

pub async fn apply(
    scene: Scene<'_>,
    validators: &[Role],
    conversations: &[Conversation],
    items: &mut [Item],
) -> Step<()> {
    if scene.settings.filter != Filter::None {
        all(items
            .iter_mut()
            .map(|item| judge(scene, validators, &conversations[item.conversation], item)))
        .await?;
    }
    Ok(())
}

async fn judge(
    scene: Scene<'_>,
    validators: &[Role],
    conversation: &Conversation,
    item: &mut Item,
) -> Step<()> {
    let validations =
        all(validators.iter().map(|role| validate(scene, role, conversation, item))).await?;
    let right = item.right().map(|option| option.letter);
    let has_failed =
        |it: &&Validation| it.choices.iter().all(|choice| choice.is_some() && *choice != right);
    let failed = validations.iter().filter(has_failed).count();
    let is_hard = match scene.settings.filter {
        Filter::Majority => 2 * failed > validators.len(),
        Filter::Strict | Filter::None => failed == validators.len(),
    };
    let all_answered = validations.iter().flat_map(|it| &it.choices).all(Option::is_some);
    if !all_answered {
        scene.asker.count_drop("items", "a validator gave no usable answer");
    } else if !is_hard {
        scene.asker.count_drop("items", "validators answered it without the history");
    }
    (item.validations, item.is_kept) = (validations, all_answered && is_hard);
    Ok(())
}

async fn validate(
    scene: Scene<'_>,
    validator: &Role,
    conversation: &Conversation,
    item: &Item,
) -> Step<Validation> {
    #[derive(Deserialize)]
    struct Reply {
        choice: String,
    }
    let (user, mut choices) = (scene.user, Vec::new());
    for run in 0..scene.settings.validator_runs {
        // Shuffled anew, so that a liking for one letter does not thin that letter out.
        let mut rng =
            scene.rng.fork(format_args!("{validator} on {} run {run}", item.event_number));
        let shown: Vec<_> = LETTERS.into_iter().zip(rng.shuffled(&item.options)).collect();
        let prompt = format!(
            "The user is {} ({}, {}).\n\n<chat>\n{}</chat>\n\nWhich next reply would this user like best?\n{}",
            user.name(),
            user.profile.age,
            user.profile.gender,
            conversation.text(item.turn),
            lines(shown.iter().map(|(letter, it)| format!("{letter}. {}", it.option))),
        );
        let ask = Ask { name: "validation", prompt, schema: object([("choice", choice(LETTERS))]) };
        let own_letter = |Reply { choice }| {
            Ok(shown.iter().find(|(letter, _)| *letter == choice).map(|(_, it)| it.letter))
        };
        choices.push(match scene.asker.consult(validator.clone(), &rng, ask, own_letter).await {
            Err(StepError::Unusable(_)) => None,
            answer => answer?,
        });
    }
    Ok(Validation { validator: validator.clone(), choices })
}
