//! Scores along a number that the grid varies: a swept setting, a label, or a history's length.

use std::collections::HashSet;

use evalsweep_core::{ContextMode, Extent, Label, labelled};
use evalsweep_results::{CellSummary, axes};
use indexmap::{IndexMap, IndexSet};

use super::table::Table;
use super::{Figure, SCORE_AXIS, left_out_note};
use crate::charts::lines::{Line, LinePanels, Panel};
use crate::charts::scale::NumberScale;
use crate::charts::{Series, Value};

/// As many as have hues of their own.
const MOST_LINES_IN_A_PANEL: usize = 7;

/// Points of one group and mode are joined.
struct Point {
    group: String,
    mode: String,
    x: f64,
    y: Value,
}

pub fn of(table: &Table) -> Vec<Figure> {
    let swept = axes(table.cells().map(|cell| &cell.sweep));
    let swept = swept.into_iter().filter_map(|axis| along_axis(table, axis));
    let in_tokens = along_history(table, "history-tokens", "tokens", |extent| match extent {
        Extent::Tokens(count) => Some(count),
        Extent::Entries(_) => None,
    });
    let entries = "messages, documents or passages";
    let in_entries = along_history(table, "history", entries, |extent| match extent {
        Extent::Entries(count) => Some(count),
        Extent::Tokens(_) => None,
    });
    swept.chain(in_tokens).chain(in_entries).collect()
}

fn along_history(
    table: &Table,
    kind: &str,
    unit: &str,
    length: fn(Extent) -> Option<u32>,
) -> Option<Figure> {
    let point = |cell: &CellSummary| {
        let mode: ContextMode = cell.context_mode.parse().ok()?;
        let (x, y) = (length(mode.extent?)?.into(), table.value(cell, cell.estimate()?)?);
        Some(Point { group: table.row_name(cell), mode: mode.name, x, y })
    };
    let points = table.cells().filter_map(point).collect();
    draw(table, kind, "score against history length", &format!("History ({unit})"), points)
}

/// How much of a model's name tells its line from others.
#[derive(Clone, Copy)]
enum Grouping {
    /// Other numbers, such as tokens seen, often rise with the one on the axis.
    TextLabels,
    Labels,
    NameWithoutDigits,
    Name,
}

fn along_axis(table: &Table, axis: &str) -> Option<Figure> {
    let points = |grouping| {
        let point = |cell: &CellSummary| {
            let (x, y) = (cell.sweep.get(axis)?.number()?, table.value(cell, cell.estimate()?)?);
            let group = group(table, cell, axis, grouping);
            Some(Point { group, mode: cell.context_mode.clone(), x, y })
        };
        Vec::from_iter(table.cells().filter_map(point))
    };
    // A label is the same in all of a model's cells, so its lines run across models: the
    // longest lines that have one score at each value.
    let groupings = [Grouping::TextLabels, Grouping::Labels, Grouping::NameWithoutDigits];
    let across_models = groupings.into_iter().map(points).find(|points| {
        let mut seen = HashSet::new();
        points.iter().all(|point| seen.insert((&point.group, &point.mode, point.x.to_bits())))
    });
    let points = across_models.unwrap_or_else(|| points(Grouping::Name));
    draw(table, &format!("sweep-{axis}"), &format!("score against {axis}"), axis, points)
}

fn group(table: &Table, cell: &CellSummary, axis: &str, grouping: Grouping) -> String {
    let is_label = |name: &str| table.is_label(cell, name);
    let grouping = if is_label(axis) { grouping } else { Grouping::Name };
    let tells_apart = |(name, value): &(&String, &Label)| match grouping {
        _ if *name == axis => false,
        Grouping::TextLabels => !is_label(name) || value.number().is_none(),
        Grouping::Labels | Grouping::NameWithoutDigits => true,
        Grouping::Name => !is_label(name),
    };
    let name = match grouping {
        Grouping::TextLabels | Grouping::Labels => String::new(),
        Grouping::NameWithoutDigits => cell.model.replace(|c: char| c.is_ascii_digit(), ""),
        Grouping::Name => cell.model.clone(),
    };
    labelled(name.trim_end_matches(['-', '_']), cell.sweep.iter().filter(tells_apart))
}

fn draw(
    table: &Table,
    kind: &str,
    subject: &str,
    x_axis: &str,
    points: Vec<Point>,
) -> Option<Figure> {
    let modes = IndexSet::<String>::from_iter(points.iter().map(|point| point.mode.clone()));
    let mut lines = IndexMap::<_, Vec<_>>::new();
    let x = NumberScale::spreading(points.iter().map(|point| point.x));
    for Point { group, mode, x, y } in points {
        lines.entry((group, mode)).or_default().push((x, y));
    }
    if lines.values().all(|points| points.len() < 2) {
        return None;
    }
    // With several modes, colour is theirs, and each model has a panel.
    let one_panel = lines.len() <= MOST_LINES_IN_A_PANEL && modes.len() == 1;
    let (mut looks, mut panels) =
        (IndexMap::<String, usize>::new(), IndexMap::<String, Vec<Line>>::new());
    for ((group, mode), mut points) in lines {
        let (printed, own_look) =
            (table.summary.info.printed(&mode), table.first_free_look() + looks.len());
        let (title, name, look) = match one_panel && !group.is_empty() {
            false => (group, printed.to_owned(), table.look_of(&mode)),
            true => (String::new(), group, None),
        };
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        panels
            .entry(title)
            .or_default()
            .push(Line { look: *looks.entry(name).or_insert(look.unwrap_or(own_look)), points });
    }
    let mut frame = table.frame(subject, &[super::INTERVALS]);
    frame.notes.extend(left_out_note(table));
    let chart = LinePanels {
        frame,
        x_axis: x.title(x_axis),
        x,
        y_axis: SCORE_AXIS.to_owned(),
        series: looks.into_iter().map(|(name, look)| Series { name, look }).collect(),
        panels: panels.into_iter().map(|(title, lines)| Panel { title, lines }).collect(),
        reference: table.chance(),
    };
    Some(Figure::new(kind, subject, chart.draw()))
}
