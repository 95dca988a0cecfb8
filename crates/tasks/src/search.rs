//! Ranks a history's passages against a query: by BM25, or by the grid's embedder.
//!
//! A passage is a message or a document. Only the item's own history is ever looked at.

use std::collections::HashMap;

use evalsweep_core::{Block, Calls, Failure, Grid, History, Request, Role};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{asker::Asker, history, words::words};

/// BM25's usual constants.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
/// Fits an embedder with a window of 512 tokens. A longer passage scores as its best piece.
const PIECE_BYTES: usize = 1500;
const PIECES_PER_CALL: usize = 96;
const CALLS_AT_ONCE: usize = 8;

#[derive(Debug, Clone, Copy)]
pub struct Hit {
    pub block: usize,
    pub entry: usize,
    pub score: f64,
}

/// The helper that decides searches under this grid.
pub fn helper(grid: &Grid) -> Option<Role> {
    grid.helpers.contains_key(&Role::Embedder).then_some(Role::Embedder)
}

/// Every passage, best first. Of equals, the later comes first.
pub async fn rank(history: &History, query: &str, asker: &Asker<'_>) -> Result<Vec<Hit>, Failure> {
    let scores = match asker.unit.model_for(&Role::Embedder) {
        Some(_) => similarities(history, query, asker.calls).await?,
        None => bm25(history.iter().flat_map(|block| passages(block)), query),
    };
    let places = history.iter().enumerate();
    let places =
        places.flat_map(|(at, block)| (0..block.entries.len()).map(move |entry| (at, entry)));
    let mut hits: Vec<Hit> =
        places.zip(scores).map(|((block, entry), score)| Hit { block, entry, score }).collect();
    hits.sort_by(|a, b| a.score.total_cmp(&b.score));
    hits.reverse();
    Ok(hits)
}

fn passages(block: &Block) -> impl Iterator<Item = &str> {
    (0..block.entries.len()).map(|entry| history::entry_text(block, entry))
}

fn bm25<'a>(passages: impl Iterator<Item = &'a str>, query: &str) -> Vec<f64> {
    let mut terms = HashMap::new();
    for word in words(query) {
        let next = terms.len();
        terms.entry(word).or_insert(next);
    }
    // For each passage, its length and the terms found in it, sorted so that equal ones adjoin.
    let mut counted: Vec<(f64, Vec<usize>)> = Vec::new();
    let mut holders = vec![0.0; terms.len()];
    for passage in passages {
        let mut length = 0.0;
        let found = words(passage).inspect(|_| length += 1.0);
        let mut found: Vec<usize> = found.filter_map(|word| terms.get(&*word).copied()).collect();
        found.sort_unstable();
        found.chunk_by(usize::eq).for_each(|same| holders[same[0]] += 1.0);
        counted.push((length, found));
    }
    let total = counted.len() as f64;
    let mean_length = counted.iter().map(|(length, _)| length).sum::<f64>() / total;
    let score = |(length, found): &(f64, Vec<usize>)| {
        let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length / mean_length);
        found.chunk_by(usize::eq).fold(0.0, |sum, same| {
            let (count, holders) = (same.len() as f64, holders[same[0]]);
            let rarity = (1.0 + (total - holders + 0.5) / (holders + 0.5)).ln();
            sum + rarity * count * (SATURATION + 1.0) / (count + damping)
        })
    };
    counted.iter().map(score).collect()
}

async fn similarities(
    history: &History,
    query: &str,
    calls: &dyn Calls,
) -> Result<Vec<f64>, Failure> {
    let pieces: Vec<&str> = history::split(query, PIECE_BYTES).collect();
    let query = embed(&pieces, calls).await?;
    let blocks: Vec<_> = history.iter().map(|block| compare(block, &query, calls)).collect();
    stream::iter(blocks).buffered(CALLS_AT_ONCE).try_concat().await
}

/// A block's calls depend on nothing but the block, so every item that has it shares them.
async fn compare(
    block: &Block,
    query: &[Vec<f32>],
    calls: &dyn Calls,
) -> Result<Vec<f64>, Failure> {
    let (mut owners, mut pieces) = (Vec::new(), Vec::new());
    for (entry, passage) in passages(block).enumerate() {
        pieces.extend(history::split(passage, PIECE_BYTES));
        owners.resize(pieces.len(), entry);
    }
    let mut scores = vec![f64::MIN; block.entries.len()];
    for (owner, vector) in owners.into_iter().zip(embed(&pieces, calls).await?) {
        scores[owner] = scores[owner].max(query.iter().map(|part| cosine(part, &vector)).sum());
    }
    Ok(scores)
}

async fn embed(texts: &[&str], calls: &dyn Calls) -> Result<Vec<Vec<f32>>, Failure> {
    let failed = |why: String| Failure::other(format!("{}: {why}", Role::Embedder));
    let mut vectors = Vec::new();
    for texts in texts.chunks(PIECES_PER_CALL) {
        let request = Request::embedding(texts.iter().map(|text| text.to_string()).collect());
        let reply = calls.call(request).await.map_err(|error| failed(error.to_string()))?;
        let read = reply.into_vectors().filter(|read| read.len() == texts.len());
        let read =
            read.ok_or_else(|| failed("its reply is not one vector for each text".into()))?;
        vectors.extend(read.into_iter().map(|vector| vector.0));
    }
    Ok(vectors)
}

fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(x, y)| f64::from(x * y)).sum::<f64>();
    Some(dot(a, b) / (dot(a, a) * dot(b, b)).sqrt())
        .filter(|value| value.is_finite())
        .unwrap_or(0.0)
}
