use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use evalsweep_results::{
    DatasetInfo, FolderWriter, ModelInfo, PlannedCell, Row, RunInfo, Status, Summary, read_rows,
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A scored row of dataset `data` in mode `raw`.
pub fn row(model: &str, row: u32, score: f64) -> Row {
    Row {
        dataset: "data".into(),
        model: model.into(),
        context_mode: "raw".into(),
        row,
        item_id: format!("item-{row}"),
        status: Status::Ok,
        score: Some(score),
        ..Row::default()
    }
}

pub fn failed(model: &str, index: u32, status: Status) -> Row {
    Row { status, score: None, ..row(model, index, 0.0) }
}

/// `items` rows, of which the first `right` score 1.
pub fn rows(model: &str, right: u32, items: u32) -> Vec<Row> {
    (0..items).map(|index| row(model, index, f64::from(index < right))).collect()
}

pub fn tags(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(tag, value)| (tag.to_owned(), value.to_owned())).collect()
}

/// A run that plans `planned` units of `data` in mode `raw` for each model.
pub fn info(models: &[&str], planned: u64) -> RunInfo {
    let model = |&name: &&str| ModelInfo {
        labels: Default::default(),
        name: name.into(),
        id: format!("openai/{name}"),
        settings: "usual".into(),
        baseline: name.starts_with("baseline/"),
    };
    let cell = |&model: &&str| PlannedCell {
        dataset: "data".into(),
        model: model.into(),
        context_mode: "raw".into(),
        planned,
        ..PlannedCell::default()
    };
    RunInfo {
        name: "test".into(),
        datasets: vec![DatasetInfo { name: "data".into(), hash: "1".into(), ..Default::default() }],
        models: models.iter().map(model).collect(),
        planned: models.iter().map(cell).collect(),
        ..RunInfo::default()
    }
}

/// A run that plans nothing, of a dataset with this view.
pub fn viewed(view: Value) -> RunInfo {
    let mut info = info(&[], 0);
    info.datasets[0].view = serde_json::from_value(view).expect("a view");
    info
}

pub fn horizon_view() -> Value {
    json!({
        "tags": ["generator"],
        "contrast": { "tag": "preference", "first": "evolved", "second": "static" },
        "rates": [{ "metric": "distractor", "title": "Distractor rate", "null": 0.25 }],
        "choices": true,
    })
}

pub struct Folder {
    dir: TempDir,
    pub summary: Summary,
}

impl Folder {
    pub fn write(info: RunInfo, rows: impl IntoIterator<Item = Row>) -> Self {
        let dir = temp_dir();
        let mut writer = FolderWriter::create(dir.path(), info).expect("a writer");
        for row in rows {
            writer.push(row).expect("a written row");
        }
        Self { summary: writer.finish().expect("a finished folder"), dir }
    }

    pub fn merge(inputs: &[&Path]) -> evalsweep_results::Result<Self> {
        let dir = temp_dir();
        let inputs: Vec<_> = inputs.iter().map(|&input| input.to_owned()).collect();
        let mut warnings = Vec::new();
        let sources = evalsweep_results::originals::open_inputs(&inputs, &mut warnings)?;
        let mut summary = evalsweep_results::merge(sources, dir.path())?;
        summary.warnings.extend(warnings);
        Ok(Self { summary, dir })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn rows(&self) -> Vec<Row> {
        read_rows(self.path()).and_then(Iterator::collect).expect("readable rows")
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).expect("a text file")
    }

    pub fn csv(&self, name: &str) -> Vec<BTreeMap<String, String>> {
        read_csv(&self.path().join(name))
    }

    /// Every file by name, hidden ones included.
    pub fn files(&self) -> BTreeMap<String, String> {
        let entries = fs::read_dir(self.path()).expect("a folder").flatten();
        let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.map(|name| (name.clone(), self.text(&name))).collect()
    }
}

pub fn temp_dir() -> TempDir {
    tempfile::tempdir().expect("a temporary folder")
}

pub fn read_csv(path: &Path) -> Vec<BTreeMap<String, String>> {
    let reader = csv::Reader::from_path(path);
    reader.and_then(|reader| reader.into_deserialize().collect()).expect("a CSV file")
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn expected() -> Value {
    serde_json::from_str(include_str!("../fixtures/expected.json")).expect("JSON")
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

#[track_caller]
pub fn assert_near(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance, "{found} is not within {tolerance} of {wanted}");
}
