//! `score`: a run whose models are answers made elsewhere.

use anyhow::Result;
use evalsweep_client::ingest::Source;
use evalsweep_grid::{Overrides, Sweep};

use super::run::{Job, execute};
use crate::{
    args::ScoreArgs,
    environment,
    exit::{Exit, bad_input},
};

pub async fn score(args: ScoreArgs) -> Result<Exit> {
    let flags = Overrides {
        // A stand-in, until the predictions have been read.
        models: vec!["recorded/answers".to_owned()],
        context_modes: vec!["raw".to_owned()],
        seeds: vec!["0".to_owned()],
        datasets: vec![args.dataset.to_string_lossy().into_owned()],
        judge: args.judge,
        max_items: args.max_items,
        budget_usd: args.budget_usd,
        ..Overrides::default()
    };
    let Sweep { name, mut grid, mut datasets, .. } =
        Sweep::load(None, &environment::variables(), flags).map_err(bad_input)?;
    let mut dataset = datasets.swap_remove(0);
    (dataset.path, dataset.task) = (args.dataset, args.task);
    let source = Source { dataset, predictions: args.predictions };
    grid.models = source.recorded_models()?;
    execute(Job { name, grid, sources: vec![source], detach: false }, &args.execution).await
}
