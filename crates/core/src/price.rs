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

    /// By any provider's word for it, such as `default` or `ON_DEMAND_FLEX`. Prepaid capacity counts
    /// as standard.
    pub fn named(word: &str) -> Option<Self> {
        const STANDARD: [&str; 8] = [
            "default",
            "standard",
            "auto",
            "on_demand",
            "unspecified",
            "scale",
            "reserved",
            "provisioned_throughput",
        ];
        match word.to_lowercase().as_str() {
            word if word.ends_with("flex") => Some(Self::Flex),
            word if word.ends_with("priority") || word == "fast" => Some(Self::Priority),
            word => (word.is_empty() || STANDARD.iter().any(|it| word.ends_with(it)))
                .then_some(Self::Standard),
        }
    }
}

/// USD per million tokens
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// The price of input tokens
    #[schemars(range(min = 0))]
    pub input: f64,
    /// The price of output tokens, thinking included
    #[schemars(range(min = 0))]
    pub output: f64,
    /// The price of input that is read from the prompt cache
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub cached_input: Option<f64>,
    /// The price of input that is written to the prompt cache
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
    /// Higher prices for a long prompt, as `{ above_tokens, input_factor, output_factor }`
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long: Option<PriceTier>,
    /// What the flex tier costs, as a multiple of these prices [default: 0.5]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub flex_factor: Option<f64>,
    /// What the priority tier costs, as a multiple of these prices [default: 2]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub priority_factor: Option<f64>,
    /// The multiple for a faster service: Anthropic's `speed = "fast"`, or OpenAI's `ultrafast`
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub fast_factor: Option<f64>,
    /// The multiple for a tier whose name evalsweep does not know
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub unknown_tier_factor: Option<f64>,
    /// A further multiple for a call that is served in a chosen region [default: 1]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub regional_factor: Option<f64>,
    /// What cache reads cost on the flex tier, as a multiple of `cached_input` [default: `flex_factor`]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub flex_cached_factor: Option<f64>,
    /// What cache reads cost on the priority tier, as a multiple of `cached_input` [default: `priority_factor`]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub priority_cached_factor: Option<f64>,
    /// What cache reads cost in a batch, as a multiple of `cached_input` [default: 0.5]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub batch_cached_factor: Option<f64>,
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
/// What a budget counts for a service whose price is unknown: the dearest that any provider lists.
const DEAREST_FACTOR: f64 = 6.0;
/// Of the input price, for a cache that lasts an hour or more.
const LONG_CACHE_FACTOR: f64 = 2.0;

impl Price {
    /// Whether it has a rate for the way in which the call was served.
    pub fn covers(&self, usage: &Usage) -> bool {
        let is_free = self.input == 0.0 && self.output == 0.0;
        let lacks_rate = (usage.is_fast && self.fast_factor.is_none())
            || (usage.has_unknown_tier && self.unknown_tier_factor.is_none());
        is_free || !lacks_rate
    }

    /// These prices, with the listed multiples where they state none. A user's own price is taken
    /// to be that of their region already.
    pub fn with_factors_of(self, listed: &Self) -> Self {
        Self {
            flex_cached_factor: self.flex_cached_factor.or(listed.flex_cached_factor),
            priority_cached_factor: self.priority_cached_factor.or(listed.priority_cached_factor),
            batch_cached_factor: self.batch_cached_factor.or(listed.batch_cached_factor),
            flex_factor: self.flex_factor.or(listed.flex_factor),
            priority_factor: self.priority_factor.or(listed.priority_factor),
            fast_factor: self.fast_factor.or(listed.fast_factor),
            ..self
        }
    }

    /// The multiples for cache reads, and for all other tokens.
    fn factors(&self, usage: &Usage, batched: bool) -> (f64, f64) {
        let (cached, other) = match usage.tier.unwrap_or_default() {
            _ if batched => (self.batch_cached_factor, BATCH_FACTOR),
            _ if usage.is_fast => (None, self.fast_factor.unwrap_or(DEAREST_FACTOR)),
            _ if usage.has_unknown_tier => {
                (None, self.unknown_tier_factor.unwrap_or(DEAREST_FACTOR))
            }
            Tier::Standard => (None, 1.0),
            Tier::Flex => (self.flex_cached_factor, self.flex_factor.unwrap_or(FLEX_FACTOR)),
            Tier::Priority => {
                (self.priority_cached_factor, self.priority_factor.unwrap_or(PRIORITY_FACTOR))
            }
        };
        (cached.unwrap_or(other), other)
    }

    /// An upper bound, unless it [covers](Self::covers) the usage.
    pub fn cost(&self, usage: &Usage, batched: bool) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cached.saturating_add(usage.cache_write));
        let long_write = usage.long_cache_write.min(usage.cache_write);
        let (cached_factor, factor) = self.factors(usage, batched);
        let unread = fresh as f64 * self.input
            + (usage.cache_write - long_write) as f64 * self.cache_write.unwrap_or(self.input)
            + long_write as f64 * LONG_CACHE_FACTOR * self.input;
        let input = unread * factor
            + usage.cached as f64 * self.cached_input.unwrap_or(self.input) * cached_factor;
        let output = usage.output as f64 * self.output * factor;
        let millionths = match self.long.filter(|tier| usage.input > tier.above_tokens) {
            Some(tier) => input * tier.input_factor + output * tier.output_factor,
            None => input + output,
        };
        millionths / 1e6 * self.regional_factor.filter(|_| usage.is_regional).unwrap_or(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_serving_has_its_own_rate() {
        let price = Price {
            input: 2.0,
            cached_input: Some(0.2),
            flex_cached_factor: Some(1.0),
            fast_factor: Some(3.0),
            regional_factor: Some(1.5),
            ..Price::default()
        };
        let cost = |tier, is_regional| {
            let mut usage =
                Usage { input: 2_000_000, cached: 1_000_000, is_regional, ..Usage::default() };
            usage.note_tier(Some(tier));
            price.covers(&usage).then(|| (price.cost(&usage, false) * 100.0).round())
        };
        assert_eq!(cost("default", false), Some(220.0));
        assert_eq!(cost("ON_DEMAND_FLEX", false), Some(120.0));
        assert_eq!(cost("ultrafast", false), Some(660.0));
        assert_eq!(cost("default", true), Some(330.0));
        assert_eq!(cost("platinum", false), None);
    }
}
