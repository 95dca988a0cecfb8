//! Answers made elsewhere. Each travels in its item, so that a unit can score it with no call.

mod formats;

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    fs, iter,
    path::{Path, PathBuf},
};

use evalsweep_core::{Digest, Failure, Finish, Item, Model, Reply};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::formats::Key;
pub use self::formats::PredictionColumns;
use crate::{OpenDataset, answers::plain};
use evalsweep_datasets::{DataFile, DatasetError, extension, file_name};

/// Finds a reply or an error in a line that is in a provider's format.
pub type SavedReplyReader = fn(&Value) -> Option<Result<Reply, &Value>>;

const ENDPOINT: &str = "recorded";
const TABLES: [&str; 4] = ["jsonl", "ndjson", "csv", "parquet"];
/// A file with more broken lines than this is not a damaged one, but another kind of file.
const MAX_BROKEN_LINES: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recorded {
    reply: String,
    finish: Finish,
    /// Why there is no reply.
    error: Option<String>,
    /// The right letter, where the options were shown in an order of the other tool's own.
    pub expected: Option<String>,
    pub by_person: bool,
    /// The stamp of the sheet that a person filled in.
    sheet: Option<Digest>,
    /// The id that the prediction gave, which must be that of its row.
    #[serde(skip)]
    item_id: Option<String>,
    /// The same for the question, without its typography.
    #[serde(skip)]
    asked: Option<String>,
}

impl Recorded {
    /// `None` unless the model is `recorded/…`.
    pub fn of(model: &Model, item: &Item) -> Option<Self> {
        (model.endpoint() == ENDPOINT).then(|| {
            let attached = &item.body[ENDPOINT][model.wire_name()];
            Self::deserialize(attached).unwrap_or_else(|_| Self::failed("missing"))
        })
    }

    fn failed(why: impl Into<String>) -> Self {
        Self { error: Some(why.into()), ..Self::default() }
    }

    /// `stamp` gives that of the item's sheet as it is now.
    pub fn into_reply(self, stamp: impl FnOnce() -> Digest) -> Result<Reply, Failure> {
        let is_stale = self.sheet.is_some_and(|sheet| sheet != stamp());
        let stale = "it answers another question; give the dataset and task that `annotate` had";
        match self.error.or(is_stale.then(|| stale.into())) {
            Some(why) => Err(Failure::other(why)),
            None => Ok(Reply { text: self.reply, finish: self.finish, ..Reply::default() }),
        }
    }
}

/// A model `recorded/NAME` for each file or folder.
pub fn recorded_models(paths: &[PathBuf]) -> Result<Vec<Model>, DatasetError> {
    let mut models: Vec<Model> = Vec::new();
    for path in paths {
        let name = name_of(path)?;
        if models.iter().any(|other| other.name == name) {
            let problem = format!("other predictions are also called `{name}`; rename one");
            return Err(DatasetError::new(path.display(), problem));
        }
        models.push(Model { id: format!("{ENDPOINT}/{name}"), name, ..Model::default() });
    }
    Ok(models)
}

fn name_of(path: &Path) -> Result<String, DatasetError> {
    let whole = fs::canonicalize(path).map_err(|e| DatasetError::unreadable(path.display(), e))?;
    let named = if path.file_name().is_some() { path } else { &whole };
    let name = if whole.is_dir() { named.file_name() } else { named.file_stem() };
    Ok(name.unwrap_or_default().to_string_lossy().into_owned())
}

/// Puts the answers of [`recorded_models`] into the items.
pub fn attach_predictions(
    dataset: OpenDataset,
    paths: &[PathBuf],
    columns: &PredictionColumns,
    read_saved: SavedReplyReader,
) -> Result<OpenDataset, DatasetError> {
    let mut sets = paths
        .iter()
        .map(|path| Predictions::load(path, columns.clone(), read_saved))
        .collect::<Result<Vec<_>, _>>()?;
    let (mut rows, unread_id) = ((0..).zip(dataset.items), dataset.unread_id.clone());
    let items = iter::from_fn(move || {
        let Some((row, item)) = rows.next() else {
            return sets.drain(..).find_map(|set| set.check_leftovers().err()).map(Err);
        };
        Some(item.and_then(|mut item| {
            for set in &mut sets {
                if let Some(recorded) = set.take(row, &item, unread_id.as_deref())? {
                    item.body[ENDPOINT][&set.name] = json!(recorded);
                }
            }
            Ok(item)
        }))
    });
    Ok(OpenDataset { items: Box::new(items), ..dataset })
}

/// Makes an item's body what it was before [`attach_predictions`]. Returns whether that changed it.
pub fn detach_predictions(body: &mut serde_json::Value) -> bool {
    body.as_object_mut().is_some_and(|fields| fields.remove(ENDPOINT).is_some())
}

struct Predictions {
    name: String,
    /// An id may repeat in a dataset. Its predictions are then told apart by their questions, or by order.
    answers: HashMap<Key, VecDeque<Recorded>>,
    /// The keys that some item has had, and whether a prediction was given to it by order alone.
    met: HashMap<Key, bool>,
    /// Whether any id was taken for a row's number, because the item has none.
    counts_rows: bool,
    columns: PredictionColumns,
    read_saved: SavedReplyReader,
}
impl Predictions {
    fn load(
        path: &Path,
        columns: PredictionColumns,
        read_saved: SavedReplyReader,
    ) -> Result<Self, DatasetError> {
        let unreadable = |cause| DatasetError::unreadable(path.display(), cause);
        let mut set = Self {
            name: name_of(path)?,
            answers: HashMap::new(),
            met: HashMap::new(),
            counts_rows: false,
            columns,
            read_saved,
        };
        if path.is_dir() {
            let listed =
                fs::read_dir(path).and_then(|it| it.map(|entry| Ok(entry?.path())).collect());
            set.add_folder(listed.map_err(unreadable)?)?;
        } else if let Some(labels) = formats::labels(path).map_err(unreadable)? {
            set.answers.extend(labels.into_iter().map(|(key, label)| (key, [label].into())));
        } else {
            set.add_table(path)?;
        }
        if set.answers.is_empty() {
            return Err(DatasetError::new(path.display(), "it holds no predictions"));
        }
        Ok(set)
    }

    fn add_folder(&mut self, mut files: Vec<PathBuf>) -> Result<(), DatasetError> {
        files.retain(|file| !file_name(file).starts_with('.'));
        files.sort();
        let named =
            files.iter().filter_map(|file| Some((formats::file_id(&file_name(file))?, file)));
        let mut examples: Vec<_> = named.collect();
        examples.sort();
        for ((_, id), file) in examples {
            self.answers.entry(Key::Id(id)).or_default().push_back(formats::example_file(file));
        }
        let mut tables = files.iter().filter(|file| TABLES.contains(&extension(file).as_str()));
        tables.try_for_each(|file| self.add_table(file))
    }

    fn add_table(&mut self, path: &Path) -> Result<(), DatasetError> {
        let by_line = ["jsonl", "ndjson"].contains(&extension(path).as_str());
        let mut broken = 0;
        let mut records = (0..).zip(DataFile::new(path).records()?).peekable();
        while let Some((number, record)) = records.next() {
            let record = match record {
                Ok(record) => record,
                Err(error) if by_line && broken < MAX_BROKEN_LINES => {
                    tracing::warn!("{error}; the line is skipped, and its item counts as missing");
                    broken += 1;
                    continue;
                }
                Err(error) => return Err(error),
            };
            let is_alone = number == 0 && records.peek().is_none() && extension(path) == "json";
            let rows = formats::unpacked(record.row, number, is_alone, &self.columns);
            rows.and_then(|rows| rows.into_iter().try_for_each(|row| self.add(row)))
                .map_err(|why| record.place.error(why))?;
        }
        Ok(())
    }

    fn add(&mut self, row: evalsweep_datasets::Row) -> Result<(), String> {
        let (key, recorded) = formats::row(row, self.read_saved)?;
        let answers = self.answers.entry(key.clone()).or_default();
        // A retry that worked takes the place of the failure.
        answers.retain(|earlier| earlier.error.is_none() || matches!(key, Key::Id(_)));
        match (key, answers.front()) {
            (Key::Row(row), Some(earlier)) if *earlier != recorded && recorded.error.is_none() => {
                return Err(format!("row {row} is answered twice; give each model its own file"));
            }
            (Key::Row(_), Some(_)) => {}
            _ => answers.push_back(recorded),
        }
        Ok(())
    }

    /// `unread_id` is a column of ids that the task makes no use of.
    fn take(
        &mut self,
        row: u64,
        item: &Item,
        unread_id: Option<&str>,
    ) -> Result<Option<Recorded>, DatasetError> {
        let id = if item.id.is_empty() { row.to_string() } else { item.id.clone() };
        // A spreadsheet or pandas may have written 12 as 12.0, in either file.
        let respelled = id.strip_suffix(".0").map_or_else(|| format!("{id}.0"), String::from);
        let is_respelled = !self.answers.contains_key(&Key::Id(id.clone()))
            && id.trim_end_matches(".0").parse::<u64>().is_ok();
        let by_id = Key::Id(if is_respelled { respelled } else { id.clone() });
        if item.id.is_empty() && self.answers.contains_key(&by_id) {
            self.counts_rows = true;
            if let Some(column) = unread_id {
                return Err(self.refusal(format!(
                    "they name items by an id, and the task gives its items none; set `id = \"{{{{ {column} }}}}\"` \
                     in a task file, or number the predictions in a column `row`"
                )));
            }
        }
        let (question, mut found) = (item.body["question"].as_str().map(plain), Vec::new());
        // Another tool may have put the question into a prompt, and so may the task.
        let fits = |recorded: &Recorded| {
            let both = recorded.asked.as_ref().zip(question.as_ref());
            both.is_none_or(|(asked, own)| asked.contains(own) || own.contains(asked))
        };
        for key in
            BTreeSet::from_iter([Key::Row(row), by_id].into_iter().chain(formats::batch_keys(&id)))
        {
            let Some(answers) = self.answers.get_mut(&key) else { continue };
            let equal = answers.iter().position(|it| it.asked.is_some() && it.asked == question);
            let recorded =
                equal.or_else(|| answers.iter().position(fits)).and_then(|at| answers.remove(at));
            let is_by_order = recorded.as_ref().is_some_and(|it| it.asked.is_none());
            match (self.met.insert(key.clone(), is_by_order), &key, recorded) {
                (_, _, Some(recorded)) => found.push(recorded),
                (_, Key::Row(_), None) => return Err(self.answers_another(&key)),
                (Some(true), ..) => {
                    return Err(self.refusal(format!(
                        "more items than predictions have the id {key}, so it is unknown which were answered; \
                         give the predictions a column `row`"
                    )));
                }
                _ => {}
            }
        }
        let recorded = found.into_iter().min_by_key(|recorded| recorded.error.is_some());
        // Rows counted in a reordered copy, or from 1, would be scored against other items.
        let is_other = |given: &&str| {
            !item.id.is_empty() && given.trim_end_matches(".0") != id.trim_end_matches(".0")
        };
        match recorded.as_ref().and_then(|it| it.item_id.as_deref()).filter(is_other) {
            Some(given) => Err(self.refusal(format!(
                "row {row} is `{id}`, not `{given}`; remove `row` to match by `item_id`"
            ))),
            None => Ok(recorded),
        }
    }

    fn check_leftovers(self) -> Result<(), DatasetError> {
        let left =
            self.answers.iter().flat_map(|(key, answers)| answers.iter().map(move |it| (key, it)));
        let misfits = left
            .clone()
            .filter(|(key, it)| it.asked.is_some() && self.met.get(key) == Some(&false));
        let strays = left.clone().filter(|(key, _)| {
            self.counts_rows && matches!(key, Key::Id(_)) && !self.met.contains_key(key)
        });
        if let Some(key) = misfits.map(|(key, _)| key).min() {
            return Err(self.answers_another(key));
        }
        if let Some(key) = strays.map(|(key, _)| key).min() {
            return Err(self.refusal(format!(
                "the items have no ids, and {key} is no row's number either; count rows from 0, or set `id` in a task file"
            )));
        }
        if let Some(example) = left.clone().map(|(key, _)| key).min() {
            let (name, count) = (&self.name, left.count());
            tracing::warn!(
                "{name}: {count} predictions repeat an item or fit none, such as {example}"
            );
        }
        Ok(())
    }

    fn answers_another(&self, key: &Key) -> DatasetError {
        self.refusal(format!("{key} answers another question, or the same one twice; give the dataset that was answered"))
    }

    fn refusal(&self, problem: String) -> DatasetError {
        DatasetError::new(format_args!("the predictions `{}`", self.name), problem)
    }
}
