//! What several seeds of one item add up to: pass@k, and the majority's vote.

use std::collections::BTreeMap;

use super::tally::{CellTally, RowStrata, ScoredRow};
use crate::{Estimate, PassAtK};

/// For each power of two below the number of seeds, and for that number.
pub(super) fn pass_at_k(tally: &CellTally, strata: &RowStrata) -> Vec<PassAtK> {
    let most = tally.items().map(<[ScoredRow]>::len).max().unwrap_or(0);
    let powers = (1..usize::BITS).map(|power| 1 << power).take_while(|k| *k < most);
    let estimate = |k: usize| {
        let items = tally.items().filter(|seeds| seeds.len() >= k);
        let estimate = strata
            .estimate(items.map(|seeds| (seeds[0].cluster, seeds[0].row, passes(seeds, k))))?;
        Some(PassAtK { k: k as u64, estimate })
    };
    powers.chain((most > 1).then_some(most)).filter_map(estimate).collect()
}

/// The chance that `k` of the seeds, drawn without replacement, hold one with the full score.
fn passes(seeds: &[ScoredRow], k: usize) -> f64 {
    let wrong = seeds.iter().filter(|unit| unit.score < 1.0).count();
    let is_wrong = |drawn| wrong.saturating_sub(drawn) as f64 / (seeds.len() - drawn) as f64;
    1.0 - (0..k).map(is_wrong).product::<f64>()
}

/// `None` with one seed, or where rows do not tell which of their answers are the same.
pub(super) fn majority_vote(tally: &CellTally, strata: &RowStrata) -> Option<Estimate> {
    let is_shuffled = |seeds: &[ScoredRow]| {
        let orders = seeds.iter().filter_map(|unit| unit.order);
        orders.clone().min() != orders.max()
    };
    if tally.items().all(|seeds| seeds.len() < 2) || tally.items().any(is_shuffled) {
        return None;
    }
    strata.estimate(tally.items().map(|seeds| (seeds[0].cluster, seeds[0].row, winner(seeds))))
}

/// The score of the commonest answer; of several, their mean.
fn winner(seeds: &[ScoredRow]) -> f64 {
    let mut votes = BTreeMap::<_, (u32, f64)>::new();
    for (vote, score) in seeds.iter().filter_map(|unit| Some((unit.vote?, unit.score))) {
        let (count, sum) = votes.entry(vote).or_default();
        (*count, *sum) = (*count + 1, *sum + score);
    }
    let most = votes.values().map(|(count, _)| *count).max().unwrap_or(1);
    votes.retain(|_, (count, _)| *count == most);
    let sum = votes.values().fold(0.0, |all, (_, sum)| all + sum);
    sum / f64::from(most) / votes.len().max(1) as f64
}
