//! A user's own program as a model: JSON lines in, JSON lines out, several calls in flight.

mod code;
mod process;
mod protocol;

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use evalsweep_core::{Digest, Failure, FailureKind, Reply, identity};
use parking_lot::Mutex;
use tokio::sync::RwLock;

use self::{code::Code, process::Process};
use evalsweep_providers::{Attempt, http::Env, settle};

#[derive(Clone, PartialEq)]
pub struct CommandLine {
    pub program: String,
    pub arguments: Vec<String>,
}

/// The programs of one endpoint. A name given several times runs several, which share the calls.
pub struct Programs {
    programs: Vec<Program>,
    code: Mutex<Code>,
    env: Env,
    next_id: AtomicU64,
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
        Self { programs, code, env: env.clone(), next_id: AtomicU64::new(1) }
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

    pub async fn call(&self, attempt: Attempt<'_>) -> Result<Reply, Failure> {
        let id = self.next_id.fetch_add(1, Relaxed);
        let choice = if attempt.affinity == 0 { id } else { attempt.affinity };
        let program = &self.programs[(choice % self.programs.len() as u64) as usize];
        program.call(id, attempt, self).await.map_err(|mut error| {
            error.message = format!("program `{}`: {}", program.command.program, error.message);
            error
        })
    }
}

impl Program {
    async fn call(&self, id: u64, attempt: Attempt<'_>, all: &Programs) -> Result<Reply, Failure> {
        let key = attempt.request.key(attempt.model.identity());
        let is_suspect = self.suspects.lock().remove(&key);
        let _turn = match is_suspect {
            true => (Some(self.company.write().await), None),
            false => (None, Some(self.company.read().await)),
        };
        let process = self.running(attempt.weights, all)?;
        let started = Instant::now();
        let result = process.ask(id, protocol::request(id, attempt), attempt.timeout).await;
        let result = result.and_then(|line| line.into_reply(&attempt.request.payload));
        // An item that is only stuck, while the program answers others, harms none of them.
        if result.is_err() && !process.is_running() {
            self.suspects.lock().insert(key);
        }
        settle(result, Some(attempt.request), started.elapsed())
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
        let process = Process::start(&self.command, wanted, &all.env).map_err(|error| {
            Failure::new(FailureKind::Misconfigured, format!("cannot start it: {error}"))
        })?;
        Ok(current.insert(Arc::new(process)).clone())
    }
}
