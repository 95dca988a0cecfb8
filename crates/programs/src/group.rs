//! A process group that ends with this process, even if that is killed.

use std::{io, process::Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// Leads the group, and ends it when our end of its input closes.
const WATCHDOG: &str = "trap '' TERM; read _; kill -KILL 0";

/// It is out of Ctrl-C's reach, so that calls in flight can finish. Dropping it ends its members.
pub struct ProcessGroup {
    watchdog: Child,
    id: i32,
}

impl ProcessGroup {
    pub fn new() -> io::Result<Self> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).env_clear().process_group(0);
        let watchdog =
            watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let id = watchdog.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { watchdog, id })
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.process_group(self.id).spawn()
    }

    pub fn ask_to_stop(&self) {
        self.signal(Signal::TERM);
    }

    pub async fn kill(mut self) {
        self.signal(Signal::KILL);
        // It fails only if the watchdog has been waited for already.
        let _ = self.watchdog.wait().await;
    }

    fn signal(&self, signal: Signal) {
        // Fails only if none of it is left.
        let _ = Pid::from_raw(self.id).map(|group| kill_process_group(group, signal));
    }
}
