//! Expands grids into units, hands them to workers under shared limits and a budget, and
//! checkpoints every reply and result.
//!
//! `engine` makes every decision and has no clock, lock or socket. `driver` feeds it, stores what
//! it writes, and only then sends what it says. `service` is gRPC around that.

mod driver;
mod engine;
mod ledger;
mod limiter;
mod plan;
mod reader;
mod server;
mod service;
mod store;
mod telemetry;
mod walk;

use evalsweep_chunks::{self as chunks, ChunkStoreError};
pub use reader::RunReader;
pub use server::{Config, Coordinator, ServeError, StartError, TlsFiles};
pub use store::{StoreError, StoreLocation};
pub use telemetry::{MetricsSnapshot, MetricsSource};

/// Seconds since the Unix epoch, read from a clock that never goes back.
type Time = f64;

/// Never used twice, so that a late reply cannot land in another run of the same name.
type RunId = u64;
