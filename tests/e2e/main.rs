//! End-to-end tests: the binary, real Redis, and a simulated provider on loopback.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod annotate;
mod bad_input;
mod batches;
mod cells;
mod compatibility;
mod failover;
mod faults;
mod fleet;
mod generators;
mod gpus;
mod hosted;
mod identities;
mod input_files;
mod lab;
mod limits;
mod local;
mod methods;
mod moving;
mod overview;
mod published;
mod readme;
mod replies;
mod reuse;
mod security;
mod stopping;
mod watching;
