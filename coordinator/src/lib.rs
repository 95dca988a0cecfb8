//! Expansion, scheduling, limits, budget and checkpoints.
