//! The connection to the coordinator: keeping it up, obeying its orders, and leaving in good order.

use std::{
    cell::Cell,
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use evalsweep_core::SpecError;
use evalsweep_proto::{
    PROTOCOL, describe, is_transient,
    v1::{Assign, Draining, Grant, Hello, Orders, Reports, Returned, order, report::Kind},
};
use tokio::{
    runtime::Handle,
    task::{Id, JoinSet},
    time::{Instant, sleep, sleep_until, timeout},
};
use tonic::Status;

use crate::{
    Config, Shared, WorkerError,
    attempt::{self, Answer},
    batch,
    unit::{self, LoadedRun},
};

const RECONNECT: Duration = Duration::from_millis(300);
/// Under load, reports gather this long to share one message.
const REPORT_SPACING: Duration = Duration::from_millis(2);
const HEARTBEATS_PER_LEASE: u64 = 4;
const FIRST_HEARTBEAT_MS: u64 = 250;
/// A silent connection is given up after a fifth of the lease, which leaves time to come back and
/// report the calls in flight before anyone else is given them. This is that of the usual lease.
pub const USUAL_PATIENCE: Duration = Duration::from_secs(6);
const LEAST_PATIENCE: Duration = Duration::from_millis(1500);

/// How long a draining worker with no call left waits for an absent coordinator.
const DRAIN_PATIENCE: Duration = Duration::from_secs(60);

pub struct Sessions {
    shared: Arc<Shared>,
    config: Config,
    /// Where units and calls run.
    work: Handle,
    id: u64,
    heartbeat_ms: Arc<AtomicU64>,
    connected: Cell<bool>,
    /// It has warned that the coordinator is away.
    has_complained: Cell<bool>,
    patience: Cell<Duration>,
    running_units: Cell<usize>,
    /// When it was last given a unit or a batch job.
    ordered_at: Cell<Instant>,
}

/// What ends with a connection.
#[derive(Default)]
struct Session {
    runs: HashMap<u64, Arc<LoadedRun>>,
    units: JoinSet<()>,
    /// By the lease's sequence number.
    leases: HashMap<u64, tokio::task::AbortHandle>,
    lease_of: HashMap<Id, u64>,
}

impl Sessions {
    pub fn new(shared: Arc<Shared>, config: Config, work: Handle) -> Self {
        Self {
            shared,
            config,
            work,
            id: rand::random(),
            heartbeat_ms: Arc::new(FIRST_HEARTBEAT_MS.into()),
            connected: Cell::default(),
            has_complained: Cell::default(),
            patience: USUAL_PATIENCE.into(),
            running_units: Cell::default(),
            ordered_at: Instant::now().into(),
        }
    }

    pub async fn run(self) -> Result<(), WorkerError> {
        let result = tokio::select! {
            error = self.stay_connected() => Err(error),
            drained = self.drain() => drained,
        };
        self.config.ready.store(false, Ordering::Relaxed);
        result
    }

    async fn stay_connected(&self) -> WorkerError {
        let url = self.shared.link.url();
        loop {
            let patience = self.patience.get();
            let status = self.session().await;
            if patience != self.patience.get() {
                continue;
            }
            self.config.ready.store(false, Ordering::Relaxed);
            self.running_units.set(0);
            if !is_transient(&status) {
                return WorkerError::Refused { url: url.to_owned(), reason: describe(&status) };
            }
            if self.connected.replace(false) || !self.has_complained.get() {
                tracing::warn!("waiting for the coordinator at {url}: {}", describe(&status));
                self.has_complained.set(true);
            }
            sleep(RECONNECT.mul_f64(0.5 + rand::random::<f64>())).await;
        }
    }

    /// Returns once `exit_when_idle` has passed with no work, and never without that setting.
    async fn idle(&self) {
        let Some(patience) = self.config.exit_when_idle else {
            return std::future::pending().await;
        };
        loop {
            let left = self.shared.outbox.unfinished();
            if left.calls_and_jobs > 0 || left.unstored > 0 || self.shared.offering.is_loading() {
                self.ordered_at.set(Instant::now());
            }
            if self.ordered_at.get().elapsed() > patience {
                return;
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn drain(&self) -> Result<(), WorkerError> {
        if self.shared.drain.run_until_cancelled(self.idle()).await.is_some() {
            tracing::info!("nothing is left to do; leaving");
            self.shared.drain.cancel();
        }
        self.config.ready.store(false, Ordering::Relaxed);
        self.shared.outbox.report(Kind::Draining(Draining {}));
        let mut busy_at = Instant::now();
        loop {
            let left = self.shared.outbox.unfinished();
            let settled = self.running_units.get() == 0 && left.all_acknowledged;
            let gave_up = busy_at.elapsed() > DRAIN_PATIENCE;
            if left.calls_and_jobs > 0 {
                busy_at = Instant::now();
            } else if left.unstored == 0 && (settled || gave_up || !self.connected.get()) {
                return Ok(());
            } else if gave_up {
                let url = self.shared.link.url().to_owned();
                return Err(WorkerError::Unstored { url, reports: left.unstored });
            }
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Runs one connection, and returns what ended it.
    async fn session(&self) -> Status {
        let mut work = self.shared.link.with_patience(self.patience.get()).work();
        let mut orders = match work.session(self.reports()).await {
            Ok(response) => response.into_inner(),
            Err(status) => return status,
        };
        if self.has_complained.take() {
            tracing::info!("connected to the coordinator at {}", self.shared.link.url());
        }
        self.connected.set(true);
        self.config.ready.store(!self.shared.drain.is_cancelled(), Ordering::Relaxed);
        let mut session = Session::default();
        loop {
            tokio::select! {
                message = orders.message() => match message {
                    Ok(Some(orders)) if self.learns_lease(&orders) => return Status::unavailable("another lease"),
                    Ok(Some(orders)) => if let Err(unreadable) = self.obey(&mut session, orders) {
                        return Status::failed_precondition(unreadable.to_string());
                    },
                    Ok(None) => return Status::unavailable("it closed the connection"),
                    Err(status) => return status,
                },
                // Only a draining worker needs to know at once that a unit has ended.
                Some(ended) = session.units.join_next_with_id(), if self.shared.drain.is_cancelled() => {
                    session.forget(ended);
                }
            }
            while let Some(ended) = session.units.try_join_next_with_id() {
                session.forget(ended);
            }
            self.running_units.set(session.units.len());
        }
    }

    /// Whether the orders tell of a lease that this connection's keep-alives were not set for.
    fn learns_lease(&self, orders: &Orders) -> bool {
        orders.orders.iter().any(|order| {
            let Some(order::Kind::Welcome(welcome)) = &order.kind else { return false };
            let patience = Duration::from_millis(welcome.lease_ms / 5).max(LEAST_PATIENCE);
            self.patience.replace(patience) != patience
        })
    }

    /// All that there is to say in a new session, with an empty message wherever there is nothing.
    fn reports(&self) -> impl futures::Stream<Item = Reports> + use<> {
        let hello = Hello {
            worker: self.id,
            protocol: PROTOCOL,
            slots: self.config.concurrency,
            memory_bytes: self.config.memory_bytes,
            ..Hello::default()
        };
        let session = self.shared.offering.with_current(|offers| {
            let hello = Hello { offers: Some(offers.clone()), ..hello };
            self.shared.outbox.begin_session(hello, self.shared.drain.is_cancelled())
        });
        let state = (Arc::clone(&self.shared), Arc::clone(&self.heartbeat_ms), Instant::now());
        futures::stream::unfold(state, move |(shared, heartbeat_ms, due)| async move {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            let patience = Duration::from_millis(heartbeat_ms.load(Ordering::Relaxed));
            let next = timeout(patience, shared.outbox.next_reports(session)).await;
            let due = Instant::now() + REPORT_SPACING;
            Some((next.unwrap_or(Some(Reports::default()))?, (shared, heartbeat_ms, due)))
        })
    }

    fn obey(&self, session: &mut Session, orders: Orders) -> Result<(), SpecError> {
        let outbox = &self.shared.outbox;
        let answer = |ask, answer| {
            if let Some(call) = outbox.take_prepared(ask) {
                call.answer(answer);
            }
        };
        for kind in orders.orders.into_iter().filter_map(|order| order.kind) {
            if !matches!(&kind, order::Kind::Serve(it) if it.models.is_empty())
                && !matches!(kind, order::Kind::Welcome(_) | order::Kind::Forget(_))
            {
                self.ordered_at.set(Instant::now());
            }
            match kind {
                order::Kind::Serve(serve) => self.shared.endpoints.serve(serve.models, serve.retry),
                order::Kind::Welcome(welcome) => {
                    let every = (welcome.lease_ms / HEARTBEATS_PER_LEASE).max(10);
                    self.heartbeat_ms.store(every, Ordering::Relaxed);
                }
                order::Kind::Spec(spec) => {
                    drop(session.runs.insert(spec.run, LoadedRun::new(spec)?.into()))
                }
                order::Kind::Forget(forget) => drop(session.runs.remove(&forget.run)),
                order::Kind::Assign(assign) => self.start_unit(session, assign),
                order::Kind::Recall(recall) => {
                    let unit = session.leases.get(&recall.lease.unwrap_or_default().sequence);
                    unit.inspect(|unit| unit.abort());
                }
                order::Kind::Grant(grant) => self.start_call(grant),
                order::Kind::Replay(replay) => answer(replay.ask, Answer::Stored(replay)),
                order::Kind::Deny(deny) => {
                    answer(deny.ask, Answer::Denied(deny.failure.unwrap_or_default().into()))
                }
                order::Kind::BatchJob(job) => {
                    outbox.batch_job_started(&job.tag);
                    let run = session.runs.get(&job.run).cloned();
                    self.work.spawn(batch::run(Arc::clone(&self.shared), run, job));
                }
            }
        }
        outbox.acknowledge(orders.stored);
        Ok(())
    }

    fn start_unit(&self, session: &mut Session, assign: Assign) {
        let Some(run) = session.runs.get(&assign.run).filter(|_| !self.shared.drain.is_cancelled())
        else {
            return self.shared.outbox.report(Kind::Returned(Returned { lease: assign.lease }));
        };
        let lease = assign.lease.unwrap_or_default().sequence;
        let unit = unit::run(Arc::clone(&self.shared), Arc::clone(run), assign);
        let handle = session.units.spawn_on(unit, &self.work);
        session.lease_of.insert(handle.id(), lease);
        session.leases.insert(lease, handle);
    }

    /// A call is a task apart from its unit, so that dropping the unit never drops a paid reply.
    fn start_call(&self, grant: Grant) {
        let (outbox, permit) = (&self.shared.outbox, grant.permit.unwrap_or_default());
        match outbox.take_prepared(grant.ask) {
            Some(call) if !self.shared.drain.is_cancelled() => {
                outbox.call_started(&permit);
                self.work.spawn(attempt::make(
                    Arc::clone(&self.shared),
                    call,
                    permit,
                    grant.weights,
                ));
            }
            call => {
                outbox.report(attempt::unused(permit));
                if let Some(call) = call {
                    call.answer(Answer::Unused);
                }
            }
        }
    }
}

impl Session {
    fn forget(&mut self, ended: Result<(Id, ()), tokio::task::JoinError>) {
        let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
        self.lease_of.remove(&id).map(|lease| self.leases.remove(&lease));
    }
}
