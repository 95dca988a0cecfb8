//! A server's process group, which ends with the worker even if that is killed.

use std::{io, process::Stdio, sync::Arc};

use evalsweep_core::{Secrets, provider::PROVIDERS};
use evalsweep_programs::ProcessGroup;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, Command},
};

use evalsweep_providers::{excerpt, http::Env};

const TAIL_BYTES: usize = 1200;
pub(super) struct Process {
    server: Child,
    group: ProcessGroup,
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
        let group = ProcessGroup::new()?;
        let mut server = Command::new(program);
        server.args(arguments).env_clear().envs(env.iter().filter(|(name, _)| !is_withheld(name)));
        // Nor may it find the machine's role, or the user's profiles.
        server.env("AWS_EC2_METADATA_DISABLED", "true");
        server.envs(
            ["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"].map(|name| (name, "/dev/null")),
        );
        server.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut server, tail) = (group.spawn(&mut server)?, Arc::default());
        tokio::spawn(keep_tail(server.stdout.take(), Arc::clone(&tail)));
        tokio::spawn(keep_tail(server.stderr.take(), Arc::clone(&tail)));
        Ok(Self { server, group, tail, secrets: Secrets::of_environment(env) })
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.server.try_wait(), Ok(None))
    }

    pub fn ask_to_stop(&self) {
        self.group.ask_to_stop();
    }

    /// Returns its last output, once its GPUs are free.
    pub async fn kill(mut self) -> String {
        self.group.kill().await;
        let _ = self.server.wait().await;
        // Its output may still be on its way.
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        let tail = String::from_utf8_lossy(&self.tail.lock()).into_owned();
        excerpt(&self.secrets.mask(&tail), TAIL_BYTES)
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
