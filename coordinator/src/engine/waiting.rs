//! What each cell waits for, and whether anything more can come of a run.

use std::collections::BTreeSet;

use evalsweep_core::{CellId, labelled};
use evalsweep_proto::v1::{RunState, WaitReason};
use index_vec::IndexVec;

use super::{
    View,
    fleet::{PinnedModel, Reach},
    leases::{Holder, Phase},
    placement,
    queue::UnitState,
    run::Run,
};
use crate::{limiter::LONG_PAUSE, plan::TargetId};

/// A model shows the first of these that any of its cells has. Those after `None` are shown only
/// while none of its cells is running.
const MOST_PRESSING_FIRST: [WaitReason; 11] = [
    WaitReason::Paused,
    WaitReason::NoWorker,
    WaitReason::Gpu,
    WaitReason::Refused,
    WaitReason::Batch,
    WaitReason::Budget,
    WaitReason::Limit,
    WaitReason::Others,
    WaitReason::None,
    WaitReason::Turn,
    WaitReason::Look,
];

#[derive(Clone, Default)]
pub struct Wait {
    pub reason: WaitReason,
    pub sentence: String,
}

impl Wait {
    fn new(reason: WaitReason, sentence: String) -> Self {
        Self { reason, sentence }
    }

    pub fn most_pressing<'a>(waits: impl Iterator<Item = &'a Self>) -> Self {
        let rank = |wait: &&Self| MOST_PRESSING_FIRST.iter().position(|it| *it == wait.reason);
        waits.min_by_key(rank).cloned().unwrap_or_default()
    }
}

impl View<'_> {
    pub(super) fn state(self, run: &Run) -> RunState {
        let is_idle = self.leases.load(Holder::Run(run.id)).total() == 0;
        if run.is_finished() && !run.plan.lanes.is_empty() {
            RunState::Finished
        } else if run.record.cancelled {
            RunState::Cancelled
        } else if run.dormant
            || (is_idle && run.plan.spec.cells.indices().all(|it| self.is_stuck(run, it)))
        {
            RunState::Stopped
        } else {
            RunState::Running
        }
    }

    /// The targets that a cell's waiting units need. While it replays, it may not need its own.
    fn needs(self, run: &Run, cell: CellId) -> impl Iterator<Item = TargetId> {
        let unit = run.plan.units_of(cell).start;
        own_and_queued(run, cell, self.needs_own(run, cell))
            .flat_map(move |target| [target].into_iter().chain(run.called_by(target, unit)))
    }

    fn needs_own(self, run: &Run, cell: CellId) -> bool {
        run.queue.has_fresh(cell) && !(run.queue.is_replaying(cell) && self.workers_up() > 0)
    }

    /// Whether the cell can do nothing more by itself until the run is submitted again. One that a
    /// rule holds back cannot: it goes on only if other cells do.
    fn is_stuck(self, run: &Run, cell: CellId) -> bool {
        let is_refused =
            |callee: PinnedModel| matches!(self.fleet.reach(callee, self.now), Reach::Refused(_));
        let unit = run.plan.units_of(cell).start;
        let is_blocked = |target| {
            [target]
                .into_iter()
                .chain(run.called_by(target, unit))
                .any(|it| is_refused(run.callee(it)))
        };
        // Parked units wake when their call ends, unless it is in a batch that nobody may collect.
        let will_wake = run.queue.counts(cell).of(UnitState::Parked) > 0
            && (run.batches.is_empty()
                || !run.batches.models().all(|model| is_refused(model.into())));
        run.queue.counts(cell).remaining() == 0
            || (!will_wake
                && !run.queue.is_replaying(cell)
                && own_and_queued(run, cell, self.needs_own(run, cell)).all(is_blocked))
    }

    /// A cell with units left and none of them running always has a reason.
    pub(super) fn waits(self, run: &Run) -> IndexVec<CellId, Wait> {
        let mut waits = IndexVec::from_iter(run.plan.spec.cells.iter().map(|_| Wait::default()));
        for (id, lane) in run.plan.lanes.iter_enumerated().filter(|_| run.is_active()) {
            let is_idle = self.leases.load(Holder::Lane(run.id, id)).total() == 0;
            let spares_budget = is_idle && placement::waits_for_others(self, run, id);
            for &cell in lane.cells.iter().filter(|cell| run.queue.counts(**cell).remaining() > 0) {
                waits[cell] = self.wait(run, cell, spares_budget).unwrap_or_default();
            }
        }
        waits
    }

    fn wait(self, run: &Run, cell: CellId, spares_budget: bool) -> Option<Wait> {
        let (own, counts) = (run.plan.tested(cell), run.queue.counts(cell));
        let (name, is_parked) = (&run.plan.model(own).name, counts.of(UnitState::Parked) > 0);
        // A pause is not the reason where lifting it would not help: the budget or a refusal is.
        let is_only_held = counts.of(UnitState::Held) == counts.remaining()
            && !run.queue.lane_of(cell).is_out_of_budget();
        let pause_matters = is_only_held || !self.is_stuck(run, cell);
        let needs_own =
            (pause_matters && run.is_paused(own)) || (is_parked && !run.queue.is_replaying(cell));
        let mut needs = needs_own.then_some(own).into_iter().chain(self.needs(run, cell));
        if let Some(wait) = needs.find_map(|target| self.why_uncallable(run, target, pause_matters))
        {
            return Some(wait);
        }
        let free_at =
            self.needs(run, cell).chain([own]).map(|it| self.limiter.free_at(run.routes[it]));
        let limited_for = free_at.fold(0.0, f64::max) - self.now;
        let (reason, what) = if is_parked && !run.batches.is_empty() {
            (WaitReason::Batch, "a provider batch".to_owned())
        } else if run.queue.lane_of(cell).is_out_of_budget() {
            let budget = run.plan.spec.grid.budget_usd.unwrap_or_default();
            let sentence = format!(
                "{name} is stopped: what is left of the budget of ${budget} might not cover its \
                 next call; raise `budget_usd` or lower `max_tokens`, and run again"
            );
            return Some(Wait::new(WaitReason::Budget, sentence));
        } else if counts.of(UnitState::Held) == counts.remaining() {
            let models =
                run.stopping.awaited(cell).take(3).map(|it| &run.plan.spec.cells[it].model);
            let names =
                BTreeSet::from_iter(models.map(|model| labelled(&model.name, &model.sweep)));
            (
                WaitReason::Look,
                format!("the race's next look, which needs {}", Vec::from_iter(names).join(", ")),
            )
        } else if limited_for > LONG_PAUSE {
            let left = match limited_for < 5400.0 {
                true => format!("{:.0} min", (limited_for / 60.0).ceil()),
                false => format!("{:.1} h", limited_for / 3600.0),
            };
            (
                WaitReason::Limit,
                format!("its rate limit, for up to {left} more; running it again tries a call now"),
            )
        } else if limited_for > 0.0 && self.is_asking(run, cell) {
            (WaitReason::Limit, "its rate limit".to_owned())
        } else if spares_budget {
            (WaitReason::Others, "slower models, since the budget is short".to_owned())
        } else if counts.running() > 0 {
            return None;
        } else if self.fleet.awaits_workers() {
            (
                WaitReason::Turn,
                "the previous coordinator's workers to report their calls".to_owned(),
            )
        } else if let Some((program, _)) = run.queue.queued(cell).find(|(target, _)| {
            !self
                .fleet
                .iter()
                .any(|it| self.is_fit(it, run, run.plan.units_of(cell).start, *target))
        }) {
            (
                WaitReason::NoWorker,
                format!(
                    "a worker that has both {} and all the models that it calls",
                    run.plan.model(program).id
                ),
            )
        } else if is_parked {
            (WaitReason::Turn, "a reply that another unit is buying".to_owned())
        } else {
            (WaitReason::Turn, "a free slot".to_owned())
        };
        Some(Wait::new(reason, format!("{name} is waiting for {what}")))
    }

    /// Whether a unit of the cell's model has asked for a call and had no answer.
    fn is_asking(self, run: &Run, cell: CellId) -> bool {
        self.leases.load(Holder::Lane(run.id, run.plan.lane(cell))).of(Phase::Asking) > 0
    }

    fn why_uncallable(self, run: &Run, target: TargetId, pause_matters: bool) -> Option<Wait> {
        let model = run.plan.model(target);
        let id = &model.id;
        if pause_matters && run.is_paused(target) {
            let sentence = format!("{} is paused; `evalsweep resume` releases it", model.name);
            return Some(Wait::new(WaitReason::Paused, sentence));
        }
        Some(match self.fleet.reach(run.callee(target), self.now) {
            Reach::Served => return None,
            Reach::Loadable(true) => Wait::new(WaitReason::Gpu, format!("{id} is loading")),
            Reach::Loadable(false) => {
                Wait::new(WaitReason::Gpu, format!("{id} is waiting for a GPU"))
            }
            Reach::Refused(cause) => Wait::new(
                WaitReason::Refused,
                format!("{} is stopped: {cause}", labelled(id, &model.sweep)),
            ),
            Reach::Nobody(cause) => {
                let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                Wait::new(WaitReason::NoWorker, format!("no worker serves {id}{cause}"))
            }
        })
    }
}

fn own_and_queued(run: &Run, cell: CellId, needs_own: bool) -> impl Iterator<Item = TargetId> {
    needs_own
        .then(|| run.plan.tested(cell))
        .into_iter()
        .chain(run.queue.queued(cell).map(|(target, _)| target))
}
