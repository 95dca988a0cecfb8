//! Tests whose unit is the model: does a change of mode or dataset move most models one way?

use std::collections::BTreeMap;

use evalsweep_core::labelled;
use serde::Serialize;

use super::{Axis, Pair};
use crate::{
    Alternative, CellSummary, Rate, RunInfo, TaskDisplay,
    stats::{SignTest, Wilcoxon, holm, sign_test, wilcoxon},
};

const MIN_MODELS: usize = 3;

/// One number for each model, baselines aside, tested against zero.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct AcrossModels {
    /// The dataset, mode and swept values that are held fixed.
    pub scope: String,
    /// `score`, `gap` or a metric.
    pub measure: String,
    /// `None` for the difference between the sides. Otherwise the one side on which the measure
    /// is set against its value by chance.
    pub within: Option<String>,
    pub models: usize,
    pub mean: f64,
    pub sign: SignTest,
    pub wilcoxon: Wilcoxon,
    /// The p-values, corrected for the number of such tests.
    pub sign_p_holm: f64,
    pub wilcoxon_p_holm: f64,
}

enum Measure<'a> {
    Score,
    Gap,
    Rate(&'a Rate),
    Stage(&'a str),
}

impl<'a> Measure<'a> {
    fn all(view: Option<&'a TaskDisplay>) -> Vec<Self> {
        let mut measures = vec![Self::Score, Self::Gap];
        if let Some(view) = view {
            measures.extend(view.rates.iter().map(Self::Rate));
            measures.extend(view.stages.iter().map(|stage| Self::Stage(stage)));
        }
        measures
    }

    fn name(&self) -> &str {
        match self {
            Self::Score => "score",
            Self::Gap => "gap",
            Self::Rate(rate) => &rate.metric,
            Self::Stage(stage) => stage,
        }
    }

    fn of(&self, cell: &CellSummary) -> Option<f64> {
        match self {
            Self::Score => cell.score,
            Self::Gap => Some(cell.contrast?.gap?.mean),
            Self::Rate(_) | Self::Stage(_) => Some(cell.metrics.get(self.name())?.mean),
        }
    }

    fn by_chance(&self) -> Option<f64> {
        match self {
            Self::Gap => Some(0.0),
            Self::Rate(rate) => rate.null,
            Self::Score | Self::Stage(_) => None,
        }
    }

    /// Scores are compared on shared items where there are any, as two datasets may have none.
    fn difference(&self, &([first, second], pair): &Sides) -> Option<f64> {
        match (self, pair.paired) {
            (Self::Score, Some(paired)) => Some(paired.difference.mean),
            _ => Some(self.of(first)? - self.of(second)?),
        }
    }
}

/// One model's two cells.
type Sides<'a> = ([&'a CellSummary; 2], &'a Pair);

pub(super) fn tests(
    info: &RunInfo,
    by: &Axis,
    cells: &[[&CellSummary; 2]],
    pairs: &[Pair],
    alternative: Alternative,
) -> Vec<AcrossModels> {
    if by.changes_model(info) {
        return Vec::new();
    }
    let mut scopes = BTreeMap::<String, Vec<Sides>>::new();
    for (&sides, pair) in cells.iter().zip(pairs) {
        if !info.is_baseline(&sides[0].model) {
            let names =
                Vec::from_iter([&pair.dataset, &pair.context_mode].into_iter().flatten().cloned());
            let swept = pair.sweep.iter().filter(|(axis, _)| !info.is_label(axis));
            scopes.entry(labelled(&names.join(", "), swept)).or_default().push((sides, pair));
        }
    }
    let mut tests = Vec::new();
    for (scope, models) in scopes {
        let (named, _) = models[0];
        for measure in Measure::all(info.dataset(&named[0].dataset).map(|dataset| &dataset.view)) {
            let mut add = |within: Option<&str>, values: Vec<f64>| {
                tests.extend(test(&scope, measure.name(), within, &values, alternative));
            };
            add(None, models.iter().filter_map(|sides| measure.difference(sides)).collect());
            let Some(chance) = measure.by_chance() else { continue };
            for (side, cell) in named.into_iter().enumerate() {
                let values = models.iter().filter_map(|(cells, _)| measure.of(cells[side]));
                add(by.of(cell).as_deref(), values.map(|value| value - chance).collect());
            }
        }
    }
    correct(&mut tests);
    tests
}

fn test(
    scope: &str,
    measure: &str,
    within: Option<&str>,
    values: &[f64],
    alternative: Alternative,
) -> Option<AcrossModels> {
    (values.len() >= MIN_MODELS).then(|| {
        let (sign, wilcoxon) = (sign_test(values, alternative), wilcoxon(values, alternative));
        AcrossModels {
            scope: scope.to_owned(),
            measure: measure.to_owned(),
            within: within.map(str::to_owned),
            models: values.len(),
            mean: values.iter().sum::<f64>() / values.len() as f64,
            sign,
            wilcoxon,
            sign_p_holm: sign.p_value,
            wilcoxon_p_holm: wilcoxon.p_value,
        }
    })
}

/// The tests between the sides are one family, and those within a side another.
fn correct(tests: &mut [AcrossModels]) {
    let (between, within): (Vec<_>, Vec<_>) =
        tests.iter_mut().partition(|test| test.within.is_none());
    for family in [between, within] {
        let signs = holm(&family.iter().map(|test| test.sign.p_value).collect::<Vec<_>>());
        let ranks = holm(&family.iter().map(|test| test.wilcoxon.p_value).collect::<Vec<_>>());
        for ((test, sign), rank) in family.into_iter().zip(signs).zip(ranks) {
            (test.sign_p_holm, test.wilcoxon_p_holm) = (sign, rank);
        }
    }
}
