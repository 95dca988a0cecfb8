//! A dataset's leaderboard, and the tables that its view asks for.

use std::collections::BTreeSet;

use evalsweep_core::labelled;

use super::{NONE, Table, dollars, interval, labels, p_value, percent, points};
use crate::{Breakdown, CellSummary, Contrast, DatasetInfo, Estimate, Rate, Summary, axes};

/// A breakdown with more lines than this becomes a matrix, without intervals.
const MAX_LINES: usize = 24;
/// A matrix that would need more columns than this is left to `breakdown.csv`.
const MAX_COLUMNS: usize = 6;

pub(super) fn tables(summary: &Summary, dataset: &DatasetInfo) -> Vec<Table> {
    let (mut cells, view) = (summary.leaderboard(&dataset.name), &dataset.view);
    let mut tables = vec![leaderboard(summary, dataset)];
    cells.retain(|cell| cell.score.is_some());
    tables.extend(over_seeds(&dataset.name, &cells));
    tables.extend(view.contrast.iter().filter_map(|sides| contrast(&dataset.name, sides, &cells)));
    tables.extend(view.rates.iter().filter_map(|one| rate(&dataset.name, one, &cells)));
    tables.extend(view.tags.iter().filter_map(|tag| breakdown(&dataset.name, tag, &cells)));
    tables
}

pub(super) fn title(dataset: &DatasetInfo) -> String {
    let mut title = dataset.name.clone();
    if !dataset.title.is_empty() && dataset.title != dataset.name {
        title += &format!(" ({})", dataset.title);
    }
    if let Some(chance) = dataset.chance {
        title += &format!(", chance {}", percent(chance));
    }
    title
}

pub(super) fn leaderboard(summary: &Summary, dataset: &DatasetInfo) -> Table {
    let cells = &summary.leaderboard(&dataset.name);
    let axes = axes_of(cells);
    let mut table =
        Table::new(title(dataset), &headings(&axes), &["score", "95% interval", "scored"]);
    for cell in cells {
        let score = cell.score.map_or(NONE.to_owned(), percent);
        let interval = cell.estimate().as_ref().map_or(NONE.to_owned(), interval);
        table
            .rows
            .push([names(cell, &axes), vec![score, interval, cell.scored.to_string()]].concat());
    }
    if cells.iter().any(|cell| cell.stopped.is_some()) {
        let full = |cell: &&CellSummary| {
            Some(interval(&Estimate {
                ci_low: cell.full_ci_low?,
                ci_high: cell.full_ci_high?,
                ..Estimate::default()
            }))
        };
        table.column("full run", cells.iter().map(full));
        table.column("stopped", cells.iter().map(|cell| Some(cell.stopped?.name().to_owned())));
        table.notes.push("`full run` is the interval for the score that all of this dataset would give; `95% interval` is for new items like these.".to_owned());
    }
    table.column(
        "best",
        cells.iter().map(|cell| Some(if cell.best? { "yes" } else { "no" }.to_owned())),
    );
    table.column(
        "context time",
        cells.iter().map(|cell| Some(format!("{:.1} s", cell.context_seconds?))),
    );
    table.column("context cost", cells.iter().map(|cell| cell.context_cost_usd.map(dollars)));
    table.column("of it building", cells.iter().map(|cell| cell.build_cost_usd.map(dollars)));
    table.notes.extend(savings(cells));
    table.notes.extend(summary.caveats(&dataset.name));
    if cells.iter().any(|cell| cell.too_long > 0) {
        table.column("too long", cells.iter().map(|cell| Some(cell.too_long.to_string())));
        table.column(
            "on readable prompts",
            cells.iter().map(|cell| Some(percent(cell.readable?.mean))),
        );
    }
    table.column("left out", cells.iter().map(|cell| Some(left_out(cell))));
    table.column("no answer", cells.iter().map(|cell| Some(cell.no_answer.to_string())));
    for stage in &dataset.view.stages {
        table.column(stage, cells.iter().map(|cell| Some(percent(cell.metrics.get(stage)?.mean))));
    }
    if cells.iter().any(|cell| cell.cost_usd.is_some_and(|cost| cost > 0.0)) {
        table.column("cost", cells.iter().map(|cell| cell.cost_usd.map(dollars)));
    }
    if cells.iter().filter(|cell| cell.group.is_some()).count() > 1 {
        table.column("group", cells.iter().map(|cell| Some(cell.group?.to_string())));
        table.notes.push("Cells of one group cannot be told apart from its best.".to_owned());
    }
    table.notes.extend(dataset.view.note.clone());
    table
}

/// What a rule saved, at each cell's own mean cost.
pub(super) fn savings(cells: &[&CellSummary]) -> Option<String> {
    let (skipped, planned) = cells.iter().fold((0u64, 0u64), |sum, cell| {
        (sum.0.saturating_add(cell.skipped), sum.1.saturating_add(cell.planned))
    });
    let saved = |cell: &&CellSummary| {
        Some(
            cell.cost_usd? * cell.skipped as f64
                / cell.planned.saturating_sub(cell.skipped).max(1) as f64,
        )
    };
    let saved = Some(cells.iter().filter_map(saved).sum::<f64>()).filter(|usd| *usd > 0.0);
    let saved = saved.map(|usd| format!(", and saved about {}", dollars(usd))).unwrap_or_default();
    (skipped > 0).then(|| {
        format!(
            "Stopping early skipped {skipped} of {planned} units ({}){saved}.",
            percent(skipped as f64 / planned as f64)
        )
    })
}

fn left_out(cell: &CellSummary) -> String {
    let causes = [(cell.errors, "error"), (cell.not_run, "not run"), (cell.half_done, "half done")];
    let present = causes.iter().filter(|(count, _)| *count > 0);
    let causes: Vec<_> = present.map(|(count, cause)| format!("{count} {cause}")).collect();
    if causes.is_empty() { "0".to_owned() } else { causes.join(", ") }
}

fn axes_of<'a>(cells: &[&'a CellSummary]) -> Vec<&'a str> {
    axes(cells.iter().map(|cell| &cell.sweep))
}

fn headings<'a>(axes: &[&'a str]) -> Vec<&'a str> {
    [&["model", "mode"], axes].concat()
}

fn names(cell: &CellSummary, axes: &[&str]) -> Vec<String> {
    [cell.model.clone(), cell.context_mode.clone()]
        .into_iter()
        .chain(labels(axes, &cell.sweep))
        .collect()
}

/// A table with a row for each cell, to which `fill` adds columns; `None` if it adds none.
fn by_cell(title: String, cells: &[&CellSummary], fill: impl FnOnce(&mut Table)) -> Option<Table> {
    let axes = axes_of(cells);
    let mut table = Table::new(title, &headings(&axes), &[]);
    table.rows = cells.iter().map(|cell| names(cell, &axes)).collect();
    fill(&mut table);
    if table.header.len() == table.labels {
        return None;
    }
    if cells.iter().any(|cell| cell.left_out() > 0) {
        table.column("left out", cells.iter().map(|cell| Some(cell.left_out().to_string())));
    }
    Some(table)
}

fn in_full(estimate: Estimate) -> String {
    format!("{} {} n={}", percent(estimate.mean), interval(&estimate), estimate.n)
}

fn over_seeds(dataset: &str, cells: &[&CellSummary]) -> Option<Table> {
    let k = cells.iter().filter_map(|cell| Some(cell.pass_at_k.last()?.k)).max()?;
    by_cell(format!("{dataset}: over {k} seeds"), cells, |table| {
        let passes = cells.iter().map(|cell| cell.pass_at_k.iter().find(|it| it.k == k));
        table.column(&format!("pass@{k}"), passes.map(|it| Some(in_full(it?.estimate))));
        table.column("majority vote", cells.iter().map(|cell| cell.majority_vote.map(in_full)));
    })
}

fn contrast(dataset: &str, sides: &Contrast, cells: &[&CellSummary]) -> Option<Table> {
    by_cell(format!("{dataset}: {} against {}", sides.first, sides.second), cells, |table| {
        let scores = || cells.iter().map(|cell| cell.contrast.unwrap_or_default());
        let gap = |gap: Estimate| format!("{} {}", points(gap.mean), interval(&gap));
        table.column(&sides.first, scores().map(|scores| scores.first.map(in_full)));
        table.column(&sides.second, scores().map(|scores| scores.second.map(in_full)));
        table.column("gap (points)", scores().map(|scores| scores.gap.map(gap)));
    })
}

fn rate(dataset: &str, rate: &Rate, cells: &[&CellSummary]) -> Option<Table> {
    let name = if rate.title.is_empty() { &rate.metric } else { &rate.title };
    let chance = rate.null.map(|null| format!(", chance {}", percent(null))).unwrap_or_default();
    by_cell(format!("{dataset}: {name}{chance}"), cells, |table| {
        let tests = || cells.iter().map(|cell| cell.rate(&rate.metric));
        table.column("rate", tests().map(|test| Some(percent(test?.estimate.mean))));
        table.column("95% interval", tests().map(|test| Some(interval(&test?.estimate))));
        table.column(
            "count",
            tests().map(|test| Some(format!("{}/{}", test?.hits, test?.estimate.n))),
        );
        table.column("p (above chance)", tests().map(|test| test?.p_value.map(p_value)));
    })
}

fn breakdown(dataset: &str, tag: &str, cells: &[&CellSummary]) -> Option<Table> {
    let title = format!("{dataset}: score by {tag}");
    let parts = cells.iter().flat_map(|cell| parts_by(cell, tag));
    let values: BTreeSet<_> = parts.map(|part| part.value.as_str()).collect();
    let brief = |cell: &CellSummary, value: &str| {
        let score = parts_by(cell, tag).find(|part| part.value == value)?.score;
        Some(format!("{} n={}", percent(score.mean), score.n))
    };
    if values.len() < 2 {
        return None;
    }
    if values.len() * cells.len() <= MAX_LINES {
        return Some(breakdown_lines(title, tag, cells));
    }
    if values.len() <= MAX_COLUMNS {
        return by_cell(title, cells, |table| {
            for value in values {
                table.column(value, cells.iter().map(|cell| brief(cell, value)));
            }
        });
    }
    let mut table = Table::new(title, &[tag], &[]);
    if cells.len() <= MAX_COLUMNS {
        table.rows = values.iter().map(|&value| vec![value.to_owned()]).collect();
        for cell in cells {
            table.column(
                &format!("{}, {}", labelled(&cell.model, &cell.sweep), cell.context_mode),
                values.iter().map(|value| brief(cell, value)),
            );
        }
    } else {
        table.notes.push(format!(
            "{} values by {} cells: see breakdown.csv.",
            values.len(),
            cells.len()
        ));
    }
    Some(table)
}

fn breakdown_lines(title: String, tag: &str, cells: &[&CellSummary]) -> Table {
    let axes = axes_of(cells);
    let mut table = Table::new(
        title,
        &[headings(&axes), vec![tag]].concat(),
        &["score", "95% interval", "scored"],
    );
    for cell in cells {
        for Breakdown { value, score, .. } in parts_by(cell, tag) {
            let numbers =
                [value.clone(), percent(score.mean), interval(score), score.n.to_string()];
            table.rows.push([names(cell, &axes), numbers.to_vec()].concat());
        }
    }
    table
}

fn parts_by<'a>(cell: &'a CellSummary, tag: &str) -> impl Iterator<Item = &'a Breakdown> {
    cell.breakdowns.iter().filter(move |part| part.tag == tag)
}
