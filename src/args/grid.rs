//! The grid's keys as flags.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use evalsweep_grid::{Overrides, Sweep};

use crate::{environment, exit::bad_input};

#[derive(Args)]
#[command(
    next_help_heading = "Grid (a flag wins over its EVALSWEEP_* variable, and that over the file)"
)]
pub struct GridArgs {
    /// A grid file: TOML, YAML or JSON
    #[arg(value_name = "GRID", env = "EVALSWEEP_GRID", help_heading = None)]
    file: Option<PathBuf>,
    /// The run's name [default: a random one, kept in the output folder]
    #[arg(long)]
    name: Option<String>,
    /// Models, each as endpoint/model or by its name in the grid file
    #[arg(long, alias = "model", num_args = 1.., value_name = "MODEL")]
    models: Vec<String>,
    /// none, raw, raw:N, summary, summary:N, retrieve:K, react, reflexion, rewoo [default: raw]
    #[arg(long, aliases = ["context-mode", "context_mode", "context_modes"], num_args = 1.., value_name = "MODE")]
    context_modes: Vec<String>,
    /// Files, folders, zips or hf://OWNER/NAME/CONFIG
    #[arg(long, alias = "dataset", num_args = 1.., value_name = "DATASET")]
    datasets: Vec<String>,
    /// Each seed is a separate sample [default: 0]
    #[arg(long, aliases = ["seed", "random-seed", "random_seed"], num_args = 1.., value_name = "SEED")]
    seeds: Vec<String>,
    /// Use the first N rows of each dataset
    #[arg(long, aliases = ["max-examples", "max_examples", "max_items"], value_name = "N")]
    max_items: Option<u32>,
    /// Use a seeded choice of N rows; a larger N only adds rows
    #[arg(long, value_name = "N")]
    sample: Option<u32>,
    /// The model that writes summaries
    #[arg(long, value_name = "MODEL")]
    summarizer: Option<String>,
    /// The model that grades free-text answers
    #[arg(long, value_name = "MODEL")]
    judge: Option<String>,
    /// The model that embeds passages for retrieval
    #[arg(long, value_name = "MODEL")]
    embedder: Option<String>,
    /// For tested models that set none of their own [default: 0]
    #[arg(long, value_name = "T")]
    temperature: Option<f64>,
    /// For tested models that set none of their own
    #[arg(long, value_name = "P")]
    top_p: Option<f64>,
    /// The output cap, for tested models that set none of their own
    #[arg(long, alias = "max_tokens", value_name = "N")]
    max_tokens: Option<u32>,
    /// The most that the run may spend, across resumes
    #[arg(long, value_name = "USD")]
    budget_usd: Option<f64>,
    /// Use providers' half-price batch APIs
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    batch: Option<bool>,
    /// Retries of each call [default: 6]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// The time allowed for each attempt [default: 600]
    #[arg(long, value_name = "SECONDS")]
    timeout_seconds: Option<f64>,
    /// Ignore shared prefixes, to measure what ordering by them saves
    #[arg(long)]
    no_prefix_order: bool,
}

impl GridArgs {
    pub fn load(self) -> Result<Sweep> {
        let flags = Overrides {
            name: self.name,
            models: self.models,
            context_modes: self.context_modes,
            datasets: self.datasets,
            seeds: self.seeds,
            summarizer: self.summarizer,
            judge: self.judge,
            embedder: self.embedder,
            max_items: self.max_items,
            sample: self.sample,
            temperature: self.temperature,
            top_p: self.top_p,
            max_tokens: self.max_tokens,
            batch: self.batch,
            prefix_order: self.no_prefix_order.then_some(false),
            retries: self.retries,
            timeout_seconds: self.timeout_seconds,
            budget_usd: self.budget_usd,
        };
        let sweep = Sweep::load(self.file.as_deref(), &environment::variables(), flags);
        let sweep = sweep.map_err(|error| {
            match self.file.is_none() && Path::new("grid.toml").is_file() {
                true => {
                    bad_input(format!("{error} (grid.toml is read only if the command names it)"))
                }
                false => bad_input(error),
            }
        })?;
        evalsweep_client::check_grid(&sweep.grid).map_err(|error| match &self.file {
            Some(file) => bad_input(format!("{}: {error}", file.display())),
            None => error.into(),
        })?;
        sweep.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(sweep)
    }
}
