//! What is known of hosted models: prices, windows and quirks. The facts are in `data/`.

use std::{collections::HashMap, sync::LazyLock};

use serde::Deserialize;

use evalsweep_core::{Price, Quirks, Tier, provider::Provider};

#[derive(Deserialize)]
struct Catalogue {
    date: String,
    models: HashMap<String, Listing>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Listing {
    pub price: Option<Price>,
    pub window: Option<u32>,
    /// Whether it thinks before answering, unless told not to.
    pub reasons: bool,
    /// The largest output cap it takes, where that is below our defaults.
    pub max_output: Option<u32>,
    pub quirks: Quirks,
    /// The day from which its provider no longer serves it, which may lie ahead.
    pub retired: Option<String>,
}

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../data/catalogue.json")).expect("a test reads this file")
});

/// The day on which the built-in prices were taken.
pub fn date() -> &'static str {
    &CATALOGUE.date
}

/// The window by which a summarizer cuts histories. It decides prompts, so this list never changes:
/// a model that is not in it has a history halved each time that it refuses one.
pub(crate) fn summary_window(id: &str) -> Option<u32> {
    let windows: HashMap<&str, u32> =
        serde_json::from_str(include_str!("../data/summary-windows.json"))
            .expect("a test reads this file");
    windows.get(id).or_else(|| windows.get(without_date(id)?)).copied()
}

pub fn retirement(id: &str) -> Option<String> {
    listing(id).retired
}

/// Of a model that is not listed, only its provider is known.
pub fn has_tier(id: &str, tier: Tier) -> bool {
    let is_listed = |price: Price| match tier {
        Tier::Standard => true,
        Tier::Flex => price.flex_factor.is_some(),
        Tier::Priority => price.priority_factor.is_some(),
    };
    // A deployment's name does not say whether it takes flex, so only its own `tier` asks for that.
    let is_unsure = tier == Tier::Flex && Provider::of(id).deploys.is_some();
    tier == Tier::Standard
        || (Provider::of(id).tiers.contains(&tier)
            && !is_unsure
            && listing(id).price.is_none_or(is_listed))
}

/// Whether a model is expected to spend output tokens on thinking.
pub fn reasons(id: &str, settings: &evalsweep_core::Settings) -> bool {
    match (settings.reasoning_effort.as_deref(), settings.thinking_budget) {
        (Some("none"), _) | (None, Some(0)) => false,
        (None, None) => listing(id).reasons,
        _ => true,
    }
}

/// An empty listing for a model that is not known. A name is never matched by its prefix:
/// `gpt-5-pro` costs twelve times what `gpt-5` does.
pub(crate) fn listing(id: &str) -> Listing {
    if let Some((maker, (_, name))) = Provider::of(id).deploys.zip(id.split_once('/')) {
        return Listing {
            price: None,
            window: None,
            retired: None,
            ..listing(&format!("{maker}/{name}"))
        };
    }
    if let Some(name) = id.strip_prefix("openrouter/") {
        let original = match name.split_once('/') {
            Some(("anthropic", _)) => listing(&name.replace('.', "-")),
            Some(("google", name)) => listing(&format!("gemini/{name}")),
            Some(("openai", _)) => listing(name),
            _ => Listing::default(),
        };
        let Quirks { refuses, one_sampler, .. } = original.quirks;
        let quirks = Quirks {
            refuses,
            one_sampler,
            explicit_cache: name.starts_with("anthropic/"),
            ..Quirks::default()
        };
        return Listing {
            reasons: original.reasons,
            max_output: original.max_output,
            quirks,
            ..Listing::default()
        };
    }
    let id = &id.replacen("bedrock/converse/", "bedrock/", 1);
    // The ARN of a model or of one of Bedrock's own profiles ends in its name.
    if let Some((_, name)) = id.strip_prefix("bedrock/arn:").and_then(|arn| arn.rsplit_once('/')) {
        return listing(&format!("bedrock/{name}"));
    }
    let models = &CATALOGUE.models;
    models.get(id).or_else(|| models.get(without_date(id)?)).cloned().unwrap_or_default()
}

fn without_date(id: &str) -> Option<&str> {
    ["-20##-##-##", "-20######"].into_iter().find_map(|pattern| {
        let (name, suffix) = id.split_at_checked(id.len().checked_sub(pattern.len())?)?;
        let fits = |(wanted, found): (u8, u8)| match wanted {
            b'#' => found.is_ascii_digit(),
            _ => found == wanted,
        };
        pattern.bytes().zip(suffix.bytes()).all(fits).then_some(name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listing_is_a_priced_hosted_model() {
        assert!(CATALOGUE.models.len() >= 60);
        for (id, listing) in &CATALOGUE.models {
            assert!(Provider::of(id).hosted, "{id}");
            assert!(listing.price.as_ref().unwrap().input > 0.0, "{id}");
        }
    }

    #[test]
    fn a_newer_catalogue_moves_no_summarys_cuts() {
        assert_eq!(
            ["openai/gpt-4o-2024-08-06", "openai/gpt-4-turbo"].map(summary_window),
            [Some(128_000), None]
        );
    }

    #[test]
    fn a_name_matches_exactly_or_with_a_date() {
        let input = |id| listing(id).price.map(|price| price.input);
        assert_eq!(input("openai/gpt-4o-2024-08-06"), Some(2.5));
        assert_eq!(input("openai/gpt-4o-2024-05-13"), Some(5.0));
        assert_eq!(input("anthropic/claude-sonnet-4-5-20250929"), Some(3.0));
        assert_eq!(input("openai/gpt-4o-audio"), None);
        assert_eq!(input("openai/gpt-4o-ééééé"), None);
        assert_eq!(input("azure/gpt-4o"), None);
    }
}
