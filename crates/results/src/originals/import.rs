//! Turning other tools' result files into rows.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    io::{BufWriter, Read, Seek, Write},
    path::{Path, PathBuf},
};

use evalsweep_core::text::decoded;

use super::{Tool, horizon, next_message};
use crate::{
    CellIndex, DatasetInfo, Error, JsonLines, ModelInfo, PlannedCell, RESULTS_JSONL, Result, Row,
    RunInfo, SUMMARY_JSON, Source, Summary,
};

/// Output folders in the order given, then all files of other tools as one source.
///
/// An input is an output folder, or a result file of a benchmark's own tools, or their folder.
pub fn open_inputs(inputs: &[PathBuf], warnings: &mut Vec<String>) -> Result<Vec<Source>> {
    let (mut sources, mut foreign, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    for input in inputs.iter().map(|input| folder_of(input)) {
        if !seen.insert(fs::canonicalize(input).map_err(Error::reading(input))?) {
            continue;
        }
        let files = find(input)?;
        if files.is_empty() || input.join(RESULTS_JSONL).exists() {
            sources.push(Source::open(input)?);
            warnings.extend((!files.is_empty()).then(|| {
                format!(
                    "{} is an output folder, so the {} result files of other tools in it were not \
                     read; name them one by one to read them",
                    input.display(),
                    files.len()
                )
            }));
        } else {
            foreign.extend(files);
        }
    }
    if let Some(first) = foreign.first() {
        let (info, rows) = import(&foreign)?;
        sources.push(Source {
            path: first.path.clone(),
            summary: Summary { info, ..Summary::default() },
            rows,
        });
    }
    Ok(sources)
}

/// Naming a folder's main file means the folder.
fn folder_of(input: &Path) -> &Path {
    let is_main_file = input.ends_with(RESULTS_JSONL) || input.ends_with(SUMMARY_JSON);
    match input.parent().filter(|_| is_main_file) {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        Some(parent) => parent,
        None => input,
    }
}

struct OriginalFile {
    path: PathBuf,
    tool: Tool,
}

/// The result files that `input` is or holds, in order of name.
fn find(input: &Path) -> Result<Vec<OriginalFile>> {
    let mut paths = vec![input.to_owned()];
    if input.is_dir() {
        let entries = fs::read_dir(input).map_err(Error::reading(input))?;
        let entries = entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>();
        paths = entries.map_err(Error::reading(input))?;
        paths.sort();
    }
    let mut files = Vec::new();
    for path in paths.into_iter().filter(|path| path.is_file()) {
        if horizon::model_of(&path).is_some() {
            files.push(OriginalFile { path, tool: Tool::Horizon });
        } else if next_message::delimiter(&path)?.is_some() {
            files.push(OriginalFile { path, tool: Tool::NextMessage });
        }
    }
    Ok(files)
}

/// The rows of all `files` in a temporary file, and what is known of their runs.
fn import(files: &[OriginalFile]) -> Result<(RunInfo, JsonLines)> {
    let of = |tool: Tool| -> Vec<&Path> {
        files.iter().filter(|file| file.tool == tool).map(|file| &*file.path).collect()
    };
    let mut imported = Imported::new()?;
    horizon::import(&of(Tool::Horizon), &mut imported)?;
    next_message::import(&of(Tool::NextMessage), &mut imported)?;
    imported.finish()
}

/// Opens a text file as UTF-8, whichever byte order mark it has.
pub(super) fn open_text(path: &Path) -> Result<impl Read + use<>> {
    let file = File::open(path).map_err(Error::reading(path))?;
    Ok(decoded(file))
}

pub(super) struct Imported {
    rows: BufWriter<File>,
    temp_dir: PathBuf,
    cells: CellIndex,
    /// Each with the number of items that its cells should have, or 0 if that is unknown.
    datasets: Vec<(DatasetInfo, u64)>,
}

impl Imported {
    fn new() -> Result<Self> {
        let temp_dir = env::temp_dir();
        let rows = BufWriter::new(tempfile::tempfile().map_err(Error::writing(&temp_dir))?);
        Ok(Self { rows, temp_dir, cells: CellIndex::default(), datasets: Vec::new() })
    }

    pub fn push(&mut self, row: &Row) -> Result<()> {
        self.cells.id(row.cell());
        serde_json::to_writer(&mut self.rows, row).map_err(Error::writing(&self.temp_dir))?;
        self.rows.write_all(b"\n").map_err(Error::writing(&self.temp_dir))
    }

    pub fn describe(&mut self, dataset: DatasetInfo, items: u64) {
        self.datasets.push((dataset, items));
    }

    fn finish(self) -> Result<(RunInfo, JsonLines)> {
        let mut rows = self.rows.into_inner().map_err(Error::writing(&self.temp_dir))?;
        rows.rewind().map_err(Error::writing(&self.temp_dir))?;
        let mut info = RunInfo { name: "imported".to_owned(), ..RunInfo::default() };
        for cell in self.cells.cells() {
            let described = self.datasets.iter().find(|(known, _)| known.name == cell.dataset);
            let planned = described.map_or(0, |&(_, items)| items);
            let (name, id) = (cell.model.clone(), cell.model.clone());
            info.models.push(ModelInfo { name, id, ..ModelInfo::default() });
            info.planned.push(PlannedCell { planned, ..cell.clone() });
        }
        info.datasets = self.datasets.into_iter().map(|(dataset, _)| dataset).collect();
        Ok((info, JsonLines::new(self.temp_dir, rows)))
    }
}
