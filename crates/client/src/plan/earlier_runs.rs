//! What earlier runs tell a plan: which units are paid for, and how much a model writes.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
};

use evalsweep_core::{Cell, CellKey, Digest, ManifestEntry, RunSpec, Status};
use evalsweep_results::{Names, RESULTS_JSONL, Row, SPEC_JSON, read_rows, stats::Mean};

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
    /// By a cell's key, for those in which a program makes calls.
    pilots: HashMap<Digest, Pilot>,
}

/// Sums over a cell's rows.
#[derive(Default)]
pub(super) struct Pilot {
    pub units: u64,
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Of the tested model or agent, with any model that a dataset's program has chosen.
    pub cost_usd: Option<f64>,
    pub build_usd: f64,
    pub recall_usd: Option<f64>,
    pub clusters: HashSet<String>,
}

impl Pilot {
    fn add(&mut self, row: &Row) {
        let plus =
            |sum: Option<f64>, more: Option<f64>| sum.into_iter().chain(more).reduce(|a, b| a + b);
        (self.units, self.calls) =
            (self.units + 1, self.calls + row.calls.len().saturating_sub(1) as u64);
        self.input_tokens = self.input_tokens.saturating_add(row.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(row.output_tokens);
        self.cost_usd = plus(self.cost_usd, row.full_cost_usd.or(row.cost_usd));
        self.build_usd += row.build_cost_usd.unwrap_or(0.0);
        self.recall_usd = plus(
            self.recall_usd,
            row.context_cost_usd.map(|usd| usd - row.build_cost_usd.unwrap_or(0.0)),
        );
        self.clusters.insert(if row.cluster.is_empty() {
            row.item_hash.clone()
        } else {
            row.cluster.clone()
        });
    }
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
        let with_programs = spec
            .cells
            .iter()
            .filter(|cell| cell.is_driven_by_program() || cell.mode.memory().is_some());
        let (with_programs, mut pilots) = (
            HashSet::<_>::from_iter(with_programs.map(|cell| subjects(cell)[0])),
            HashMap::<_, Pilot>::new(),
        );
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
            if with_programs.contains(&subjects[0]) {
                pilots.entry(subjects[0]).or_default().add(&row);
            }
            let content = u64::from_str_radix(&row.item_hash, 16).ok().filter(|_| reused);
            self.in_folders.extend(content.map(|content| key.of_content(content, row.seed)));
            for subject in subjects.into_iter().filter(|_| row.output_tokens > 0) {
                let (tokens, units) = self.output.entry(subject).or_default();
                (*tokens, *units) = (tokens.saturating_add(row.output_tokens), *units + 1);
            }
        }
        self.pilots.extend(pilots);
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

    pub(super) fn pilot(&self, cell: &Cell) -> Option<&Pilot> {
        self.pilots.get(&subjects(cell)[0])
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
