//! `raw`, `raw:N` and `raw:32k`: the history, or its end.

use async_trait::async_trait;
use evalsweep_core::{Extent, Failure, Grid, HistoryUse};

use super::{Census, Mode, Needs};
use crate::{asker::Asker, history, prompt::Context, question::Question};

pub struct Raw;

#[async_trait]
impl Mode for Raw {
    fn needs(&self, extent: Option<Extent>, census: &Census, _: &Grid) -> Result<Needs, String> {
        match extent {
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
    ) -> Result<Context, Failure> {
        let extent = asker.unit.mode.extent;
        Ok(Context {
            heading: "History:",
            blocks: history::last(&question.history, extent),
            is_stored_history: extent.is_none() && !question.history_is_shuffled,
        })
    }
}
