//! `plan`.

use std::collections::HashSet;

use anyhow::Result;
use evalsweep_client::{Folder, Remote, ingest::Source};
use evalsweep_coordinator::finished_units;
use evalsweep_grid::Digest;

use crate::{
    args::{PlaceArgs, PlanArgs},
    terminal,
};

pub async fn plan(args: PlanArgs) -> Result<()> {
    let config = args.grid.load()?;
    let finished = match config.name.or(Folder::run_name_in(&args.place.out)?) {
        Some(run) => already_paid(&args.place, &run).await?,
        None => HashSet::new(),
    };
    let sources: Vec<Source> = config.datasets.into_iter().map(Source::from).collect();
    let planning = move || evalsweep_client::plan::plan(&config.grid, &sources, &finished);
    let plan = tokio::task::spawn_blocking(planning).await??;
    plan.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    match args.json {
        true => terminal::print(serde_json::to_string_pretty(&plan)?),
        false => terminal::print(terminal::plan_text(&plan)),
    }
}

async fn already_paid(place: &PlaceArgs, run: &str) -> Result<HashSet<Digest>> {
    if let Some(link) = place.fleet()? {
        return Ok(Remote::new(link, run).finished_units().await?);
    }
    Ok(finished_units(&place.local_store(run), run).await?)
}
