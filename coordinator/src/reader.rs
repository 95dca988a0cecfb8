//! Reads a run straight from its store. It takes nothing over, so it is safe beside a coordinator.

use std::sync::Arc;

use bytes::Bytes;
use evalsweep_core::Digest;

use crate::{
    RunId,
    engine::{has_open_batches, stored_books, stored_record},
    store::{self, Store, StoreError, StoreLocation, StoredRun, Table},
};

pub struct RunReader {
    store: Arc<dyn Store>,
    id: RunId,
    run: StoredRun,
}

impl RunReader {
    /// Nothing if the store has no run of this name.
    pub async fn open(location: &StoreLocation, name: &str) -> Result<Option<Self>, StoreError> {
        if matches!(location, StoreLocation::Sqlite(path) if !path.exists()) {
            return Ok(None);
        }
        let store = store::open(location).await?;
        let is_named =
            |(_, run): &(RunId, StoredRun)| stored_record(run).is_ok_and(|it| it.name == name);
        Ok(store.load().await?.into_iter().find(is_named).map(|(id, run)| Self { store, id, run }))
    }

    /// The keys of its final results.
    pub fn finished_units(&self) -> impl Iterator<Item = Digest> {
        store::finished(&self.run.results)
    }

    pub fn has_open_batches(&self) -> bool {
        has_open_batches(&self.run.documents)
    }

    /// See [`evalsweep_proto::v1::CallsPage::books_json`].
    pub fn books(&self) -> Bytes {
        stored_books(&self.run.documents)
    }

    pub fn call_keys(&self) -> Vec<Digest> {
        self.run.calls.iter().copied().collect()
    }

    pub async fn replies(&self, keys: &[Digest]) -> Result<Vec<(Digest, Bytes)>, StoreError> {
        let replies = self.store.read(self.id, Table::Calls, keys.to_vec()).await?;
        Ok(keys.iter().zip(replies).filter_map(|(key, reply)| Some((*key, reply?))).collect())
    }
}
