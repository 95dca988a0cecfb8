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
    /// The tables, as `summary.tex`, and those of models by modes alone as `matrix.tex`.
    Latex,
    /// The rows, as `results.parquet`.
    Parquet,
}

/// Writes into the output folder `dir`, and returns the files written.
pub fn export(dir: &Path, summary: &Summary, format: Format) -> Result<Vec<PathBuf>> {
    let write = |name, text: String| AtomicFile::write(dir, name, text.as_bytes());
    Ok(match format {
        Format::Markdown => vec![write("summary.md", markdown(summary))?],
        Format::Latex => vec![
            write("summary.tex", latex(&summary.tables()))?,
            write("matrix.tex", latex(&summary.matrix_tables()))?,
        ],
        Format::Parquet => vec![parquet::write(dir)?],
    })
}

fn markdown(summary: &Summary) -> String {
    let mut sections: Vec<_> = summary.tables().iter().map(Table::markdown).collect();
    if !summary.warnings.is_empty() {
        let lines = summary
            .grouped_warnings()
            .into_iter()
            .map(|(line, _)| format!("- {}\n", escape_markdown(line)));
        sections.push(format!("## Warnings\n\n{}", String::from_iter(lines)));
    }
    sections.join("\n")
}

fn latex(tables: &[Table]) -> String {
    let tables: Vec<_> = tables.iter().map(Table::latex).collect();
    format!("% Needs \\usepackage{{booktabs}}.\n\n{}", tables.join("\n"))
}
