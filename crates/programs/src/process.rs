//! One life of a program, from its start to its first fault.

use std::{collections::HashMap, io, process::Stdio, sync::Arc, time::Duration};

use evalsweep_core::{Failure, FailureKind, Secrets};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{CommandLine, protocol};
use evalsweep_providers::{
    excerpt,
    http::{Env, MAX_REPLY_BYTES},
};

const TAIL_BYTES: usize = 1500;
/// How long an ending program has to exit, and to write its last words.
const GRACE: Duration = Duration::from_millis(500);

pub(super) struct Process {
    /// The identity of the code that it was started with.
    pub code: String,
    input: mpsc::Sender<Vec<u8>>,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    stop: CancellationToken,
    secrets: Secrets,
}

#[derive(Default)]
struct State {
    /// A call that gave up stays here until it is answered, so that a late answer is no fault.
    waiting: HashMap<u64, oneshot::Sender<Result<protocol::Line, Failure>>>,
    answered: u64,
    stderr_tail: Vec<u8>,
    ending: Option<Failure>,
}

impl Process {
    pub fn start(command: &CommandLine, code: String, env: &Env) -> io::Result<Self> {
        let mut builder = Command::new(&command.program);
        builder
            .args(&command.arguments)
            .envs(env)
            .env_remove("EVALSWEEP_TOKEN")
            .env_remove("EVALSWEEP_REDIS");
        // Python would otherwise hold its answers back in a buffer.
        builder.env("PYTHONUNBUFFERED", "1");
        builder.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Out of Ctrl-C's reach, so that the calls in flight can finish.
        #[cfg(unix)]
        builder.process_group(0);
        let mut child = builder.kill_on_drop(true).spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::Error::other("it has no pipes"));
        };
        let secrets = Secrets::of_environment(env);
        let shared =
            Arc::new(Shared { state: Mutex::default(), stop: CancellationToken::new(), secrets });
        let (input, lines) = mpsc::channel(1);
        tokio::spawn(shared.stop.clone().run_until_cancelled_owned(feed(stdin, lines)));
        let group = Group(child.id());
        tokio::spawn(shared.clone().supervise(child, group, stdout, stderr));
        Ok(Self { code, input, shared })
    }

    pub fn is_running(&self) -> bool {
        !self.shared.stop.is_cancelled()
    }

    pub async fn ask(
        &self,
        id: u64,
        line: Vec<u8>,
        limit: Duration,
    ) -> Result<protocol::Line, Failure> {
        let (sender, answer) = oneshot::channel();
        let answered_before = {
            let mut state = self.shared.state.lock();
            if let Some(ending) = &state.ending {
                return Err(ending.clone());
            }
            state.waiting.insert(id, sender);
            state.answered
        };
        let exchange = async {
            // If the program has stopped reading, its end or the timeout will say so.
            let _ = self.input.send(line).await;
            answer.await
        };
        if let Ok(Ok(result)) = timeout(limit, exchange).await {
            return result.map(|line| line.without(&self.shared.secrets));
        }
        // A program that answers others meanwhile is only slow.
        if self.shared.state.lock().answered == answered_before {
            self.shared.stop.cancel();
        }
        let what = format!(
            "timed out: no reply within {} s (is its output flushed?)",
            limit.as_secs_f64()
        );
        Err(self.shared.failure(FailureKind::TimedOut, &what))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.shared.stop.cancel();
    }
}

/// A program and all that it started, which end when this is dropped.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) =
            self.0.and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            // Fails only if none is left.
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}

async fn feed(mut stdin: ChildStdin, mut lines: mpsc::Receiver<Vec<u8>>) -> io::Result<()> {
    while let Some(line) = lines.recv().await {
        stdin.write_all(&line).await?;
    }
    Ok(())
}

impl Shared {
    async fn supervise(
        self: Arc<Self>,
        mut child: Child,
        group: Group,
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
        drop(group);
        // Fails only if it has exited already.
        let _ = child.kill().await;
        if timeout(GRACE, &mut last_words).await.is_err() {
            last_words.abort();
        }
        let ending = self.failure(FailureKind::Unavailable, &fault);
        let mut state = self.state.lock();
        for (_, call) in state.waiting.drain() {
            let _ = call.send(Err(ending.clone()));
        }
        state.ending = Some(ending);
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
            let mut state = self.state.lock();
            let answer = serde_json::from_slice::<protocol::Line>(&line).ok();
            let Some((call, result)) =
                answer.and_then(|it| Some((state.waiting.remove(&it.id)?, Ok(it))))
            else {
                let printed = self.secrets.mask(&String::from_utf8_lossy(&line));
                return Some(format!(
                    "it printed `{}`, which is no {{\"id\", \"reply\"}} for a waiting call \
                     (logs belong on stderr)",
                    excerpt(&printed, 300)
                ));
            };
            state.answered += 1;
            let _ = call.send(result);
        }
    }

    async fn keep_tail(self: Arc<Self>, mut stderr: ChildStderr) {
        let mut buffer = [0; 4096];
        while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
            let tail = &mut self.state.lock().stderr_tail;
            tail.extend_from_slice(&buffer[..read]);
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        }
    }

    fn failure(&self, kind: FailureKind, what: &str) -> Failure {
        let tail = String::from_utf8_lossy(&self.state.lock().stderr_tail).into_owned();
        match excerpt(&self.secrets.mask(&tail), TAIL_BYTES).as_str() {
            "" => Failure::new(kind, what),
            tail => Failure::new(kind, format!("{what}; its last output: {tail}")),
        }
    }
}
