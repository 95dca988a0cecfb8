//! From a grid and its datasets' paths to a spec that can be submitted.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use evalsweep_core::{Dataset, Digest, Grid, Hasher, ModeFit, Model, RunSpec, formats, labelled};
use evalsweep_proto::MAX_UNITS;
use evalsweep_results::stats::stopping::{Grain, looks};
use serde::{Deserialize, Serialize};

use crate::{
    ClientError, Folder, Remote, Result,
    error::off_thread,
    folder,
    ingest::{self, Scan, Source},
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
    #[serde(default)]
    fits: Vec<ModeFit>,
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
    BTreeMap::from_iter(spec.cells.iter().flat_map(|cell| &*cell.helpers)).into_values().collect()
}

/// Reads, checks and uploads each dataset that the coordinator does not have as it is now.
pub async fn prepare(
    remote: &Remote,
    folder: &Folder,
    grid: Grid,
    sources: &[Source],
) -> Result<Prepared> {
    let mut readings = folder::read(folder.path(), READINGS)
        .unwrap_or_else(|error| {
            tracing::warn!("{error}; the datasets are read again");
            None
        })
        .unwrap_or_else(Readings::default);
    let (mut datasets, mut warnings) = (Vec::new(), Vec::new());
    let variant = |source: &Source| labelled(&source.dataset.name, &source.dataset.sweep);
    // Variants that have left the grid may name a place where the dataset no longer is.
    readings.datasets.retain(|known, reading| {
        let mut same =
            sources.iter().filter(|it| it.dataset.name == reading.source.dataset.name).peekable();
        same.peek().is_none() || same.any(|source| variant(source) == *known)
    });
    for source in sources {
        let name = &variant(source);
        let key = reading_key(source, &grid).await?;
        let known =
            readings.datasets.remove(name).filter(|known| key.is_some() && known.key == key);
        let reading = match known {
            Some(known) if is_uploaded(remote, &known.dataset).await? => {
                Reading { source: source.clone().anchored(), ..known }
            }
            _ => read(remote, source, &grid, key).await?,
        };
        datasets.push((reading.dataset.clone(), reading.fits.clone()));
        warnings.extend(reading.warnings.iter().map(|warning| format!("{name}: {warning}")));
        readings.datasets.insert(name.clone(), reading);
        folder.write(READINGS, &readings)?;
    }
    let spec = resolve_cells(grid, datasets, &mut warnings)?;
    Ok(Prepared { spec, warnings })
}

/// Where the folder's run read a dataset from, if it did so on this machine.
pub(crate) fn source_in(dir: &Path, dataset: &str) -> Result<Option<Source>> {
    let readings = folder::read::<Readings>(dir, READINGS)?;
    let mut sources =
        readings.into_iter().flat_map(|all| all.datasets.into_values()).map(|it| it.source);
    Ok(sources.find(|source| source.dataset.name == dataset))
}

pub(crate) fn resolve_cells(
    mut grid: Grid,
    mut datasets: Vec<(Dataset, Vec<ModeFit>)>,
    warnings: &mut Vec<String>,
) -> Result<RunSpec> {
    // A scorer's program is known only once its task is read.
    datasets
        .iter()
        .flat_map(|(_, fits)| fits)
        .flat_map(|fit| &fit.helpers)
        .for_each(|role| evalsweep_grid::add_program(&mut grid, role));
    // A dataset's variants are rivals, so all must be sampled alike.
    for variants in datasets.chunk_by_mut(|a, b| a.0.name == b.0.name) {
        let mut samplings = variants.iter().map(|(dataset, _)| dataset.sampling);
        if let Some(cached) = samplings.find(|it| it.grain == Grain::Prefixes) {
            variants.iter_mut().for_each(|(dataset, _)| dataset.sampling = cached);
        }
    }
    let spec = RunSpec::new(grid, datasets).map_err(ClientError::bad_input)?;
    let units = spec.units();
    if units > MAX_UNITS {
        return Err(ClientError::BadInput(format!(
            "the grid has {units} units, and a run may have {MAX_UNITS}; split it, or set `sample`"
        )));
    }
    let stopping = spec.grid.stopping;
    for cells in spec
        .cells
        .raw
        .chunk_by(|a, b| a.dataset.name == b.dataset.name)
        .filter(|_| stopping.is_set())
    {
        let Dataset { name, sampling, items, .. } = &*cells[0].dataset;
        if let Some(tag) = cells[0].dataset.mean_over() {
            return Err(ClientError::BadInput(format!(
                "the score of `{name}` is a mean over `{tag}`, and `precision` and `best` follow only a mean of \
         all items; run it in a grid without them, or with `sample`"
            )));
        }
        if stopping.best.is_some_and(|best| best as usize >= cells.len()) {
            return Err(ClientError::BadInput(format!(
                "`best` must be below the number of cells, and `{name}` has {}",
                cells.len()
            )));
        }
        if looks(stopping.rule(), *sampling).len() == 1 {
            warnings.push(format!(
                "{name}: {items} items are too few for a first look, so all of them run"
            ));
        }
    }
    Ok(spec)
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
        off_thread(move || evalsweep_tasks::fingerprint(&dataset).map_err(ClientError::dataset));
    // Of the tested models, a dataset's survey tells apart only the built-in ones.
    let kinds: BTreeSet<Option<&str>> =
        grid.models.iter().map(|model| model.is_built_in().then_some(model.id.as_str())).collect();
    let mut key = Hasher::new("reading");
    key.text(env!("CARGO_PKG_VERSION"))
        .number(formats::SPEC.into())
        .digest(files.await?)
        .json(&source.clone().anchored());
    key.json(&(
        kinds,
        &grid.context_modes,
        &grid.helpers,
        grid.wants_no_judge,
        grid.no_prefix_order,
    ));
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
    let Scan { dataset, findings, .. } = scan.await?;
    let (fits, warnings) = (findings.fits, findings.warnings);
    Ok(Reading { source: source.clone().anchored(), key, dataset, fits, warnings })
}
