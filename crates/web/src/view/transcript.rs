//! One unit's exact prompts, from wherever its item and replies are nearest.

use std::path::Path;

use bytes::Bytes;
use evalsweep_client::{Chunks, ClientError, Exchange, Folder, Remote, Transcript, stored_calls};
use evalsweep_coordinator::ChunkStore;
use evalsweep_core::{Digest, Reply, Role, RunSpec};
use evalsweep_results::Row;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::Result;

/// The text that a local run left in its folder.
struct LocalChunks {
    store: ChunkStore,
    run: String,
}

#[async_trait::async_trait]
impl Chunks for LocalChunks {
    async fn page(&self, digests: &[Digest]) -> Result<Vec<Bytes>, ClientError> {
        self.store
            .page(&self.run, digests)
            .map_err(|error| ClientError::BadInput(error.to_string()))
    }
}

/// Blocks.
pub fn of_run(remote: &Remote, spec: &RunSpec, row: Row) -> Result<Value> {
    Handle::current().block_on(async {
        let stored = remote.replies(&Vec::from_iter(row.call_keys())).await?;
        Ok(to_json(&Transcript::from_chunks(row, spec, remote, stored).await))
    })
}

/// Blocks.
pub fn of_folder(dir: &Path, spec: &RunSpec, row: Row) -> Result<Value> {
    let (stored, data) = (stored_calls(dir, &row)?, Folder::data_in(dir));
    let store = data.is_dir().then(|| ChunkStore::new(data).ok()).flatten();
    let chunks =
        store.zip(Folder::run_name_in(dir)?).map(|(store, run)| LocalChunks { store, run });
    let quick = chunks.map(|chunks| {
        Handle::current().block_on(Transcript::from_chunks(
            row.clone(),
            spec,
            &chunks,
            stored.clone(),
        ))
    });
    Ok(to_json(
        &quick
            .filter(|it| it.problem.is_none())
            .unwrap_or_else(|| Transcript::from_dataset(row, spec, dir, stored)),
    ))
}

fn to_json(Transcript { model, exchanges, unexplained, problem, .. }: &Transcript) -> Value {
    let call = |Exchange { model: name, request, reply, .. }: &Exchange| {
        let system = model
            .settings
            .system
            .iter()
            .filter(|_| request.role == Role::Tested)
            .map(|text| json!(["system", text]));
        let messages = request.sections().into_iter().map(|section| json!(section));
        json!({"title": format!("{} {name}", request.role), "messages": Value::from_iter(system.chain(messages)), "reply": reply.as_ref().map(Reply::sections)})
    };
    let others = unexplained.iter().map(
        |call| json!({"title": "prompt unknown", "messages": [], "reply": call.reply.sections()}),
    );
    json!({"calls": Value::from_iter(exchanges.iter().map(call).chain(others)), "problem": problem})
}
