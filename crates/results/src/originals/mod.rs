//! The result files of the benchmarks' own tools, read and written.

mod horizon;
mod import;
mod next_message;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use crate::{DatasetInfo, Error, Result, Row, Summary, read_rows};
pub use import::open_inputs;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Tool {
    Horizon,
    NextMessage,
}

impl Tool {
    fn of(dataset: &DatasetInfo) -> Option<Self> {
        // Format 1 names a dataset's task only by its title.
        match (dataset.task.as_str(), dataset.title.as_str()) {
            (horizon::TASK, _) | ("", horizon::TITLE) => Some(Self::Horizon),
            (next_message::TASK, _) | ("", next_message::TITLE) => Some(Self::NextMessage),
            _ => None,
        }
    }
}

/// The file of one cell under one seed, which is what one run of such a tool writes.
trait RunFile {
    /// Takes the scored rows only: the tools have no way to say that a unit was left out.
    fn push(&mut self, row: &Row, correct: bool) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>>;
}

/// Writes `original/DATASET/…` for each dataset that has such a format.
pub fn export(dir: &Path) -> Result<Vec<PathBuf>> {
    let summary = &Summary::read(dir)?;
    let datasets = summary.info.datasets.iter();
    let tools: BTreeMap<_, _> =
        datasets.filter_map(|dataset| Some((dataset.name.as_str(), Tool::of(dataset)?))).collect();
    if tools.is_empty() {
        return Err(Error::Unfit(format!(
            "{} has no HorizonBench or next-message results, and only those have an original format",
            dir.display()
        )));
    }
    let (mut exporter, mut rows) = (Exporter::new(dir, summary), read_rows(dir)?);
    while let Some(row) = rows.next().transpose()? {
        if let (Some(&tool), Some(score)) = (tools.get(&*row.dataset), row.reply_score()) {
            exporter.file(tool, &row)?.push(&row, score >= 1.0)?;
        }
    }
    exporter.finish()
}

struct Exporter<'a> {
    root: PathBuf,
    summary: &'a Summary,
    /// Only a cell's files are open at a time, as a large grid has more than a process may open.
    open: BTreeMap<u64, Box<dyn RunFile>>,
    cell: String,
    started: BTreeSet<(PathBuf, String)>,
    written: Vec<PathBuf>,
}

impl<'a> Exporter<'a> {
    fn new(dir: &Path, summary: &'a Summary) -> Self {
        Self {
            root: dir.join("original"),
            summary,
            open: BTreeMap::new(),
            cell: Default::default(),
            started: BTreeSet::new(),
            written: Vec::new(),
        }
    }

    fn file(&mut self, tool: Tool, row: &Row) -> Result<&mut dyn RunFile> {
        let cell = row.cell().to_string();
        if self.cell != cell {
            self.close()?;
            self.cell = cell;
        }
        let file = match self.open.remove(&row.seed) {
            Some(file) => file,
            None => self.start(tool, row)?,
        };
        Ok(self.open.entry(row.seed).or_insert(file).as_mut())
    }

    fn start(&mut self, tool: Tool, row: &Row) -> Result<Box<dyn RunFile>> {
        let dataset_dir = self.root.join(file_name(&row.dataset));
        let (dir, stem) = match tool {
            Tool::Horizon => horizon::location(&dataset_dir, row),
            Tool::NextMessage => (dataset_dir, next_message::stem(row)),
        };
        if !self.started.insert((dir.clone(), stem.clone())) {
            return Err(Error::Unfit(format!(
                "{} would be written twice: give model `{}` a name that differs from the others \
                 in its letters or digits, and keep each cell's rows together",
                dir.join(stem).display(),
                row.model
            )));
        }
        Ok(match tool {
            Tool::Horizon => {
                let bare = horizon::stem_for_scripts(row);
                let is_free = self.started.insert((dir.join(horizon::SCRIPTS), bare.clone()));
                Box::new(horizon::Writer::create(&dir, &stem, if is_free { &bare } else { &stem })?)
            }
            Tool::NextMessage => {
                Box::new(next_message::Writer::create(&dir, &stem, row, self.summary)?)
            }
        })
    }

    fn close(&mut self) -> Result<()> {
        for file in std::mem::take(&mut self.open).into_values() {
            self.written.extend(file.finish()?);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<PathBuf>> {
        self.close()?;
        Ok(self.written)
    }
}

/// The tools have no column for a swept value, so it goes into the model's name.
fn model_name(row: &Row) -> String {
    row.sweep.iter().fold(row.model.clone(), |name, (axis, label)| format!("{name}_{axis}-{label}"))
}

/// A name as one harmless part of a path.
fn file_name(name: &str) -> String {
    let safe = |(index, c): (usize, char)| match c {
        '.' if index > 0 => c,
        _ if c.is_alphanumeric() || c == '-' => c,
        _ => '_',
    };
    name.chars().enumerate().map(safe).collect()
}
