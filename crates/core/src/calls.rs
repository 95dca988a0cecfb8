//! What a unit is, and the one way in which it reaches a model.

use crate::{Failure, Item, Reply, Request, Unit, Verdict};

/// What a unit does with its item: ask and score a benchmark's question, or write a generator's job.
#[async_trait::async_trait]
pub trait Procedure: Send + Sync {
    /// Given the same replies, it must make the same calls and reach the same verdict.
    async fn run(&self, unit: &Unit<'_>, item: &Item, calls: &dyn Calls) -> Verdict;
}

/// Makes calls for one unit, or replays them from the checkpoint.
///
/// A unit must be a deterministic function of its replies: it can be dropped at any `await` and
/// started again, on another machine. It may have several calls outstanding.
#[async_trait::async_trait]
pub trait Calls: Send + Sync {
    async fn call(&self, request: Request) -> Result<Reply, Failure>;

    /// The reply, if it is in the checkpoint. It is never bought.
    async fn stored(&self, _request: Request) -> Option<Reply> {
        None
    }
}
