//! The verdicts that a judge gave in an output folder's run.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use evalsweep_core::Hasher;
use evalsweep_results::{Row, Status, read_rows};
use evalsweep_tasks::{Graded, Ruling, Task};

use crate::{
    ClientError, Result,
    ingest::{Source, item_digest},
    output::item_hash,
    show::find_source,
};

/// The verdicts on a seeded sample of the judged units, in an order that mixes models and items.
/// `data` says where the dataset is now. Blocks.
pub fn rulings(dir: &Path, data: Option<PathBuf>, sample: usize) -> Result<Vec<(Row, Ruling)>> {
    let mut wanted: BTreeMap<String, BTreeMap<u32, Vec<(u64, Row)>>> = BTreeMap::new();
    for (rank, row) in sample_rows(dir, sample)? {
        wanted
            .entry(row.dataset.clone())
            .or_default()
            .entry(row.row)
            .or_default()
            .push((rank, row));
    }
    let mut found = Vec::new();
    for (dataset, rows) in wanted {
        let source = Source::from(find_source(dir, &dataset, data.clone())?.dataset);
        found.extend(rulings_in(&source, rows)?);
    }
    if found.is_empty() {
        let problem = format!("no result in {} was graded by a judge", dir.display());
        return Err(ClientError::BadInput(problem));
    }
    found.sort_by_key(|(rank, ..)| *rank);
    Ok(found.into_iter().map(|(_, row, ruling)| (row, ruling)).collect())
}

fn sample_rows(dir: &Path, sample: usize) -> Result<BTreeMap<u64, Row>> {
    let mut chosen = BTreeMap::new();
    for row in read_rows(dir)? {
        let row = row?;
        if row.status == Status::Ok && row.tags.get("judge").is_some_and(|judge| judge != "none") {
            let unit = (&row.dataset, &row.model, &row.context_mode, row.seed, row.row);
            let mut rank = Hasher::new("sample of verdicts");
            let rank = row
                .sweep
                .iter()
                .fold(rank.json(&unit), |rank, value| rank.json(&value))
                .finish()
                .number();
            chosen.insert(rank, Row { trace: Vec::new(), ..row });
            if chosen.len() > sample {
                chosen.pop_last();
            }
        }
    }
    Ok(chosen)
}

fn rulings_in(
    source: &Source,
    mut wanted: BTreeMap<u32, Vec<(u64, Row)>>,
) -> Result<Vec<(u64, Row, Ruling)>> {
    let dataset = source.open()?;
    let task = Task::new(&dataset.task).map_err(|error| source.unfit(error))?;
    let changed = |row| source.unfit(format!("row {row} is not the one that the run read"));
    let (mut items, mut found) = ((0..).zip(dataset.items), Vec::new());
    while let Some((number, rows)) = wanted.pop_first() {
        let (_, item) = items.find(|(row, _)| *row == number).ok_or_else(|| changed(number))?;
        let item = item.map_err(ClientError::bad_input)?;
        let hash = item_hash(item_digest(item.clone())?.number());
        for (rank, row) in rows {
            if row.item_hash != hash {
                return Err(changed(number));
            }
            let score = row.score.unwrap_or_default();
            let graded = Graded { reply: &row.reply, score, metrics: &row.metrics };
            let rulings = task.rulings(&item, row.seed, graded).map_err(|e| source.unfit(e))?;
            found.extend(rulings.into_iter().map(|ruling| (rank, row.clone(), ruling)));
        }
    }
    Ok(found)
}
