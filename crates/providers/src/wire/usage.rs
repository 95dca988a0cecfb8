//! Token counts in the many spellings of OpenAI's `usage`.

use evalsweep_core::Usage;
use serde_json::Value;

/// Of each list, the first that a reply has.
const INPUT: &[&str] = &["/prompt_tokens", "/input_tokens"];
const OUTPUT: &[&str] = &["/completion_tokens", "/output_tokens"];
const CACHED: &[&str] = &[
    "/prompt_tokens_details/cached_tokens",
    "/input_tokens_details/cached_tokens",
    "/prompt_cache_hit_tokens",
    "/cached_tokens",
    "/num_cached_tokens",
    "/prompt_token_details/cached_tokens",
    "/cache_read_input_tokens",
];
const CACHE_WRITE: &[&str] = &[
    "/prompt_tokens_details/cache_write_tokens",
    "/input_tokens_details/cache_write_tokens",
    "/prompt_tokens_details/cache_creation_tokens",
    "/prompt_tokens_details/cache_creation_input_tokens",
    "/cache_creation_input_tokens",
];
const LONG_CACHE_WRITE: &[&str] = &[
    "/prompt_tokens_details/cache_creation_token_details/ephemeral_1h_input_tokens",
    "/cache_creation/ephemeral_1h_input_tokens",
];
const REASONING: &[&str] = &[
    "/completion_tokens_details/reasoning_tokens",
    "/output_tokens_details/reasoning_tokens",
    "/reasoning_tokens",
];
/// xAI's unit of cost.
const TICKS_PER_USD: f64 = 1e10;

pub(super) fn read(usage: &Value) -> Usage {
    let count = |spellings: &[&str]| {
        let mut found = spellings.iter().filter_map(|it| usage.pointer(it)?.as_u64());
        found.find(|count| *count > 0).unwrap_or(0)
    };
    let (input, stated) = (count(INPUT), count(OUTPUT));
    // Some leave reasoning out of the output, but never out of the total.
    let beside = count(&["/total_tokens"]).saturating_sub(input.saturating_add(stated));
    let (output, reasoning) = match count(REASONING) {
        _ if input == 0 => (stated, count(REASONING)),
        reasoning if reasoning > stated && beside == 0 => {
            (stated.saturating_add(reasoning), reasoning)
        }
        reasoning => (stated.saturating_add(beside), reasoning.max(beside)),
    };
    Usage {
        input,
        cached: count(CACHED),
        cache_write: count(CACHE_WRITE),
        long_cache_write: count(LONG_CACHE_WRITE),
        output,
        reasoning,
        billed_usd: billed(usage).filter(|usd| *usd <= Usage::MOST_USD),
        ..Usage::default()
    }
}

fn billed(usage: &Value) -> Option<f64> {
    let amount = |pointer| usage.pointer(pointer)?.as_f64().filter(|usd| *usd >= 0.0);
    // With the user's own key, OpenRouter's figure is only its fee.
    if usage["is_byok"] == true {
        return Some(
            amount("/cost").unwrap_or(0.0) + amount("/cost_details/upstream_inference_cost")?,
        );
    }
    let in_ticks = || Some(amount("/cost_in_usd_ticks")? / TICKS_PER_USD);
    amount("/cost").or_else(|| amount("/cost/total_cost")).or_else(in_ticks)
}
