//! One unit's exact prompts and replies. Prompts are not stored: they are built again from the
//! item, and their hashes prove them to be the ones that were sent.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use evalsweep_chunks::ChunkReader;
use evalsweep_core::{
    Cell, DatasetSource, Digest, Item, ManifestEntry, Model, Procedure, Reply, Role, RunSpec,
    labelled,
};
use evalsweep_results::{Row, SweptValue, read_rows, read_spec_file};
use evalsweep_tasks::Task;
use futures::executor::block_on;
use serde_json::{Value, json};

use crate::{
    Chunks, ClientError, Exchange, Folder, Replay, Result, StoredCall, chunks,
    ingest::{Source, item_digest},
    output::spec_files,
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
    let stored = stored_calls(dir, &row)?;
    Ok(Transcript { other_matches, ..Transcripts::open(dir, data)?.of(row, stored) })
}

/// Hands over every unit that fits, and fails at one whose prompts cannot be built again. Blocks.
pub fn show_all<E: From<ClientError>>(
    dir: &Path,
    filter: &UnitFilter,
    data: Option<PathBuf>,
    mut take: impl FnMut(Transcript) -> Result<(), E>,
) -> Result<(), E> {
    find_row(dir, filter)?;
    let calls = read_calls(dir).into_iter().flatten().map(|call| call.map(|it| (it.key, it.reply)));
    let (replies, mut transcripts) =
        (calls.collect::<Result<HashMap<_, _>>>()?, Transcripts::open(dir, data)?);
    for row in read_rows(dir).map_err(ClientError::from)? {
        let row = row.map_err(ClientError::from)?;
        if filter.matches(&row) {
            let stored =
                row.call_keys().filter_map(|key| Some((key, replies.get(&key)?.clone()))).collect();
            let transcript = transcripts.of(row, stored);
            if let Some(problem) = &transcript.problem {
                let Row { row, .. } = transcript.row;
                let problem = format!(
                    "the prompts of row {row} of {} cannot be built again: {problem}",
                    transcript.row.cell()
                );
                return Err(ClientError::BadInput(problem).into());
            }
            take(transcript)?;
        }
    }
    Ok(())
}

/// Builds a folder's prompts from the text that it holds, or else from the dataset. Every method blocks.
pub struct Transcripts {
    dir: PathBuf,
    data: Option<PathBuf>,
    specs: Vec<RunSpec>,
    text: ChunkReader,
    /// By a manifest's hash, and then by row.
    entries: HashMap<Digest, HashMap<u32, ManifestEntry>>,
}

impl Transcripts {
    pub fn open(dir: &Path, data: Option<PathBuf>) -> Result<Self> {
        let specs =
            spec_files(dir).map(|file| read_spec_file(&file)).collect::<Result<Vec<_>, _>>()?;
        let (specs, text) =
            (specs.into_iter().flatten().collect(), ChunkReader::open(&Folder::data_in(dir)));
        Ok(Self { dir: dir.to_owned(), data, specs, text, entries: HashMap::new() })
    }

    pub fn of(&mut self, row: Row, stored: HashMap<Digest, Reply>) -> Transcript {
        for (spec, cell) in
            self.specs.iter().filter_map(|spec| Some((spec, cell_of(spec, &row).ok()?)))
        {
            let entries = self.entries.entry(cell.dataset.manifest).or_insert_with(|| {
                let manifest =
                    block_on(chunks::manifest(&self.text, &cell.dataset)).unwrap_or_default();
                manifest.entries.into_iter().map(|entry| (entry.row, entry)).collect()
            });
            let Some(entry) = entries.get(&row.row).filter(|_| self.data.is_none()) else {
                continue;
            };
            let transcript = Transcript::new(
                row.clone(),
                spec,
                block_on(chunks::item_of(&self.text, *entry)),
                stored.clone(),
            );
            if transcript.problem.is_none() {
                return transcript;
            }
        }
        let item = find_source(&self.dir, &row.dataset, self.data.clone())
            .and_then(|source| read_item(&source, row.row));
        let spec = self.specs.iter().find(|spec| cell_of(spec, &row).is_ok());
        Transcript::new(row, spec.unwrap_or(&RunSpec::default()), item, stored)
    }
}

impl Transcript {
    /// From the item as the coordinator was sent it.
    pub async fn from_chunks(
        row: Row,
        spec: &RunSpec,
        chunks: &dyn Chunks,
        stored: HashMap<Digest, Reply>,
    ) -> Self {
        let item =
            async { chunks::item(chunks, &cell_of(spec, &row)?.dataset, row.row).await }.await;
        Self::new(row, spec, item, stored)
    }

    /// The unit's name and score, and each of its calls as parts with a heading and a text.
    pub fn to_json(&self) -> Value {
        let parts = |sections: Vec<(&str, String)>| {
            Value::from_iter(
                sections
                    .into_iter()
                    .map(|(role, content)| json!({"role": role, "content": content})),
            )
        };
        let call = |Exchange { model, request, reply, .. }: &Exchange| {
            let system = self
                .model
                .settings
                .system
                .clone()
                .filter(|_| request.role == Role::Tested)
                .map(|text| ("system", text));
            let messages = parts(system.into_iter().chain(request.sections()).collect());
            json!({"role": request.role, "model": model, "messages": messages, "reply": reply.as_ref().map(|it| parts(it.sections()))})
        };
        let of_programs = self
            .unexplained
            .iter()
            .map(|call| json!({"messages": [], "reply": parts(call.reply.sections())}));
        let Row { dataset, model, context_mode, sweep, seed, row, item_id, status, score, .. } =
            &self.row;
        json!({
            "dataset": dataset, "model": model, "context_mode": context_mode, "sweep": sweep, "seed": seed, "row": row,
            "item_id": item_id, "status": status, "score": score, "problem": self.problem,
            "calls": Value::from_iter(self.exchanges.iter().map(call).chain(of_programs)),
        })
    }

    fn new(
        row: Row,
        spec: &RunSpec,
        item: Result<(Item, u32)>,
        mut stored: HashMap<Digest, Reply>,
    ) -> Self {
        let replayed = cell_of(spec, &row).and_then(|cell| {
            let (item, copy) = item?;
            let task = Task::new(&cell.dataset.task).map_err(ClientError::bad_input)?;
            let unit = cell.unit(row.seed, copy);
            let replay = Replay::new(unit, &stored);
            block_on(task.run(&unit, &item, &replay));
            Ok((Model::clone(&cell.model), replay.into_exchanges()))
        });
        let mut problem = replayed.as_ref().err().map(ToString::to_string);
        let (model, mut exchanges) = replayed.unwrap_or_default();
        for exchange in &exchanges {
            stored.remove(&exchange.key);
        }
        let left =
            row.call_keys().filter_map(|key| Some(StoredCall { key, reply: stored.remove(&key)? }));
        let unexplained = Vec::from_iter(left);
        // A program's own calls keep the end of their requests.
        if unexplained.iter().any(|call| call.reply.asked.is_empty()) {
            // A prompt that has no stored reply is then not one that was sent.
            exchanges.retain(|exchange| exchange.reply.is_some());
            problem.get_or_insert("the dataset may have changed since the run".to_owned());
        }
        Self { row, other_matches: 0, model, exchanges, unexplained, problem }
    }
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

/// The row's replies in a folder's `calls.jsonl`.
pub fn stored_calls(dir: &Path, row: &Row) -> Result<HashMap<Digest, Reply>> {
    let wanted = BTreeSet::from_iter(row.call_keys());
    let mut stored = HashMap::new();
    // The results of other tools have rows but no calls.
    for call in read_calls(dir).into_iter().flatten() {
        let StoredCall { key, reply } = call?;
        if wanted.contains(&key) {
            stored.insert(key, reply);
        }
    }
    Ok(stored)
}

fn cell_of<'a>(spec: &'a RunSpec, row: &Row) -> Result<&'a Cell> {
    let cell = spec.cells.iter().find(|cell| cell.name() == row.cell());
    cell.ok_or_else(|| ClientError::bad_input("this is not the folder that the unit's run wrote"))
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
