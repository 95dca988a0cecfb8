//! One unit's exact prompts and replies. Prompts are not stored: they are built again from the
//! dataset, and their hashes prove them to be the ones that were sent.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use evalsweep_grid::{Cell, DatasetSource, Digest, Item, Model, Reply, labelled};
use evalsweep_results::{PlannedCell, Row, SweptValue, read_rows, read_spec};
use evalsweep_tasks::Task;

use crate::{
    ClientError, Exchange, Replay, Result, StoredCall,
    ingest::{Source, item_digest},
    prepare::source_in,
    read_calls,
};

/// Picks one row of the results. Fields that are unset match anything.
#[derive(Debug, Clone, Default)]
pub struct UnitFilter {
    pub dataset: Option<String>,
    pub model: Option<String>,
    pub context_mode: Option<String>,
    pub sweep: Vec<SweptValue>,
    pub seed: Option<u64>,
    pub row: Option<u32>,
    pub item_id: Option<String>,
}

pub struct Transcript {
    pub row: Row,
    /// How many more rows fit the filter.
    pub other_matches: u64,
    /// The tested model, as it was set up.
    pub model: Model,
    pub exchanges: Vec<Exchange>,
    /// The unit's calls whose prompts could not be built again, and why.
    pub unexplained: Vec<StoredCall>,
    pub problem: Option<String>,
}

impl UnitFilter {
    fn matches(&self, row: &Row) -> bool {
        fn fits<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        }
        fits(&self.dataset, &row.dataset)
            && fits(&self.model, &row.model)
            && fits(&self.context_mode, &row.context_mode)
            && self.sweep.iter().all(|wanted| wanted.is_among(&row.sweep))
            && fits(&self.seed, &row.seed)
            && fits(&self.row, &row.row)
            && fits(&self.item_id, &row.item_id)
    }
}

/// The first unit that fits. `data` says where its dataset is now. Blocks.
pub fn show(dir: &Path, filter: &UnitFilter, data: Option<PathBuf>) -> Result<Transcript> {
    let (row, other_matches) = find_row(dir, filter)?;
    let mut transcript = Transcript {
        row,
        other_matches,
        model: Model::default(),
        exchanges: Vec::new(),
        unexplained: Vec::new(),
        problem: None,
    };
    let mut stored = stored_calls(dir, &transcript.row)?;
    if let Err(problem) = replay(dir, data, &stored, &mut transcript) {
        transcript.problem = Some(problem.to_string());
    }
    for exchange in &transcript.exchanges {
        stored.remove(&exchange.key);
    }
    let keys = transcript.row.calls.iter().filter_map(|key| Digest::from_hex(key));
    let left = keys.filter_map(|key| Some(StoredCall { key, reply: stored.remove(&key)? }));
    transcript.unexplained = left.collect();
    if !transcript.unexplained.is_empty() {
        // A prompt that has no stored reply is then not one that was sent.
        transcript.exchanges.retain(|exchange| exchange.reply.is_some());
        transcript.problem.get_or_insert("the dataset may have changed since the run".to_owned());
    }
    Ok(transcript)
}

fn find_row(dir: &Path, filter: &UnitFilter) -> Result<(Row, u64)> {
    let (mut first, mut others) = (None, 0);
    let (mut names, mut swept): ([BTreeSet<String>; 3], BTreeSet<_>) = Default::default();
    for row in read_rows(dir)? {
        let row = row?;
        match (filter.matches(&row), &first) {
            (true, None) => first = Some(row),
            (true, Some(_)) => others += 1,
            (false, _) => {
                swept.extend(row.sweep);
                for (names, name) in
                    names.iter_mut().zip([row.dataset, row.model, row.context_mode])
                {
                    names.insert(name);
                }
            }
        }
    }
    let [datasets, models, modes] = names.map(|names| Vec::from_iter(names).join(", "));
    let swept = labelled("", swept.iter().map(|(axis, label)| (axis, label)));
    let swept = if swept.is_empty() { swept } else { format!("; the swept values {swept}") };
    first.map(|row| (row, others)).ok_or_else(|| {
        ClientError::BadInput(format!(
            "no result in {} fits; it has the datasets {datasets}; the models {models}; the \
             context modes {modes}{swept}",
            dir.display()
        ))
    })
}

fn stored_calls(dir: &Path, row: &Row) -> Result<HashMap<Digest, Reply>> {
    let wanted: BTreeSet<Digest> =
        row.calls.iter().filter_map(|key| Digest::from_hex(key)).collect();
    let mut stored = HashMap::new();
    // A merged folder has rows but no calls.
    for call in read_calls(dir).into_iter().flatten() {
        let StoredCall { key, reply } = call?;
        if wanted.contains(&key) {
            stored.insert(key, reply);
        }
    }
    Ok(stored)
}

fn replay(
    dir: &Path,
    data: Option<PathBuf>,
    stored: &HashMap<Digest, Reply>,
    transcript: &mut Transcript,
) -> Result<()> {
    let row = &transcript.row;
    let foreign = || ClientError::bad_input("this is not the folder that the unit's run wrote");
    let spec = read_spec(dir)?.ok_or_else(foreign)?;
    let is_it = |cell: &&Cell| PlannedCell::new(cell, &spec).name() == row.cell();
    let cell = spec.cells.iter().find(is_it).ok_or_else(foreign)?;
    let (item, copy) = read_item(&find_source(dir, &row.dataset, data)?, row.row)?;
    let task = Task::new(&cell.dataset.task).map_err(ClientError::bad_input)?;
    let unit = cell.unit(row.seed, copy);
    let replay = Replay::new(unit, stored);
    futures::executor::block_on(task.run(&unit, &item, &replay));
    transcript.exchanges = replay.into_exchanges();
    transcript.model = cell.model.clone();
    Ok(())
}

pub(crate) fn find_source(dir: &Path, name: &str, data: Option<PathBuf>) -> Result<Source> {
    let known = source_in(dir, name)?;
    let Some(path) = data else {
        let problem =
            "the folder does not say where the dataset is; give its path (to `show`, with --data)";
        return known.ok_or_else(|| ClientError::bad_input(problem));
    };
    let known = known.unwrap_or_default();
    Ok(Source { dataset: DatasetSource { name: name.to_owned(), path, ..known.dataset }, ..known })
}

/// The item, and the number of identical rows before it.
fn read_item(source: &Source, row: u32) -> Result<(Item, u32)> {
    let mut earlier: HashMap<Digest, u32> = HashMap::new();
    for (item, number) in source.open()?.items.zip(0..) {
        let item = item.map_err(ClientError::bad_input)?;
        let copies = earlier.entry(item_digest(item.clone())?).or_default();
        if number == row {
            return Ok((item, *copies));
        }
        *copies += 1;
    }
    Err(source.unfit(format!("it has no row {row}")))
}
