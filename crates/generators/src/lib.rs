//! The programs that build new datasets, written against [`evalsweep_core::Calls`].
//!
//! A [`Generation`] is a run whose items are jobs: one snippet, one user or one persona. A worker
//! runs a job with [`JobRunner`] only so that its replies are bought and stored. The client then
//! runs every job again over those replies, in order, and writes what they make. So the files
//! depend on settings and replies alone.
//!
//! Code decides all structure, with seeded rng. A model only writes text or picks listed values.

mod ask;
mod card;
mod error;
mod estimate;
mod files;
mod generation;
mod horizon;
mod next_message;
mod people;
mod probe;
mod recipe;
mod rng;
mod schema;
mod stand_in;
mod table;

pub use card::Report;
pub use error::{Error, Result};
pub use estimate::{Estimate, RoleEstimate};
pub use generation::{Generation, JobRunner};
pub use stand_in::StandIn;
