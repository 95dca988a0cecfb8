//! Which figures a dataset gets, and what each shows. One with nothing to show is left undrawn.

mod family;
mod table;
mod trends;

use evalsweep_results::{CellSummary, DatasetInfo, Rate, Spending, Summary};

use crate::FigureStyle;
use crate::charts::bars::BarChart;
use crate::charts::heat_map::HeatMap;
use crate::charts::lines::{Line, LinePanels, Panel};
use crate::charts::scale::NumberScale;
use crate::charts::scatter::{Dot, Scatter};
use crate::charts::{ModelRow, Series};
use crate::draw::canvas::Canvas;
use table::Table;

/// The kind of a dataset's main figure.
pub const MAIN: &str = "score";

const SCORE_AXIS: &str = "Score (%)";
const INTERVALS: &str = "Error bars are 95% intervals that allow for seeds and clusters.";

/// A mean of fewer units than this would only add noise to a line.
const FEWEST_UNITS_IN_A_POINT: u64 = 5;

pub struct Figure {
    /// Ends the file's name.
    pub kind: String,
    /// What it shows, in a few words.
    pub subject: String,
    pub canvas: Canvas,
}

impl Figure {
    fn new(kind: &str, subject: &str, canvas: Canvas) -> Self {
        Self { kind: kind.to_owned(), subject: subject.to_owned(), canvas }
    }
}

pub fn of_dataset(summary: &Summary, dataset: &DatasetInfo, style: FigureStyle) -> Vec<Figure> {
    let table = Table::new(summary, dataset, style);
    let mut figures = vec![score(&table), contrast(&table), stages(&table)];
    figures.extend(dataset.view.rates.iter().map(|wanted| rate(&table, wanted)));
    figures.extend([heat_map(&table), cost(&table), length(&table)]);
    figures.into_iter().flatten().chain(trends::of(&table)).collect()
}

fn with_values(rows: Vec<ModelRow>) -> Option<Vec<ModelRow>> {
    rows.iter().flat_map(|row| &row.entries).any(|entry| entry.value.is_some()).then_some(rows)
}

fn score(table: &Table) -> Option<Figure> {
    let subject =
        if table.modes.len() > 1 { "score by model and context mode" } else { "score by model" };
    let chart = BarChart {
        rows: table.colored_by_family(with_values(table.rows(1, |cell| vec![cell.estimate()]))?),
        frame: table.frame(subject, &[INTERVALS]),
        axis: SCORE_AXIS.to_owned(),
        panels: Vec::new(),
        series: table.modes.clone(),
        reference: table.chance(),
    };
    Some(Figure::new(MAIN, subject, chart.draw()))
}

fn rate(table: &Table, rate: &Rate) -> Option<Figure> {
    let rows = table.rows(1, |cell| vec![cell.rate(&rate.metric).map(|test| test.estimate)]);
    let subject = if rate.title.is_empty() { &rate.metric } else { &rate.title };
    let chart = BarChart {
        rows: table.colored_by_family(with_values(rows)?),
        frame: table.frame(subject, &["Of the units on which the rate is defined.", INTERVALS]),
        axis: format!("{subject} (%)"),
        panels: Vec::new(),
        series: table.modes.clone(),
        reference: table::chance(rate.null),
    };
    Some(Figure::new(&format!("rate-{}", rate.metric), subject, chart.draw()))
}

fn contrast(table: &Table) -> Option<Figure> {
    let wanted = table.dataset.view.contrast.as_ref()?;
    let sides =
        |cell: &CellSummary| cell.contrast.map_or(vec![None; 2], |c| vec![c.first, c.second]);
    let subject = format!("{} against {}", wanted.first, wanted.second);
    let names = [wanted.first.clone(), wanted.second.clone()];
    let mut chart = bars_in_each_mode(table, &subject, &names, with_values(table.rows(2, sides))?);
    chart.reference = table.chance();
    Some(Figure::new("contrast", &subject, chart.draw()))
}

fn stages(table: &Table) -> Option<Figure> {
    let names = &table.dataset.view.stages;
    let means =
        |cell: &CellSummary| names.iter().map(|name| cell.metrics.get(name).copied()).collect();
    let subject = "score by stage";
    let chart =
        bars_in_each_mode(table, subject, names, with_values(table.rows(names.len(), means))?);
    Some(Figure::new("stages", subject, chart.draw()))
}

/// A bar for each of `names`, in a panel for each context mode.
fn bars_in_each_mode(
    table: &Table,
    subject: &str,
    names: &[String],
    rows: Vec<ModelRow>,
) -> BarChart {
    let series = |(look, name): (usize, &String)| Series {
        name: name.clone(),
        look: table.first_free_look() + look,
    };
    BarChart {
        frame: table.frame(subject, &[INTERVALS]),
        axis: SCORE_AXIS.to_owned(),
        panels: if table.modes.len() > 1 { table.mode_names() } else { Vec::new() },
        series: names.iter().enumerate().map(series).collect(),
        rows,
        reference: None,
    }
}

fn heat_map(table: &Table) -> Option<Figure> {
    if table.models.len() < 2 || table.modes.len() < 2 {
        return None;
    }
    let subject = "score of each model in each context mode";
    let chart = HeatMap {
        rows: with_values(table.rows(1, |cell| vec![cell.estimate()]))?,
        frame: table.frame(subject, &[]),
        key: SCORE_AXIS.to_owned(),
        columns: table.mode_names(),
    };
    Some(Figure::new("heatmap", subject, chart.draw()))
}

fn cost(table: &Table) -> Option<Figure> {
    let (mut models, mut dots, mut unpriced) = (Vec::new(), Vec::new(), 0);
    for model in &table.models {
        let before = dots.len();
        for (cell, mode) in model.cells.iter().zip(&table.modes) {
            let Some(cell) = cell else { continue };
            let Some(y) = cell.estimate().and_then(|it| table.value(cell, it)) else { continue };
            let x = cell.full_cost_usd.unwrap_or(0.0) / cell.scored as f64 * 1000.0;
            if x.is_normal() && x > 0.0 {
                dots.push(Dot { model: models.len(), look: mode.look, x, y });
            } else {
                unpriced += 1;
            }
        }
        if dots.len() > before {
            models.push(model.name.clone());
        }
    }
    if dots.len() < 2 {
        return None;
    }
    let subject = "score against cost";
    let mut frame = table.frame(subject, &[]);
    frame.notes.extend(left_out_note(table));
    if unpriced > 0 {
        frame.notes.push(format!("Cells not shown, being free or of unknown price: {unpriced}."));
    }
    // Rows of format 1 do not say what their helpers cost.
    let is_paid_helper = |it: &Spending| {
        ![Spending::TESTED, Spending::REUSED].contains(&&*it.role) && it.cost_usd > Some(0.0)
    };
    let lacks_helpers = table.summary.info.spending.iter().any(is_paid_helper)
        && table
            .summary
            .cells
            .iter()
            .all(|cell| cell.full_cost_usd.is_none_or(|full| Some(full) == cell.cost_usd));
    let counted =
        if lacks_helpers { "without helpers" } else { "with helpers and shared calls in full" };
    let chart = Scatter {
        frame,
        x_axis: format!("USD per 1,000 scored units, {counted} (log scale)"),
        y_axis: SCORE_AXIS.to_owned(),
        series: legend_of(table, |look| dots.iter().any(|dot| dot.look == look)),
        models,
        dots,
        reference: table.chance(),
    };
    Some(Figure::new("cost", subject, chart.draw()))
}

fn length(table: &Table) -> Option<Figure> {
    let line = |(cell, mode): (&Option<&CellSummary>, &Series)| {
        let ranges = (*cell)?.by_length.iter();
        let shown = ranges.filter(|r| r.score.n >= FEWEST_UNITS_IN_A_POINT && r.mean_tokens > 0.0);
        let points = shown
            .filter_map(|range| Some((range.mean_tokens, table.value((*cell)?, range.score)?)));
        let points = Vec::from_iter(points);
        (!points.is_empty()).then_some(Line { look: mode.look, points })
    };
    let panel = |model: &table::Model| Panel {
        title: model.name.clone(),
        lines: model.cells.iter().zip(&table.modes).filter_map(line).collect(),
    };
    let panels: Vec<Panel> =
        table.models.iter().map(panel).filter(|p| !p.lines.is_empty()).collect();
    if !panels.iter().any(|panel| panel.lines.iter().flat_map(|line| &line.points).count() > 1) {
        return None;
    }
    let subject = "score against context length";
    let points = format!(
        "A point is the mean of the units of similar length, where there are at least {FEWEST_UNITS_IN_A_POINT}."
    );
    let mut frame = table.frame(subject, &[&points, INTERVALS]);
    frame.notes.extend(left_out_note(table));
    let drawn = |look| panels.iter().flat_map(|panel| &panel.lines).any(|line| line.look == look);
    let lines = panels.iter().flat_map(|panel| &panel.lines);
    let x = NumberScale::logarithmic(lines.flat_map(|line| &line.points).map(|point| point.0));
    let chart = LinePanels {
        frame,
        x_axis: x.title("Input tokens per unit"),
        x,
        y_axis: SCORE_AXIS.to_owned(),
        series: legend_of(table, drawn),
        panels,
        reference: table.chance(),
    };
    Some(Figure::new("length", subject, chart.draw()))
}

/// The modes whose look is `drawn`.
fn legend_of(table: &Table, drawn: impl Fn(usize) -> bool) -> Vec<Series> {
    table.modes.iter().filter(|mode| drawn(mode.look)).cloned().collect()
}

/// For the figures that have no room to give each cell's count.
fn left_out_note(table: &Table) -> Option<String> {
    let count = table.left_out();
    (count > 0).then(|| format!("Units left out (failed or not run): {count}."))
}
