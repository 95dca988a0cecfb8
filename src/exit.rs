//! Exit statuses.

use std::fmt;

use evalsweep_client::ClientError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    /// Bad usage or input, found before any call.
    BadInput = 2,
    /// The output is written, but units ended in `error` or were not run.
    Incomplete = 3,
    Interrupted = 130,
}

#[derive(Debug)]
struct BadInput(String);

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadInput {}

/// An error that ends in [`Exit::BadInput`].
pub fn bad_input(cause: impl fmt::Display) -> anyhow::Error {
    BadInput(cause.to_string()).into()
}

impl Exit {
    pub fn of(error: &anyhow::Error) -> Self {
        let is_bad_input = error.is::<BadInput>()
            || error.downcast_ref().is_some_and(ClientError::is_bad_input)
            || error.downcast_ref().is_some_and(evalsweep_results::Error::is_bad_input);
        if is_bad_input { Self::BadInput } else { Self::Failure }
    }
}
