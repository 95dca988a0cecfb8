//! Runs one unit from its assignment to its result.

use std::{panic::AssertUnwindSafe, sync::Arc};

use evalsweep_grid::{
    Calls, Digest, ItemRecord, Model, Outcome, Role, RunSpec, Status, Unit, Verdict,
};
use evalsweep_proto::v1::{self, Assign, Finished, UnitStatus, report::Kind};
use evalsweep_tasks::Task;
use futures::FutureExt;

use crate::{Shared, calls::LiveCalls, offers};

/// A run's spec, made ready to run units with.
pub struct Plan {
    library: String,
    pub spec: RunSpec,
    /// By dataset. An error ends each of its units, with that as the detail.
    tasks: Vec<Result<Task, String>>,
    /// The grid's models and then its helpers, each with its identity.
    callees: Vec<Arc<Callee>>,
}

pub struct Callee {
    pub role: Role,
    pub model: Model,
    pub identity: Digest,
}

impl Plan {
    pub fn new(plan: v1::Plan) -> Self {
        // The coordinator has read the same JSON with the same protocol.
        let spec: RunSpec = serde_json::from_slice(&plan.spec_json).unwrap_or_default();
        let task =
            |dataset: &evalsweep_grid::Dataset| Task::new(&dataset.task).map_err(|e| e.to_string());
        let callee = |(role, model): (&Role, &Model)| {
            Arc::new(Callee {
                role: role.clone(),
                model: model.clone(),
                identity: model.identity(),
            })
        };
        let tested = spec.grid.models.iter().map(|model| (&Role::Tested, model));
        let callees = tested.chain(&spec.grid.helpers).map(callee).collect();
        Self {
            library: plan.library,
            tasks: spec.datasets.iter().map(task).collect(),
            callees,
            spec,
        }
    }

    pub fn callee(&self, assign: &Assign, role: &Role) -> Option<&Arc<Callee>> {
        match role {
            Role::Tested => self.callees.get(assign.model as usize),
            helper => self.callees.iter().find(|callee| callee.role == *helper),
        }
    }

    fn unit(&self, assign: &Assign) -> Option<Unit<'_>> {
        let grid = &self.spec.grid;
        Some(Unit {
            model: grid.models.get(assign.model as usize)?,
            mode: grid.context_modes.get(assign.mode as usize)?,
            helpers: &grid.helpers,
            seed: assign.seed,
            copy: assign.copy,
            first_attempt: assign.first_attempt,
        })
    }
}

pub async fn run(shared: Arc<Shared>, plan: Arc<Plan>, assign: Assign) {
    let calls = LiveCalls::new(&shared, &plan, &assign);
    let mut outcome = conclude(&shared, &plan, &assign, &calls).await;
    outcome.calls = calls.into_charges();
    let verdict = &outcome.verdict;
    let model = plan.unit(&assign).map(|unit| unit.model);
    let window = model.and_then(|model| model.window.max(offers::window(&shared, &model.id)));
    let status = match verdict.status {
        Status::Ok => UnitStatus::Ok,
        Status::NoAnswer => UnitStatus::NoAnswer,
        Status::TooLong => UnitStatus::TooLong,
        Status::Error => UnitStatus::Error,
    };
    shared.line.report(Kind::Finished(Finished {
        lease: assign.lease,
        run: assign.run,
        unit: assign.unit,
        key: assign.key,
        // Plain structs with text keys always serialise.
        outcome_json: serde_json::to_vec(&outcome).unwrap_or_default().into(),
        status: status.into(),
        error: if status == UnitStatus::Error { verdict.detail.clone() } else { String::new() },
        next_attempt: verdict.next_attempt,
        window: window.unwrap_or(0),
    }));
}

/// Whatever goes wrong, a panic included, becomes an `error` that says so.
pub async fn conclude(shared: &Shared, plan: &Plan, assign: &Assign, calls: &dyn Calls) -> Outcome {
    let record = match shared.items.record(&plan.library, &assign.item).await {
        Ok(record) => record,
        Err(error) => {
            return Outcome { verdict: Verdict::error(error.to_string()), ..Outcome::default() };
        }
    };
    let program = AssertUnwindSafe(program(shared, plan, assign, &record, calls)).catch_unwind();
    let crashed =
        |_| Err("evalsweep crashed on this unit; the worker's log has the details".into());
    let mut verdict = program.await.unwrap_or_else(crashed).unwrap_or_else(Verdict::error);
    for (tag, value) in &record.tags {
        verdict.tags.entry(tag.clone()).or_insert_with(|| value.clone());
    }
    Outcome {
        item_id: record.id.clone(),
        cluster: record.cluster.clone(),
        verdict,
        calls: Vec::new(),
    }
}

async fn program(
    shared: &Shared,
    plan: &Plan,
    assign: &Assign,
    record: &ItemRecord,
    calls: &dyn Calls,
) -> Result<Verdict, String> {
    if !assign.give_up.is_empty() {
        return Err(assign.give_up.clone());
    }
    let dataset = plan.spec.datasets.get(assign.dataset as usize);
    if let Some(dataset) = dataset.filter(|dataset| evalsweep_generators::is_job(&dataset.task)) {
        return Ok(evalsweep_generators::run_job(&dataset.task, &record.body, calls).await);
    }
    let planned = plan.unit(assign).zip(plan.tasks.get(assign.dataset as usize));
    let (unit, task) = planned.ok_or("this worker cannot read the grid; upgrade it")?;
    let item = shared.items.item(&plan.library, record).await.map_err(|error| error.to_string())?;
    Ok(task.as_ref()?.run(&unit, &item, calls).await)
}
