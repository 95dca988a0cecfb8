//! Gemini's `generateContent`.

use evalsweep_core::{Failure, Finish, Reply, Speaker, Usage};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Format, WireCall,
    reply::{finish, tool_call},
};
use crate::{classify, http::Remote};

pub(super) fn bare_name(model: &str) -> &str {
    model.strip_prefix("models/").unwrap_or(model)
}

pub(crate) fn model_url(remote: &Remote, model: &str, method: &str) -> Url {
    remote.url(&["models", &format!("{}:{method}", bare_name(model))])
}

/// For models that know no levels. These are the budgets of Google's own chat format.
fn budget_for(effort: &str) -> u32 {
    match effort {
        "minimal" => 512,
        "low" => 1024,
        "medium" => 8192,
        _ => 24_576,
    }
}

pub(super) fn write(format: Format, call: &WireCall<'_>) -> Vec<u8> {
    let mut body = call.body();
    body.member("contents").list(call.turns(), |body, message| {
        let role = if message.speaker == Speaker::Assistant { "model" } else { "user" };
        body.raw(r#"{"role":"#).string([role]);
        body.raw(r#","parts":[{"text":"#).string(message.pieces()).raw("}]}");
    });
    let system = call.system().map(|text| json!({"parts": [{"text": text}]}));
    body.set("systemInstruction", system)
        .set("continuationToken", call.continuation)
        .set("serviceTier", call.tier().filter(|_| format == Format::Gemini))
        .set("generationConfig.maxOutputTokens", call.max_tokens)
        .set("generationConfig.temperature", call.temperature())
        .set("generationConfig.topP", call.top_p())
        .set("generationConfig.stopSequences", call.stop());
    let thinking = match (call.model.settings.thinking_budget, call.effort()) {
        (None, None) => Value::Null,
        (Some(0), _) | (None, Some("none")) => json!({"thinkingBudget": 0}),
        (Some(budget), _) => json!({"thinkingBudget": budget, "includeThoughts": true}),
        (None, Some(level)) if call.model.quirks.thinking_budget => {
            json!({"thinkingBudget": budget_for(level), "includeThoughts": true})
        }
        (None, Some(level)) => json!({"thinkingLevel": level, "includeThoughts": true}),
    };
    body.set("generationConfig.thinkingConfig", thinking);
    if let Some(schema) = call.schema() {
        body.set("generationConfig.responseMimeType", "application/json")
            .set("generationConfig.responseJsonSchema", schema.schema.clone());
    }
    body.merge(&call.model.settings.extra);
    body.finish()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Response {
    candidates: Option<Vec<Candidate>>,
    prompt_feedback: Option<Feedback>,
    usage_metadata: Option<Tokens>,
    model_version: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    content: Option<Content>,
    finish_reason: Option<String>,
    logprobs_result: Option<Value>,
    continuation_token: Option<String>,
}

#[derive(Deserialize)]
struct Content {
    parts: Option<Vec<Part>>,
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
    thought: Option<bool>,
    #[serde(rename = "functionCall")]
    function_call: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
    service_tier: Option<String>,
    traffic_type: Option<String>,
}

/// Set if the reply stopped at Gemini's limit for one request, with the token that goes on from there.
pub(super) fn pause(body: &[u8]) -> Option<Option<String>> {
    let candidate =
        serde_json::from_slice::<Response>(body).ok()?.candidates?.into_iter().next()?;
    (candidate.finish_reason? == "CONTINUATION").then_some(candidate.continuation_token)
}

/// A paused reply is no whole one, though it is billed.
pub(super) fn unfinished(usage: Usage) -> Failure {
    let message = "Gemini paused its reply for a further request, which a batch cannot make, nor Vertex AI \
                   below `v1beta1`; set `batch = false`, or end VERTEXAI_API_BASE in /v1beta1";
    Failure { usage: Some(usage.into()), ..Failure::other(message) }
}

pub(super) fn read(body: &[u8]) -> Result<Reply, Failure> {
    let response: Response = serde_json::from_slice(body)?;
    if let Some(error) = &response.error {
        return Err(classify::embedded_error(error));
    }
    let tokens = response.usage_metadata.unwrap_or_default();
    let mut usage = Usage {
        input: tokens.prompt_token_count,
        cached: tokens.cached_content_token_count,
        output: tokens.candidates_token_count.saturating_add(tokens.thoughts_token_count),
        reasoning: tokens.thoughts_token_count,
        ..Usage::default()
    };
    usage.note_tier(tokens.service_tier.or(tokens.traffic_type).as_deref());
    let Some(candidate) = response.candidates.into_iter().flatten().next() else {
        return match response.prompt_feedback.and_then(|feedback| feedback.block_reason) {
            Some(_) => Ok(Reply { finish: Finish::Refused, usage, ..Reply::default() }),
            None => Err(Failure::malformed("it has no `candidates`")),
        };
    };
    let (served_model, logprobs) =
        (response.model_version.unwrap_or_default(), candidate.logprobs_result.unwrap_or_default());
    let mut reply = Reply { usage, served_model, logprobs, ..Reply::default() };
    for part in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
        reply
            .tool_calls
            .extend(part.function_call.map(|it| tool_call(&it["id"], &it["name"], &it["args"])));
        let into = if part.thought == Some(true) { &mut reply.reasoning } else { &mut reply.text };
        into.extend(part.text);
    }
    Ok(Reply {
        finish: finish(&candidate.finish_reason.unwrap_or_default(), &reply.text)?,
        ..reply
    })
}
