//! `summary.csv` and `breakdown.csv`.

use std::path::Path;

use super::{
    atomic::Sealed,
    csv_file::{CsvFile, Record},
};
use crate::{BREAKDOWN_CSV, Cell, Result, SUMMARY_CSV, analysis::BreakdownLine};

type Column = (&'static str, for<'a> fn(&Cell, &'a mut Record) -> &'a mut Record);

const SUMMARY_COLUMNS: &[Column] = &[
    ("dataset", |cell, to| to.text(&cell.dataset)),
    ("model", |cell, to| to.text(&cell.model)),
    ("context_mode", |cell, to| to.text(&cell.context_mode)),
    ("planned", |cell, to| to.number(cell.planned)),
    ("scored", |cell, to| to.number(cell.scored)),
    ("no_answer", |cell, to| to.number(cell.no_answer)),
    ("too_long", |cell, to| to.number(cell.too_long)),
    ("errors", |cell, to| to.number(cell.errors)),
    ("score", |cell, to| to.optional(cell.score)),
    ("stderr", |cell, to| to.optional(cell.stderr)),
    ("ci_low", |cell, to| to.optional(cell.ci_low)),
    ("ci_high", |cell, to| to.optional(cell.ci_high)),
    ("input_tokens", |cell, to| to.number(cell.input_tokens)),
    ("cached_tokens", |cell, to| to.number(cell.cached_tokens)),
    ("cache_write_tokens", |cell, to| to.number(cell.cache_write_tokens)),
    ("output_tokens", |cell, to| to.number(cell.output_tokens)),
    ("cost_usd", |cell, to| to.optional(cell.cost_usd)),
    ("not_run", |cell, to| to.number(cell.not_run)),
    ("clusters", |cell, to| to.number(cell.clusters)),
    ("item_ci_low", |cell, to| to.optional(cell.item_ci_low)),
    ("item_ci_high", |cell, to| to.optional(cell.item_ci_high)),
    ("seeds", |cell, to| to.number(cell.seed_scores.len())),
    ("seed_stderr", |cell, to| to.optional(cell.seed_stderr)),
    ("rank", |cell, to| to.optional(cell.rank)),
    ("group", |cell, to| to.optional(cell.group)),
];

const BREAKDOWN_COLUMNS: [&str; 10] = [
    "dataset",
    "model",
    "context_mode",
    "tag",
    "value",
    "metric",
    "n",
    "mean",
    "ci_low",
    "ci_high",
];

pub(super) fn write_summary(dir: &Path, cells: &[Cell]) -> Result<Sealed> {
    let mut record = Record::of_texts(SUMMARY_COLUMNS.iter().map(|(name, _)| name));
    let mut file = CsvFile::create(dir, SUMMARY_CSV, &record)?;
    for cell in cells {
        record.clear();
        for (_, write) in SUMMARY_COLUMNS {
            write(cell, &mut record);
        }
        file.write(&record)?;
    }
    file.seal()
}

pub(super) struct BreakdownCsv {
    file: CsvFile,
    record: Record,
}

impl BreakdownCsv {
    pub fn create(dir: &Path) -> Result<Self> {
        let record = Record::of_texts(BREAKDOWN_COLUMNS);
        Ok(Self { file: CsvFile::create(dir, BREAKDOWN_CSV, &record)?, record })
    }

    pub fn push(&mut self, cell: &Cell, line: &BreakdownLine) -> Result<()> {
        let (record, estimate) = (self.record.clear(), &line.estimate);
        record.text(&cell.dataset).text(&cell.model).text(&cell.context_mode);
        record.text(line.tag).text(line.value).text(line.metric.unwrap_or("score"));
        record.number(estimate.n).number(estimate.mean);
        self.file.write(record.number(estimate.ci_low).number(estimate.ci_high))
    }

    pub fn seal(self) -> Result<Sealed> {
        self.file.seal()
    }
}
