//! A model's settings as fields of a request, and those that no request may carry.

use evalsweep_grid::{Model, Schema, Want};
use serde_json::Value;

use super::{Call, Dialect, Vendor, anthropic};
use crate::http;

const PROMPT: &str = "the grid decides the model and the prompt";
const CAP: &str = "set the model's `max_tokens`, which the budget counts";
const CUT: &str = "it could cut a prompt silently";
const SAMPLES: &str = "use `seeds` for several samples";

/// Paths in a request that `extra` may not set.
const RESERVED: &[(&[&str], &str)] = &[
    (&["model"], PROMPT),
    (&["messages"], PROMPT),
    (&["input"], PROMPT),
    (&["contents"], PROMPT),
    (&["requests"], PROMPT),
    (&["system"], "set the model's `system`"),
    (&["systemInstruction"], "set the model's `system`"),
    (&["max_tokens"], CAP),
    (&["max_completion_tokens"], CAP),
    (&["max_output_tokens"], CAP),
    (&["generationConfig", "maxOutputTokens"], CAP),
    (&["options", "num_predict"], CAP),
    (&["truncate_prompt_tokens"], CUT),
    (&["truncation"], CUT),
    (&["truncate"], CUT),
    (&["shift"], CUT),
    (&["n"], SAMPLES),
    (&["generationConfig", "candidateCount"], SAMPLES),
];

/// Why no call to the model can work, if so.
pub(crate) fn check(dialect: Dialect, model: &Model) -> Result<(), String> {
    let name_is_in_path = matches!(dialect, Dialect::Gemini | Dialect::Chat(Vendor::Azure));
    if model.wire_name().is_empty() {
        return Err("give the model's name after the endpoint and `/`".into());
    }
    if name_is_in_path && !http::is_plain_segment(model.wire_name()) {
        return Err("its name may not hold `..` or control characters".into());
    }
    for (path, reason) in RESERVED {
        let (first, rest) = path.split_first().unwrap_or((&"", &[]));
        let outer = model.settings.extra.get(*first);
        if rest.iter().fold(outer, |value, key| value?.get(key)).is_some() {
            return Err(format!("`extra` may not set `{}`: {reason}", path.join(".")));
        }
    }
    let takes_no_budget =
        dialect == model.provider().dialect && model.provider().least_thinking.is_none();
    match dialect {
        Dialect::Anthropic => anthropic::check(model),
        _ if takes_no_budget && model.settings.thinking_budget.is_some() => {
            Err("its provider takes no `thinking_budget`; set `reasoning_effort`".into())
        }
        _ => Ok(()),
    }
}

impl Call<'_> {
    fn takes(&self, field: &str) -> bool {
        !self.model.quirks.refuses.iter().any(|refused| refused == field)
    }

    pub(super) fn temperature(&self) -> Option<f64> {
        self.model.settings.temperature.filter(|_| self.takes("temperature"))
    }

    pub(super) fn top_p(&self) -> Option<f64> {
        self.model.settings.top_p.filter(|_| self.takes("top_p"))
    }

    pub(super) fn stops(&self) -> impl Iterator<Item = &str> {
        let stops = self.model.settings.stop.iter().chain(&self.request.stop);
        stops.map(String::as_str).filter(|stop| !stop.is_empty())
    }

    /// The stop sequences to send.
    pub(super) fn stop(&self) -> Option<Vec<&str>> {
        let mut stops = Vec::new();
        for stop in self.stops() {
            if !stops.contains(&stop) {
                stops.push(stop);
            }
        }
        (!stops.is_empty() && self.takes("stop")).then_some(stops)
    }

    pub(super) fn effort(&self) -> Option<&str> {
        self.model.settings.reasoning_effort.as_deref()
    }

    /// While OpenAI's models reason, they refuse every sampling field.
    pub(super) fn may_sample(&self, vendor: Vendor) -> bool {
        !vendor.is_openai() || matches!(self.effort(), None | Some("none"))
    }

    pub(super) fn schema(&self) -> Option<&Schema> {
        match &self.request.want {
            Want::Json(schema) => Some(schema),
            Want::Text | Want::Embeddings => None,
        }
    }

    /// Whether the user asked for a stream, for a model that answers in no other way.
    pub(super) fn stream_asked(&self) -> bool {
        !self.batched && self.model.settings.extra.get("stream") == Some(&Value::Bool(true))
    }
}
