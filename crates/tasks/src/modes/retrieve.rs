//! `retrieve:K`: the K passages that best match the question, in their original order.

use async_trait::async_trait;
use evalsweep_core::{Extent, Failure, Grid};

use super::{Census, Mode, Needs};
use crate::{asker::Asker, history, prompt::Context, question::Question, search};

pub struct Retrieve;

#[async_trait]
impl Mode for Retrieve {
    fn needs(&self, _: Option<Extent>, census: &Census, grid: &Grid) -> Result<Needs, String> {
        Needs::history(census, search::helper(grid))
    }

    async fn context(
        &self,
        question: &Question,
        asker: &mut Asker<'_>,
    ) -> Result<Context, Failure> {
        let mut hits = search::rank(&question.history, &question.text, asker).await?;
        if let Some(Extent::Entries(count)) = asker.unit.mode.extent {
            hits.truncate(count as usize);
        }
        hits.sort_by_key(|hit| (hit.block, hit.entry));
        let blocks = hits.chunk_by(|a, b| a.block == b.block).map(|hits| {
            history::excerpt(&question.history[hits[0].block], hits.iter().map(|hit| hit.entry))
        });
        Ok(Context {
            heading: "Passages from the history:",
            blocks: blocks.collect(),
            is_stored_history: false,
        })
    }
}
