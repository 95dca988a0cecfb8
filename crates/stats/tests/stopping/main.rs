//! Seeded studies under the real rule. `--show-output` prints the figures in `docs/stopping.md`.

mod population;
mod studies;
