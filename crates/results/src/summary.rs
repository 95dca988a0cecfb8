//! The statistics of a run, as stored in `summary.json`. Scores and rates run from 0 to 1, and
//! every interval is a 95% interval.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    CellName, Estimate, Labels, PlannedCell, RunInfo, Status, Stop, stats::PairedDifference,
    tables::printable,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    #[serde(flatten)]
    pub info: RunInfo,
    /// In the order of the plan; a planned cell without rows is listed too.
    pub cells: Vec<CellSummary>,
    /// With two or more datasets, the leaderboard across them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overall: Vec<OverallScore>,
    /// By dataset, the first lines of `items.csv`. They are not stored.
    #[serde(skip)]
    pub hardest: BTreeMap<String, Vec<crate::ItemDifficulty>>,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// What several of the warnings have in common.
    #[serde(default)]
    pub warning_groups: Vec<WarningGroup>,
    /// Paired differences, as many as were quick to make. They are not stored.
    #[serde(skip)]
    pub pairs: Vec<CellPair>,
    /// The user chose the order of the cells, so nothing is to be sorted by score.
    #[serde(skip)]
    pub is_ordered: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WarningGroup {
    /// The cause, its total and its remedy.
    pub text: String,
    /// Places in [`Summary::warnings`].
    pub warnings: Vec<usize>,
}

/// One model under one context mode, at one value of each swept setting, on all datasets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OverallScore {
    pub model: String,
    pub context_mode: String,
    pub sweep: Labels,
    /// For each dataset, a place in [`Summary::cells`].
    pub cells: Vec<Option<usize>>,
    /// The mean of its scores. `None` unless it has one on every dataset.
    pub estimate: Option<Estimate>,
    /// These three are as in a [`CellSummary`].
    pub place: Option<u32>,
    pub rank: Option<u32>,
    pub group: Option<u32>,
    /// The first row minus this one, paired by item, and its p-value among all such tests.
    pub behind_best: Option<Estimate>,
    pub p_holm: Option<f64>,
    pub left_out: u64,
    pub cost_usd: Option<f64>,
    pub full_cost_usd: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CellPair {
    /// Places in [`Summary::cells`].
    pub cells: [usize; 2],
    pub paired: PairedDifference,
}

impl Summary {
    /// The first of these names, whatever its swept values.
    pub fn cell(&self, dataset: &str, model: &str, context_mode: &str) -> Option<&CellSummary> {
        self.cells.iter().find(|it| {
            [&*it.dataset, &it.model, &it.context_mode] == [dataset, model, context_mode]
        })
    }

    /// Each kind of warning once, with the warnings that it stands for.
    pub fn grouped_warnings(&self) -> Vec<(&str, Vec<&str>)> {
        let grouped =
            BTreeSet::from_iter(self.warning_groups.iter().flat_map(|group| &group.warnings));
        let single = self.warnings.iter().enumerate().filter(|(place, _)| !grouped.contains(place));
        let groups = self.warning_groups.iter().map(|WarningGroup { text, warnings }| {
            (
                text.as_str(),
                warnings
                    .iter()
                    .filter_map(|place| Some(self.warnings.get(*place)?.as_str()))
                    .collect(),
            )
        });
        single.map(|(_, text)| (text.as_str(), Vec::new())).chain(groups).collect()
    }

    /// Adds a warning for each of the named cells, as one group.
    pub fn warn_of_cells(&mut self, names: Vec<String>, problem: &str) {
        let warnings = Vec::from_iter(self.warnings.len()..self.warnings.len() + names.len());
        self.warnings.extend(names.iter().map(|name| printable(&format!("{name}: {problem}"))));
        if names.len() > 1 {
            self.warning_groups.push(WarningGroup {
                text: format!("in {} cells, {problem}", names.len()),
                warnings,
            });
        }
    }

    /// A warning, if writing the `next` plan's results in place of these would drop finished rows.
    pub fn rows_outside(&self, next: &RunInfo) -> Option<String> {
        let (mut rows, mut cells) = (0, Vec::new());
        for cell in &self.cells {
            let before = self.info.planned.iter().find(|it| it.name() == cell.name());
            let parts =
                |it: &PlannedCell| ["model", "task"].map(|what| it.decided_by.get(what).cloned());
            // Under another name or with a label added, it is the same cell.
            let is_it = |it: &&PlannedCell| {
                let is_renamed = it.context_mode == cell.context_mode
                    && it.dataset == cell.dataset
                    && before.map(parts) == Some(parts(it));
                it.name() == cell.name() || is_renamed
            };
            let room = next.planned.iter().filter(is_it).map(|it| it.planned).max().unwrap_or(0);
            if let Some(dropped @ 1..) = (cell.scored + cell.too_long).checked_sub(room) {
                rows += dropped;
                cells.push(cell.name().to_string());
            }
        }
        let shown = cells
            .iter()
            .take(3)
            .cloned()
            .chain((cells.len() > 3).then(|| format!("{} more", cells.len() - 3)));
        let way_back = match self.info.name == next.name {
            true => {
                "Their replies are kept, so a grid that includes them gets them back without a call or a key"
            }
            false => {
                "Those that came from another run are still in that run's folder or checkpoint"
            }
        };
        let cells = Vec::from_iter(shown).join("; ");
        let (is_any, rows) = (rows > 0, evalsweep_core::text::counted(rows, "row"));
        is_any.then(|| {
            printable(&format!(
                "This grid leaves out {rows} that the folder's results had ({cells}). {way_back}"
            ))
        })
    }

    /// What a reader must know of a dataset's scores and their order, as sentences.
    pub fn caveats(&self, dataset: &str) -> Vec<String> {
        let cells = || self.cells.iter().filter(|cell| cell.dataset == dataset);
        let placed = || cells().filter(|cell| cell.place.is_some());
        let sizes = BTreeSet::from_iter(placed().map(|it| it.scored + it.too_long + it.errors));
        let unranked = placed().filter(|cell| cell.rank.is_none()).count();
        let mean_over = self.info.mean_over(dataset);
        let caveats = [
            (
                mean_over.is_some(),
                format!(
                    "The score is a mean over `{}`, whose values count alike.",
                    mean_over.unwrap_or_default()
                ),
            ),
            (
                cells().any(|cell| cell.too_long > 0),
                "A prompt that was too long for a model counts as 0.".to_owned(),
            ),
            (
                sizes.len() > 1 && !self.is_ordered,
                "Cells that ran different items are ordered by those that they share.".to_owned(),
            ),
            (
                unranked > 0,
                format!(
                    "{unranked} of {} cells have no rank, since units that failed or did not run could change their place.",
                    placed().count()
                ),
            ),
        ];
        caveats.into_iter().filter_map(|(holds, caveat)| holds.then_some(caveat)).collect()
    }

    /// The cells of a dataset, best first; those without a score come last.
    pub fn leaderboard(&self, dataset: &str) -> Vec<&CellSummary> {
        let mut cells: Vec<_> = self.cells.iter().filter(|cell| cell.dataset == dataset).collect();
        if !self.is_ordered {
            cells.sort_by_key(|cell| cell.place.unwrap_or(u32::MAX));
        }
        cells
    }
}

/// One model under one context mode on one dataset, at one value of each swept setting.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CellSummary {
    pub dataset: String,
    pub model: String,
    pub context_mode: String,
    pub sweep: Labels,
    pub planned: u64,
    /// Units with a score of their own: `ok` and `no_answer`.
    pub scored: u64,
    pub no_answer: u64,
    /// Each counts as 0 in the score.
    pub too_long: u64,
    pub errors: u64,
    /// Planned units without a row, besides those that were `skipped`.
    pub not_run: u64,
    /// Units that a rule found no need of. They are not left out.
    pub skipped: u64,
    /// Rows of a history whose longer cuts have not run, which would bias the score.
    pub half_done: u64,
    pub stopped: Option<Stop>,
    /// Whether a race chose it. `None` without a race, or before that has decided.
    pub best: Option<bool>,
    /// The interval for the score that the full run would give.
    pub full_ci_low: Option<f64>,
    pub full_ci_high: Option<f64>,
    pub score: Option<f64>,
    /// The score on the prompts that the model could read. `None` if it read all, or none.
    pub readable: Option<Estimate>,
    /// This and the interval treat an item's seeds, and a cluster's items, as dependent.
    pub stderr: Option<f64>,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
    /// The interval that ignores clusters, to match figures published that way.
    pub item_ci_low: Option<f64>,
    pub item_ci_high: Option<f64>,
    /// Independent clusters among the scored units.
    pub clusters: u64,
    pub seed_scores: Vec<SeedScore>,
    /// The standard deviation of the seeds' scores over the root of their number.
    pub seed_stderr: Option<f64>,
    /// Empty with one seed. The last has the largest k.
    pub pass_at_k: Vec<PassAtK>,
    /// The score of each item's commonest answer among its seeds.
    pub majority_vote: Option<Estimate>,
    /// Where it stands when the dataset's cells are listed, from 1. Every table and figure follows it.
    pub place: Option<u32>,
    /// From 1; cells that tie share one. `None` for a cell that cannot be compared fairly.
    pub rank: Option<u32>,
    /// Cells of a dataset with the same group, from 1, cannot be told apart from the group's best.
    pub group: Option<u32>,
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub reasoning_tokens: u64,
    /// The rows that each snapshot, host or set of weights answered, for the first few.
    pub served_models: BTreeMap<String, u64>,
    /// `None` if any price is unknown.
    pub cost_usd: Option<f64>,
    /// What the cell would have cost alone: with its helpers, and the calls that it shares.
    pub full_cost_usd: Option<f64>,
    /// What its summarizer, embedder or memory system took.
    pub context_cost_usd: Option<f64>,
    pub context_seconds: Option<f64>,
    pub context_tokens: Option<u64>,
    /// The part of those that went into building memories. The rest is recall.
    pub build_cost_usd: Option<f64>,
    pub build_seconds: Option<f64>,
    pub mean_latency_ms: Option<f64>,
    /// Of the live answers, with a memory system's recall and without its building.
    pub median_latency_ms: Option<u32>,
    pub p95_latency_ms: Option<u32>,
    /// The mean of each metric, over the scored rows that have it.
    pub metrics: BTreeMap<String, Estimate>,
    /// Present if the dataset's view has a contrast.
    pub contrast: Option<ContrastScores>,
    /// Those of the view's rates that are defined on some row.
    pub rates: Vec<RateTest>,
    /// Shortest first. Empty where no input tokens were counted.
    pub by_length: Vec<LengthScore>,
    /// The score by every tag of up to 100 values. `breakdown.csv` has the rest, and the metrics.
    pub breakdowns: Vec<Breakdown>,
    /// Units that did not end `ok`, the commonest cause first.
    pub failures: Vec<FailureCause>,
}

impl CellSummary {
    pub fn name(&self) -> CellName<'_> {
        let Self { dataset, model, context_mode, sweep, .. } = self;
        CellName { dataset, model, context_mode, sweep }
    }

    /// In how many of model, mode and swept settings the two differ. A model's labels count too.
    pub fn differences(&self, other: &Self) -> usize {
        let swept = crate::axes([&self.sweep, &other.sweep])
            .into_iter()
            .filter(|axis| self.sweep.get(*axis) != other.sweep.get(*axis));
        usize::from(self.model != other.model)
            + usize::from(self.context_mode != other.context_mode)
            + swept.count()
    }

    /// Planned units that are not in the score. Show it wherever the score is shown.
    pub fn left_out(&self) -> u64 {
        self.errors + self.not_run + self.half_done
    }

    /// The score with its interval.
    pub fn estimate(&self) -> Option<Estimate> {
        let (mean, ci_low, ci_high) = (self.score?, self.ci_low?, self.ci_high?);
        Some(Estimate {
            n: self.scored + self.too_long,
            mean,
            stderr: self.stderr,
            ci_low,
            ci_high,
        })
    }

    pub fn rate(&self, metric: &str) -> Option<&RateTest> {
        self.rates.iter().find(|rate| rate.metric == metric)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SeedScore {
    pub seed: u64,
    pub n: u64,
    pub score: f64,
}

/// The share of items for which at least one of `k` seeds has the full score.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct PassAtK {
    pub k: u64,
    pub estimate: Estimate,
}

/// The two sides of a [`crate::Contrast`]. A side without rows is undefined, and so is the gap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ContrastScores {
    pub first: Option<Estimate>,
    pub second: Option<Estimate>,
    /// First minus second.
    pub gap: Option<Estimate>,
    /// The same with an interval that ignores clusters.
    pub gap_by_item: Option<Estimate>,
}

/// A [`crate::Rate`] as measured.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RateTest {
    pub metric: String,
    pub estimate: Estimate,
    pub hits: u64,
    /// The chance of a rate this high under the null rate, allowing for clusters.
    pub p_value: Option<f64>,
}

/// The score of units whose input had from `min_tokens` up to, not including, `max_tokens`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct LengthScore {
    pub min_tokens: u64,
    pub max_tokens: u64,
    pub mean_tokens: f64,
    pub score: Estimate,
}

/// The score of the units that have one value of a tag.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    pub tag: String,
    pub value: String,
    pub score: Estimate,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FailureCause {
    pub status: Status,
    /// The `detail` of the first such row. Details that differ only in numbers are one cause.
    pub cause: String,
    /// That row's place in its dataset.
    #[serde(default)]
    pub first_row: Option<u32>,
    pub count: u64,
}
