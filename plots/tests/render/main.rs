//! `render`, on invented runs. Their folders stay under `target/tmp/plots/`, to be looked at.
#![allow(clippy::unwrap_used)]

mod files;
mod layout;
mod report;
mod runs;
