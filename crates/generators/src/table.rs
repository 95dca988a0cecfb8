//! Writes the same rows as JSON Lines and as Parquet, a group at a time.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use parquet::{
    basic::Compression,
    data_type::{BoolType, ByteArray, ByteArrayType},
    errors::ParquetError,
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::parser::parse_message_type,
};
use serde_json::Value;

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub enum Column {
    Text(&'static str),
    Flag(&'static str),
}

pub struct Table {
    path: PathBuf,
    columns: &'static [Column],
    jsonl: BufWriter<File>,
    parquet: SerializedFileWriter<File>,
}

impl Table {
    pub fn create(dir: &Path, name: &str, columns: &'static [Column]) -> Result<Self> {
        let path = dir.join(name);
        Self::open(&path, columns).map_err(Error::writing(&path))
    }

    fn open(path: &Path, columns: &'static [Column]) -> Result<Self, ParquetError> {
        let fields = columns.iter().map(|column| match column {
            Column::Text(name) => format!("required binary {name} (STRING);"),
            Column::Flag(name) => format!("required boolean {name};"),
        });
        let schema =
            parse_message_type(&format!("message schema {{ {} }}", String::from_iter(fields)))?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false);
        let file = File::create(path.with_extension("parquet"))?;
        Ok(Self {
            path: path.to_owned(),
            columns,
            jsonl: BufWriter::new(File::create(path.with_extension("jsonl"))?),
            parquet: SerializedFileWriter::new(
                file,
                Arc::new(schema),
                Arc::new(properties.build()),
            )?,
        })
    }

    /// Each row is an object with a value for every column.
    pub fn append(&mut self, rows: &[Value]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.write_group(rows).map_err(Error::writing(&self.path))
    }

    fn write_group(&mut self, rows: &[Value]) -> Result<(), ParquetError> {
        for row in rows {
            serde_json::to_writer(&mut self.jsonl, row).map_err(std::io::Error::from)?;
            self.jsonl.write_all(b"\n")?;
        }
        let mut group = self.parquet.next_row_group()?;
        for column in self.columns {
            let Some(mut writer) = group.next_column()? else { break };
            match column {
                Column::Text(name) => {
                    let text =
                        |row: &Value| ByteArray::from(row[name].as_str().unwrap_or_default());
                    let texts: Vec<_> = rows.iter().map(text).collect();
                    writer.typed::<ByteArrayType>().write_batch(&texts, None, None)?
                }
                Column::Flag(name) => {
                    let flags: Vec<_> = rows.iter().map(|row| row[name] == true).collect();
                    writer.typed::<BoolType>().write_batch(&flags, None, None)?
                }
            };
            writer.close()?;
        }
        group.close().map(drop)
    }

    pub fn finish(mut self) -> Result<()> {
        self.jsonl.flush().map_err(Error::writing(&self.path))?;
        self.parquet.close().map(drop).map_err(Error::writing(&self.path))
    }
}
