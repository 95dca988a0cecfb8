//! `summary.csv` and `breakdown.csv`.

use std::path::Path;

use super::{
    atomic::Sealed,
    csv_file::{CsvFile, CsvLine},
};
use crate::{BREAKDOWN_CSV, CellSummary, Result, SUMMARY_CSV, analysis::BreakdownLine};

type Column = (&'static str, for<'a> fn(&CellSummary, &'a mut CsvLine) -> &'a mut CsvLine);

const SUMMARY_COLUMNS: &[Column] = &[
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
    ("pass_at_k", |cell, to| to.optional(cell.pass_at_k.last().map(|it| it.estimate.mean))),
    ("majority_vote", |cell, to| to.optional(cell.majority_vote.map(|it| it.mean))),
    ("stopped", |cell, to| to.optional(cell.stopped.map(crate::Stop::name))),
    ("best", |cell, to| to.optional(cell.best)),
    ("full_ci_low", |cell, to| to.optional(cell.full_ci_low)),
    ("full_ci_high", |cell, to| to.optional(cell.full_ci_high)),
    ("skipped", |cell, to| to.number(cell.skipped)),
    ("half_done", |cell, to| to.number(cell.half_done)),
    ("full_cost_usd", |cell, to| to.optional(cell.full_cost_usd)),
    ("context_cost_usd", |cell, to| to.optional(cell.context_cost_usd)),
    ("context_seconds", |cell, to| to.optional(cell.context_seconds)),
    ("readable_score", |cell, to| {
        to.optional(cell.readable.map(|it| it.mean).or(cell.score.filter(|_| cell.too_long == 0)))
    }),
    ("context_tokens", |cell, to| to.optional(cell.context_tokens)),
    ("build_cost_usd", |cell, to| to.optional(cell.build_cost_usd)),
    ("build_seconds", |cell, to| to.optional(cell.build_seconds)),
    ("median_latency_ms", |cell, to| to.optional(cell.median_latency_ms)),
    ("p95_latency_ms", |cell, to| to.optional(cell.p95_latency_ms)),
];

const BREAKDOWN_COLUMNS: [&str; 7] = ["tag", "value", "metric", "n", "mean", "ci_low", "ci_high"];

/// The columns that name a cell, and then the others.
fn header<'a>(axes: &[String], others: impl IntoIterator<Item = &'a str>) -> CsvLine {
    let names = ["dataset", "model", "context_mode"].map(String::from).into_iter();
    CsvLine::of_texts(
        names
            .chain(axes.iter().map(|axis| format!("sweep.{axis}")))
            .chain(others.into_iter().map(String::from)),
    )
}

fn start_line<'a>(record: &'a mut CsvLine, cell: &CellSummary, axes: &[String]) -> &'a mut CsvLine {
    record
        .clear()
        .text(&cell.dataset)
        .text(&cell.model)
        .text(&cell.context_mode)
        .labels(axes, &cell.sweep)
}

pub(super) fn write_summary(dir: &Path, cells: &[CellSummary], axes: &[String]) -> Result<Sealed> {
    let mut record = header(axes, SUMMARY_COLUMNS.iter().map(|(name, _)| *name));
    let mut file = CsvFile::create(dir, SUMMARY_CSV, &record)?;
    for cell in cells {
        start_line(&mut record, cell, axes);
        for (_, write) in SUMMARY_COLUMNS {
            write(cell, &mut record);
        }
        file.write(&record)?;
    }
    file.seal()
}

pub(super) struct BreakdownCsv<'a> {
    file: CsvFile,
    record: CsvLine,
    axes: &'a [String],
}

impl<'a> BreakdownCsv<'a> {
    pub fn create(dir: &Path, axes: &'a [String]) -> Result<Self> {
        let record = header(axes, BREAKDOWN_COLUMNS);
        Ok(Self { file: CsvFile::create(dir, BREAKDOWN_CSV, &record)?, record, axes })
    }

    pub fn push(&mut self, cell: &CellSummary, line: &BreakdownLine) -> Result<()> {
        let (record, estimate) = (start_line(&mut self.record, cell, self.axes), &line.estimate);
        record.text(line.tag).text(line.value).text(line.metric.unwrap_or("score"));
        record.number(estimate.n).number(estimate.mean);
        self.file.write(record.number(estimate.ci_low).number(estimate.ci_high))
    }

    pub fn seal(self) -> Result<Sealed> {
        self.file.seal()
    }
}
