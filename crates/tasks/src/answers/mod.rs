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
    typography::folded,
};

/// Declares a regular expression, given in pieces, that is compiled when it is first used.
macro_rules! pattern {
    ($name:ident, $($piece:expr),+) => {
        static $name: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(concat!($($piece),+)).expect("a fixed pattern, which tests compile")
        });
    };
}
pub(crate) use pattern;
