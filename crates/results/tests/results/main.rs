//! The crate through its public interface.

mod comparing;
mod folder;
mod formats;
mod intervals;
mod merging;
mod ranking;
mod study;
mod summary;
mod support;
mod tables;
