//! The lines that a program reads and writes.

use evalsweep_grid::{Block, BlockKind, Message, Reply, Speaker, Usage, Want};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Attempt, ErrorKind, ProviderError,
    wire::{Call, json::Body},
};

pub(super) fn request(id: u64, attempt: Attempt<'_>) -> Vec<u8> {
    let (model, request) = (attempt.model, attempt.request);
    let mut body = Call::of(attempt).body();
    body.member("id").value(&id).member("model").string([model.wire_name()]);
    let system = model.settings.system.as_deref().map(|text| Message::new(Speaker::System, text));
    body.member("messages").list(system.iter().chain(&request.messages), |body, message| {
        body.raw(r#"{"role":"#).string([message.speaker.name()]);
        body.raw(r#","content":"#).string(message.pieces()).raw("}");
    });
    let history = request.material.iter().flat_map(|material| &material.history);
    body.member("history").list(history, |body, block| write_block(body, block));
    match &request.material {
        Some(material) => body.member("question").string([&*material.question]),
        None => body
            .member("question")
            .string(request.messages.last().into_iter().flat_map(Message::pieces)),
    };
    body.member("sample").value(&request.sample).member("settings").value(&model.settings);
    if let Want::Json(schema) = &request.want {
        body.member("schema").value(&schema.schema);
    }
    let mut line = body.finish();
    line.push(b'\n');
    line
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
    reasoning: Option<String>,
    error: Option<String>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cost_usd: Option<f64>,
}

/// `None` if the line is no answer.
pub(super) fn answer(line: &[u8]) -> Option<(u64, Result<Reply, ProviderError>)> {
    let line: Line = serde_json::from_slice(line).ok()?;
    if let Some(error) = line.error {
        let message = crate::error::excerpt(&error, 600);
        return Some((line.id, Err(ProviderError::new(ErrorKind::Rejected, message))));
    }
    let text = match line.reply? {
        Value::String(text) => text,
        other => other.to_string(),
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
