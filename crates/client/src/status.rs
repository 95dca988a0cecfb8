//! A run's status as words and as JSON, and how it stands to a summary.

use evalsweep_core::Role;
use evalsweep_proto::v1::{
    CellStatus, ModelStatus, RunState, RunStatus, Spending, StatusResponse, WaitReason,
};
use evalsweep_results::{CellSummary, DatasetInfo, RunInfo, Stop, Summary};
use serde_json::{Value, json};

use crate::Counts;

/// Nothing, if no price is known.
pub fn spent<'a>(spending: impl IntoIterator<Item = &'a Spending>) -> Option<f64> {
    // That a program itself is free says nothing of what its calls cost.
    let is_telling =
        |it: &&Spending| it.cost_usd != Some(0.0) || !Role::is_program_itself(&it.role, &it.model);
    spending.into_iter().filter(is_telling).filter_map(|it| it.cost_usd).reduce(|a, b| a + b)
}

pub fn spent_on(run: &RunStatus, model: &ModelStatus) -> Option<f64> {
    let tested = Role::Tested.to_string();
    spent(run.spending.iter().filter(|spent| spent.role == tested && spent.model == model.name))
}

pub fn waiting_for(reason: WaitReason) -> Option<&'static str> {
    match reason {
        WaitReason::None => None,
        WaitReason::Turn => Some("turn"),
        WaitReason::NoWorker => Some("worker"),
        WaitReason::Limit => Some("limit"),
        WaitReason::Batch => Some("batch"),
        WaitReason::Store => Some("store"),
        WaitReason::Budget => Some("budget"),
        WaitReason::Refused => Some("key"),
        WaitReason::Gpu => Some("gpu"),
        WaitReason::Look => Some("look"),
        WaitReason::Paused => Some("resume"),
        WaitReason::Others => Some("others"),
    }
}

pub fn state(run: &RunStatus) -> &'static str {
    match run.state() {
        RunState::Unspecified => "unknown",
        RunState::Running => "running",
        RunState::Finished => "finished",
        RunState::Stopped => "stopped",
        RunState::Cancelled => "cancelled",
    }
}

/// The scores so far, and nothing else.
pub fn to_summary(run: &RunStatus) -> Summary {
    let cell = |cell: &CellStatus| CellSummary {
        dataset: cell.dataset.clone(),
        model: cell.model.clone(),
        context_mode: cell.context_mode.clone(),
        sweep: cell.labels(),
        planned: cell.planned,
        scored: cell.scored,
        skipped: cell.skipped,
        clusters: cell.clusters,
        score: cell.score,
        ci_low: cell.ci_low,
        ci_high: cell.ci_high,
        full_ci_low: cell.full_ci_low,
        full_ci_high: cell.full_ci_high,
        stopped: Stop::ALL.into_iter().find(|stop| stop.name() == cell.stopped),
        best: cell.best,
        ..CellSummary::default()
    };
    let datasets = run.cells.chunk_by(|a, b| a.dataset == b.dataset);
    let datasets = datasets
        .map(|cells| DatasetInfo { name: cells[0].dataset.clone(), ..DatasetInfo::default() });
    Summary {
        info: RunInfo { name: run.run.clone(), datasets: datasets.collect(), ..RunInfo::default() },
        cells: run.cells.iter().map(cell).collect(),
        ..Summary::default()
    }
}

/// The status of a run that is not running, by what it last wrote.
pub fn from_summary(summary: &Summary) -> RunStatus {
    let model = |model: &evalsweep_results::ModelInfo| {
        let sum = |count: fn(&CellSummary) -> u64| {
            summary
                .cells
                .iter()
                .filter(|cell| cell.model == model.name)
                .map(count)
                .fold(0, u64::saturating_add)
        };
        ModelStatus {
            name: model.name.clone(),
            id: model.id.clone(),
            planned: sum(|cell| cell.planned.saturating_sub(cell.skipped)),
            ok: sum(|cell| {
                cell.scored.saturating_add(cell.half_done).saturating_sub(cell.no_answer)
            }),
            no_answer: sum(|cell| cell.no_answer),
            too_long: sum(|cell| cell.too_long),
            errors: sum(|cell| cell.errors),
            ..ModelStatus::default()
        }
    };
    let cell = |cell: &CellSummary| CellStatus {
        planned: cell.planned,
        scored: cell.scored,
        skipped: cell.skipped,
        clusters: cell.clusters,
        score: cell.score,
        ci_low: cell.ci_low,
        ci_high: cell.ci_high,
        full_ci_low: cell.full_ci_low,
        full_ci_high: cell.full_ci_high,
        stopped: cell.stopped.map_or("", Stop::name).to_owned(),
        best: cell.best,
        remaining: cell.not_run,
        ..CellStatus::named(cell.name())
    };
    let paid =
        summary.info.spending.iter().filter(|it| it.role != evalsweep_results::Spending::REUSED);
    let spending = paid.map(|spent| Spending {
        role: spent.role.clone(),
        model: spent.model.clone(),
        calls: spent.calls,
        input_tokens: spent.input_tokens,
        cached_tokens: spent.cached_tokens,
        cache_write_tokens: spent.cache_write_tokens,
        output_tokens: spent.output_tokens,
        cost_usd: spent.cost_usd,
        ..Spending::default()
    });
    let is_whole = summary.cells.iter().all(|cell| cell.not_run == 0);
    RunStatus {
        run: summary.info.name.clone(),
        state: if is_whole { RunState::Finished } else { RunState::Stopped }.into(),
        models: summary.info.models.iter().map(model).collect(),
        cells: summary.cells.iter().map(cell).collect(),
        spending: spending.collect(),
        budget_usd: summary.info.grid["budget_usd"].as_f64(),
        ..RunStatus::default()
    }
}

fn cell_json(cell: &CellStatus) -> Value {
    json!({
        "dataset": cell.dataset,
        "model": cell.model,
        "context_mode": cell.context_mode,
        "sweep": cell.labels(),
        "planned": cell.planned,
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
    "waiting_for": waiting_for(cell.wait_reason()),
    "reason": Some(&cell.reason).filter(|it| !it.is_empty()),
    })
}

pub fn to_json(answer: &StatusResponse) -> Value {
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
    let limits = answer.limits.iter().map(|limit| {
        json!({
            "scope": limit.scope,
            "in_flight": limit.in_flight,
            "concurrency": limit.concurrency,
            "requests_per_minute": limit.requests_per_minute,
            "tokens_per_minute": limit.tokens_per_minute,
            "requests": limit.requests,
            "tokens": limit.tokens,
            "throttled": limit.throttled,
        })
    });
    json!({
        "workers": answer.workers,
        "warnings": answer.warnings,
        "runs": runs,
        "nodes": Value::from_iter(nodes),
        "limits": Value::from_iter(limits),
    })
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
        "waiting_for": waiting_for(model.wait_reason()),
        "reason": text(&model.reason),
        "last_error": text(&model.last_error),
    })
}
