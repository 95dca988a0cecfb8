//! A part of a run, in an order of the user's choosing.

use std::{collections::BTreeSet, path::Path};

use evalsweep_core::text::suggestion;

use crate::{
    CellIndex, Error, PlannedCell, Result, Spending, Summary, SweptValue, analysis::Analysis,
    read_rows,
};

/// An empty list stands for all.
#[derive(Debug, Clone, Default)]
pub struct CellFilter {
    pub datasets: Vec<String>,
    pub models: Vec<String>,
    pub context_modes: Vec<String>,
    /// Of several values of one setting, a cell needs any. One without the setting stands for all its values.
    pub swept: Vec<SweptValue>,
}

impl CellFilter {
    /// Summarizes the chosen cells of the folder anew, so that ranks and warnings are among them alone.
    pub fn apply(&self, dir: &Path, whole: Summary) -> Result<Summary> {
        let lists = [&self.datasets, &self.models, &self.context_modes];
        if lists.iter().all(|list| list.is_empty()) && self.swept.is_empty() {
            return Ok(whole);
        }
        let mut info = whole.info;
        let names = |cell: &PlannedCell| {
            [cell.dataset.clone(), cell.model.clone(), cell.context_mode.clone()]
        };
        for (part, kind) in ["dataset", "model", "context mode"].into_iter().enumerate() {
            let known = Vec::from_iter(info.planned.iter().map(|cell| names(cell)[part].clone()));
            if let Some(unknown) = lists[part].iter().find(|name| !known.contains(name)) {
                let hint = suggestion(unknown, known.iter().map(String::as_str));
                return Err(Error::Unfit(format!(
                    "{} has no {kind} `{unknown}`{hint}",
                    dir.display()
                )));
            }
        }
        let place = |list: &[String], name: &String| {
            if list.is_empty() { Some(0) } else { list.iter().position(|it| it == name) }
        };
        let places = |cell: &PlannedCell| -> Option<Vec<usize>> {
            lists.iter().zip(names(cell)).map(|(list, name)| place(list, &name)).collect()
        };
        if let Some(unknown) =
            self.swept.iter().find(|it| !info.planned.iter().any(|cell| it.is_among(&cell.sweep)))
        {
            let values = info
                .planned
                .iter()
                .flat_map(|cell| &cell.sweep)
                .map(|(axis, label)| format!("{axis}={label}"));
            let hint = suggestion(
                &unknown.to_string(),
                BTreeSet::from_iter(values).iter().map(String::as_str),
            );
            return Err(Error::Unfit(format!(
                "{} has no cell with `{unknown}`{hint}",
                dir.display()
            )));
        }
        let labels = Vec::from_iter(
            self.swept.iter().map(SweptValue::name).filter(|axis| info.is_label(axis)),
        );
        let has_value = |cell: &PlannedCell, axis: &str| {
            let mut wanted = self.swept.iter().filter(|it| it.name() == axis);
            wanted.any(|it| it.is_among(&cell.sweep))
                || !(cell.sweep.contains_key(axis) || labels.contains(&axis))
        };
        info.planned.retain(|cell| {
            places(cell).is_some() && self.swept.iter().all(|it| has_value(cell, it.name()))
        });
        if info.planned.is_empty() {
            return Err(Error::Unfit(format!(
                "no cell of {} has those names together",
                dir.display()
            )));
        }
        info.planned.sort_by_cached_key(places);
        info.datasets.retain(|it| info.planned.iter().any(|cell| cell.dataset == it.name));
        info.datasets.sort_by_key(|it| place(&self.datasets, &it.name));
        info.models.retain(|it| info.planned.iter().any(|cell| cell.model == it.name));
        info.spending.retain(|it| {
            it.role != Spending::TESTED || info.models.iter().any(|model| model.name == it.model)
        });

        let (mut analysis, mut chosen) = (Analysis::new(&info), CellIndex::default());
        for cell in &info.planned {
            chosen.id(cell.name());
        }
        for row in read_rows(dir)? {
            let row = row?;
            if chosen.id(row.cell()) < info.planned.len() {
                analysis.add(&row);
            }
        }
        let mut summary =
            Summary { is_ordered: !self.models.is_empty(), ..analysis.finish(info, |_| Ok(()))? };
        // Those of the merging are not stored, and still hold.
        summary
            .warnings
            .extend(whole.warnings.into_iter().skip(Summary::read(dir)?.warnings.len()));
        Ok(summary)
    }
}
