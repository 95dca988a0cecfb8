//! From a stream of rows to a [`Summary`]. Of each row only a few numbers are kept.

mod breakdown;
mod cell;
mod difficulty;
mod item_scores;
mod overall;
mod ranking;
mod seeds;
mod tally;
mod warnings;

use std::collections::BTreeMap;

pub(crate) use breakdown::BreakdownLine;
use difficulty::Answers;
pub use difficulty::ItemDifficulty;
pub(crate) use item_scores::ItemScore;
use item_scores::ItemScores;
pub(crate) use overall::lines;
pub(crate) use tally::RowStrata;
use tally::{CellTally, MAX_TAG_VALUES, Vocabulary};

use crate::{
    CellIndex, CellName, CellSummary, DatasetInfo, FORMAT, ModelInfo, Result, Row, RunInfo,
    Summary, axes, stats::PairedDifference,
};

/// How many of each dataset's items a [`Summary`] holds.
const HARDEST_ITEMS: usize = 300;

/// A line of a file that may be too long to hold.
pub(crate) enum Detail<'a> {
    Breakdown(&'a CellSummary, &'a BreakdownLine<'a>),
    /// With all cells, and the name of its dataset.
    Item(&'a [CellSummary], &'a str, &'a ItemDifficulty),
}

#[derive(Debug, Default)]
pub(crate) struct Analysis {
    index: CellIndex,
    cells: Vec<CellTally>,
    /// By dataset.
    vocabularies: BTreeMap<String, Vocabulary>,
    answers: BTreeMap<String, Answers>,
}

impl Analysis {
    /// Fixes the cells' order as that of the plan.
    pub fn new(info: &RunInfo) -> Self {
        let mut analysis = Self::default();
        for DatasetInfo { name, view, .. } in &info.datasets {
            analysis.vocabularies.insert(name.clone(), Vocabulary::new(view.mean_over.as_deref()));
        }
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
        self.answers.get_mut(&row.dataset).expect("made with the cell").add(row);
    }

    pub fn finish(
        mut self,
        mut info: RunInfo,
        mut emit: impl FnMut(Detail) -> Result<()>,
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
                emit(Detail::Breakdown(&cell, &line))?;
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
        let item_scores = |tally: CellTally| {
            ItemScores::new(&tally, &self.vocabularies[&tally.totals.dataset].strata)
        };
        let (items, mut hardest) =
            (Vec::from_iter(self.cells.drain(..).map(item_scores)), BTreeMap::<_, Vec<_>>::new());
        for dataset in &info.datasets {
            let own = Vec::from_iter(
                items.iter().enumerate().filter(|(at, _)| cells[*at].dataset == dataset.name),
            );
            let scored =
                Vec::from_iter(own.iter().copied().filter(|(at, _)| cells[*at].score.is_some()));
            let standings =
                ranking::standings(&Vec::from_iter(scored.iter().map(|(_, items)| vec![*items])));
            for ((at, _), standing) in scored.iter().zip(standings) {
                (cells[*at].place, cells[*at].rank, cells[*at].group) =
                    (Some(standing.place), standing.rank, standing.group);
            }
            pairs.extend(ranking::pairs(&scored, &cells));
            let (answers, kept) = (
                self.answers.remove(&dataset.name).unwrap_or_default(),
                hardest.entry(dataset.name.clone()).or_default(),
            );
            for item in answers.hardest_first(&Vec::from_iter(own.iter().map(|(_, items)| *items)))
            {
                emit(Detail::Item(&cells, &dataset.name, &item))?;
                kept.extend((kept.len() < HARDEST_ITEMS).then_some(item));
            }
            warnings.extend(warnings::few_clusters(&dataset.name, &cells));
            warnings.extend(warnings::beaten_by_baseline(&dataset.name, &cells, &info));
        }
        let warning_groups = warnings::groups(&cell_warnings, warnings.len());
        warnings.extend(cell_warnings.into_iter().filter_map(|warning| warning.text));
        warnings.extend(self.overgrown_tags());
        let overall = overall::leaderboard(&info, &cells, &items);
        Ok(Summary {
            format: FORMAT,
            info,
            cells,
            overall,
            hardest,
            warnings,
            warning_groups,
            pairs,
            is_ordered: false,
        })
    }

    pub fn cell_names(&self) -> impl Iterator<Item = CellName<'_>> {
        self.index.cells().iter().map(|cell| cell.name())
    }

    pub fn axes(&self) -> Vec<&str> {
        axes(self.index.cells().iter().map(|cell| &cell.sweep))
    }

    fn cell_id(&mut self, name: CellName) -> usize {
        let id = self.index.id(name);
        if id == self.cells.len() {
            self.cells.push(CellTally::new(name));
            self.vocabularies.entry(name.dataset.to_owned()).or_default();
            self.answers.entry(name.dataset.to_owned()).or_default();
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

/// How the rows of one cell differ from those of another, on the items that both scored. The
/// sides are places in the summary.
pub fn paired<E>(
    summary: &Summary,
    sides: [usize; 2],
    mut rows_of: impl FnMut(usize, &mut dyn FnMut(Row)) -> Result<(), E>,
) -> Result<Option<PairedDifference>, E> {
    let [Some(first), Some(second)] = sides.map(|at| summary.cells.get(at)) else {
        return Ok(None);
    };
    let (looks, mean_over) =
        (summary.info.looks([first.name(), second.name()]), summary.info.mean_over(&first.dataset));
    let (mut vocabulary, mut tallies) = (Vocabulary::new(mean_over), <[CellTally; 2]>::default());
    for (side, tally) in sides.into_iter().zip(&mut tallies) {
        rows_of(side, &mut |row| tally.add(&row, &mut vocabulary))?;
    }
    let [first, second] = tallies.map(|mut tally| {
        tally.sort_by_cluster(&vocabulary);
        tally.ruling.looks = looks;
        ItemScores::new(&tally, &vocabulary.strata)
    });
    Ok(first.difference(&second, ItemScore::readable))
}

/// A dataset's entry in [`Summary::hardest`], for a summary that was read from its file.
pub fn hardest<E>(
    summary: &Summary,
    dataset: &str,
    mut rows_of: impl FnMut(usize, &mut dyn FnMut(Row)) -> Result<(), E>,
) -> Result<Vec<ItemDifficulty>, E> {
    let (mut answers, mut vocabulary, mut cells) =
        (Answers::default(), Vocabulary::default(), Vec::new());
    for at in (0..summary.cells.len()).filter(|at| summary.cells[*at].dataset == dataset) {
        let mut tally = CellTally::default();
        rows_of(at, &mut |row| {
            tally.add(&row, &mut vocabulary);
            answers.add(&row);
        })?;
        tally.sort_by_cluster(&vocabulary);
        cells.push(ItemScores::new(&tally, &vocabulary.strata));
    }
    Ok(answers.hardest_first(&Vec::from_iter(&cells)).take(HARDEST_ITEMS).collect())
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
