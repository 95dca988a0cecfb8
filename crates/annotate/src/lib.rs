//! The page on which a person answers a dataset's items, or regrades a judge's verdicts.
//!
//! An [`Exercise`] is a list of sheets, a [`Desk`] joins it to one person's file of answers, and a
//! [`Page`] serves that on loopback.

mod book;
mod desk;
mod error;
mod items;
mod page;
mod verdicts;

pub use desk::{Desk, Exercise};
pub use error::{Error, Result};
pub use items::Items;
pub use page::Page;
pub use verdicts::Verdicts;
