//! Workers' reports as events, and the engine's orders as messages.

use std::collections::BTreeMap;

use bytes::Bytes;
use evalsweep_core::{Digest, Failure, Reply, provider::ObservedLimits};
use evalsweep_proto::v1::{self, BatchState, Orders, batch_job::Step, order, report::Kind};

use super::{
    Engine, SessionId,
    batches::{News, Stage},
    calls::BatchLine,
    fleet::{Connection, WorkerId},
    leases::LeaseId,
    run::Run,
};
use crate::{
    RunId, Time,
    ledger::{BilledModel, Permit},
    plan::UnitId,
    store::Write,
};

#[derive(Default)]
pub struct Output {
    pub writes: Vec<Write>,
    pub orders: BTreeMap<SessionId, Orders>,
    pub replays: Vec<StoredReply>,
    pub closed: Vec<SessionId>,
    /// Runs that have left the engine's memory.
    pub shelved: Vec<RunId>,
    /// The names of shelved runs that a worker has something for.
    pub wanted: Vec<String>,
}

/// An ask whose answer is in the store.
pub struct StoredReply {
    pub session: SessionId,
    pub ask: u64,
    pub run: RunId,
    pub key: Digest,
}

impl Engine {
    pub fn receive(&mut self, session: SessionId, reports: v1::Reports, now: Time) {
        for kind in reports.reports.into_iter().filter_map(|report| report.kind) {
            // Nothing from here on is acknowledged, so the worker says it again in its next session.
            // By then the run has been read from the store.
            let shelved = self.shelved_in(&kind);
            if !shelved.is_empty() {
                self.out.wanted.extend(shelved);
                if let Kind::Hello(hello) = &kind {
                    self.fleet.expect_back(WorkerId(hello.worker), now);
                }
                self.out.closed.push(session);
                return self.disconnected(session, now);
            }
            if take_report(self, session, kind, now).is_none()
                && self.fleet.of_session(session).is_some()
            {
                tracing::warn!("a worker's report cannot be read; run the same version everywhere");
            }
        }
        // The worker of a session that was closed will say it all again in the next.
        let Some(worker) = self.fleet.of_session(session) else { return };
        self.fleet.update(worker, |worker| worker.heard_at = now);
        if reports.sent > 0 {
            self.out.orders.entry(session).or_default().stored = reports.sent;
        }
    }
}

fn take_report(engine: &mut Engine, session: SessionId, kind: Kind, now: Time) -> Option<()> {
    let worker = match &kind {
        Kind::Hello(hello) => WorkerId(hello.worker),
        _ => engine.fleet.of_session(session)?,
    };
    match kind {
        Kind::Hello(hello) => {
            let permits = hello.permits.iter().cloned().filter_map(permit).collect();
            engine.hello(session, hello, permits, now);
        }
        Kind::Offers(offers) => engine.fleet.update(worker, |it| it.take_offers(offers))?,
        Kind::Draining(_) => {
            engine.fleet.update(worker, |it| it.connection = Connection::Draining(session))?
        }
        Kind::Returned(returned) => {
            let id = lease(returned.lease?);
            engine.requeue(engine.leases.held_by(worker, id).map(|_| id));
        }
        Kind::Ask(it) => {
            engine.ask(worker, lease(it.lease?), Digest::from_bytes(&it.key)?, it, now)
        }
        Kind::Answered(it) => {
            match (permit(it.permit?)?, serde_json::from_slice::<Reply>(&it.reply_json)) {
                (permit, Ok(reply)) => engine.answered(
                    worker,
                    &permit,
                    (&reply, it.reply_json),
                    limits(it.limits),
                    now,
                ),
                (permit, Err(_)) => {
                    engine.failed(worker, &permit, &Failure::default(), limits(None), now)
                }
            }
        }
        Kind::Failed(it) => engine.failed(
            worker,
            &permit(it.permit?)?,
            &it.failure.unwrap_or_default().into(),
            limits(it.limits),
            now,
        ),
        Kind::Finished(it) => {
            engine.finished(worker, lease(it.lease?), Digest::from_bytes(&it.key)?, it, now)
        }
        Kind::BatchNews(it) => {
            let news = match it.state() {
                BatchState::Unknown => News::Nothing,
                BatchState::Partial => News::Partial,
                BatchState::Absent => News::Absent,
                BatchState::Pending => News::Pending(it.provider_id),
                BatchState::Ended => News::Ended,
            };
            let lines = it.replies.into_iter().filter_map(batch_line).collect();
            engine.batch_news(
                worker,
                (it.run, &it.tag),
                news,
                lines,
                it.failure.map(Failure::from),
                now,
            );
        }
    }
    Some(())
}

fn lease(v1::Lease { epoch, sequence }: v1::Lease) -> LeaseId {
    LeaseId { epoch, sequence }
}

fn permit(given: v1::Permit) -> Option<Permit> {
    let v1::Permit { run, key, role, model_id: id, model_name: name, reserved_usd, expected_usd } =
        given;
    let (key, billed) = (Digest::from_bytes(&key)?, BilledModel { role: role.into(), name, id });
    Some(Permit { run, key, billed, reserved_usd, expected_usd })
}

fn limits(given: Option<v1::ObservedLimits>) -> ObservedLimits {
    let v1::ObservedLimits { requests, tokens, output_tokens } = given.unwrap_or_default();
    let [requests, tokens, output_tokens] =
        [requests, tokens, output_tokens].map(|it| (it > 0.0 && it.is_finite()).then_some(it));
    ObservedLimits { requests, tokens, output_tokens }
}

fn batch_line(line: v1::BatchReply) -> Option<(Digest, BatchLine)> {
    let read = match serde_json::from_slice(&line.reply_json) {
        Ok(reply) => BatchLine::Reply(reply, line.reply_json),
        Err(_) => BatchLine::Failed {
            failure: line.failure.unwrap_or_default().into(),
            retry: line.retry,
        },
    };
    Some((Digest::from_bytes(&line.key)?, read))
}

fn bytes(digest: Digest) -> Bytes {
    Bytes::copy_from_slice(&digest.0)
}

fn token(LeaseId { epoch, sequence }: LeaseId) -> Option<v1::Lease> {
    Some(v1::Lease { epoch, sequence })
}

/// What a worker needs to run a unit, without a lease.
fn assignment(run: &Run, unit: UnitId) -> v1::Assign {
    let (planned, entry) = (&run.plan.units[unit], run.plan.entry(unit));
    v1::Assign {
        run: run.id,
        unit: unit.raw(),
        key: bytes(planned.key),
        cell: planned.cell.raw(),
        seed: run.plan.seed(unit),
        item: bytes(entry.item),
        copy: entry.copy,
        first_attempt: run.first_attempt(unit),
        failed_before: run.results.contains_key(&planned.key),
        ..v1::Assign::default()
    }
}

/// An order to no session is dropped.
impl Output {
    fn order(&mut self, session: Option<SessionId>, kind: order::Kind) {
        if let Some(session) = session {
            self.orders.entry(session).or_default().orders.push(v1::Order { kind: Some(kind) });
        }
    }

    pub(super) fn welcome(&mut self, session: SessionId, lease_seconds: f64) {
        let lease_ms = (lease_seconds * 1000.0) as u64;
        self.order(Some(session), order::Kind::Welcome(v1::Welcome { lease_ms }));
    }

    pub(super) fn spec(&mut self, session: Option<SessionId>, run: &Run) {
        if session.is_some() {
            let (namespace, spec_json) = (run.record.namespace.clone(), run.plan.spec_json.clone());
            self.order(session, order::Kind::Spec(v1::Spec { run: run.id, namespace, spec_json }));
        }
    }

    pub(super) fn forget(&mut self, session: Option<SessionId>, run: RunId) {
        self.order(session, order::Kind::Forget(v1::Forget { run }));
    }

    pub(super) fn assign(
        &mut self,
        session: Option<SessionId>,
        run: &Run,
        unit: UnitId,
        lease: LeaseId,
        (marks, affinity): (Vec<u32>, u64),
        give_up: Option<String>,
    ) {
        let (lease, give_up) = (token(lease), give_up.unwrap_or_default());
        self.order(
            session,
            order::Kind::Assign(v1::Assign {
                lease,
                marks,
                affinity,
                give_up,
                ..assignment(run, unit)
            }),
        );
    }

    pub(super) fn recall(&mut self, session: Option<SessionId>, lease: LeaseId) {
        self.order(session, order::Kind::Recall(v1::Recall { lease: token(lease) }));
    }

    pub(super) fn replay(&mut self, session: SessionId, ask: u64, run: RunId, key: Digest) {
        self.replays.push(StoredReply { session, ask, run, key });
    }

    pub(super) fn deny(&mut self, session: Option<SessionId>, ask: u64, failure: Failure) {
        self.order(session, order::Kind::Deny(v1::Deny { ask, failure: Some(failure.into()) }));
    }

    pub(super) fn serve(&mut self, session: Option<SessionId>, models: Vec<String>, retry: bool) {
        self.order(session, order::Kind::Serve(v1::Serve { models, retry }));
    }

    pub(super) fn grant(
        &mut self,
        session: Option<SessionId>,
        ask: u64,
        permit: &Permit,
        weights: Option<&str>,
    ) {
        let Permit { run, key, billed, reserved_usd, expected_usd } = permit.clone();
        let BilledModel { role, name: model_name, id: model_id } = billed;
        let permit = v1::Permit {
            run,
            key: bytes(key),
            role: role.to_string(),
            model_id,
            model_name,
            reserved_usd,
            expected_usd,
        };
        self.order(
            session,
            order::Kind::Grant(v1::Grant {
                ask,
                permit: Some(permit),
                weights: weights.unwrap_or_default().into(),
            }),
        );
    }

    pub(super) fn batch_job(
        &mut self,
        session: Option<SessionId>,
        run: &Run,
        tag: String,
        stage: Stage,
    ) {
        let batch = &run.batches.open[&tag];
        let step = Some(match stage {
            Stage::Bought(provider_id) => Step::Poll(provider_id),
            Stage::Unconfirmed => Step::FindSince(batch.created as u64),
            Stage::Unsent(units) => Step::Submit(v1::BatchSubmit {
                units: units.into_iter().map(|unit| assignment(run, unit)).collect(),
            }),
        });
        let keys = batch.keys.iter().copied().map(bytes).collect();
        let model_json = serde_json::json!(batch.model).to_string().into();
        self.order(
            session,
            order::Kind::BatchJob(v1::BatchJob { run: run.id, tag, model_json, keys, step }),
        );
    }
}
