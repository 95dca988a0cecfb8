//! Turns a stream of items into chunks and a manifest, in one pass and without holding their text.

mod cut;
mod order;
mod shared_history;
mod spool;
#[cfg(test)]
mod tests;
mod upload;

use std::{
    iter, panic,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

pub(crate) use cut::item_digest;
pub use cut::{Cut, Cutter, Discard, Sink};
use evalsweep_core::{Dataset, DatasetSource, Grid, HistoryUse, Item, labelled};
use evalsweep_providers::read_saved_reply;
use evalsweep_results::stats::stopping::Grain;
use evalsweep_tasks::{Findings, OpenDataset, PredictionColumns, Task};
use serde::{Deserialize, Serialize};
pub use spool::SpooledDataset;
pub use upload::{Pages, manifest_of, upload, upload_items};

use crate::{ClientError, Result};

const ITEMS_AHEAD: usize = 4;

/// A dataset, with the answers made elsewhere that `score` joins to it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub dataset: DatasetSource,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predictions: Vec<PathBuf>,
    #[serde(default)]
    pub prediction_columns: PredictionColumns,
}

impl From<DatasetSource> for Source {
    fn from(dataset: DatasetSource) -> Self {
        Self { dataset, ..Self::default() }
    }
}

impl Source {
    /// Blocks.
    pub(crate) fn open(&self) -> Result<OpenDataset> {
        let dataset = evalsweep_tasks::open(&self.dataset).map_err(ClientError::dataset)?;
        if self.predictions.is_empty() {
            return Ok(dataset);
        }
        let joined = evalsweep_tasks::attach_predictions(
            dataset,
            &self.predictions,
            &self.prediction_columns,
            read_saved_reply,
        );
        joined.map_err(ClientError::bad_input)
    }

    pub(crate) fn unfit(&self, cause: impl std::fmt::Display) -> ClientError {
        let DatasetSource { name, path, .. } = &self.dataset;
        ClientError::BadInput(format!("dataset `{name}` ({}): {cause}", path.display()))
    }

    /// Adds a draft task file, in the working folder, if the dataset has none and the remedy names one.
    fn with_draft(&self, refusal: impl std::fmt::Display) -> ClientError {
        let refusal = refusal.to_string();
        let offer = refusal
            .contains("task file")
            .then(|| evalsweep_tasks::offer_draft(&self.dataset, Path::new("")));
        ClientError::BadInput(
            Vec::from_iter([refusal].into_iter().chain(offer.flatten())).join("\n\n"),
        )
    }

    /// The same source, found from any working directory.
    pub(crate) fn anchored(mut self) -> Self {
        let DatasetSource { path, task, prompt, listing, .. } = &mut self.dataset;
        for path in
            [path].into_iter().chain(task).chain(listing).chain(prompt).chain(&mut self.predictions)
        {
            if let (true, Ok(absolute)) = (path.exists(), std::path::absolute(&*path)) {
                *path = absolute;
            }
        }
        self
    }
}

/// All that one reading of a dataset tells.
pub(crate) struct Scan {
    pub dataset: Dataset,
    pub findings: Findings,
    pub cut: Cut,
}

/// Reads and checks a dataset. `chosen` sees every row that the selection may keep. Blocks.
pub(crate) fn scan(
    source: &Source,
    grid: &Grid,
    sink: &mut dyn Sink,
    mut chosen: impl FnMut(&Task, u32, &Item),
) -> Result<Scan> {
    let OpenDataset {
        task: spec,
        description,
        warnings,
        doubts,
        names_clusters,
        commit,
        items,
        ..
    } = source.open().map_err(|error| source.with_draft(error))?;
    if !doubts.is_empty() {
        let doubts = String::from_iter(
            doubts.iter().map(|doubt| format!("\n  - {}", doubt.replace(char::is_control, " "))),
        );
        return Err(source.with_draft(
            source.unfit(format!("how to read it is in doubt, so nothing was run:{doubts}")),
        ));
    }
    tracing::info!(
        "{} is read as: {description}",
        labelled(&source.dataset.name, &source.dataset.sweep)
    );
    let task = Task::new(&spec).map_err(|error| source.unfit(error))?;
    let (info, selection) = (task.info(), source.dataset.selection);
    let mut survey = task.survey(grid);
    let mut cutter = Cutter::new(selection, !names_clusters, sink);
    for item in read_ahead(items.take(selection.rows_read())) {
        let item = item.map_err(|error| source.with_draft(error))?;
        survey.add(&item);
        if let Some(row) = cutter.next_row_if_chosen(&item) {
            chosen(&task, row, &item);
        }
        cutter.add(item).map_err(|error| match error {
            ClientError::BadInput(cause) => source.unfit(cause),
            other => other,
        })?;
    }
    if cutter.is_empty() {
        return Err(source.unfit("it has no rows"));
    }
    let mut findings = survey.finish().map_err(|error| source.unfit(error))?;
    findings.warnings.splice(..0, warnings);
    let cut = cutter.finish(info.shares_prefix && !grid.no_prefix_order)?;
    let is_cached = findings.fits.iter().any(|fit| fit.history == HistoryUse::Prefix);
    let grain = if is_cached { cut.manifest.cheapest_grain() } else { Grain::Items };
    let dataset = Dataset {
        name: source.dataset.name.clone(),
        task: spec,
        sweep: source.dataset.sweep.clone(),
        manifest: cut.digest,
        distinct_questions: findings.distinct_questions,
        title: info.title,
        view: info.view,
        chance: findings.chance,
        commit,
        content: cut.content,
        selection,
        items: cut.manifest.entries.len() as u64,
        sampling: cut.manifest.draws(grain).sampling,
    };
    Ok(Scan { dataset, findings, cut })
}

/// Reads and parses on another thread, while the caller hashes the items before.
fn read_ahead<T: Send + 'static>(
    mut items: impl Iterator<Item = T> + Send + 'static,
) -> impl Iterator<Item = T> {
    let (sender, receiver) = mpsc::sync_channel(ITEMS_AHEAD);
    let mut reader = Some(thread::spawn(move || items.try_for_each(|item| sender.send(item).ok())));
    // A reader that panicked must not pass for a dataset that has ended.
    receiver.into_iter().chain(iter::from_fn(move || {
        reader.take()?.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
        None
    }))
}
