//! Messages on stderr, as text or JSON, kept clear of the progress bar.

use std::{
    fmt::{self, Display},
    io::{self, Write},
    sync::{LazyLock, OnceLock},
};

use indicatif::MultiProgress;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    EnvFilter,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

use super::inert;
use crate::args::LogFormat;

/// Other crates' messages can hold addresses and headers, and are rarely a user's concern.
const DEFAULT_FILTER: &str = "error,evalsweep=info";

pub(super) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static FORMAT: OnceLock<LogFormat> = OnceLock::new();

pub fn start_logging(format: LogFormat) {
    FORMAT.get_or_init(|| format);
    let filter = EnvFilter::try_from_env("EVALSWEEP_LOG").unwrap_or_else(|_| DEFAULT_FILTER.into());
    // What is signed holds a session's token.
    let filter = "reqsign=warn"
        .parse()
        .into_iter()
        .filter(|_| std::env::var_os("EVALSWEEP_LOG").is_some())
        .fold(filter, EnvFilter::add_directive);
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false);
    let logger = logger.with_writer(|| Stderr);
    match format {
        LogFormat::Text => logger.event_format(Plain).init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
}

pub(super) fn is_json() -> bool {
    FORMAT.get() == Some(&LogFormat::Json)
}

/// A line for the user, whatever the log level.
pub fn note(message: impl Display) {
    let message = message.to_string();
    match (is_json(), message.strip_prefix("error: ")) {
        (true, Some(error)) => tracing::error!("{error}"),
        (true, None) => tracing::info!("{message}"),
        (false, _) => write_line(format!("{}\n", inert(&message)).as_bytes()),
    }
}

/// A run must not end because nobody reads its messages.
fn write_line(line: &[u8]) {
    let _ = BARS.suspend(|| io::stderr().write_all(line));
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write_line(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `warning: the message field=value`.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        match *event.metadata().level() {
            Level::ERROR => line.write_str("error: ")?,
            Level::WARN => line.write_str("warning: ")?,
            Level::INFO => {}
            _ => write!(line, "{}: ", event.metadata().target())?,
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
