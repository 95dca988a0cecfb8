//! Runs the engine: feeds it, stores what it writes, and only then sends what it says.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use backon::Retryable;
use evalsweep_proto::{
    PROTOCOL, backoff,
    v1::{Order, Orders, Replay, Reports, RunState, StatusResponse, WaitReason, order},
};
use foldhash::HashMap;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{
    ChunkStoreError, RunId, Time,
    engine::{CommandError, Engine, Output, SessionId, StoredReply},
    store::{Store, StoreError, Table, Write},
    telemetry,
};

/// The engine's slower timers are looked at this often.
const TICK: Duration = Duration::from_millis(100);

/// With nothing to write, an empty commit this often shows a newer coordinator or a failing store.
const PROBE_SECONDS: f64 = 1.0;

/// Under load, replies gather this long to share one flush, one message and one wake-up. It is
/// nothing beside a call, and the coordinator then needs far less CPU.
const COMMIT_SPACING_SECONDS: f64 = 0.008;

const RETRY_STORE: Duration = Duration::from_millis(250);

pub type OrderSink = mpsc::UnboundedSender<Result<Orders, Status>>;

/// Answers a client. Called once all that the engine had done by then is stored.
type Answer = Box<dyn FnOnce() + Send>;

type Command = Box<dyn FnOnce(&mut Engine, Time) -> Answer + Send>;

pub enum Input {
    Opened(SessionId, OrderSink),
    Reports(SessionId, Reports),
    Closed(SessionId),
    Command(Command, Urgency),
    Watch(Watcher),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    OnceStored,
    /// Answered even while the store cannot be written, so that a user can get results out of a
    /// full store and make room in it.
    EvenInOutage,
    /// For what changes nothing that is stored.
    AtOnce,
}

/// A `Status` request that waits for its run to end.
pub struct Watcher {
    pub run: String,
    pub until: Instant,
    pub answer: oneshot::Sender<Result<StatusResponse, CommandError>>,
}

#[derive(Clone, Copy)]
pub struct Clock {
    started: Instant,
    unix: f64,
}

impl Clock {
    pub fn start() -> Self {
        let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        Self { started: Instant::now(), unix }
    }

    pub fn now(self) -> Time {
        self.unix + self.started.elapsed().as_secs_f64()
    }
}

pub struct Driver {
    engine: Engine,
    store: Arc<dyn Store>,
    clock: Clock,
    inputs: mpsc::UnboundedReceiver<Input>,
    ready: Arc<AtomicBool>,

    /// Why the store cannot be written, while it cannot.
    outage: Option<String>,
    sessions: HashMap<SessionId, OrderSink>,
    answers: Vec<(Answer, Urgency)>,
    /// Those that wait for the commit under way.
    held: Vec<(Answer, Urgency)>,
    watchers: Vec<Watcher>,
    stored_at: Time,
    /// Takes the names of shelved runs that must be read from the store.
    wanted: mpsc::UnboundedSender<String>,
    /// When this task last ran.
    awake_at: Time,
    stall_seconds: f64,
}

impl Driver {
    pub fn new(
        engine: Engine,
        store: Arc<dyn Store>,
        clock: Clock,
        inputs: mpsc::UnboundedReceiver<Input>,
        wanted: mpsc::UnboundedSender<String>,
        lease: Duration,
    ) -> Self {
        Self {
            engine,
            store,
            clock,
            inputs,
            ready: Arc::new(AtomicBool::new(true)),
            outage: None,
            sessions: HashMap::default(),
            answers: Vec::new(),
            held: Vec::new(),
            watchers: Vec::new(),
            stored_at: clock.now(),
            wanted,
            awake_at: clock.now(),
            stall_seconds: lease.as_secs_f64() / 2.0,
        }
    }

    pub fn readiness(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.ready)
    }

    /// Stopping loses nothing: workers send again whatever was not acknowledged.
    pub async fn run(mut self, stop: CancellationToken) -> Result<(), StoreError> {
        let result = stop.run_until_cancelled(self.turn_for_ever()).await;
        self.ready.store(false, Ordering::Relaxed);
        result.unwrap_or(Ok(()))
    }

    async fn turn_for_ever(&mut self) -> Result<(), StoreError> {
        loop {
            self.take_inputs();
            let early = self.stored_at + COMMIT_SPACING_SECONDS - self.clock.now();
            if early > 0.0 && self.engine.has_writes() {
                sleep(Duration::from_secs_f64(early)).await;
                self.take_inputs();
            }
            let now = self.now();
            let mut output = self.engine.step(now);
            output.shelved.drain(..).for_each(|run| self.store.unload_run(run));
            self.answer_watchers(now);
            self.held = std::mem::take(&mut self.answers);
            let mut more = false;
            if !output.writes.is_empty() || now - self.stored_at >= PROBE_SECONDS {
                more = self.commit(std::mem::take(&mut output.writes)).await?;
            }
            self.send(output);
            self.held.drain(..).for_each(|(answer, _)| answer());
            if !more {
                let until =
                    (self.engine.wake_at() - self.clock.now()).clamp(0.0, TICK.as_secs_f64());
                tokio::select! {
                    Some(input) = self.inputs.recv() => self.handle(input),
                    () = sleep(Duration::from_secs_f64(until)) => {}
                }
            }
            // Lets the connections run, so that the next turn has a batch of reports to work on.
            tokio::task::yield_now().await;
        }
    }

    /// Reads the clock, and notices if this task has not run for a while.
    fn now(&mut self) -> Time {
        let now = self.clock.now();
        if now - self.awake_at > self.stall_seconds {
            self.engine.forgive_silence(now);
        }
        self.awake_at = now;
        now
    }

    fn take_inputs(&mut self) {
        while let Ok(input) = self.inputs.try_recv() {
            self.handle(input);
        }
    }

    fn handle(&mut self, input: Input) {
        let now = self.now();
        match input {
            Input::Opened(session, sink) => drop(self.sessions.insert(session, sink)),
            Input::Reports(session, reports) => self.engine.receive(session, reports, now),
            Input::Closed(session) => {
                self.sessions.remove(&session);
                self.engine.disconnected(session, now);
            }
            Input::Command(command, Urgency::AtOnce) => command(&mut self.engine, now)(),
            Input::Command(command, urgency) => {
                self.answers.push((command(&mut self.engine, now), urgency))
            }
            Input::Watch(watcher) => self.watchers.push(watcher),
        }
    }

    /// Keeps trying until the writes are stored. Meanwhile reports are taken in, so that workers stay
    /// alive, but nothing is sent. Returns whether any input came.
    async fn commit(&mut self, writes: Vec<Write>) -> Result<bool, StoreError> {
        let (store, writes, mut more) = (Arc::clone(&self.store), Arc::new(writes), false);
        loop {
            let (started, delay) = (Instant::now(), self.outage.as_ref().map(|_| RETRY_STORE));
            let mut attempt = std::pin::pin!(async {
                if let Some(delay) = delay {
                    sleep(delay).await;
                }
                store.commit(Arc::clone(&writes)).await
            });
            let result = loop {
                tokio::select! {
                    biased;
                    result = &mut attempt => break result,
                    Some(input) = self.inputs.recv() => {
                        self.handle(input);
                        more = true;
                    }
                    () = sleep_until(Instant::now() + TICK) => drop(self.now()),
                }
            };
            match result {
                Ok(()) => {
                    telemetry::record_commit(started.elapsed());
                    self.stored_at = self.now();
                    self.set_outage(None);
                    return Ok(more);
                }
                Err(error @ StoreError::Unavailable { .. }) => {
                    self.set_outage(Some(format!("{error}; no call starts until that is mended")));
                    let now = self.now();
                    self.answer_watchers(now);
                    for answers in [&mut self.held, &mut self.answers] {
                        let urgent = answers
                            .extract_if(.., |(_, urgency)| *urgency == Urgency::EvenInOutage);
                        urgent.for_each(|(answer, _)| answer());
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn set_outage(&mut self, outage: Option<String>) {
        match (&self.outage, &outage) {
            (None, Some(cause)) => tracing::error!("{cause}"),
            (Some(_), None) => tracing::info!("the store can be written again"),
            _ => {}
        }
        self.ready.store(outage.is_none(), Ordering::Relaxed);
        self.outage = outage;
    }

    fn answer_watchers(&mut self, now: Time) {
        let (instant, stored) = (Instant::now(), self.outage.is_none());
        let is_due = |watcher: &mut Watcher| {
            instant >= watcher.until || (stored && !self.engine.view(now).is_running(&watcher.run))
        };
        for watcher in self.watchers.extract_if(.., is_due).collect::<Vec<_>>() {
            let response = self.status(&watcher.run, now);
            let answer = move || drop(watcher.answer.send(response));
            if stored {
                self.answers.push((Box::new(answer), Urgency::OnceStored))
            } else {
                answer()
            }
        }
    }

    fn status(&self, run: &str, now: Time) -> Result<StatusResponse, CommandError> {
        let view = self.engine.view(now);
        let mut runs = match run {
            "" => view.statuses().map(|(status, _)| status).collect(),
            name => match view.status(name)? {
                status if status.models.is_empty() => {
                    return Err(ChunkStoreError::Missing(name.into()).into());
                }
                status => vec![status],
            },
        };
        if let Some(outage) = &self.outage {
            // A run is not over until its last results are stored.
            for run in runs.iter_mut().filter(|status| status.run == run) {
                run.set_state(RunState::Running);
                for cell in &mut run.cells {
                    (cell.wait_reason, cell.reason) = (WaitReason::Store.into(), outage.clone());
                }
                for model in &mut run.models {
                    (model.wait_reason, model.reason) = (WaitReason::Store.into(), outage.clone());
                }
            }
        }
        let warnings = self.outage.iter().cloned().chain(view.standstills(run)).collect();
        Ok(StatusResponse {
            runs,
            workers: view.workers_up(),
            warnings,
            protocol: PROTOCOL,
            nodes: view.gpu_nodes(),
            limits: view.limits(),
        })
    }

    fn send(&mut self, output: Output) {
        for (session, orders) in output.orders {
            // A session that has just ended is about to be reported closed.
            let _ = self.sessions.get(&session).map(|sink| sink.send(Ok(orders)));
        }
        // This fails only when the coordinator is stopping.
        output.wanted.into_iter().for_each(|name| drop(self.wanted.send(name)));
        for session in output.closed {
            let ended = Status::unavailable("the worker's lease has ended");
            let _ = self.sessions.remove(&session).map(|sink| sink.send(Err(ended)));
        }
        let mut replays: BTreeMap<(SessionId, RunId), Vec<StoredReply>> = BTreeMap::new();
        for replay in output.replays {
            replays.entry((replay.session, replay.run)).or_default().push(replay);
        }
        for ((session, run), asks) in replays {
            if let Some(sink) = self.sessions.get(&session) {
                tokio::spawn(replay(Arc::clone(&self.store), run, asks, sink.clone()));
            }
        }
    }
}

/// Sends stored replies, waiting out a store that is down.
async fn replay(store: Arc<dyn Store>, run: RunId, asks: Vec<StoredReply>, sink: OrderSink) {
    let keys: Vec<_> = asks.iter().map(|ask| ask.key).collect();
    // Redis can be back before its lost commits have been written again.
    for patience in (0..40).rev() {
        let read = (|| store.read(run, Table::Calls, keys.clone())).retry(backoff());
        let Ok(replies) = read.when(|_| !sink.is_closed()).await else { return };
        if patience == 0 || replies.iter().all(Option::is_some) {
            let order = |(ask, reply): (&StoredReply, Option<_>)| Order {
                kind: Some(order::Kind::Replay(Replay {
                    ask: ask.ask,
                    key: ask.key.0.to_vec().into(),
                    reply_json: reply.unwrap_or_default(),
                })),
            };
            let orders = asks.iter().zip(replies).map(order).collect();
            return drop(sink.send(Ok(Orders { orders, stored: 0 })));
        }
        sleep(RETRY_STORE).await;
    }
}
