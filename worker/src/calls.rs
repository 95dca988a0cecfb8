//! A leased unit's calls: ask the coordinator, and try again as each failure allows.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use bytes::Bytes;
use evalsweep_core::{Calls, Charge, Digest, Failure, FailureKind, Recovery, Reply, Request, Role};
use evalsweep_proto::{
    WorkStub, backoff, is_transient,
    v1::{Ask, Assign, CallName, report::Kind},
};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Shared,
    attempt::{Answer, PendingAsk, PreparedCall},
    offers,
    unit::{Callee, LoadedRun},
};

/// Jitter adds up to as much again.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// Bounds the coordinator's queue when a unit fans out.
const ASKS_PER_UNIT: usize = 32;

/// Servers that die this often under one call are dying of it, and further deaths cost retries.
const FREE_MOVES: u32 = 8;

/// A longer wait is the coordinator's to keep, for all of the model's calls.
const LONGEST_OWN_PAUSE: Duration = Duration::from_secs(10);

/// A prompt that is throttled this many times and for this long, while only shorter ones are
/// answered, is too large for the rate limit.
const HOPELESS: (u32, Duration) = (10, Duration::from_secs(600));

/// How long a call waits for room on the flex tier, in all.
const LONGEST_WAIT_FOR_CAPACITY: Duration = Duration::from_secs(6 * 3600);

/// A unit as its calls know it. They may outlive it.
pub struct LeasedUnit {
    pub shared: Arc<Shared>,
    pub loaded: Arc<LoadedRun>,
    pub assign: Assign,
    /// Fires when the unit has ended or was dropped, after which no ask of it is answered.
    pub recalled: CancellationToken,
    asks: Semaphore,
    /// The size of the latest prompt that was refused as too long, or 0.
    refused_bytes: AtomicU64,
}

pub struct LiveCalls {
    unit: Arc<LeasedUnit>,
    charges: Mutex<Vec<Charge>>,
    _recalls: DropGuard,
}

impl LiveCalls {
    pub fn new(shared: Arc<Shared>, loaded: Arc<LoadedRun>, assign: Assign) -> Self {
        let (recalled, asks) = (CancellationToken::new(), Semaphore::new(ASKS_PER_UNIT));
        let _recalls = recalled.clone().drop_guard();
        Self {
            unit: LeasedUnit { shared, loaded, assign, recalled, asks, refused_bytes: 0.into() }
                .into(),
            charges: Mutex::default(),
            _recalls,
        }
    }

    /// Whether a prompt was refused as too long that by its size fits this window with room to spare.
    pub fn doubts_window(&self, window: u32) -> bool {
        let size = evalsweep_core::tokens::in_bytes(self.unit.refused_bytes.load(Relaxed));
        size > 0 && size * 3 / 2 < window.into()
    }

    pub fn into_charges(self) -> Vec<Charge> {
        self.charges.into_inner()
    }

    /// A program's own calls come before its answer.
    fn charge(&self, key: Digest, role: Role, mut reply: Reply) -> Reply {
        let own = std::mem::take(&mut reply.calls)
            .into_iter()
            .map(|call| Charge { reused: call.reused || reply.reused, ..call });
        self.charges.lock().extend(own.chain([Charge::new(key, role, &reply)]));
        reply
    }
}

impl LeasedUnit {
    pub fn prepare(self: &Arc<Self>, callee: Arc<Callee>, request: Request) -> PreparedCall {
        let timeout = Duration::try_from_secs_f64(self.loaded.spec.grid.timeout_for(&callee.model));
        PreparedCall {
            unit: Arc::clone(self),
            callee,
            request,
            timeout: timeout.unwrap_or(Duration::MAX),
            line: None,
            asked: String::new(),
        }
    }

    /// The reply, after the key that it is stored under.
    pub async fn reply(&self, call: &Arc<PreparedCall>) -> Result<(Digest, Reply), Failure> {
        let _turn = self.asks.acquire().await;
        let keys = call.callee.keys(&call.request, &self.shared.endpoints);
        let (mut retries_left, mut moves) = (self.loaded.spec.grid.retries, 0);
        let pauses =
            ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(LONGEST_BACKOFF);
        let mut waits = pauses
            .with_jitter()
            .without_max_times()
            .with_total_delay(Some(LONGEST_WAIT_FOR_CAPACITY))
            .build();
        let mut pauses = pauses.with_jitter().with_max_times(retries_left as usize).build();
        let (mut never_connected, mut was_forbidden) = (true, false);

        let mut throttled: Option<(Instant, u64, u32)> = None;
        loop {
            let error = match self.ask(call, keys, never_connected && retries_left == 0).await {
                Answer::Made(Ok(reply)) => return Ok((keys.0, *reply)),
                Answer::Made(Err(error)) => error,
                Answer::Stored(replay) => {
                    return Ok((
                        Digest::from_bytes(&replay.key).unwrap_or(keys.0),
                        read_stored(&replay.reply_json)?,
                    ));
                }
                Answer::Denied(failure) => return Err(failure),
                Answer::Unused => continue,
            };
            match error.recovery() {
                // A 403 gets one more try. If the key is at fault, other calls will have shown that
                // by then.
                Recovery::Fail if error.kind == FailureKind::Forbidden && !was_forbidden => {
                    was_forbidden = true;
                    self.pause(4 * FIRST_BACKOFF).await;
                    continue;
                }
                Recovery::TooLong
                    if error.kind == FailureKind::TooLong && call.request.role == Role::Tested =>
                {
                    self.refused_bytes.store(call.request.bytes(), Relaxed);
                    return Err(error);
                }
                Recovery::TooLong | Recovery::Fail => return Err(error),
                Recovery::Wait(hint) => {
                    let (answered, longest) = self
                        .shared
                        .histories
                        .of(call.callee.identity, |it| (it.answered, it.longest_answered));
                    let (since, answered_before, times) =
                        throttled.get_or_insert((Instant::now(), answered, 0));
                    *times += 1;
                    let is_outsized = answered > *answered_before && call.request.bytes() > longest;
                    if is_outsized && *times >= HOPELESS.0 && since.elapsed() >= HOPELESS.1 {
                        return Err(Failure::other(format!(
                            "the prompt never fits the rate limit, as shorter ones do: {error}"
                        )));
                    }
                    self.pause(hint.map_or(FIRST_BACKOFF, |it| {
                        if it > LONGEST_OWN_PAUSE { Duration::ZERO } else { it }
                    }))
                    .await;
                    continue;
                }
                Recovery::Later => {
                    self.pause(waits.next().ok_or(error)?).await;
                    continue;
                }
                // The coordinator holds the next ask back, or takes the unit elsewhere.
                Recovery::StopModel | Recovery::StopAccount => continue,
                Recovery::Move if moves < FREE_MOVES => {
                    moves += 1;
                    offers::refresh(&self.shared).await;
                    continue;
                }
                Recovery::Retry(FailureKind::Unreachable) => {}
                Recovery::Retry(_) | Recovery::Move => never_connected = false,
            }
            let pause = pauses.next().ok_or(error)?;
            self.pause(pause).await;
            retries_left -= 1;
        }
    }

    async fn pause(&self, pause: Duration) {
        self.shared.drain.run_until_cancelled(tokio::time::sleep(pause)).await;
    }

    async fn ask(
        &self,
        call: &Arc<PreparedCall>,
        (key, fallback): (Digest, Option<Digest>),
        last_attempt: bool,
    ) -> Answer {
        let (sender, answered) = oneshot::channel();
        let outbox = &self.shared.outbox;
        let ask = outbox.prepare(PendingAsk { call: Arc::clone(call), last_attempt, sender });
        let _withdrawn_if_dropped = Withdraw(&self.shared, ask);
        outbox.report(Kind::Ask(Ask {
            ask,
            lease: self.assign.lease,
            key: Bytes::copy_from_slice(&key.0),
            fallback_key: fallback.map_or_else(Bytes::new, |key| Bytes::copy_from_slice(&key.0)),
            role: call.request.role.to_string(),
            prompt_bytes: call.request.bytes(),
            max_tokens: call.request.output_cap(),
            live: call.request.live,
            grades: call.line.as_ref().unwrap_or(call).request.is_grading(),
            line_role: call.line.as_ref().map(|line| line.request.role.to_string()),
            model_json: call.callee.model_json.clone(),
        }));
        answered.await.unwrap_or(Answer::Unused)
    }
}

/// Frees the prompt of an ask whose unit was recalled.
struct Withdraw<'a>(&'a Shared, u64);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        self.0.outbox.take_prepared(self.1);
    }
}

fn read_stored(json: &[u8]) -> Result<Reply, Failure> {
    serde_json::from_slice(json)
        .map_err(|_| Failure::other("the checkpoint has lost this call's reply"))
}

/// Reads the checkpoint directly, which needs no lease.
pub async fn look_up(
    coordinator: &WorkStub,
    run: u64,
    key: Digest,
) -> Result<Option<Reply>, Failure> {
    let name = CallName { run, key: Bytes::copy_from_slice(&key.0) };
    let request = || async { coordinator.clone().stored_reply(name.clone()).await };
    let answer = request.retry(backoff()).when(is_transient).await;
    let json = answer.map_err(|status| Failure::other(status.message()))?.into_inner().reply_json;
    (!json.is_empty()).then(|| read_stored(&json)).transpose()
}

#[async_trait::async_trait]
impl Calls for LiveCalls {
    async fn call(&self, request: Request) -> Result<Reply, Failure> {
        let (unit, role) = (&self.unit, request.role.clone());
        let callee = Arc::clone(unit.loaded.callee(&unit.assign, &role)?);
        let (key, reply) = unit.reply(&unit.prepare(callee, request).into()).await?;
        Ok(self.charge(key, role, reply))
    }

    async fn stored(&self, request: Request) -> Option<Reply> {
        let LeasedUnit { shared, loaded, assign, .. } = &*self.unit;
        let (key, _) = loaded.callee(assign, &request.role).ok()?.keys(&request, &shared.endpoints);
        let reply = look_up(&shared.link.work(), assign.run, key).await.ok()??;
        Some(self.charge(key, request.role, reply))
    }
}
