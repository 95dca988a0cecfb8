//! All that the command writes: data to stdout, and progress and messages to stderr.

mod alike;
mod format;
mod generation;
mod logging;
mod plan;
mod progress;
mod status;
mod transcript;

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::OnceLock,
};

pub use alike::fold;
use anyhow::{Context, Result};
pub use format::money;
pub use generation::{estimate_text, report_text};
pub use logging::{note, start_logging};
pub use plan::plan_text;
pub use progress::Progress;
pub use status::{shortfalls, status_text};
pub use transcript::transcript_text;

static DETAILS: OnceLock<bool> = OnceLock::new();

pub fn set_details(wanted: bool) {
    DETAILS.get_or_init(|| wanted);
}

pub fn wants_details() -> bool {
    DETAILS.get() == Some(&true)
}

/// Writes a line of data. A reader that has had enough, such as `head`, is no error.
pub fn print(data: impl Display) -> Result<()> {
    let (text, mut stdout) = (data.to_string(), io::stdout().lock());
    let text = if stdout.is_terminal() { inert(&text) } else { Cow::from(&text) };
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Keeps a model's or a dataset's text from steering the terminal.
fn inert(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    match text.contains(steers) {
        true => text.replace("\r\n", "\n").replace(steers, "\u{fffd}").into(),
        false => text.into(),
    }
}
