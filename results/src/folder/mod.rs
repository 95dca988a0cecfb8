//! The files of an output folder.

mod csv_file;
mod read;
mod results_csv;
mod staged;
mod summary_csv;
mod writer;

pub use read::read_rows;
pub use writer::FolderWriter;
