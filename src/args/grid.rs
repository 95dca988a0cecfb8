//! The grid's keys as flags.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use evalsweep_grid::{GridConfig, Overrides, grid_keys};

use crate::{environment, exit::bad_input};

const HEADING: &str = "Grid (a flag wins over its EVALSWEEP_* variable, and that over the file)";

#[derive(Args)]
pub struct GridArgs {
    /// A grid file: TOML, YAML or JSON
    #[arg(value_name = "GRID", env = "EVALSWEEP_GRID", help_heading = None)]
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: GridFlags,
    /// As in HorizonBench's evaluator: the config of its dataset on the hub, or of --dataset OWNER/NAME
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    config: Option<String>,
}

struct GridFlags(Overrides);

impl Args for GridFlags {
    fn augment_args(command: Command) -> Command {
        grid_keys().fold(command, |command, key| {
            let flag = key.name.replace('_', "-");
            let last_word = key.name.rsplit('_').next().unwrap_or(key.name);

            let arg = Arg::new(key.name)
                .long(&flag)
                .aliases(&key.aliases)
                .help(key.about)
                .help_heading(HEADING);
            let arg = arg.value_name(last_word.to_uppercase());
            if key.is_switch {
                let off = Arg::new(format!("no_{}", key.name))
                    .long(format!("no-{flag}"))
                    .overrides_with(key.name);
                let off =
                    off.action(ArgAction::SetTrue).help(format!("The same as --{flag}=false"));
                let on = arg.num_args(0..=1).require_equals(true).default_missing_value("true");
                command.arg(on.value_name("BOOL")).arg(off.help_heading(HEADING))
            } else if key.is_list {
                command.arg(arg.num_args(1..).action(ArgAction::Append))
            } else {
                command.arg(arg)
            }
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for GridFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(grid_keys().fold(Overrides::default(), |flags, key| {
            match key.is_switch && matches.get_flag(&format!("no_{}", key.name)) {
                true => flags.with(key.name, [false]),
                false => {
                    flags.with(key.name, matches.get_many::<String>(key.name).into_iter().flatten())
                }
            }
        })))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl GridArgs {
    pub fn load(mut self) -> Result<GridConfig> {
        if let Some(config) = &self.config {
            if Path::new(config).is_file() {
                return Err(bad_input(format!(
                    "--config names a part of a dataset on the hub; give {config} without the flag"
                )));
            }
            let named = self.flags.0.get("datasets").unwrap_or("stellalisy/HorizonBench");
            let address = format!("hf://{}/{config}", named.trim_start_matches("hf://"));
            self.flags.0 = self.flags.0.with("datasets", [address]);
        }
        let config =
            GridConfig::load(self.file.as_deref(), &environment::variables(), self.flags.0);
        let config = config.map_err(|error| {
            match self.file.is_none() && Path::new("grid.toml").is_file() {
                true => {
                    bad_input(format!("{error} (grid.toml is read only if the command names it)"))
                }
                false => bad_input(error),
            }
        })?;
        evalsweep_client::check_grid(&config.grid).map_err(|error| match &self.file {
            Some(file) => bad_input(format!("{}: {error}", file.display())),
            None => error.into(),
        })?;
        let model_of = |warning: &str| {
            let names = config.grid.models.iter().map(|model| model.name.as_str());
            names.filter(|name| warning.starts_with(name)).max_by_key(|name| name.len())
        };
        let warnings = config.warnings.iter().map(|warning| (model_of(warning), warning.clone()));
        crate::terminal::fold(warnings).iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(config)
    }
}
