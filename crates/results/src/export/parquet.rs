//! `results.parquet`: the columns of `results.csv` and the reply, typed, with text unaltered.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{ColumnType, Label, ParquetFile, Result, Row, read_rows, row::COLUMNS};

/// A row group is held in memory, so it ends at whichever of these comes first.
const GROUP_ROWS: usize = 20_000;
const GROUP_REPLY_BYTES: usize = 32 << 20;

pub(super) fn write(dir: &Path) -> Result<PathBuf> {
    let mut extra = BTreeMap::new();
    for row in read_rows(dir)? {
        for (name, kind, _) in extra_fields(&row?) {
            // A label may be a number for one model and a text for another.
            extra
                .entry(name)
                .and_modify(|known| {
                    if *known != kind {
                        *known = ColumnType::Text
                    }
                })
                .or_insert(kind);
        }
    }
    let fixed = COLUMNS.into_iter().chain([("reply", ColumnType::Text)]);
    let columns = fixed.map(|(name, kind)| (name.to_owned(), kind)).chain(extra).collect();
    let mut file = ParquetFile::create(dir, "results.parquet", columns)?;
    let (mut group, mut reply_bytes) = (Vec::new(), 0);
    let mut rows = read_rows(dir)?.peekable();
    while let Some(row) = rows.next().transpose()? {
        reply_bytes += row.reply.len();
        let row = Row { trace: Vec::new(), calls: Vec::new(), ..row };
        let mut flat = json!(row);
        extra_fields(&row).for_each(|(name, _, value)| flat[name] = value);
        group.push(flat);
        if group.len() == GROUP_ROWS || reply_bytes > GROUP_REPLY_BYTES || rows.peek().is_none() {
            file.append(&std::mem::take(&mut group))?;
            reply_bytes = 0;
        }
    }
    file.commit()
}

fn extra_fields(row: &Row) -> impl Iterator<Item = (String, ColumnType, Value)> {
    let metrics = row
        .metrics
        .iter()
        .map(|(name, it)| (format!("metrics.{name}"), ColumnType::Number, json!(it)));
    let tag = |(name, value): (&String, &String)| {
        (format!("tags.{name}"), ColumnType::Text, json!((!value.is_empty()).then_some(value)))
    };
    let swept = row.sweep.iter().map(|(name, label)| {
        let kind = match label {
            Label::Number(_) => ColumnType::Number,
            Label::Flag(_) => ColumnType::Flag,
            Label::Text(_) => ColumnType::Text,
        };
        (format!("sweep.{name}"), kind, json!(label))
    });
    metrics.chain(row.tags.iter().map(tag)).chain(swept)
}
