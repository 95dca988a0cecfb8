//! Every test goes through `Endpoints`, to a server on loopback or a real child process.
#![allow(clippy::unwrap_used, reason = "clippy does not count helpers as test code")]

mod batches;
mod clouds;
mod errors;
#[cfg(unix)]
mod programs;
mod replies;
mod requests;
mod security;
mod servers;
mod services;
mod setup;
mod support;
mod vendors;
