//! Paired differences between two models, context modes or datasets.

mod across;
mod axis;
mod display;
mod items;

use std::path::Path;

pub use across::AcrossModels;
pub use axis::Axis;
use items::ItemScores;
use serde::Serialize;

use crate::{
    Alternative, Cell, Error, FORMAT, Result, Summary,
    stats::{PairedDifference, holm},
};

#[derive(Debug, Clone, Default)]
pub struct CompareOptions {
    /// Two models, context modes or datasets. Differences are first minus second.
    pub first: String,
    pub second: String,
    /// What the names are, needed only if they could be two things.
    pub by: Option<Axis>,
    /// These three narrow the comparison to one dataset, model or mode.
    pub dataset: Option<String>,
    pub model: Option<String>,
    pub context_mode: Option<String>,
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
    /// Items that one side or both did not score.
    pub left_out: u64,
    /// `None` if no item was scored on both sides.
    #[serde(flatten)]
    pub paired: Option<PairedDifference>,
    /// The p-value, corrected for the number of pairs.
    pub p_holm: Option<f64>,
}

/// Compares every two cells of an output folder that differ only in `first` and `second`.
pub fn compare(dir: &Path, options: &CompareOptions) -> Result<Comparison> {
    let summary = Summary::read(dir)?;
    let (by, first, second) = axis::resolve(&summary, options)?;
    let cells = matching_cells(&summary, by, &first, &second, options)?;
    let scores = ItemScores::read(dir, &cells)?;
    let mut pairs: Vec<_> = cells.iter().map(|sides| pair(by, sides, &scores)).collect();

    let p_values: Vec<_> = pairs.iter().filter_map(|pair| Some(pair.paired?.p_value)).collect();
    let tested = pairs.iter_mut().filter(|pair| pair.paired.is_some());
    for (pair, adjusted) in tested.zip(holm(&p_values)) {
        pair.p_holm = Some(adjusted);
    }
    let alternative = options.alternative;
    let across_models = across::tests(&summary.info, by, &cells, &pairs, alternative);
    Ok(Comparison { format: FORMAT, by, first, second, pairs, alternative, across_models })
}

fn matching_cells<'a>(
    summary: &'a Summary,
    by: Axis,
    first: &str,
    second: &str,
    options: &CompareOptions,
) -> Result<Vec<[&'a Cell; 2]>> {
    let filters = [&options.dataset, &options.model, &options.context_mode];
    let mut wanted = Vec::new();
    for (axis, name) in Axis::ALL.into_iter().zip(filters) {
        if let Some(name) = name {
            wanted.push((axis, axis.find(summary, name)?));
        }
    }
    let firsts = summary.cells.iter().filter(|cell| by.of(cell) == first);
    let firsts = firsts.filter(|cell| wanted.iter().all(|&(axis, name)| axis.of(cell) == name));
    let partner = |cell: &'a Cell| {
        let name = |axis: Axis| if axis == by { second } else { axis.of(cell) };
        let [dataset, model, context_mode] = Axis::ALL.map(name);
        Some([cell, summary.cell(dataset, model, context_mode)?])
    };
    let cells: Vec<_> = firsts.filter_map(partner).collect();
    if cells.is_empty() {
        return Err(Error::Unfit(format!(
            "no two cells differ only in the {by} being `{first}` or `{second}`: run both on the \
             same grid, or merge their runs with `report`"
        )));
    }
    Ok(cells)
}

fn pair(by: Axis, sides: &[&Cell; 2], scores: &ItemScores) -> Pair {
    let name = |axis: Axis| (axis != by).then(|| axis.of(sides[0]).to_owned());
    let [dataset, model, context_mode] = Axis::ALL.map(name);
    let (paired, left_out) = scores.pair(sides);
    Pair { dataset, model, context_mode, left_out, paired, p_holm: None }
}
