//! Sends on a request that a program wrote: unchanged to a provider that speaks its format, apart
//! from what the grid states, and as plain text to any other.

use std::time::Duration;

use evalsweep_core::{Api, Failure, FailureKind, Finish, Native, Reply, Written};
use reqwest::Url;
use serde_json::{Map, Value, json};

use super::{
    Dialect, Format, Vendor, WireCall, chat_url, embeddings, exchange::send, json::merge,
    translate, usage,
};
use crate::{Response, classify, http::Remote};

/// Members of our own requests that are none of the grid's settings.
const NOT_SETTINGS: [&str; 12] = [
    "model",
    "input",
    "contents",
    "stream",
    "stream_options",
    "store",
    "prompt_cache_options",
    "prompt_cache_key",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "anthropic_version",
];
const SYSTEM_FIELDS: [&str; 3] = ["system", "instructions", "systemInstruction"];

fn refused(reason: String) -> Failure {
    Failure::new(FailureKind::Rejected, reason)
}

fn lacks_likelihood() -> Failure {
    let problem = "it gives no log-probabilities of a prompt, which likelihood needs; serve the model with vLLM or SGLang";
    Failure::new(FailureKind::Misconfigured, problem)
}

/// The format of ours that is this API of the provider's, and whether it is only its stand-in for OpenAI's.
fn spoken(api: Api, own: Format) -> Option<(Format, bool)> {
    let stand_in = Format::Chat(Vendor::Other);
    Some(match (api, own.dialect()) {
        (Api::Chat, _) if matches!(own, Format::Responses(_)) => return None,
        (Api::Responses, Dialect::Chat(vendor)) if vendor.is_openai() => {
            (Format::Responses(vendor), false)
        }
        (Api::Responses, Dialect::Chat(vendor)) => (Format::Responses(vendor), true),
        (Api::Chat | Api::Completions | Api::Embeddings, Dialect::Chat(vendor)) => {
            (Format::Chat(vendor), false)
        }
        (
            Api::Tokenize | Api::Detokenize | Api::TokenizerInfo,
            Dialect::Chat(Vendor::SelfHosted),
        ) => (own, false),
        (Api::Messages, Dialect::Anthropic) => (Format::Anthropic, false),
        (Api::Messages, _) if own == Format::VertexClaude => (own, false),
        (Api::GenerateContent, _) if matches!(own, Format::Gemini | Format::VertexGemini) => {
            (own, false)
        }
        (Api::Chat, Dialect::Anthropic | Dialect::Gemini | Dialect::Ollama)
        | (Api::Embeddings, Dialect::Gemini | Dialect::Ollama) => (stand_in, true),
        _ => return None,
    })
}

pub(super) async fn exchange(
    remote: &Remote,
    own: Format,
    call: WireCall<'_>,
    native: &Native,
    timeout: Duration,
) -> Response {
    let spoken = spoken(native.api, own);
    // A maker's stand-in ignores what it does not know, so it gets only what cannot go as text.
    let as_text = spoken
        .is_none_or(|(_, is_stand_in)| is_stand_in)
        .then(|| translate::to_chat(native, call.model, call.request));
    match (as_text, spoken) {
        (Some(Ok((model, request))), _) => {
            let call = WireCall {
                model: &model,
                request: &request,
                is_uncapped: native.cap.is_none(),
                ..call
            };
            Box::pin(super::exchange(remote, own, call, timeout)).await
        }
        (Some(Err(what)), None) => Err(refused(format!(
            "{} does not take `{}` requests, and {what} cannot be sent to it in another form",
            call.model.id,
            native.api.name()
        )))
        .into(),
        (_, spoken) => {
            let (format, is_stand_in) = spoken.unwrap_or((own, false));
            let passed = Passed { native, format, is_stand_in, dialect: own.dialect() };
            send(remote, format, &call, Some(&passed), timeout).await
        }
    }
}

/// A request on its way to a provider that speaks its format.
pub(super) struct Passed<'a> {
    native: &'a Native,
    format: Format,
    is_stand_in: bool,
    dialect: Dialect,
}

impl Passed<'_> {
    pub fn request(
        &self,
        remote: &Remote,
        call: &WireCall<'_>,
    ) -> Result<reqwest::Request, Failure> {
        let url = self.url(remote, call);
        let mut request = match self.native.api {
            Api::TokenizerInfo => reqwest::Request::new(reqwest::Method::GET, url),
            _ => crate::http::post(url, as_written(&self.body(call)?, &self.native.written)?),
        };
        if let Some(key) = remote.bearer().filter(|_| self.is_stand_in) {
            request.headers_mut().insert(reqwest::header::AUTHORIZATION, key);
        }
        Ok(request)
    }

    fn url(&self, remote: &Remote, call: &WireCall<'_>) -> Url {
        let path = Vec::from_iter(self.native.api.name().split('/'));
        match (self.native.api, self.dialect) {
            (api, _) if api.is_free() => remote.sibling(&path),
            // Its reply is kept whole, so it is never streamed.
            (Api::Messages | Api::GenerateContent | Api::Responses, _) => {
                self.format.url(remote, &WireCall { max_tokens: 0, ..*call })
            }
            (_, Dialect::Chat(vendor)) => chat_url(vendor, remote, call.name, &path),
            (_, Dialect::Gemini) => crate::http::joined(&remote.url(&["openai"]), &path),
            _ => remote.url(&path),
        }
    }

    fn body(&self, call: &WireCall<'_>) -> Result<Map<String, Value>, Failure> {
        let (api, mut body) = (self.native.api, self.native.body.clone());
        if api.generates() && !self.native.is_likelihood() {
            self.apply_settings(&mut body, call)?;
        }
        match self.format {
            Format::VertexClaude => {
                _ = body.insert("anthropic_version".into(), "vertex-2023-10-16".into())
            }
            Format::Gemini | Format::VertexGemini => {}
            _ => _ = body.insert("model".into(), call.name.into()),
        }
        if let Some(cap) = self.native.cap.filter(|_| api.generates()).map(|_| call.max_tokens) {
            match (api, self.format) {
                (Api::GenerateContent, _) => {
                    merge(&mut body, "generationConfig", json!({"maxOutputTokens": cap}))
                }
                (Api::Responses, _) => merge(&mut body, "max_output_tokens", cap.into()),
                (Api::Chat, Format::Chat(vendor)) if vendor.is_openai() => {
                    merge(&mut body, "max_completion_tokens", cap.into())
                }
                _ => merge(&mut body, "max_tokens", cap.into()),
            }
        }
        // The gateway spells vectors as the program wishes.
        body.remove("encoding_format");
        Ok(body)
    }

    /// Takes the grid's settings from a request of our own with no prompt, where each is in its place.
    fn apply_settings(
        &self,
        body: &mut Map<String, Value>,
        call: &WireCall<'_>,
    ) -> Result<(), Failure> {
        let (model, id) = (call.model, &call.model.id);
        if self.is_stand_in
            && !matches!(self.dialect, Dialect::Chat(_))
            && model.settings.thinking_budget.is_some()
        {
            return Err(refused(format!(
                "the `thinking_budget` of {id} cannot go with tools or images in OpenAI's format; set `reasoning_effort`"
            )));
        }
        for setting in &model.quirks.refuses {
            body.remove(setting);
        }
        let own: Map<String, Value> =
            serde_json::from_slice(&self.format.write(&WireCall {
                max_tokens: call.max_tokens.max(model.max_tokens()),
                ..*call
            })?)?;
        for (name, mut value) in
            own.into_iter().filter(|(name, _)| !NOT_SETTINGS.contains(&name.as_str()))
        {
            match (name.as_str(), body.get_mut(&name), &mut value) {
                (_, _, Value::Array(ours)) if ours.is_empty() => {}
                (
                    "messages" | "stop" | "stop_sequences",
                    Some(Value::Array(theirs)),
                    Value::Array(ours),
                ) => drop(theirs.splice(..0, ours.drain(..))),
                ("stop", Some(theirs @ Value::String(_)), Value::Array(ours)) => {
                    *theirs = ours.drain(..).chain([theirs.take()]).collect()
                }
                (name, theirs, _)
                    if name == "messages"
                        || (SYSTEM_FIELDS.contains(&name) && theirs.is_some()) =>
                {
                    return Err(refused(format!(
                        "the `system` of {id} has no place in the program's request; leave it out"
                    )));
                }
                _ => {
                    value.as_object_mut().map(|config| config.remove("maxOutputTokens"));
                    merge(body, &name, value);
                }
            }
        }
        Ok(())
    }

    pub fn read(&self, body: &[u8], call: &WireCall<'_>) -> Result<Reply, Failure> {
        if self.native.api == Api::Embeddings {
            return embeddings::read(body, None);
        }
        let native: Value = serde_json::from_slice(body)?;
        let reply = match self.native.api {
            _ if !native["error"].is_null() && self.native.api != Api::Responses => {
                return Err(classify::embedded_error(&native["error"]));
            }
            // llama.cpp's route of that name reads another field.
            Api::Tokenize
                if native["tokens"] == json!([])
                    && self.native.body.get("prompt").is_some_and(|it| it != "") =>
            {
                return Err(lacks_likelihood());
            }
            api if api.is_free() => Reply::default(),
            Api::Completions => self.completion(&native, call)?,
            _ => self.format.read(body, Some(call))?,
        };
        Ok(Reply { native, ..reply })
    }

    fn completion(&self, native: &Value, call: &WireCall<'_>) -> Result<Reply, Failure> {
        let (choice, usage) = (&native["choices"][0], usage::read(&native["usage"]));
        let text =
            choice["text"].as_str().ok_or_else(|| Failure::malformed("it holds no completion"))?;
        let served_model = native["model"].as_str().unwrap_or_default().to_owned();
        if !self.native.is_likelihood() {
            let finish =
                if choice["finish_reason"] == "length" { Finish::Truncated } else { Finish::Done };
            return Ok(Reply {
                text: text.to_owned(),
                finish,
                usage,
                served_model,
                ..Reply::default()
            });
        }
        // A server that ignores `echo` answers all the same, and every option then scores alike.
        let wants_odds = self.native.body.get("logprobs").is_some_and(|it| !it.is_null());
        if wants_odds
            && choice["logprobs"]["token_logprobs"]
                .as_array()
                .is_none_or(|odds| odds.len() <= call.max_tokens as usize)
        {
            return Err(lacks_likelihood());
        }
        Ok(Reply { usage, served_model, ..Reply::default() })
    }
}

/// An object's JSON, in which whatever is unchanged stands as the program wrote it.
fn as_written(members: &Map<String, Value>, written: &Written) -> serde_json::Result<String> {
    let member = |(name, value): (&String, &Value)| {
        let text = match (written.get(name).map(|it| it.get()), value) {
            (Some(text), _) if serde_json::from_str::<Value>(text)? == *value => text.to_owned(),
            (Some(text), Value::Object(inner)) => {
                as_written(inner, &serde_json::from_str(text).unwrap_or_default())?
            }
            _ => serde_json::to_string(value)?,
        };
        Ok(format!("{}:{text}", json!(name)))
    };
    Ok(format!(
        "{{{}}}",
        members.iter().map(member).collect::<serde_json::Result<Vec<_>>>()?.join(",")
    ))
}
