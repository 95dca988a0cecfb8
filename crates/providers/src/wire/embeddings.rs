//! Embeddings: one vector for each text.

use evalsweep_core::{Failure, Payload, Reply, Usage, Vector};
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::{Dialect, WireCall, gemini};
use crate::{classify, http::Remote};

pub(super) fn url(dialect: Dialect, remote: &Remote, model: &str) -> Url {
    match dialect {
        Dialect::Chat(vendor) => super::chat_url(vendor, remote, model, &["embeddings"]),
        Dialect::Gemini => gemini::model_url(remote, model, "batchEmbedContents"),
        Dialect::Ollama => remote.sibling(&["api", "embed"]),
        Dialect::Anthropic | Dialect::Converse | Dialect::Vertex => remote.url(&["embeddings"]),
    }
}

pub(super) fn write(dialect: Dialect, call: &WireCall<'_>) -> Result<Vec<u8>, String> {
    let mut body = call.body();
    // An empty input is refused, and would fail all the others with it.
    let inputs = texts(call).iter().map(|text| [if text.is_empty() { " " } else { text }]);
    match dialect {
        Dialect::Anthropic => return Err("Anthropic has no embeddings; choose another".into()),
        Dialect::Converse | Dialect::Vertex => {
            return Err(
                "embeddings on Bedrock and Vertex AI are not built in; choose another embedder"
                    .into(),
            );
        }
        Dialect::Gemini => {
            body.member("requests").list(inputs, |body, input| {
                body.raw(r#"{"model":"#).string(["models/", gemini::bare_name(call.name)]);
                body.raw(r#","content":{"parts":[{"text":"#).string(input).raw("}]}}");
            });
        }
        Dialect::Chat(_) | Dialect::Ollama => {
            body.member("model").string([call.name]);
            body.member("input").list(inputs, |body, input| _ = body.string(input));
            body.set("truncate", (dialect == Dialect::Ollama).then_some(false));
        }
    }
    body.merge(&call.model.settings.extra);
    Ok(body.finish())
}

#[derive(Deserialize)]
struct Response {
    data: Option<Vec<Indexed>>,
    embeddings: Option<Vec<Listed>>,
    usage: Option<Value>,
    prompt_eval_count: Option<u64>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Indexed {
    index: Option<usize>,
    embedding: Vec<f32>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Listed {
    Ollama(Vec<f32>),
    Gemini { values: Vec<f32> },
}

pub(super) fn read(body: &[u8], call: Option<&WireCall<'_>>) -> Result<Reply, Failure> {
    let response: Response = serde_json::from_slice(body)?;
    if let Some(error) = &response.error {
        return Err(classify::embedded_error(error));
    }
    let mut indexed = response.data.unwrap_or_default();
    indexed.sort_by_key(|vector| vector.index);
    if indexed.iter().enumerate().any(|(at, vector)| vector.index.is_some_and(|index| index != at))
    {
        return Err(Failure::malformed("its embeddings are misnumbered"));
    }
    let listed = response.embeddings.into_iter().flatten().map(|vector| match vector {
        Listed::Ollama(values) | Listed::Gemini { values } => values,
    });
    let vectors = indexed.into_iter().map(|vector| vector.embedding).chain(listed);
    let vectors = Vec::from_iter(vectors.map(Vector));
    let inputs = call.map_or(vectors.len(), |call| texts(call).len());
    if vectors.len() != inputs || vectors.iter().any(|vector| vector.0.is_empty()) {
        let reason = format!("it has {} usable embeddings for {inputs} inputs", vectors.len());
        return Err(Failure::malformed(reason));
    }
    let counted = Usage { input: response.prompt_eval_count.unwrap_or(0), ..Usage::default() };
    let usage = response.usage.map_or(counted, |it| super::usage::read(&it));
    Ok(Reply { vectors, usage, ..Reply::default() })
}

fn texts<'a>(call: &WireCall<'a>) -> &'a [String] {
    if let Payload::Embedding(texts) = &call.request.payload { texts } else { &[] }
}
