//! What is done to every reply, whatever its format.

use std::time::Duration;

use evalsweep_grid::{Finish, Reply, Request, Want, tokens};

use crate::{ErrorKind, ProviderError};

/// Turns a filtered prompt into a refusal, moves inline reasoning out of the answer, and estimates
/// the usage that the provider left out.
pub(crate) fn settle(
    result: Result<Reply, ProviderError>,
    request: Option<&Request>,
    latency: Duration,
) -> Result<Reply, ProviderError> {
    let latency_ms = latency.as_millis().try_into().unwrap_or(u64::MAX);
    let mut reply = match result {
        Err(error) if error.kind == ErrorKind::Filtered => {
            return Ok(Reply { finish: Finish::Refused, latency_ms, ..Reply::default() });
        }
        other => Reply { latency_ms, ..other? },
    };
    if reply.usage.input == 0 {
        reply.usage.input = tokens::in_bytes(request.map_or(0, Request::bytes));
    }
    if !request.is_some_and(|request| matches!(request.want, Want::Embeddings)) {
        if reply.usage.output == 0 {
            let written = (reply.text.len() + reply.reasoning.len()) as u64;
            reply.usage.output = tokens::in_bytes(written);
        }
        separate_reasoning(&mut reply);
    }
    Ok(reply)
}

/// A server without a reasoning parser leaves `<think>…</think>` in the text. Some chat templates
/// put the opening tag in the prompt, and a reply that is cut off lacks the closing one.
fn separate_reasoning(reply: &mut Reply) {
    const END: &str = "</think>";
    let text = reply.text.trim_start();
    let (reasoning, answer) = match (text.strip_prefix("<think>"), text.split_once(END)) {
        (Some(opened), _) => opened.split_once(END).unwrap_or((opened, "")),
        // In JSON, or after an opening tag in mid-text, the closing one is only quoted.
        (None, Some(split)) if !text.starts_with('{') && !split.0.contains("<think>") => split,
        (None, _) => return,
    };
    reply.reasoning.push_str(reasoning.trim());
    reply.text = answer.trim_start().to_owned();
}

/// The data of each server-sent event, or `None` if the body is no event stream.
pub(super) fn events(body: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let start = body.trim_ascii_start();
    let is_stream = ["data:", "event:", ":"].iter().any(|line| start.starts_with(line.as_bytes()));
    let lines = body.split(|byte| *byte == b'\n');
    is_stream.then(|| lines.filter_map(|line| line.strip_prefix(b"data:")).map(<[u8]>::trim_ascii))
}
