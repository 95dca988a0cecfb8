//! What the summaries and the report are told about a run.

use evalsweep_core::{Cell, Grid, Model, Price, Role, RunSpec, Usage};
use evalsweep_proto::v1;
use evalsweep_results::{
    DatasetInfo, ModelInfo, PlannedCell, RunInfo, Spending, Stop, StopRuling, TaskDisplay,
};
use serde::Deserialize;
use serde_json::json;

use crate::{ClientError, Result};

pub fn run_info(spec: &RunSpec, status: &v1::RunStatus) -> Result<RunInfo> {
    let (grid, mut shown) = (&spec.grid, json!(spec.grid));
    // A setting that the grid states for all is shown only where it was sent.
    for (model, shown) in
        grid.models.iter().zip(shown["models"].as_array_mut().into_iter().flatten())
    {
        if let Some(settings) = shown["settings"].as_object_mut() {
            settings.retain(|setting, _| !model.ignores(setting));
        }
    }
    shown["datasets"] = (spec.datasets.iter())
        .map(|dataset| {
            json!({
                "name": dataset.name,
                "task": dataset.task.kind,
                "sweep": dataset.sweep,
                "items": dataset.items,
                "max_items": dataset.selection.max_items,
                "sample": dataset.selection.sample,
            })
        })
        .collect();
    let by_dataset = spec.cells.raw.chunk_by(|a, b| a.dataset.name == b.dataset.name);
    Ok(RunInfo {
        name: status.run.clone(),
        is_under_way: false,
        display_names: grid.display_names.clone(),
        evalsweep_version: env!("CARGO_PKG_VERSION").to_owned(),
        identities: status.identities.clone(),
        grid: shown,
        datasets: by_dataset.map(dataset_info).collect::<Result<_>>()?,
        models: grid.models.chunk_by(|a, b| a.name == b.name).map(model_info).collect(),
        planned: (spec.cells.iter().enumerate())
            .map(|(at, cell)| PlannedCell {
                ruling: status.cells.get(at).and_then(ruling),
                ..PlannedCell::new(cell, spec)
            })
            .collect(),
        spending: status.spending.iter().map(|spent| spending(grid, spent)).collect(),
        stopped_by_budget_usd: status
            .budget_usd
            .filter(|_| status.cells.iter().any(|it| it.wait_reason() == v1::WaitReason::Budget)),
    })
}

fn ruling(cell: &v1::CellStatus) -> Option<StopRuling> {
    let stopped = Stop::ALL.into_iter().find(|stop| stop.name() == cell.stopped);
    (stopped.is_some() || cell.best.is_some()).then_some(StopRuling {
        stopped,
        best: cell.best,
        skipped: cell.skipped,
        looks: cell.looks,
        full_ci: stopped.and(cell.full_ci_low.zip(cell.full_ci_high)),
    })
}

fn dataset_info(cells: &[Cell]) -> Result<DatasetInfo> {
    let (cell, dataset) = (&cells[0], &cells[0].dataset);
    let view = Option::<TaskDisplay>::deserialize(&dataset.view);
    let mut view =
        view.map_err(ClientError::damaged("a task's view"))?.unwrap_or_else(TaskDisplay::default);
    view.note = view.note.filter(|_| !cell.helpers.contains_key(&Role::Judge));
    Ok(DatasetInfo {
        name: dataset.name.clone(),
        task: dataset.task.kind.clone(),
        title: dataset.title.clone(),
        hash: dataset.content.to_string(),
        commit: dataset.commit.clone(),
        settings: if dataset.sweep.is_empty() {
            cell.ingredients()["task"].to_string()
        } else {
            String::new()
        },
        chance: dataset.chance,
        view,
    })
}

fn model_info(variants: &[Model]) -> ModelInfo {
    let (model, is_swept) =
        (&variants[0], variants.iter().any(|it| !it.sweep.is_empty() || !it.datasets.is_empty()));
    ModelInfo {
        name: model.name.clone(),
        id: model.id.clone(),
        settings: if is_swept { String::new() } else { model.identity().to_string() },
        labels: model.labels.clone(),
        baseline: model.endpoint() == "baseline",
    }
}

fn spending(grid: &Grid, spent: &v1::Spending) -> Spending {
    let role = Role::from(spent.role.clone());
    let (role, model) = match role {
        Role::Tested => (Spending::TESTED, grid.models.iter().find(|m| m.name == spent.model)),
        helper => (&*spent.role, grid.helpers.get(&helper).filter(|m| m.name == spent.model)),
    };
    Spending {
        role: role.to_owned(),
        model: spent.model.clone(),
        calls: spent.calls,
        input_tokens: spent.input_tokens,
        cached_tokens: spent.cached_tokens,
        cache_write_tokens: spent.cache_write_tokens,
        output_tokens: spent.output_tokens,
        cost_usd: spent.cost_usd,
        list_cost_usd: spent.list_cost_usd,
        cache_unreported: spent.cache_unreported,
        server_cache_share: spent.server_cache_share,
        saved_usd: model.and_then(|model| cache_saving(model.price.as_ref()?, spent)),
    }
}

/// Totals do not tell which calls were batched or in a dearer tier, so the saving at list price
/// is scaled to the actual bill.
fn cache_saving(price: &Price, spent: &v1::Spending) -> Option<f64> {
    let list = Price { long: None, ..price.clone() };
    let plain =
        Usage { input: spent.input_tokens, output: spent.output_tokens, ..Usage::default() };
    let cached =
        Usage { cached: spent.cached_tokens, cache_write: spent.cache_write_tokens, ..plain };
    let (without, with) = (list.cost(&plain, false), list.cost(&cached, false));
    let scale = if with > 0.0 { spent.cost_usd? / with } else { 1.0 };
    // Sums of floats differ in their last digits, which is no saving.
    Some(((without - with) * scale * 1e9).round() / 1e9 + 0.0)
}
