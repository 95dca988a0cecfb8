//! A leased unit's calls: ask the coordinator, and try again as each failure allows.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use evalsweep_endpoints::{Fault, Recovery};
use evalsweep_grid::{CallError, Calls, Charge, Digest, Reply, Request, Role};
use evalsweep_proto::v1::{Ask, Assign, report::Kind};
use tokio::sync::{Semaphore, oneshot};

use crate::{
    Shared,
    attempt::{Answer, Call, Prepared},
    offers,
    unit::Plan,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// Bounds the coordinator's queue when a unit fans out.
const ASKS_PER_UNIT: usize = 32;

/// Servers that die this often under one call are dying of it, and further deaths cost retries.
const FREE_MOVES: u32 = 8;

pub struct LiveCalls<'a> {
    shared: &'a Shared,
    plan: &'a Plan,
    assign: &'a Assign,
    asks: Semaphore,
    charges: Mutex<Vec<Charge>>,
}

impl<'a> LiveCalls<'a> {
    pub fn new(shared: &'a Shared, plan: &'a Plan, assign: &'a Assign) -> Self {
        Self {
            shared,
            plan,
            assign,
            asks: Semaphore::new(ASKS_PER_UNIT),
            charges: Mutex::default(),
        }
    }

    pub fn into_charges(self) -> Vec<Charge> {
        self.charges.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    async fn reply(&self, call: &Arc<Call>, key: Digest) -> Result<Reply, CallError> {
        let (mut retries_left, mut moves, mut backoff) =
            (self.plan.spec.grid.retries, 0, FIRST_BACKOFF);
        let mut never_connected = true;
        loop {
            let error = match self.ask(call, key, never_connected && retries_left == 0).await {
                Answer::Made(Ok(reply)) => return Ok(reply),
                Answer::Made(Err(error)) => error,
                Answer::Stored(json) => return read_stored(&json),
                Answer::Denied(deny) if deny.too_long => {
                    return Err(CallError::TooLong(deny.reason));
                }
                Answer::Denied(deny) => return Err(CallError::Failed(deny.reason)),
                Answer::Unused => continue,
            };
            match error.recovery() {
                Recovery::TooLong => return Err(CallError::TooLong(error.to_string())),
                Recovery::Fail => return Err(CallError::Failed(error.to_string())),
                // The coordinator holds the next ask back, or takes the unit elsewhere.
                Recovery::Wait(_) | Recovery::StopModel | Recovery::StopAccount => continue,
                Recovery::Move if moves < FREE_MOVES => {
                    moves += 1;
                    offers::refresh(self.shared).await;
                    continue;
                }
                Recovery::Retry(Fault::Unreachable) => {}
                Recovery::Retry(_) | Recovery::Move => never_connected = false,
            }
            let Some(left) = retries_left.checked_sub(1) else {
                return Err(CallError::Failed(error.to_string()));
            };
            let pause = tokio::time::sleep(backoff.mul_f64(0.5 + rand::random::<f64>() / 2.0));
            self.shared.drain.run_until_cancelled(pause).await;
            (retries_left, backoff) = (left, LONGEST_BACKOFF.min(backoff * 2));
        }
    }

    async fn ask(&self, call: &Arc<Call>, key: Digest, last_hope: bool) -> Answer {
        let (sender, answered) = oneshot::channel();
        let line = &self.shared.line;
        let ask = line.prepare(Prepared { call: Arc::clone(call), last_hope, sender });
        let _withdrawn_if_dropped = Withdraw(self.shared, ask);
        line.report(Kind::Ask(Ask {
            ask,
            lease: self.assign.lease,
            key: Bytes::copy_from_slice(&key.0),
            role: call.request.role.to_string(),
            prompt_bytes: call.request.bytes(),
            live: call.request.live
                || matches!(call.request.want, evalsweep_grid::Want::Embeddings),
        }));
        answered.await.unwrap_or(Answer::Unused)
    }
}

/// Frees the prompt of an ask whose unit was recalled.
struct Withdraw<'a>(&'a Shared, u64);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        self.0.line.take_prepared(self.1);
    }
}

pub fn read_stored(json: &[u8]) -> Result<Reply, CallError> {
    serde_json::from_slice(json)
        .map_err(|_| CallError::Failed("the checkpoint has lost this call's reply".into()))
}

pub fn no_such_role(role: &Role) -> CallError {
    CallError::Failed(format!("the grid has no {role}"))
}

#[async_trait::async_trait]
impl Calls for LiveCalls<'_> {
    async fn call(&self, request: Request) -> Result<Reply, CallError> {
        let role = request.role.clone();
        let callee = self.plan.callee(self.assign, &role).ok_or_else(|| no_such_role(&role))?;
        let _turn = self.asks.acquire().await;
        let key = request.key(callee.identity);
        let timeout = Duration::try_from_secs_f64(self.plan.spec.grid.timeout_seconds);
        let call = Arc::new(Call {
            callee: Arc::clone(callee),
            request,
            timeout: timeout.unwrap_or(Duration::MAX),
            marks: if role == Role::Tested { self.assign.marks.clone() } else { Vec::new() },
            affinity: self.assign.affinity,
        });
        let reply = self.reply(&call, key).await?;
        let Reply { usage, latency_ms, batched, .. } = reply;
        let mut charges = self.charges.lock().unwrap_or_else(PoisonError::into_inner);
        charges.push(Charge { key, role, usage, latency_ms, batched });
        Ok(reply)
    }
}
