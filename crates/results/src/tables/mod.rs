//! Tables for people, laid out once and rendered as text, Markdown or LaTeX.

mod latex;
mod matrix;
mod render;
mod scores;
mod spending;

pub(crate) use render::escape_markdown;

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
        let main = |dataset| {
            matrix::table(self, dataset).unwrap_or_else(|| scores::leaderboard(self, dataset))
        };
        let tables =
            self.info.datasets.iter().map(main).chain(spending::brief(&self.info.spending));
        Vec::from_iter(tables.map(|table| table.text())).join("\n")
    }

    /// Models by modes, for each dataset.
    pub fn matrices(&self) -> String {
        Vec::from_iter(self.matrix_tables().iter().map(Table::text)).join("\n")
    }

    pub(crate) fn matrix_tables(&self) -> Vec<Table> {
        self.info.datasets.iter().map(|dataset| matrix::always(self, dataset)).collect()
    }

    pub(crate) fn tables(&self) -> Vec<Table> {
        let of_dataset =
            |dataset| matrix::table(self, dataset).into_iter().chain(scores::tables(self, dataset));
        self.info
            .datasets
            .iter()
            .flat_map(of_dataset)
            .chain(spending::table(&self.info.spending))
            .collect()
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
