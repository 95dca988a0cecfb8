//! The files of an output folder.

mod across_csv;
mod atomic;
mod csv_file;
mod read;
mod results_csv;
mod row_files;
mod row_index;
mod summary_csv;
mod writer;

pub use atomic::{AtomicFile, Sealed};
pub use csv_file::{CsvFile, CsvLine};
pub(crate) use read::RowHead;
pub use read::{JsonLines, Place, RowSkimmer, parse, read_rows, read_spec, read_spec_file};
pub use row_index::RowIndex;
pub use writer::FolderWriter;
