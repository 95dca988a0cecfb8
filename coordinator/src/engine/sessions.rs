//! Workers coming, returning and going.

use std::collections::{BTreeMap, BTreeSet};

use evalsweep_grid::Digest;
use evalsweep_proto::v1::{Hello, Offers, Permit, Welcome, order};

use super::{Engine, SessionId, WorkerId, fleet::Call};
use crate::{RunId, Time, limiter::Ending};

impl Engine {
    /// A returning worker has dropped its units, and lists the calls that it still has.
    pub(super) fn hello(&mut self, session: SessionId, hello: Hello, now: Time) {
        let id = hello.worker;
        self.fleet.add(id);
        self.awaited.remove(&id);
        self.cut_off(id);
        self.requeue_all(id);
        self.fleet.update(id, |worker| {
            (worker.session, worker.heard_at, worker.draining) = (Some(session), now, false);
            (worker.slots, worker.memory_bytes) = (hello.slots, hello.memory_bytes);
            worker.plans.clear();
        });
        self.set_offers(id, hello.offers.unwrap_or_default());

        let keyed = |permit: Permit| Some(((permit.run, Digest::from_bytes(&permit.key)?), permit));
        let mut listed: BTreeMap<_, _> = hello.permits.into_iter().filter_map(keyed).collect();
        for (key, call) in self.take_calls(id) {
            match listed.remove(&key) {
                Some(_) => drop(self.fleet.update(id, |worker| worker.calls.insert(key, call))),
                // Its grant, or the report of its failure, was lost with the connection.
                None => self.end_call(call, Ending::Failed, None, false, now),
            }
        }
        for (key, permit) in listed {
            self.adopt_call(id, key, permit, now);
        }
        self.reconcile_batches(id, &hello.batches, now);
        let welcome = Welcome { lease_ms: (self.lease_seconds * 1000.0) as u64 };
        self.out.order(Some(session), order::Kind::Welcome(welcome));
    }

    /// Takes on a call that an earlier coordinator allowed, or that had been given up for lost.
    fn adopt_call(&mut self, worker: WorkerId, key: (RunId, Digest), permit: Permit, now: Time) {
        let Some(run) = self.runs.get_mut(&key.0).filter(|run| !run.calls.contains(&key.1)) else {
            return;
        };
        run.ledger.doubt(-permit.expected_usd);
        run.ledger.open(&permit);
        run.claim(key.1);
        let route = self.limiter.route(&permit.model_id);
        let call = Call { permit, ticket: self.limiter.adopt(route, now), lease: None };
        self.fleet.update(worker, |worker| worker.calls.insert(key, call));
    }

    pub(super) fn set_offers(&mut self, worker: WorkerId, offers: Offers) {
        let offers = offers.offers.into_iter().map(|offer| (offer.scope.clone(), offer)).collect();
        self.fleet.update(worker, |worker| worker.offers = offers);
    }

    /// The worker's calls may still be running, so they stay its own until its lease ends.
    pub fn disconnected(&mut self, session: SessionId, now: Time) {
        let Some(id) = self.fleet.of_session(session) else { return };
        let drained = self.fleet.update(id, |worker| {
            worker.session = None;
            worker.draining && worker.calls.is_empty()
        });
        if drained == Some(true) {
            self.dismiss(id, now);
        }
    }

    /// After the coordinator itself was stalled, silence says nothing about the workers.
    pub fn forgive_silence(&mut self, now: Time) {
        self.fleet.update_all(|worker| worker.heard_at = now);
        self.awaited_until = now + self.lease_seconds;
    }

    pub(super) fn expire_workers(&mut self, now: Time) {
        if !self.awaited.is_empty() && now >= self.awaited_until {
            self.awaited.clear();
            self.fleet.mark_changed();
        }
        let silent =
            self.fleet.iter().filter(|(_, worker)| now - worker.heard_at > self.lease_seconds);
        for id in silent.map(|(id, _)| id).collect::<Vec<_>>() {
            let leases = self.leases_of(id);
            tracing::warn!(worker = %format!("{id:016x}"), units = leases.len(), "a worker went silent");
            for held in leases.iter().filter_map(|lease| self.leases.get(lease)) {
                self.expired_leases += 1;
                if let Some(run) = self.runs.get_mut(&held.run) {
                    *run.losses.entry(held.unit).or_default() += 1;
                }
            }
            self.dismiss(id, now);
        }
    }

    fn dismiss(&mut self, id: WorkerId, now: Time) {
        self.cut_off(id);
        self.requeue_all(id);
        for call in self.take_calls(id).into_values() {
            self.end_call(call, Ending::Failed, None, true, now);
        }
        self.reconcile_batches(id, &[], now);
        self.fleet.remove(id);
    }

    fn cut_off(&mut self, id: WorkerId) {
        self.out.closed.extend(self.fleet.update(id, |worker| worker.session.take()).flatten());
    }

    fn leases_of(&self, id: WorkerId) -> BTreeSet<u64> {
        self.fleet.get(id).map(|worker| worker.leases.clone()).unwrap_or_default()
    }

    fn requeue_all(&mut self, id: WorkerId) {
        for lease in self.leases_of(id) {
            self.requeue(lease, None);
        }
    }

    fn take_calls(&mut self, id: WorkerId) -> BTreeMap<(RunId, Digest), Call> {
        self.fleet.update(id, |worker| std::mem::take(&mut worker.calls)).unwrap_or_default()
    }
}
