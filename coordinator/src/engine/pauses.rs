//! Pausing models. A paused model is called in no role: a tested model that is also the judge is
//! held as both.

use std::collections::BTreeSet;

use evalsweep_core::{Role, text::suggestion};

use super::{CommandError, Engine, run::Run};
use crate::{
    Time,
    plan::{Plan, Target, TargetId},
};

impl Run {
    pub fn is_paused(&self, target: TargetId) -> bool {
        self.record.paused.contains(&self.plan.model(target).name)
            || (self.record.all_paused && self.plan.is_chosen(target))
    }

    /// The names to hold in an edited plan. A pause follows its model to a new name or role.
    pub fn paused_in(&self, edited: &Plan) -> BTreeSet<String> {
        let (paused, others): (Vec<_>, Vec<_>) =
            self.plan.targets.indices().partition(|it| self.is_paused(*it));
        let ids = BTreeSet::from_iter(paused.into_iter().map(|it| &self.plan.model(it).id));
        let unpaused = BTreeSet::from_iter(others.into_iter().map(|it| &self.plan.model(it).name));
        let models = edited.targets.iter().map(|target| &target.model);
        let held = models.filter(|it| {
            self.record.all_paused || (ids.contains(&it.id) && !unpaused.contains(&it.name))
        });
        held.map(|model| &model.name).chain(&self.record.paused).cloned().collect()
    }
}

/// The names of the models that these names or ids mean, and of the helpers that are the same
/// models. With none, all names.
fn names_meant(plan: &Plan, written: &[String]) -> Result<BTreeSet<String>, CommandError> {
    let models = || plan.targets.iter().map(|target| &target.model);
    if let Some(unknown) =
        written.iter().find(|it| !models().any(|model| [&model.name, &model.id].contains(it)))
    {
        let suggestion =
            suggestion(unknown, BTreeSet::from_iter(models().map(|model| &*model.name)));
        return Err(CommandError::NoSuchModel { name: unknown.clone(), suggestion });
    }
    let is_named = |it: &&Target| {
        written.is_empty() || written.contains(&it.model.name) || written.contains(&it.model.id)
    };
    let ids = BTreeSet::from_iter(plan.targets.iter().filter(is_named).map(|it| &it.model.id));
    let meant = plan
        .targets
        .iter()
        .filter(|it| is_named(it) || (it.role != Role::Tested && ids.contains(&it.model.id)));
    Ok(meant.map(|target| target.model.name.clone()).collect())
}

impl Engine {
    /// Holds or releases these models, or all if none is named.
    pub fn pause(
        &mut self,
        name: &str,
        models: &[String],
        resume: bool,
        now: Time,
    ) -> Result<(), CommandError> {
        let run = self.view(now).find(name)?;
        if !self.view(now).is_running(name) {
            return Err(CommandError::NotRunning(name.to_owned()));
        }
        let meant = names_meant(&run.plan, models)?;
        // Units are recalled, since one of an agent or a generator would go on calling.
        if let Some(mut run) = self.take_run(run.id) {
            let record = &mut run.record;
            record.paused = match resume {
                true if models.is_empty() => BTreeSet::new(),
                true => &record.paused - &meant,
                false => &record.paused | &meant,
            };
            record.all_paused = !resume && (record.all_paused || models.is_empty());
            run.save_record(&mut self.out.writes);
            self.runs.insert(run.id, run);
        }
        Ok(())
    }
}
