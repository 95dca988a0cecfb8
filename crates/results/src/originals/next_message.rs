//! The next-message runner's CSV, and the `_metadata.json` beside it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    RunFile, file_name,
    import::{Imported, open_text},
};
use crate::{
    AtomicFile, CsvFile, CsvLine, DatasetInfo, Error, Result, Row, Status, Summary, TaskDisplay,
    parse,
};

pub(super) const TASK: &str = "next-message";
pub(super) const TITLE: &str = "Next-message prediction";
const CHANNEL: &str = "channel";
const COLUMNS: [&str; 12] = [
    "prompt",
    "response",
    "answer",
    "correct_letter",
    "is_correct",
    "channel",
    "context_mode",
    "model",
    "provider",
    "example_id",
    "context_length",
    "num_options",
];

#[derive(Deserialize)]
struct Line {
    response: String,
    answer: String,
    correct_letter: String,
    is_correct: String,
    channel: String,
    context_mode: String,
    model: String,
    example_id: u32,
    num_options: Option<u32>,
}

#[derive(Deserialize)]
struct Metadata {
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    dataset: Option<PathBuf>,
    random_seed: Option<u64>,
}

/// The file's field delimiter, if it is such a CSV. A spreadsheet may have changed it.
pub(super) fn delimiter(path: &Path) -> Result<Option<u8>> {
    if path.extension().is_none_or(|extension| extension != "csv") {
        return Ok(None);
    }
    let mut start = Vec::new();
    open_text(path)?.take(512).read_to_end(&mut start).map_err(Error::reading(path))?;
    let start = String::from_utf8_lossy(&start);
    let header = start.trim_start().lines().next().unwrap_or_default();
    let known = header.contains("is_correct") && header.contains("example_id");
    Ok(header.bytes().find(|byte| b",;\t".contains(byte)).filter(|_| known))
}

pub(super) fn import(paths: &[&Path], imported: &mut Imported) -> Result<()> {
    let runs = paths.iter().map(|&path| Ok((path, parameters(path)?)));
    let runs = runs.collect::<Result<Vec<_>>>()?;
    // A run without a seed was a sample of its own, so it gets a seed that no other run has.
    let taken: BTreeSet<_> = runs.iter().filter_map(|(_, run)| run.random_seed).collect();
    let mut unseeded = BTreeMap::<_, usize>::new();
    for (path, Parameters { dataset, random_seed }) in runs {
        let stem = dataset.as_deref().and_then(Path::file_stem).and_then(|stem| stem.to_str());
        let name = format!("{}-imported", stem.unwrap_or("next-message"));
        let (mut seed, mut options) = (random_seed, BTreeSet::new());
        for line in lines(path)? {
            let line = line?;
            let seed = *seed.get_or_insert_with(|| {
                let cell = (name.clone(), line.model.clone(), line.context_mode.clone());
                let earlier = unseeded.entry(cell).and_modify(|runs| *runs += 1).or_default();
                (0..).filter(|seed| !taken.contains(seed)).nth(*earlier).unwrap_or_default()
            });
            options.insert(line.num_options);
            imported.push(&to_row(line, &name, seed))?;
        }
        let options = options.first().copied().flatten().filter(|&n| n > 0 && options.len() == 1);
        imported.describe(describe(name, options), 0);
    }
    Ok(())
}

fn metadata_name(stem: &str) -> String {
    format!("{stem}_metadata.json")
}

fn parameters(csv: &Path) -> Result<Parameters> {
    let path =
        csv.with_file_name(metadata_name(&csv.file_stem().unwrap_or_default().to_string_lossy()));
    if !path.exists() {
        return Ok(Parameters::default());
    }
    let mut bytes = Vec::new();
    open_text(&path)?.read_to_end(&mut bytes).map_err(Error::reading(&path))?;
    parse::<Metadata>(&bytes, &path, 1).map(|metadata| metadata.parameters)
}

fn lines(path: &Path) -> Result<impl Iterator<Item = Result<Line>>> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.delimiter(delimiter(path)?.unwrap_or(b',')).from_reader(open_text(path)?);
    Ok(reader.into_deserialize().map(move |line| {
        line.map_err(|error| Error::Malformed {
            path: path.to_owned(),
            line: error.position().map_or(1, csv::Position::line),
            problem: error.to_string(),
        })
    }))
}

fn to_row(line: Line, dataset: &str, seed: u64) -> Row {
    // The runner scores a failed call as a wrong answer, and leaves its response empty.
    let (status, detail) = match (line.response.is_empty(), line.answer.is_empty()) {
        (true, true) => (Status::Error, "no response was recorded"),
        (false, true) => (Status::NoAnswer, "unparsed"),
        (_, false) => (Status::Ok, ""),
    };
    // Its letter decides where `is_correct` was translated by a spreadsheet.
    let correct =
        line.is_correct.eq_ignore_ascii_case("true") || line.answer == line.correct_letter;
    Row {
        dataset: dataset.to_owned(),
        model: line.model,
        context_mode: line.context_mode,
        seed,
        row: line.example_id,
        item_id: line.example_id.to_string(),
        status,
        detail: detail.to_owned(),
        expected: line.correct_letter,
        predicted: line.answer,
        score: Some(f64::from(correct && status == Status::Ok)),
        reply: line.response,
        tags: BTreeMap::from([(CHANNEL.to_owned(), line.channel)]),
        ..Row::default()
    }
}

fn describe(name: String, options: Option<u32>) -> DatasetInfo {
    let note = "Scored as recorded; `evalsweep score` reads the replies anew.";
    DatasetInfo {
        name,
        task: TASK.into(),
        title: TITLE.into(),
        chance: options.map(|options| 1.0 / f64::from(options)),
        view: TaskDisplay {
            tags: vec![CHANNEL.into()],
            choices: true,
            note: Some(note.into()),
            ..TaskDisplay::default()
        },
        ..DatasetInfo::default()
    }
}

/// The runner ends its stems with the time; the seed stands in, so that exports repeat exactly.
pub(super) fn stem(row: &Row) -> String {
    let model = file_name(&super::model_name(row).replace(['/', '.'], "-"));
    format!("{model}_{}_seed{}", file_name(&row.context_mode), row.seed)
}

pub(super) struct Writer {
    dir: PathBuf,
    stem: String,
    csv: CsvFile,
    provider: String,
    parameters: Value,
    /// Right answers and all answers.
    channels: BTreeMap<String, (u32, u32)>,
}

impl Writer {
    pub fn create(dir: &Path, stem: &str, first: &Row, summary: &Summary) -> Result<Self> {
        let id = summary.info.model(&first.model).map_or("", |model| &model.id);
        let provider = id.split_once('/').map_or("", |(endpoint, _)| endpoint);
        let csv_name = format!("{stem}.csv");
        Ok(Self {
            dir: dir.to_owned(),
            stem: stem.to_owned(),
            csv: CsvFile::create(dir, &csv_name, &CsvLine::of_texts(COLUMNS))?,
            provider: provider.to_owned(),
            parameters: json!({
                "dataset": format!("{}.json", first.dataset),
                "model": super::model_name(first),
                "output": csv_name,
                "max_examples": null,
                "temperature": null,
                "context_mode": first.context_mode,
                "random_seed": first.seed,
                "provider": provider,
            }),
            channels: BTreeMap::new(),
        })
    }
}

impl RunFile for Writer {
    fn push(&mut self, row: &Row, correct: bool) -> Result<()> {
        let channel = row.tags.get(CHANNEL).map_or("unknown", String::as_str);
        let (right, all) = self.channels.entry(channel.to_owned()).or_default();
        *right += u32::from(correct);
        *all += 1;
        // Results hold neither the prompt nor the counts of its messages and options.
        let mut record = CsvLine::default();
        record.text("").text(&row.reply).text(&row.predicted).text(&row.expected);
        record.text(if correct { "True" } else { "False" }).text(channel).text(&row.context_mode);
        record.text(&super::model_name(row)).text(&self.provider).number(row.row).text("").text("");
        self.csv.write(&record)
    }

    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        let accuracy = |(right, all): (u32, u32)| f64::from(right) / f64::from(all);
        let overall =
            self.channels.values().fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        let channels: BTreeMap<_, _> = (self.channels.iter())
            .map(|(name, &counts)| {
                (name, json!({ "accuracy": accuracy(counts), "count": counts.1 }))
            })
            .collect();
        let mut metadata = AtomicFile::create(&self.dir, &metadata_name(&self.stem))?;
        metadata.pretty_json(&json!({
            "parameters": self.parameters,
            "results": {
                "output_csv": self.parameters["output"],
                "timestamp": null,
                "overall_accuracy": accuracy(overall),
                "channel_accuracy": channels,
            },
        }))?;
        Ok(vec![self.csv.seal()?.publish()?, metadata.seal()?.publish()?])
    }
}
