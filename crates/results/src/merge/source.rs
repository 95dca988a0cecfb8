//! The inputs of a merge.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    Error, RESULTS_JSONL, Result, RunInfo, SUMMARY_JSON, Summary, folder::JsonLines, original,
};

pub(super) struct Source {
    /// An output folder, or the first of the imported files.
    pub path: PathBuf,
    pub summary: Summary,
    pub rows: JsonLines,
}

/// Output folders in the order given, then all files of other tools as one source.
pub(super) fn open_all(inputs: &[PathBuf], warnings: &mut Vec<String>) -> Result<Vec<Source>> {
    let (mut sources, mut foreign, mut seen) = (Vec::new(), Vec::new(), Vec::new());
    for input in inputs {
        let input = folder_of(input);
        let canonical = fs::canonicalize(input).map_err(Error::reading(input))?;
        if seen.contains(&canonical) {
            continue;
        }
        seen.push(canonical);
        let files = original::find(input)?;
        if input.join(RESULTS_JSONL).exists() {
            sources.push(open_folder(input)?);
            warnings.extend((!files.is_empty()).then(|| {
                format!(
                    "{} is an output folder, so the {} result files of other tools in it were \
                     not read; name them one by one to read them",
                    input.display(),
                    files.len()
                )
            }));
        } else if files.is_empty() {
            return Err(Error::NoResults { path: input.to_owned() });
        } else {
            foreign.extend(files);
        }
    }
    if let Some(first) = foreign.first() {
        let (info, rows) = original::import(&foreign)?;
        sources.push(Source { path: first.path.clone(), summary: unsummarized(info), rows });
    }
    if sources.is_empty() {
        return Err(Error::Unfit("nothing to report: name at least one output folder".into()));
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

fn open_folder(dir: &Path) -> Result<Source> {
    // The rows alone are enough to score, though not to check settings.
    let summary = match Summary::read(dir) {
        Err(Error::NoResults { .. }) => unsummarized(RunInfo::default()),
        read => read?,
    };
    Ok(Source { path: dir.to_owned(), summary, rows: JsonLines::of_folder(dir)? })
}

fn unsummarized(info: RunInfo) -> Summary {
    Summary { info, ..Summary::default() }
}
