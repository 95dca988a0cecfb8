//! Fetches chunks for all of a worker's units. What they lack at one time goes into one request, and
//! what they share is asked for once.

use std::collections::{BTreeMap, HashMap, HashSet};

use backon::Retryable;
use bytes::Bytes;
use evalsweep_core::Digest;
use evalsweep_proto::{RunsStub, backoff, describe, is_transient, v1::ChunkNames};
use tokio::sync::{mpsc, oneshot};
use tonic::Status;

use crate::items::{Chunk, Decode, ItemError, SharedCache};

/// More than fill a page, and few enough to send again for each.
const NAMES_PER_REQUEST: usize = 2048;

pub struct Want {
    pub namespace: String,
    pub digests: Vec<Digest>,
    pub decode: Decode,
    pub answer: oneshot::Sender<Result<Vec<Chunk>, ItemError>>,
}

type Found = HashMap<Digest, Result<Chunk, ItemError>>;

/// Ends when nothing can send it a want any more.
pub async fn serve(
    coordinator: RunsStub,
    cache: SharedCache,
    mut wants: mpsc::UnboundedReceiver<Want>,
) {
    while let Some(first) = wants.recv().await {
        // Units are leased in bursts, and the others are about to ask.
        tokio::task::yield_now().await;
        let mut namespaces: BTreeMap<String, Vec<Want>> = BTreeMap::new();
        for want in [first].into_iter().chain(std::iter::from_fn(|| wants.try_recv().ok())) {
            namespaces.entry(want.namespace.clone()).or_default().push(want);
        }
        for (namespace, wants) in namespaces {
            let mut found = Found::new();
            let failure = fetch(&coordinator, &cache, &namespace, &wants, &mut found).await.err();
            let failure = failure.map_or(ItemError::Mismatch, |it| ItemError::Fetch(describe(&it)));
            for Want { digests, answer, .. } in wants {
                let chunk =
                    |digest| found.get(digest).cloned().unwrap_or_else(|| Err(failure.clone()));
                // Fails only if the unit has been recalled.
                let _ = answer.send(digests.iter().map(chunk).collect());
            }
        }
    }
}

async fn fetch(
    coordinator: &RunsStub,
    cache: &SharedCache,
    namespace: &str,
    wants: &[Want],
    found: &mut Found,
) -> Result<(), Status> {
    let (mut missing, mut seen) = (Vec::new(), HashSet::new());
    for want in wants {
        let mut cache = cache.lock();
        for digest in want.digests.iter().filter(|digest| seen.insert(**digest)) {
            match cache.get(digest) {
                Some((chunk, _)) => drop(found.insert(*digest, Ok(chunk.clone()))),
                None => missing.push((*digest, want.decode)),
            }
        }
    }
    let mut missing = missing.as_slice();
    while !missing.is_empty() {
        let names = missing.iter().take(NAMES_PER_REQUEST);
        let digests = names.map(|(digest, _)| Bytes::copy_from_slice(&digest.0)).collect();
        let names = ChunkNames { run: namespace.to_owned(), digests };
        let request = || async { coordinator.clone().get_chunks(names.clone()).await };
        let page = request.retry(backoff()).when(is_transient).await?.into_inner().chunks;
        for ((digest, decode), bytes) in missing.iter().zip(&page) {
            let chunk = match Digest::of(bytes) == *digest {
                true => decode(bytes).map_err(|error| ItemError::Decode(error.to_string())),
                false => Err(ItemError::Mismatch),
            };
            if let Ok(chunk) = &chunk {
                // A chunk that is larger than the whole cache is used without being kept.
                let _ = cache.lock().put_with_weight(*digest, chunk.clone());
            }
            found.insert(*digest, chunk.map(|(chunk, _)| chunk));
        }
        missing = missing.get(page.len().max(1)..).unwrap_or_default();
    }
    Ok(())
}
