//! CSV as spreadsheets save it: any usual delimiter, a title above the header, empty rows.

use std::{
    cmp::Reverse,
    collections::HashSet,
    io::{self, BufRead, Read, Take},
    iter,
};

use csv::{ErrorKind, ReaderBuilder, StringRecord};
use serde_json::Value;

use super::{DataFile, MAX_ROW_BYTES, PlacedRow, PlacedRows, Row, too_large};
use crate::DatasetError;

const DELIMITERS: [u8; 4] = *b"|\t;,";
/// As many as a spreadsheet has.
pub const MAX_COLUMNS: usize = 16_384;
/// Read after the file. If it turns up inside a cell, a quote was left open.
const END_LINE: &str = "\n\u{4}end of file\n";

pub fn records(file: &DataFile) -> Result<PlacedRows, DatasetError> {
    let mut text = file.text()?;
    let start = text.fill_buf().map_err(|cause| file.unreadable(cause))?;
    let fits =
        DELIMITERS.into_iter().filter_map(|delimiter| Some((fit(start, delimiter)?, delimiter)));
    let delimiter = fits.max_by_key(|(fit, _)| *fit).map(|(_, delimiter)| delimiter);
    let text = text.chain(END_LINE.as_bytes()).take(0);
    table(file, bounded(reader(text, delimiter.unwrap_or(b','))), delimiter.is_some())
}

/// The rows under a header. Where there are several columns, a line with one cell above it is a title.
pub fn table(
    file: &DataFile,
    lines: impl Iterator<Item = csv::Result<StringRecord>> + Send + 'static,
    has_columns: bool,
) -> Result<PlacedRows, DatasetError> {
    let mut lines = lines.filter(|line| !line.as_ref().is_ok_and(is_blank));
    let is_title = |line: &StringRecord| has_columns && filled(line) < 2;
    let given = (!file.columns.is_empty()).then(|| Ok(StringRecord::from(file.columns.clone())));
    let header = match given.or_else(|| lines.find(|line| !line.as_ref().is_ok_and(is_title))) {
        Some(header) => header.map_err(|error| file.error(describe(&error)))?,
        None => return Err(file.error("it has no header row")),
    };
    if header.len() > MAX_COLUMNS {
        return Err(file.error(format!("it has more than {MAX_COLUMNS} columns")));
    }
    let names: Vec<String> = header.iter().map(|name| name.trim().to_owned()).collect();
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        return Err(file.error(format!("two columns are called `{name}`; rename one")));
    }
    let file = file.clone();
    let lines = lines.filter(move |line| !line.as_ref().is_ok_and(|line| *line == header));
    Ok(Box::new((0..).zip(lines).map(move |(number, line)| {
        let position = line.as_ref().map_or_else(csv::Error::position, StringRecord::position);
        let place = file.place(Some(number), position.map(csv::Position::line));
        match line.map_err(|error| describe(&error)).and_then(|line| row(&names, &line)) {
            Ok(row) => Ok(PlacedRow { row, place }),
            Err(problem) => Err(place.error(problem)),
        }
    })))
}

fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

/// An open quote would otherwise take the rest of the file into memory.
fn bounded<R: Read>(
    mut reader: csv::Reader<Take<R>>,
) -> impl Iterator<Item = csv::Result<StringRecord>> {
    iter::from_fn(move || {
        let mut line = StringRecord::new();
        reader.get_mut().set_limit(MAX_ROW_BYTES as u64);
        let read = reader.read_record(&mut line);
        match reader.get_ref().limit() {
            0 => Some(Err(io::Error::other(too_large()).into())),
            _ => read.map(|is_line| is_line.then_some(line)).transpose(),
        }
    })
}

/// How well a delimiter explains the file's start: the percentage of lines as wide as the header,
/// how early that header comes, and its width. `None` if it splits no line.
fn fit(start: &[u8], delimiter: u8) -> Option<(usize, Reverse<usize>, usize)> {
    let lines = reader(start, delimiter).into_byte_records().take(20).flatten();
    let lines: Vec<_> = lines.map(StringRecord::from_byte_record_lossy).collect();
    let header = lines.iter().position(|line| filled(line) > 1)?;
    let (width, rows) = (lines[header].len(), &lines[header..]);
    let alike = rows.iter().filter(|line| line.len() == width || is_blank(line)).count();
    let is_lone = rows.len() == 1 && header > 0;
    Some((if is_lone { 0 } else { 100 * alike / rows.len() }, Reverse(header), width))
}

fn filled(line: &StringRecord) -> usize {
    line.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn is_blank(line: &StringRecord) -> bool {
    filled(line) == 0 || [END_LINE.trim(), "\u{1a}"].contains(&line.as_slice())
}

fn row(names: &[String], line: &StringRecord) -> Result<Row, String> {
    if line.as_slice().ends_with(END_LINE) {
        return Err("a quote is opened and never closed".into());
    }
    if line.as_slice().trim() == "```" {
        return Err("it is a Markdown fence; remove that line".into());
    }

    let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    if line.len() < named || line.iter().skip(named).any(|cell| !cell.trim().is_empty()) {
        let cells = line.len();
        return Err(format!(
            "it has {cells} cells, but the header has {named}; quote cells that hold the delimiter"
        ));
    }
    let cells = names.iter().zip(line).filter(|(name, _)| !name.is_empty());
    Ok(cells
        .map(|(name, cell)| (name.clone(), Value::String(cell.replace("\r\n", "\n"))))
        .collect())
}

fn describe(error: &csv::Error) -> String {
    match error.kind() {
        ErrorKind::Utf8 { .. } => "the text is not UTF-8; save the file as CSV UTF-8".into(),
        _ => error.to_string(),
    }
}
