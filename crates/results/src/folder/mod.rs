//! The files of an output folder.

mod atomic;
mod csv_file;
mod read;
mod results_csv;
mod summary_csv;
mod writer;

pub use atomic::{AtomicFile, Sealed};
pub use csv_file::{CsvFile, Record};
pub use read::{JsonLines, RowSkimmer, parse, read_rows, read_spec};
pub(crate) use read::{Place, RowHead};
pub use writer::FolderWriter;
