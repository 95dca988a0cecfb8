//! One model of the grid file, completed from the catalogue.

use super::{
    BadKey,
    document::{ModelEntry, QuirksEntry, SwapEntry},
};
use crate::catalogue;
use evalsweep_core::{Gateway, Label, Model, Quirks, Tier, provider, text::Regex};

const HOSTED_CAP: u32 = 4096;
const SELF_HOSTED_CAP: u32 = 1024;
const HOSTED_REASONING_CAP: u32 = 16_384;
const SELF_HOSTED_REASONING_CAP: u32 = 8192;
const DEEP_REASONING_CAP: u32 = 32_768;

pub fn resolve(entry: ModelEntry, warnings: &mut Vec<String>) -> Result<Model, BadKey> {
    BadKey::unless(!entry.name().is_empty(), "name", "must not be empty")?;
    let id = provider::canonical_id(entry.id.trim()).ok_or_else(|| {
        let example = "as in `openai/gpt-5.4`, `vllm/Qwen/Qwen3-32B` or `baseline/random`";
        BadKey::new("id", format!("`{}` must be written endpoint/model, {example}", entry.id))
    })?;
    let mut model = Model { id, name: entry.name().to_owned(), ..Model::default() };
    let is_fit = |(name, label): (&String, &Label)| {
        !name.trim().is_empty() && !name.contains('=') && !label.is_written("")
    };
    BadKey::unless(
        entry.labels.iter().all(is_fit),
        "labels",
        "each needs a value, and a name without `=`",
    )?;
    model.labels = entry.labels;
    if model.is_built_in() {
        return Ok(model);
    }
    model.quirks.base_model.clone_from(&entry.quirks.base_model);
    let listing = catalogue::listing(&model.listed_id());
    model.window = entry.window.or(listing.window);
    let listed = listing.price.clone().unwrap_or_default();
    model.price = entry.price.map(|price| price.with_factors_of(&listed)).or(listing.price);
    model.batch = entry.batch.unwrap_or(false);
    model.any_weights = entry.any_weights.unwrap_or(false);
    model.settings = entry.settings;
    model.states_temperature = model.settings.temperature.is_some();
    model.settings.temperature.get_or_insert(0.0);
    for pattern in &entry.volatile {
        Regex::new(pattern).map_err(|error| BadKey::new("volatile", error.to_string()))?;
    }
    let swapped = |(name, SwapEntry { id, settings, price, any_weights }): (String, _)| {
        let entry = ModelEntry { id, settings, price, any_weights, ..ModelEntry::default() };
        let model =
            resolve(entry, &mut Vec::new()).map_err(|bad| bad.under(&format!("models.{name}")))?;
        Ok((name, model))
    };
    let models = entry.models.into_iter().map(swapped).collect::<Result<_, BadKey>>()?;
    model.gateway = Gateway { models, volatile: entry.volatile, max_calls: entry.max_calls };
    model.default_max_tokens = default_cap(&model).min(listing.max_output.unwrap_or(u32::MAX));
    let ample = DEEP_REASONING_CAP.max(model.default_max_tokens.saturating_mul(2));
    let ample = ample.min(listing.max_output.unwrap_or(u32::MAX));
    model.ample_max_tokens = model.settings.max_tokens.is_none().then_some(ample);
    model.quirks = quirks(&model, listing.quirks, entry.quirks);
    check_thinking(&model)?;
    warnings.extend(unsent_fields(&model));
    Ok(model)
}

/// A model's own tier is sent whatever the catalogue says; the grid's only where it is known to exist.
pub fn tier(
    model: &Model,
    own: Option<Tier>,
    of_grid: Option<Tier>,
    warnings: &mut Vec<String>,
) -> Result<Tier, BadKey> {
    let in_extra = ["service_tier", "serviceTier"]
        .iter()
        .find_map(|key| model.settings.extra.get(*key)?.as_str());
    match (in_extra.map(|word| Tier::named(word).unwrap_or_default()), own, of_grid) {
        (Some(tier), own, _) => {
            BadKey::unless(
                own.is_none_or(|own| own == tier),
                "tier",
                "`extra` names another tier; keep one of them",
            )?;
            Ok(tier)
        }
        (None, Some(tier), _) => {
            let exists = tier == Tier::Standard
                || model.provider().tiers.contains(&tier)
                    && !(model.is_claude() && model.endpoint() == "vertex_ai");
            BadKey::unless(
                exists,
                "tier",
                &format!("{} has no {} tier; leave `tier` out", model.id, tier.name()),
            )?;
            Ok(tier)
        }
        (None, None, Some(tier)) if catalogue::has_tier(&model.listed_id(), tier) => Ok(tier),
        (None, None, tier) => {
            let lacking = tier.filter(|_| model.provider().hosted);
            warnings.extend(lacking.map(|tier| {
                format!("{} has no {} tier, and runs on the standard one", model.name, tier.name())
            }));
            Ok(Tier::Standard)
        }
    }
}

/// On one's own server the default is stated too, since stored results have it in their keys.
pub fn retry_cap(model: &Model, asked: Option<u32>, warnings: &mut Vec<String>) -> Option<u32> {
    let is_free = !model.provider().hosted && model.price.is_none();
    let usual = (is_free && model.settings.max_tokens.is_none()).then_some(DEEP_REASONING_CAP);
    let cap = asked.or(usual).filter(|cap| *cap > 0 && !model.is_built_in())?;
    let cap = cap.min(catalogue::listing(&model.listed_id()).max_output.unwrap_or(u32::MAX));
    if cap <= model.max_tokens() && asked.is_some() {
        warnings.push(format!(
            "{} already has a cap of {} tokens, so `retry_truncated` does nothing for it",
            model.name,
            model.max_tokens()
        ));
    }
    (cap > model.max_tokens()).then_some(cap)
}

/// Refuses a model's own setting that would not be sent, unless its own `quirks` say so.
pub fn check_own_sampling(entry: &ModelEntry, model: &Model) -> Result<(), BadKey> {
    let stated = [("temperature", entry.settings.temperature), ("top_p", entry.settings.top_p)];
    for (setting, _) in stated.into_iter().filter(|(_, value)| value.is_some_and(|it| it != 1.0)) {
        let is_known = model.is_built_in() || entry.quirks.refuses.is_some();
        let problem = format!(
            "{} takes none with these settings, so it would not apply; leave it out. To keep replies that were \
             stored with it, add `quirks = {{ refuses = {:?} }}` instead",
            model.id, model.quirks.refuses
        );
        BadKey::unless(is_known || !model.ignores(setting), setting, &problem)?;
    }
    Ok(())
}

fn check_thinking(model: &Model) -> Result<(), BadKey> {
    let Some(budget) = model.settings.thinking_budget.filter(|budget| *budget > 0) else {
        return Ok(());
    };
    let least = model.provider().least_thinking.unwrap_or(1);
    let problem = format!("must be at least {least} for {}'s models", model.endpoint());
    BadKey::unless(budget >= least, "thinking_budget", &problem)?;
    let problem = "must be below `max_tokens`, which includes the thinking; raise `max_tokens`";
    BadKey::unless(budget < model.max_tokens().into(), "thinking_budget", problem)
}

/// Thinking counts against the cap, so a model that reasons needs room beyond its answer.
fn default_cap(model: &Model) -> u32 {
    let settings = &model.settings;
    let (plain, reasoning) = match model.provider().hosted {
        true => (HOSTED_CAP, HOSTED_REASONING_CAP),
        false => (SELF_HOSTED_CAP, SELF_HOSTED_REASONING_CAP),
    };
    match (settings.thinking_budget, settings.reasoning_effort.as_deref()) {
        (Some(budget @ 1..), _) => u32::try_from(budget).unwrap_or(u32::MAX).saturating_add(plain),
        (_, Some("high" | "xhigh" | "max")) => DEEP_REASONING_CAP,
        _ if catalogue::reasons(&model.listed_id(), settings) => reasoning,
        _ => plain,
    }
}

fn quirks(model: &Model, mut listed: Quirks, entry: QuirksEntry) -> Quirks {
    let samples_while_reasoning =
        model.provider().samples_while_reasoning && !(model.provider().hosted && model.is_claude());
    if !samples_while_reasoning && catalogue::reasons(&model.listed_id(), &model.settings) {
        listed.refuses.extend(["temperature".to_owned(), "top_p".to_owned()]);
        listed.refuses.sort();
        listed.refuses.dedup();
    }
    Quirks {
        refuses: entry.refuses.unwrap_or(listed.refuses),
        responses_api: entry.responses_api.unwrap_or(listed.responses_api),
        adaptive_thinking: entry.adaptive_thinking.unwrap_or(listed.adaptive_thinking),
        explicit_cache: entry.explicit_cache.unwrap_or(listed.explicit_cache),
        thinking_budget: entry.thinking_budget.unwrap_or(listed.thinking_budget),
        one_sampler: entry.one_sampler.unwrap_or(listed.one_sampler),
        refused_efforts: entry.refused_efforts.unwrap_or(listed.refused_efforts),
        base_model: entry.base_model,
        too_long_errors: entry.too_long_errors,
    }
}

fn unsent_fields(model: &Model) -> Option<String> {
    let is_set = |field: &&str| match *field {
        "temperature" => model.settings.temperature != Some(1.0),
        "top_p" => model.settings.top_p.is_some(),
        "stop" => !model.settings.stop.is_empty(),
        _ => false,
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
