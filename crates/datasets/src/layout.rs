//! Finds which files of a folder or zip are the dataset.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use evalsweep_core::{DatasetSource, Hasher};
use serde_json::Value;
use tempfile::TempDir;

use super::{DataFile, PlacedRow, PlacedRows, Row, extension, file_name, hub::Hub, json, shards};
use crate::DatasetError;

/// In a folder that has one of these, it is the dataset and the other files are not.
const MAIN_FILES: [&str; 3] = ["dataset.json", "benchmark.parquet", "benchmark.jsonl"];
/// Stops links that lead in circles.
const MAX_DEPTH: usize = 6;

#[derive(Clone)]
pub enum Layout {
    /// Files of rows, read one after another.
    Tables(Vec<DataFile>),
    /// Folders or zips of `ID_input.json` and `ID_output.json`, read as `{id, input, output}`.
    Pairs {
        inputs: DataFile,
        outputs: DataFile,
    },
    Zip(DataFile),
}

/// What a task says of its files.
#[derive(Default)]
pub struct Hints {
    /// Of tables without a header.
    pub columns: Vec<String>,
    /// Whether a folder's files belong together though they are no shards, if all are of one split.
    pub takes_variants: bool,
}

pub fn locate(source: &DatasetSource, hints: &Hints) -> Result<Layout, DatasetError> {
    let folder = DataFile::new(&source.path);
    let mut files =
        if hints.takes_variants { folder.entries().unwrap_or_default() } else { Vec::new() };
    files.retain(|file| shards::is_data(&file.name()));
    let kind = |file: &DataFile| (shards::split_of(&file.name()), shards::format_of(&file.name()));
    let layout = match files.len() > 1 && files.iter().all(|file| kind(file) == kind(&files[0])) {
        true => Layout::joined(files, &source.path),
        false => find(source)?,
    };
    Ok(match layout {
        Layout::Tables(files) => {
            Layout::Tables(files.into_iter().map(|it| it.with_columns(&hints.columns)).collect())
        }
        Layout::Zip(zip) => Layout::Zip(zip.with_columns(&hints.columns)),
        pairs @ Layout::Pairs { .. } => pairs,
    })
}

fn find(source: &DatasetSource) -> Result<Layout, DatasetError> {
    if let Some(address) = source.path.to_str().and_then(|path| path.strip_prefix("hf://")) {
        let revision = source.revision.as_deref().unwrap_or("main");
        let hub =
            Hub::from_env().map_err(|problem| DatasetError::new(source.path.display(), problem))?;
        return hub.fetch(address, revision);
    }
    if source.revision.is_some() {
        let problem = "`revision` applies only to hf:// datasets; remove it";
        return Err(DatasetError::new(source.path.display(), problem));
    }
    match DatasetSource::is_pattern(&source.path) {
        true => Layout::matching(&source.path),
        false => Layout::of(DataFile::new(&source.path)),
    }
}

impl Layout {
    fn roots(&self) -> Vec<&DataFile> {
        match self {
            Self::Tables(files) => files.iter().collect(),
            Self::Pairs { inputs, outputs } => vec![inputs, outputs],
            Self::Zip(zip) => vec![zip],
        }
    }

    /// Of an `hf://` dataset, whose files are cached under it.
    pub fn commit(&self) -> Option<String> {
        let file = self.roots().into_iter().find(|file| file.label.starts_with("hf://"))?;
        let folders = file.path.iter().filter_map(|name| name.to_str());
        folders.rev().find(|name| crate::hub::is_commit(name)).map(String::from)
    }
    pub fn of(root: DataFile) -> Result<Self, DatasetError> {
        let is_folder = fs::metadata(&root.path).map_err(|cause| root.unreadable(cause))?.is_dir();
        if !is_folder && !root.is_zip() {
            return Ok(Self::Tables(vec![root]));
        }
        let name = file_name(&root.path);
        let partner = root.path.with_file_name(name.replace("inputs", "outputs"));
        if name.contains("inputs") && partner.exists() {
            return Ok(Self::Pairs { inputs: root, outputs: DataFile::new(&partner) });
        }
        if is_folder { Self::of_folder(root, 0) } else { Ok(Self::Zip(root)) }
    }

    fn matching(path: &Path) -> Result<Self, DatasetError> {
        let fail = |problem: &str| DatasetError::new(path.display(), problem);
        let folder = DatasetSource::before_pattern(path);
        let rest = path.strip_prefix(folder).unwrap_or(path);
        let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(rest);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found = glob::glob_with(&pattern.to_string_lossy(), options)
            .map_err(|error| fail(error.msg))?;
        let found =
            found.collect::<Result<Vec<_>, _>>().map_err(|error| fail(&error.to_string()))?;
        let files = Vec::from_iter(
            found.iter().filter(|it| shards::is_data(&file_name(it))).map(|it| DataFile::new(it)),
        );
        if files.is_empty() {
            Err(fail("no data file matches this pattern"))
        } else {
            Ok(Self::joined(files, folder))
        }
    }

    /// Files that the user has put together. Unless they are shards, each is known by its path in `folder`.
    fn joined(mut files: Vec<DataFile>, folder: &Path) -> Self {
        let within = |file: &DataFile| {
            file.path.strip_prefix(folder).unwrap_or(&file.path).to_string_lossy().into_owned()
        };
        let names = Vec::from_iter(files.iter().map(within));
        if shards::one_table(&Vec::from_iter(names.iter().map(String::as_str))).is_err() {
            files
                .iter_mut()
                .zip(names)
                .for_each(|(file, name)| file.variant = Some(super::stem(Path::new(&name)).into()));
        }
        Self::Tables(files)
    }

    pub fn has_variants(&self) -> bool {
        matches!(self, Self::Tables(files) if files.iter().any(|file| file.variant.is_some()))
    }

    fn of_folder(folder: DataFile, depth: usize) -> Result<Self, DatasetError> {
        let entries = folder.entries()?;
        let named = |name: &str| entries.iter().find(|entry| entry.name() == name);
        if named("UNFINISHED").is_some() {
            return Err(folder.error("it is unfinished; run its `generate` command again"));
        }
        if let Some(main) = MAIN_FILES.into_iter().find_map(named) {
            return Ok(Self::Tables(vec![main.clone()]));
        }
        let holding = |word: &str| {
            let fits = |name: String| name.contains(word) && !name.contains("predicted");
            let mut bundles = entries.iter().filter(|entry| entry.path.is_dir() || entry.is_zip());
            bundles.find(|entry| fits(entry.name())).cloned()
        };
        match (holding("inputs"), holding("outputs")) {
            (Some(inputs), Some(outputs)) => return Ok(Self::Pairs { inputs, outputs }),
            (Some(_), None) => return Err(folder.error("it has inputs but no `outputs` folder")),
            _ => {}
        }
        if entries.iter().any(|entry| entry.name().ends_with("_input.json")) {
            return Ok(Self::Pairs { inputs: folder.clone(), outputs: folder });
        }
        let names = Vec::from_iter(entries.iter().map(DataFile::name));
        let table = shards::one_table(&Vec::from_iter(names.iter().map(String::as_str)));
        let table = table.map_err(|problem| folder.error(problem))?;
        if !table.is_empty() {
            return Ok(Self::Tables(table.into_iter().filter_map(named).cloned().collect()));
        }
        let inner: Vec<_> = entries.iter().filter(|e| e.path.is_dir() || e.is_zip()).collect();
        match inner.as_slice() {
            [only] if only.is_zip() && depth == 0 => Ok(Self::Zip((*only).clone())),
            [only] if !only.is_zip() && depth < MAX_DEPTH => {
                Self::of_folder((*only).clone(), depth + 1)
            }
            _ => {
                Err(folder
                    .error("it holds no JSON, JSONL, CSV, XLSX or Parquet file; name the data"))
            }
        }
    }

    pub fn records(self) -> Result<PlacedRows, DatasetError> {
        match self {
            Self::Tables(files) => Ok(Box::new(files.into_iter().flat_map(|file| {
                file.records().unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
            }))),
            Self::Pairs { inputs, outputs } => pairs(inputs, outputs),
            Self::Zip(zip) => {
                let (folder, scratch) = zip.unpacked()?;
                Ok(keeping(Self::of_folder(folder, 1)?.records()?, scratch))
            }
        }
    }

    /// Hashes the path, size and time of every file.
    pub fn stamp(&self, hasher: &mut Hasher) -> Result<(), DatasetError> {
        for root in self.roots() {
            for file in root.walk(MAX_DEPTH)? {
                let facts = fs::metadata(&file.path).map_err(|cause| file.unreadable(cause))?;
                let changed =
                    facts.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
                let path = fs::canonicalize(&file.path).unwrap_or(file.path);
                hasher.text(&path.to_string_lossy()).number(facts.len());
                hasher.number(changed.unwrap_or_default().as_nanos() as u64);
            }
        }
        Ok(())
    }
}

fn pairs(inputs: DataFile, outputs: DataFile) -> Result<PlacedRows, DatasetError> {
    let ((inputs, first), (outputs, second)) = (inputs.unpacked()?, outputs.unpacked()?);
    let mut labels = outputs.by_id("_output.json")?;
    let mut paired = Vec::new();
    for (id, input) in inputs.by_id("_input.json")? {
        let missing = || input.error(format!("{} has no {id}_output.json", outputs.label));
        let output = labels.remove(&id).ok_or_else(missing)?;
        paired.push((id, input, output));
    }
    if let Some((id, output)) = labels.first_key_value() {
        return Err(output.error(format!("{} has no {id}_input.json", inputs.label)));
    }
    let records = paired.into_iter().map(|(id, input, output)| {
        let fields = [Value::String(id), json::whole(&input)?, json::whole(&output)?];
        let row: Row =
            ["id", "input", "output"].map(String::from).into_iter().zip(fields).collect();
        Ok(PlacedRow { row, place: input.place(None, None) })
    });
    Ok(keeping(keeping(Box::new(records), first), second))
}

/// Keeps unpacked files for as long as they are being read.
fn keeping(mut records: PlacedRows, scratch: Option<TempDir>) -> PlacedRows {
    Box::new(std::iter::from_fn(move || {
        let _kept = &scratch;
        records.next()
    }))
}

impl DataFile {
    fn name(&self) -> String {
        file_name(&self.path)
    }

    pub(super) fn is_zip(&self) -> bool {
        extension(&self.path) == "zip"
    }

    /// A folder's entries by name, without those that systems leave there.
    fn entries(&self) -> Result<Vec<Self>, DatasetError> {
        let listed = fs::read_dir(&self.path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = listed.map_err(|cause| self.unreadable(cause))?;
        paths.retain(|path| !file_name(path).starts_with('.') && file_name(path) != "__MACOSX");
        paths.sort();
        let label = |path: &Path| Path::new(&*self.label).join(file_name(path));
        let entry = |path: PathBuf| Self {
            label: label(&path).to_string_lossy().into(),
            path,
            ..self.clone()
        };
        Ok(paths.into_iter().map(entry).collect())
    }

    fn walk(&self, depth: usize) -> Result<Vec<Self>, DatasetError> {
        if depth == 0 || !self.path.is_dir() {
            return Ok(vec![self.clone()]);
        }
        let mut files = Vec::new();
        for entry in self.entries()? {
            files.extend(entry.walk(depth - 1)?);
        }
        Ok(files)
    }

    fn by_id(&self, suffix: &str) -> Result<BTreeMap<String, Self>, DatasetError> {
        let mut files = BTreeMap::new();
        for file in self.walk(MAX_DEPTH)? {
            if let Some(id) = file.name().strip_suffix(suffix)
                && let Some(other) = files.insert(id.to_owned(), file.clone())
            {
                return Err(file.error(format!("{} has the same name; remove one", other.label)));
            }
        }
        Ok(files)
    }

    /// A zip's files in a temporary folder. Anything else stays where it is.
    fn unpacked(self) -> Result<(Self, Option<TempDir>), DatasetError> {
        if !self.is_zip() {
            return Ok((self, None));
        }
        let scratch = super::zip::unpack(self.open()?).map_err(|cause| self.unreadable(cause))?;
        Ok((Self { path: scratch.path().to_owned(), ..self }, Some(scratch)))
    }
}
