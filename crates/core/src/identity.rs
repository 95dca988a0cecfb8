//! What really answers under a model's name, as far as that can be known from outside.
//!
//! An identity is a short text, which messages show as it is. It names a program's code, a
//! server's weights, or the snapshot that a provider's replies name.

use std::borrow::Cow;

use crate::{Digest, pattern};

const CODE: &str = "code:";
const SNAPSHOT: &str = "snapshot ";
const HASH_DIGITS: usize = 12;

pattern!(FINGERPRINT, r"#[0-9a-f]{12}\b");

/// It is also the `revision` that an edited program is given.
pub fn of_code(hash: Digest) -> String {
    format!("{CODE}{:.HASH_DIGITS$}", hash.to_string())
}

pub fn is_code(identity: &str) -> bool {
    identity.strip_prefix(CODE).is_some_and(|hash| hash.len() == HASH_DIGITS)
}

/// A router's choice of host, as in `MODEL at HOST`, changes from call to call and is left out.
pub fn of_snapshot(served_model: &str) -> String {
    format!("{SNAPSHOT}{}", served_model.split(" at ").next().unwrap_or(served_model))
}

pub fn is_snapshot(identity: &str) -> bool {
    identity.starts_with(SNAPSHOT)
}

/// `content` is known only where the weights can be read from this machine.
pub fn of_weights(path: &str, content: Option<Digest>) -> String {
    content.map_or(path.to_owned(), |hash| format!("{path}#{:.HASH_DIGITS$}", hash.to_string()))
}

pub fn without_fingerprints(identity: &str) -> Cow<'_, str> {
    FINGERPRINT.replace_all(identity, "")
}

/// Weights whose content is unknown on one side are told apart by their path alone.
pub fn are_same(a: &str, b: &str) -> bool {
    a == b || without_fingerprints(a) == b || a == without_fingerprints(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_differ_by_path_or_by_known_content() {
        let [old, new] = [b"old", b"new"].map(|it| of_weights("/last", Some(Digest::of(it))));
        assert!(!are_same(&old, &new) && !are_same(&old, "/other"));
        assert!(are_same(&old, "/last") && are_same("/last", &new));
    }

    #[test]
    fn a_revision_that_a_user_wrote_is_no_code_hash() {
        assert!(is_code(&of_code(Digest::of(b"x"))) && !is_code("code:v2"));
    }
}
