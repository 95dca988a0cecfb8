//! Dataset readers, tasks, context modes and scorers.
