//! A server's process group, which ends with the worker even if that is killed.

use std::{io, process::Stdio, sync::Arc};

use evalsweep_core::{Secrets, provider::PROVIDERS};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, Command},
};

use evalsweep_providers::{excerpt, http::Env};

const TAIL_BYTES: usize = 1200;
/// Leads the group, and ends it when the worker's end of its input closes.
const WATCHDOG: &str = "trap '' TERM; read _; kill -KILL 0";

pub(super) struct Process {
    server: Child,
    watchdog: Child,
    tail: Arc<Mutex<Vec<u8>>>,
    secrets: Secrets,
}

/// The fleet's token, and whatever can spend money.
fn is_withheld(name: &str) -> bool {
    ["EVALSWEEP_", "AWS_", "AZURE_", "GOOGLE_", "CLOUDSDK_"]
        .iter()
        .any(|start| name.starts_with(start))
        || name.ends_with("_API_KEY")
        || PROVIDERS.iter().any(|provider| provider.key_variables.contains(&name))
}

impl Process {
    pub fn start(words: &[String], env: &Env) -> io::Result<Self> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).env_clear().process_group(0);
        let watchdog =
            watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group =
            watchdog.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;
        let mut server = Command::new(program);
        server.args(arguments).env_clear().envs(env.iter().filter(|(name, _)| !is_withheld(name)));
        // Nor may it find the machine's role, or the user's profiles.
        server.env("AWS_EC2_METADATA_DISABLED", "true");
        server.envs(
            ["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"].map(|name| (name, "/dev/null")),
        );
        server
            .process_group(group)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let (mut server, tail) = (server.spawn()?, Arc::default());
        tokio::spawn(keep_tail(server.stdout.take(), Arc::clone(&tail)));
        tokio::spawn(keep_tail(server.stderr.take(), Arc::clone(&tail)));
        Ok(Self { server, watchdog, tail, secrets: Secrets::of_environment(env) })
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.server.try_wait(), Ok(None))
    }

    pub fn ask_to_stop(&self) {
        self.signal(Signal::TERM);
    }

    /// Returns its last output, once its GPUs are free.
    pub async fn kill(mut self) -> String {
        self.signal(Signal::KILL);
        let _ = (self.server.wait().await, self.watchdog.wait().await);
        // Its output may still be on its way.
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        let tail = String::from_utf8_lossy(&self.tail.lock()).into_owned();
        excerpt(&self.secrets.mask(&tail), TAIL_BYTES)
    }

    fn signal(&self, signal: Signal) {
        let group = self.watchdog.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        // Fails only if none of it is left.
        let _ = group.map(|group| kill_process_group(group, signal));
    }
}

async fn keep_tail(output: Option<impl AsyncRead + Unpin>, tail: Arc<Mutex<Vec<u8>>>) {
    let (Some(mut output), mut buffer) = (output, [0; 4096]) else { return };
    while let Ok(read @ 1..) = output.read(&mut buffer).await {
        let mut tail = tail.lock();
        tail.extend_from_slice(&buffer[..read]);
        let excess = tail.len().saturating_sub(TAIL_BYTES);
        tail.drain(..excess);
    }
}
