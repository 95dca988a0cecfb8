//! What earlier runs tell a plan: which units are paid for, and how much a model writes.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
};

use evalsweep_core::{Cell, CellKey, Digest, ManifestEntry, RunSpec, Status};
use evalsweep_results::{Names, RESULTS_JSONL, SPEC_JSON, read_rows, stats::Mean};

use crate::{ClientError, Result};

#[derive(Default)]
pub struct EarlierRuns {
    /// The keys of results in a checkpoint.
    pub finished: HashSet<Digest>,
    /// Those in output folders, whose rows name an item by its content only.
    in_folders: HashSet<Digest>,
    /// Output tokens and units, by a cell's key and by its model's identity.
    output: HashMap<Digest, (u64, u64)>,
    /// By a cell's key, from the folder that has the most of them.
    scores: HashMap<Digest, Mean>,
}

impl EarlierRuns {
    /// Its rows count as paid for only if its replies will be `reused`. Blocks.
    pub fn add_folder(&mut self, dir: &Path, reused: bool) -> Result<()> {
        let path = dir.join(SPEC_JSON);
        if !(path.exists() && dir.join(RESULTS_JSONL).exists()) {
            return Ok(());
        }
        let spec = RunSpec::from_json(&fs::read(&path).map_err(ClientError::file(&path))?);
        let spec = spec.map_err(ClientError::damaged(SPEC_JSON))?;
        let cells = spec
            .cells
            .iter()
            .map(|cell| (cell.name(), (cell.keys(spec.scoring)[0], subjects(cell))));
        let cells = HashMap::<_, _>::from_iter(cells);
        let (mut clusters, mut scores) = (Names::default(), HashMap::<Digest, Vec<_>>::new());
        for row in read_rows(dir)? {
            let row = row?;
            let Some(&(key, subjects)) =
                cells.get(&row.cell()).filter(|_| row.status != Status::Error)
            else {
                continue;
            };
            let cluster = if row.cluster.is_empty() {
                1 << 32 | u64::from(row.row)
            } else {
                clusters.id(&row.cluster).into()
            };
            scores
                .entry(subjects[0])
                .or_default()
                .extend(row.counted_score().map(|score| (cluster, row.row, score)));
            let content = u64::from_str_radix(&row.item_hash, 16).ok().filter(|_| reused);
            self.in_folders.extend(content.map(|content| key.of_content(content, row.seed)));
            for subject in subjects.into_iter().filter(|_| row.output_tokens > 0) {
                let (tokens, units) = self.output.entry(subject).or_default();
                (*tokens, *units) = (tokens.saturating_add(row.output_tokens), *units + 1);
            }
        }
        for (cell, mut units) in scores {
            units.sort_by_key(|(cluster, row, _)| (*cluster, *row));
            let known = self.scores.entry(cell).or_default();
            if known.n() < units.len() as u64 {
                *known = units.into_iter().collect();
            }
        }
        Ok(())
    }

    /// Empty without a pilot.
    pub(super) fn scores(&self, cell: &Cell) -> Mean {
        self.scores.get(&subjects(cell)[0]).cloned().unwrap_or_default()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.finished.is_empty() && self.in_folders.is_empty()
    }

    pub(super) fn is_paid(&self, key: CellKey, entry: &ManifestEntry, seed: u64) -> bool {
        self.finished.contains(&key.of_unit(entry, seed))
            || self.in_folders.contains(&key.of_content(entry.content, seed))
    }

    /// A unit's mean in this cell, or else in all of its model's.
    pub(super) fn output_tokens(&self, cell: &Cell) -> Option<u64> {
        subjects(cell)
            .iter()
            .find_map(|subject| self.output.get(subject))
            .map(|(tokens, units)| tokens / units)
    }
}

fn subjects(cell: &Cell) -> [Digest; 2] {
    let mut alike = evalsweep_core::Hasher::new("alike");
    [
        alike
            .digest(cell.model.identity())
            .json(&(&cell.dataset.name, &cell.dataset.task, &cell.mode))
            .finish(),
        cell.model.identity(),
    ]
}
