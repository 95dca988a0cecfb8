//! The generators through their public interface, against a model that fills schemas.

#![allow(clippy::unwrap_used)]

mod horizon;
mod next_message;
mod probe;
mod settings;
mod support;
