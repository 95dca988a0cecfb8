//! Every metric by every tag.

use std::collections::BTreeMap;

use super::tally::{CellTally, TagValue, Vocabulary};
use crate::{Breakdown, Estimate, stats::Mean};

/// Tags with more values than this are broken down in `breakdown.csv` only.
const MAX_VALUES_IN_SUMMARY: usize = 100;

#[derive(Debug)]
pub(crate) struct BreakdownLine<'a> {
    pub tag: &'a str,
    pub value: &'a str,
    /// `None` for the score.
    pub metric: Option<&'a str>,
    pub estimate: Estimate,
    values_of_tag: usize,
}

impl BreakdownLine<'_> {
    pub(super) fn for_summary(&self) -> Option<Breakdown> {
        (self.metric.is_none() && self.values_of_tag <= MAX_VALUES_IN_SUMMARY).then(|| Breakdown {
            tag: self.tag.to_owned(),
            value: self.value.to_owned(),
            score: self.estimate,
        })
    }
}

#[derive(Default)]
struct Group {
    score: Mean,
    metrics: BTreeMap<u32, Mean>,
}

/// In order of tag, value and metric. The tally must be sorted by cluster.
pub(super) fn lines<'a>(tally: &CellTally, vocabulary: &'a Vocabulary) -> Vec<BreakdownLine<'a>> {
    let mut groups = BTreeMap::<TagValue, Group>::new();
    for unit in &tally.units {
        for &label in tally.labels(unit) {
            let group = groups.entry(label).or_default();
            group.score.add_unit(unit.cluster, unit.row, unit.score);
            for (metric, value) in tally.metrics(unit) {
                group.metrics.entry(metric).or_default().add_unit(unit.cluster, unit.row, value);
            }
        }
    }
    let mut lines = Vec::new();
    for (label, group) in groups {
        let Some(values) = vocabulary.values(label.tag) else { continue };
        let (tag, value) = (vocabulary.tags.name(label.tag), values.name(label.value));
        let metrics =
            group.metrics.iter().map(|(&id, mean)| (Some(vocabulary.metrics.name(id)), mean));
        lines.extend(metrics.chain([(None, &group.score)]).filter_map(|(metric, mean)| {
            let estimate = mean.estimate()?;
            Some(BreakdownLine { tag, value, metric, estimate, values_of_tag: values.len() })
        }));
    }
    lines.sort_by_key(|line| (line.tag, line.value, line.metric));
    lines
}
