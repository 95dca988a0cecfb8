//! One dataset's cells as rows by context modes, in the order that all its figures share. A row
//! is a model under one combination of swept values.

use evalsweep_core::labelled;
use evalsweep_results::{CellSummary, DatasetInfo, Estimate, ModelInfo, Stop, Summary};
use indexmap::{IndexMap, IndexSet};

use super::family;
use crate::FigureStyle;
use crate::charts::frame::Frame;
use crate::charts::{Entry, ModelRow, Reference, Series, Value};
use crate::draw::palette;

pub struct Table<'a> {
    pub summary: &'a Summary,
    style: FigureStyle,
    pub dataset: &'a DatasetInfo,
    pub modes: Vec<Series>,
    /// By family, the best first, with the baselines last, unless the user chose an order.
    pub models: Vec<Model<'a>>,
}

pub struct Model<'a> {
    pub name: String,
    pub family: &'static str,
    /// One for each mode; `None` where the grid has no such cell.
    pub cells: Vec<Option<&'a CellSummary>>,
}

impl<'a> Table<'a> {
    pub fn new(summary: &'a Summary, dataset: &'a DatasetInfo, style: FigureStyle) -> Self {
        let cells = || summary.cells.iter().filter(|cell| cell.dataset == dataset.name);
        // Looks are counted over the whole run, so that a mode keeps its colour across datasets.
        let modes: Vec<Series> =
            IndexSet::<&str>::from_iter(summary.cells.iter().map(|cell| &*cell.context_mode))
                .into_iter()
                .enumerate()
                .filter(|(_, mode)| cells().any(|cell| cell.context_mode == *mode))
                .map(|(look, mode)| Series { name: summary.info.printed(mode).to_owned(), look })
                .collect();
        let mut table = Self { summary, style, dataset, modes, models: Vec::new() };
        let mut rows = IndexMap::new();
        for cell in cells() {
            let row = rows.entry((&cell.model, &cell.sweep)).or_insert_with(|| {
                let unlisted = ModelInfo { name: cell.model.clone(), ..Default::default() };
                let family = family::of(summary.info.model(&cell.model).unwrap_or(&unlisted));
                Model { name: table.row_name(cell), family, cells: vec![None; table.modes.len()] }
            });
            if let Some(column) =
                table.modes.iter().position(|it| Some(it.look) == table.look_of(&cell.context_mode))
            {
                row.cells[column] = Some(cell);
            }
        }
        table.models = rows.into_values().collect();
        if !summary.is_ordered {
            sort_by_family(&mut table.models);
        }
        table
    }

    /// In the order of the grid.
    pub fn cells(&self) -> impl Iterator<Item = &'a CellSummary> {
        self.summary.cells.iter().filter(|cell| cell.dataset == self.dataset.name)
    }

    /// Whether `axis` is a label of the cell's model, rather than a swept setting.
    pub fn is_label(&self, cell: &CellSummary, axis: &str) -> bool {
        self.summary.info.model(&cell.model).is_some_and(|model| model.labels.contains_key(axis))
    }

    pub fn row_name(&self, cell: &CellSummary) -> String {
        let own = |(axis, _): &(&String, _)| !self.is_label(cell, axis) && !self.is_shared(axis);
        labelled(&cell.model, cell.sweep.iter().filter(own))
    }

    /// Whether all cells have one value of it, as after `--where`. The title then gives it, once.
    fn is_shared(&self, axis: &str) -> bool {
        let mut values = self.cells().map(|cell| cell.sweep.get(axis));
        values.next().is_some_and(|first| values.all(|value| value == first))
    }

    /// A row for each model, whose entries are the `count` `estimates` of each cell in turn.
    pub fn rows(
        &self,
        count: usize,
        estimates: impl Fn(&CellSummary) -> Vec<Option<Estimate>>,
    ) -> Vec<ModelRow> {
        let entries = |cell: &Option<&CellSummary>| -> Vec<Entry> {
            let Some(cell) = cell else { return vec![Entry::default(); count] };
            // A cell's units without a reply are given once, beside its first bar.
            let entry = |(index, estimate): (usize, Option<Estimate>)| Entry {
                value: estimate.and_then(|estimate| self.value(cell, estimate)),
                left_out: if index == 0 { cell.left_out() + cell.too_long } else { 0 },
            };
            estimates(cell).into_iter().enumerate().map(entry).collect()
        };
        let row = |model: &Model| ModelRow {
            name: model.name.clone(),
            family: model.family.to_owned(),
            color: None,
            entries: model.cells.iter().flat_map(entries).collect(),
        };
        self.models.iter().map(row).collect()
    }

    /// With one mode, colour is free to show the family instead.
    pub fn colored_by_family(&self, mut rows: Vec<ModelRow>) -> Vec<ModelRow> {
        if self.modes.len() == 1 {
            let mut families = IndexSet::new();
            for row in &mut rows {
                let (index, _) = families.insert_full(row.family.clone());
                row.color = Some(if row.family == family::BASELINES {
                    palette::NEUTRAL
                } else {
                    palette::series(index)
                });
            }
        }
        rows
    }

    /// A title for a figure of `subject`, which names the mode where no legend will.
    pub fn frame(&self, subject: &str, notes: &[&str]) -> Frame {
        let shared = self.cells().take(1).flat_map(|cell| {
            cell.sweep.iter().filter(|(axis, _)| !self.is_label(cell, axis) && self.is_shared(axis))
        });
        let dataset = labelled(self.summary.info.printed(&self.dataset.name), shared);
        let title = match self.modes.as_slice() {
            [only] => format!("{dataset}: {subject} (context: {})", only.name),
            _ => format!("{dataset}: {subject}"),
        };
        let notes = notes.iter().copied().chain(self.dataset.view.note.as_deref());
        let stopped = Stop::ALL.into_iter().filter_map(|stop| {
            let cells = self.cells().filter(|cell| cell.stopped == Some(stop)).count();
            (cells > 0).then(|| format!("{cells} {}", stop.name()))
        });
        let stopped = Some(Vec::from_iter(stopped).join(", ")).filter(|it| !it.is_empty());
        let stopped = stopped.map(|counts| {
            format!("Cells that stopped early: {counts}. Intervals are for new items like these.")
        });
        Frame {
            title,
            notes: notes
                .map(str::to_owned)
                .chain(stopped)
                .chain(self.summary.caveats(&self.dataset.name))
                .collect(),
            style: self.style,
        }
    }

    pub fn value(&self, cell: &CellSummary, estimate: Estimate) -> Option<Value> {
        let Estimate { mean, ci_low, ci_high, .. } = estimate;
        let interval = (ci_low.is_finite() && ci_high.is_finite()).then_some((ci_low, ci_high));
        let cell = self.summary.cells.iter().position(|it| std::ptr::eq(it, cell))?;
        mean.is_finite().then_some(Value { cell, mean, interval })
    }

    /// The look that a mode has in every figure of the run. One without its length has that of the first with any.
    pub fn look_of(&self, mode: &str) -> Option<usize> {
        let modes =
            IndexSet::<&str>::from_iter(self.summary.cells.iter().map(|cell| &*cell.context_mode));
        modes
            .get_index_of(mode)
            .or_else(|| modes.iter().position(|it| it.split(':').next() == Some(mode)))
    }

    /// Looks from here on are no mode's, if modes have any.
    pub fn first_free_look(&self) -> usize {
        self.modes.last().filter(|_| self.modes.len() > 1).map_or(0, |last| last.look + 1)
    }

    pub fn chance(&self) -> Option<Reference> {
        chance(self.dataset.chance)
    }

    pub fn mode_names(&self) -> Vec<String> {
        self.modes.iter().map(|mode| mode.name.clone()).collect()
    }

    /// The units left out of all cells.
    pub fn left_out(&self) -> u64 {
        self.cells().map(CellSummary::left_out).sum()
    }
}

pub fn chance(rate: Option<f64>) -> Option<Reference> {
    rate.filter(|rate| *rate > 0.0).map(|value| Reference { name: "Chance".to_owned(), value })
}

fn sort_by_family(models: &mut [Model]) {
    models.sort_by_key(|model| {
        model.cells.iter().flatten().filter_map(|cell| cell.place).min().unwrap_or(u32::MAX)
    });
    let by_best: Vec<&str> = models.iter().map(|model| model.family).collect();
    models.sort_by_key(|model| {
        let place = by_best.iter().position(|family| *family == model.family);
        (model.family == family::BASELINES, model.family == family::OTHERS, place)
    });
}
