//! The page on which a person answers a dataset's items, or regrades a judge's verdicts.
//!
//! An [`Exercise`] is a list of sheets, a [`Session`] joins it to one person's file of answers, and a
//! [`Page`] serves that on loopback.

mod answer_file;
mod error;
mod items;
mod page;
mod session;
mod verdicts;

pub use error::{Error, Result};
pub use items::Items;
pub use page::Page;
pub use session::{Exercise, Session};
pub use verdicts::Verdicts;
