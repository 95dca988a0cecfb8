//! Invented runs, written as real output folders.

use std::fs;
use std::path::{Path, PathBuf};

use evalsweep_plots::{FigureStyle, Rendered, render};
use evalsweep_results::{
    DatasetInfo, FolderWriter, ModelInfo, PlannedCell, Row, RunInfo, Status, Summary,
};
use serde_json::{Value, json};

pub const MARKUP: &str = r#"</script><!--<script>document.title='ran'</script><img src=x onerror="document.title='ran'">&amp;"#;

pub struct Run {
    pub datasets: Vec<String>,
    pub models: Vec<String>,
    pub modes: Vec<String>,
    pub items: u32,
    pub view: Value,
}

pub struct Folder {
    pub dir: PathBuf,
    pub summary: Summary,
    pub style: FigureStyle,
}

pub fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

impl Run {
    /// Two models under two modes, whose task asks for no figure of its own.
    pub fn small() -> Self {
        Self {
            datasets: names(&["chat"]),
            models: names(&["openai/gpt-4.1", "vllm/Qwen/Qwen3-32B"]),
            modes: names(&["none", "raw"]),
            items: 60,
            view: json!({}),
        }
    }

    /// Thirty long-named models under five modes.
    pub fn crowded() -> Self {
        let families = [
            "anthropic/claude-sonnet-4-5-20250929-thinking",
            "openai/gpt-4.1-mini-2025-04-14",
            "gemini/gemini-2.5-flash-preview-09-2025",
            "vllm/meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8",
            "together_ai/deepseek-ai/DeepSeek-R1-Distill-Llama-70B",
            "vllm/Qwen/Qwen3-235B-A22B-Instruct-2507",
        ];
        Self {
            models: (0..30).map(|index| format!("{}-v{index}", families[index % 6])).collect(),
            modes: names(&["none", "raw", "raw:50", "summary", "retrieve:20"]),
            items: 40,
            ..Self::small()
        }
    }

    pub fn with_every_figure(self) -> Self {
        let view = json!({
            "tags": ["preference"],
            "contrast": {"tag": "preference", "first": "evolved", "second": "static"},
            "rates": [{"metric": "distractor", "title": "Distractor rate", "null": 0.25}],
            "stages": ["search", "identification", "action"],
            "failure_modes": ["distractor"],
        });
        Self { view, ..self }
    }

    /// Writes the results into a new folder. `edit` may change each row, or drop it.
    pub fn write(&self, name: &str, edit: impl Fn(Row) -> Option<Row>) -> Folder {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("plots").join(name);
        if dir.exists() {
            fs::remove_dir_all(&dir).unwrap();
        }
        fs::create_dir_all(&dir).unwrap();
        let info = self.info();
        let mut writer = FolderWriter::create(&dir, info.clone()).unwrap();
        for (index, cell) in info.planned.iter().enumerate() {
            let (model, mode) = (index / self.modes.len(), index % self.modes.len());
            for row in (0..self.items).filter_map(|row| edit(invent(cell, model, mode, row))) {
                writer.push(row).unwrap();
            }
        }
        Folder { summary: writer.finish().unwrap(), dir, style: FigureStyle::default() }
    }

    fn info(&self) -> RunInfo {
        let mut info = RunInfo {
            name: "sweep".into(),
            grid: json!({"models": self.models}),
            ..Default::default()
        };
        for dataset in &self.datasets {
            info.datasets.push(DatasetInfo {
                commit: None,
                name: dataset.clone(),
                task: "invented".into(),
                title: "An invented benchmark".into(),
                hash: "c0ffee".repeat(8),
                settings: "5e771e".repeat(8),
                chance: Some(0.2),
                view: serde_json::from_value(self.view.clone()).unwrap(),
            });
            for model in &self.models {
                info.planned.extend(self.modes.iter().map(|mode| PlannedCell {
                    dataset: dataset.clone(),
                    model: model.clone(),
                    context_mode: mode.clone(),
                    planned: self.items.into(),
                    ..PlannedCell::default()
                }));
            }
        }
        info.models.extend(self.models.iter().map(|name| ModelInfo {
            labels: Default::default(),
            name: name.clone(),
            id: name.clone(),
            settings: "abacab".repeat(8),
            baseline: name.starts_with("baseline/"),
        }));
        info
    }
}

/// A number from 0 to 1 that depends only on `key`.
fn noise(key: impl std::hash::Hash) -> f64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key) as f64 / u64::MAX as f64
}

fn invent(cell: &PlannedCell, model: usize, mode: usize, row: u32) -> Row {
    let draw = |purpose: &str| noise((model, mode, row, purpose));
    let skill = noise(model);
    let right = draw("score") < 0.2 + (0.15 + 0.5 * skill) * [0.15, 1.0, 0.7, 0.6, 0.85][mode % 5];
    let length = [300.0, 60_000.0, 8_000.0, 1_500.0, 4_000.0][mode % 5] * (1.0 + 3.0 * noise(row));
    let tokens = if cell.model.starts_with("baseline/") { 0 } else { length as u64 };
    let mut metrics: Vec<_> = [("search", 0.8), ("identification", 0.55), ("action", 0.3)]
        .map(|(stage, rate)| (stage.to_owned(), f64::from(draw(stage) < rate)))
        .into();
    if !right {
        metrics.push(("distractor".into(), f64::from(draw("distractor") < 0.4)));
    }
    let predicted = if right { "B" } else { "D" };
    Row {
        dataset: cell.dataset.clone(),
        model: cell.model.clone(),
        context_mode: cell.context_mode.clone(),
        row,
        item_id: format!("item-{row}"),
        cluster: format!("user-{}", row / 2),
        status: Status::Ok,
        expected: "B".into(),
        predicted: predicted.into(),
        score: Some(f64::from(right)),
        input_tokens: tokens,
        output_tokens: tokens.min(12),
        cost_usd: Some(tokens as f64 * 1e-7 * 30f64.powf(skill)),
        reply: format!("Going by the history, the answer is {predicted}."),
        metrics: metrics.into_iter().collect(),
        tags: [("preference".into(), ["evolved", "static"][row as usize % 2].into())].into(),
        ..Default::default()
    }
}

pub fn failed(row: Row, status: Status, detail: &str) -> Row {
    let (predicted, reply, metrics) = Default::default();
    Row { status, detail: detail.into(), score: None, predicted, reply, metrics, ..row }
}

impl Folder {
    pub fn render(&self) -> Rendered {
        render(&self.dir, &self.summary, self.style).unwrap()
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }

    /// The names, without `extension`, of the files in `plots/` that have it.
    pub fn figures(&self, extension: &str) -> Vec<String> {
        let files = fs::read_dir(self.dir.join("plots")).unwrap().map(|file| file.unwrap().path());
        let mut stems: Vec<String> = files
            .filter(|path| path.extension().is_some_and(|found| found == extension))
            .map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned())
            .collect();
        stems.sort();
        stems
    }
}
