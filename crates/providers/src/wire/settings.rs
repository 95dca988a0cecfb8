//! A model's settings as fields of a request, and those that no request may carry.

use evalsweep_core::{Model, Schema, Tier};
use serde_json::Value;

use super::{Dialect, Vendor, WireCall, anthropic};
use crate::http;

const PROMPT: &str = "the grid decides the model and the prompt";
const CAP: &str = "set the model's `max_tokens`, which the budget counts";
const CUT: &str = "it could cut a prompt silently";
const SAMPLES: &str = "use `seeds` for several samples";
/// OpenAI, Bedrock and vLLM take no more.
const MOST_STOPS: usize = 4;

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
    (&["inferenceConfig", "maxTokens"], CAP),
    (&["truncate_prompt_tokens"], CUT),
    (&["truncation"], CUT),
    (&["truncate"], CUT),
    (&["shift"], CUT),
    (&["n"], SAMPLES),
    (&["generationConfig", "candidateCount"], SAMPLES),
];

/// Why no call to the model can work, if so.
pub(crate) fn check(dialect: Dialect, model: &Model) -> Result<(), String> {
    let name_is_in_path = matches!(
        dialect,
        Dialect::Gemini | Dialect::Chat(Vendor::Azure) | Dialect::Converse | Dialect::Vertex
    );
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
    if dialect == Dialect::Chat(Vendor::SelfHosted) {
        return Ok(());
    }
    check_sampling(model)?;
    check_thinking(dialect, model)
}

fn check_sampling(model: &Model) -> Result<(), String> {
    let is_tempered = model.settings.temperature.is_some_and(|it| it != 1.0);
    if model.quirks.one_sampler
        && is_tempered
        && model.settings.top_p.is_some()
        && !model.ignores("top_p")
    {
        return Err("it takes `temperature` or `top_p`, not both; to sample by `top_p`, set `temperature = 1`".into());
    }
    Ok(())
}

fn check_thinking(dialect: Dialect, model: &Model) -> Result<(), String> {
    let (budget, effort) =
        (model.settings.thinking_budget, model.settings.reasoning_effort.as_deref());
    let level = if budget == Some(0) { Some("none") } else { effort };
    if let Some(level) =
        level.filter(|level| model.quirks.refused_efforts.iter().any(|it| it == level))
    {
        return Err(match level {
            "none" => "its thinking cannot be turned off; choose a low `reasoning_effort`".into(),
            level => format!("it takes no `reasoning_effort` of `{level}`; choose another"),
        });
    }
    let takes_no_budget = match dialect {
        Dialect::Converse => !model.is_claude(),
        Dialect::Ollama => budget > Some(0),
        _ => model.provider().least_thinking.is_none(),
    };
    let is_gemini = matches!(dialect, Dialect::Gemini | Dialect::Vertex);
    match dialect {
        _ if takes_no_budget && budget.is_some() => {
            Err("its provider takes no `thinking_budget`; set `reasoning_effort`".into())
        }
        Dialect::Anthropic => anthropic::check(model),
        Dialect::Converse | Dialect::Vertex if model.is_claude() => anthropic::check(model),
        Dialect::Converse => super::converse::effort_fields(model).map(drop),
        _ if budget.is_some() && effort.is_some() => {
            Err("it takes `thinking_budget` or `reasoning_effort`, not both".into())
        }
        _ if is_gemini && matches!(effort, Some("xhigh" | "max")) => {
            Err("its highest `reasoning_effort` is `high`".into())
        }
        _ => Ok(()),
    }
}

impl WireCall<'_> {
    fn takes(&self, field: &str) -> bool {
        !self.model.quirks.refuses.iter().any(|refused| refused == field)
    }

    pub(super) fn temperature(&self) -> Option<f64> {
        let yields_to_top_p = self.model.quirks.one_sampler && self.top_p().is_some();
        self.model
            .settings
            .temperature
            .filter(|it| self.takes("temperature") && !(yields_to_top_p && *it == 1.0))
    }

    pub(super) fn top_p(&self) -> Option<f64> {
        self.model.settings.top_p.filter(|_| self.takes("top_p"))
    }

    /// Some servers repeat themselves without one. The same call always has the same, under any cap,
    /// so that a reply which is asked again goes on as it began.
    pub(super) fn seed(&self) -> Option<u64> {
        let samples = self.temperature().is_some_and(|it| it > 0.0) && self.takes("seed");
        samples.then(|| self.request.uncapped().key(self.model.identity()).number() >> 33)
    }

    pub(super) fn stops(&self) -> impl Iterator<Item = &str> {
        let stops = self
            .model
            .settings
            .stop
            .iter()
            .chain(self.request.as_chat().into_iter().flat_map(|chat| &chat.stop));
        stops.map(String::as_str).filter(|stop| !stop.is_empty())
    }

    /// The tier to ask for. A batch has a price of its own.
    pub(super) fn tier(&self) -> Option<&'static str> {
        (self.model.tier != Tier::Standard && !self.batched).then(|| self.model.tier.name())
    }

    /// The stop sequences to send. The others are applied to the reply.
    pub(super) fn stop(&self) -> Option<Vec<&str>> {
        let mut stops = Vec::new();

        for stop in self.stops().filter(|stop| !(self.model.is_claude() && stop.trim().is_empty()))
        {
            if !stops.contains(&stop) && stops.len() < MOST_STOPS {
                stops.push(stop);
            }
        }
        (!stops.is_empty() && self.takes("stop") && !self.without.stops).then_some(stops)
    }

    pub(super) fn effort(&self) -> Option<&str> {
        self.model.settings.reasoning_effort.as_deref()
    }

    /// While OpenAI's models reason, they refuse every sampling field.
    pub(super) fn may_sample(&self, vendor: Vendor) -> bool {
        !vendor.is_openai() || matches!(self.effort(), None | Some("none"))
    }

    /// Absent where the schema goes in the prompt.
    pub(super) fn schema(&self) -> Option<&Schema> {
        self.request
            .schema()
            .filter(|_| self.takes("schema") && self.model.provider().dialect != Dialect::Converse)
    }

    /// Whether the user asked for a stream, for a model that answers in no other way.
    pub(super) fn stream_asked(&self) -> bool {
        !self.batched && self.model.settings.extra.get("stream") == Some(&Value::Bool(true))
    }
}
