//! The engine in a simulated world: under random faults, and in named situations.

mod batch_api;
mod faults;
mod replay;
mod scheduling;
mod worker;
mod world;
