//! A dataset's scores as the grid that they are: models by context modes.

use std::collections::HashMap;

use super::{NONE, Table, dollars, labels, plus_minus, scores};
use crate::{CellSummary, DatasetInfo, Names, Stop, Summary, axes};

pub(super) const MARKS: [char; 4] = ['*', '†', '‡', '§'];

/// Nothing for one mode, of which the leaderboard says more in the same room.
pub(super) fn table(summary: &Summary, dataset: &DatasetInfo) -> Option<Table> {
    Some(always(summary, dataset)).filter(|table| table.header.len() > table.labels + 1)
}

pub(super) fn always(summary: &Summary, dataset: &DatasetInfo) -> Table {
    let cells = summary.leaderboard(&dataset.name);
    let (mut modes, axes) = (Names::default(), axes(cells.iter().map(|cell| &cell.sweep)));
    for cell in summary.cells.iter().filter(|cell| cell.dataset == dataset.name) {
        modes.id(&cell.context_mode);
    }
    let is_race = cells.iter().any(|cell| cell.best == Some(true));
    let has_rivals = cells.iter().filter(|cell| cell.group.is_some()).count() > 1;
    let marked = |cell: &CellSummary| {
        let leads =
            if is_race { cell.best == Some(true) } else { has_rivals && cell.group == Some(1) };
        [leads, cell.left_out() > 0, cell.stopped.is_some(), cell.too_long > 0]
    };
    let marks = |cell: &CellSummary| {
        String::from_iter(MARKS.into_iter().zip(marked(cell)).filter(|it| it.1).map(|it| it.0))
    };
    let room = cells.iter().map(|cell| marks(cell).chars().count()).max().unwrap_or(0);

    let reach_width = cells
        .iter()
        .filter_map(|cell| reach(cell))
        .filter(|it| it.starts_with('±'))
        .map(|it| it.chars().count())
        .max()
        .unwrap_or(0);
    let score = |cell: &CellSummary| {
        cell.score.zip(reach(cell)).map_or(NONE.to_owned(), |(score, reach)| {
            format!("{:.1} {reach:>reach_width$}", 100.0 * score)
        })
    };

    let headings =
        Vec::from_iter((0..modes.len() as u32).map(|id| format!("{}{:room$}", modes.name(id), "")));
    let mut table = Table::new(
        scores::title(dataset),
        &[&["model"], &*axes].concat(),
        &Vec::from_iter(headings.iter().map(String::as_str)),
    );
    let mut places = HashMap::new();
    for cell in &cells {
        let place = *places.entry((&cell.model, &cell.sweep)).or_insert_with(|| {
            let names = [cell.model.clone()].into_iter().chain(labels(&axes, &cell.sweep));
            table.rows.push(names.chain(vec![String::new(); modes.len()]).collect());
            table.rows.len() - 1
        });
        let column = table.labels + modes.id(&cell.context_mode) as usize;
        table.rows[place][column] = format!("{}{:room$}", score(cell), marks(cell));
    }

    let reasons =
        Stop::ALL.into_iter().filter(|why| cells.iter().any(|it| it.stopped == Some(*why)));
    let legends = [
        if is_race { "chosen by the race" } else { "cannot be told apart from the best" },
        "has units left out",
        &format!("stopped early ({})", Vec::from_iter(reasons.map(Stop::name)).join(" or ")),
        "has prompts that were too long",
    ];
    let used = (0..MARKS.len()).filter(|mark| cells.iter().any(|cell| marked(cell)[*mark]));
    let key = Vec::from_iter(used.map(|mark| format!("{} {}", MARKS[mark], legends[mark])));
    table.notes.push("Scores in %, with the 95% interval or ± its longer side.".to_owned());
    table.notes.extend((!key.is_empty()).then(|| key.join("; ") + "."));
    table.notes.extend(summary.caveats(&dataset.name));
    table
        .notes
        .extend((0..modes.len() as u32).filter_map(|id| context_note(modes.name(id), &cells)));
    table.notes.extend(scores::savings(&cells));
    table.notes.extend(dataset.view.note.clone());
    table
}

fn reach(cell: &CellSummary) -> Option<String> {
    Some(plus_minus(&cell.estimate()?).split_once(' ')?.1.to_owned())
}

/// A mode's helpers work once for all models, so the fullest cell has their whole bill.
fn context_note(mode: &str, cells: &[&CellSummary]) -> Option<String> {
    let most = |of: fn(&CellSummary) -> Option<f64>| {
        cells.iter().filter(|it| it.context_mode == mode).filter_map(|it| of(it)).reduce(f64::max)
    };
    let cost = most(|cell| cell.context_cost_usd).map(|usd| format!(" and {}", dollars(usd)));
    Some(format!(
        "Making the context of {mode} took {:.1} s{}.",
        most(|cell| cell.context_seconds)?,
        cost.unwrap_or_default()
    ))
}
