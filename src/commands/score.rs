//! `score`: a run whose models are answers made elsewhere.

use anyhow::Result;
use evalsweep_client::ingest::Source;
use evalsweep_grid::{Overrides, Sweep};

use super::run::{Job, execute};
use crate::{
    args::ScoreArgs,
    environment,
    exit::{Exit, bad_input},
    terminal,
};

pub async fn score(args: ScoreArgs) -> Result<Exit> {
    let flags = Overrides {
        // A stand-in, until the predictions have been read.
        models: vec!["recorded/answers".to_owned()],
        context_modes: vec!["raw".to_owned()],
        seeds: vec!["0".to_owned()],
        datasets: vec![args.dataset.to_string_lossy().into_owned()],
        judge: args.judge,
        max_items: args.items.max_items,
        sample: args.items.sample,
        budget_usd: args.budget_usd,
        ..Overrides::default()
    };
    let Sweep { name, mut grid, mut datasets, .. } =
        Sweep::load(None, &environment::variables(), flags).map_err(bad_input)?;
    let mut dataset = datasets.swap_remove(0);
    (dataset.path, dataset.task) = (args.dataset, args.items.task);
    grid.models = evalsweep_tasks::recorded_models(&args.predictions).map_err(bad_input)?;
    let sources = vec![Source { dataset, predictions: args.predictions }];
    let exit = execute(Job { name, grid, sources, detach: false }, &args.execution).await?;
    if exit != Exit::Interrupted
        && let Some(agreement) = evalsweep_results::agreement(&args.execution.place.out)?
    {
        terminal::print(format_args!("\n{agreement}"))?;
    }
    Ok(exit)
}
