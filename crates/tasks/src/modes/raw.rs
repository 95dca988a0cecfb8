//! `raw` and `raw:N`: the history, or its last N messages or documents.

use async_trait::async_trait;
use evalsweep_grid::{CallError, Grid, HistoryUse};

use super::{Census, Mode, Needs};
use crate::{asker::Asker, history, prompt::Context, question::Question};

pub struct Raw;

#[async_trait]
impl Mode for Raw {
    fn needs(&self, count: Option<u32>, census: &Census, _: &Grid) -> Result<Needs, String> {
        match count {
            Some(_) => Needs::history(census, None),
            // The default mode, so it must serve datasets that are only questions.
            None => {
                Ok(Needs { helper: None, history: HistoryUse::Prefix, served: census.with_history })
            }
        }
    }

    async fn context(
        &self,
        question: &Question,
        asker: &mut Asker<'_>,
    ) -> Result<Context, CallError> {
        let count = asker.unit.mode.count;
        Ok(Context {
            heading: "History:",
            blocks: history::last(&question.history, count),
            is_stored_history: count.is_none() && !question.history_is_shuffled,
        })
    }
}
