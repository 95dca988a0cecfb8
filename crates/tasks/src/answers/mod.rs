//! Reads answers out of replies, as models really write them.

mod json;
mod languages;
mod letter;
mod number;
mod typography;

pub use evalsweep_core::reasoning::without_reasoning;

pub use self::{
    json::{json_values, read_json},
    languages::joins_particles,
    letter::{opening_choice, read_choice, read_letter},
    number::{read_number, whole_number},
    typography::{folded, plain},
};

pub(crate) use evalsweep_core::pattern;
