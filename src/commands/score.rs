//! `score`: a run whose models are answers made elsewhere.

use anyhow::Result;
use evalsweep_client::ingest::Source;
use evalsweep_grid::{GridConfig, Overrides};

use super::run::{Job, execute};
use crate::{
    args::ScoreArgs,
    environment,
    exit::{Exit, bad_input},
    terminal,
};

pub async fn score(args: ScoreArgs) -> Result<Exit> {
    let flags = Overrides::default()
        // A stand-in, until the predictions have been read.
        .with("models", ["recorded/answers"])
        .with("context_modes", ["raw"])
        .with("seeds", [0])
        .with("datasets", [args.dataset.display()])
        .with("judge", args.judge)
        .with("max_items", args.items.max_items)
        .with("sample", args.items.sample)
        .with("budget_usd", args.budget_usd);
    let GridConfig { name, mut grid, mut datasets, .. } =
        GridConfig::load(None, &environment::variables(), flags).map_err(bad_input)?;
    let mut dataset = datasets.swap_remove(0);
    (dataset.path, dataset.task) = (args.dataset, args.items.task);
    grid.models = evalsweep_tasks::recorded_models(&args.predictions).map_err(bad_input)?;
    let prediction_columns =
        evalsweep_tasks::PredictionColumns { id: args.id_column, reply: args.reply_column };
    let sources = vec![Source { dataset, predictions: args.predictions, prediction_columns }];
    let exit = execute(Job { name, grid, sources, detach: false }, &args.execution).await?;
    if exit != Exit::Interrupted
        && let Some(agreement) = evalsweep_results::agreement(&args.execution.place.out)?
    {
        terminal::print(format_args!("\n{agreement}"))?;
    }
    Ok(exit)
}
