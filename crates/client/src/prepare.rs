//! From a grid and its datasets' paths to a spec that can be submitted.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use evalsweep_grid::{Dataset, Digest, Grid, Hasher, Model, Role, RunSpec};
use evalsweep_proto::MAX_UNITS;
use serde::{Deserialize, Serialize};

use crate::{
    ClientError, Folder, Remote, Result,
    error::off_thread,
    folder,
    ingest::{self, Scan, Source},
    notes::{DatasetNotes, Notes},
};

const READINGS: &str = ".datasets.json";

pub struct Prepared {
    pub spec: RunSpec,
    pub warnings: Vec<String>,
}

/// What the folder remembers of its datasets, so that a resume need not read them again.
#[derive(Default, Serialize, Deserialize)]
struct Readings {
    datasets: BTreeMap<String, Reading>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Reading {
    source: Source,
    /// A hash of all that decides the rest. Unset where that cannot be told without reading.
    key: Option<Digest>,
    dataset: Dataset,
    notes: DatasetNotes,
    warnings: Vec<String>,
}

/// Refuses context modes and baselines that do not exist.
pub fn check_grid(grid: &Grid) -> Result<()> {
    for mode in &grid.context_modes {
        evalsweep_tasks::check_mode(mode).map_err(ClientError::bad_input)?;
    }
    grid.models.iter().try_for_each(evalsweep_tasks::check_model).map_err(ClientError::bad_input)
}

/// The helpers that some unit may call.
pub fn needed_helpers(spec: &RunSpec) -> Vec<&Model> {
    let roles = spec.datasets.iter().flat_map(|dataset| dataset.roles.iter().flatten());
    let roles: BTreeSet<&Role> = roles.collect();
    roles.into_iter().filter_map(|role| spec.grid.helpers.get(role)).collect()
}

/// Reads, checks and uploads each dataset that the coordinator does not have as it is now.
pub async fn prepare(
    remote: &Remote,
    folder: &Folder,
    grid: Grid,
    sources: &[Source],
) -> Result<Prepared> {
    // A cache that cannot be read only costs the time to fill it again.
    let mut readings: Readings =
        folder::read(folder.path(), READINGS).ok().flatten().unwrap_or_default();
    let (mut datasets, mut notes, mut warnings) = (Vec::new(), Notes::default(), Vec::new());
    for source in sources {
        let name = &source.dataset.name;
        let key = reading_key(source, &grid).await?;
        let known =
            readings.datasets.remove(name).filter(|known| key.is_some() && known.key == key);
        let reading = match known {
            Some(known) if is_uploaded(remote, &known.dataset).await? => {
                Reading { source: source.clone().anchored(), ..known }
            }
            _ => read(remote, source, &grid, key).await?,
        };
        datasets.push(reading.dataset.clone());
        notes.datasets.push(reading.notes.clone());
        warnings.extend(reading.warnings.iter().map(|warning| format!("{name}: {warning}")));
        readings.datasets.insert(name.clone(), reading);
        folder.write(READINGS, &readings)?;
    }
    check_size(&grid, notes.datasets.iter().map(|dataset| dataset.items).sum())?;
    let notes = serde_json::to_value(notes).map_err(ClientError::damaged("the run's notes"))?;
    Ok(Prepared { spec: RunSpec { grid, datasets, notes }, warnings })
}

/// Where the folder's run read a dataset from, if it did so on this machine.
pub(crate) fn source_in(dir: &Path, dataset: &str) -> Result<Option<Source>> {
    let mut readings: Readings = folder::read(dir, READINGS)?.unwrap_or_default();
    Ok(readings.datasets.remove(dataset).map(|reading| reading.source))
}

pub(crate) fn check_size(grid: &Grid, items: u64) -> Result<()> {
    let factors = [grid.models.len(), grid.context_modes.len(), grid.seeds.len()];
    let units =
        factors.into_iter().fold(items, |units, factor| units.saturating_mul(factor as u64));
    if units > MAX_UNITS {
        return Err(ClientError::BadInput(format!(
            "the grid has {units} units, and a run may have {MAX_UNITS}; split it, or set `sample`"
        )));
    }
    Ok(())
}

async fn is_uploaded(remote: &Remote, dataset: &Dataset) -> Result<bool> {
    Ok(remote.missing([dataset.manifest].into_iter()).await?.is_empty())
}

async fn reading_key(source: &Source, grid: &Grid) -> Result<Option<Digest>> {
    if !source.predictions.is_empty() {
        return Ok(None);
    }
    let dataset = source.dataset.clone();
    let files =
        off_thread(move || evalsweep_tasks::fingerprint(&dataset).map_err(ClientError::bad_input));
    // Of the tested models, a dataset's survey tells apart only the built-in ones.
    let kinds: BTreeSet<Option<&str>> =
        grid.models.iter().map(|model| model.is_built_in().then_some(model.id.as_str())).collect();
    let mut key = Hasher::new("reading");
    key.text(env!("CARGO_PKG_VERSION")).digest(files.await?).json(&source.clone().anchored());
    key.json(&(kinds, &grid.context_modes, &grid.helpers, grid.no_prefix_order));
    Ok(Some(key.finish()))
}

async fn read(
    remote: &Remote,
    source: &Source,
    grid: &Grid,
    key: Option<Digest>,
) -> Result<Reading> {
    tracing::info!("reading {}", source.dataset.path.display());
    let (own_source, grid) = (source.clone(), grid.clone());
    let scan =
        ingest::upload(remote, move |pages| ingest::scan(&own_source, &grid, pages, |_, _, _| {}));
    let scan = scan.await?;
    let dataset = dataset_of(source, &scan);
    let (notes, warnings) = (scan.notes, scan.findings.warnings);
    Ok(Reading { source: source.clone().anchored(), key, dataset, notes, warnings })
}

pub(crate) fn dataset_of(source: &Source, scan: &Scan) -> Dataset {
    Dataset {
        name: source.dataset.name.clone(),
        task: scan.task.clone(),
        manifest: scan.cut.digest,
        roles: scan.findings.roles.clone(),
    }
}
