//! `overall.csv` and `items.csv`, which look across datasets and across cells.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use evalsweep_core::labelled;

use super::{
    atomic::Sealed,
    csv_file::{CsvFile, CsvLine},
};
use crate::{CellSummary, Error, ITEMS_CSV, ItemDifficulty, Names, OVERALL_CSV, Result, Summary};

const ITEM_COLUMNS: [&str; 7] =
    ["dataset", "row", "item_id", "score", "expected", "other_answer", "other_answer_units"];
const OVERALL_COLUMNS: [&str; 13] = [
    "score",
    "stderr",
    "ci_low",
    "ci_high",
    "rank",
    "cost_usd",
    "full_cost_usd",
    "group",
    "behind_best",
    "behind_best_low",
    "behind_best_high",
    "p_holm",
    "left_out",
];

/// Users give such names to files of their own, and earlier releases left those alone. Ours is known
/// by columns in its header.
fn is_foreign(dir: &Path, name: &str, columns: &[&str]) -> bool {
    let Ok(file) = File::open(dir.join(name)) else { return false };
    let mut start = Vec::new();
    file.take(4096).read_to_end(&mut start).is_err()
        || !String::from_utf8_lossy(&start).contains(&columns.join(","))
}

/// A warning for each of the two files that is somebody else's.
pub(super) fn not_written(dir: &Path, summary: &Summary) -> impl Iterator<Item = String> {
    let files = [
        (ITEMS_CSV, &ITEM_COLUMNS[..], true),
        (OVERALL_CSV, &OVERALL_COLUMNS, !summary.overall.is_empty()),
    ];
    let foreign = files
        .into_iter()
        .filter(|(name, columns, is_due)| *is_due && is_foreign(dir, name, columns));
    foreign.map(|(name, ..)| {
        format!("{name} is a file of your own, so it is left as it is; move it to get evalsweep's")
    })
}

/// Removes the file of an earlier summary if this one has a single dataset.
pub(super) fn write_overall(
    dir: &Path,
    summary: &Summary,
    axes: &[String],
) -> Result<Option<Sealed>> {
    let path = dir.join(OVERALL_CSV);
    if is_foreign(dir, OVERALL_CSV, &OVERALL_COLUMNS) {
        return Ok(None);
    } else if summary.overall.is_empty() {
        return path
            .exists()
            .then(|| fs::remove_file(&path))
            .transpose()
            .map(|_| None)
            .map_err(Error::writing(&path));
    }
    let names = ["model", "context_mode"]
        .map(String::from)
        .into_iter()
        .chain(axes.iter().map(|axis| format!("sweep.{axis}")));
    let of_datasets = summary.info.datasets.iter().map(|it| format!("score.{}", it.name));
    let mut line =
        CsvLine::of_texts(names.chain(OVERALL_COLUMNS.map(String::from)).chain(of_datasets));
    let mut file = CsvFile::create(dir, OVERALL_CSV, &line)?;
    for row in &summary.overall {
        let (own, behind) = (row.estimate, row.behind_best);
        line.clear().text(&row.model).text(&row.context_mode).labels(axes, &row.sweep);
        line.optional(own.map(|it| it.mean)).optional(own.and_then(|it| it.stderr));
        line.optional(own.map(|it| it.ci_low)).optional(own.map(|it| it.ci_high));
        line.optional(row.rank)
            .optional(row.cost_usd)
            .optional(row.full_cost_usd)
            .optional(row.group);
        line.optional(behind.map(|it| it.mean))
            .optional(behind.map(|it| it.ci_low))
            .optional(behind.map(|it| it.ci_high));
        line.optional(row.p_holm).number(row.left_out);
        row.cells
            .iter()
            .for_each(|at| _ = line.optional(at.and_then(|at| summary.cells[at].score)));
        file.write(&line)?;
    }
    file.seal().map(Some)
}

/// After its own columns, it has one for each model, mode and combination of swept values.
pub(super) struct ItemsCsv {
    file: CsvFile,
    line: CsvLine,
    columns: Names,
    /// The dataset of the latest item, and the place of each column among that item's scores.
    layout: (String, Vec<Option<usize>>),
}

fn column_name(cell: crate::CellName) -> String {
    labelled(&format!("score.{} {}", cell.model, cell.context_mode), cell.sweep)
}

impl ItemsCsv {
    /// Nothing if the file is somebody else's.
    pub fn create<'a>(
        dir: &Path,
        cells: impl Iterator<Item = crate::CellName<'a>>,
    ) -> Result<Option<Self>> {
        if is_foreign(dir, ITEMS_CSV, &ITEM_COLUMNS) {
            return Ok(None);
        }
        let mut columns = Names::default();
        let of_cells = cells.map(column_name).filter(|name| columns.insert(name));
        let line = CsvLine::of_texts(ITEM_COLUMNS.map(String::from).into_iter().chain(of_cells));
        Ok(Some(Self {
            file: CsvFile::create(dir, ITEMS_CSV, &line)?,
            line,
            columns,
            layout: Default::default(),
        }))
    }

    pub fn push(
        &mut self,
        cells: &[CellSummary],
        dataset: &str,
        item: &ItemDifficulty,
    ) -> Result<()> {
        if self.layout.0 != dataset || self.layout.1.is_empty() {
            self.layout = (dataset.to_owned(), vec![None; self.columns.len()]);
            for (place, cell) in cells.iter().filter(|cell| cell.dataset == dataset).enumerate() {
                self.columns
                    .find(&column_name(cell.name()))
                    .inspect(|column| self.layout.1[*column as usize] = Some(place));
            }
        }
        let line = self
            .line
            .clear()
            .text(dataset)
            .number(item.row)
            .text(&item.item_id)
            .optional(item.score);
        line.text(&item.expected).text(&item.other_answer).number(item.other_units);
        self.layout
            .1
            .iter()
            .for_each(|place| _ = line.optional(place.and_then(|place| item.scores[place])));
        self.file.write(line)
    }

    pub fn seal(self) -> Result<Sealed> {
        self.file.seal()
    }
}
