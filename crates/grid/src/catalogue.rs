//! What is known of hosted models: prices, windows and quirks. The facts are in `data/`.

use std::{collections::HashMap, sync::LazyLock};

use serde::Deserialize;

use crate::{Price, Quirks, provider::Provider};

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
}

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../data/catalogue.json")).expect("a test reads this file")
});

/// The day on which the built-in prices were taken.
pub fn date() -> &'static str {
    &CATALOGUE.date
}

/// Whether a model is expected to spend output tokens on thinking.
pub fn reasons(id: &str, settings: &crate::Settings) -> bool {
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
        return Listing { price: None, window: None, ..listing(&format!("{maker}/{name}")) };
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
