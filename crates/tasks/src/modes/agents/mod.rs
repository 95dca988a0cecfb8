//! Agents: modes in which the model searches the history with tools.
//!
//! An agent is given the question as any model would be, but without the history. What it hands
//! in at the end is scored like any other reply.

mod corpus;
pub mod react;
pub mod reflexion;
pub mod rewoo;
mod sql;

use async_trait::async_trait;
use evalsweep_core::{Chat, Extent, Failure, Grid, Material, Message, Reply, Step};

use self::corpus::Corpus;
use super::{Census, Mode, Needs};
use crate::{
    answers::without_reasoning,
    asker::{Asker, shortened},
    prompt::{Context, Prompt},
    question::Question,
    search,
};

/// How much of a step's input and observation the trace keeps.
const TRACE_CHARS: usize = 500;

#[async_trait]
pub trait Strategy: Sync {
    /// The reply to be scored.
    async fn solve(&self, agent: &mut AgentContext<'_, '_>) -> Result<Reply, Failure>;
}

pub struct Agent<S>(pub S);

#[async_trait]
impl<S: Strategy> Mode for Agent<S> {
    fn needs(&self, _: Option<Extent>, census: &Census, grid: &Grid) -> Result<Needs, String> {
        Needs::history(census, search::helper(grid))
    }

    /// Through its tools an agent can see everything.
    async fn context(&self, question: &Question, _: &mut Asker<'_>) -> Result<Context, Failure> {
        Ok(Context { blocks: question.history.clone(), ..Context::default() })
    }

    async fn answer(
        &self,
        question: &Question,
        prompt: &Prompt,
        asker: &mut Asker<'_>,
    ) -> Result<Reply, Failure> {
        let task = prompt.message(question, &Context::default()).map_err(Failure::other)?.text();
        let task = question.lead_in() + &task;
        let material = Material {
            history: question.history.clone(),
            question: question.in_full(),
            is_in_prompt: false,
        };
        let corpus = Corpus::new(&question.history);
        self.0
            .solve(&mut AgentContext {
                task: format!("<task>\n{task}\n</task>"),
                corpus,
                material,
                asker,
            })
            .await
    }
}

/// What an agent works with.
pub struct AgentContext<'a, 'unit> {
    task: String,
    corpus: Corpus,
    material: Material,
    asker: &'a mut Asker<'unit>,
}

impl AgentContext<'_, '_> {
    /// One turn of the tested model, without its reasoning or anything after `stop`.
    async fn converse(&self, messages: Vec<Message>, stop: Option<&str>) -> Result<Reply, Failure> {
        let chat = Chat {
            stop: stop.into_iter().map(String::from).collect(),
            material: Some(self.material.clone()),
            ..messages.into()
        };
        let reply = self.asker.tested(chat, true).await?;
        let text = without_reasoning(&reply.text);
        // Some models take no stop sequence.
        let text = stop.and_then(|stop| text.split(stop).next()).unwrap_or(&text).trim().to_owned();
        Ok(Reply { text, ..reply })
    }

    async fn ask(&self, prompt: String) -> Result<Reply, Failure> {
        self.converse(vec![Message::user(prompt)], None).await
    }

    fn note(&mut self, action: &str, input: &str, observation: &str) {
        self.asker.trace.push(Step {
            action: shortened(action, TRACE_CHARS),
            input: shortened(input, TRACE_CHARS),
            observation: shortened(observation, TRACE_CHARS),
        });
    }
}
