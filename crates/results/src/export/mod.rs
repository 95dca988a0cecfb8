//! An output folder's results in other formats.

mod parquet;

use std::path::{Path, PathBuf};

use crate::{
    AtomicFile, Result, Summary,
    tables::{Table, escape_markdown, latex},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// The tables, as `summary.md`.
    Markdown,
    /// The tables, as `summary.tex`, and the main ones alone as `overall.tex`, `matrix.tex` and `methods.tex`.
    Latex,
    /// The rows, as `results.parquet`.
    Parquet,
}

/// Writes into the output folder `dir`, and returns the files written.
pub fn export(dir: &Path, summary: &Summary, format: Format) -> Result<Vec<PathBuf>> {
    let write = |name: &str, text: String| AtomicFile::write(dir, name, text.as_bytes());
    Ok(match format {
        Format::Markdown => vec![write("summary.md", markdown(summary))?],
        Format::Latex => {
            let files = [
                ("summary", summary.tables()),
                ("overall", Vec::from_iter(summary.overall_table())),
                ("matrix", summary.matrix_tables()),
                ("methods", vec![summary.methods_table()]),
            ];
            let files = files.into_iter().filter(|(_, tables)| !tables.is_empty());
            files
                .map(|(name, tables)| write(&format!("{name}.tex"), latex(name, &tables)))
                .collect::<Result<_>>()?
        }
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
