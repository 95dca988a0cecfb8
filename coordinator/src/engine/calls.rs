//! What the engine does with a call, from a worker's ask to the stored reply, live or in a batch.

use std::collections::VecDeque;

use bytes::Bytes;
use evalsweep_core::{
    Digest, Failure, FailureKind, Model, Recovery, Reply, Role, identity, provider::ObservedLimits,
};
use evalsweep_proto::v1;

use super::{
    Engine,
    admission::{self, Decision},
    batches::{News, Stage},
    fleet::{Ban, CallInFlight, CallKind, Reach, Worker, WorkerId},
    leases::{Holder, LeaseId, Phase},
    purchases::{Ask, Parked},
    queue::UnitState,
};
use crate::{
    RunId, Time,
    ledger::{BilledModel, Permit},
    limiter::{CallEnding, CallSize, Refusal},
    plan::TargetId,
};

/// How long a worker leaves alone a provider that had answered before and now cannot be reached.
const OUTAGE_PAUSE_SECONDS: f64 = 30.0;
/// After so many failures in a row, a worker leaves a model to healthier ones for a while.
const SICK_FAULTS: u32 = 3;
const SICK_PAUSE_SECONDS: f64 = 10.0;
const BATCH_JOBS_PER_WORKER: usize = 2;

pub enum BatchLine {
    Reply(Box<Reply>, Bytes),
    Failed { failure: Failure, retry: bool },
}

impl Engine {
    pub(super) fn ask(
        &mut self,
        worker: WorkerId,
        id: LeaseId,
        key: Digest,
        asked: v1::Ask,
        now: Time,
    ) {
        // The worker has been sent a recall for any other lease.
        let Some(lease) = self.leases.held_by(worker, id) else { return };
        let Some(run) = self.runs.get_mut(&lease.run) else { return };
        let (role, fallback) = (Role::from(asked.role), Digest::from_bytes(&asked.fallback_key));
        let program = asked.line_role.and_then(|role| run.plan.target(lease.unit, &role.into()));
        let target = match asked.model_json.is_empty() {
            true => run.plan.target(lease.unit, &role),
            false => run.chosen_target(&role, &asked.model_json, &mut self.limiter),
        };
        let Some(target) = target else {
            let failure = Failure::other(format!("the grid has no {role}"));
            return self.out.deny(self.fleet.session(worker), asked.ask, failure);
        };
        if let Some(program) = program {
            let (model, is_chosen) = (run.plan.model(target), run.plan.is_chosen(target));
            // A worker that is stopping serves nothing. Its unit is taken back, and has not failed.
            if is_chosen
                && self.fleet.get(worker).is_some_and(Worker::is_up)
                && !run.purchases.stored().contains(&key)
                && self.fleet.reach(model.into(), now) == Reach::Nobody(None)
            {
                let reason = format!(
                    "no worker serves {}; set its key or endpoint, or swap it under the program's `models`",
                    model.id
                );
                return self.out.deny(
                    self.fleet.session(worker),
                    asked.ask,
                    Failure::other(reason),
                );
            }
            if !is_chosen || self.fleet.reach(model.into(), now) != Reach::Nobody(None) {
                run.note_own_call(program, target);
            }
        } else if role == Role::Tested && !run.sequences.follow(lease.unit, id, (key, fallback)) {
            let reason = "the unit asks for other calls each time it is replayed, so it was stopped; \
                          something in its prompts, such as a tool's output, is not deterministic";
            return self.out.deny(self.fleet.session(worker), asked.ask, Failure::other(reason));
        }
        let model = run.plan.model(target);
        run.purchases.ask(Ask {
            number: asked.ask,
            lease: id,
            key,
            fallback,
            target,
            prompt_bytes: asked.prompt_bytes,
            cached_bytes: if role == Role::Tested { lease.cached_bytes.into() } else { 0 },
            output_cap: asked.max_tokens.unwrap_or(model.max_tokens()),
            batched: model.batch && !asked.live && program.is_none(),
            grades: asked.grades,
            program,
            since: now,
        });
        self.shift(id, 1, 0);
    }

    /// Runs take turns, one call at a time, starting with the one that was served longest ago.
    pub(super) fn admit_asks(&mut self, now: Time) {
        let mut runs =
            Vec::from_iter(self.runs.values().filter(|run| !run.purchases.asks.is_empty()));
        runs.sort_by_key(|run| run.turn);
        let mut scans: VecDeque<_> = runs.into_iter().map(|run| (run.id, 0, false)).collect();
        while let Some((id, at, budget_is_taken)) = scans.pop_front() {
            let Some(&ask) = self.runs[&id].purchases.asks.get(at) else { continue };
            let decision =
                admission::decide(self.view(now), &self.runs[&id], &ask, budget_is_taken);
            let takes_budget = matches!(decision, Decision::WaitForBudget);
            match self.carry_out(decision, id, at, now) {
                Some(()) => scans.push_back((id, at, budget_is_taken)),
                None => scans.push_front((id, at + 1, budget_is_taken || takes_budget)),
            }
        }
    }

    /// Returns nothing if the ask at this place goes on waiting.
    fn carry_out(&mut self, decision: Decision, id: RunId, at: usize, now: Time) -> Option<()> {
        let (turn, run) = (self.next_number(), self.runs.get_mut(&id)?);
        let ask = run.purchases.asks[at];
        let lease = self.leases.get(ask.lease)?;
        let (unit, worker, session) = (lease.unit, lease.worker, self.fleet.session(lease.worker));
        let (target, run_version) = (&run.plan.targets[ask.target], run.version);
        let mut next_state = None;
        match decision {
            Decision::Wait | Decision::WaitForBudget => return None,
            Decision::Replay(key) => self.out.replay(session?, ask.number, id, key),
            Decision::Deny(failure) => self.out.deny(session, ask.number, failure),
            Decision::Unreplayable => next_state = Some(UnitState::Fresh),
            Decision::Unaffordable => next_state = Some(UnitState::Unaffordable),
            Decision::Move | Decision::Refuse(_) => {
                if let Decision::Refuse(reason) = decision {
                    run.refuse(ask.target, reason);
                }
                self.recall(ask.lease, |queue, _| {
                    queue.requeue(unit, ask.program.unwrap_or(ask.target))
                });
                return Some(());
            }
            Decision::Park | Decision::Gather(_) => {
                if let Decision::Gather(worst) = decision {
                    run.batches.gather(&ask, unit, target, worst, now, &mut self.out.writes);
                    run.ledger.reserve(worst);
                    run.purchases.claim(ask.key);
                }
                // Once the reply is stored, the unit most likely needs its own tested model next.
                let own = Some(run.plan.tested_by(unit));
                let own = own.filter(|own| self.fleet.serves(run.callee(*own), now));
                let if_stored = own.unwrap_or(ask.target);
                run.purchases.park(ask.key, Parked { unit, if_stored, otherwise: ask.target });
                next_state = Some(UnitState::Parked);
            }
            Decision::Call(worst) => {
                let Ask { prompt_bytes, cached_bytes, output_cap, .. } = ask;
                let timeout = run.plan.spec.grid.timeout_for(&target.model);
                let route = run.routes[ask.target];
                match self.limiter.start(
                    route,
                    CallSize { prompt_bytes, cached_bytes, output_cap, timeout },
                    now,
                ) {
                    Err(Refusal::Wait(until)) => {
                        self.wake_at = until.map_or(self.wake_at, |until| until.min(self.wake_at));
                        return None;
                    }
                    Err(Refusal::NeverFits { tokens, limit }) => {
                        self.out.deny(
                            session,
                            ask.number,
                            never_fits(&target.model.id, tokens, limit),
                        );
                    }
                    Ok(ticket) => {
                        let expected_usd = target
                            .model
                            .cost(&target.model.as_asked(ticket.estimate), false)
                            .map_or(0.0, |usd| usd.min(worst));
                        let billed = BilledModel::new(&target.role, &target.model);
                        let permit = Permit {
                            run: id,
                            key: ask.key,
                            billed,
                            reserved_usd: worst,
                            expected_usd,
                        };
                        self.limiter.waited(route, now - ask.since);
                        run.turn = turn;
                        let offer = self.fleet.get(worker).and_then(|it| it.offer(&target.model));
                        let weights = offer.and_then(|it| it.weights.first());
                        let kind = match ask.program {
                            Some(_) => CallKind::OfProgram,
                            None if weights.is_some_and(|it| identity::is_code(it)) => {
                                CallKind::Line
                            }
                            None => CallKind::Plain,
                        };
                        if let Some(weights) = weights {
                            run.pin(ask.target, weights, &mut self.out.writes);
                        }
                        self.out.grant(
                            session,
                            ask.number,
                            &permit,
                            run.callee(ask.target).weights.filter(|it| !identity::is_snapshot(it)),
                        );
                        self.start_call(
                            worker,
                            CallInFlight {
                                permit,
                                ticket,
                                prompt_bytes,
                                kind,
                                target: Some((run_version, ask.target)),
                                lease: Some(ask.lease),
                            },
                        );
                    }
                }
            }
        }
        if let Some(state) = next_state {
            self.recall(ask.lease, |queue, _| _ = queue.set(unit, state));
        } else {
            self.runs.get_mut(&id)?.purchases.asks.remove(at);
            self.shift(ask.lease, -1, 0);
        }
        Some(())
    }

    pub(super) fn start_call(&mut self, worker: WorkerId, call: CallInFlight) {
        let Some(run) = self.runs.get_mut(&call.permit.run) else { return };
        run.ledger.open(&call.permit);
        run.reserved_by_lines += call.reserved_as_line();
        run.purchases.claim(call.permit.key);
        call.lease.inspect(|lease| self.shift(*lease, 0, 1));
        self.fleet.update(worker, |worker| worker.add_call(call));
    }

    /// Releases what a call held: its place in the limiter, its reserved money, and its claim on
    /// the key.
    pub(super) fn end_call(
        &mut self,
        call: CallInFlight,
        ending: CallEnding,
        limits: ObservedLimits,
        in_doubt: bool,
        now: Time,
    ) {
        let reserved_as_line = call.reserved_as_line();
        self.limiter.finish(call.ticket, ending, limits, now);
        call.lease.inspect(|lease| self.shift(*lease, 0, -1));
        let Some(run) = self.runs.get_mut(&call.permit.run) else {
            // The call has outlived a run that was deleted.
            return self.forget_unused_limits();
        };
        run.ledger.close(&call.permit);
        run.reserved_by_lines = (run.reserved_by_lines - reserved_as_line).max(0.0);
        if in_doubt {
            run.ledger.add_in_doubt(call.permit.expected_usd);
        }
        run.unclaim(call.permit.key);
        if let (Some(lease), CallEnding::Answered(_)) =
            (call.lease.and_then(|id| self.leases.get(id)), ending)
            && let Some(shard) = run.queue.shard(lease.lane, lease.origin)
        {
            shard.answered(lease.unit);
        }
    }

    pub(super) fn answered(
        &mut self,
        worker: WorkerId,
        permit: &Permit,
        reply: (&Reply, Bytes),
        limits: ObservedLimits,
        now: Time,
    ) {
        // If the worker has no such call in flight, it may be resending a reply whose
        // acknowledgement was lost.
        let (call, ending) =
            (self.fleet.take_call(worker, permit), CallEnding::Answered(reply.0.usage));
        if let Some(run) = self.runs.get_mut(&permit.run) {
            let usage = reply.0.usage;
            run.turned_away.remove(&permit.billed.id);
            run.store_reply(
                permit.key,
                (&permit.billed, None),
                reply,
                call.is_some(),
                &mut self.out.writes,
            );
            run.ledger.note_prompt(
                &permit.billed,
                call.as_ref().map_or(0, |it| it.prompt_bytes),
                &usage,
            );
            // Its model left the grid, and its price with it, while its first calls were in flight.
            if call.is_some() && run.ledger.is_unmetered(&permit.billed.id) {
                run.ledger.add_in_doubt(permit.expected_usd);
            }
            let offer = self.fleet.get(worker).and_then(|it| it.offers.get(&permit.billed.id));
            if let Some(share) = offer.and_then(|it| it.cache_hit_share) {
                run.ledger.note_cache_share(&permit.billed, share);
            }
        }
        self.fleet.update(worker, |worker| worker.faults.remove(&permit.billed.id));
        if let Some(call) = call {
            self.end_call(call, ending, limits, false, now);
        }
    }

    pub(super) fn failed(
        &mut self,
        worker: WorkerId,
        permit: &Permit,
        failure: &Failure,
        limits: ObservedLimits,
        now: Time,
    ) {
        let Some(call) = self.fleet.take_call(worker, permit) else { return };
        let role = &permit.billed.role;
        let mut model = None;
        if let Some(run) = self.runs.get_mut(&permit.run) {
            // A call that timed out may have been written, and billed, up to its cap.
            run.ledger.add_in_doubt(if failure.may_be_billed() {
                call.permit.reserved_usd
            } else {
                0.0
            });
            if matches!(failure.recovery(), Recovery::Wait(_) | Recovery::Later) {
                run.turned_away
                    .entry(permit.billed.id.clone())
                    .or_insert_with(|| (now, failure.message.clone()));
            }
            if let Some(usage) = &failure.usage {
                run.charge(&permit.billed, None, usage, false);
                run.ledger.note_prompt(&permit.billed, call.prompt_bytes, usage);
            }
            if failure.is_too_long() && *role == Role::Summarizer {
                run.store_refusal(permit.key, &failure.message, &mut self.out.writes);
            }
            model = call
                .target
                .filter(|(version, _)| *version == run.version)
                .map(|(_, it)| run.plan.model(it).clone());
        }
        self.end_call(call, CallEnding::of(failure), limits, false, now);
        // If the plan has been replaced, the settings that were refused are unknown. The next call
        // that fails in this way will show them.
        model.inspect(|model| self.ban_for(worker, model, failure, now));
    }

    /// Takes a model out of service where a failure calls for that.
    fn ban_for(&mut self, worker: WorkerId, model: &Model, failure: &Failure, now: Time) {
        let route = self.limiter.route(&model.id);
        let until = match failure.recovery() {
            Recovery::Retry(FailureKind::Overloaded) => return,
            Recovery::Retry(FailureKind::Unreachable) => {
                self.limiter.has_answered(route).then_some(now + OUTAGE_PAUSE_SECONDS)
            }
            Recovery::Retry(_) if self.is_sicker_than_others(worker, model, now) => {
                Some(now + SICK_PAUSE_SECONDS)
            }
            Recovery::StopModel | Recovery::StopAccount => None,
            _ => return,
        };
        let only_with = (failure.recovery() == Recovery::StopModel).then(|| model.settings.clone());
        let ban = Ban { reason: failure.message.clone(), until, only_with };
        // An empty account is empty for every worker.
        self.fleet.ban((failure.kind != FailureKind::NoCredit).then_some(worker), &model.id, &ban);
    }

    /// Counts a fault, and says whether this worker's server fails while another worker's does not.
    /// That is never so for a hosted model, where all workers reach the same server.
    fn is_sicker_than_others(&mut self, worker: WorkerId, model: &Model, now: Time) -> bool {
        let faults = self.fleet.update(worker, |worker| {
            let faults = worker.faults.entry(model.id.clone()).or_default();
            *faults += 1;
            *faults
        });
        let mut others = self.fleet.iter().filter(|(_, other)| other.serves(model.into(), now));
        !model.provider().hosted
            && faults >= Some(SICK_FAULTS)
            && others.any(|(_, other)| !other.faults.contains_key(&model.id))
    }

    /// Batches of a cancelled run are still collected: they were paid for.
    pub(super) fn advance_batches(&mut self, now: Time) {
        let mut due = Vec::new();
        for run in self.runs.values_mut().filter(|run| !run.batches.is_empty()) {
            let is_fed = |target: TargetId| {
                let (target, mut lanes) =
                    (&run.plan.targets[target], run.plan.lanes.iter_enumerated());
                lanes.any(|(id, lane)| {
                    let load = self.leases.load(Holder::Lane(run.id, id));
                    let feeds = target.role != Role::Tested
                        || run.plan.model(lane.target).name == target.model.name;
                    feeds && load.of(Phase::Preparing) + load.of(Phase::Calling) > 0
                })
            };
            let tags = run.batches.advance(is_fed, now, &mut self.out.writes);
            due.extend(tags.into_iter().map(|tag| (run.id, tag)));
        }
        for (id, tag) in due {
            let open = || self.runs.values().flat_map(|run| run.batches.open.values());
            let has_room = |worker| {
                open().filter(|it| it.worker == Some(worker)).count() < BATCH_JOBS_PER_WORKER
            };
            let model = &self.runs[&id].batches.open[&tag].model;
            let worker = self
                .fleet
                .iter()
                .find(|(id, worker)| worker.serves(model.into(), now) && has_room(*id));
            if let (Some((worker, _)), Some(run)) = (worker, self.runs.get_mut(&id))
                && let Some(stage) = run.batches.start_job(&tag, worker)
            {
                let session = self.fleet.session(worker);
                self.out
                    .spec(session.filter(|_| self.fleet.lacks_spec(worker, id, run.version)), run);
                self.out.batch_job(session, run, tag, stage);
            }
        }
    }

    pub(super) fn batch_news(
        &mut self,
        worker: WorkerId,
        (id, tag): (RunId, &str),
        news: News,
        lines: Vec<(Digest, BatchLine)>,
        failure: Option<Failure>,
        now: Time,
    ) -> Option<()> {
        let run = self.runs.get_mut(&id)?;
        if matches!(news, News::Pending(_)) && run.batches.revive(tag) {
            run.hold(tag);
        }
        let (batch, retries) = (run.batches.open.get(tag)?, run.plan.spec.grid.retries);
        let (billed, model, is_late) =
            (BilledModel::new(&batch.role, &batch.model), batch.model.clone(), batch.is_late);
        let worst_each = batch.reserved_usd / batch.keys.len() as f64;
        let is_full = failure.as_ref().is_some_and(|it| it.kind == FailureKind::QueueFull);
        if let Some(failure) = &failure {
            tracing::warn!(batch = tag, model = billed.id, "{}", failure.message);
            let is_outside_the_batch = is_full
                || matches!(
                    failure.recovery(),
                    Recovery::Wait(_)
                        | Recovery::Retry(FailureKind::Unreachable)
                        | Recovery::StopModel
                        | Recovery::StopAccount
                );
            let is_refused = !matches!(batch.stage, Stage::Bought(_)) && !is_outside_the_batch;
            // A full queue is waited out, unless one request alone may be too much for it.
            let costs_a_try =
                is_refused || (is_full && batch.keys.len() == 1 && run.batches.open.len() == 1);
            for key in batch.keys.iter().filter(|_| costs_a_try) {
                run.purchases.fail_in_batch(*key, failure.clone(), retries);
            }
        }
        for (key, line) in lines {
            match line {
                BatchLine::Reply(reply, json) => run.store_reply(
                    key,
                    (&billed, Some(&model)),
                    (&reply, json),
                    is_late,
                    &mut self.out.writes,
                ),
                BatchLine::Failed { failure, retry } => {
                    run.ledger.add_in_doubt(if failure.may_be_billed() { worst_each } else { 0.0 });
                    run.purchases.fail_in_batch(key, failure, if retry { retries } else { 0 })
                }
            }
        }
        let news = match (news, &failure) {
            _ if is_full => News::QueueFull,
            (News::Absent, None) => News::Unlisted,
            (news, _) => news,
        };
        let is_absent = matches!(news, News::Absent);
        if let Some(closed) = run.batches.learn(tag, news, now, &mut self.out.writes) {
            let is_lost = is_absent && matches!(closed.stage, Stage::Bought(_));
            run.free(&closed);
            if is_lost {
                run.ledger.add_in_doubt(closed.reserved_usd);
                return Some(());
            }
        }
        failure.map(|failure| self.ban_for(worker, &model, &failure, now))
    }
}

fn never_fits(model_id: &str, tokens: f64, limit: f64) -> Failure {
    let reason = format!(
        "the request counts about {tokens:.0} tokens, more than the limit of {limit:.0} tokens a \
         minute for {model_id}; raise the limit, or shorten the prompt or `max_tokens`"
    );
    Failure::other(reason)
}
