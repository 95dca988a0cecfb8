//! Context modes: how a history reaches a model. None knows a benchmark.

mod agents;
mod none;
mod own_agent;
mod raw;
mod retrieve;
mod summary;
mod via;

use async_trait::async_trait;
use evalsweep_core::{
    Chat, ContextMode, Extent, Failure, Grid, HistoryUse, Material, Reply, Role, text::suggestion,
};

use self::agents::{Agent, react::React, reflexion::Reflexion, rewoo::Rewoo};
use crate::{
    ModeError,
    asker::Asker,
    prompt::{Context, Prompt},
    question::Question,
};

static MODES: &[(&str, Count, &dyn Mode)] = &[
    ("none", Count::Forbidden, &none::Nothing),
    ("raw", Count::Optional, &raw::Raw),
    ("summary", Count::Optional, &summary::Summary),
    ("retrieve", Count::Required, &retrieve::Retrieve),
    ("react", Count::Forbidden, &Agent(React)),
    ("reflexion", Count::Forbidden, &Agent(Reflexion)),
    ("rewoo", Count::Forbidden, &Agent(Rewoo)),
];

#[async_trait]
pub trait Mode: Sync {
    /// What it needs to run on a dataset, or why it cannot.
    fn needs(&self, extent: Option<Extent>, census: &Census, grid: &Grid) -> Result<Needs, String>;

    /// What the model may see besides the question.
    async fn context(&self, question: &Question, asker: &mut Asker<'_>)
    -> Result<Context, Failure>;

    /// The tested model's final reply. Unless a mode has its own way, that takes one call.
    async fn answer(
        &self,
        question: &Question,
        prompt: &Prompt,
        asker: &mut Asker<'_>,
    ) -> Result<Reply, Failure> {
        let context = self.context(question, asker).await?;
        asker.tested(chat(question, prompt, context)?, false).await
    }
}

fn chat(question: &Question, prompt: &Prompt, context: Context) -> Result<Chat, Failure> {
    let messages = prompt.messages(question, &context).map_err(Failure::other)?;
    let material =
        Material { history: context.blocks, question: question.in_full(), is_in_prompt: true };
    Ok(Chat { material: Some(material), ..messages.into() })
}

/// Whether a mode's name is followed by a number.
enum Count {
    Forbidden,
    Optional,
    Required,
}

/// Counts over a dataset's items.
#[derive(Debug, Default)]
pub struct Census {
    pub items: usize,
    pub with_history: usize,
    pub with_profile: usize,
    /// Those with a history but no profile.
    pub with_history_only: usize,
    /// The most messages or documents in one history.
    pub longest: usize,
    pub most_bytes: u64,
}

#[derive(Debug, Default)]
pub struct Needs {
    pub helper: Option<Role>,
    /// The most that prompts can share under it.
    pub history: HistoryUse,
    /// The items for which the mode has something to show.
    pub served: usize,
}

impl Needs {
    /// For a mode that makes no sense on a dataset without histories.
    fn history(census: &Census, helper: Option<Role>) -> Result<Self, String> {
        match census.with_history {
            0 if census.items > 0 => Err("no item has a history; use `none`".into()),
            served => Ok(Self { helper, history: HistoryUse::Unshared, served }),
        }
    }
}

pub fn check_mode(mode: &ContextMode) -> Result<(), ModeError> {
    find(mode).map(drop)
}

pub fn find(mode: &ContextMode) -> Result<&'static dyn Mode, ModeError> {
    if mode.program().is_some() {
        return Ok(if mode.is_own_agent() { &own_agent::OwnAgent } else { &via::Via });
    }
    let name = || mode.name.clone();
    match (MODES.iter().find(|(known, ..)| *known == mode.name), mode.extent) {
        (Some((_, Count::Forbidden, _)), Some(_)) => Err(ModeError::CountForbidden(name())),
        (Some((_, Count::Required, _)), None | Some(Extent::Tokens(_))) => {
            Err(ModeError::CountMissing(name()))
        }
        (Some((.., found)), _) => Ok(*found),
        (None, _) => Err(ModeError::Unknown {
            name: name(),
            suggestion: suggestion(
                &mode.name,
                mode_names().chain(["via:ENDPOINT/NAME", "agent:ENDPOINT/NAME"]),
            ),
        }),
    }
}

pub fn mode_names() -> impl Iterator<Item = &'static str> {
    MODES.iter().map(|(name, ..)| *name)
}
