//! Writes Parquet files, a group of rows at a time.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parquet::{
    basic::{Compression, ConvertedType, Repetition, Type as PhysicalType},
    data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type},
    errors::ParquetError,
    file::{
        metadata::KeyValue,
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::types::Type,
};
use serde_json::Value;

use crate::{AtomicFile, Error, FORMAT, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ColumnType {
    Text,
    Count,
    Number,
    Flag,
}

pub struct ParquetFile {
    target: PathBuf,
    columns: Vec<(String, ColumnType)>,
    writer: SerializedFileWriter<AtomicFile>,
}

impl ParquetFile {
    pub fn create(dir: &Path, name: &str, columns: Vec<(String, ColumnType)>) -> Result<Self> {
        let (file, target) = (AtomicFile::create(dir, name)?, dir.join(name));
        let writer = start(file, &columns).map_err(Error::writing(&target))?;
        Ok(Self { target, columns, writer })
    }

    /// Each row is an object by column name. A value that is absent is null.
    pub fn append(&mut self, rows: &[Value]) -> Result<()> {
        self.write_group(rows).map_err(Error::writing(&self.target))
    }

    fn write_group(&mut self, rows: &[Value]) -> Result<(), ParquetError> {
        let mut group = self.writer.next_row_group()?;
        for (name, kind) in &self.columns {
            let Some(to) = group.next_column()? else { break };
            let values = rows.iter().map(|row| &row[name]);
            match kind {
                ColumnType::Text => put::<ByteArrayType>(to, values.map(text)),
                ColumnType::Count => {
                    put::<Int64Type>(to, values.map(|it| it.as_u64().map(u64::cast_signed)))
                }
                ColumnType::Number => put::<DoubleType>(to, values.map(Value::as_f64)),
                ColumnType::Flag => put::<BoolType>(to, values.map(Value::as_bool)),
            }?;
        }
        group.close().map(drop)
    }

    pub fn commit(self) -> Result<PathBuf> {
        self.writer.into_inner().map_err(Error::writing(&self.target))?.commit()
    }
}

fn start(
    file: AtomicFile,
    columns: &[(String, ColumnType)],
) -> Result<SerializedFileWriter<AtomicFile>, ParquetError> {
    let column_type = |(name, kind): &(String, ColumnType)| {
        let (physical, meaning) = match kind {
            ColumnType::Text => (PhysicalType::BYTE_ARRAY, ConvertedType::UTF8),
            ColumnType::Count => (PhysicalType::INT64, ConvertedType::UINT_64),
            ColumnType::Number => (PhysicalType::DOUBLE, ConvertedType::NONE),
            ColumnType::Flag => (PhysicalType::BOOLEAN, ConvertedType::NONE),
        };
        let column = Type::primitive_type_builder(name, physical).with_converted_type(meaning);
        column.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    };
    let fields = columns.iter().map(column_type).collect::<Result<_, _>>()?;
    let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
    let version = KeyValue::new("evalsweep.format".to_owned(), FORMAT.to_string());
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(vec![version]));
    SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))
}

fn text(value: &Value) -> Option<ByteArray> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.as_str().into()),
        other => Some(other.to_string().as_str().into()),
    }
}

fn put<T: DataType>(
    mut column: SerializedColumnWriter<'_>,
    values: impl Iterator<Item = Option<T::T>>,
) -> Result<(), ParquetError> {
    let values: Vec<_> = values.collect();
    let defined: Vec<_> = values.iter().map(|value| i16::from(value.is_some())).collect();
    let values: Vec<_> = values.into_iter().flatten().collect();
    column.typed::<T>().write_batch(&values, Some(&defined), None)?;
    column.close()
}
