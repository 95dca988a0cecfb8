//! Bedrock's Converse API.

use evalsweep_core::{Failure, Model, Reply, Usage};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    WireCall, anthropic,
    prompt::BlockStyle,
    reply::{finish, tool_call},
};
use crate::http::Remote;

const BLOCKS: BlockStyle = BlockStyle {
    opening: r#"{"text":"#,
    mark: r#"},{"cachePoint":{"type":"default"}"#,
    always: true,
};
const OWN_FIELDS: &str = "additionalModelRequestFields.";

pub(super) fn url(remote: &Remote, model: &str) -> Url {
    let mut url =
        remote.url(&["model", model.strip_prefix("converse/").unwrap_or(model), "converse"]);
    // As AWS's own clients write it.
    url.set_path(&url.path().replace(':', "%3A"));
    url
}

/// Each family reads its effort in a field of its own, and some ignore any other in silence.
pub(super) fn effort_fields(model: &Model) -> Result<Vec<(&'static str, &str)>, String> {
    let Some(effort) = model.settings.reasoning_effort.as_deref() else { return Ok(Vec::new()) };
    let is = |family| model.base_name().contains(family);
    match effort {
        _ if is("gpt-oss") || is("deepseek.v3") => Ok(vec![("reasoning_effort", effort)]),
        _ if is("openai.gpt-") || is("ergo") => Ok(vec![("reasoning.effort", effort)]),
        "none" if is("nova-2") => Ok(vec![("reasoningConfig.type", "disabled")]),
        _ if is("nova-2") => Ok(vec![("reasoningConfig.type", "enabled"), ("reasoningConfig.maxReasoningEffort", effort)]),
        _ => Err("it is not known where this model reads `reasoning_effort` on Bedrock; put its own field \
                  in `extra`, under `additionalModelRequestFields`, or name its `quirks.base_model`".into()),
    }
}

pub(super) fn write(call: &WireCall<'_>) -> Vec<u8> {
    let mut body = call.body();
    let marks = if call.model.quirks.explicit_cache { call.marks } else { &[] };
    WireCall { marks, ..*call }.write_messages(body.member("messages"), None, Some(&BLOCKS));
    body.set("system", call.system().map(|text| json!([{"text": text}])))
        .set("inferenceConfig.maxTokens", call.max_tokens)
        .set("inferenceConfig.stopSequences", call.stop())
        .set("serviceTier.type", call.tier());
    let (temperature, top_p) = match call.model.is_claude() {
        true => anthropic::set_thinking(&mut body, OWN_FIELDS, call),
        false => {
            for (field, value) in effort_fields(call.model).unwrap_or_default() {
                body.set(&format!("{OWN_FIELDS}{field}"), value);
            }
            (call.temperature(), call.top_p())
        }
    };
    body.set("inferenceConfig.temperature", temperature).set("inferenceConfig.topP", top_p);
    body.merge(&call.model.settings.extra);
    body.finish()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    output: Value,
    stop_reason: String,
    #[serde(default)]
    usage: Tokens,
    #[serde(default)]
    service_tier: Value,
    #[serde(default)]
    trace: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    /// Leaves out what was read from the cache or written to it.
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: Option<u64>,
    cache_write_input_tokens: Option<u64>,
    cache_details: Option<Vec<CacheWrite>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CacheWrite {
    ttl: String,
    input_tokens: u64,
}

pub(super) fn read(body: &[u8]) -> Result<Reply, Failure> {
    let Response { output, stop_reason, usage, service_tier, trace } =
        serde_json::from_slice(body)?;
    let joined = |pointer| -> String {
        let blocks = output["message"]["content"].as_array().into_iter().flatten();
        blocks.filter_map(|block| block.pointer(pointer)?.as_str()).collect()
    };
    let cached = usage.cache_read_input_tokens.unwrap_or(0);
    let cache_write = usage.cache_write_input_tokens.unwrap_or(0);
    let long = usage.cache_details.into_iter().flatten().find(|it| it.ttl == "1h");
    let text = joined("/text");
    let uses = output["message"]["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|block| block.get("toolUse"));
    let mut reply = Reply {
        finish: finish(&stop_reason, &text)?,
        text,
        tool_calls: uses.map(|it| tool_call(&it["toolUseId"], &it["name"], &it["input"])).collect(),
        reasoning: joined("/reasoningContent/reasoningText/text"),
        served_model: trace["promptRouter"]["invokedModelId"].as_str().unwrap_or_default().into(),
        usage: Usage {
            input: usage.input_tokens.saturating_add(cached).saturating_add(cache_write),
            cached,
            cache_write,
            long_cache_write: long.map_or(0, |it| it.input_tokens),
            output: usage.output_tokens,

            ..Usage::default()
        },
        ..Reply::default()
    };
    reply.usage.note_tier(service_tier["type"].as_str());
    Ok(reply)
}
