//! CSV that is safe to open in a spreadsheet.

use std::{
    fmt::{Display, Write},
    path::{Path, PathBuf},
};

use csv::ByteRecord;

use super::atomic::{AtomicFile, Sealed};
use crate::{Error, Labels, Result};

/// One line under construction.
#[derive(Debug, Default)]
pub struct CsvLine {
    fields: ByteRecord,
    scratch: String,
}

impl CsvLine {
    pub fn of_texts(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut record = Self::default();
        for text in texts {
            record.text(text.as_ref());
        }
        record
    }

    pub fn clear(&mut self) -> &mut Self {
        self.fields.clear();
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        if starts_formula(text) {
            self.raw(format!("'{text}").as_bytes())
        } else {
            self.raw(text.as_bytes())
        }
    }

    pub fn number(&mut self, number: impl Display) -> &mut Self {
        self.scratch.clear();
        write!(self.scratch, "{number}").expect("a String takes any text");
        self.fields.push_field(self.scratch.as_bytes());
        self
    }

    pub fn optional(&mut self, number: Option<impl Display>) -> &mut Self {
        match number {
            Some(number) => self.number(number),
            None => self.raw(b""),
        }
    }

    /// A field for each axis, empty where the cell has no value on it.
    pub fn labels(&mut self, axes: &[impl AsRef<str>], labels: &Labels) -> &mut Self {
        axes.iter().fold(self, |record, axis| match labels.get(axis.as_ref()) {
            Some(label) => record.text(&label.to_string()),
            None => record.raw(b""),
        })
    }

    /// Adds a field that is already safe.
    pub fn raw(&mut self, field: &[u8]) -> &mut Self {
        self.fields.push_field(field);
        self
    }

    pub fn fields(&self) -> &ByteRecord {
        &self.fields
    }
}

fn starts_formula(text: &str) -> bool {
    let is_negative_number = || text.starts_with('-') && text.parse().is_ok_and(f64::is_finite);
    text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@']) && !is_negative_number()
}

#[derive(Debug)]
pub struct CsvFile {
    target: PathBuf,
    writer: csv::Writer<AtomicFile>,
}

impl CsvFile {
    pub fn create(dir: &Path, name: &str, header: &CsvLine) -> Result<Self> {
        let file = AtomicFile::create(dir, name)?;
        let mut csv =
            Self { target: file.target().to_owned(), writer: csv::Writer::from_writer(file) };
        csv.write(header)?;
        Ok(csv)
    }

    pub fn write(&mut self, record: &CsvLine) -> Result<()> {
        self.writer.write_byte_record(&record.fields).map_err(Error::writing(&self.target))
    }

    pub fn seal(self) -> Result<Sealed> {
        let flushed = self.writer.into_inner().map_err(|error| error.into_error());
        flushed.map_err(Error::writing(&self.target))?.seal()
    }
}

#[cfg(test)]
mod tests {
    use super::starts_formula;

    #[test]
    fn formulas_are_told_from_numbers_and_prose() {
        for text in ["=1+1", " =A1", "+1", "-1+1", "--1", "-inf", "-", "@SUM(A1)", "\tx", "\r=1"] {
            assert!(starts_formula(text), "{text:?}");
        }
        for text in ["", "-3", "-0.25", "-1e-7", "a=b", "1-1", "é"] {
            assert!(!starts_formula(text), "{text:?}");
        }
    }
}
