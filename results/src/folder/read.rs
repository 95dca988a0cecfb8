//! Reading an output folder.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use crate::{Error, FORMAT, RESULTS_JSONL, Result, Row, SUMMARY_JSON, Summary};

const BOM: &[u8] = b"\xEF\xBB\xBF";

impl Summary {
    /// Reads the `summary.json` of an output folder.
    pub fn read(dir: impl AsRef<Path>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }

        let path = dir.as_ref().join(SUMMARY_JSON);
        let bytes = fs::read(&path).map_err(|cause| open_error(dir.as_ref(), &path, cause))?;
        // The version comes first, since a newer file may differ in everything else.
        let Version { format } = parse(&bytes, &path, 1)?;
        if format > u64::from(FORMAT) {
            return Err(Error::NewerFormat { path, found: format });
        }
        parse(&bytes, &path, 1)
    }
}

/// Streams the rows of an output folder.
pub fn read_rows(dir: &Path) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
    let mut lines = JsonLines::of_folder(dir)?;
    Ok(std::iter::from_fn(move || lines.next_value().transpose()))
}

fn open_error(dir: &Path, path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
            Error::NoResults { path: dir.to_owned() }
        }
        _ => Error::reading(path)(cause),
    }
}

/// Parses JSON that starts on line `first_line` of `path`.
pub(crate) fn parse<'a, T: Deserialize<'a>>(
    bytes: &'a [u8],
    path: &Path,
    first_line: u64,
) -> Result<T> {
    let malformed = |line, problem| Error::Malformed { path: path.to_owned(), line, problem };
    if bytes.starts_with(b"\xFF\xFE") || bytes.starts_with(b"\xFE\xFF") {
        return Err(malformed(first_line, "the file is UTF-16; save it as UTF-8".into()));
    }
    serde_json::from_slice(bytes.strip_prefix(BOM).unwrap_or(bytes)).map_err(|error| {
        let message = error.to_string();
        let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
        let line = first_line + (error.line() as u64).saturating_sub(1);
        malformed(line, format!("{problem} (column {})", error.column()))
    })
}

/// A file with one JSON value on each line that is not blank.
pub(crate) struct JsonLines {
    path: PathBuf,
    reader: BufReader<File>,
    text: Vec<u8>,
    line: u64,
}

impl JsonLines {
    pub fn of_folder(dir: &Path) -> Result<Self> {
        let path = dir.join(RESULTS_JSONL);
        let file = File::open(&path).map_err(|cause| open_error(dir, &path, cause))?;
        Ok(Self { path, reader: BufReader::with_capacity(1 << 16, file), text: vec![], line: 0 })
    }

    pub fn next_value<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        loop {
            self.text.clear();
            let read = self.reader.read_until(b'\n', &mut self.text);
            if read.map_err(Error::reading(&self.path))? == 0 {
                return Ok(None);
            }
            self.line += 1;
            if !self.text.trim_ascii().is_empty() {
                return parse(self.text.trim_ascii_end(), &self.path, self.line).map(Some);
            }
        }
    }
}
