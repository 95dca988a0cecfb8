//! The data that the page's script reads. Each part has its share of the page's 20 MB.

use std::collections::BTreeMap;
use std::path::Path;

use evalsweep_core::formats;
use evalsweep_results::{
    BREAKDOWN_CSV, CellPair, CellSummary, Estimate, ITEMS_CSV, Questions, RESULTS_JSONL,
    RowSkimmer, SUMMARY_JSON, Summary,
};
use serde::Serialize;

use super::Illustration;
use super::embed::{self, Json, Omissions};
use super::sample::Sample;
use crate::PlotError;

const ITEMS_ROOM: usize = 7_000_000;
const HARDEST_ROOM: usize = 1_000_000;
const FIGURES_ROOM: usize = 3_500_000;
const PAIRS_ROOM: usize = 900_000;
const CELLS_ROOM: usize = 3_000_000;
const BREAKDOWNS_ROOM: usize = 2_000_000;
/// For each of the name, grid, datasets, models, spending, warnings, overall scores and LaTeX.
const SETTINGS_ROOM: usize = 250_000;
const WARNINGS_IN_A_GROUP: usize = 100;

#[derive(Serialize)]
struct Data {
    format: u32,
    name: Option<Json>,
    grid: Option<Json>,
    datasets: Vec<Json>,
    /// For each dataset.
    caveats: Vec<Vec<String>>,
    models: Vec<Json>,
    spending: Vec<Json>,
    warnings: Vec<Json>,
    cells: Vec<Json>,
    overall: Vec<Json>,
    display_names: Option<Json>,
    /// Each table's name, and its text.
    latex: Vec<Json>,
    /// Each dataset's name, and its items.
    hardest: Vec<Json>,
    breakdowns: Vec<Json>,
    figures: Vec<Json>,
    pairs: Vec<Json>,
    items: Vec<Json>,
    is_ordered: bool,
    omissions: Omissions,
}

#[derive(Serialize)]
struct NumberedCell {
    /// The cell's place in the summary, by which units and breakdowns name it.
    id: usize,
    left_out: u64,
    #[serde(flatten)]
    cell: CellSummary,
}

/// A dataset's scores by one tag. It is kept or left out whole.
#[derive(Serialize)]
struct TagScores<'a> {
    dataset: &'a str,
    tag: &'a str,
    values: BTreeMap<&'a str, Vec<ShortScore>>,
}

/// A cell's id, its units, their mean, and the ends of the interval.
type ShortScore = (usize, u64, f32, f32, f32);

#[derive(Serialize)]
struct Warning<'a> {
    text: &'a str,
    /// How many warnings it stands for, and the first of them.
    count: usize,
    lines: Vec<&'a str>,
}

/// As many digits as the page shows, and two more.
pub fn short(share: f64) -> f32 {
    ((share * 1e5).round() / 1e5) as f32
}

/// Without `dir` the data has no items.
pub fn collect(
    dir: Option<&Path>,
    summary: &Summary,
    figures: &[Illustration],
) -> Result<Json, PlotError> {
    let mut omissions = Omissions::default();
    let items = dir.map(|dir| items(dir, summary, &mut omissions)).transpose()?.unwrap_or_default();
    let (info, room) = (&summary.info, SETTINGS_ROOM);
    let warnings = summary.grouped_warnings().into_iter().map(|(text, lines)| Warning {
        text,
        count: lines.len(),
        lines: lines.into_iter().take(WARNINGS_IN_A_GROUP).collect(),
    });
    // The datasets take turns, so that none goes without.
    let turns = summary
        .pairs
        .chunk_by(|a, b| summary.cells[a.cells[0]].dataset == summary.cells[b.cells[0]].dataset);
    let mut pairs = Vec::from_iter(turns.flat_map(|own| own.iter().enumerate()));
    pairs.sort_by_key(|(turn, _)| *turn);
    let hardest = summary.hardest.iter().map(|(dataset, items)| {
        // An item takes about this many bytes.
        let size = 200 + 4 * items.first().map_or(0, |it| it.scores.len());
        (dataset, &items[..items.len().min(HARDEST_ROOM / 2 / summary.hardest.len() / size)])
    });
    let pairs = pairs.into_iter().map(|(_, pair)| pair).map(|CellPair { cells, paired }| {
        let Estimate { n, mean, ci_low, ci_high, .. } = paired.difference;
        (cells, n, [mean, ci_low, ci_high, paired.p_value].map(short))
    });
    let datasets = omissions.fit(&info.datasets, room, "datasets", SUMMARY_JSON)?;
    let caveats =
        info.datasets.iter().take(datasets.len()).map(|it| summary.caveats(&it.name)).collect();
    let data = Data {
        format: formats::REPORT_DATA,
        name: omissions.fit([&info.name], room, "run names", SUMMARY_JSON)?.pop(),
        grid: omissions.fit([&info.grid], room, "grids", SUMMARY_JSON)?.pop(),
        datasets,
        caveats,
        models: omissions.fit(&info.models, room, "models' settings", SUMMARY_JSON)?,
        spending: omissions.fit(&info.spending, room, "lines of spending", SUMMARY_JSON)?,
        warnings: omissions.fit(warnings, room, "warnings", SUMMARY_JSON)?,
        cells: omissions.fit(numbered_cells(summary), CELLS_ROOM, "cells", SUMMARY_JSON)?,
        breakdowns: omissions.fit(
            tag_scores(summary),
            BREAKDOWNS_ROOM,
            "breakdowns",
            BREAKDOWN_CSV,
        )?,
        figures: omissions.fit(figures, FIGURES_ROOM, "figures", "plots/")?,
        // The page says so where one is missing.
        pairs: Omissions::default().fit(pairs, PAIRS_ROOM, "", "")?,
        overall: omissions.fit(&summary.overall, room, "overall scores", SUMMARY_JSON)?,
        display_names: omissions
            .fit([&info.display_names], room, "names to print", SUMMARY_JSON)?
            .pop(),
        latex: Omissions::default().fit(summary.latex_tables(), room, "", "")?,
        hardest: omissions.fit(
            hardest.filter(|_| dir.is_some()),
            HARDEST_ROOM,
            "lists of hard items",
            ITEMS_CSV,
        )?,
        is_ordered: summary.is_ordered,
        items,
        omissions,
    };
    Ok(embed::json(&data)?)
}

fn items(dir: &Path, summary: &Summary, omissions: &mut Omissions) -> Result<Vec<Json>, PlotError> {
    let mut sample = Sample::new(summary, Questions::open(dir)?, ITEMS_ROOM);
    let mut rows = RowSkimmer::open(dir)?;
    while let Some(row) = rows.advance()? {
        if sample.may_take(row) {
            sample.offer(&rows.row()?)?;
        }
    }
    let (left_out, shortened) = (sample.units_left_out(), sample.units_shortened());
    if left_out > 0 {
        omissions.note(format!(
            "The replies of {left_out} units: the items shown are the hardest few and a random \
             sample, the same for all models. The scores count every unit. All are in {RESULTS_JSONL}."
        ));
    }
    if shortened > 0 {
        omissions.note(format!(
            "The middle of long texts in {shortened} units, marked where it is missing. \
             They are whole in {RESULTS_JSONL}."
        ));
    }
    Ok(sample.into_items()?)
}

fn numbered_cells(summary: &Summary) -> impl Iterator<Item = NumberedCell> {
    summary.cells.iter().enumerate().map(|(id, cell)| NumberedCell {
        id,
        left_out: cell.left_out(),
        cell: CellSummary { breakdowns: Vec::new(), by_length: Vec::new(), ..cell.clone() },
    })
}

fn tag_scores(summary: &Summary) -> impl Iterator<Item = TagScores<'_>> {
    let mut tags = BTreeMap::new();
    for (id, cell) in summary.cells.iter().enumerate() {
        for breakdown in &cell.breakdowns {
            let (dataset, tag, score) = (&*cell.dataset, &*breakdown.tag, breakdown.score);
            let empty = || TagScores { dataset, tag, values: BTreeMap::new() };
            let values = &mut tags.entry((dataset, tag)).or_insert_with(empty).values;
            let short = (id, score.n, score.mean as f32, score.ci_low as f32, score.ci_high as f32);
            values.entry(&*breakdown.value).or_default().push(short);
        }
    }
    tags.into_values()
}
