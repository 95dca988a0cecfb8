//! The `evalsweep` command: arguments, wiring and terminal output.

mod args;
mod commands;
mod connection;
mod environment;
mod exit;
mod http;
mod listing;
mod local;
mod paid_replies;
mod prometheus;
mod signals;
mod terminal;

use std::{
    cell::Cell,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Parser;
use tokio::runtime::Builder;

use args::{Cli, Command};
use exit::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let exit = start().unwrap_or_else(|error| {
        terminal::note(format_args!("error: {error:#}"));
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

fn start() -> Result<Exit> {
    // Before any thread starts, and before clap reads the variables.
    environment::load_dotenv()?;
    let cli = Cli::parse();
    terminal::start_logging(cli.log_format);
    terminal::set_details(cli.details);
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = match cli.command {
        Command::Coordinator(_) | Command::Worker(_) | Command::View(_) => {
            Builder::new_multi_thread()
        }
        // Handing each message from thread to thread would cost more than the work it carries.
        _ => Builder::new_current_thread(),
    };
    if matches!(cli.command, Command::Coordinator(_)) {
        builder.on_thread_park(release_free_memory);
    }
    let runtime = builder.enable_all().build()?;
    let exit = runtime.block_on(commands::dispatch(cli.command));
    // After Ctrl-C a thread may still be reading a dataset.
    runtime.shutdown_background();
    exit
}

/// The allocator returns freed memory to the system only while it is in use. Without this, an idle
/// coordinator would hold on to all that its finished runs once took.
fn release_free_memory() {
    const INTERVAL: Duration = Duration::from_secs(10);
    thread_local!(static RELEASED_AT: Cell<Instant> = Cell::new(Instant::now()));
    if RELEASED_AT.get().elapsed() >= INTERVAL {
        mimalloc::collect(true);
        RELEASED_AT.set(Instant::now());
    }
}
