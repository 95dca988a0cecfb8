//! The statistics of one cell.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    seeds,
    tally::{CellTally, RowStrata, ScoredRow, Vocabulary},
};
use crate::{
    CellSummary, Contrast, ContrastScores, Estimate, FailureCause, LengthScore, Rate, RateTest,
    SeedScore, TaskDisplay,
    stats::{self, ClusterId, Mean, Sided},
};

/// All but the cell's breakdowns and rank. The tally must be sorted by cluster.
pub(super) fn summarize(
    tally: &CellTally,
    vocabulary: &Vocabulary,
    view: &TaskDisplay,
) -> CellSummary {
    let totals = tally.totals.clone();
    let counted = totals.scored + totals.too_long + totals.errors;
    let (rows, ruling) = (counted + totals.half_done, tally.ruling);
    let score: Mean = tally.units.iter().map(|unit| (unit.cluster, unit.row, unit.score)).collect();
    let strata = &vocabulary.strata;
    let estimate =
        strata.estimate(tally.units.iter().map(|unit| (unit.cluster, unit.row, unit.score)));
    let by_item =
        strata.estimate(tally.units.iter().map(|unit| (item(unit), unit.row, unit.score)));
    let seed_scores = seed_scores(tally, strata);
    let between_seeds: Mean = seed_scores.iter().map(|seed| (seed.seed, seed.score)).collect();
    let unsampled = 1.0 - counted as f64 / totals.planned.max(rows) as f64;
    // A failed unit may yet get any score.
    let interval = |failed_as| tally.mended(failed_as).full_interval(unsampled, ruling.looks);
    let full = ruling.full_ci.or_else(|| match tally.failed.is_empty() {
        is_whole if strata.are_used() => {
            estimate.filter(|_| is_whole && unsampled <= 0.0).map(|it| (it.mean, it.mean))
        }
        true => score.full_interval(unsampled, ruling.looks),
        false => Some((interval(0.0)?.0, interval(1.0)?.1)).filter(|_| score.n() > 0),
    });
    let readable = tally.units.iter().filter(|unit| totals.too_long > 0 && !unit.is_too_long);
    let readable = strata.estimate(readable.map(|unit| (unit.cluster, unit.row, unit.score)));
    // By nearest rank, so each is a wait that occurred.
    let percentile = |percent: usize| {
        tally.waits_ms.get((tally.waits_ms.len() * percent).div_ceil(100).checked_sub(1)?).copied()
    };
    CellSummary {
        planned: totals.planned.max(rows),
        not_run: totals.planned.saturating_sub(rows.saturating_add(ruling.skipped)),
        skipped: ruling.skipped,
        stopped: ruling.stopped,
        best: ruling.best,
        full_ci_low: full.map(|(low, _)| low),
        full_ci_high: full.map(|(_, high)| high),
        score: estimate.map(|it| it.mean),
        readable,
        stderr: estimate.and_then(|it| it.stderr),
        median_latency_ms: percentile(50),
        p95_latency_ms: percentile(95),
        ci_low: estimate.map(|estimate| estimate.ci_low),
        ci_high: estimate.map(|estimate| estimate.ci_high),
        item_ci_low: by_item.map(|estimate| estimate.ci_low),
        item_ci_high: by_item.map(|estimate| estimate.ci_high),
        clusters: score.clusters(),
        seed_scores,
        seed_stderr: between_seeds.stderr(),
        pass_at_k: seeds::pass_at_k(tally, strata),
        majority_vote: seeds::majority_vote(tally, strata),
        cost_usd: totals.cost_usd.filter(|&cost| cost > 0.0 || totals.scored > 0),
        full_cost_usd: totals.full_cost_usd.filter(|&cost| cost > 0.0 || totals.scored > 0),
        mean_latency_ms: (totals.scored > 0).then(|| tally.latency_ms / totals.scored as f64),
        metrics: metric_means(tally, vocabulary),
        contrast: view.contrast.as_ref().map(|sides| contrast(tally, vocabulary, sides)),
        rates: view.rates.iter().filter_map(|rate| rate_test(tally, vocabulary, rate)).collect(),
        by_length: by_length(tally),
        failures: failures(tally),
        ..totals
    }
}

/// The cluster of a unit when only an item's seeds count as dependent.
fn item(unit: &ScoredRow) -> ClusterId {
    unit.row.into()
}

fn seed_scores(tally: &CellTally, strata: &RowStrata) -> Vec<SeedScore> {
    let mut seeds = BTreeMap::<u64, (u64, f64)>::new();
    for unit in &tally.units {
        let (n, sum) = seeds.entry(unit.seed).or_default();
        *n += 1;
        *sum += unit.score;
    }
    let over_strata = |seed| {
        let units = tally
            .units
            .iter()
            .filter(|unit| unit.seed == seed)
            .map(|unit| (unit.cluster, unit.row, unit.score));
        strata.are_used().then(|| strata.estimate(units)).flatten().map(|it| it.mean)
    };
    seeds
        .into_iter()
        .map(|(seed, (n, sum))| SeedScore {
            seed,
            n,
            score: over_strata(seed).unwrap_or(sum / n as f64),
        })
        .collect()
}

fn metric_means(tally: &CellTally, vocabulary: &Vocabulary) -> BTreeMap<String, Estimate> {
    let mut means = vec![Mean::default(); vocabulary.metrics.len()];
    for unit in &tally.units {
        for (metric, value) in tally.metrics(unit) {
            means[metric as usize].add_unit(unit.cluster, unit.row, value);
        }
    }
    let named = |(id, mean): (u32, Mean)| {
        let value = |unit: &ScoredRow| {
            Some((unit.cluster, unit.row, tally.metrics(unit).find(|it| it.0 == id)?.1))
        };
        let strata = &vocabulary.strata;
        let estimate = if strata.are_used() {
            strata.estimate(tally.units.iter().filter_map(value))
        } else {
            mean.estimate()
        };
        Some((vocabulary.metrics.name(id).to_owned(), estimate?))
    };
    (0..).zip(means).filter_map(named).collect()
}

fn contrast(tally: &CellTally, vocabulary: &Vocabulary, contrast: &Contrast) -> ContrastScores {
    let first = vocabulary.find_label(&contrast.tag, &contrast.first);
    let second = vocabulary.find_label(&contrast.tag, &contrast.second);
    let observations = |cluster: fn(&ScoredRow) -> ClusterId| -> Vec<_> {
        let sided = tally.units.iter().filter_map(|unit| {
            let mut labels = tally.labels(unit).iter().copied().map(Some);
            let label = labels.find(|&label| label == first || label == second)?;
            Some(Sided {
                cluster: cluster(unit),
                item: unit.row,
                is_first: label == first,
                value: unit.score,
            })
        });
        sided.collect()
    };
    let clustered = observations(|unit| unit.cluster);
    let side = |is_first| Sided::mean(&clustered, is_first).estimate();
    ContrastScores {
        first: side(true),
        second: side(false),
        gap: stats::gap(&clustered),
        gap_by_item: stats::gap(&observations(item)),
    }
}

fn rate_test(tally: &CellTally, vocabulary: &Vocabulary, rate: &Rate) -> Option<RateTest> {
    let metric = vocabulary.metrics.find(&rate.metric)?;
    let mut mean = Mean::default();
    for unit in &tally.units {
        if let Some((_, value)) = tally.metrics(unit).find(|&(id, _)| id == metric) {
            mean.add_unit(unit.cluster, unit.row, value);
        }
    }
    let estimate = mean.estimate()?;
    Some(RateTest {
        metric: rate.metric.clone(),
        estimate,
        hits: mean.sum().round() as u64,
        p_value: rate.null.and_then(|null| mean.p_above(null)),
    })
}

/// Bins double in width, so that they line up across cells and runs.
fn by_length(tally: &CellTally) -> Vec<LengthScore> {
    let mut bins = vec![(Mean::default(), 0.0); u32::BITS as usize];
    for unit in &tally.units {
        if let Some(power) = unit.input_tokens.checked_ilog2() {
            let (score, tokens) = &mut bins[power as usize];
            score.add_unit(unit.cluster, unit.row, unit.score);
            *tokens += f64::from(unit.input_tokens);
        }
    }
    let bin = |(power, (score, tokens)): (u32, (Mean, f64))| {
        let score = score.estimate()?;
        let mean_tokens = tokens / score.n as f64;
        Some(LengthScore { min_tokens: 1 << power, max_tokens: 2 << power, mean_tokens, score })
    };
    (0..).zip(bins).filter_map(bin).collect()
}

fn failures(tally: &CellTally) -> Vec<FailureCause> {
    let mut failures: Vec<_> = tally.failures.values().cloned().collect();
    failures.sort_by_key(|failure| Reverse(failure.count));
    failures
}
