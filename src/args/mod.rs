//! The command line.

mod answers;
mod fleet;
mod generate;
mod grid;
#[cfg(test)]
mod manifests;
mod results;
mod run;
#[cfg(test)]
mod tests;
mod watch;

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
};

pub use answers::{AnnotateArgs, ScoreArgs};
use clap::{Parser, Subcommand, ValueEnum};
pub use fleet::{CoordinatorArgs, FetchArgs, LinkArgs, NamedRunArgs, WorkerArgs};
pub use generate::Generator;
pub use results::{CompareArgs, Format, ReportArgs, ShowArgs};
pub use run::{ExecutionArgs, PlaceArgs, PlanArgs, RunArgs, Serving, WorkArgs};
pub use watch::{PauseArgs, StatusArgs, ViewArgs};

/// Runs grids of models, context modes and datasets, on one machine or a fleet.
#[derive(Parser)]
#[command(
    version,
    args_override_self = true,
    max_term_width = 100,
    after_help = "\
Examples:
  evalsweep run grid.toml --out out
  evalsweep plan --models gpt-5.4 claude-sonnet-5 --datasets chat.json

Exit status: 0 every unit is final; 3 the output is written, but units failed or were not run;
2 bad usage or input, found before any call; 130 interrupted; 1 anything else."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// How messages are written to stderr. EVALSWEEP_LOG sets the level, as in `debug`
    #[arg(
        long,
        global = true,
        env = "EVALSWEEP_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT",
        help_heading = "Terminal"
    )]
    pub log_format: LogFormat,
    /// Print the long tables, and every warning
    #[arg(long, global = true, help_heading = "Terminal")]
    pub details: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a commented grid and example data. No file is overwritten
    #[command(after_help = "\
Example:
  evalsweep init trial")]
    Init {
        /// The folder to write to
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Run a grid and write its output folder. The same command again resumes
    #[command(after_help = "\
Examples:
  evalsweep run grid.toml --out out
  evalsweep run --models gpt-5.4 baseline/random --context-modes none raw --datasets chat.json
  evalsweep run grid.toml --endpoint vllm=http://127.0.0.1:8000/v1
  evalsweep run grid.toml --coordinator https://coordinator:7700 --detach")]
    Run(Box<RunArgs>),
    /// Foresee a grid's units, tokens, cost and time, with no key and no call
    #[command(after_help = "\
Examples:
  evalsweep plan grid.toml
  evalsweep plan grid.toml --out out --json")]
    Plan(Box<PlanArgs>),
    /// Score answers made elsewhere
    #[command(after_help = "\
Example:
  evalsweep score --dataset probe/ --predictions agent-a/ agent-b.jsonl --judge gpt-5.4 --out out")]
    Score(Box<ScoreArgs>),
    /// Serve a page on which a person answers items, or regrades a judge
    #[command(after_help = "\
Examples:
  evalsweep annotate horizon.jsonl --name first --sample 50
  evalsweep annotate --regrade out")]
    Annotate(AnnotateArgs),
    /// Serve the report live, for a folder or a fleet's run
    #[command(after_help = "\
Examples:
  evalsweep view out
  evalsweep view my-run --coordinator https://coordinator:7700")]
    View(ViewArgs),
    /// Merge runs, and write summaries, figures and the report again
    #[command(after_help = "\
Examples:
  evalsweep report out --format latex
  evalsweep report monday tuesday --out both
  evalsweep report out --out paper --context-modes raw --figure-size 10x4 --no-titles")]
    Report(ReportArgs),
    /// Give the paired difference between two models or context modes
    #[command(after_help = "\
Examples:
  evalsweep compare out openai/gpt-5.4 baseline/shortest
  evalsweep compare out raw summary --json")]
    Compare(CompareArgs),
    /// Print one unit's exact prompts, replies and trace
    #[command(after_help = "\
Example:
  evalsweep show out --model openai/gpt-5.4 --context-mode raw --row 12")]
    Show(ShowArgs),
    /// Build a new dataset. The same command again resumes
    #[command(after_help = "\
Examples:
  evalsweep generate next-message --model gpt-5.4 --input exports --out chat
  evalsweep generate horizon --model gpt-5.4 --users 10 --dry-run")]
    Generate {
        #[command(subcommand)]
        generator: Box<Generator>,
    },
    /// Serve runs to a fleet of workers
    #[command(after_help = "\
Examples:
  evalsweep coordinator --data-dir data
  evalsweep coordinator --listen 0.0.0.0:7700 --data-dir data --tls-cert tls.crt --tls-key tls.key")]
    Coordinator(CoordinatorArgs),
    /// Run units for a coordinator
    #[command(after_help = "\
Examples:
  OPENAI_API_KEY=... evalsweep worker --coordinator https://coordinator:7700
  evalsweep worker --coordinator https://coordinator:7700 --endpoint vllm=http://127.0.0.1:8000/v1")]
    Worker(WorkerArgs),
    /// Show how far runs are, what they wait for, and their scores so far
    #[command(after_help = "\
Examples:
  evalsweep status --out out
  evalsweep status my-run --coordinator https://coordinator:7700 --json")]
    Status(StatusArgs),
    /// Start no more calls until `resume`. Those in flight are kept
    #[command(after_help = "\
Examples:
  evalsweep pause --out out
  evalsweep pause my-run --model gpt-5.4 --coordinator https://coordinator:7700")]
    Pause(PauseArgs),
    /// Release what `pause` holds
    #[command(after_help = "\
Example:
  evalsweep resume my-run --coordinator https://coordinator:7700")]
    Resume(PauseArgs),
    /// Download a run's results so far
    #[command(after_help = "\
Example:
  evalsweep fetch my-run --coordinator https://coordinator:7700 --out out")]
    Fetch(FetchArgs),
    /// Stop a run. What was paid for is kept, and `run` resumes it
    #[command(after_help = "\
Example:
  evalsweep cancel my-run --coordinator https://coordinator:7700")]
    Cancel(NamedRunArgs),
    /// Destroy a run that is not running, with its paid calls
    #[command(after_help = "\
Example:
  evalsweep delete my-run --coordinator https://coordinator:7700")]
    Delete(NamedRunArgs),
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  evalsweep completions bash > ~/.local/share/bash-completion/completions/evalsweep
  evalsweep completions zsh > ~/.zfunc/_evalsweep")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
    /// Print the grid file's JSON Schema, for editors
    #[command(after_help = "\
Example:
  evalsweep schema > grid.schema.json")]
    Schema,
    /// Serve the Python package (internal)
    #[command(hide = true)]
    Bridge,
}

fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("write HOST:PORT, as in 127.0.0.1:7700".into())
}
