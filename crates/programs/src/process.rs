//! One life of a program, from its start to its first fault.

use std::{io, process::Stdio, sync::Arc, time::Duration};

use evalsweep_core::{Failure, FailureKind, Secrets, provider::PROVIDERS};
use evalsweep_providers::{
    excerpt,
    http::{Env, MAX_REPLY_BYTES},
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::{Notify, mpsc},
    time::{Instant, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{
    CommandLine, OwnCalls, ProcessGroup,
    gateway::Gateway,
    lines::{Ending, Lines},
    protocol,
};

const TAIL_BYTES: usize = 1500;
/// How long an ending program has to exit, and to write its last words.
const GRACE: Duration = Duration::from_millis(500);
/// Stands for any longer timeout, which a clock could not hold.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

pub(crate) struct Process {
    /// The identity of the code that it was started with.
    pub code: String,
    pub gateway: Gateway,
    pub shared: Arc<Shared>,
    input: mpsc::UnboundedSender<Vec<u8>>,
}

pub(crate) struct Shared {
    pub lines: Mutex<Lines>,
    pub line_sent: Notify,
    pub stop: CancellationToken,
    stderr_tail: Mutex<Vec<u8>>,
    secrets: Secrets,
}

impl Process {
    /// A program that is `direct` gets the providers' own keys and addresses.
    pub fn start(
        command: &CommandLine,
        code: String,
        env: &Env,
        is_direct: bool,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            lines: Mutex::default(),
            line_sent: Notify::new(),
            stop: CancellationToken::new(),
            stderr_tail: Mutex::default(),
            secrets: Secrets::of_environment(env),
        });
        let stops_if_unborn = shared.stop.clone().drop_guard();
        let gateway = Gateway::open(Arc::clone(&shared))?;
        let mut builder = Command::new(&command.program);
        builder
            .args(&command.arguments)
            .envs(env)
            .env_remove("EVALSWEEP_TOKEN")
            .env_remove("EVALSWEEP_REDIS");
        if !is_direct {
            for variable in PROVIDERS.iter().flat_map(|provider| provider.key_variables) {
                builder.env_remove(variable);
            }
            builder.envs(gateway.variables());
        }
        // Python would otherwise hold its answers back in a buffer.
        builder.env("PYTHONUNBUFFERED", "1");
        builder.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let group = ProcessGroup::new()?;
        let mut child = group.spawn(builder.kill_on_drop(true))?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::Error::other("it has no pipes"));
        };
        let (input, lines) = mpsc::unbounded_channel();
        tokio::spawn(stops_if_unborn.disarm().run_until_cancelled_owned(feed(stdin, lines)));
        tokio::spawn(Arc::clone(&shared).supervise(child, group, stdout, stderr));
        Ok(Self { code, gateway, shared, input })
    }

    pub fn is_running(&self) -> bool {
        !self.shared.stop.is_cancelled()
    }

    /// `limit` is for a silence: a program that makes calls, or waits for one, is at work.
    pub async fn ask(
        &self,
        id: u64,
        line: Vec<u8>,
        own_calls: Option<Arc<dyn OwnCalls>>,
        keeps_state: bool,
        limit: Duration,
    ) -> Ending {
        let (mut ended, answered_before) = {
            let mut lines = self.shared.lines.lock();
            if !self.is_running() {
                return Ending::Failed(
                    self.shared.failure(FailureKind::Unavailable, "it has ended"),
                );
            }
            // If the program has stopped reading, its end or the timeout will say so.
            let _ = self.input.send(line);
            (lines.add(id, own_calls, keeps_state), lines.answered)
        };
        self.shared.line_sent.notify_waiters();
        let (limit, mut active_at) = (limit.min(LONGEST_TIMEOUT), Instant::now());
        loop {
            if let Ok(ending) = timeout_at(active_at + limit, &mut ended).await {
                return ending.unwrap_or(Ending::Interrupted);
            }
            let mut lines = self.shared.lines.lock();
            active_at = lines.last_active(id).unwrap_or_else(Instant::now);
            if active_at.elapsed() >= limit {
                let what = format!(
                    "timed out: no reply within {} s (is its output flushed?)",
                    limit.as_secs_f64()
                );
                lines.give_up(id, self.shared.failure(FailureKind::TimedOut, &what));
                // A program that answers others meanwhile is only slow.
                if lines.answered == answered_before {
                    self.shared.stop.cancel();
                }
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.shared.stop.cancel();
    }
}

async fn feed(
    mut stdin: ChildStdin,
    mut lines: mpsc::UnboundedReceiver<Vec<u8>>,
) -> io::Result<()> {
    while let Some(line) = lines.recv().await {
        stdin.write_all(&line).await?;
    }
    Ok(())
}

impl Shared {
    /// A line's call was refused, so whatever the program makes of that is not its answer. If it
    /// keeps state, or the call may have been another line's, it is started afresh.
    pub fn refuse(&self, id: u64, is_sure: bool, failure: Failure) {
        let mut lines = self.lines.lock();
        if lines.give_up(id, failure) || !is_sure {
            self.stop.cancel();
            lines.end_all(|| Ending::Interrupted);
        }
    }

    async fn supervise(
        self: Arc<Self>,
        mut child: Child,
        group: ProcessGroup,
        stdout: ChildStdout,
        stderr: ChildStderr,
    ) {
        let mut last_words = tokio::spawn(self.clone().keep_tail(stderr));
        let fault = tokio::select! {
            fault = self.deliver(stdout) => fault,
            () = self.stop.cancelled() => Some("it hung and was stopped".to_owned()),
        };
        self.stop.cancel();
        let fault = match fault {
            Some(fault) => fault,
            None => match timeout(GRACE, child.wait()).await {
                Ok(Ok(status)) => format!("it ended ({status})"),
                _ => "it closed its output".to_owned(),
            },
        };
        group.kill().await;
        // Fails only if it has exited already.
        let _ = child.kill().await;
        if timeout(GRACE, &mut last_words).await.is_err() {
            last_words.abort();
        }
        let failure = self.failure(FailureKind::Unavailable, &fault);
        self.lines.lock().end_all(|| Ending::Failed(failure.clone()));
    }

    /// Passes answers on until the output ends (`None`) or holds something else.
    async fn deliver(&self, stdout: ChildStdout) -> Option<String> {
        let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
        loop {
            line.clear();
            let mut bounded = (&mut stdout).take(MAX_REPLY_BYTES as u64);
            bounded.read_until(b'\n', &mut line).await.ok().filter(|read| *read > 0)?;
            if line.trim_ascii().is_empty() {
                continue;
            }
            let answer = serde_json::from_slice::<protocol::Line>(&line).ok();
            if answer.and_then(|it| self.lines.lock().answer(it.without(&self.secrets))).is_none() {
                let printed = self.secrets.mask(&String::from_utf8_lossy(&line));
                return Some(format!(
                    "it printed `{}`, which is no {{\"id\", \"reply\"}} for a waiting call (logs belong on stderr)",
                    excerpt(&printed, 300)
                ));
            }
        }
    }

    async fn keep_tail(self: Arc<Self>, mut stderr: ChildStderr) {
        let mut buffer = [0; 4096];
        while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
            let mut tail = self.stderr_tail.lock();
            tail.extend_from_slice(&buffer[..read]);
            // More is kept than is shown, so that no key is cut in two before it is masked.
            let excess = tail.len().saturating_sub(2 * TAIL_BYTES);
            tail.drain(..excess);
        }
    }

    fn failure(&self, kind: FailureKind, what: &str) -> Failure {
        let tail = self.secrets.mask(&String::from_utf8_lossy(&self.stderr_tail.lock()));
        let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(TAIL_BYTES))..];
        match excerpt(tail, TAIL_BYTES).as_str() {
            "" => Failure::new(kind, what),
            tail => Failure::new(kind, format!("{what}; its last output: {tail}")),
        }
    }
}
