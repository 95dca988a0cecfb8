//! What calls cost, by the way they are served.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Usage;

/// How urgently a provider serves a live call
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    #[default]
    Standard,
    Flex,
    Priority,
}

impl Tier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Flex => "flex",
            Self::Priority => "priority",
        }
    }

    /// By any provider's word for it, such as `default` or `ON_DEMAND_FLEX`.
    pub fn named(word: &str) -> Self {
        let word = word.to_lowercase();
        let is_it = |tier: &Self| word.ends_with(tier.name());
        [Self::Flex, Self::Priority].into_iter().find(is_it).unwrap_or_default()
    }
}

/// USD per million tokens
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    #[schemars(range(min = 0))]
    pub input: f64,
    #[schemars(range(min = 0))]
    pub output: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub cached_input: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long: Option<PriceTier>,
    /// What the flex tier costs, as a multiple of these prices [default: 0.5]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub flex_factor: Option<f64>,
    /// The same for the priority tier [default: 2]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub priority_factor: Option<f64>,
}

/// How prices step up for the whole of a call whose prompt is long
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PriceTier {
    pub above_tokens: u64,
    #[schemars(range(min = 0))]
    pub input_factor: f64,
    #[schemars(range(min = 0))]
    pub output_factor: f64,
}

const BATCH_FACTOR: f64 = 0.5;
const FLEX_FACTOR: f64 = 0.5;
const PRIORITY_FACTOR: f64 = 2.0;
/// Of the input price, for a cache that lasts an hour or more.
const LONG_CACHE_FACTOR: f64 = 2.0;

impl Price {
    pub fn cost(&self, usage: &Usage, batched: bool) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cached.saturating_add(usage.cache_write));
        let long_write = usage.long_cache_write.min(usage.cache_write);
        let input = fresh as f64 * self.input
            + usage.cached as f64 * self.cached_input.unwrap_or(self.input)
            + (usage.cache_write - long_write) as f64 * self.cache_write.unwrap_or(self.input)
            + long_write as f64 * LONG_CACHE_FACTOR * self.input;
        let output = usage.output as f64 * self.output;
        let millionths = match self.long.filter(|tier| usage.input > tier.above_tokens) {
            Some(tier) => input * tier.input_factor + output * tier.output_factor,
            None => input + output,
        };
        let factor = match usage.tier.unwrap_or_default() {
            _ if batched => BATCH_FACTOR,
            Tier::Standard => 1.0,
            Tier::Flex => self.flex_factor.unwrap_or(FLEX_FACTOR),
            Tier::Priority => self.priority_factor.unwrap_or(PRIORITY_FACTOR),
        };
        millionths / 1e6 * factor
    }
}
