//! Provider wire formats, their errors and batch APIs.
