//! What a coordinator says of its runs, for people and for programs.

use evalsweep_client::Counts;
use evalsweep_grid::Role;
use evalsweep_proto::v1::{
    CellStatus, GpuNode, Hindrance, ModelStatus, RunState, RunStatus, Spending, StatusResponse,
};
use serde_json::{Value, json};

use super::format::{duration, money, table};

/// Nothing, if no price is known.
pub fn spent<'a>(spending: impl IntoIterator<Item = &'a Spending>) -> Option<f64> {
    spending.into_iter().filter_map(|spent| spent.cost_usd).reduce(|sum, cost| sum + cost)
}

fn spent_on(run: &RunStatus, model: &ModelStatus) -> Option<f64> {
    let tested = Role::Tested.to_string();
    spent(run.spending.iter().filter(|spent| spent.role == tested && spent.model == model.name))
}

pub fn waiting_for(model: &ModelStatus) -> Option<&'static str> {
    match model.hindrance() {
        Hindrance::None => None,
        Hindrance::NoWorker => Some("worker"),
        Hindrance::Limit => Some("limit"),
        Hindrance::Batch => Some("batch"),
        Hindrance::Store => Some("store"),
        Hindrance::Budget => Some("budget"),
        Hindrance::Refused => Some("key"),
        Hindrance::Gpu => Some("gpu"),
        Hindrance::Look => Some("look"),
    }
}

fn state(run: &RunStatus) -> &'static str {
    match run.state() {
        RunState::Unspecified => "unknown",
        RunState::Running => "running",
        RunState::Finished => "finished",
        RunState::Stopped => "stopped",
        RunState::Cancelled => "cancelled",
    }
}

/// A sentence for each model that has units in error or not run, and what to do about them.
pub fn shortfalls(run: &RunStatus) -> Vec<String> {
    let mut lines = Vec::new();
    for model in &run.models {
        let (name, counts) = (&model.name, Counts::of([model]));
        if counts.errors > 0 {
            let (errors, last) = (counts.errors, &model.last_error);
            lines.push(format!("{name}: {errors} units ended in error, the last with: {last}"));
        }
        let is_stopped =
            matches!(model.hindrance(), Hindrance::Budget | Hindrance::Refused | Hindrance::Look);
        if counts.left() > 0 && is_stopped {
            lines.push(format!("{name}: {} units were not run: {}", counts.left(), model.reason));
        }
    }
    let counts = Counts::of(&run.models);
    if !counts.all_final() {
        let (open, planned) = (counts.left() + counts.errors, counts.planned);
        lines.push(format!(
            "{open} of {planned} units have no final result yet; running it again takes up only those"
        ));
    }
    lines
}

pub fn status_text(answer: &StatusResponse) -> String {
    let mut sections = vec![format!("Workers: {}. Runs: {}.", answer.workers, answer.runs.len())];
    sections.extend(answer.warnings.iter().map(|warning| format!("Warning: {warning}")));
    sections.extend((!answer.nodes.is_empty()).then(|| nodes_text(&answer.nodes)));
    sections.extend(answer.runs.iter().map(run_text));
    sections.join("\n\n")
}

fn nodes_text(nodes: &[GpuNode]) -> String {
    let row = |node: &GpuNode| {
        [
            format!("{:016x}", node.worker),
            node.gpus.to_string(),
            node.idle_gpus.to_string(),
            node.serving.join(" "),
            node.loading.join(" "),
        ]
    };
    let failures = nodes.iter().flat_map(|node| {
        node.failures.iter().map(|failure| format!("\nOn {:016x}, {failure}", node.worker))
    });
    table(["worker", "GPUs", "idle", "serving", "loading"], nodes.iter().map(row).collect())
        + &String::from_iter(failures)
}

fn run_text(run: &RunStatus) -> String {
    let Counts { planned, done, .. } = Counts::of(&run.models);
    let mut title = format!("{}: {}, {done}/{planned} units", run.run, state(run));
    let amounts = [
        ("spent", spent(&run.spending)),
        ("in doubt", Some(run.in_doubt_usd).filter(|usd| *usd > 0.0)),
        ("budget", run.budget_usd),
    ];
    for (what, usd) in amounts.into_iter().filter(|(_, usd)| usd.is_some()) {
        title += &format!(", {} {what}", money(usd));
    }
    let rows = run.models.iter().map(|model| {
        [
            model.name.clone(),
            format!("{}/{}", Counts::of([model]).done, model.planned),
            model.errors.to_string(),
            model.running.to_string(),
            format!("{:.1}", model.units_per_second),
            money(spent_on(run, model)),
            duration(model.seconds_left),
            model.reason.clone(),
        ]
    });
    let heading = ["model", "done", "failed", "running", "units/s", "spent", "left", "waiting"];
    format!("{title}\n{}{}", table(heading, rows.collect()), scores_text(&run.cells))
}

fn scores_text(cells: &[CellStatus]) -> String {
    let interval = |low: Option<f64>, high: Option<f64>| {
        low.zip(high)
            .map_or("-".into(), |(low, high)| format!("[{:.1}, {:.1}]", 100.0 * low, 100.0 * high))
    };
    let row = |cell: &CellStatus| {
        let names = [&*cell.dataset, &cell.model, &cell.context_mode, &cell.sweep];
        Some([
            Vec::from_iter(names.into_iter().filter(|name| !name.is_empty())).join(", "),
            format!("{:.1}%", 100.0 * cell.score?),
            interval(cell.ci_low, cell.ci_high),
            interval(cell.full_ci_low, cell.full_ci_high),
            cell.clusters.to_string(),
            format!("{}{}", cell.stopped, if cell.best == Some(true) { " (best)" } else { "" }),
        ])
    };
    let rows = Vec::from_iter(cells.iter().filter_map(row));
    if rows.is_empty() {
        String::new()
    } else {
        format!(
            "\n\n{}",
            table(["cell", "so far", "new items", "full run", "clusters", "stopped"], rows)
        )
    }
}

fn cell_json(cell: &CellStatus) -> Value {
    json!({
    "dataset": cell.dataset,
    "model": cell.model,
    "context_mode": cell.context_mode,
    "sweep": cell.sweep,
    "scored": cell.scored,
    "clusters": cell.clusters,
    "score": cell.score,
    "ci_low": cell.ci_low,
    "ci_high": cell.ci_high,
    "full_ci_low": cell.full_ci_low,
    "full_ci_high": cell.full_ci_high,
    "stopped": Some(&cell.stopped).filter(|it| !it.is_empty()),
    "best": cell.best,
    "skipped": cell.skipped,
    })
}

pub fn status_json(answer: &StatusResponse) -> Value {
    let runs: Vec<Value> = answer.runs.iter().map(run_json).collect();
    let nodes = answer.nodes.iter().map(|node| {
        json!({
        "worker": format!("{:016x}", node.worker),
        "gpus": node.gpus,
        "loading_gpus": node.loading_gpus,
        "idle_gpus": node.idle_gpus,
        "serving": node.serving,
        "loading": node.loading,
        "failures": node.failures,
        })
    });
    json!({ "workers": answer.workers, "warnings": answer.warnings, "runs": runs, "nodes": Value::from_iter(nodes) })
}

fn run_json(run: &RunStatus) -> Value {
    let counts = Counts::of(&run.models);
    let spending = run.spending.iter().map(|spent| {
        json!({
            "role": spent.role,
            "model": spent.model,
            "calls": spent.calls,
            "input_tokens": spent.input_tokens,
            "cached_tokens": spent.cached_tokens,
            "cache_write_tokens": spent.cache_write_tokens,
            "output_tokens": spent.output_tokens,
            "cost_usd": spent.cost_usd,
        })
    });
    json!({
        "name": run.run,
        "state": state(run),
        "planned": counts.planned,
        "done": counts.done,
        "errors": counts.errors,
        "cost_usd": spent(&run.spending),
        "in_doubt_usd": run.in_doubt_usd,
        "budget_usd": run.budget_usd,
        "models": Value::from_iter(run.models.iter().map(|model| model_json(run, model))),
        "spending": Value::from_iter(spending),
    "cells": Value::from_iter(run.cells.iter().map(cell_json)),
    })
}

fn model_json(run: &RunStatus, model: &ModelStatus) -> Value {
    let text = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    json!({
        "name": model.name,
        "id": model.id,
        "planned": model.planned,
        "done": Counts::of([model]).done,
        "ok": model.ok,
        "no_answer": model.no_answer,
        "too_long": model.too_long,
        "errors": model.errors,
        "running": model.running,
        "units_per_second": model.units_per_second,
        "seconds_left": model.seconds_left,
        "cost_usd": spent_on(run, model),
        "waiting_for": waiting_for(model),
        "reason": text(&model.reason),
        "last_error": text(&model.last_error),
    })
}
