//! Reading an output folder.

use std::{
    borrow::Cow,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use evalsweep_core::{Labels, RunSpec};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{Error, FORMAT, RESULTS_JSONL, Result, Row, SPEC_JSON, SUMMARY_JSON, Status, Summary};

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
        crate::migrations::on_same_items(parse(&bytes, &path, 1)?, dir.as_ref())
    }
}

/// Nothing for a folder that no run wrote.
pub fn read_spec(dir: &Path) -> Result<Option<RunSpec>> {
    read_spec_file(&dir.join(SPEC_JSON))
}

pub fn read_spec_file(path: &Path) -> Result<Option<RunSpec>> {
    let json = match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(Error::reading(path))?,
    };
    let spec = RunSpec::from_json(json.strip_prefix(BOM).unwrap_or(&json));
    spec.map(Some).map_err(|error| Error::Unfit(format!("{}: {error}", path.display())))
}

/// Streams the rows of an output folder.
pub fn read_rows(dir: &Path) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
    let mut lines = JsonLines::of_folder(dir)?;
    Ok(std::iter::from_fn(move || lines.next_value().transpose()))
}

/// For a folder that evalsweep has just written: finds each row's item without parsing the line,
/// which is many times faster for a reader that wants few rows.
pub struct RowSkimmer(JsonLines);

impl RowSkimmer {
    pub fn open(dir: &Path) -> Result<Self> {
        JsonLines::of_folder(dir).map(Self)
    }

    /// Moves to the next line, and gives its [`Row::row`].
    pub fn advance(&mut self) -> Result<Option<u32>> {
        const KEY: &[u8] = b",\"row\":";
        if self.0.advance()?.is_none() {
            return Ok(None);
        }
        // Inside a text its quotes would be escaped, and no map comes before it.
        let (line, mut windows) = (self.0.line(), self.0.line().windows(KEY.len()));
        let rest = windows.position(|bytes| bytes == KEY).map(|at| &line[at + KEY.len()..]);
        let digits = rest.and_then(|rest| rest.split(|byte| *byte == b',').next());
        match digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()) {
            Some(row) => Ok(Some(row)),
            None => self.row().map(|row| Some(row.row)),
        }
    }

    pub fn row(&self) -> Result<Row> {
        self.0.value()
    }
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
pub fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8], path: &Path, first_line: u64) -> Result<T> {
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
pub struct JsonLines<R = File> {
    path: PathBuf,
    reader: BufReader<R>,
    text: Vec<u8>,
    /// Of the line in `text`.
    place: Place,
}

/// Where a line starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    offset: u64,
    line: u64,
}

impl JsonLines {
    pub fn of_folder(dir: &Path) -> Result<Self> {
        let path = dir.join(RESULTS_JSONL);
        let file = File::open(&path).map_err(|cause| open_error(dir, &path, cause))?;
        Ok(Self::new(path, file))
    }

    /// Nothing if the folder has no such file.
    pub fn optional(dir: &Path, name: &str) -> Result<Option<Self>> {
        let path = dir.join(name);
        match File::open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            file => Ok(Some(Self::new(path.clone(), file.map_err(Error::reading(&path))?))),
        }
    }

    /// Reads again a line seen before. Quick if lines are asked for in about the file's order.
    pub fn value_at<T: DeserializeOwned>(&mut self, place: Place) -> Result<T> {
        let position = self.place.offset + self.text.len() as u64;
        let distance = place.offset as i64 - position as i64;
        self.reader.seek_relative(distance).map_err(Error::reading(&self.path))?;
        self.read_line(place)?;
        self.value()
    }
}

impl<R: Read> JsonLines<R> {
    pub fn new(path: PathBuf, reader: R) -> Self {
        Self {
            path,
            reader: BufReader::with_capacity(1 << 15, reader),
            text: Vec::new(),
            place: Place::default(),
        }
    }

    /// Moves to the next line, or returns `None` at the end.
    pub fn advance(&mut self) -> Result<Option<Place>> {
        loop {
            let offset = self.place.offset + self.text.len() as u64;
            self.read_line(Place { offset, line: self.place.line + 1 })?;
            if self.text.is_empty() {
                return Ok(None);
            }
            if !self.line().is_empty() {
                return Ok(Some(self.place));
            }
        }
    }

    pub fn line(&self) -> &[u8] {
        self.text.trim_ascii_end()
    }

    pub fn value<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse(self.line(), &self.path, self.place.line)
    }

    pub fn next_value<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        self.advance()?.map(|_| self.value()).transpose()
    }

    pub fn malformed(&self, problem: &str) -> Error {
        Error::Malformed { path: self.path.clone(), line: self.place.line, problem: problem.into() }
    }

    fn read_line(&mut self, place: Place) -> Result<()> {
        self.place = place;
        self.text.clear();
        self.reader.read_until(b'\n', &mut self.text).map_err(Error::reading(&self.path))?;
        Ok(())
    }
}

/// The fields of a row that say which unit it is and how it did, read without copying.
#[derive(Deserialize)]
pub(crate) struct RowHead<'a> {
    #[serde(borrow)]
    pub dataset: Cow<'a, str>,
    #[serde(borrow)]
    pub model: Cow<'a, str>,
    #[serde(borrow)]
    pub context_mode: Cow<'a, str>,
    #[serde(default)]
    pub sweep: Labels,
    pub seed: u64,
    pub row: u32,
    #[serde(borrow, default)]
    pub item_hash: Cow<'a, str>,
    pub status: Status,
    pub score: Option<f64>,
    #[serde(default)]
    pub half_done: bool,
}
