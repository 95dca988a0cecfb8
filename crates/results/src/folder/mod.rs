//! The files of an output folder.

mod csv_file;
mod read;
mod results_csv;
mod staged;
mod summary_csv;
mod writer;

pub(crate) use csv_file::{CsvFile, Record};
pub(crate) use read::{JsonLines, Place, RowHead, parse};
pub use read::{RowSkimmer, read_rows};
pub(crate) use staged::{Sealed, Staged};
pub use writer::FolderWriter;
