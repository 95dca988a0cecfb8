//! Ctrl-C and SIGTERM.

use std::{
    env,
    io::{self, Read},
    thread,
};

use tokio_util::sync::CancellationToken;

use crate::exit::Exit;

/// The first signal cancels the token, and the second ends the process.
pub fn interrupt() -> io::Result<CancellationToken> {
    let mut signals = Signals::new()?;
    let token = CancellationToken::new();
    let interrupted = token.clone();
    tokio::spawn(async move {
        signals.next().await;
        interrupted.cancel();
        signals.next().await;
        std::process::exit(Exit::Interrupted as i32);
    });
    if env::var_os("EVALSWEEP_STOP_ON_STDIN").is_some() {
        cancel_on_stdin(token.clone());
    }
    Ok(token)
}

/// The Python package interrupts a run by writing to it. If Python is killed, the input ends, and
/// so no run goes on spending unseen.
fn cancel_on_stdin(token: CancellationToken) {
    thread::spawn(move || {
        let _ = io::stdin().read_exact(&mut [0]);
        token.cancel();
    });
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
