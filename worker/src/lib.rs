//! Runs units for a coordinator.
