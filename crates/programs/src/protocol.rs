//! The lines that a program reads and writes.

use evalsweep_core::{Block, BlockKind, Message, Reply, Speaker, Usage, Want};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use evalsweep_providers::{Attempt, Body, ErrorKind, ProviderError};

pub(super) fn request(id: u64, attempt: Attempt<'_>) -> Vec<u8> {
    let (model, request) = (attempt.model, attempt.request);
    let mut body = Body::with_room_for(request.bytes() as usize);
    body.member("id").value(&id).member("model").string([model.wire_name()]);
    let history = request.material.iter().flat_map(|material| &material.history);
    body.member("history").list(history, |body, block| write_block(body, block));
    body.member("settings").value(&model.settings);
    let members = request.role.program().and(request.messages.first());
    match members.and_then(|it| serde_json::from_str::<Map<String, Value>>(&it.text()).ok()) {
        Some(members) => {
            members.iter().for_each(|(name, value)| _ = body.member(name).value(value))
        }
        None => write_prompt(&mut body, attempt),
    }
    let mut line = body.finish();
    line.push(b'\n');
    line
}

fn write_prompt(body: &mut Body, Attempt { model, request, .. }: Attempt<'_>) {
    body.member("kind").string(["answer"]).member("sample").value(&request.sample);
    let system = model.settings.system.as_deref().map(|text| Message::new(Speaker::System, text));
    body.member("messages").list(system.iter().chain(&request.messages), |body, message| {
        body.raw(r#"{"role":"#).string([message.speaker.name()]);
        body.raw(r#","content":"#).string(message.pieces()).raw("}");
    });
    match &request.material {
        Some(material) => body.member("question").string([&*material.question]),
        None => body
            .member("question")
            .string(request.messages.last().into_iter().flat_map(Message::pieces)),
    };
    if let Want::Json(schema) = &request.want {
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
    body.raw(r#","fields":"#)
        .value(&block.fields)
        .raw(r#","text":"#)
        .string([&*block.text])
        .raw("}");
}

#[derive(Deserialize)]
struct Line {
    id: u64,
    reply: Option<Value>,
    score: Option<Value>,
    metrics: Option<Map<String, Value>>,
    reasoning: Option<String>,
    error: Option<String>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cost_usd: Option<f64>,
}

fn scored(score: &Value, mut metrics: Map<String, Value>) -> Result<String, String> {
    let number = |value: &Value| value.as_f64().or(value.as_bool().map(f64::from));
    let shown = |value: &Value| evalsweep_providers::excerpt(&value.to_string(), 60);
    if score.is_null() {
        return Err("its line has neither a `reply` nor a `score`".into());
    }
    let share = number(score).filter(|it| (0.0..=1.0).contains(it));
    let share =
        share.ok_or_else(|| format!("its `score` is {}, but must be from 0 to 1", shown(score)))?;
    metrics.retain(|_, value| !value.is_null());
    for (name, value) in &mut metrics {
        *value = number(value)
            .ok_or_else(|| format!("its metric `{name}` is {}, and no number", shown(value)))?
            .into();
    }
    Ok(json!({"score": share, "metrics": metrics}).to_string())
}

/// `None` if the line is no answer.
pub(super) fn answer(line: &[u8]) -> Option<(u64, Result<Reply, ProviderError>)> {
    let line: Line = serde_json::from_slice(line).ok()?;
    if let Some(error) = line.error {
        let message = evalsweep_providers::excerpt(&error, 600);
        return Some((line.id, Err(ProviderError::new(ErrorKind::Rejected, message))));
    }
    let text = match (line.score, line.reply) {
        (_, Some(Value::String(text))) => text,
        (_, Some(other)) => other.to_string(),
        (score, None) => match scored(&score.unwrap_or_default(), line.metrics.unwrap_or_default())
        {
            Ok(text) => text,
            // An error is not stored, so the mended program is asked again.
            Err(problem) => {
                return Some((line.id, Err(ProviderError::new(ErrorKind::Rejected, problem))));
            }
        },
    };
    let usage = Usage {
        input: line.input_tokens.unwrap_or(0),
        output: line.output_tokens.unwrap_or(0),
        billed_usd: line.cost_usd.filter(|cost| *cost >= 0.0),
        ..Usage::default()
    };
    let reasoning = line.reasoning.unwrap_or_default();
    Some((line.id, Ok(Reply { text, reasoning, usage, ..Reply::default() })))
}
