//! The pages that evalsweep serves to one person on this machine.

pub mod annotate;
mod loopback;
pub mod view;

pub use loopback::signpost;
