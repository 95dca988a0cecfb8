//! `render`, on invented runs. Their folders stay under `target/tmp/plots/`, to be looked at.
#![allow(clippy::unwrap_used)]

#[cfg(feature = "browser-tests")]
mod browser;
mod files;
mod layout;
mod report;
mod runs;
