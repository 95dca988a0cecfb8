//! Keeps each model's replies to one identity: a program's code, a server's weights or a provider's
//! snapshot. The first one seen is pinned. An edited program is then asked anew, and anything else
//! that has changed is refused.

use std::collections::BTreeMap;

use evalsweep_core::{Digest, Hasher, Labels, Model, Outcome, Reply, identity, labelled};
use serde::{Deserialize, Serialize};

use super::{
    CommandError,
    fleet::{Fleet, PinnedModel},
    run::Run,
};
use crate::{
    ledger::BilledModel,
    plan::{Plan, TargetId},
    store::Write,
};

pub const DOCUMENT: &str = "weights";

/// By model id, and then by revision.
#[derive(Default, Serialize, Deserialize)]
pub struct Pins(BTreeMap<String, BTreeMap<String, String>>);

fn revision(model: &Model) -> &str {
    model.settings.revision.as_deref().unwrap_or_default()
}

/// Where a reply of another snapshot is kept. It was paid for, and serves under `any_weights`.
pub fn key_aside(key: Digest) -> Digest {
    Hasher::new("reply of another snapshot").digest(key).finish()
}

impl Pins {
    fn of<'a>(&'a self, model: &'a Model) -> Option<&'a str> {
        match revision(model) {
            _ if model.any_weights => None,
            code if identity::is_code(code) => Some(code),
            stated => self.0.get(&model.id)?.get(stated).map(String::as_str),
        }
    }
}

impl Run {
    pub fn callee(&self, target: TargetId) -> PinnedModel<'_> {
        let model = self.plan.model(target);
        let refusal = self.refusals.get(&model.id).map(String::as_str);
        PinnedModel { model, weights: self.pins.of(model), refusal }
    }

    /// Stops calling the model until the run is submitted again.
    pub fn refuse(&mut self, target: TargetId, reason: String) {
        self.refusals.entry(self.plan.model(target).id.clone()).or_insert(reason);
    }

    /// Records the identity that first answers for a model, or one that says more of the same.
    pub fn pin(&mut self, target: TargetId, seen: &str, writes: &mut Vec<Write>) {
        let model = self.plan.model(target);
        let says_more =
            |pinned: &str| pinned.len() < seen.len() && identity::are_same(pinned, seen);
        // A program's stated revision stands for its code.
        let is_exempt =
            model.any_weights || (identity::is_code(seen) && !revision(model).is_empty());
        if !is_exempt && self.pins.of(model).is_none_or(says_more) {
            let by_revision = self.pins.0.entry(model.id.clone()).or_default();
            by_revision.insert(revision(model).to_owned(), seen.to_owned());
            writes.push(Write::document(self.id, DOCUMENT, &self.pins));
        }
    }

    /// On a submission. A model with no reply may be served by anything, and one with replies of
    /// unknown origin is taken to have had what is served now.
    pub fn review_pins(&mut self, fleet: &Fleet, writes: &mut Vec<Write>) {
        let has_replies = |run: &Self, id: &str| run.ledger.reused() > 0 || run.ledger.has_paid(id);
        let (mut pins, is_buying) = (std::mem::take(&mut self.pins), self.purchases.is_buying());
        let before = pins.0.len();
        pins.0.retain(|id, _| is_buying || has_replies(self, id));
        writes.extend((pins.0.len() < before).then(|| Write::document(self.id, DOCUMENT, &pins)));
        self.pins = pins;
        self.refusals.clear();
        for target in self.plan.targets.indices() {
            let model = self.plan.model(target);
            if let ([only], true) = (&fleet.identities(model)[..], has_replies(self, &model.id)) {
                self.pin(target, only, writes);
            }
        }
    }

    /// The plan that is to replace this run's, with a revision for each program that is not what
    /// first answered.
    pub fn with_edits(&self, plan: Plan, fleet: &Fleet) -> Plan {
        let earlier = self.revisions();
        let edited = |model: &Model| {
            let revision = match (&fleet.identities(model)[..], self.pins.of(model)) {
                ([code], Some(pinned)) if identity::is_code(code) => {
                    (*code != pinned).then_some(*code)
                }
                _ => earlier.get(&model.id).map(String::as_str),
            };
            Some((model.id.clone(), revision?.to_owned()))
        };
        let models = plan.targets.iter().map(|target| &target.model);
        let revisions = models.filter(|it| revision(it).is_empty()).filter_map(edited).collect();
        plan.revised(&revisions)
    }

    /// By id, those that edited programs have been given.
    pub fn revisions(&self) -> BTreeMap<String, String> {
        let models = self.plan.targets.iter().map(|target| &target.model);
        let edited = models.filter(|model| identity::is_code(revision(model)));
        edited.map(|model| (model.id.clone(), revision(model).to_owned())).collect()
    }

    /// By the names that results give the models.
    pub fn identities(&self) -> impl Iterator<Item = (String, String)> {
        self.plan
            .targets
            .iter()
            .take(self.plan.spec.grid.models.len() + self.plan.spec.grid.helpers.len())
            .filter_map(|target| {
                let Model { name, sweep, .. } = &target.model;
                let sweep: Labels =
                    sweep.clone().into_iter().filter(|(axis, _)| axis == "revision").collect();
                Some((labelled(name, &sweep), self.pins.of(&target.model)?.to_owned()))
            })
    }

    /// Whether the reply is of the snapshot that is pinned. If not, its model stops.
    pub fn is_of_its_snapshot(
        &mut self,
        billed: &BilledModel,
        reply: &Reply,
        writes: &mut Vec<Write>,
    ) -> bool {
        let named = |it: &TargetId| billed.is(&self.plan.targets[*it].role, self.plan.model(*it));
        let is_named = !reply.served_model.is_empty();
        let Some(target) = self.plan.targets.indices().filter(|_| is_named).find(named) else {
            return true;
        };
        let seen = identity::of_snapshot(&reply.served_model);
        self.pin(target, &seen, writes);
        let is_other = |pinned: &&str| identity::is_snapshot(pinned) && *pinned != seen;
        let Some(pinned) = self.callee(target).weights.filter(is_other) else { return true };
        let reason = format!(
            "this run's replies came from the {pinned}, but now the {seen} answers; name one of them \
             as the model's id, or give it a new `revision` to ask anew (`any_weights = true` mixes them)"
        );
        self.refuse(target, reason);
        false
    }

    /// Whether a unit's result was made from a reply that has been set aside.
    pub fn rests_on_other_snapshot(&self, outcome_json: &[u8]) -> bool {
        let is_aside = |outcome: Outcome| {
            outcome.calls.iter().any(|call| !self.purchases.stored().contains(&call.key))
        };
        !self.refusals.is_empty() && serde_json::from_slice(outcome_json).is_ok_and(is_aside)
    }

    /// Takes the pins of replies that are imported. If those are of another run, they must agree.
    pub fn import_pins(
        &mut self,
        other: Pins,
        is_own: bool,
        writes: &mut Vec<Write>,
    ) -> Result<(), CommandError> {
        let mut new = Vec::new();
        for (id, by_revision) in other.0 {
            for (revision, theirs) in by_revision {
                let is_mixed =
                    self.plan.targets.iter().any(|it| it.model.id == id && it.model.any_weights);
                match self.pins.0.get(&id).and_then(|it| it.get(&revision)) {
                    None => new.push((id.clone(), revision, theirs)),
                    Some(ours) if is_own || is_mixed || identity::are_same(ours, &theirs) => {}
                    Some(ours) => {
                        return Err(CommandError::OtherIdentity { id, ours: ours.clone(), theirs });
                    }
                }
            }
        }
        for (id, revision, pin) in new {
            self.pins.0.entry(id).or_default().insert(revision, pin);
        }
        writes.push(Write::document(self.id, DOCUMENT, &self.pins));
        Ok(())
    }
}

impl Fleet {
    /// The distinct identities that workers have under the model's name.
    fn identities(&self, model: &Model) -> Vec<&str> {
        let mut distinct = Vec::<&str>::new();
        for offered in self.iter().filter_map(|(_, worker)| worker.weights(model)) {
            // Of a program only the present code counts, and none where a revision is stated.
            let current = match offered.first() {
                Some(code) if identity::is_code(code) => {
                    &offered[..usize::from(revision(model).is_empty())]
                }
                _ => offered,
            };
            for seen in current {
                if !distinct.iter().any(|known| identity::are_same(known, seen)) {
                    distinct.push(seen);
                }
            }
        }
        distinct
    }

    /// Why the model cannot start, if nothing tells which of several identities is meant.
    pub fn several_identities(&self, callee: PinnedModel) -> Option<String> {
        let (model, id) = (callee.model, &callee.model.id);
        if callee.weights.is_some() || model.any_weights {
            return None;
        }
        let [first, second, ..] = self.identities(model)[..] else { return None };
        Some(match identity::is_code(first) {
            true => format!(
                "workers run different commands or code as {id} (`{first}` and `{second}`); make them \
                 alike, or give the model a `revision` if they answer alike"
            ),
            false => format!(
                "the servers of {id} have different weights, `{first}` and `{second}`; give them \
                 different names (`any_weights = true` if the two are copies)"
            ),
        })
    }

    /// Why the model cannot go on, if all that workers have under its name is something else.
    pub fn other_identity(&self, callee: PinnedModel) -> Option<String> {
        let (pinned, id) = (callee.weights?, &callee.model.id);
        let found =
            Vec::from_iter(self.iter().filter_map(|(_, worker)| worker.weights(callee.model)));
        let other =
            found.first()?.first().filter(|_| !found.iter().any(|it| callee.accepts(it)))?;
        Some(match identity::is_code(other) {
            true => format!(
                "the program of {id} was edited during the run, from `{pinned}` to `{other}`; run it \
                 again to ask the edited one anew"
            ),
            false => format!(
                "this run's replies of {id} came from `{pinned}`, but its server now has `{other}`; serve \
                 those weights again, or give the model a new `revision` to ask anew (`any_weights = true` \
                 if the two are copies)"
            ),
        })
    }
}
