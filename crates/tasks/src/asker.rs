//! A unit's calls, and what it notes on the way to its verdict.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use evalsweep_core::{
    Calls, Chat, Digest, Failure, FailureKind, Finish, Hasher, Message, Payload, ProgramLine,
    Reply, Request, Role, Schema, Status, Step, Unit, Verdict,
};
use serde_json::{Map, Value, json};

use crate::answers::{json_values, without_reasoning};

/// How many new replies a helper may give before the unit ends in `error`.
const HELPER_TRIES: u32 = 3;

pub struct Asker<'a> {
    pub unit: Unit<'a>,
    pub calls: &'a dyn Calls,
    pub tags: BTreeMap<String, String>,
    pub trace: Vec<Step>,
    /// The item's.
    pub cluster: String,
    next_attempt: u32,
    retried: AtomicBool,
}

impl<'a> Asker<'a> {
    pub fn new(unit: Unit<'a>, calls: &'a dyn Calls) -> Self {
        let next_attempt = unit.first_attempt;
        Self {
            unit,
            calls,
            tags: BTreeMap::new(),
            trace: Vec::new(),
            cluster: String::new(),
            next_attempt,
            retried: false.into(),
        }
    }

    /// Asks the model under test, as this unit's own sample. See [`Request::live`].
    pub async fn tested(&self, chat: Chat, live: bool) -> Result<Reply, Failure> {
        self.whole(Request {
            sample: self.unit.sample(),
            live,
            ..Request::chat(Role::Tested, chat)
        })
        .await
    }

    /// Asks once more, under the model's larger cap, if the reply was cut off.
    async fn whole(&self, mut request: Request) -> Result<Reply, Failure> {
        let model = self.unit.model_for(&request.role);
        let Some((model, cap)) = model.and_then(|model| Some((model, model.retry_cap()?))) else {
            return self.calls.call(request).await;
        };
        let (first, is_tested) =
            (self.calls.call(request.clone()).await?, request.role == Role::Tested);
        let (Finish::Truncated, Payload::Chat(chat)) = (first.finish, &mut request.payload) else {
            return Ok(first);
        };
        (chat.max_tokens, chat.prompt_tokens) = (Some(cap), first.usage.input.try_into().ok());
        match self.calls.call(request).await {
            // The prompt fits, as the first reply shows; only the larger cap does not.
            Err(failure) if failure.kind == FailureKind::TooLong => match model.settings.max_tokens
            {
                Some(_) => Ok(first),
                None => Err(Failure::other(format!(
                    "the reply was cut off, and a cap of {cap} tokens does not fit the window; set `max_tokens`"
                ))),
            },
            second => second.inspect(|_| _ = self.retried.fetch_or(is_tested, Relaxed)),
        }
    }

    /// Asks a helper until `read` accepts a reply. Units that ask the same share the call.
    ///
    /// Attempts always count from 0. Those of earlier runs are replayed for nothing, so a reply
    /// that was good then, such as the summary before a failed verdict, is not bought again.
    pub async fn helper<T>(
        &mut self,
        role: Role,
        message: Message,
        schema: Option<Schema>,
        read: impl Fn(&Reply) -> Option<T>,
    ) -> Result<T, Failure> {
        let request = Request::chat(role.clone(), Chat { schema, ..vec![message].into() });
        let end = self.unit.first_attempt.saturating_add(HELPER_TRIES);
        let mut last = Reply::default();
        for attempt in 0..end {
            let request = Request { attempt, ..request.clone() };
            // A verdict that was cut off is drawn again. A summary would be cut at the same place.
            let reply = if role == Role::Summarizer {
                self.whole(request).await
            } else {
                self.calls.call(request).await
            };
            last = match reply {
                Err(failure) => {
                    return Err(Failure::new(failure.kind, format!("{role}: {failure}")));
                }
                Ok(Reply { too_long: Some(why), .. }) => {
                    return Err(Failure::too_long(format!("{role}: {why}")));
                }
                Ok(reply) => reply,
            };
            if let Some(value) = read(&last).filter(|_| last.finish != Finish::Refused) {
                return Ok(value);
            }
        }
        // A run that went on from here may have found one.
        for attempt in end.. {
            let Some(reply) = self.calls.stored(Request { attempt, ..request.clone() }).await
            else {
                break;
            };
            if let Some(value) = read(&reply).filter(|_| reply.finish != Finish::Refused) {
                return Ok(value);
            }
        }
        self.next_attempt = end;
        let why = match last.finish {
            Finish::Truncated => "was cut off; raise its `max_tokens`".to_owned(),
            Finish::Refused => "was a refusal".to_owned(),
            Finish::Done => format!("was {:?}", shortened(&last.text, 120)),
        };
        Err(Failure::other(format!("{role}: no usable reply in {end} tries; the last {why}")))
    }

    /// Sends a line to a user's own program. Units that ask the same share the call.
    pub async fn program(&self, role: Role, line: ProgramLine) -> Result<Reply, Failure> {
        let roles: &[Role] = match line {
            ProgramLine::Context { .. } => &[Role::Summarizer, Role::Embedder],
            _ => &[Role::Judge],
        };
        let reply = self
            .calls
            .call(Request { callees: self.callees(roles), ..Request::program(role.clone(), line) })
            .await;
        reply.map_err(|failure| Failure::other(format!("{role}: {failure}")))
    }

    /// Sends a line to a program that calls the tested model, as this unit's own sample.
    pub async fn driver(&self, request: Request) -> Result<Reply, Failure> {
        let callees = self.callees(&[Role::Tested, Role::Judge, Role::Summarizer, Role::Embedder]);
        self.calls
            .call(Request { sample: self.unit.sample(), live: true, callees, ..request })
            .await
    }

    /// See [`Request::callees`].
    fn callees(&self, roles: &[Role]) -> Option<Digest> {
        let identity = |role| Some((role, self.unit.model_for(role)?.for_programs().identity()));
        let identities = Vec::from_iter(roles.iter().filter_map(identity));
        (!identities.is_empty()).then(|| Hasher::new("callees").json(&identities).finish())
    }

    /// Asks the judge for JSON until `read` accepts its last verdict.
    pub async fn judge<T>(
        &mut self,
        prompt: String,
        schema: Value,
        read: impl Fn(Value) -> Option<T>,
    ) -> Result<T, Failure> {
        let read = |reply: &Reply| verdict_in(reply, &schema).and_then(&read);
        self.helper(Role::Judge, Message::user(prompt), Some(verdict_schema(&schema)), read).await
    }

    /// What the judge first said to this prompt, if that is in the checkpoint.
    pub async fn stored_verdict<T>(
        &self,
        prompt: String,
        schema: &Value,
        read: impl Fn(Value) -> Option<T>,
    ) -> Option<T> {
        let chat =
            Chat { schema: Some(verdict_schema(schema)), ..vec![Message::user(prompt)].into() };
        verdict_in(&self.calls.stored(Request::chat(Role::Judge, chat)).await?, schema)
            .and_then(read)
    }

    pub fn conclude(mut self, mut verdict: Verdict) -> Verdict {
        verdict.tags.append(&mut self.tags);
        verdict
            .tags
            .extend(self.retried.into_inner().then(|| ("retried".into(), "truncated".into())));
        verdict.trace = self.trace;
        if verdict.status == Status::Error {
            verdict.next_attempt = self.next_attempt;
        }
        verdict
    }
}

fn verdict_schema(schema: &Value) -> Schema {
    Schema { name: "verdict".into(), schema: schema.clone() }
}

/// The last object in the reply that has any of the schema's properties.
fn verdict_in(reply: &Reply, schema: &Value) -> Option<Value> {
    let is_verdict = |value: &Value| {
        value
            .as_object()
            .is_some_and(|it| it.keys().any(|key| schema["properties"].get(key).is_some()))
    };
    let text = without_reasoning(&reply.text);
    // What was cut off may have been about to overrule a draft.
    let is_whole =
        reply.finish != Finish::Truncated || serde_json::from_str::<Value>(&text).is_ok();
    json_values(&text).into_iter().rfind(is_verdict).filter(|_| is_whole)
}

/// The JSON schema of an object that has these properties and no others.
pub fn object_schema<const N: usize>(properties: [(&str, Value); N]) -> Value {
    let required: Vec<&str> = properties.iter().map(|(name, _)| *name).collect();
    let properties = Map::from_iter(properties.map(|(name, schema)| (name.to_owned(), schema)));
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// At most so many characters, and an ellipsis if there were more.
pub fn shortened(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{start}…"),
        None => text.to_owned(),
    }
}
