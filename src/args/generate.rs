//! Arguments of `generate`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use evalsweep_client::{ClientError, DatasetFolder};
use evalsweep_generators::Generation;
use evalsweep_grid::{GeneratorConfig, Overrides};
use serde::Serialize;
use serde_json::json;

use super::ExecutionArgs;
use crate::{environment, exit::bad_input};

const PSEUDONYMS: &str = "pseudonyms";

/// A generator's own flags are serialised as the keys of a config file. Those not given are null.
#[derive(Subcommand, Serialize)]
#[serde(untagged)]
pub enum Generator {
    /// Next-message prediction, from Discord exports
    #[command(after_help = "\
Examples:
  evalsweep generate next-message --model gpt-5.4 --input exports --out chat
  evalsweep generate next-message --model gpt-5.4 --input chat --context-length 10 --out chat-10")]
    NextMessage {
        /// DiscordChatExporter CSVs (a folder or one file), or a dataset to copy with a shorter context
        #[arg(long, value_name = "PATH")]
        input: Option<String>,
        /// The most earlier messages that an item has [default: 50]
        #[arg(long, value_name = "N")]
        context_length: Option<u64>,
        /// Replace the names of authors and channels before anything is sent [default: true]
        #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
        pseudonyms: Option<bool>,
        /// How to read a date such as 10/6/2023, where the files do not show it
        #[arg(long, value_parser = ["day-first", "month-first"])]
        date_order: Option<String>,
        /// Use the first N snippets
        #[arg(long, value_name = "N")]
        max_items: Option<u64>,
        #[command(flatten)]
        #[serde(skip)]
        common: CommonArgs,
    },
    /// HorizonBench: simulated users whose preferences change over months of chats
    #[command(after_help = "\
Examples:
  evalsweep generate horizon --model gpt-5.4 --users 10 --validators gpt-5.4-mini claude-haiku-4-5 --out horizon
  evalsweep generate horizon --model gpt-5.4 --config examples/generate/tutoring.toml --dry-run")]
    Horizon {
        /// How many users to simulate [default: 1]
        #[arg(long, value_name = "N")]
        users: Option<u64>,
        /// The length of each user's timeline [default: 180]
        #[arg(long, value_name = "N")]
        days: Option<u64>,
        /// Models that must all fail an item without its history for it to be kept
        #[arg(long, num_args = 1.., value_name = "MODEL")]
        #[serde(skip)]
        validators: Vec<String>,
        /// How users make preferences known [default: natural]
        #[arg(long, value_parser = ["natural", "explicit", "implicit"])]
        expression_type: Option<String>,
        /// Write one conversation, to try settings out, and no dataset
        #[arg(long)]
        single_event: bool,
        /// The kind of that one event
        #[arg(long, value_name = "TEXT")]
        event_category: Option<String>,
        /// What happens in that one event
        #[arg(long, value_name = "TEXT")]
        event_description: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        cast: CastArgs,
        #[command(flatten)]
        #[serde(skip)]
        common: CommonArgs,
    },
    /// PROBE: working lives, each with a problem hidden in mail and documents
    #[command(after_help = "\
Example:
  evalsweep generate probe --model gpt-5.4 --count 10 --difficulty hard --distractors 75 --out probe")]
    Probe {
        /// Personas, each of whom gives one to six samples [default: 30]
        #[arg(long, value_name = "N")]
        count: Option<u64>,
        /// How well the problem is hidden [default: medium]
        #[arg(long, value_parser = ["easy", "medium", "hard"])]
        difficulty: Option<String>,
        /// Items beside the evidence in each sample [default: 20]
        #[arg(long, value_name = "N")]
        distractors: Option<u64>,
        #[command(flatten)]
        #[serde(flatten)]
        cast: CastArgs,
        #[command(flatten)]
        #[serde(skip)]
        common: CommonArgs,
    },
}

/// For the generators that simulate people over time.
#[derive(Args, Serialize)]
pub struct CastArgs {
    /// People to use instead of invented ones: one to a line, or CSV or JSON records
    #[arg(long, value_name = "FILE")]
    people: Option<String>,
    /// The first day of the simulation [default: a fixed day in 2025]
    #[arg(long, value_name = "YYYY-MM-DD")]
    start_date: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Generating (a flag wins over the config file)")]
pub struct CommonArgs {
    /// The model that writes, as endpoint/model
    #[arg(long)]
    model: Option<String>,
    /// A file of settings: TOML, YAML or JSON
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Fixes every choice that is not a model's [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    /// The run's name [default: a random one, kept in the output folder]
    #[arg(long)]
    name: Option<String>,
    /// The writer's temperature [default: 0.7]
    #[arg(long, value_name = "T")]
    temperature: Option<f64>,
    /// The writer's output cap [default: 4096, or more for a model that reasons]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Retries of each failed call [default: 6]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// The most that the generation may spend, across resumes
    #[arg(long, value_name = "USD")]
    budget_usd: Option<f64>,
    /// Print the calls, tokens and cost to expect, with no key and no call
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}

impl Generator {
    /// Checks the settings and reads the input.
    pub fn load(self) -> Result<(Generation, CommonArgs)> {
        let mut keys = json!(self);
        // A switch that is off must not overrule the file.
        keys.as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|key, value| *value != false || key == PSEUDONYMS));

        let (kind, validators, common) = match self {
            Self::NextMessage { common, .. } => ("next-message", Vec::new(), common),
            Self::Horizon { validators, common, .. } => ("horizon", validators, common),
            Self::Probe { common, .. } => ("probe", Vec::new(), common),
        };
        keys["seed"] = json!(common.seed);
        let flags = Overrides::default()
            .with("name", &common.name)
            .with("temperature", common.temperature)
            .with("max_tokens", common.max_tokens)
            .with("retries", common.retries)
            .with("budget_usd", common.budget_usd);
        let env = environment::variables();
        let config = || {
            GeneratorConfig::load(
                common.config.as_deref(),
                &env,
                flags.clone(),
                common.model.as_deref(),
                &validators,
            )
            .map_err(bad_input)
        };
        let generation =
            |keys| anyhow::Ok(Generation::new(kind, config()?, keys).map_err(ClientError::from)?);
        // Other names would make other prompts, and every call of a stored generation would be bought again.
        let (out, is_open) =
            (&common.execution.place.out, keys.get(PSEUDONYMS).is_some_and(|it| it.is_null()));
        if is_open
            && !common.execution.fresh
            && DatasetFolder::is_begun(out)
            && !config()?.settings.keys.contains_key(PSEUDONYMS)
        {
            let mut named = keys.clone();
            named[PSEUDONYMS] = false.into();
            let named = generation(named)?;
            if DatasetFolder::has_real_names(out, &named)? {
                return Ok((named, common));
            }
        }
        Ok((generation(keys)?, common))
    }
}
