//! An output folder's results in other formats.

mod parquet;

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use crate::{
    Error, Result, Summary,
    folder::Staged,
    original,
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
    /// The rows as the benchmarks' own tools write them, under `original/`.
    Original,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().as_str() {
            "markdown" | "md" => Ok(Self::Markdown),
            "latex" | "tex" => Ok(Self::Latex),
            "parquet" => Ok(Self::Parquet),
            "original" => Ok(Self::Original),
            _ => Err(Error::Unfit(format!(
                "unknown format `{text}`: use markdown, latex, parquet or original"
            ))),
        }
    }
}

/// Writes into the output folder `dir`, and returns the files written.
pub fn export(dir: &Path, format: Format) -> Result<Vec<PathBuf>> {
    let summary = Summary::read(dir)?;
    match format {
        Format::Markdown => write_text(dir, "summary.md", &markdown(&summary)),
        Format::Latex => write_text(dir, "summary.tex", &latex(&summary)),
        Format::Parquet => Ok(vec![parquet::write(dir)?]),
        Format::Original => original::export(dir, &summary),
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

fn write_text(dir: &Path, name: &str, text: &str) -> Result<Vec<PathBuf>> {
    let mut file = Staged::create(dir, name)?;
    file.bytes(text.as_bytes())?;
    Ok(vec![file.seal()?.publish()?])
}
