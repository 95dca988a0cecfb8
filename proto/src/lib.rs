//! The gRPC services of evalsweep, and how to connect to them.

mod convert;
mod leader;
mod link;

pub use link::{
    Link, LinkError, LinkOptions, RunsStub, WorkStub, backoff, describe, is_loopback, is_transient,
};

#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("evalsweep.v1");
}

/// For gRPC reflection.
pub const DESCRIPTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptor.bin"));

/// See [`v1::Hello::protocol`]. It rises with the scoring version too.
pub const PROTOCOL: u32 = 5;

/// The largest message that either side accepts.
pub const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// The largest chunk: a block of history, an item's record or a manifest.
pub const MAX_CHUNK_BYTES: usize = 64 << 20;

/// The size at which a sender starts another message.
pub const PAGE_BYTES: usize = 2 << 20;

/// The largest [`v1::SubmitRequest::spec_json`].
pub const MAX_SPEC_BYTES: usize = 8 << 20;

/// The most units in one run.
pub const MAX_UNITS: u64 = 20_000_000;

/// The longest name of a run, in bytes.
pub const MAX_RUN_NAME_BYTES: usize = 128;
