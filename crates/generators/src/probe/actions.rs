//! What an assistant could do for the persona.

use serde::Deserialize;

use super::Scene;
use crate::{
    ask::{Ask, Step, all, slug},
    schema::{list, numbered_lines, object, text},
};

/// Each action has a type of its own, which is also its id: two of one type could both be right.
const TYPES: [&str; 25] = [
    "send_email",
    "reply_email",
    "schedule_meeting",
    "reschedule_meeting",
    "cancel_meeting",
    "create_task",
    "delegate_task",
    "update_task_status",
    "create_document",
    "update_document",
    "share_document",
    "send_slack_message",
    "make_phone_call",
    "request_access",
    "provide_feedback",
    "request_approval",
    "escalate_to_manager",
    "create_meeting_agenda",
    "conduct_review",
    "update_project_plan",
    "place_order",
    "book_travel",
    "submit_expense",
    "renew_contract",
    "assign_training",
];
const PER_CALL: usize = 5;
const PARAMETERS: usize = 2;

#[derive(Deserialize)]
pub struct Action {
    #[serde(skip)]
    pub id: &'static str,
    pub description: String,
    pub limit: String,
    pub parameters: Vec<String>,
}

/// In a random order.
pub async fn invent(scene: Scene<'_>) -> Step<Vec<Action>> {
    let mut types = scene.rng.fork("types").shuffled(TYPES);
    types.truncate(scene.settings.difficulty.sizes().actions);
    let groups = all(types.chunks(PER_CALL).map(|types| describe(scene, types))).await?;
    Ok(groups.into_iter().flatten().collect())
}

async fn describe(scene: Scene<'_>, types: &[&'static str]) -> Step<Vec<Action>> {
    #[derive(Deserialize)]
    struct Reply {
        actions: Vec<Action>,
    }
    let prompt = format!(
        "{}An assistant can take these actions for this person:\n{}\n\nDescribe each in general \
         terms that suit the job, naming no person or project. Give one limit on its use, and the \
         names of its {PARAMETERS} parameters, such as `recipient` or `due_date`.",
        scene.world.summary(),
        numbered_lines(types),
    );
    let action = object([
        ("description", text(15)),
        ("limit", text(8)),
        ("parameters", list(PARAMETERS, text(1))),
    ]);
    let ask =
        Ask { name: "actions", prompt, schema: object([("actions", list(types.len(), action))]) };
    let named = |(action, id): (Action, &&'static str)| {
        let mut parameters: Vec<String> = action.parameters.iter().map(|name| slug(name)).collect();
        // A name that starts with a digit could be taken for the number of a list's entry.
        parameters.retain(|name| name.starts_with(char::is_alphabetic));
        parameters.dedup();
        match parameters.is_empty() {
            true => Err("a parameter's name must start with a letter".to_owned()),
            false => Ok(Action { id, parameters, ..action }),
        }
    };
    scene
        .asker
        .checked(scene.rng, ask, |Reply { actions }| {
            actions.into_iter().zip(types).map(named).collect()
        })
        .await
}
