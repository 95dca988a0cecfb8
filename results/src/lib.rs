//! Result files, merging and statistics.
