//! What is kept of each row: about 60 bytes, and 8 to 12 for each tag and metric.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::Range,
};

use crate::{
    CellName, CellSummary, Estimate, FailureCause, Row, Status,
    names::Names,
    stats::{ClusterId, Mean, Strata},
};

/// A tag with more values than this is an identifier, and is not broken down by.
pub(super) const MAX_TAG_VALUES: usize = 10_000;
/// Further causes of failure in one cell are counted together.
const MAX_CAUSES: usize = 20;
const MAX_CAUSE_CHARS: usize = 200;

/// The names that one dataset's rows use.
#[derive(Debug, Default)]
pub(super) struct Vocabulary {
    clusters: Names,
    /// By row. One name serves all cells, since a failed unit or an older run may give none.
    named_clusters: HashMap<u32, u32>,
    pub metrics: Names,
    pub tags: Names,
    /// By tag.
    values: Vec<Names>,
    pub strata: RowStrata,
}

/// Each item's value of the tag that its dataset's score is a mean over, if it is.
#[derive(Debug, Default)]
pub(crate) struct RowStrata {
    tag: Option<String>,
    values: Names,
    by_row: HashMap<u32, u32>,
}

impl RowStrata {
    pub fn over(tag: Option<&str>) -> Self {
        Self { tag: tag.map(String::from), ..Self::default() }
    }

    pub fn note(&mut self, row: &Row) {
        if let Some(value) = self.tag.as_ref().and_then(|tag| row.tags.get(tag)) {
            self.by_row.insert(row.row, self.values.id(value));
        }
    }

    pub fn are_used(&self) -> bool {
        self.tag.is_some()
    }

    /// Items without the tag are one stratum.
    pub fn of(&self, row: u32) -> Option<u32> {
        self.are_used().then(|| self.by_row.get(&row).copied().unwrap_or(u32::MAX))
    }

    /// Of each unit's cluster, row and value, in the order of the clusters.
    pub fn estimate(&self, units: impl Iterator<Item = (ClusterId, u32, f64)>) -> Option<Estimate> {
        if !self.are_used() {
            return Mean::from_iter(units).estimate();
        }
        let mut strata = Strata::default();
        units.for_each(|(cluster, row, value)| {
            strata.add(self.of(row).unwrap_or(0), cluster, row, value)
        });
        strata.estimate()
    }
}

/// One value of one tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TagValue {
    pub tag: u32,
    pub value: u32,
}

impl Vocabulary {
    pub fn new(mean_over: Option<&str>) -> Self {
        Self { strata: RowStrata::over(mean_over), ..Self::default() }
    }

    pub fn find_label(&self, tag: &str, value: &str) -> Option<TagValue> {
        let tag = self.tags.find(tag)?;
        Some(TagValue { tag, value: self.values(tag)?.find(value)? })
    }

    /// A tag's values, unless there are too many.
    pub fn values(&self, tag: u32) -> Option<&Names> {
        Some(&self.values[tag as usize]).filter(|values| values.len() <= MAX_TAG_VALUES)
    }

    pub fn overgrown_tags(&self) -> impl Iterator<Item = &str> {
        let tags = self.tags.sorted().into_iter();
        tags.filter(|&(tag, _)| self.values(tag).is_none()).map(|(_, name)| name)
    }

    fn label(&mut self, tag: &str, value: &str) -> Option<TagValue> {
        let tag = self.tags.id(tag);
        self.values.resize_with(self.tags.len(), Names::default);
        self.values(tag)?;
        Some(TagValue { tag, value: self.values[tag as usize].id(value) })
    }

    fn note_cluster(&mut self, row: &Row) {
        if !row.cluster.is_empty() {
            self.named_clusters.entry(row.row).or_insert_with(|| self.clusters.id(&row.cluster));
        }
    }

    fn cluster(&self, row: u32) -> ClusterId {
        self.named_clusters.get(&row).map_or(1 << 32 | ClusterId::from(row), |id| (*id).into())
    }
}

/// A row that counts in its cell's score.
#[derive(Debug)]
pub(super) struct ScoredRow {
    pub cluster: ClusterId,
    pub row: u32,
    pub seed: u64,
    pub score: f64,
    pub is_too_long: bool,
    pub input_tokens: u32,
    /// Equal for equal answers to one item. `None` without an answer.
    pub vote: Option<u32>,
    /// Differs among an item's seeds if their votes are letters of options in different orders.
    pub order: Option<u8>,
    labels: Range<u32>,
    metrics: Range<u32>,
}

/// How often each letter was the answer given, and the right one, among answered units.
#[derive(Debug, Default)]
pub(super) struct Letters {
    pub predicted: [u64; 26],
    pub expected: [u64; 26],
}

#[derive(Debug, Default)]
pub(super) struct CellTally {
    /// The cell's name, counts and use of tokens; no statistics yet.
    pub totals: CellSummary,
    pub latency_ms: f64,
    /// What a user would wait for each live answer: the model's calls, and a memory system's recall.
    pub waits_ms: Vec<u32>,
    pub ruling: crate::StopRuling,
    pub units: Vec<ScoredRow>,
    /// The cluster and row of each unit that ended in error.
    pub failed: Vec<(ClusterId, u32)>,
    pub letters: Letters,
    /// Whether an agent gave any of the rows.
    pub has_traces: bool,
    /// By status and the cause without its digits.
    pub failures: BTreeMap<(Status, String), FailureCause>,
    labels: Vec<TagValue>,
    metric_ids: Vec<u32>,
    metric_values: Vec<f64>,
}

impl CellTally {
    pub fn new(CellName { dataset, model, context_mode, sweep }: CellName) -> Self {
        let totals = CellSummary {
            dataset: dataset.to_owned(),
            model: model.to_owned(),
            context_mode: context_mode.to_owned(),
            sweep: sweep.clone(),
            cost_usd: Some(0.0),
            full_cost_usd: Some(0.0),
            ..CellSummary::default()
        };
        Self { totals, ..Self::default() }
    }

    pub fn add(&mut self, row: &Row, vocabulary: &mut Vocabulary) {
        self.add_usage(row);
        vocabulary.note_cluster(row);
        vocabulary.strata.note(row);
        self.has_traces |= !row.trace.is_empty();
        if row.half_done {
            self.totals.half_done += 1;
            return;
        }
        match row.status {
            Status::Ok => self.add_letters(row),
            Status::NoAnswer => self.totals.no_answer += 1,
            Status::TooLong => self.totals.too_long += 1,
            Status::Error => self.totals.errors += 1,
        }
        if row.status != Status::Ok {
            self.add_failure(row);
        }
        match row.counted_score() {
            Some(score) => self.add_unit(row, score, vocabulary),
            None => self.failed.push((0, row.row)),
        }
    }

    /// Brings together each cluster's units, and within it each item's, as the estimators need.
    pub fn sort_by_cluster(&mut self, vocabulary: &Vocabulary) {
        self.units.iter_mut().for_each(|unit| unit.cluster = vocabulary.cluster(unit.row));
        self.units.sort_by_key(|unit| (unit.cluster, unit.row));
        self.failed.iter_mut().for_each(|(cluster, row)| *cluster = vocabulary.cluster(*row));
        self.failed.sort_unstable();
        self.waits_ms.sort_unstable();
    }

    /// The scores of all units that ran, as if each failed one had scored `failed_as`.
    pub fn mended(&self, failed_as: f64) -> Mean {
        let scored = self.units.iter().map(|unit| (unit.cluster, unit.row, unit.score));
        let mut units =
            Vec::from_iter(scored.chain(self.failed.iter().map(|it| (it.0, it.1, failed_as))));
        units.sort_by_key(|(cluster, row, _)| (*cluster, *row));
        units.into_iter().collect()
    }

    /// Each item's units. The tally must be sorted by cluster.
    pub fn items(&self) -> impl Iterator<Item = &[ScoredRow]> {
        self.units.chunk_by(|a, b| (a.cluster, a.row) == (b.cluster, b.row))
    }

    pub fn labels(&self, unit: &ScoredRow) -> &[TagValue] {
        &self.labels[indices(&unit.labels)]
    }

    pub fn metrics(&self, unit: &ScoredRow) -> impl Iterator<Item = (u32, f64)> {
        let ids = self.metric_ids[indices(&unit.metrics)].iter().copied();
        ids.zip(self.metric_values[indices(&unit.metrics)].iter().copied())
    }

    fn add_usage(&mut self, row: &Row) {
        let totals = &mut self.totals;
        totals.input_tokens = totals.input_tokens.saturating_add(row.input_tokens);
        totals.cached_tokens = totals.cached_tokens.saturating_add(row.cached_tokens);
        totals.cache_write_tokens =
            totals.cache_write_tokens.saturating_add(row.cache_write_tokens);
        totals.output_tokens = totals.output_tokens.saturating_add(row.output_tokens);
        totals.reasoning_tokens = totals.reasoning_tokens.saturating_add(row.reasoning_tokens);
        if let Some(rows) = totals.served_models.get_mut(&row.served_model) {
            *rows += 1;
        } else if !row.served_model.is_empty() && totals.served_models.len() < MAX_CAUSES {
            totals.served_models.insert(row.served_model.clone(), 1);
        }
        // A unit that failed before using anything says nothing about the price.
        let used_nothing = row.input_tokens == 0 && row.output_tokens == 0;
        if row.cost_usd.is_some() || !used_nothing || row.reply_score().is_some() {
            totals.cost_usd = totals.cost_usd.zip(row.cost_usd).map(|(sum, cost)| sum + cost);
            totals.full_cost_usd = totals
                .full_cost_usd
                .zip(row.full_cost_usd.or(row.cost_usd).filter(|_| !row.has_unpriced_helper))
                .map(|(sum, cost)| sum + cost);
        }
        let seconds = |ms: Option<u64>| ms.map(|ms| ms as f64 / 1000.0);
        totals.context_tokens =
            totals.context_tokens.into_iter().chain(row.context_tokens).reduce(u64::saturating_add);
        for (total, more) in [
            (&mut totals.context_cost_usd, row.context_cost_usd),
            (&mut totals.context_seconds, seconds(row.context_ms)),
            (&mut totals.build_cost_usd, row.build_cost_usd),
            (&mut totals.build_seconds, seconds(row.build_ms)),
        ] {
            *total = more.map(|more| more + total.unwrap_or(0.0)).or(*total);
        }
    }

    fn add_unit(&mut self, row: &Row, score: f64, vocabulary: &mut Vocabulary) {
        let (labels, metrics) = (self.labels.len() as u32, self.metric_ids.len() as u32);
        self.labels.extend(row.tags.iter().filter_map(|(tag, value)| vocabulary.label(tag, value)));
        self.metric_ids.extend(row.metrics.keys().map(|name| vocabulary.metrics.id(name)));
        self.metric_values.extend(row.metrics.values());
        let is_too_long = row.status == Status::TooLong;
        if !is_too_long {
            self.totals.scored += 1;
            self.latency_ms += row.latency_ms as f64;
            let recall =
                row.context_ms.filter(|_| row.context_mode.starts_with("via:")).unwrap_or(0);
            let wait =
                row.latency_ms.saturating_add(recall.saturating_sub(row.build_ms.unwrap_or(0)));
            self.waits_ms.extend((row.latency_ms > 0).then(|| wait.try_into().unwrap_or(u32::MAX)));
        }
        let vote = if row.vote.is_empty() { &row.predicted } else { &row.vote };
        let vote = BuildHasherDefault::<DefaultHasher>::new().hash_one(vote) as u32;
        let is_by_letter = row.vote.is_empty() && row.predicted.len() == 1;
        self.units.push(ScoredRow {
            vote: (row.status == Status::Ok).then_some(vote),
            order: row.expected.bytes().next().filter(|_| is_by_letter),
            cluster: 0,
            is_too_long,
            row: row.row,
            seed: row.seed,
            score,
            input_tokens: row.input_tokens.try_into().unwrap_or(u32::MAX),
            labels: labels..self.labels.len() as u32,
            metrics: metrics..self.metric_ids.len() as u32,
        });
    }

    fn add_letters(&mut self, row: &Row) {
        let letter = |text: &str| match text.as_bytes() {
            &[letter @ b'A'..=b'Z'] => Some(usize::from(letter - b'A')),
            _ => None,
        };
        if let (Some(predicted), Some(expected)) = (letter(&row.predicted), letter(&row.expected)) {
            self.letters.predicted[predicted] += 1;
            self.letters.expected[expected] += 1;
        }
    }

    fn add_failure(&mut self, row: &Row) {
        let mut cause: String = row.detail.chars().take(MAX_CAUSE_CHARS).collect();
        let mut key = (row.status, cause.replace(|c: char| c.is_ascii_digit(), ""));
        if cause.len() < row.detail.len() {
            cause.push('…');
        }
        if self.failures.len() >= MAX_CAUSES && !self.failures.contains_key(&key) {
            cause = "other causes".to_owned();
            key.1.clone_from(&cause);
        }
        let first = FailureCause { status: row.status, cause, first_row: Some(row.row), count: 0 };
        self.failures.entry(key).or_insert(first).count += 1;
    }
}

fn indices(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
