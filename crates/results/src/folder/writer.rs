//! Writing an output folder.

use std::path::{Path, PathBuf};

use super::{
    atomic::AtomicFile,
    row_files::RowFiles,
    summary_csv::{BreakdownCsv, write_summary},
};
use crate::{Result, Row, RunInfo, SUMMARY_JSON, Spending, Status, Summary, analysis::Analysis};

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
        let summary = analysis.finish(info, |cell, line| breakdown.push(cell, line))?;
        let mut json = AtomicFile::create(&dir, SUMMARY_JSON)?;
        json.pretty_json(&summary)?;
        let cells = write_summary(&dir, &summary.cells, &axes)?;
        let summaries = [breakdown.seal()?, cells, json.seal()?];
        for file in rows.join()?.into_iter().chain(summaries) {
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
