//! Every way to reach a model over HTTP: hosted providers and self-hosted servers.
//!
//! [`Hosted`] and [`Pool`] make one attempt at a call and say what kind of failure it met. Retries,
//! limits and checkpoints are their caller's business. Addresses and keys come only from flags and
//! the environment, never from a [`Model`].

mod batch;
mod classify;
mod clouds;
mod error;
mod hosted;
pub mod http;
mod limits;
mod saved;
mod servers;
mod wire;

use std::time::Duration;

use evalsweep_core::{Failure, Model, Reply, Request};

pub use batch::{Batch, BatchResults, Batches};
pub use error::{SetupError, excerpt};
pub use evalsweep_core::provider::ObservedLimits;
pub use hosted::Hosted;
pub use saved::read_saved_reply;
pub use servers::{Pool, Replica, identify_weights, is_weight_file, spellings};
pub use wire::{json::Body, settle};

/// One try at one call.
#[derive(Debug, Clone, Copy)]
pub struct Attempt<'a> {
    pub model: &'a Model,
    pub request: &'a Request,
    pub timeout: Duration,
    /// The prompt cache is marked after each part whose `blocks` is one of these. At most four.
    pub marks: &'a [u32],
    /// Calls with equal values go to the same replica or provider cache. 0 means no preference.
    pub affinity: u64,
    /// Only a server that has loaded these may answer.
    pub weights: Option<&'a str>,
}

#[derive(Debug)]
pub struct Response {
    /// A prompt that a filter blocked is a reply whose `finish` is `Refused`.
    pub result: Result<Reply, Failure>,
    pub limits: ObservedLimits,
}

impl From<Result<Reply, Failure>> for Response {
    fn from(result: Result<Reply, Failure>) -> Self {
        Self { result, limits: ObservedLimits::default() }
    }
}

/// What can be called now, and what is set up but out of reach.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Survey {
    pub offers: Vec<Offer>,
    pub problems: Vec<Problem>,
    pub gpus: Gpus,
    /// How many calls the servers that report their queues have room for.
    pub queue_room: u32,
    /// Something changes quickly: such a server is filling up, or this process starts servers.
    pub is_changing: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Offer {
    /// An endpoint's name, for any model of it, or one model's id.
    pub scope: String,
    /// In tokens; the smallest among replicas.
    pub window: Option<u32>,
    /// Requests served at once, summed over replicas.
    pub capacity: Option<u32>,
    /// The size of the prompt cache, summed over replicas.
    pub cache_tokens: Option<u64>,
    /// Equal for the models that share servers; 0 for a provider or a program.
    pub server: u64,
    /// Its servers queue what they cannot yet run, and share a prefix between running requests.
    pub shares_running: bool,
    /// What its servers say they have loaded.
    pub weights: Vec<String>,
    /// By their own counters, since they were first seen.
    pub cache_hit_share: Option<f64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub endpoint: String,
    pub message: String,
    /// The server answers, but is not ready yet.
    pub loading: bool,
}

/// A worker's GPUs as they stand.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Gpus {
    /// Without those that another worker has taken.
    pub count: u32,
    pub models: Vec<Loadable>,
    /// The ids of those whose weights are still being written.
    pub unfinished: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Loadable {
    pub id: String,
    pub weights: String,
    pub gpus: u32,
    /// The id of the model whose server it runs in.
    pub adapter_of: Option<String>,
    /// How many servers of it are ready, and how many on their way.
    pub ready: u32,
    pub loading: u32,
    /// What its latest load took.
    pub load_seconds: Option<u32>,
    /// As its arguments state it.
    pub window: Option<u32>,
    /// Why this worker has given it up.
    pub failure: Option<String>,
}
