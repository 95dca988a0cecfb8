//! A user's own program: JSON lines in, JSON lines out, several in flight, and a gateway for the
//! calls that it makes itself.

mod code;
mod gateway;
mod group;
mod harness;
mod lines;
mod process;
mod protocol;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::Path,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use evalsweep_core::{
    Api, Digest, Failure, FailureKind, Model, Payload, ProgramLine, Reply, Written, identity,
};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::RwLock;

use self::{code::Code, lines::Ending, process::Process};
pub use self::{group::ProcessGroup, harness::Adapter};
use evalsweep_providers::{Attempt, http::Env, settle};

#[derive(Clone, PartialEq)]
pub struct CommandLine {
    pub program: String,
    pub arguments: Vec<String>,
}

/// A request that a program has sent to its gateway.
pub struct OwnCall<'a> {
    pub api: Api,
    /// As the program wrote it.
    pub model: &'a str,
    pub body: Map<String, Value>,
    /// See [`evalsweep_core::Native::written`].
    pub written: Written,
}

/// Makes the calls of one line.
#[async_trait::async_trait]
pub trait OwnCalls: Send + Sync {
    /// It is dropped if the program hangs up.
    async fn call(&self, call: OwnCall<'_>) -> Result<Reply, Failure>;

    /// The line is about to be sent, or sent again.
    fn begin(&self);

    /// The cell's model, if the program may call it.
    fn tested(&self) -> Option<&Model>;
}

/// The programs of one endpoint. A name given several times runs several, which share the calls.
pub struct Programs {
    programs: Vec<Program>,
    code: Mutex<Code>,
    env: Env,
    next_id: AtomicU64,
    /// They get the providers' own keys, so their calls are not seen.
    pub is_direct: bool,
    /// A memory system gets one line of a cluster at a time, in the order in which they come.
    turns: Mutex<HashMap<Digest, Weak<tokio::sync::Mutex<()>>>>,
}

struct Program {
    command: CommandLine,
    /// Started by the first call, and again by the first after it has ended.
    process: Mutex<Option<Arc<Process>>>,
    /// Calls that were in flight when the program ended. Each is tried again alone, so that one
    /// item that crashes it does not use up the retries of all the others.
    suspects: Mutex<HashSet<Digest>>,
    company: RwLock<()>,
}

impl Programs {
    pub fn new(commands: Vec<CommandLine>, env: &Env) -> Self {
        let program = |command| Program {
            command,
            process: Mutex::default(),
            suspects: Mutex::default(),
            company: RwLock::default(),
        };
        let code = Code::of(&Vec::from_iter(&commands)).into();
        let programs = commands.into_iter().map(program).collect();
        Self {
            programs,
            code,
            env: env.clone(),
            next_id: AtomicU64::new(1),
            is_direct: false,
            turns: Mutex::default(),
        }
    }

    /// Whether a file of its code has changed since that was last read.
    pub fn is_edited(&self) -> bool {
        self.code.lock().is_outdated()
    }

    fn present_code(&self) -> String {
        let mut code = self.code.lock();
        if code.is_outdated() {
            *code = Code::of(&Vec::from_iter(self.programs.iter().map(|it| &it.command)));
        }
        code.identity.clone()
    }

    /// That of its code as it is now, and then any earlier one that all its processes still run.
    pub fn identities(&self) -> Vec<String> {
        let present = self.present_code();
        let running =
            BTreeSet::from_iter(self.programs.iter().map(|it| Some(it.live()?.code.clone())));
        let earlier = running
            .first()
            .filter(|_| running.len() == 1)
            .cloned()
            .flatten()
            .filter(|it| *it != present);
        [present].into_iter().chain(earlier).collect()
    }

    pub fn check(&self) -> Result<(), String> {
        let path = self.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        let folders: Vec<_> = std::env::split_paths(&path.unwrap_or_default()).collect();
        let exists = |name: &str| {
            let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
            Path::new(name).is_file() || folders.iter().any(|folder| folder.join(&file).is_file())
        };
        match self.programs.iter().map(|p| &p.command.program).find(|name| !exists(name)) {
            Some(name) => Err(format!("its program `{name}` is neither a file nor on the PATH")),
            None => Ok(()),
        }
    }

    pub async fn call(
        &self,
        attempt: Attempt<'_>,
        own_calls: Option<Arc<dyn OwnCalls>>,
    ) -> Result<Reply, Failure> {
        let cluster = match &attempt.request.payload {
            Payload::Program(ProgramLine::Context { cluster, history, .. }) => Some(Digest::of(
                history
                    .first()
                    .filter(|_| cluster.is_empty())
                    .map_or(&**cluster, |first| &first.text)
                    .as_bytes(),
            )),
            _ => None,
        };
        let turn = cluster.map(|cluster| self.turn(cluster));
        let _turn = match &turn {
            Some(turn) => Some(turn.lock().await),
            None => None,
        };
        let choice = cluster.map(Digest::number).or(Some(attempt.affinity).filter(|it| *it != 0));
        let choice = choice.unwrap_or(self.next_id.load(Relaxed));
        let program = &self.programs[(choice % self.programs.len() as u64) as usize];
        program.call(attempt, own_calls, self).await.map_err(|mut error| {
            error.message = format!("program `{}`: {}", program.command.program, error.message);
            error
        })
    }

    fn turn(&self, cluster: Digest) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&cluster).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(cluster, Arc::downgrade(&turn));
        turn
    }
}

impl Program {
    async fn call(
        &self,
        attempt: Attempt<'_>,
        own_calls: Option<Arc<dyn OwnCalls>>,
        all: &Programs,
    ) -> Result<Reply, Failure> {
        let (request, id) = (attempt.request, all.next_id.fetch_add(1, Relaxed));
        let key = request.key(attempt.model.identity());
        let key = request.program_key(key).unwrap_or(key);
        let is_suspect = self.suspects.lock().remove(&key);
        let _turn = match is_suspect {
            true => (Some(self.company.write().await), None),
            false => (None, Some(self.company.read().await)),
        };
        // A dataset's items are independent, whereas an answer or a memory may rest on earlier lines.
        let keeps_state = !matches!(
            request.payload,
            Payload::Program(ProgramLine::Run { .. } | ProgramLine::Score { .. })
        );
        loop {
            let process = self.running(attempt.weights, all)?;
            own_calls.iter().for_each(|calls| calls.begin());
            let line = protocol::request(
                id,
                attempt,
                &process.gateway,
                own_calls.as_ref().and_then(|it| it.tested()),
            );
            let (answer, took) = match process
                .ask(id, line, own_calls.clone(), keeps_state, attempt.timeout)
                .await
            {
                Ending::Interrupted => continue,
                Ending::Answered(answer, took) => (answer, took),
                Ending::Failed(failure) => {
                    // An item that is only stuck, while the program answers others, harms none of them.
                    if !process.is_running()
                        && failure.kind != FailureKind::Other
                        && !failure.is_too_long()
                    {
                        self.suspects.lock().insert(key);
                    }
                    return Err(failure);
                }
            };
            let (mut reply, mut lines) =
                (answer.into_reply(&request.payload)?, process.shared.lines.lock());
            if let Payload::Program(line @ ProgramLine::Context { .. }) = &request.payload {
                reply.builds =
                    lines.is_new(Digest::of(line.members()["history_hash"].to_string().as_bytes()));
            }
            if lines.has_called() && !all.is_direct {
                // Its calls have tokens and costs of their own, so the line has none unless it says so.
                reply.usage.billed_usd =
                    reply.usage.billed_usd.or(attempt.model.price.is_none().then_some(0.0));
                let counted = reply.usage;
                return settle(Ok(reply), None, took)
                    .map(|reply| Reply { usage: counted, ..reply });
            }
            return settle(Ok(reply), Some(request), took);
        }
    }

    fn live(&self) -> Option<Arc<Process>> {
        self.process.lock().clone().filter(|process| process.is_running())
    }

    /// A process of the code that is `wanted`, or else of the present code. One that it replaces
    /// still answers the calls that it has.
    fn running(&self, wanted: Option<&str>, all: &Programs) -> Result<Arc<Process>, Failure> {
        let wanted = wanted
            .filter(|it| identity::is_code(it))
            .map_or_else(|| all.code.lock().identity.clone(), String::from);
        let mut current = self.process.lock();
        if let Some(process) = current.as_ref().filter(|it| it.is_running() && it.code == wanted) {
            return Ok(process.clone());
        }
        if all.present_code() != wanted {
            return Err(Failure::new(
                FailureKind::ReplicaDown,
                "its code was edited during the run",
            ));
        }
        let process =
            Process::start(&self.command, wanted, &all.env, all.is_direct).map_err(|error| {
                Failure::new(FailureKind::Misconfigured, format!("cannot start it: {error}"))
            })?;
        Ok(current.insert(Arc::new(process)).clone())
    }
}
