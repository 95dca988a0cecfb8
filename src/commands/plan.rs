//! `plan`.

use std::collections::HashSet;

use anyhow::Result;
use evalsweep_client::{Folder, Remote, ReplySource, ingest::Source, plan::EarlierRuns};
use evalsweep_coordinator::RunReader;
use evalsweep_core::Digest;

use crate::{
    args::{PlaceArgs, PlanArgs, Serving},
    exit::bad_input,
    listing::Lister,
    terminal,
};

pub async fn plan(args: PlanArgs) -> Result<()> {
    let config = args.grid.load()?;
    let (place, mut earlier_runs) = (&args.place, EarlierRuns::default());
    let held = Folder::run_name_in(&place.out)?;
    let run = config.name.or(held.clone());
    let runs = match place.fleet()?.filter(|_| !place.reuse.is_empty()) {
        Some(link) => Remote::new(link, "").all_runs().await?,
        None => Vec::new(),
    };
    let runs = Vec::from_iter(runs.into_iter().map(|status| status.run));
    earlier_runs.add_folder(&place.out, run == held && Folder::holds_own_calls(&place.out)?)?;
    for source in
        ReplySource::resolve(&place.reuse, &runs)?.into_iter().chain(run.map(ReplySource::Run))
    {
        match source {
            ReplySource::Folder(dir) => earlier_runs.add_folder(&dir, true)?,
            ReplySource::Run(run) => earlier_runs.finished.extend(already_paid(place, &run).await?),
        }
    }
    let mut sources: Vec<Source> = config.datasets.into_iter().map(Source::from).collect();
    let (fleet, endpoints, scratch) = (
        place.fleet()?.map(|link| Remote::new(link, "")),
        args.programs.open(Default::default(), Serving::Itself)?,
        tempfile::tempdir()?,
    );
    let lister =
        fleet.as_ref().map_or(Lister::Here(&endpoints), |fleet| Lister::Fleet(fleet, None));
    lister.list_all(&mut sources, &config.grid, scratch.path(), &place.out).await?;
    let planning = move || evalsweep_client::plan::plan(&config.grid, &sources, &earlier_runs);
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
    let stored = RunReader::open(&place.local_store(run), run).await.map_err(bad_input)?;
    Ok(stored.iter().flat_map(RunReader::finished_units).collect())
}
