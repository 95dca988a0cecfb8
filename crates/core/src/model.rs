//! A model with everything that the grid and the catalogue say about it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    Digest, Hasher, Labels, Price, Tier, Usage, is_default,
    provider::{PromptCache, Provider},
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Model {
    /// `endpoint/model`.
    pub id: String,
    /// What results call it: the grid's `name`, else the id as the user wrote it.
    pub name: String,
    pub settings: Settings,
    /// The swept values among its settings. A grid lists a model once for each combination.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub sweep: Labels,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Where some dataset has its own sampling, a grid lists a model once for each way of sampling.
    /// These are then the names of the datasets that it runs on. Empty means all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub datasets: Vec<String>,
    pub quirks: Quirks,
    /// The output cap where the grid sets none.
    pub default_max_tokens: u32,
    /// The larger cap under which a reply that was cut off is asked once more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_truncated: Option<u32>,
    /// The same where nobody has set a cap, so that ours costs no point. It is in no key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ample_max_tokens: Option<u32>,
    /// In tokens. A self-hosted server's own figure is used where this is unset.
    pub window: Option<u32>,
    pub price: Option<Price>,
    pub batch: bool,
    /// For its live calls. It is in no key.
    #[serde(skip_serializing_if = "is_default")]
    pub tier: Tier,
    /// Its replies may come from servers that name other weights.
    #[serde(skip_serializing_if = "is_default")]
    pub any_weights: bool,
    /// In place of the grid's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<f64>,
    /// Its temperature is the user's and not our default, so it replaces a program's own.
    #[serde(skip_serializing_if = "is_default")]
    pub states_temperature: bool,
    /// For a program.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway: Gateway,
}

/// How a program's own calls are treated.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gateway {
    /// By the names that its code uses.
    pub models: BTreeMap<String, Model>,
    /// Patterns of text that is left out of its calls' keys.
    pub volatile: Vec<String>,
    /// For one line.
    pub max_calls: Option<u32>,
}

/// What the user chose that decides a reply. Unset fields are left out of hashes, so a field
/// added later, or a new catalogue, never makes a run buy a call again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Any text, to tell a new checkpoint or program from the old one of the same id
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The sampling temperature of a tested model [default: 0]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0), extend("x-grid" = true))]
    pub temperature: Option<f64>,
    /// Nucleus sampling, for a tested model
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 1, "x-grid" = true))]
    pub top_p: Option<f64>,
    /// The output cap of a tested model, thinking included
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1), extend("x-grid" = true))]
    pub max_tokens: Option<u32>,
    /// How hard the model reasons
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]))]
    pub reasoning_effort: Option<String>,
    /// Tokens of thinking: 0 is off, and -1 automatic
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = -1))]
    pub thinking_budget: Option<i64>,
    /// A system prompt
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// Stop sequences
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(length(min = 1)))]
    pub stop: Vec<String>,
    /// A table of further fields, which is merged into the request's body as it is
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

impl Settings {
    /// The keys that are set.
    pub fn keys(&self) -> Map<String, Value> {
        json!(self).as_object().cloned().expect("a struct is an object")
    }

    /// These, and the weaker ones where these are unset.
    pub fn or(&self, weaker: &Self) -> Self {
        let keys = weaker.keys().into_iter().chain(self.keys()).collect();
        Self::deserialize(Value::Object(keys)).expect("each key came from settings")
    }
}

/// How a model departs from its provider's usual wire format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quirks {
    /// Fields to leave out of requests: `temperature`, `top_p`, `stop`, `seed`, `schema`.
    pub refuses: Vec<String>,
    /// Needs OpenAI's Responses API.
    pub responses_api: bool,
    /// Takes Anthropic's adaptive thinking and effort, not a thinking budget.
    pub adaptive_thinking: bool,
    /// Caches only what a request marks, though its provider's other models may need no marks.
    pub explicit_cache: bool,
    /// Takes a thinking budget, though its provider's newer models do not.
    #[serde(skip_serializing_if = "is_default")]
    pub thinking_budget: bool,
    /// Takes `temperature` or `top_p`, but not both.
    #[serde(skip_serializing_if = "is_default")]
    pub one_sampler: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_efforts: Vec<String>,
    /// The provider's name for the model that a deployment or a profile stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_model: Option<String>,
    /// Phrases by which its server says that a prompt is too long, besides those that are built in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub too_long_errors: Vec<String>,
}

impl Model {
    pub fn runs_on(&self, dataset: &str) -> bool {
        self.datasets.is_empty() || self.datasets.iter().any(|name| name == dataset)
    }

    pub fn endpoint(&self) -> &str {
        self.id.split_once('/').map_or("", |(endpoint, _)| endpoint)
    }

    pub fn provider(&self) -> &'static Provider {
        Provider::of(&self.id)
    }

    /// The name that its endpoint knows it by.
    pub fn wire_name(&self) -> &str {
        self.id.split_once('/').map_or(&self.id, |(_, name)| name)
    }

    /// Whether it answers without a call, so that any worker can run it: a baseline, or
    /// predictions made elsewhere.
    pub fn is_built_in(&self) -> bool {
        matches!(self.endpoint(), "baseline" | "recorded")
    }

    /// Whoever hosts it, Claude takes Anthropic's settings and cache marks.
    pub fn is_claude(&self) -> bool {
        self.endpoint() == "anthropic" || self.base_name().contains("claude")
    }

    /// The name that tells its family.
    pub fn base_name(&self) -> &str {
        self.quirks.base_model.as_deref().unwrap_or(self.wire_name())
    }

    /// The id under which the catalogue may list it.
    pub fn listed_id(&self) -> String {
        format!("{}/{}", self.endpoint(), self.base_name())
    }

    pub fn cache(&self) -> PromptCache {
        match self.quirks.explicit_cache || (self.is_claude() && self.endpoint() == "vertex_ai") {
            true => PromptCache::Marked,
            false => self.provider().cache,
        }
    }

    /// Whether `extra` asks for a cache of an hour or more, which costs more to write.
    pub fn caches_for_long(&self) -> bool {
        let mut lifetimes = self.settings.extra.values().filter_map(|field| field["ttl"].as_str());
        lifetimes.any(|lifetime| lifetime.ends_with('h'))
    }

    /// Whether the setting changes nothing that it is sent.
    pub fn ignores(&self, setting: &str) -> bool {
        match setting {
            _ if self.is_built_in() => true,
            "thinking_budget" => self.provider().least_thinking.is_none(),
            // Stop sequences that it refuses are applied to its replies.
            _ => setting != "stop" && self.quirks.refuses.iter().any(|refused| refused == setting),
        }
    }

    pub fn max_tokens(&self) -> u32 {
        self.settings.max_tokens.unwrap_or(self.default_max_tokens)
    }

    /// The cap under which a reply that was cut off is asked once more.
    pub fn retry_cap(&self) -> Option<u32> {
        self.retry_truncated.or(self.ample_max_tokens).filter(|cap| *cap > self.max_tokens())
    }

    /// Whether a reply that is cut off was stopped only by the small cap that we start with.
    pub fn is_capped_by_default(&self) -> bool {
        !self.is_built_in()
            && self.settings.max_tokens.or(self.retry_truncated).or(self.ample_max_tokens).is_none()
    }

    /// The hash of all that decides its replies.
    pub fn identity(&self) -> Digest {
        let mut hasher = Hasher::new("model");
        hasher.text(&self.id).json(&self.settings);
        for (name, model) in &self.gateway.models {
            hasher.text(name).digest(model.for_programs().identity());
        }
        hasher.finish()
    }

    /// As a program calls it: with only those settings that the user has stated.
    pub fn for_programs(&self) -> Self {
        let mut model = Self { batch: false, ..self.clone() };
        model.settings.temperature.take_if(|_| !self.states_temperature);
        model
    }

    /// What a call cost: the provider's own figure if it gave one, else by the price, if known.
    pub fn cost(&self, usage: &Usage, batched: bool) -> Option<f64> {
        let price = self.price.as_ref().filter(|price| price.covers(usage));
        usage.billed_usd.or_else(|| Some(price?.cost(usage, batched)))
    }

    /// These tokens, served in the way that its settings ask for.
    pub fn as_asked(&self, usage: Usage) -> Usage {
        let extra = |key| self.settings.extra.get(key).and_then(Value::as_str);
        let mut usage =
            Usage { tier: Some(self.tier), is_fast: extra("speed") == Some("fast"), ..usage };
        usage.note_tier(extra("service_tier"));
        usage
    }
}
