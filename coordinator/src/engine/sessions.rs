//! Workers coming, returning and going.

use evalsweep_proto::v1::Hello;

use super::{
    Engine, SessionId,
    fleet::{CallInFlight, CallKind, Connection, WorkerId},
    leases::Holder,
};
use crate::{Time, ledger::Permit, limiter::CallEnding};

impl Engine {
    /// A returning worker has dropped its units. `permits` are the calls that it still has.
    pub(super) fn hello(
        &mut self,
        session: SessionId,
        hello: Hello,
        mut permits: Vec<Permit>,
        now: Time,
    ) {
        let id = WorkerId(hello.worker);
        self.fleet.add(id);
        self.cut_off(id, &hello.batches, now);
        for call in self.fleet.take_calls(id) {
            let is_it = |permit: &mut Permit| {
                (permit.run, permit.key) == (call.permit.run, call.permit.key)
            };
            match permits.extract_if(.., is_it).count() {
                // Its grant, or the report of its failure, was lost with the connection.
                0 => self.end_call(call, CallEnding::Failed, Default::default(), false, now),
                _ => _ = self.fleet.update(id, |it| it.add_call(call)),
            }
        }
        // Calls that an earlier coordinator allowed, or that had been given up for lost.
        permits.sort_by_key(|permit| (permit.run, permit.key));
        permits.dedup_by_key(|permit| (permit.run, permit.key));
        for permit in permits {
            if let Some(run) = self
                .runs
                .get_mut(&permit.run)
                .filter(|run| !run.purchases.stored().contains(&permit.key))
            {
                run.ledger.add_in_doubt(-permit.expected_usd);
                let route = self.limiter.route(&permit.billed.id);
                let ticket = self.limiter.adopt(route, now);
                self.start_call(
                    id,
                    CallInFlight {
                        permit,
                        ticket,
                        prompt_bytes: 0,
                        kind: CallKind::Plain,
                        target: None,
                        lease: None,
                    },
                );
            }
        }
        self.fleet.update(id, |worker| {
            (worker.connection, worker.heard_at) = (Connection::Up(session), now);
            (worker.slots, worker.memory_bytes) = (hello.slots, hello.memory_bytes);
            worker.take_offers(hello.offers.unwrap_or_default());
            worker.adopt_servers(now);
            worker.specs.clear();
        });
        self.out.welcome(session, self.fleet.lease_seconds);
    }

    pub fn disconnected(&mut self, session: SessionId, now: Time) {
        let Some(id) = self.fleet.of_session(session) else { return };
        let has_drained = self.fleet.update(id, |worker| {
            let before = std::mem::take(&mut worker.connection);
            before == Connection::Draining(session) && worker.calls.is_empty()
        });
        if has_drained == Some(true) {
            self.dismiss(id, now);
        }
    }

    /// Restarts every worker's lease. After the coordinator itself was stalled, their silence does
    /// not show that they are dead.
    pub fn forgive_silence(&mut self, now: Time) {
        self.fleet.forgive_silence(now);
    }

    pub(super) fn expire_workers(&mut self, now: Time) {
        for id in self.fleet.silent(now) {
            let units = self.leases.load(Holder::Worker(id)).total();
            tracing::warn!(worker = %format!("{:016x}", id.0), units, "a worker went silent");
            for (_, lease) in self.leases.of_worker(id) {
                if let Some(run) = self.runs.get_mut(&lease.run) {
                    *run.queue.losses.entry(lease.unit).or_default() += 1;
                }
            }
            self.leases.expired += u64::from(units);
            self.dismiss(id, now);
        }
    }

    fn dismiss(&mut self, id: WorkerId, now: Time) {
        self.cut_off(id, &[], now);
        for call in self.fleet.take_calls(id) {
            self.end_call(call, CallEnding::Failed, Default::default(), true, now);
        }
        self.leases.forget(Holder::Worker(id));
        self.fleet.remove(id);
    }

    /// Ends a worker's session, and takes back its units and all batch jobs but `kept`.
    fn cut_off(&mut self, id: WorkerId, kept: &[String], now: Time) {
        self.out.closed.extend(self.fleet.session(id));
        self.fleet.update(id, |worker| worker.connection = Connection::Lost);
        self.requeue(Vec::from_iter(self.leases.of_worker(id).map(|(lease, _)| lease)));
        self.runs.values_mut().for_each(|run| run.batches.reconcile(id, kept, now));
    }
}
