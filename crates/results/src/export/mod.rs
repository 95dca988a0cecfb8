//! An output folder's results in other formats.

mod parquet;

use std::path::{Path, PathBuf};

use crate::{
    AtomicFile, Result, Summary,
    tables::{Table, escape_markdown},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// The tables, as `summary.md`.
    Markdown,
    /// The tables, as `summary.tex`.
    Latex,
    /// The rows, as `results.parquet`.
    Parquet,
}

/// Writes into the output folder `dir`, and returns the file written.
pub fn export(dir: &Path, format: Format) -> Result<PathBuf> {
    let summary = Summary::read(dir)?;
    match format {
        Format::Markdown => AtomicFile::write(dir, "summary.md", markdown(&summary).as_bytes()),
        Format::Latex => AtomicFile::write(dir, "summary.tex", latex(&summary).as_bytes()),
        Format::Parquet => parquet::write(dir),
    }
}

fn markdown(summary: &Summary) -> String {
    let mut sections: Vec<_> = summary.tables().iter().map(Table::markdown).collect();
    if !summary.warnings.is_empty() {
        let lines = summary.warnings.iter().map(|line| format!("- {}\n", escape_markdown(line)));
        sections.push(format!("## Warnings\n\n{}", String::from_iter(lines)));
    }
    sections.join("\n")
}

fn latex(summary: &Summary) -> String {
    let tables: Vec<_> = summary.tables().iter().map(Table::latex).collect();
    format!("% Needs \\usepackage{{booktabs}}.\n\n{}", tables.join("\n"))
}
