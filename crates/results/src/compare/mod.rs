//! Paired differences between two models, context modes, datasets or swept values.

mod across;
mod axis;
mod display;
mod items;

use std::path::Path;

pub use across::AcrossModels;
pub use axis::{Axis, SweptValue};
use evalsweep_core::formats;
use items::ItemScores;
use serde::Serialize;

use crate::{
    Alternative, CellName, CellSummary, Error, Labels, Result, RunInfo, Summary,
    analysis::{ItemScore, lines},
    stats::{PairedDifference, adjusted_p_values},
};

#[derive(Debug, Clone, Default)]
pub struct CompareOptions {
    /// Two models, context modes, datasets or `NAME=VALUE`s. Differences are first minus second.
    pub first: String,
    pub second: String,
    /// What the names are, needed only if they could be two things.
    pub by: Option<Axis>,
    /// These four narrow the comparison.
    pub dataset: Option<String>,
    pub model: Option<String>,
    pub context_mode: Option<String>,
    pub sweep: Vec<SweptValue>,
    /// For the tests across models. Paired differences are always two-sided.
    pub alternative: Alternative,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison {
    pub format: u32,
    pub by: Axis,
    pub first: String,
    pub second: String,
    pub pairs: Vec<Pair>,
    /// The means of those over all datasets, where there are several and none is singled out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overall: Vec<Pair>,
    pub alternative: Alternative,
    /// Empty when models are compared, or fewer than three are on both sides.
    pub across_models: Vec<AcrossModels>,
}

/// Two cells that differ only in what is compared, which is `None` among the names.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Pair {
    pub dataset: Option<String>,
    pub model: Option<String>,
    pub context_mode: Option<String>,
    /// The other swept values and labels.
    pub sweep: Labels,
    /// Where a label is compared, the models that have its two values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub models: Option<[String; 2]>,
    /// Items that one side or both did not score.
    pub left_out: u64,
    /// Items that one side ran and a rule skipped for the other. They are not among those left out.
    pub skipped: u64,
    /// Why each side stopped early, if it did.
    pub stopped: [Option<crate::Stop>; 2],
    /// `None` if no item was scored on both sides.
    #[serde(flatten)]
    pub paired: Option<PairedDifference>,
    /// Where prompts were too long for a side: the difference with those as 0, as the scores have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub too_long_as_zero: Option<PairedDifference>,
    /// The p-value, corrected for the number of pairs.
    pub p_holm: Option<f64>,
}

/// Compares every two cells of an output folder that differ only in `first` and `second`.
pub fn compare(dir: &Path, options: &CompareOptions) -> Result<Comparison> {
    let summary = Summary::read(dir)?;
    let (by, first, second) = axis::resolve(&summary, options)?;
    let cells = matching_cells(&summary, &by, &first, &second, options)?;
    let scores = ItemScores::read(dir, &summary.info, &cells)?;
    let mut pairs: Vec<_> =
        cells.iter().map(|sides| pair(&by, &summary.info, sides, &scores)).collect();

    correct(&mut pairs);
    let mut overall = overall(&summary.info, &pairs);
    correct(&mut overall);
    let alternative = options.alternative;
    let across_models = across::tests(&summary.info, &by, &cells, &pairs, alternative);
    Ok(Comparison {
        format: formats::COMPARISON,
        by,
        first,
        second,
        pairs,
        overall,
        alternative,
        across_models,
    })
}

fn correct(pairs: &mut [Pair]) {
    let tests = Vec::from_iter(pairs.iter().filter_map(|pair| pair.paired));
    let tested = pairs.iter_mut().filter(|pair| pair.paired.is_some());
    tested.zip(adjusted_p_values(&tests)).for_each(|(pair, adjusted)| pair.p_holm = Some(adjusted));
}

/// A prompt that was too long counts as 0, as in the overall leaderboard.
fn overall(info: &RunInfo, pairs: &[Pair]) -> Vec<Pair> {
    let models =
        Vec::from_iter(pairs.iter().map(|pair| format!("{:?}", (&pair.model, &pair.models))));
    let names = pairs.iter().zip(&models).map(|(pair, model)| CellName {
        dataset: pair.dataset.as_deref().unwrap_or_default(),
        model,
        context_mode: pair.context_mode.as_deref().unwrap_or_default(),
        sweep: &pair.sweep,
    });
    let lines = lines(&Vec::from_iter(names), info).into_iter().filter(|_| info.datasets.len() > 1);
    let mean = lines.filter_map(|line| {
        let parts: Vec<&Pair> =
            line.entries.iter().map(|at| Some(&pairs[(*at)?])).collect::<Option<_>>()?;
        let differences: Vec<_> =
            parts.iter().map(|it| it.too_long_as_zero.or(it.paired)).collect::<Option<_>>()?;
        Some(Pair {
            dataset: None,
            left_out: parts.iter().map(|it| it.left_out).sum(),
            skipped: parts.iter().map(|it| it.skipped).sum(),
            stopped: [None, None],
            paired: PairedDifference::average(&differences),
            too_long_as_zero: None,
            ..pairs[line.named].clone()
        })
    });
    mean.collect()
}

fn matching_cells<'a>(
    summary: &'a Summary,
    by: &Axis,
    first: &str,
    second: &str,
    options: &CompareOptions,
) -> Result<Vec<[&'a CellSummary; 2]>> {
    let filters = [&options.dataset, &options.model, &options.context_mode];
    let mut wanted = Vec::new();
    let filters =
        Axis::NAMES.into_iter().zip(filters).filter_map(|(axis, name)| Some((axis, name.clone()?)));
    for (axis, name) in filters.chain(options.sweep.iter().map(|it| (it.axis(), it.to_string()))) {
        wanted.push((axis.find(summary, &name)?, axis));
    }
    // A cell without a swept setting stands for all its values.
    let is_wanted = |cell: &CellSummary| {
        wanted.iter().all(|(name, axis)| axis.of(cell).is_none_or(|it| it == *name))
    };
    let side = |name: &str| {
        Vec::from_iter(summary.cells.iter().filter(|it| by.of(it).is_some_and(|it| it == name)))
    };
    let (firsts, seconds) = (side(first), side(second));
    let changes_model = by.changes_model(&summary.info);
    let fixed = |axis: &Axis| axis != by && !(changes_model && *axis == Axis::Model);
    // Two models' own labels come with them.
    let is_free = |axis: &String| {
        *by == Axis::Sweep(axis.clone()) || (*by == Axis::Model && summary.info.is_label(axis))
    };
    let others = |cell: &'a CellSummary| {
        Vec::from_iter(cell.sweep.iter().filter(|(axis, _)| !is_free(axis)))
    };
    let mut cells = Vec::new();
    for &cell in firsts.iter().filter(|cell| is_wanted(cell)) {
        let agrees = |other: &&CellSummary| {
            Axis::NAMES.iter().filter(|it| fixed(it)).all(|axis| axis.of(cell) == axis.of(other))
                && others(cell)
                    .iter()
                    .all(|(axis, label)| other.sweep.get(*axis).is_none_or(|it| it == *label))
        };
        let (exact, loose): (Vec<_>, Vec<_>) =
            seconds.iter().copied().filter(agrees).partition(|it| others(it) == others(cell));
        let partners = if exact.is_empty() { loose } else { exact };
        cells
            .extend(partners.into_iter().filter(|it| is_wanted(it)).map(|partner| [cell, partner]));
    }
    if cells.is_empty() {
        return Err(Error::Unfit(format!(
            "no two cells differ only in the {by} being `{first}` or `{second}`: run both on the \
             same grid, or merge their runs with `report`"
        )));
    }
    Ok(cells)
}

fn pair(by: &Axis, info: &RunInfo, sides: &[&CellSummary; 2], scores: &ItemScores) -> Pair {
    let [dataset, model, context_mode] =
        Axis::NAMES.map(|axis| axis.of(sides[0]).filter(|_| axis != *by));
    let is_by_label = *by != Axis::Model && by.changes_model(info);
    let models = is_by_label.then(|| sides.map(|cell| cell.model.clone()));
    let mut sweep = Labels::from_iter(sides.iter().flat_map(|cell| cell.sweep.clone()));
    sweep.retain(|axis, label| {
        sides.iter().all(|cell| cell.sweep.get(axis).map_or(!info.is_label(axis), |it| it == label))
    });
    let looks = info.looks(sides.map(CellSummary::name));
    let (paired, unscored, unrun) = scores.pair(sides, ItemScore::readable, looks);
    let has_too_long = sides.iter().any(|cell| cell.too_long > 0);
    let too_long_as_zero =
        has_too_long.then(|| scores.pair(sides, ItemScore::counted, looks).0).flatten();
    let stopped = sides.map(|cell| cell.stopped);
    let skipped = if stopped == [None, None] { 0 } else { unrun };
    let left_out = unscored - skipped;
    Pair {
        dataset,
        model: model.filter(|_| !is_by_label),
        context_mode,
        sweep,
        models,
        left_out,
        skipped,
        stopped,
        paired,
        too_long_as_zero,
        p_holm: None,
    }
}
