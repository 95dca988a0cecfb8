//! What must go with a run's replies to another store: its ledger, and its models' identities.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{
    CommandError,
    identities::{self, Pins},
    run::{LEDGER, Run},
};
use crate::{ledger::Ledger, store::Write};

#[derive(Deserialize)]
struct Books {
    ledger: Option<Ledger>,
    weights: Option<Pins>,
}

/// The books in a stored run's documents.
pub fn stored_books(documents: &BTreeMap<String, Bytes>) -> Bytes {
    let document = |name| serde_json::from_slice::<&RawValue>(documents.get(name)?).ok();
    json!({"ledger": document(LEDGER), "weights": document(identities::DOCUMENT)})
        .to_string()
        .into()
}

impl Run {
    pub fn books(&self) -> Bytes {
        json!({"ledger": self.ledger, "weights": self.pins}).to_string().into()
    }

    /// Another run's ledger is its own affair.
    pub fn import_books(
        &mut self,
        json: &[u8],
        is_own: bool,
        writes: &mut Vec<Write>,
    ) -> Result<(), CommandError> {
        let Books { ledger, weights } =
            serde_json::from_slice(json).map_err(CommandError::Books)?;
        self.import_pins(weights.unwrap_or_default(), is_own, writes)?;
        if let Some(ledger) = ledger.filter(|_| is_own) {
            self.ledger.carry_over(ledger);
        }
        Ok(())
    }
}
