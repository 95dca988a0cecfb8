//! Parquet files, a few rows in memory at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::{
    errors::ParquetError,
    file::reader::SerializedFileReader,
    record::{Field, reader::RowIter},
};
use serde_json::Value;

use super::{DataFile, PlacedRow, PlacedRows};
use crate::DatasetError;

/// The crate's own 1,024 rows would be 650 MB of HorizonBench.
const BATCH_ROWS: usize = 4;

pub fn records(file: &DataFile) -> Result<PlacedRows, DatasetError> {
    let handle = file.open()?;
    let reader = guarded(|| SerializedFileReader::new(handle)).map_err(|why| file.error(why))?;
    let mut rows = RowIter::from_file_into(Box::new(reader)).with_batch_size(BATCH_ROWS);
    let file = file.clone();
    Ok(Box::new((0..).map_while(move |number| {
        let place = file.place(Some(number), None);
        Some(match guarded(|| rows.next().transpose()).transpose()? {
            Ok(row) => {
                let columns = row.into_columns().into_iter();
                Ok(PlacedRow {
                    row: columns.map(|(name, cell)| (name, json(cell))).collect(),
                    place,
                })
            }
            Err(why) => Err(place.error(why)),
        })
    })))
}

/// The crate's row reader panics on column types and damage that it does not expect.
fn guarded<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(result) => result.map_err(|cause| format!("not a readable Parquet file: {cause}")),
        Err(_) => Err("the Parquet file is damaged, or has a column of an unusual type".into()),
    }
}

fn json(field: Field) -> Value {
    match field {
        Field::Str(text) => Value::String(text),
        other => other.to_json_value(),
    }
}
