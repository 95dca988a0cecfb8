//! What the engine learns of programs that call models themselves.
//!
//! Such a call waits in place, since the program's line is dear to restart. So a line goes only to
//! a worker that has every model which its program has called so far.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use evalsweep_core::{Hasher, Model, Role};
use foldhash::HashMap;

use super::{
    View,
    fleet::{Worker, WorkerId},
    run::Run,
};
use crate::{
    limiter::Limiter,
    plan::{Target, TargetId, UnitId},
};

/// A program that makes names up must not fill the coordinator's memory.
const MOST_CHOSEN: usize = 1000;

#[derive(Default)]
pub struct OwnCalls {
    /// The models that programs have chosen themselves, as their workers spelt them.
    chosen: HashMap<(Role, Bytes), TargetId>,
    /// By a program's target: the roles of the grid that it has called, and its chosen models.
    called: HashMap<TargetId, (BTreeSet<Role>, BTreeSet<TargetId>)>,
}

impl Run {
    /// The target for a model that is not in the spec. It is added to the plan when it is first named.
    pub fn chosen_target(
        &mut self,
        role: &Role,
        model_json: &Bytes,
        limiter: &mut Limiter,
    ) -> Option<TargetId> {
        let key = (role.clone(), model_json.clone());
        if let Some(known) = self.own_calls.chosen.get(&key) {
            return Some(*known);
        }
        let model: Model = serde_json::from_slice(model_json)
            .ok()
            .filter(|_| self.own_calls.chosen.len() < MOST_CHOSEN)?;
        self.routes.push(limiter.route(&model.id));
        self.ledger.reprice(&model);
        let target =
            Arc::make_mut(&mut self.plan).targets.push(Target { role: role.clone(), model });
        self.own_calls.chosen.insert(key, target);
        Some(target)
    }

    pub fn note_own_call(&mut self, program: TargetId, target: TargetId) {
        let (roles, chosen) = self.own_calls.called.entry(program).or_default();
        match self.plan.is_chosen(target) {
            true => chosen.insert(target),
            false => roles.insert(self.plan.targets[target].role.clone()),
        };
    }

    /// The models that a worker needs beside this target, if that is a program.
    pub fn called_by(&self, target: TargetId, unit: UnitId) -> impl Iterator<Item = TargetId> {
        self.own_calls.called.get(&target).into_iter().flat_map(move |(roles, chosen)| {
            roles
                .iter()
                .filter_map(move |role| self.plan.target(unit, role))
                .chain(chosen.iter().copied())
        })
    }
}

impl View<'_> {
    /// Whether the worker may call the target for this unit, limits aside.
    pub(super) fn is_fit(
        self,
        (id, worker): (WorkerId, &Worker),
        run: &Run,
        unit: UnitId,
        target: TargetId,
    ) -> bool {
        let has_all = |worker: &Worker| {
            [target]
                .into_iter()
                .chain(run.called_by(target, unit))
                .all(|it| worker.serves(run.callee(it), self.now))
        };
        // A memory system builds each cluster's memory on one worker, the same for every model.
        let is_keeper = || {
            let draw = |id: &WorkerId| {
                Hasher::new("keeper").number(id.0).number(run.plan.cluster(unit).into()).finish()
            };
            self.fleet.iter().filter(|(_, it)| has_all(it)).map(|(id, _)| id).max_by_key(draw)
                == Some(id)
        };
        let role = &run.plan.targets[target].role;
        let is_memory = matches!(role, Role::Program(_))
            && !run.plan.is_chosen(target)
            && run.plan.cell(unit).mode.memory().as_ref() == Some(role);
        has_all(worker) && (!is_memory || is_keeper())
    }
}
