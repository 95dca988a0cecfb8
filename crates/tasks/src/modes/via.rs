//! `via:ENDPOINT/NAME`: what a user's own memory system makes of the history.

use std::sync::Arc;

use async_trait::async_trait;
use evalsweep_core::{Extent, Failure, Grid, ProgramLine, Role};

use super::{Census, Mode, Needs};
use crate::{asker::Asker, history, prompt::Context, question::Question};

pub struct Via;

#[async_trait]
impl Mode for Via {
    fn needs(&self, _: Option<Extent>, census: &Census, _: &Grid) -> Result<Needs, String> {
        Needs::history(census, None)
    }

    async fn context(
        &self,
        question: &Question,
        asker: &mut Asker<'_>,
    ) -> Result<Context, Failure> {
        if question.history.is_empty() {
            return Ok(Context::default());
        }
        let line = ProgramLine::Context {
            question: question.text.clone(),
            history: question.history.clone(),
            cluster: asker.cluster.clone(),
        };
        let role = Role::from(asker.unit.mode.name.clone());
        let text = asker.program(role, line).await?.into_passages().join("\n");
        let block = (!text.trim().is_empty())
            .then(|| Arc::new(history::document(&[("type", "memory")], "", text.trim())));
        Ok(Context {
            heading: "What is remembered of the history:",
            blocks: block.into_iter().collect(),
            is_stored_history: false,
        })
    }
}
