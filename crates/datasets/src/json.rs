//! JSON arrays and JSON lines, one row in memory at a time.

use std::io::{self, BufRead, Read};

use memchr::{memchr_iter, memchr2};
use serde_json::Value;

use super::{DataFile, MAX_ROW_BYTES, PlacedRow, PlacedRows, extension, too_large};
use crate::DatasetError;

/// Parsed, a small value takes up to a hundred times the room of its text.
const MAX_VALUES: usize = 2_000_000;
/// The keys under which a file of one object may hold its rows.
const WRAPPERS: [&str; 5] = ["data", "rows", "items", "examples", "records"];

pub fn records(file: &DataFile) -> Result<PlacedRows, DatasetError> {
    let mut rows = Rows {
        reader: file.text()?,
        file: file.clone(),
        shape: Shape::Lines,
        text: Vec::new(),
        row: 0,
        line: 1,
    };
    rows.find_shape().map_err(|cause| file.unreadable(cause))?;
    if rows.shape != Shape::Objects {
        return Ok(Box::new(rows));
    }
    let first: Vec<_> = rows.by_ref().take(2).collect();
    if let [Ok(only)] = first.as_slice()
        && let Some(list) = WRAPPERS.iter().find_map(|key| only.row.get(*key)?.as_array())
        && let Some(list) = list.iter().map(Value::as_object).collect::<Option<Vec<_>>>()
    {
        let numbered = (0..).zip(list).map(|(number, row)| {
            Ok(PlacedRow { row: row.clone(), place: file.place(Some(number), None) })
        });
        return Ok(Box::new(numbered.collect::<Vec<_>>().into_iter()));
    }
    Ok(Box::new(first.into_iter().chain(rows)))
}

/// Reads a file that is one JSON value.
pub fn whole(file: &DataFile) -> Result<Value, DatasetError> {
    let mut text = Vec::new();
    let mut reader = file.text()?.take(MAX_ROW_BYTES as u64 + 1);
    reader.read_to_end(&mut text).map_err(|cause| file.unreadable(cause))?;
    if text.len() > MAX_ROW_BYTES {
        return Err(file.error(too_large()));
    }
    parse(&text, 1).map_err(|problem| file.error(problem))
}

#[derive(PartialEq)]
enum Shape {
    Lines,
    /// Objects of any number of lines, one after another.
    Objects,
    /// Inside the brackets of an array.
    Array,
    /// After the closing bracket.
    Closed,
}

struct Rows<R> {
    reader: R,
    file: DataFile,
    shape: Shape,
    /// The row being read.
    text: Vec<u8>,
    row: u64,
    line: u64,
}

impl<R: BufRead> Iterator for Rows<R> {
    type Item = Result<PlacedRow, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.find_row();
        let (place, line) = (self.file.place(Some(self.row), Some(self.line)), self.line);
        let value = match start {
            Ok(false) => return None,
            Ok(true) if self.shape == Shape::Lines => self.read_line(),
            Ok(true) => self.read_object(),
            Err(cause) => Err(cause),
        };
        self.row += 1;
        Some(
            match value.map_err(|cause| cause.to_string()).and_then(|()| parse(&self.text, line)) {
                Ok(Value::Object(row)) => Ok(PlacedRow { row, place }),
                Ok(_) => Err(place.error("a row must be a JSON object")),
                Err(problem) => Err(place.error(problem)),
            },
        )
    }
}

impl<R: BufRead> Rows<R> {
    fn find_shape(&mut self) -> io::Result<()> {
        match self.skip(b"")? {
            Some(b'[') => {
                self.reader.consume(1);
                self.shape = Shape::Array;
            }
            Some(b'{') => {
                let start = self.reader.fill_buf()?;
                let indented = start.starts_with(b"{\n") || start.starts_with(b"{\r");
                if indented || extension(&self.file.path) == "json" {
                    self.shape = Shape::Objects;
                }
            }
            Some(_) => {
                return Err(io::Error::other(
                    "JSON must start with `[` or `{`: remove what stands before it, or if the \
                     file is CSV, give it the extension .csv",
                ));
            }
            None => {}
        }
        Ok(())
    }

    /// Passes over white space and the given bytes, and tells what comes next.
    fn skip(&mut self, also: &[u8]) -> io::Result<Option<u8>> {
        loop {
            match self.reader.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() || also.contains(&byte) => {
                    self.line += u64::from(byte == b'\n');
                    self.reader.consume(1);
                }
                next => return Ok(next),
            }
        }
    }

    /// Moves to the start of the next row, if there is one.
    fn find_row(&mut self) -> io::Result<bool> {
        // Files that were put together keep their byte order marks; DOS ends one with Ctrl-Z.
        let next = self.skip(b",\xef\xbb\xbf\x1a")?;
        match (&self.shape, next) {
            (Shape::Array, Some(b']')) => {
                self.reader.consume(1);
                self.shape = Shape::Closed;
                self.find_row()
            }
            (Shape::Array, None) => Err(io::Error::other("the file ends before its closing `]`")),
            (_, None) => Ok(false),
            (Shape::Closed, Some(_)) => Err(io::Error::other("text follows the closing `]`")),
            (Shape::Lines, Some(_)) | (_, Some(b'{')) => Ok(true),
            (_, Some(_)) => Err(io::Error::other("a row must be a JSON object")),
        }
    }

    fn read_line(&mut self) -> io::Result<()> {
        self.read_until(|bytes| memchr2(b'\n', b'\r', bytes))
    }

    fn read_object(&mut self) -> io::Result<()> {
        let mut nesting = Nesting::default();
        self.read_until(|bytes| nesting.end_in(bytes))?;
        self.line += memchr_iter(b'\n', &self.text).count() as u64;
        Ok(())
    }

    fn read_until(&mut self, mut end_in: impl FnMut(&[u8]) -> Option<usize>) -> io::Result<()> {
        self.text.clear();
        loop {
            let bytes = self.reader.fill_buf()?;
            let end = end_in(bytes);
            let taken = end.unwrap_or(bytes.len());
            self.text.extend_from_slice(&bytes[..taken]);
            self.reader.consume(taken);
            if self.text.len() > MAX_ROW_BYTES {
                return Err(io::Error::other(too_large()));
            }
            if end.is_some() || taken == 0 {
                return Ok(());
            }
        }
    }
}

/// Finds where an object ends, across buffers, without parsing it.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            if self.in_string && !self.escaped {
                at += memchr2(b'"', b'\\', bytes.get(at..)?)?;
            }
            let byte = *bytes.get(at)?;
            at += 1;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' => self.depth += 1,
                b'}' if self.depth <= 1 => return Some(at),
                b'}' => self.depth -= 1,
                _ => {}
            }
        }
    }
}

/// `first_line` is the file's line on which the text starts.
fn parse(text: &[u8], first_line: u64) -> Result<Value, String> {
    if text.len() > MAX_VALUES && values(text) > MAX_VALUES {
        return Err(format!("the row has more than {MAX_VALUES} values; save the data as JSONL"));
    }
    let parsed = serde_json::from_slice(text).or_else(|_| serde_json::from_slice(&nulled(text)));
    parsed.map_err(|error| {
        if std::str::from_utf8(text).is_err() && !error.is_eof() {
            return "the text is not UTF-8; save the file as UTF-8".to_owned();
        }
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let line = first_line + error.line().saturating_sub(1) as u64;
        format!("not valid JSON: {cause} at line {line}, column {}", error.column())
    })
}

/// About how many values the text holds.
fn values(text: &[u8]) -> usize {
    let mut nesting = Nesting::default();
    let is_start = |byte: &&u8| {
        nesting.end_in(&[**byte]);
        !nesting.in_string && b",[{".contains(byte)
    };
    text.iter().filter(is_start).count()
}

/// Makes null of the bare `NaN` and `Infinity` that Python writes.
fn nulled(mut text: &[u8]) -> Vec<u8> {
    let mut clean = Vec::with_capacity(text.len());
    let (mut in_string, mut escaped) = (false, false);
    while let Some((&byte, rest)) = text.split_first() {
        let words = [&b"NaN"[..], b"Infinity", b"-Infinity"];
        if !in_string && let Some(rest) = words.iter().find_map(|word| text.strip_prefix(*word)) {
            clean.extend_from_slice(b"null");
            text = rest;
            continue;
        }
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        clean.push(byte);
        text = rest;
    }
    clean
}
