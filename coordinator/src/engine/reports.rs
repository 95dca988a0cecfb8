//! What workers report of calls and units.

use bytes::Bytes;
use evalsweep_grid::{Digest, Reply, Status};
use evalsweep_proto::v1::{
    Answered, Failed, Failure, FailureKind, Finished, ObservedLimits, Permit, Reports, UnitStatus,
    report::Kind,
};

use super::{
    Engine, Output, SessionId, WorkerId,
    fleet::{Ban, Call},
    run::Run,
};
use crate::{
    Time,
    limiter::Ending,
    store::{Mark, Write},
};

/// How long a worker leaves alone a provider that had answered before and now cannot be reached.
const OUTAGE_PAUSE_SECONDS: f64 = 30.0;

impl Engine {
    pub fn receive(&mut self, session: SessionId, reports: Reports, now: Time) {
        for kind in reports.reports.into_iter().filter_map(|report| report.kind) {
            match (kind, self.fleet.of_session(session)) {
                (Kind::Hello(hello), _) => self.hello(session, hello, now),
                // A session that was closed: its worker will say it all again in the next.
                (_, None) => return,
                (Kind::Offers(offers), Some(worker)) => self.set_offers(worker, offers),
                (Kind::Ask(ask), Some(worker)) => self.ask(worker, ask, now),
                (Kind::Answered(answered), Some(worker)) => self.answered(worker, answered, now),
                (Kind::Failed(failed), Some(worker)) => self.failed(worker, failed, now),
                (Kind::Finished(finished), Some(worker)) => self.finished(worker, finished, now),
                (Kind::BatchNews(news), Some(worker)) => self.batch_news(worker, news, now),
                (Kind::Returned(returned), Some(worker)) => {
                    if let Some(lease) = self.live_lease(worker, returned.lease) {
                        self.requeue(lease, None);
                    }
                }
                (Kind::Draining(_), Some(worker)) => {
                    self.fleet.update(worker, |worker| worker.draining = true);
                }
            }
        }
        let Some(worker) = self.fleet.of_session(session) else { return };
        self.fleet.update(worker, |worker| worker.heard_at = now);
        if reports.sent > 0 {
            self.out.orders.entry(session).or_default().stored = reports.sent;
        }
    }

    fn take_call(&mut self, worker: WorkerId, permit: &Permit) -> Option<Call> {
        let key = (permit.run, Digest::from_bytes(&permit.key)?);
        self.fleet.update(worker, |worker| worker.calls.remove(&key))?
    }

    /// Gives back all that a call held. `in_doubt`: it may have been billed, with nothing to show.
    pub(super) fn end_call(
        &mut self,
        call: Call,
        ending: Ending,
        limits: Option<ObservedLimits>,
        in_doubt: bool,
        now: Time,
    ) {
        self.limiter.finish(call.ticket, ending, limits, now);
        if let Some(lease) = call.lease {
            self.shift(lease, 0, -1);
        }
        let Some(run) = self.runs.get_mut(&call.permit.run) else { return };
        run.ledger.close(&call.permit);
        if in_doubt {
            run.ledger.doubt(call.permit.expected_usd);
        }
        run.unclaim(Digest::from_bytes(&call.permit.key).unwrap_or_default());
        let held = call.lease.and_then(|lease| self.leases.get(&lease));
        if let (Some(held), Ending::Answered(_)) = (held, ending) {
            let (model, position) = run.plan.split(held.unit);
            if let Some(shard) = held.shard.and_then(|shard| run.lanes[model].open.get_mut(&shard))
            {
                shard.answered(position);
            }
        }
    }

    fn answered(&mut self, worker: WorkerId, answered: Answered, now: Time) {
        let permit = answered.permit.unwrap_or_default();
        let call = self.take_call(worker, &permit);
        let mut ending = Ending::Failed;
        if let Some(run) = self.runs.get_mut(&permit.run)
            && let Some(key) = Digest::from_bytes(&permit.key)
            && let Ok(reply) = serde_json::from_slice::<Reply>(&answered.reply_json)
        {
            // With neither, this is a reply sent again because its acknowledgement was lost.
            if run.store_reply(key, answered.reply_json, &mut self.out) || call.is_some() {
                run.charge(&permit, &reply);
            }
            ending = Ending::Answered(reply.usage);
        }
        if let Some(call) = call {
            self.end_call(call, ending, answered.limits, false, now);
        }
    }

    fn failed(&mut self, worker: WorkerId, failed: Failed, now: Time) {
        let (permit, failure) =
            (failed.permit.unwrap_or_default(), failed.failure.unwrap_or_default());
        let Some(call) = self.take_call(worker, &permit) else { return };
        let hint = (failure.wait_ms > 0).then(|| failure.wait_ms as f64 / 1000.0);
        let (ending, in_doubt) = match failure.kind() {
            FailureKind::Throttled => (Ending::Throttled(hint), false),
            FailureKind::Overloaded => (Ending::Overloaded, false),
            FailureKind::TimedOut => (Ending::TimedOut, true),
            FailureKind::Lost => (Ending::Failed, true),
            FailureKind::Other
            | FailureKind::TooLong
            | FailureKind::Unreachable
            | FailureKind::Refused
            | FailureKind::NoCredit => (Ending::Failed, false),
        };
        self.end_call(call, ending, failed.limits, in_doubt, now);
        self.ban_for(worker, &permit.model_id, &failure, now);
    }

    /// Takes a model out of service where a failure calls for that. Returns whether it did.
    pub(super) fn ban_for(
        &mut self,
        worker: WorkerId,
        model_id: &str,
        failure: &Failure,
        now: Time,
    ) -> bool {
        let until = match failure.kind() {
            FailureKind::Refused | FailureKind::NoCredit => None,
            FailureKind::Unreachable => {
                let route = self.limiter.route(model_id);
                self.limiter.has_answered(route).then_some(now + OUTAGE_PAUSE_SECONDS)
            }
            _ => return false,
        };
        let ban = Ban { reason: failure.reason.clone(), until };
        let impose = |worker: &mut super::fleet::Worker| {
            worker.bans.insert(model_id.to_owned(), ban.clone());
        };
        match failure.kind() {
            FailureKind::NoCredit => self.fleet.update_all(impose),
            _ => drop(self.fleet.update(worker, impose)),
        }
        true
    }

    /// A result is kept whatever became of its lease or its plan: it was paid for.
    fn finished(&mut self, worker: WorkerId, finished: Finished, now: Time) {
        if let Some(lease) = self.live_lease(worker, finished.lease) {
            self.release(lease);
        }
        let Some(run) = self.runs.get_mut(&finished.run) else { return };
        let Some(key) = Digest::from_bytes(&finished.key) else { return };
        let mark = match finished.status() {
            UnitStatus::Ok => Mark::Ok,
            UnitStatus::NoAnswer => Mark::NoAnswer,
            UnitStatus::TooLong => Mark::TooLong { window: finished.window },
            UnitStatus::Error => Mark::Error { next_attempt: finished.next_attempt },
        };
        let mark = run.store_result(key, mark, finished.outcome_json, &mut self.out);
        let planned = run.plan.keys().get(finished.unit as usize) == Some(&key);
        if planned && run.set_status(finished.unit, mark.status()) {
            let model = run.plan.split(finished.unit).0;
            if let Some(totals) = run.totals.get_mut(&run.plan.targets[model].model.name) {
                totals[mark.status() as usize] += 1;
            }
            if mark.status() == Status::Error {
                run.lanes[model].progress.last_error = finished.error;
            }
            if run.is_finished() {
                self.restate_limits(now);
            }
        }
    }
}

impl Run {
    /// The first reply wins. Returns whether this was it.
    pub(super) fn store_reply(&mut self, key: Digest, reply: Bytes, out: &mut Output) -> bool {
        let first = self.calls.insert(key);
        if first {
            out.writes.push(Write::Call { run: self.id, key, reply });
        }
        first
    }

    pub(super) fn charge(&mut self, permit: &Permit, reply: &Reply) {
        let mut models = self.plan.targets.iter().map(|target| &target.model);
        let model =
            models.find(|model| model.name == permit.model_name && model.id == permit.model_id);
        self.ledger.charge(permit, model.and_then(|model| model.price.as_ref()), reply);
    }

    /// The first scored result wins, and an error replaces only an error. Returns the one that stands.
    fn store_result(&mut self, key: Digest, mark: Mark, outcome: Bytes, out: &mut Output) -> Mark {
        let mark = match (self.marks.get(&key).copied(), mark) {
            (Some(stored @ (Mark::Ok | Mark::NoAnswer)), _)
            | (Some(stored @ Mark::TooLong { .. }), Mark::Error { .. }) => return stored,
            // Or an error of another kind would bring rejected replies back.
            (Some(Mark::Error { next_attempt: before }), Mark::Error { next_attempt }) => {
                Mark::Error { next_attempt: next_attempt.max(before) }
            }
            _ => mark,
        };
        self.marks.insert(key, mark);
        out.writes.push(Write::Result { run: self.id, key, mark, outcome });
        mark
    }
}
