//! The tables that answer for a whole sweep: the leaderboard across datasets, and what each context
//! mode scores and takes.

use super::{NONE, Table, dollars, labels, p_value, plus_minus};
use crate::{CellSummary, OverallScore, Summary, axes};

/// Leaves out the columns of names in which all rows agree, but never the model's.
fn named_rows<'a>(
    title: &str,
    rows: impl Iterator<Item = [&'a str; 3]>,
    sweeps: &[&'a crate::Labels],
) -> Table {
    let axes = axes(sweeps.iter().copied());
    let mut table = Table::new(title, &[&["dataset", "model", "mode"], &*axes].concat(), &[]);
    table.rows = rows
        .zip(sweeps)
        .map(|(names, sweep)| {
            names.map(String::from).into_iter().chain(labels(&axes, sweep)).collect()
        })
        .collect();
    for column in (0..table.labels).rev().filter(|column| *column != 1) {
        if table.rows.windows(2).all(|pair| pair[0][column] == pair[1][column]) {
            let (name, value) = (
                table.header.remove(column),
                table.rows.iter_mut().map(|row| row.remove(column)).last(),
            );
            table.title += &value
                .filter(|it| !it.is_empty() && it != NONE)
                .map(|it| format!(", {name} {it}"))
                .unwrap_or_default();
            table.labels -= 1;
        }
    }
    table
}

pub(super) fn leaderboard(summary: &Summary) -> Option<Table> {
    let mut rows = Vec::from_iter(&summary.overall);
    if summary.is_ordered {
        rows.sort_by_key(|row| row.cells.iter().flatten().next().copied());
    }
    rows.iter().find(|row| row.estimate.is_some())?;
    let names = rows.iter().map(|row| ["", &*row.model, &*row.context_mode]);
    let mut table =
        named_rows("Overall", names, &Vec::from_iter(rows.iter().map(|row| &row.sweep)));
    let column = |show: fn(&OverallScore) -> Option<String>| {
        Vec::from_iter(rows.iter().map(|row| show(row)))
    };
    for (at, dataset) in summary.info.datasets.iter().enumerate() {
        let score = |row: &&OverallScore| summary.cells.get((*row.cells.get(at)?)?)?.score;
        table.column(
            &dataset.name,
            rows.iter().map(|row| Some(format!("{:.1}", 100.0 * score(row)?))),
        );
    }
    table.column("mean", column(|row| Some(plus_minus(&row.estimate?))));
    table.column("rank", column(|row| Some(row.rank?.to_string())));
    table.column("behind first", column(plus_minus_points));
    table.column("p (Holm)", column(|row| row.p_holm.map(p_value)));
    if rows.iter().any(|row| row.full_cost_usd > Some(0.0)) {
        table.column("cost", column(|row| row.full_cost_usd.map(dollars)));
    }
    if rows.iter().any(|row| row.left_out > 0) {
        table.column("left out", column(|row| Some(row.left_out.to_string())));
    }
    table.notes.push("Scores in %, with 95% intervals. Each dataset counts alike. Differences are paired by item.".into());
    let any = |holds: fn(&OverallScore) -> bool| rows.iter().any(|row| holds(row));
    let caveats = [
        (any(|row| row.estimate.is_none()), "A row that lacks a dataset has no mean."),
        (
            any(|row| row.estimate.is_some() && row.rank.is_none()),
            "A row has no rank if units that failed or did not run could change its place.",
        ),
        (
            any(|row| row.full_cost_usd != row.cost_usd),
            "The cost is that of the row alone, with its helpers.",
        ),
        (
            summary.cells.iter().any(|cell| cell.too_long > 0),
            "A prompt that was too long for a model counts as 0.",
        ),
        (
            summary.cells.iter().any(|cell| cell.stopped.is_some()),
            "Rows that stopped early are ordered by the items that they share.",
        ),
    ];
    table.notes.extend(caveats.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()));
    Some(table)
}

fn plus_minus_points(row: &OverallScore) -> Option<String> {
    let behind = row.behind_best?;
    Some(format!(
        "{:.1} ±{:.1}",
        100.0 * behind.mean,
        100.0 * (behind.mean - behind.ci_low).max(behind.ci_high - behind.mean)
    ))
}

/// Each model's modes stand together, in the order of the grid.
pub(super) fn methods(summary: &Summary) -> Table {
    let mut cells = Vec::from_iter(summary.cells.iter().filter(|cell| cell.scored > 0));
    let place = |cell: &CellSummary| {
        summary.cells.iter().position(|it| {
            (&it.dataset, &it.model, &it.sweep) == (&cell.dataset, &cell.model, &cell.sweep)
        })
    };
    cells.sort_by_cached_key(|cell| place(cell));
    let names = cells.iter().map(|cell| [&*cell.dataset, &cell.model, &cell.context_mode]);
    let mut table =
        named_rows("Methods", names, &Vec::from_iter(cells.iter().map(|cell| &cell.sweep)));
    let column = |show: &dyn Fn(&CellSummary) -> Option<String>| {
        Vec::from_iter(cells.iter().map(|cell| show(cell)))
    };
    let per_unit = |cell: &CellSummary, tokens: u64| {
        Some(format!("{:.0}", tokens as f64 / cell.scored as f64))
    };
    let seconds = |ms: Option<u32>| Some(format!("{:.2}", f64::from(ms?) / 1000.0));
    table.column("score", column(&|cell| Some(plus_minus(&cell.estimate()?))));
    table.column("tokens in", column(&|cell| per_unit(cell, cell.input_tokens)));
    table.column("out", column(&|cell| per_unit(cell, cell.output_tokens)));
    table.column("helper", column(&|cell| per_unit(cell, cell.context_tokens?)));
    table.column(
        "per 1,000",
        column(&|cell| Some(dollars(1000.0 * cell.full_cost_usd? / cell.scored as f64))),
    );
    table.column("median s", column(&|cell| seconds(cell.median_latency_ms)));
    table.column("p95 s", column(&|cell| seconds(cell.p95_latency_ms)));
    if cells.iter().any(|cell| cell.left_out() + cell.too_long > 0) {
        table.column(
            "unanswered",
            column(&|cell| Some((cell.left_out() + cell.too_long).to_string())),
        );
    }
    table.notes.push(
        "Scores in %, with 95% intervals. Tokens are for one answer, and dollars for 1,000, helpers included. \
         Latency includes a memory system's recall, but not its building."
            .into(),
    );
    table
}
