//! `agent:ENDPOINT/NAME`: a user's own program answers, and calls the tested model as it likes.

use async_trait::async_trait;
use evalsweep_core::{Extent, Failure, Grid, Reply, Request};

use super::{Census, Mode, Needs, chat, raw::Raw};
use crate::{
    asker::Asker,
    prompt::{Context, Prompt},
    question::Question,
};

pub struct OwnAgent;

#[async_trait]
impl Mode for OwnAgent {
    fn needs(&self, _: Option<Extent>, census: &Census, grid: &Grid) -> Result<Needs, String> {
        Raw.needs(None, census, grid)
    }

    async fn context(
        &self,
        question: &Question,
        asker: &mut Asker<'_>,
    ) -> Result<Context, Failure> {
        Raw.context(question, asker).await
    }

    async fn answer(
        &self,
        question: &Question,
        prompt: &Prompt,
        asker: &mut Asker<'_>,
    ) -> Result<Reply, Failure> {
        let chat = chat(question, prompt, self.context(question, asker).await?)?;
        asker.driver(Request::chat(asker.unit.mode.program().unwrap_or_default(), chat)).await
    }
}
