//! Runs a unit's program again over stored replies, with no model.

use std::collections::HashMap;

use evalsweep_core::{Calls, Digest, Failure, Reply, Request, Unit};
use parking_lot::Mutex;

/// Answers one unit's calls from stored replies, and records what it was asked.
pub struct Replay<'a> {
    unit: Unit<'a>,
    stored: &'a HashMap<Digest, Reply>,
    exchanges: Mutex<Vec<Exchange>>,
}

#[derive(Debug, Clone)]
pub struct Exchange {
    pub key: Digest,
    /// The name of the model that was asked.
    pub model: String,
    pub request: Request,
    /// Unset where the run has stored none.
    pub reply: Option<Reply>,
}

impl<'a> Replay<'a> {
    pub fn new(unit: Unit<'a>, stored: &'a HashMap<Digest, Reply>) -> Self {
        Self { unit, stored, exchanges: Mutex::default() }
    }

    /// In the order in which the calls were made.
    pub fn into_exchanges(self) -> Vec<Exchange> {
        self.exchanges.into_inner()
    }
}

#[async_trait::async_trait]
impl Calls for Replay<'_> {
    async fn call(&self, request: Request) -> Result<Reply, Failure> {
        let unknown = || Failure::other(format!("the grid has no {}", request.role));
        let model = self.unit.model_for(&request.role).ok_or_else(unknown)?;
        let key = request.key(model.identity());
        let key =
            request.program_key(key).filter(|own| self.stored.contains_key(own)).unwrap_or(key);
        let reply = self.stored.get(&key).cloned();
        let exchange = Exchange { key, model: model.name.clone(), request, reply: reply.clone() };
        self.exchanges.lock().push(exchange);
        reply.ok_or_else(|| Failure::other(format!("no reply is stored for the call {key}")))
    }

    async fn stored(&self, request: Request) -> Option<Reply> {
        let key = request.key(self.unit.model_for(&request.role)?.identity());
        self.stored.get(&key)?;
        self.call(request).await.ok()
    }
}

#[cfg(test)]
mod tests {
    use evalsweep_core::{Message, Model, Role};
    use futures::executor::block_on;

    use super::*;

    #[test]
    fn stored_calls_are_answered_and_all_are_recorded() {
        let (model, mode, helpers) = (Model::default(), "raw".parse().unwrap(), Default::default());
        let unit = Unit {
            model: &model,
            mode: &mode,
            helpers: &helpers,
            seed: 0,
            copy: 0,
            first_attempt: 0,
        };
        let ask = |text: &str| Request::chat(Role::Tested, vec![Message::user(text)]);
        let reply = Reply { text: "B".into(), ..Reply::default() };
        let stored = HashMap::from([(ask("paid").key(model.identity()), reply.clone())]);
        let replay = Replay::new(unit, &stored);
        assert_eq!(block_on(replay.call(ask("paid"))), Ok(reply));
        assert!(block_on(replay.call(ask("new"))).is_err());
        let answered: Vec<bool> =
            replay.into_exchanges().iter().map(|e| e.reply.is_some()).collect();
        assert_eq!(answered, [true, false]);
    }
}
