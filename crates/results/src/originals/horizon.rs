//! HorizonBench's `results_MODEL.jsonl`. Its evaluator and its analysis scripts spell the keys
//! differently: both spellings are read, and both are written.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::json;

use super::{
    RunFile, file_name,
    import::{Imported, open_text},
};
use crate::{
    AtomicFile, Contrast, DatasetInfo, Error, JsonLines, Names, Result, Row, Status, TaskDisplay,
};

pub(super) const TASK: &str = "horizon";
pub(super) const TITLE: &str = "HorizonBench";
const PREFERENCE: &str = "preference";
const EVOLVED: &str = "evolved";
const STATIC: &str = "static";
const GENERATOR: &str = "generator";
const DOMAIN: &str = "domain";
pub(super) const SCRIPTS: &str = "for-scripts";
const DATASET: &str = "horizonbench-imported";

#[derive(Deserialize)]
struct Line {
    id: Option<String>,
    test_node_id: Option<String>,
    correct: bool,
    generator: Option<String>,
    has_evolved: Option<bool>,
    pass_filter: Option<bool>,
    correct_letter: Option<String>,
    predicted_letter: Option<String>,
    response_text: Option<String>,
    response: Option<Response>,
}

#[derive(Deserialize)]
struct Response {
    response_text: Option<String>,
}

pub(super) fn model_of(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_prefix("results_")?.strip_suffix(".jsonl")
}

/// Items are numbered as they first appear in any file. The evaluator writes nothing for a failed
/// call, so an item that only other models have counts as not run.
pub(super) fn import(paths: &[&Path], imported: &mut Imported) -> Result<()> {
    let (mut items, mut hash) = (Names::default(), blake3::Hasher::new());
    for &path in paths {
        let mut lines = JsonLines::new(path.to_owned(), open_text(path)?);
        while let Some(line) = lines.next_value::<Line>()? {
            let mut row = to_row(line).ok_or_else(|| lines.malformed("missing field `id`"))?;
            // Ids repeat between users; the right letter tells most such items apart.
            let item = format!("{}\n{}\n{}\n", row.cluster, row.item_id, row.expected);
            if items.insert(&item) {
                hash.update(item.as_bytes());
            }
            row.row = items.id(&item);
            row.model = model_of(path).unwrap_or_default().to_owned();
            imported.push(&row)?;
        }
    }
    match paths.first() {
        None => {}
        Some(&first) if items.is_empty() => return Err(Error::NoResults { path: first.into() }),
        Some(_) => imported.describe(dataset(hash.finalize().to_string()), items.len() as u64),
    }
    Ok(())
}

fn to_row(line: Line) -> Option<Row> {
    let item_id = line.id.or(line.test_node_id)?;
    let reply = line.response_text.or(line.response.and_then(|inner| inner.response_text));
    let reply = reply.unwrap_or_default();
    let (status, detail) = match line.predicted_letter.as_deref() {
        Some("") if reply.trim().is_empty() => (Status::NoAnswer, "empty"),
        Some("") => (Status::NoAnswer, "unparsed"),
        _ => (Status::Ok, ""),
    };
    // An id reads `{user's name}_event{n}_{date}_turn{t}_{domain}_{k}_counterfactuals.json`.
    let (user, rest) = item_id.split_once("_event").unzip();
    let domain = rest.and_then(|rest| {
        let numbered = rest.splitn(4, '_').nth(3)?.strip_suffix("_counterfactuals.json")?;
        Some(numbered.rsplit_once('_')?.0)
    });
    let generator = line.generator.as_deref();
    let tags = [
        (PREFERENCE, line.has_evolved.map(|evolved| if evolved { EVOLVED } else { STATIC })),
        (GENERATOR, generator),
        (DOMAIN, domain),
        ("pass_filter", line.pass_filter.map(|passed| if passed { "true" } else { "false" })),
    ];
    let tags = tags.into_iter().filter_map(|(tag, value)| Some((tag.into(), value?.into())));
    let tags: BTreeMap<String, String> = tags.collect();
    let cluster = user.map(|user| format!("{}/{user}", generator.unwrap_or_default()));
    Some(Row {
        dataset: DATASET.to_owned(),
        context_mode: "raw".to_owned(),
        cluster: cluster.unwrap_or_default(),
        item_id,
        status,
        detail: detail.to_owned(),
        expected: line.correct_letter.unwrap_or_default(),
        predicted: line.predicted_letter.unwrap_or_default(),
        score: Some(f64::from(line.correct)),
        reply,
        tags,
        ..Row::default()
    })
}

fn dataset(hash: String) -> DatasetInfo {
    let contrast =
        Contrast { tag: PREFERENCE.into(), first: EVOLVED.into(), second: STATIC.into() };
    let view = TaskDisplay {
        tags: vec![GENERATOR.into(), DOMAIN.into()],
        contrast: Some(contrast),
        choices: true,
        note: Some("Scored as recorded; `evalsweep score` reads the replies anew.".into()),
        ..TaskDisplay::default()
    };
    let (name, task, title) = (DATASET.into(), TASK.into(), TITLE.into());
    DatasetInfo { name, task, title, hash, chance: Some(0.2), view, ..DatasetInfo::default() }
}

/// The folder and stem of a row's file. The scripts expect one folder for each condition.
pub(super) fn location(dataset_dir: &Path, row: &Row) -> (PathBuf, String) {
    let condition = format!("{}_seed{}", file_name(&row.context_mode), row.seed);
    (dataset_dir.join(condition), format!("results_{}", file_name(&super::model_name(row))))
}

/// The stem that the analysis scripts know a model by: its name without its endpoint or Bedrock's region.
pub(super) fn stem_for_scripts(row: &Row) -> String {
    let name = super::model_name(row);
    let bare = name.split_once('/').map_or(&*name, |(_, bare)| bare);
    let bare = bare.find(".anthropic.").map_or(bare, |region_end| &bare[region_end + 1..]);
    format!("results_{}", Vec::from_iter(bare.split(':').map(file_name)).join(":"))
}

/// One cell's rows, under each name that a script looks for.
pub(super) struct Writer(Vec<AtomicFile>);

impl Writer {
    pub fn create(dir: &Path, stem: &str, for_scripts: &str) -> Result<Self> {
        let scripts = dir.join(SCRIPTS);
        let names =
            [(dir, stem, ""), (&scripts, for_scripts, ""), (&scripts, for_scripts, "_nothink")];
        let files =
            names.map(|(dir, stem, end)| AtomicFile::create(dir, &format!("{stem}{end}.jsonl")));
        files.into_iter().collect::<Result<_>>().map(Self)
    }
}

impl RunFile for Writer {
    fn push(&mut self, row: &Row, correct: bool) -> Result<()> {
        let line = json!({
            "id": row.item_id,
            "generator": row.tags.get(GENERATOR),
            "has_evolved": row.tags.get(PREFERENCE).map(|preference| preference == EVOLVED),
            "correct_letter": row.expected,
            "predicted_letter": row.predicted,
            "correct": correct,
            "response_text": row.reply,
            "test_node_id": row.item_id,
            // The published dataset holds only items that passed the filter.
            "pass_filter": row.tags.get("pass_filter").is_none_or(|passed| passed == "true"),
            "response": { "response_text": row.reply },
        });
        self.0.iter_mut().try_for_each(|file| file.json_line(&line))
    }

    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        self.0.into_iter().map(AtomicFile::commit).collect()
    }
}
