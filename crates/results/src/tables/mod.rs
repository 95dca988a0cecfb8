//! Tables for people, laid out once and rendered as text, Markdown or LaTeX.

mod latex;
mod matrix;
mod overall;
mod render;
mod scores;
mod spending;

pub(crate) use latex::latex;
pub(crate) use render::escape_markdown;

use std::{borrow::Cow, collections::BTreeMap};

use crate::{Estimate, Labels, Summary};

/// Stands for a value that is undefined or unknown.
pub(crate) const NONE: &str = "-";

#[derive(Debug, Clone, Default)]
pub(crate) struct Table {
    pub title: String,
    pub header: Vec<String>,
    /// This many columns at the left hold names; the others hold numbers.
    pub labels: usize,
    pub rows: Vec<Vec<String>>,
    pub notes: Vec<String>,
}

impl Table {
    pub fn new(title: impl Into<String>, labels: &[&str], numbers: &[&str]) -> Self {
        let header = labels.iter().chain(numbers).map(|&name| name.to_owned()).collect();
        Self { title: title.into(), header, labels: labels.len(), ..Self::default() }
    }

    /// Adds a column of numbers, one for each row, unless none is defined.
    pub fn column(&mut self, name: &str, values: impl IntoIterator<Item = Option<String>>) {
        let values: Vec<_> = values.into_iter().collect();
        if values.iter().any(Option::is_some) {
            self.header.push(name.to_owned());
            for (row, value) in self.rows.iter_mut().zip(values) {
                row.push(value.unwrap_or_else(|| NONE.to_owned()));
            }
        }
    }
}

impl Summary {
    /// Each dataset's leaderboard and own summary, then the spending. Warnings are not included.
    pub fn table(&self) -> String {
        self.tables().iter().map(Table::text).collect::<Vec<_>>().join("\n")
    }

    /// One table for each dataset, and a few lines on the spending.
    pub fn brief(&self) -> String {
        let own = &self.printed();
        let main = |dataset| {
            matrix::table(own, dataset).unwrap_or_else(|| scores::leaderboard(own, dataset))
        };
        let tables =
            overall::leaderboard(own).into_iter().chain(own.info.datasets.iter().map(main));
        Vec::from_iter(tables.chain(spending::brief(&own.info.spending)).map(|table| table.text()))
            .join("\n")
    }

    /// Models by modes, for each dataset.
    pub fn matrices(&self) -> String {
        Vec::from_iter(self.matrix_tables().iter().map(Table::text)).join("\n")
    }

    /// The LaTeX of the tables that the page has too, by the names that they have there.
    pub fn latex_tables(&self) -> BTreeMap<String, String> {
        let matrices = self
            .info
            .datasets
            .iter()
            .map(|it| format!("{}-matrix", it.name))
            .zip(self.matrix_tables());
        let others = [("overall", self.overall_table()), ("methods", Some(self.methods_table()))];
        let others = others.into_iter().filter_map(|(name, table)| Some((name.to_owned(), table?)));
        matrices
            .chain(others)
            .map(|(name, table)| {
                (name.clone(), latex(name.rsplit('-').next().unwrap_or_default(), &[table]))
            })
            .collect()
    }

    pub(crate) fn overall_table(&self) -> Option<Table> {
        overall::leaderboard(&self.printed())
    }

    pub(crate) fn methods_table(&self) -> Table {
        overall::methods(&self.printed())
    }

    pub(crate) fn matrix_tables(&self) -> Vec<Table> {
        let own = &self.printed();
        own.info.datasets.iter().map(|dataset| matrix::always(own, dataset)).collect()
    }

    pub(crate) fn tables(&self) -> Vec<Table> {
        let own = &self.printed();
        let of_dataset =
            |dataset| matrix::table(own, dataset).into_iter().chain(scores::tables(own, dataset));
        let has_modes =
            own.cells.windows(2).any(|pair| pair[0].context_mode != pair[1].context_mode);
        let tables = overall::leaderboard(own)
            .into_iter()
            .chain(own.info.datasets.iter().flat_map(of_dataset));
        tables
            .chain(has_modes.then(|| overall::methods(own)))
            .chain(spending::table(&own.info.spending))
            .collect()
    }

    /// With its modes and datasets under the names to print.
    fn printed(&self) -> Cow<'_, Self> {
        let mut own = Cow::Borrowed(self);
        if !self.info.display_names.is_empty() {
            let Self { info, cells, overall, .. } = own.to_mut();
            let of_cells =
                cells.iter_mut().flat_map(|cell| [&mut cell.dataset, &mut cell.context_mode]);
            let others = info
                .datasets
                .iter_mut()
                .map(|it| &mut it.name)
                .chain(overall.iter_mut().map(|it| &mut it.context_mode));
            of_cells.chain(others).for_each(|name| *name = self.info.printed(name).to_owned());
        }
        own
    }
}

/// A score with the longer side of its interval, or with both ends where that would pass 0% or 100% by far.
pub(crate) fn plus_minus(estimate: &Estimate) -> String {
    let (mean, reach) =
        (estimate.mean, (estimate.mean - estimate.ci_low).max(estimate.ci_high - estimate.mean));
    match mean - reach < -0.05 || mean + reach > 1.05 {
        true => format!("{:.1} {}", 100.0 * mean, interval(estimate)),
        false => format!("{:.1} ±{:.1}", 100.0 * mean, 100.0 * reach),
    }
}

/// A field for each axis.
pub(crate) fn labels<'a>(axes: &'a [&str], labels: &'a Labels) -> impl Iterator<Item = String> {
    axes.iter().map(|axis| labels.get(*axis).map_or(NONE.to_owned(), ToString::to_string))
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// A difference of shares, in percentage points.
pub(crate) fn points(difference: f64) -> String {
    format!("{:+.1}", 100.0 * difference)
}

pub(crate) fn interval(estimate: &Estimate) -> String {
    format!("[{:.1}, {:.1}]", 100.0 * estimate.ci_low, 100.0 * estimate.ci_high)
}

pub(crate) fn p_value(p: f64) -> String {
    match p {
        0.001.. => format!("{p:.3}"),
        1e-300.. => format!("{p:.1e}"),
        _ => "<1e-300".to_owned(),
    }
}

pub(crate) fn dollars(amount: f64) -> String {
    match amount.abs() {
        1.0.. | 0.0 => format!("${amount:.2}"),
        0.0001.. => format!("${amount:.4}"),
        _ => "<$0.0001".to_owned(),
    }
}

/// Keeps a name from breaking a line or steering a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
