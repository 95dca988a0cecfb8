//! Writing an output folder.

use std::path::{Path, PathBuf};

use super::{
    across_csv::{self, ItemsCsv},
    atomic::AtomicFile,
    row_files::RowFiles,
    summary_csv::{BreakdownCsv, write_summary},
};
use crate::{
    Result, Row, RunInfo, SUMMARY_JSON, Spending, Status, Summary,
    analysis::{Analysis, Detail},
};

/// Streams rows into the result files and summarizes them. Nothing in the folder changes until
/// [`finish`](Self::finish) has every file on disk.
#[derive(Debug)]
pub struct FolderWriter {
    dir: PathBuf,
    info: RunInfo,
    rows: RowFiles,
    analysis: Analysis,
}

impl FolderWriter {
    pub fn create(dir: &Path, info: RunInfo) -> Result<Self> {
        Ok(Self {
            dir: dir.to_owned(),
            rows: RowFiles::create(dir)?,
            analysis: Analysis::new(&info),
            info,
        })
    }

    /// Replaces the spending given at the start, for a caller who adds it up from the rows.
    pub fn set_spending(&mut self, spending: Vec<Spending>) {
        self.info.spending = spending;
    }

    /// Rows are written in the order they come.
    pub fn push(&mut self, mut row: Row) -> Result<()> {
        conform(&mut row);
        self.analysis.add(&row);
        self.rows.push(row)
    }

    pub fn finish(self) -> Result<Summary> {
        let Self { dir, info, mut rows, analysis } = self;
        rows.close()?;
        let axes = Vec::from_iter(analysis.axes().into_iter().map(String::from));
        let mut breakdown = BreakdownCsv::create(&dir, &axes)?;
        let mut items = ItemsCsv::create(&dir, analysis.cell_names())?;
        let mut summary = analysis.finish(info, |detail| match detail {
            Detail::Breakdown(cell, line) => breakdown.push(cell, line),
            Detail::Item(cells, dataset, item) => {
                items.iter_mut().try_for_each(|file| file.push(cells, dataset, item))
            }
        })?;
        summary.warnings.extend(Vec::from_iter(across_csv::not_written(&dir, &summary)));
        let mut json = AtomicFile::create(&dir, SUMMARY_JSON)?;
        json.pretty_json(&summary)?;
        let cells = write_summary(&dir, &summary.cells, &axes)?;
        let summaries = [breakdown.seal()?, cells, json.seal()?];
        let across = [
            items.map(ItemsCsv::seal).transpose()?,
            across_csv::write_overall(&dir, &summary, &axes)?,
        ];
        for file in rows.join()?.into_iter().chain(across.into_iter().flatten()).chain(summaries) {
            file.publish()?;
        }
        Ok(summary)
    }
}

/// Makes score and status agree, and drops numbers that JSON cannot hold.
fn conform(row: &mut Row) {
    row.metrics.retain(|_, value| value.is_finite());
    row.cost_usd = row.cost_usd.filter(|cost| cost.is_finite());
    row.score = row.score.filter(|score| score.is_finite());
    row.score = row.own_score();
    if row.status == Status::Ok && row.score.is_none() {
        row.status = Status::Error;
        row.detail = "the answer was given no score".to_owned();
    }
}
