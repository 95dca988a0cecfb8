//! `via:ENDPOINT/NAME`: what a user's own memory system makes of the history.

use std::sync::Arc;

use async_trait::async_trait;
use evalsweep_core::{CallError, Extent, Grid, Hasher, Role};
use serde_json::json;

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
    ) -> Result<Context, CallError> {
        if question.history.is_empty() {
            return Ok(Context::default());
        }
        // The call's key covers the history through this, and a program can cache by it.
        let mut hash = Hasher::new("history");
        for block in &question.history {
            hash.text(&block.text).json(&(block.kind, &block.fields, &block.entries));
        }
        let members = json!({"kind": "context", "question": question.text, "history_hash": hash.finish().to_string()});
        let role = Role::Other(asker.unit.mode.name.clone());
        let reply = asker.program(role, &members, Some(&question.history)).await?;
        let text = serde_json::from_str::<Vec<String>>(&reply)
            .map_or(reply, |passages| passages.join("\n"));
        let block = (!text.trim().is_empty())
            .then(|| Arc::new(history::document(&[("type", "memory")], "", text.trim())));
        Ok(Context {
            heading: "What is remembered of the history:",
            blocks: block.into_iter().collect(),
            is_stored_history: false,
        })
    }
}
