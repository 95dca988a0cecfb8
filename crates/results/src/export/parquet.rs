//! `results.parquet`: the columns of `results.csv` and the reply, typed, with text unaltered.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use parquet::{
    basic::{Compression, ConvertedType, Repetition, Type as PhysicalType},
    data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type},
    errors::ParquetError,
    file::{
        metadata::KeyValue,
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::types::Type,
};

use crate::{Error, FORMAT, Result, Row, folder::Staged, read_rows};

/// A row group is held in memory, so it ends at whichever of these comes first.
const GROUP_ROWS: usize = 20_000;
const GROUP_REPLY_BYTES: usize = 32 << 20;

enum Field {
    Text(fn(&Row) -> &str),
    Count(fn(&Row) -> u64),
    Number(fn(&Row) -> Option<f64>),
    Metric(String),
    Tag(String),
}

pub(super) fn write(dir: &Path) -> Result<PathBuf> {
    let columns = columns(dir)?;
    let file = Staged::create(dir, "results.parquet")?;
    let target = file.target().to_owned();
    let mut writer = start(file, &columns).map_err(Error::writing(&target))?;
    let (mut group, mut reply_bytes) = (Vec::new(), 0);
    let mut rows = read_rows(dir)?.peekable();
    while let Some(row) = rows.next().transpose()? {
        reply_bytes += row.reply.len();
        group.push(Row { trace: Vec::new(), ..row });
        if group.len() == GROUP_ROWS || reply_bytes > GROUP_REPLY_BYTES || rows.peek().is_none() {
            write_group(&mut writer, &columns, &group).map_err(Error::writing(&target))?;
            group.clear();
            reply_bytes = 0;
        }
    }
    writer.into_inner().map_err(Error::writing(&target))?.seal()?.publish()
}

fn columns(dir: &Path) -> Result<Vec<(String, Field)>> {
    let (mut metrics, mut tags) = (BTreeSet::new(), BTreeSet::new());
    for row in read_rows(dir)? {
        let row = row?;
        metrics.extend(row.metrics.into_keys());
        tags.extend(row.tags.into_keys());
    }
    let fixed = [
        ("dataset", Field::Text(|row| &row.dataset)),
        ("model", Field::Text(|row| &row.model)),
        ("context_mode", Field::Text(|row| &row.context_mode)),
        ("seed", Field::Count(|row| row.seed)),
        ("row", Field::Count(|row| row.row.into())),
        ("item_id", Field::Text(|row| &row.item_id)),
        ("cluster", Field::Text(|row| &row.cluster)),
        ("status", Field::Text(|row| row.status.name())),
        ("detail", Field::Text(|row| &row.detail)),
        ("expected", Field::Text(|row| &row.expected)),
        ("predicted", Field::Text(|row| &row.predicted)),
        ("score", Field::Number(|row| row.score)),
        ("input_tokens", Field::Count(|row| row.input_tokens)),
        ("cached_tokens", Field::Count(|row| row.cached_tokens)),
        ("cache_write_tokens", Field::Count(|row| row.cache_write_tokens)),
        ("output_tokens", Field::Count(|row| row.output_tokens)),
        ("cost_usd", Field::Number(|row| row.cost_usd)),
        ("latency_ms", Field::Count(|row| row.latency_ms)),
        ("reply", Field::Text(|row| &row.reply)),
    ];
    let mut columns = Vec::from(fixed.map(|(name, field)| (name.to_owned(), field)));
    columns
        .extend(metrics.into_iter().map(|name| (format!("metrics.{name}"), Field::Metric(name))));
    columns.extend(tags.into_iter().map(|name| (format!("tags.{name}"), Field::Tag(name))));
    Ok(columns)
}

fn start(
    file: Staged,
    columns: &[(String, Field)],
) -> Result<SerializedFileWriter<Staged>, ParquetError> {
    let column_type = |(name, field): &(String, Field)| {
        let (physical, meaning) = match field {
            Field::Text(_) | Field::Tag(_) => (PhysicalType::BYTE_ARRAY, ConvertedType::UTF8),
            Field::Count(_) => (PhysicalType::INT64, ConvertedType::UINT_64),
            Field::Number(_) | Field::Metric(_) => (PhysicalType::DOUBLE, ConvertedType::NONE),
        };
        let column = Type::primitive_type_builder(name, physical).with_converted_type(meaning);
        column.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    };
    let fields = columns.iter().map(column_type).collect::<Result<_, _>>()?;
    let schema = Type::group_type_builder("results").with_fields(fields).build()?;
    let version = KeyValue::new("evalsweep.format".to_owned(), FORMAT.to_string());
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(vec![version]));
    SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))
}

fn write_group(
    writer: &mut SerializedFileWriter<Staged>,
    columns: &[(String, Field)],
    rows: &[Row],
) -> Result<(), ParquetError> {
    let text = |text: &str| (!text.is_empty()).then(|| ByteArray::from(text));
    let mut group = writer.next_row_group()?;
    for (_, field) in columns {
        let Some(to) = group.next_column()? else { break };
        match field {
            Field::Text(get) => put::<ByteArrayType>(to, rows, |row| text(get(row))),
            Field::Tag(name) => put::<ByteArrayType>(to, rows, |row| text(row.tags.get(name)?)),
            Field::Count(get) => put::<Int64Type>(to, rows, |row| Some(get(row).cast_signed())),
            Field::Number(get) => put::<DoubleType>(to, rows, get),
            Field::Metric(name) => {
                put::<DoubleType>(to, rows, |row| row.metrics.get(name).copied())
            }
        }?;
    }
    group.close().map(drop)
}

fn put<T: DataType>(
    mut column: SerializedColumnWriter<'_>,
    rows: &[Row],
    value: impl Fn(&Row) -> Option<T::T>,
) -> Result<(), ParquetError> {
    let values: Vec<_> = rows.iter().map(value).collect();
    let defined: Vec<_> = values.iter().map(|value| i16::from(value.is_some())).collect();
    let values: Vec<_> = values.into_iter().flatten().collect();
    column.typed::<T>().write_batch(&values, Some(&defined), None)?;
    column.close()
}
