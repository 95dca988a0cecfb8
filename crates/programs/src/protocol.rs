//! The lines that a program reads and writes.

use std::collections::BTreeMap;

use evalsweep_core::{
    Block, BlockKind, Chat, Digest, Failure, FailureKind, Message, Model, Payload, ProgramLine,
    Reply, Score, Secrets, Speaker, Usage, Vector,
};
use evalsweep_providers::{Attempt, Body, excerpt};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::gateway::Gateway;

pub(super) fn request(
    id: u64,
    attempt: Attempt<'_>,
    gateway: &Gateway,
    tested: Option<&Model>,
) -> Vec<u8> {
    let (model, request) = (attempt.model, attempt.request);
    let mut body = Body::with_room_for(request.bytes() as usize);
    body.member("id").value(&id).member("model").string([model.wire_name()]);
    body.member("base_url")
        .value(&gateway.base_url())
        .member("api_key")
        .value(&gateway.key_of_line(id));
    if let Some(tested) = tested {
        body.member("tested")
            .value(&json!({"id": tested.id, "settings": tested.settings, "window": tested.window}));
    }
    let history = match &request.payload {
        Payload::Program(ProgramLine::Context { history, .. }) => Some(history),
        _ => request.material().map(|material| &material.history),
    };
    body.member("history")
        .list(history.into_iter().flatten(), |body, block| write_block(body, block));
    body.member("settings").value(&model.settings);
    match &request.payload {
        Payload::Chat(chat) => write_chat(&mut body, attempt, chat),
        Payload::Program(line) => {
            let members = line.members();
            for (name, value) in members.as_object().into_iter().flatten() {
                body.member(name).value(value);
            }
            match line {
                ProgramLine::Context { cluster, .. } if cluster.is_empty() => {
                    body.member("cluster").value(&members["history_hash"])
                }
                ProgramLine::Context { cluster, .. } => body.member("cluster").value(cluster),
                _ => body.member("sample").value(&request.sample),
            };
        }
        Payload::Native(_) => {}
        Payload::Embedding(texts) => {
            let messages = Vec::from_iter(texts.iter().map(|text| Message::user(&**text)));
            write_chat(&mut body, attempt, &messages.into());
        }
    }
    let mut line = body.finish();
    line.push(b'\n');
    line
}

fn write_chat(body: &mut Body, Attempt { model, request, .. }: Attempt<'_>, chat: &Chat) {
    body.member("kind").string(["answer"]).member("sample").value(&request.sample);
    let system = model.settings.system.as_deref().map(|text| Message::new(Speaker::System, text));
    body.member("messages").list(system.iter().chain(&chat.messages), |body, message| {
        body.raw(r#"{"role":"#).string([message.speaker.name()]);
        body.raw(r#","content":"#).string(message.pieces()).raw("}");
    });
    match &chat.material {
        Some(material) => body.member("question").string([&*material.question]),
        None => body
            .member("question")
            .string(chat.messages.last().into_iter().flat_map(Message::pieces)),
    };
    if let Some(schema) = &chat.schema {
        body.member("schema").value(&schema.schema);
    }
}

fn write_block(body: &mut Body, block: &Block) {
    match block.kind {
        BlockKind::Session => {
            body.raw(r#"{"kind":"session","messages":"#);
            body.list(block.messages(), |body, (author, text)| {
                body.raw(r#"{"author":"#)
                    .string([author])
                    .raw(r#","text":"#)
                    .string([text])
                    .raw("}");
            })
        }
        BlockKind::Document => body.raw(r#"{"kind":"document""#),
    };
    body.raw(r#","hash":"#)
        .value(&Digest::of(block.text.as_bytes()))
        .raw(r#","fields":"#)
        .value(&block.fields)
        .raw(r#","text":"#)
        .string([&*block.text])
        .raw("}");
}

/// A line that a program writes. What it must hold depends on what was asked.
#[derive(Deserialize)]
pub(super) struct Line {
    pub id: u64,
    reply: Option<Value>,
    score: Option<Value>,
    metrics: Option<Map<String, Value>>,
    reasoning: Option<String>,
    error: Option<String>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cost_usd: Option<f64>,
    items: Option<Vec<Value>>,
    #[serde(default)]
    pieces: Vec<String>,
    #[serde(default)]
    version: Value,
    #[serde(default)]
    needs_likelihood: bool,
    mean_over: Option<String>,
}

impl Line {
    pub fn without(self, secrets: &Secrets) -> Self {
        Self { error: self.error.map(|error| secrets.mask(&error)), ..self }
    }

    /// A line that does not answer the request is a failure. That is not stored, so the mended
    /// program is asked again, but what it says that it cost counts.
    pub fn into_reply(self, asked: &Payload) -> Result<Reply, Failure> {
        if let Some(usd) = self.cost_usd.filter(|usd| *usd > Usage::MOST_USD) {
            return Err(Failure::new(
                FailureKind::Rejected,
                format!("its `cost_usd` is {usd:e}, which no call costs"),
            ));
        }
        let usage = Usage {
            input: self.input_tokens.unwrap_or(0),
            output: self.output_tokens.unwrap_or(0),
            billed_usd: self.cost_usd.filter(|cost| *cost >= 0.0),
            ..Usage::default()
        };
        let rejected = |problem: String| Failure {
            usage: (usage != Usage::default()).then(|| usage.into()),
            ..Failure::new(FailureKind::Rejected, problem)
        };
        if let Some(error) = &self.error {
            return Err(rejected(excerpt(error, 600)));
        }
        let mut reply =
            Reply { reasoning: self.reasoning.unwrap_or_default(), usage, ..Reply::default() };
        match (asked, self.reply) {
            (Payload::Program(ProgramLine::Items { .. }), _) => {
                let items = self.items.ok_or_else(|| rejected("its line has no `items`".into()))?;
                reply.native = json!({
                    "items": items,
                    "pieces": self.pieces,
                    "version": self.version,
                    "needs_likelihood": self.needs_likelihood,
                    "mean_over": self.mean_over,
                });
            }
            (
                Payload::Program(line @ (ProgramLine::Score { .. } | ProgramLine::Run { .. })),
                said,
            ) => {
                if let (ProgramLine::Run { .. }, Some(said)) = (line, said) {
                    reply.text = said.as_str().map_or_else(|| said.to_string(), String::from);
                }
                let score = self.score.ok_or_else(|| rejected("its line has no `score`".into()))?;
                reply.score = Some(read_score(&score, self.metrics).map_err(rejected)?);
            }
            (_, None) => return Err(rejected("its line has no `reply`".into())),
            (Payload::Embedding(texts), Some(given)) => {
                let vectors = read_vectors(&given).filter(|vectors| vectors.len() == texts.len());
                let problem = format!(
                    "its `reply` must be a list of {} lists of numbers, one for each message",
                    texts.len()
                );
                reply.vectors = vectors.ok_or_else(|| rejected(problem))?;
            }
            (_, Some(Value::String(text))) => reply.text = text,
            (Payload::Program(_), Some(json)) if let Ok(passages) = Vec::deserialize(&json) => {
                reply.passages = passages
            }
            (_, Some(json)) => reply.text = json.to_string(),
        }
        Ok(reply)
    }
}

fn read_score(score: &Value, metrics: Option<Map<String, Value>>) -> Result<Score, String> {
    let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from));
    let shown = |value: &Value| excerpt(&value.to_string(), 60);
    let share = number(score).filter(|it| (0.0..=1.0).contains(it));
    let score =
        share.ok_or_else(|| format!("its `score` is {}, but must be from 0 to 1", shown(score)))?;
    let metric = |(name, value): (String, Value)| match number(&value) {
        Some(number) => Ok((name, number)),
        None => Err(format!("its metric `{name}` is {}, and no number", shown(&value))),
    };
    let given = metrics.into_iter().flatten().filter(|(_, value)| !value.is_null());
    Ok(Score { score, metrics: given.map(metric).collect::<Result<BTreeMap<_, _>, _>>()? })
}

/// Lists of numbers, or a text with each vector on a line as `calls.jsonl` spells it.
fn read_vectors(given: &Value) -> Option<Vec<Vector>> {
    match given {
        Value::String(text) => text.lines().map(|line| line.to_owned().try_into().ok()).collect(),
        lists => Some(Vec::<Vec<f32>>::deserialize(lists).ok()?.into_iter().map(Vector).collect()),
    }
}
