//! The results as they were at one time. Its files stay open, so it outlives their replacement.

use std::path::Path;

use evalsweep_core::RunSpec;
use evalsweep_results::{
    ItemDifficulty, JsonLines, Questions, Row, RowIndex, Summary, hardest, paired, read_spec,
    stats::PairedDifference,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Error, Result};

pub struct Snapshot {
    pub summary: Summary,
    pub spec: RunSpec,
    /// What the page reads first.
    pub data: String,
    files: Mutex<Files>,
}

/// The rows are indexed when they are first wanted, so that a large run opens at once.
#[derive(Default)]
struct Files {
    unread: Option<JsonLines>,
    rows: Option<RowIndex>,
    questions: Questions,
}

/// Every method blocks.
impl Snapshot {
    /// Scores without rows.
    pub fn of_summary(summary: Summary) -> Result<Self> {
        let data = evalsweep_plots::live_data(&summary)?;
        Ok(Self { summary, spec: RunSpec::default(), data, files: Mutex::default() })
    }

    pub fn of_folder(dir: &Path, summary: Summary) -> Result<Self> {
        let files = Files {
            unread: Some(JsonLines::of_folder(dir)?),
            rows: None,
            questions: Questions::open(dir)?,
        };
        Ok(Self {
            spec: read_spec(dir)?.unwrap_or_default(),
            files: Mutex::new(files),
            ..Self::of_summary(summary)?
        })
    }

    /// The default where there are no rows yet.
    fn with_rows<T: Default>(
        &self,
        work: impl FnOnce(&mut RowIndex, &mut Questions) -> Result<T>,
    ) -> Result<T> {
        let Files { unread, rows, questions } = &mut *self.files.lock();
        if let Some(lines) = unread.take() {
            *rows = Some(RowIndex::new(lines, &self.summary)?);
        }
        rows.as_mut().map_or(Ok(T::default()), |rows| work(rows, questions))
    }

    /// What the page filters a cell's units by, and whether each holds all of the words.
    pub fn units(&self, cell: usize, words: &[String]) -> Result<Vec<Value>> {
        let dataset =
            self.summary.cells.get(cell).and_then(|cell| self.summary.info.dataset(&cell.dataset));
        let failure_modes = &dataset.ok_or(Error::Gone)?.view.failure_modes;
        self.with_rows(|rows, questions| {
            let mut units = Vec::new();
            rows.each(cell, &mut |mut row| {
                let found = words.is_empty() || {
                    let text = searchable_text(&row, questions);
                    words.iter().all(|word| text.contains(word))
                };
                row.metrics.retain(|metric, _| failure_modes.contains(metric));
                let (score, Row { row, seed, status, metrics, .. }) = (row.reply_score(), row);
                // As text, since a script's numbers hold only 53 bits.
                units.push(json!({"row": row, "seed": seed.to_string(), "status": status, "score": score, "metrics": metrics, "found": found}));
            })?;
            Ok(units)
        })
    }

    pub fn row(&self, cell: usize, row: u32, seed: u64) -> Result<Row> {
        self.with_rows(|rows, _| Ok(rows.find(cell, row, Some(seed))?))?.ok_or(Error::Gone)
    }

    /// Without a seed, it is the first that the item has.
    pub fn item(&self, cells: &[usize], row: u32, mut seed: Option<u64>) -> Result<Value> {
        self.with_rows(|rows, questions| {
            let mut found = Vec::new();
            for &cell in cells {
                found.extend(rows.find(cell, row, seed)?.map(|row| (cell, row)));
                seed = found.first().map(|(_, row): &(_, Row)| row.seed).or(seed);
            }
            let (_, first) = found.first().ok_or(Error::Gone)?;
            let mut item = evalsweep_plots::item_json(&found, questions.of(first)?);
            item["seed"] = first.seed.to_string().into();
            Ok(item)
        })
    }

    pub fn pair(&self, cells: [usize; 2]) -> Result<Option<PairedDifference>> {
        self.with_rows(|rows, _| {
            Ok(paired(&self.summary, cells, |cell, take| rows.each(cell, take))?)
        })
    }

    pub fn hardest(&self, cell: usize) -> Result<Vec<ItemDifficulty>> {
        let dataset = &self.summary.cells.get(cell).ok_or(Error::Gone)?.dataset;
        match self.summary.hardest.get(dataset) {
            Some(known) => Ok(known.clone()),
            None => self.with_rows(|rows, _| {
                Ok(hardest(&self.summary, dataset, |cell, take| rows.each(cell, take))?)
            }),
        }
    }
}

fn searchable_text(row: &Row, questions: &mut Questions) -> String {
    let question = questions.of(row).ok().flatten().unwrap_or_default();
    let own = [
        &row.item_id,
        &row.cluster,
        &row.reply,
        &row.detail,
        &row.expected,
        &row.predicted,
        &question.question,
    ];
    let texts = own.into_iter().chain(row.tags.values()).chain(&question.options);
    Vec::from_iter(texts.map(|text| text.to_lowercase())).join(" ")
}
