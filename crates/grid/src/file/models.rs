//! One model of the grid file, completed from the catalogue.

use super::{
    BadKey,
    document::{ModelEntry, QuirksEntry},
};
use crate::{Model, Price, Quirks, Settings, catalogue, text::suggestion};

const HOSTED_CAP: u32 = 4096;
const SELF_HOSTED_CAP: u32 = 1024;
const HOSTED_REASONING_CAP: u32 = 16_384;
const SELF_HOSTED_REASONING_CAP: u32 = 8192;
const DEEP_REASONING_CAP: u32 = 32_768;
const ANTHROPIC_LEAST_THINKING: i64 = 1024;

const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
const REFUSABLE: [&str; 3] = ["temperature", "top_p", "stop"];

pub fn resolve(entry: ModelEntry, warnings: &mut Vec<String>) -> Result<Model, BadKey> {
    check(&entry)?;
    let id = catalogue::canonical_id(entry.id.trim()).ok_or_else(|| {
        let example = "as in `openai/gpt-4.1`, `vllm/Qwen/Qwen3-32B` or `baseline/random`";
        BadKey::new("id", format!("`{}` must be written endpoint/model, {example}", entry.id))
    })?;
    let mut model = Model { id, name: entry.name().to_owned(), ..Model::default() };
    if model.is_built_in() {
        return Ok(model);
    }
    let listing = catalogue::listing(&model.id);
    model.window = entry.window.or(listing.window);
    model.price = entry.price.or(listing.price);
    model.batch = entry.batch.unwrap_or(false);
    model.settings = Settings {
        revision: entry.revision,
        temperature: Some(entry.temperature.unwrap_or(0.0)),
        top_p: entry.top_p,
        max_tokens: entry.max_tokens,
        reasoning_effort: entry.reasoning_effort,
        thinking_budget: entry.thinking_budget,
        system: entry.system,
        stop: entry.stop,
        extra: entry.extra,
    };
    model.default_max_tokens = default_cap(&model).min(listing.max_output.unwrap_or(u32::MAX));
    model.quirks = quirks(&model, listing.quirks, entry.quirks);
    check_thinking(&model)?;
    warnings.extend(unsent_fields(&model));
    Ok(model)
}

/// The checks that the grid's own sampling keys share with a model's.
pub fn check_sampling(
    temperature: Option<f64>,
    top_p: Option<f64>,
    max_tokens: Option<u32>,
) -> Result<(), BadKey> {
    BadKey::unless(temperature.is_none_or(is_amount), "temperature", "must be 0 or more")?;
    let share = |top_p: f64| top_p > 0.0 && top_p <= 1.0;
    BadKey::unless(top_p.is_none_or(share), "top_p", "must be above 0 and at most 1")?;
    BadKey::unless(max_tokens != Some(0), "max_tokens", "must be 1 or more")
}

pub fn is_amount(number: f64) -> bool {
    number.is_finite() && number >= 0.0
}

fn check(entry: &ModelEntry) -> Result<(), BadKey> {
    BadKey::unless(!entry.id.trim().is_empty(), "id", "is missing; write endpoint/model")?;
    BadKey::unless(!entry.name().is_empty(), "name", "must not be empty")?;
    BadKey::unless(entry.window != Some(0), "window", "must be 1 or more")?;
    BadKey::unless(!entry.stop.contains(&String::new()), "stop", "must not hold empty text")?;
    let budget = entry.thinking_budget.is_none_or(|budget| budget >= -1);
    BadKey::unless(budget, "thinking_budget", "must be a number of tokens, or -1 for automatic")?;
    check_sampling(entry.temperature, entry.top_p, entry.max_tokens)?;
    check_among(&entry.reasoning_effort, &EFFORTS, "reasoning_effort")?;
    check_among(entry.quirks.refuses.iter().flatten(), &REFUSABLE, "quirks.refuses")?;
    entry.price.iter().try_for_each(check_price).map_err(|bad| bad.under("price"))
}

fn check_among<'a>(
    values: impl IntoIterator<Item = &'a String>,
    known: &[&str],
    key: &str,
) -> Result<(), BadKey> {
    let Some(wrong) = values.into_iter().find(|value| !known.contains(&value.as_str())) else {
        return Ok(());
    };
    let hint = suggestion(wrong, known.iter().copied());
    Err(BadKey::new(key, format!("`{wrong}` is not known{hint}")))
}

fn check_price(price: &Price) -> Result<(), BadKey> {
    let amounts = [
        ("input", Some(price.input)),
        ("output", Some(price.output)),
        ("cached_input", price.cached_input),
        ("cache_write", price.cache_write),
        ("long.input_factor", price.long.map(|tier| tier.input_factor)),
        ("long.output_factor", price.long.map(|tier| tier.output_factor)),
    ];
    amounts.into_iter().try_for_each(|(key, amount)| {
        BadKey::unless(amount.is_none_or(is_amount), key, "must be 0 or more")
    })
}

fn check_thinking(model: &Model) -> Result<(), BadKey> {
    let Some(budget) = model.settings.thinking_budget.filter(|budget| *budget > 0) else {
        return Ok(());
    };
    let enough = model.endpoint() != "anthropic" || budget >= ANTHROPIC_LEAST_THINKING;
    BadKey::unless(enough, "thinking_budget", "must be at least 1024 for Anthropic's models")?;
    let problem = "must be below `max_tokens`, which includes the thinking; raise `max_tokens`";
    BadKey::unless(budget < model.max_tokens().into(), "thinking_budget", problem)
}

/// Thinking counts against the cap, so a model that reasons needs room beyond its answer.
fn default_cap(model: &Model) -> u32 {
    let settings = &model.settings;
    let (plain, reasoning) = match catalogue::is_hosted(model.endpoint()) {
        true => (HOSTED_CAP, HOSTED_REASONING_CAP),
        false => (SELF_HOSTED_CAP, SELF_HOSTED_REASONING_CAP),
    };
    match (settings.thinking_budget, settings.reasoning_effort.as_deref()) {
        (Some(budget @ 1..), _) => u32::try_from(budget).unwrap_or(u32::MAX).saturating_add(plain),
        (_, Some("high" | "xhigh" | "max")) => DEEP_REASONING_CAP,
        _ if catalogue::reasons(&model.id, settings) => reasoning,
        _ => plain,
    }
}

fn quirks(model: &Model, mut listed: Quirks, entry: QuirksEntry) -> Quirks {
    // These providers take no sampling fields while a model reasons.
    if matches!(model.endpoint(), "openai" | "azure" | "anthropic")
        && catalogue::reasons(&model.id, &model.settings)
    {
        listed.refuses.extend(["temperature".to_owned(), "top_p".to_owned()]);
        listed.refuses.sort();
        listed.refuses.dedup();
    }
    Quirks {
        refuses: entry.refuses.unwrap_or(listed.refuses),
        responses_api: entry.responses_api.unwrap_or(listed.responses_api),
        adaptive_thinking: entry.adaptive_thinking.unwrap_or(listed.adaptive_thinking),
        explicit_cache: entry.explicit_cache.unwrap_or(listed.explicit_cache),
    }
}

fn unsent_fields(model: &Model) -> Option<String> {
    let is_set = |field: &&str| match *field {
        "temperature" => model.settings.temperature != Some(1.0),
        "top_p" => model.settings.top_p.is_some(),
        _ => !model.settings.stop.is_empty(),
    };
    let unsent: Vec<&str> =
        model.quirks.refuses.iter().map(String::as_str).filter(is_set).collect();
    (!unsent.is_empty()).then(|| {
        format!(
            "{} takes no {}, so its provider's default applies",
            model.name,
            unsent.join(" or ")
        )
    })
}
