//! Runs one unit from its assignment to its result.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc};

use crate::Endpoints;
use evalsweep_core::{
    Calls, Cell, Digest, Failure, ItemRecord, Model, Outcome, Procedure, Request, Role, RunSpec,
    SpecError, Status, TaskSpec, Unit, Verdict,
};
use evalsweep_generators::JobRunner;
use evalsweep_proto::v1::{self, Assign, Finished, report::Kind};
use evalsweep_tasks::Task;
use futures::FutureExt;

use crate::{Shared, calls::LiveCalls, offers};

/// A run's spec, made ready to run units with.
pub struct LoadedRun {
    namespace: String,
    pub spec: RunSpec,
    /// By dataset. An error ends each of its units, with that as the detail.
    procedures: Vec<Result<Box<dyn Procedure>, String>>,
    /// By cell.
    callees: Vec<BTreeMap<Role, Arc<Callee>>>,
}

pub struct Callee {
    pub model: Model,
    pub identity: Digest,
    /// See [`Callee::keys`].
    trusts_plain_keys: bool,
}

impl Callee {
    /// The key to buy a reply under, and another under which one may be stored.
    ///
    /// Format 1 stored a program's replies under the plain key, which names the item only where no
    /// other asks the same. A worker without the endpoint cannot tell a program from a server, but
    /// buys nothing.
    pub fn keys(&self, request: &Request, endpoints: &Endpoints) -> (Digest, Option<Digest>) {
        let plain = request.key(self.identity);
        let is_program =
            request.material().map_or(Some(false), |_| endpoints.is_program(&self.model));
        match (is_program != Some(false)).then(|| request.program_key(plain)).flatten() {
            Some(own) => (own, (self.trusts_plain_keys || is_program.is_none()).then_some(plain)),
            None => (plain, None),
        }
    }
}

fn procedure(task: &TaskSpec) -> Result<Box<dyn Procedure>, String> {
    Ok(match JobRunner::of(task) {
        Some(jobs) => Box::new(jobs?),
        None => Box::new(Task::new(task).map_err(|error| error.to_string())?),
    })
}

impl LoadedRun {
    pub fn new(order: v1::Spec) -> Result<Self, SpecError> {
        let spec = RunSpec::from_json(&order.spec_json)?;
        let callees = |cell: &Cell| {
            let alike = spec.datasets.iter().filter(|other| other.task == cell.dataset.task);
            let trusts_plain_keys = cell.dataset.distinct_questions && alike.count() == 1;
            let callee = |(role, model): (&Role, &Model)| {
                (
                    role.clone(),
                    Callee { model: model.clone(), identity: model.identity(), trusts_plain_keys }
                        .into(),
                )
            };
            [(&Role::Tested, &*cell.model)].into_iter().chain(&*cell.helpers).map(callee).collect()
        };
        let procedures = spec.datasets.iter().map(|dataset| procedure(&dataset.task)).collect();
        let callees = spec.cells.iter().map(callees).collect();
        Ok(Self { namespace: order.namespace, procedures, callees, spec })
    }

    pub fn waits_in_place(&self, assign: &Assign) -> bool {
        let procedure = self.cell(assign).map(|cell| &self.procedures[cell.position.dataset]);
        matches!(procedure, Some(Ok(procedure)) if procedure.waits_in_place())
    }

    fn cell(&self, assign: &Assign) -> Option<&Cell> {
        self.spec.cells.get(assign.cell as usize)
    }

    pub fn callee(&self, assign: &Assign, role: &Role) -> Result<&Arc<Callee>, Failure> {
        let callee = self.callees.get(assign.cell as usize).and_then(|callees| callees.get(role));
        callee.ok_or_else(|| Failure::other(format!("the grid has no {role}")))
    }
}

pub async fn run(shared: Arc<Shared>, loaded: Arc<LoadedRun>, assign: Assign) {
    let calls = LiveCalls::new(&shared, &loaded, &assign);
    let mut outcome = conclude(&shared, &loaded, &assign, &calls).await;
    outcome.calls = calls.into_charges();
    let verdict = &outcome.verdict;
    let model = loaded.cell(&assign).map(|cell| &cell.model);
    let window = model.and_then(|model| model.window.max(offers::window(&shared, &model.id)));
    shared.outbox.report(Kind::Finished(Finished {
        lease: assign.lease,
        run: assign.run,
        unit: assign.unit,
        key: assign.key,
        outcome_json: serde_json::to_vec(&outcome).expect("an outcome is a plain struct").into(),
        status: verdict.status.name().into(),
        error: if verdict.status == Status::Error { verdict.detail.clone() } else { String::new() },
        next_attempt: verdict.next_attempt,
        window: window.unwrap_or(0),
        score: verdict.score.unwrap_or(0.0) as f32,
    }));
}

/// Whatever goes wrong, a panic included, becomes an `error` that says so.
pub async fn conclude(
    shared: &Shared,
    loaded: &LoadedRun,
    assign: &Assign,
    calls: &dyn Calls,
) -> Outcome {
    let record = match shared.items.record(&loaded.namespace, &assign.item).await {
        Ok(record) => record,
        Err(error) => {
            return Outcome { verdict: Verdict::error(error.to_string()), ..Outcome::default() };
        }
    };
    let program = AssertUnwindSafe(program(shared, loaded, assign, &record, calls)).catch_unwind();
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
    loaded: &LoadedRun,
    assign: &Assign,
    record: &ItemRecord,
    calls: &dyn Calls,
) -> Result<Verdict, String> {
    if !assign.give_up.is_empty() {
        return Err(assign.give_up.clone());
    }
    let cell = loaded.cell(assign).ok_or("the unit's cell is not in the grid")?;
    let procedure = loaded.procedures[cell.position.dataset].as_ref()?;
    let unit = Unit { first_attempt: assign.first_attempt, ..cell.unit(assign.seed, assign.copy) };
    let item =
        shared.items.item(&loaded.namespace, record).await.map_err(|error| error.to_string())?;
    Ok(procedure.run(&unit, &item, calls).await)
}
