//! Turns files of any supported format into a stream of rows. Knows no benchmark.

mod csv;
mod error;
mod fields;
mod gzip;
mod hub;
mod json;
mod layout;
mod literal;
mod parquet;
mod shards;
mod xlsx;
mod zip;

use std::{
    fs::File,
    io::{BufRead, BufReader, Cursor, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use evalsweep_core::text::decoded;
pub use evalsweep_core::text::extension;

pub use self::{
    error::DatasetError,
    fields::{Fields, as_list, as_text, plain_name, with_plain_names},
    layout::{Hints, Layout, locate},
    literal::literal,
};

pub type Row = serde_json::Map<String, serde_json::Value>;
pub type PlacedRows = Box<dyn Iterator<Item = Result<PlacedRow, DatasetError>> + Send>;

/// The most that one row may hold: a hundred times a HorizonBench item.
const MAX_ROW_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 256 << 10;

pub struct PlacedRow {
    pub row: Row,
    pub place: Place,
}

/// Where a row stands in its file.
#[derive(Debug, Clone)]
pub struct Place {
    file: Arc<str>,
    /// See [`DataFile::variant`].
    variant: Option<Arc<str>>,
    /// From 0, as in results.
    row: Option<u64>,
    line: Option<u64>,
}

impl Place {
    /// What templates know its file as.
    pub fn file_tag(&self) -> String {
        self.variant
            .as_deref()
            .map_or_else(|| stem(Path::new(&file_name(Path::new(&*self.file)))), String::from)
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> DatasetError {
        let Self { file, row, line, .. } = self;
        let place = match (row, line) {
            (Some(row), Some(line)) => format!("{file}, line {line} (row {row})"),
            (Some(row), None) => format!("{file}, row {row}"),
            (None, _) => file.to_string(),
        };
        DatasetError::new(place, problem)
    }
}

/// A file, and what messages call it: one unpacked from a zip is called after the zip.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct DataFile {
    path: PathBuf,
    label: Arc<str>,
    /// What tells it from the other files of its dataset, if those are not mere shards.
    variant: Option<Arc<str>>,
    /// Of a table without a header.
    columns: Vec<String>,
}

impl DataFile {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            label: path.display().to_string().into(),
            variant: None,
            columns: Vec::new(),
        }
    }

    pub fn with_columns(self, columns: &[String]) -> Self {
        Self { columns: columns.to_vec(), ..self }
    }

    /// Streams the rows, telling the format by content where the name does not.
    pub fn records(&self) -> Result<PlacedRows, DatasetError> {
        match (self.magic()?.as_slice(), shards::format_of(&file_name(&self.path)).as_str()) {
            (b"PAR1", _) | (_, "parquet") => parquet::records(self),
            ([b'P', b'K', 3, 4], _) => xlsx::records(self),
            ([0xd0, 0xcf, ..], _) => {
                Err(self.error("it is an old or locked workbook; save it as XLSX or CSV"))
            }
            (_, "arrow") => Err(self.error("Arrow files are not read; save it as Parquet")),
            (_, "csv" | "tsv") => csv::records(self),
            _ => json::records(self),
        }
    }

    fn open(&self) -> Result<File, DatasetError> {
        File::open(&self.path).map_err(|cause| self.unreadable(cause))
    }

    fn magic(&self) -> Result<Vec<u8>, DatasetError> {
        let mut magic = Vec::new();
        self.open()?.take(4).read_to_end(&mut magic).map_err(|cause| self.unreadable(cause))?;
        Ok(magic)
    }

    fn text(&self) -> Result<impl BufRead + Send + use<>, DatasetError> {
        let bytes: Box<dyn Read + Send> = match self.magic()?.starts_with(&gzip::MAGIC) {
            true => {
                Box::new(gzip::Unpacked::new(self.open()?).map_err(|cause| self.unreadable(cause))?)
            }
            false => Box::new(self.open()?),
        };
        // The decoder's first read gives three bytes, too few to tell a format's details by.
        let (mut rest, mut start) = (decoded(bytes), Vec::new());
        let read = rest.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut start);
        read.map_err(|cause| self.unreadable(cause))?;
        Ok(BufReader::with_capacity(BUFFER_BYTES, Cursor::new(start).chain(rest)))
    }

    fn place(&self, row: Option<u64>, line: Option<u64>) -> Place {
        Place { file: self.label.clone(), variant: self.variant.clone(), row, line }
    }

    fn error(&self, problem: impl std::fmt::Display) -> DatasetError {
        DatasetError::new(&self.label, problem)
    }

    fn unreadable(&self, cause: impl std::fmt::Display) -> DatasetError {
        DatasetError::unreadable(&self.label, cause)
    }
}

/// The rows of a file in any of these formats, whose names are in lower case with underscores.
pub fn read_rows(path: &Path) -> Result<Vec<Row>, DatasetError> {
    DataFile::new(path).records()?.map(|record| Ok(with_plain_names(record?.row))).collect()
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn stem(path: &Path) -> String {
    evalsweep_core::text::unzipped(path).with_extension("").to_string_lossy().into_owned()
}

fn too_large() -> String {
    format!(
        "the row is larger than {} MB; close any open quote or bracket, and save a file that is one \
         large object as JSONL",
        MAX_ROW_BYTES >> 20
    )
}
