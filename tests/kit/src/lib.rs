//! What tests and benchmarks share. A failure here is a panic, as in any test.

pub mod data;
mod process;
pub mod provider;
mod redis;

use std::{
    net::{SocketAddr, TcpListener},
    time::{Duration, Instant},
};

pub use process::Process;
pub use redis::RedisServer;

/// Long enough for a busy machine: a test that waits this long has failed.
const PATIENCE: Duration = Duration::from_secs(120);

/// A loopback address that nothing listens on.
pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr()).expect("a free port")
}

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < PATIENCE, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
