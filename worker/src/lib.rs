//! Runs units for a coordinator.
//!
//! A worker decides nothing about what to run or when to call: it holds the keys, runs each unit's
//! program, and keeps every reply until the coordinator has stored it.

mod attempt;
mod batch;
mod calls;
mod endpoints;
mod fetch;
mod items;
mod model_history;
mod offers;
pub mod outbox;
mod own_calls;
mod session;
mod unit;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use evalsweep_proto::Link;
use tokio::{runtime, sync::oneshot};
use tokio_util::sync::CancellationToken;

pub use crate::endpoints::{EndpointSpec, Endpoints};
use crate::{items::Items, offers::Offering, outbox::Outbox, session::Sessions};

pub struct Config {
    pub link: Link,
    pub endpoints: Arc<Endpoints>,
    /// The most calls in flight.
    pub concurrency: u32,
    /// Lets that rise for servers whose queues show room.
    pub follows_queues: bool,
    /// It drains once it has had nothing to do for this long.
    pub exit_when_idle: Option<Duration>,
    /// The most prompt text to hold for running units. The cache of dataset text adds a quarter.
    pub memory_bytes: u64,
    /// Kept true while the worker is connected and taking work.
    pub ready: Arc<AtomicBool>,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("{url}: {reason}")]
    Refused { url: String, reason: String },
    #[error(
        "stopped with {reports} replies and results that the coordinator at {url} never \
         acknowledged; their calls will be made again"
    )]
    Unstored { url: String, reports: usize },
    #[error("cannot run the connection to the coordinator: {0}")]
    Thread(#[from] std::io::Error),
}

/// What all of a worker's tasks share.
struct Shared {
    link: Link,
    endpoints: Arc<Endpoints>,
    outbox: Outbox,
    items: Items,
    offering: Offering,
    histories: model_history::ModelHistories,
    drain: CancellationToken,
}

/// Works until `drain` fires; then finishes its calls, hands back the rest, and returns once
/// everything is stored. Waits for a coordinator that is not up.
pub async fn run(config: Config, drain: CancellationToken) -> Result<(), WorkerError> {
    let shared = Arc::new(Shared {
        link: config.link.clone(),
        histories: Default::default(),
        endpoints: Arc::clone(&config.endpoints),
        outbox: Outbox::default(),
        items: Items::new(
            config.link.with_patience(session::USUAL_PATIENCE).runs(),
            config.memory_bytes / 4,
        ),
        offering: Offering::new(config.follows_queues),
        drain,
    });
    offers::refresh(&shared).await;

    // The connection has a thread of its own, so that heartbeats never wait behind a busy unit.
    let sessions = Sessions::new(Arc::clone(&shared), config, runtime::Handle::current());
    let own_runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut done, ended) = oneshot::channel();
    std::thread::Builder::new().name("coordinator-link".into()).spawn(move || {
        own_runtime.block_on(async {
            tokio::select! {
                result = sessions.run() => drop(done.send(result)),
                () = done.closed() => {}
            }
        });
    })?;
    let result = tokio::select! {
    result = ended => result,
    never = offers::watch(&shared) => match never {},
    };
    shared.endpoints.stop_servers().await;
    result.map_err(std::io::Error::other)?
}
