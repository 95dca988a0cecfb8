//! From a stream of rows to a [`Summary`]. Of each row only a few numbers are kept.

mod breakdown;
mod cell;
mod item_scores;
mod ranking;
mod seeds;
mod tally;
mod warnings;

use std::collections::BTreeMap;

pub(crate) use breakdown::BreakdownLine;
pub(crate) use item_scores::ItemScore;
use item_scores::ItemScores;
use tally::{CellTally, MAX_TAG_VALUES, Vocabulary};

use crate::{
    CellIndex, CellName, CellSummary, DatasetInfo, FORMAT, ModelInfo, Result, Row, RunInfo,
    Summary, axes, stats::PairedDifference,
};

#[derive(Debug, Default)]
pub(crate) struct Analysis {
    index: CellIndex,
    cells: Vec<CellTally>,
    /// By dataset.
    vocabularies: BTreeMap<String, Vocabulary>,
}

impl Analysis {
    /// Fixes the cells' order as that of the plan.
    pub fn new(info: &RunInfo) -> Self {
        let mut analysis = Self::default();
        for plan in &info.planned {
            let id = analysis.cell_id(plan.name());
            analysis.cells[id].totals.planned += plan.planned;
            analysis.cells[id].ruling = plan.ruling.unwrap_or_default();
        }
        analysis
    }

    pub fn add(&mut self, row: &Row) {
        let id = self.cell_id(row.cell());
        let vocabulary = self.vocabularies.get_mut(&row.dataset).expect("made with the cell");
        self.cells[id].add(row, vocabulary);
    }

    /// Hands each line of `breakdown.csv` to `emit`, since there may be too many to hold.
    pub fn finish(
        mut self,
        mut info: RunInfo,
        mut emit: impl FnMut(&CellSummary, &BreakdownLine) -> Result<()>,
    ) -> Result<Summary> {
        let mut cells = Vec::with_capacity(self.cells.len());
        let mut cell_warnings = Vec::new();
        for tally in &mut self.cells {
            tally.sort_by_cluster(&self.vocabularies[&tally.totals.dataset]);
            list_unplanned(&mut info, &tally.totals);
            let dataset = &tally.totals.dataset;
            let vocabulary = &self.vocabularies[dataset];
            let view = info.dataset(dataset).map(|known| known.view.clone()).unwrap_or_default();
            let mut cell = cell::summarize(tally, vocabulary, &view);
            for line in breakdown::lines(tally, vocabulary) {
                emit(&cell, &line)?;
                cell.breakdowns.extend(line.for_summary());
            }
            let so_far = info.is_under_way.then(|| CellSummary {
                planned: cell.scored + cell.too_long + cell.errors,
                skipped: 0,
                not_run: 0,
                half_done: 0,
                ..cell.clone()
            });
            cell_warnings
                .push(warnings::unanswered(so_far.as_ref().unwrap_or(&cell), tally.has_traces));
            cell_warnings.extend(warnings::several_snapshots(&cell));
            if view.choices && !info.is_baseline(&cell.model) {
                cell_warnings.extend(warnings::favoured_letter(&cell, &tally.letters));
            }
            cells.push(cell);
        }
        let (mut warnings, mut pairs) =
            (Vec::from_iter(warnings::budget_stop(&info, &cells)), Vec::new());
        for dataset in &info.datasets {
            pairs.extend(ranking::rank(&dataset.name, &mut cells, &self.cells));
            warnings.extend(warnings::few_clusters(&dataset.name, &cells));
            warnings.extend(warnings::beaten_by_baseline(&dataset.name, &cells, &info));
        }
        let warning_groups = warnings::groups(&cell_warnings, warnings.len());
        warnings.extend(cell_warnings.into_iter().filter_map(|warning| warning.text));
        warnings.extend(self.overgrown_tags());
        Ok(Summary {
            format: FORMAT,
            info,
            cells,
            warnings,
            warning_groups,
            pairs,
            is_ordered: false,
        })
    }

    pub fn axes(&self) -> Vec<&str> {
        axes(self.index.cells().iter().map(|cell| &cell.sweep))
    }

    fn cell_id(&mut self, name: CellName) -> usize {
        let id = self.index.id(name);
        if id == self.cells.len() {
            self.cells.push(CellTally::new(name));
            self.vocabularies.entry(name.dataset.to_owned()).or_default();
        }
        id
    }

    fn overgrown_tags(&self) -> impl Iterator<Item = String> {
        self.vocabularies.iter().flat_map(|(dataset, vocabulary)| {
            vocabulary.overgrown_tags().map(move |tag| {
                format!(
                    "{dataset}: tag `{tag}` has over {MAX_TAG_VALUES} values and gets no \
                     breakdown; the result rows still hold it"
                )
            })
        })
    }
}

/// How the rows of one cell differ from those of another, on the items that both scored. For
/// `looks`, see [`RunInfo::looks`].
pub fn paired<E>(
    sides: [usize; 2],
    looks: u32,
    mut rows_of: impl FnMut(usize, &mut dyn FnMut(Row)) -> Result<(), E>,
) -> Result<Option<PairedDifference>, E> {
    let (mut vocabulary, mut tallies) = (Vocabulary::default(), <[CellTally; 2]>::default());
    for (side, tally) in sides.into_iter().zip(&mut tallies) {
        rows_of(side, &mut |row| tally.add(&row, &mut vocabulary))?;
    }
    let [first, second] = tallies.map(|mut tally| {
        tally.sort_by_cluster(&vocabulary);
        tally.ruling.looks = looks;
        ItemScores::new(&tally)
    });
    Ok(first.difference(&second, ItemScore::readable))
}

/// Makes sure that readers of the summary find every cell's dataset and model.
fn list_unplanned(info: &mut RunInfo, cell: &CellSummary) {
    if info.dataset(&cell.dataset).is_none() {
        info.datasets.push(DatasetInfo { name: cell.dataset.clone(), ..DatasetInfo::default() });
    }
    if info.model(&cell.model).is_none() {
        let (name, id) = (cell.model.clone(), cell.model.clone());
        let baseline = id.starts_with("baseline/");
        info.models.push(ModelInfo { name, id, baseline, ..ModelInfo::default() });
    }
}
