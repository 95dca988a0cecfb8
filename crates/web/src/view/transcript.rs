//! One unit's exact prompts, from wherever its item and replies are nearest.

use std::path::Path;

use evalsweep_client::{Remote, Transcript, Transcripts, stored_calls};
use evalsweep_core::RunSpec;
use evalsweep_results::Row;
use serde_json::Value;
use tokio::runtime::Handle;

use super::Result;

/// Blocks.
pub fn of_run(remote: &Remote, spec: &RunSpec, row: Row) -> Result<Value> {
    Handle::current().block_on(async {
        let stored = remote.replies(&Vec::from_iter(row.call_keys())).await?;
        Ok(Transcript::from_chunks(row, spec, remote, stored).await.to_json())
    })
}

/// Blocks.
pub fn of_folder(dir: &Path, row: Row) -> Result<Value> {
    let stored = stored_calls(dir, &row)?;
    Ok(Transcripts::open(dir, None)?.of(row, stored).to_json())
}
