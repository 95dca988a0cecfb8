//! What the summaries and the report are told about a run.

use evalsweep_grid::{Dataset, Grid, Hasher, Model, Price, Role, RunSpec, Usage};
use evalsweep_proto::v1;
use evalsweep_results::{DatasetInfo, ModelInfo, PlannedCell, RunInfo, Spending, View};
use serde::Deserialize;
use serde_json::json;

use crate::{
    ClientError, Result,
    notes::{DatasetNotes, Notes},
};

pub fn run_info(spec: &RunSpec, status: &v1::RunStatus) -> Result<RunInfo> {
    let (grid, notes) = (&spec.grid, Notes::of(spec)?);
    let datasets = || spec.datasets.iter().zip(&notes.datasets);
    let mut shown = json!(grid);
    shown["datasets"] = datasets()
        .map(|(dataset, notes)| {
            json!({
                "name": dataset.name,
                "task": dataset.task.kind,
                "items": notes.items,
                "max_items": notes.selection.max_items,
                "sample": notes.selection.sample,
            })
        })
        .collect();
    Ok(RunInfo {
        name: status.run.clone(),
        grid: shown,
        datasets: datasets()
            .map(|(d, notes)| dataset_info(grid, d, notes))
            .collect::<Result<_>>()?,
        models: grid.models.iter().map(model_info).collect(),
        planned: datasets().flat_map(|(d, notes)| cells(grid, d, notes.items)).collect(),
        spending: status.spending.iter().map(|spent| spending(grid, spent)).collect(),
    })
}

fn dataset_info(grid: &Grid, dataset: &Dataset, notes: &DatasetNotes) -> Result<DatasetInfo> {
    let is_judged = dataset.roles.iter().flatten().any(|role| *role == Role::Judge);
    let judge = grid.helpers.get(&Role::Judge).filter(|_| is_judged).map(Model::identity);
    let view = Option::<View>::deserialize(&notes.view);
    let mut view = view.map_err(ClientError::damaged("a task's view"))?.unwrap_or_default();
    view.note = view.note.filter(|_| judge.is_none());
    Ok(DatasetInfo {
        name: dataset.name.clone(),
        title: notes.title.clone(),
        hash: notes.content.to_string(),
        settings: Hasher::new("task").json(&(&dataset.task, judge)).finish().to_string(),
        chance: notes.chance,
        view,
    })
}

fn model_info(model: &Model) -> ModelInfo {
    ModelInfo {
        name: model.name.clone(),
        id: model.id.clone(),
        settings: model.identity().to_string(),
        baseline: model.endpoint() == "baseline",
    }
}

fn cells(grid: &Grid, dataset: &Dataset, items: u64) -> impl Iterator<Item = PlannedCell> {
    grid.models.iter().flat_map(move |model| {
        grid.context_modes.iter().map(move |mode| PlannedCell {
            dataset: dataset.name.clone(),
            model: model.name.clone(),
            context_mode: mode.to_string(),
            planned: items * grid.seeds.len() as u64,
        })
    })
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
    Some((without - with) * scale)
}
