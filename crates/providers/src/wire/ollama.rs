//! Ollama's own chat API. Its OpenAI-compatible one cuts a long prompt and answers anyway.

use evalsweep_core::{Failure, FailureKind, Finish, Message, Reply, Usage};
use serde::Deserialize;
use serde_json::Value;

use super::{WireCall, reply::tool_call};
use crate::classify;

pub(super) fn write(call: &WireCall<'_>) -> Vec<u8> {
    let mut body = call.body();
    body.member("model").string([call.name]).member("messages");
    call.write_messages(&mut body, call.system(), None);
    let think: Value = match (call.effort(), call.model.settings.thinking_budget) {
        (Some("none"), _) => false.into(),
        (Some(level), _) => level.into(),
        (None, budget) => budget.map(|budget| budget != 0).into(),
    };
    body.set("stream", false)
        .set("truncate", false)
        .set("shift", false)
        .set("think", think)
        .set("format", call.schema().map(|schema| schema.schema.clone()))
        .set("options.num_ctx", call.model.window)
        .set("options.num_predict", call.max_tokens)
        .set("options.temperature", call.temperature())
        .set("options.top_p", call.top_p())
        .set("options.seed", call.seed())
        .set("options.stop", call.stop())
        .merge(&call.model.settings.extra);
    body.finish()
}

#[derive(Deserialize)]
struct Response {
    message: Option<ChatMessage>,
    model: Option<String>,
    logprobs: Option<Value>,
    done: Option<bool>,
    done_reason: Option<String>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct ChatMessage {
    content: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<Value>>,
}

pub(super) fn read(body: &[u8], call: Option<&WireCall<'_>>) -> Result<Reply, Failure> {
    let response: Response = serde_json::from_slice(body)?;
    if let Some(error) = &response.error {
        return Err(classify::embedded_error(error));
    }
    let Some(message) = response.message.filter(|_| response.done != Some(false)) else {
        return Err(Failure::malformed("it holds no finished message"));
    };
    let input = response.prompt_eval_count.unwrap_or(0);
    // Older releases ignore `truncate`.
    if call.is_some_and(|call| was_cut(call, input)) {
        return Err(cut(input, "set the model's `window` to give it more room"));
    }
    let truncated = response.done_reason.as_deref() == Some("length");
    Ok(Reply {
        text: message.content.unwrap_or_default(),
        reasoning: message.thinking.unwrap_or_default(),
        tool_calls: (message.tool_calls.iter().flatten())
            .map(|it| tool_call(&it["id"], &it["function"]["name"], &it["function"]["arguments"]))
            .collect(),
        served_model: response.model.unwrap_or_default(),
        logprobs: response.logprobs.unwrap_or_default(),
        finish: if truncated { Finish::Truncated } else { Finish::Done },
        usage: Usage { input, output: response.eval_count.unwrap_or(0), ..Usage::default() },
        ..Reply::default()
    })
}

/// For a reply that came through a gateway or `OPENAI_BASE_URL`, where nothing stops the cutting
/// and the window is unknown. Ollama's default windows are powers of two.
pub(super) fn check_compatible_reply(call: &WireCall<'_>, tokens_read: u64) -> Result<(), Failure> {
    if was_cut(call, tokens_read) || (tokens_read >= 2048 && tokens_read.is_power_of_two()) {
        return Err(cut(tokens_read, "reach it as `ollama/MODEL` and set the model's `window`"));
    }
    Ok(())
}

/// Whether the server read a full window, or clearly fewer tokens than the prompt has words.
fn was_cut(call: &WireCall<'_>, tokens_read: u64) -> bool {
    let pieces = call.request.messages().iter().flat_map(Message::pieces);
    let words = pieces.map(|text| text.split_ascii_whitespace().count() as u64).sum::<u64>();
    let filled = call.model.window.is_some_and(|window| tokens_read >= window.into());
    filled || (tokens_read > 0 && words > 2048 && tokens_read < words * 3 / 4)
}

fn cut(tokens_read: u64, advice: &str) -> Failure {
    let message = format!("Ollama cut the prompt to {tokens_read} tokens; {advice}");
    Failure::new(FailureKind::TooLong, message)
}
