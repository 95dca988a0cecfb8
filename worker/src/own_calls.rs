//! The calls that a program makes through its gateway, as calls of the unit whose line it works on.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use evalsweep_core::{
    Charge, Digest, Failure, Model, Native, Payload, ProgramLine, Reply, Request, Role,
    provider::canonical_id, text,
};
use evalsweep_programs::{OwnCall, OwnCalls};
use parking_lot::Mutex;

use crate::{attempt::PreparedCall, unit::Callee};

const USUAL_MAX_CALLS: u32 = 1000;
/// A memory system may read each message of a long history by itself.
const MEMORY_MAX_CALLS: u32 = 100_000;
/// Of a request, this much is kept for people to read.
const ASKED_BYTES: usize = 4000;

pub struct LineCalls {
    line: Arc<PreparedCall>,
    tested: Option<Arc<Callee>>,
    /// A new one each time that the line is sent.
    state: Mutex<Arc<Mutex<State>>>,
}

#[derive(Default)]
struct State {
    /// For each request: how often it has been made, and those times that its client gave up on.
    repeats: HashMap<Digest, (u32, BTreeSet<u32>)>,
    charges: Vec<Charge>,
    cost_usd: f64,
    calls: u32,
}

/// Which repeat of its request a call is. If the client gives up, its next try gets the same
/// number, and so the reply that is already being bought.
struct Repeat<'a> {
    state: &'a Mutex<State>,
    request: Digest,
    number: u32,
}

impl Drop for Repeat<'_> {
    fn drop(&mut self) {
        self.state.lock().repeats.entry(self.request).or_default().1.insert(self.number);
    }
}

impl LineCalls {
    pub fn new(line: Arc<PreparedCall>) -> Self {
        let drives = matches!(line.request.role, Role::Program(_))
            && matches!(
                line.request.payload,
                Payload::Chat(_) | Payload::Program(ProgramLine::Run { .. })
            );
        let tested =
            line.unit.loaded.for_programs(&line.unit.assign, &Role::Tested).filter(|_| drives);
        Self { line, tested, state: Mutex::default() }
    }

    /// Adds the calls to the line's answer. Of a cost that the program states, only what is beyond
    /// theirs is left.
    pub fn settle(&self, result: &mut Result<Reply, Failure>) {
        let State { mut charges, cost_usd, .. } = std::mem::take(&mut *self.state.lock().lock());
        let usage = match result {
            Ok(reply) => Some(&mut reply.usage),
            Err(failure) => failure.usage.as_deref_mut(),
        };
        if let Some(usage) = usage.filter(|_| !charges.is_empty()) {
            let stated = self.line.callee.model.cost(usage, false);
            *usage = evalsweep_core::Usage {
                billed_usd: stated.map(|usd| (usd - cost_usd).max(0.0)),
                ..Default::default()
            };
        }
        if let Ok(reply) = result {
            charges.iter_mut().for_each(|charge| charge.builds = reply.builds);
            reply.calls = charges;
        }
    }

    /// The role that a call is made in, and its model.
    fn callee(&self, call: &OwnCall<'_>) -> Result<(Role, Arc<Callee>), Failure> {
        let (unit, name) = (&self.line.unit, call.model);
        let own = |callee| Ok((self.line.request.role.clone(), callee));
        if let Some(swapped) = self.line.callee.model.gateway.models.get(name) {
            return own(unit.loaded.of_program(swapped.identity(), || swapped.clone()));
        }
        let role = match name {
            "tested" => Role::Tested,
            "judge" | "summarizer" | "embedder" => Role::from(name.to_owned()),
            _ => {
                let is_known = |id: &String| {
                    id.split('/').next().is_some_and(|it| unit.shared.endpoints.has(it))
                };
                let id = canonical_id(name)
                    .filter(is_known)
                    .unwrap_or_else(|| format!("{}/{name}", call.api.vendor()));
                return own(unit.loaded.of_program(Digest::of(id.as_bytes()), || {
                    evalsweep_grid::named_model(&unit.loaded.spec.grid, &id)
                }));
            }
        };
        // A line's key covers only the models that its kind may call.
        let is_covered = match (&self.line.request.payload, &role) {
            (Payload::Program(ProgramLine::Context { .. }), role) => {
                matches!(role, Role::Summarizer | Role::Embedder)
            }
            (Payload::Program(ProgramLine::Score { .. }), role) => *role == Role::Judge,
            _ => self.tested.is_some(),
        };
        match unit.loaded.for_programs(&unit.assign, &role) {
            Some(callee) if is_covered => Ok((role, callee)),
            None if is_covered => Err(Failure::other(format!("the grid has no `{name}`; add one"))),
            _ => Err(Failure::other(format!(
                "`{name}` is not for this kind of program; name a model, or swap the name under its `models`"
            ))),
        }
    }

    fn number<'a>(&self, shared: &'a Mutex<State>, request: Digest) -> Result<Repeat<'a>, Failure> {
        let is_memory =
            matches!(self.line.request.payload, Payload::Program(ProgramLine::Context { .. }));
        let most = self.line.callee.model.gateway.max_calls.unwrap_or(if is_memory {
            MEMORY_MAX_CALLS
        } else {
            USUAL_MAX_CALLS
        });
        let mut state = shared.lock();
        state.calls += 1;
        if state.calls > most {
            return Err(Failure::other(format!(
                "it has made {most} calls for one line; if that is no loop, raise its `max_calls`"
            )));
        }
        let (made, given_up) = state.repeats.entry(request).or_default();
        let number = given_up.pop_first().unwrap_or_else(|| std::mem::replace(made, *made + 1));
        Ok(Repeat { state: shared, request, number })
    }
}

#[async_trait::async_trait]
impl OwnCalls for LineCalls {
    async fn call(&self, call: OwnCall<'_>) -> Result<Reply, Failure> {
        let ((role, callee), line) = (self.callee(&call)?, &self.line);
        if line.unit.shared.endpoints.is_program(&callee.model) == Some(true)
            || callee.model.is_built_in()
        {
            return Err(Failure::other(format!(
                "{} is no model that a program can call",
                callee.model.id
            )));
        }
        let native = Native {
            written: call.written,
            ..Native::new(call.api, call.body, &callee.model, &line.callee.volatile)
        };
        let asked = text::shorten(&native.latest_turns(), ASKED_BYTES).into_owned();
        // What has no randomness is the same under every seed.
        let sample =
            if call.api.generates() && !native.is_likelihood() { line.request.sample } else { 0 };
        let mut request = Request {
            role,
            payload: Payload::Native(native),
            sample,
            attempt: 0,
            live: true,
            callees: None,
        };
        let state = Arc::clone(&self.state.lock());
        let repeat = self.number(&state, request.key(callee.identity))?;
        request.attempt = repeat.number;
        let prepared = Arc::new(PreparedCall {
            asked,
            line: Some(Arc::clone(line)),
            ..line.unit.prepare(callee, request)
        });
        let recalled = || Failure::other("the run was paused or stopped, or its budget is spent");
        let (key, reply) = line
            .unit
            .recalled
            .run_until_cancelled(line.unit.reply(&prepared))
            .await
            .ok_or_else(recalled)??;
        if let Some(why) = reply.too_long {
            return Err(Failure::too_long(why));
        }
        std::mem::forget(repeat);
        let (model, mut state) = (&prepared.callee.model, state.lock());
        state.cost_usd += model.cost(&reply.usage, false).unwrap_or(0.0);
        let chosen =
            if prepared.callee.model_json.is_empty() { String::new() } else { model.id.clone() };
        state.charges.push(Charge {
            model: chosen,
            ..Charge::new(key, prepared.request.role.clone(), &reply)
        });
        Ok(reply)
    }

    fn begin(&self) {
        *self.state.lock() = Arc::default();
    }

    fn tested(&self) -> Option<&Model> {
        self.tested.as_ref().map(|callee| &callee.model)
    }
}
