//! Runs one unit from its assignment to its result.

use std::{
    collections::{BTreeMap, HashMap},
    panic::AssertUnwindSafe,
    sync::Arc,
};

use crate::Endpoints;
use bytes::Bytes;
use evalsweep_core::{
    Calls, Cell, Digest, Failure, Hasher, ItemRecord, Model, Outcome, Payload, Procedure,
    ProgramLine, Request, Role, RunSpec, SpecError, Status, TaskSpec, Unit, Verdict, text::Regex,
};
use evalsweep_generators::JobRunner;
use evalsweep_proto::v1::{self, Assign, Finished, report::Kind};
use evalsweep_tasks::Task;
use futures::FutureExt;
use parking_lot::Mutex;

use crate::{Shared, calls::LiveCalls, offers};

/// A run's spec, made ready to run units with.
pub struct LoadedRun {
    namespace: String,
    pub spec: RunSpec,
    /// By dataset. An error ends each of its units, with that as the detail.
    procedures: Vec<Result<Box<dyn Procedure>, String>>,
    /// By cell.
    callees: Vec<BTreeMap<Role, Arc<Callee>>>,
    /// Those that programs have called so far.
    of_programs: Mutex<HashMap<Digest, Arc<Callee>>>,
}

pub struct Callee {
    pub model: Model,
    pub identity: Digest,
    /// Set for a model that is not the grid's, which the coordinator must be told.
    pub model_json: Bytes,
    /// See [`evalsweep_core::Gateway::volatile`].
    pub volatile: Vec<Regex>,
    /// See [`Callee::keys`].
    trusts_plain_keys: bool,
}

impl Callee {
    fn new(model: Model) -> Self {
        let volatile =
            model.gateway.volatile.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect();
        Self {
            identity: model.identity(),
            model,
            model_json: Bytes::new(),
            volatile,
            trusts_plain_keys: false,
        }
    }
    /// The key to buy a reply under, and another under which one may be stored.
    ///
    /// Format 1 stored a program's replies under the plain key, which names the item only where no
    /// other asks the same. A worker without the endpoint cannot tell a program from a server, but
    /// buys nothing.
    pub fn keys(&self, request: &Request, endpoints: &Endpoints) -> (Digest, Option<Digest>) {
        let plain = request.key(self.identity);
        if let Some(own) = request.callees.and(request.program_key(plain)) {
            // A memory or a score that was stored without them was made with none of the grid's models.
            let is_shared = matches!(
                request.payload,
                Payload::Program(ProgramLine::Context { .. } | ProgramLine::Score { .. })
            );
            return (own, is_shared.then_some(plain));
        }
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
                (role.clone(), Callee { trusts_plain_keys, ..Callee::new(model.clone()) }.into())
            };
            [(&Role::Tested, &*cell.model)].into_iter().chain(&*cell.helpers).map(callee).collect()
        };
        let procedures = spec.datasets.iter().map(|dataset| procedure(&dataset.task)).collect();
        let callees = spec.cells.iter().map(callees).collect();
        Ok(Self {
            namespace: order.namespace,
            procedures,
            callees,
            of_programs: Mutex::default(),
            spec,
        })
    }

    /// One of the cell's models, as a program calls it.
    pub fn for_programs(&self, assign: &Assign, role: &Role) -> Option<Arc<Callee>> {
        let own = self.callee(assign, role).ok()?;
        let key =
            Hasher::new("of the cell").number(assign.cell.into()).text(&role.to_string()).finish();
        Some(Arc::clone(
            self.of_programs
                .lock()
                .entry(key)
                .or_insert_with(|| Callee::new(own.model.for_programs()).into()),
        ))
    }

    /// A model that a program has chosen itself.
    pub fn of_program(&self, key: Digest, model: impl FnOnce() -> Model) -> Arc<Callee> {
        let new = || {
            let model = model().for_programs();
            Callee { model_json: serde_json::json!(model).to_string().into(), ..Callee::new(model) }
                .into()
        };
        Arc::clone(self.of_programs.lock().entry(key).or_insert_with(new))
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
    let calls = LiveCalls::new(Arc::clone(&shared), Arc::clone(&loaded), assign.clone());
    let mut outcome = conclude(&shared, &loaded, &assign, &calls).await;

    let model = loaded.cell(&assign).map(|cell| &cell.model);
    let window = model.and_then(|model| model.window.max(offers::window(&shared, &model.id)));
    // A `too_long` with no window is asked again when the run is next submitted.
    let window = window.filter(|window| !calls.doubts_window(*window));
    outcome.calls = calls.into_charges();
    let verdict = &outcome.verdict;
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
