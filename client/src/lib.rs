//! Submits a grid, follows it and writes its output folder.
