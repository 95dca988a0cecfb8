//! What is known of hosted models: prices, windows and quirks. The facts are in `data/`.

use std::{collections::HashMap, sync::LazyLock};

use serde::Deserialize;

use crate::{Price, Quirks};

/// Endpoints that send a bill. Any other is a user's own server or program.
const HOSTED: [&str; 7] =
    ["openai", "azure", "anthropic", "gemini", "openrouter", "together_ai", "groq"];

/// litellm's other spellings of an endpoint.
const ALIASES: [(&str, &str); 2] = [("hosted_vllm", "vllm"), ("ollama_chat", "ollama")];

#[derive(Default, Deserialize)]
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

// A test proves that the file parses.
static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../data/catalogue.json")).unwrap_or_default()
});

/// The day on which the built-in prices were taken.
pub fn date() -> &'static str {
    &CATALOGUE.date
}

pub fn is_hosted(endpoint: &str) -> bool {
    HOSTED.contains(&endpoint)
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
    // A deployment is usually named after its model, but has prices and a window of its own.
    if let Some(deployment) = id.strip_prefix("azure/") {
        return Listing { price: None, window: None, ..listing(&format!("openai/{deployment}")) };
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

/// An endpoint's name, or a model's id, with the endpoint spelt our way.
pub(crate) fn canonical_scope(scope: &str) -> String {
    let (endpoint, rest) = scope.split_at(scope.find('/').unwrap_or(scope.len()));
    let alias = ALIASES.iter().find(|(alias, _)| *alias == endpoint);
    format!("{}{rest}", alias.map_or(endpoint, |(_, name)| name))
}

/// `endpoint/model`, or nothing if the endpoint is neither given nor obvious.
pub(crate) fn canonical_id(written: &str) -> Option<String> {
    if let Some((endpoint, model)) = written.split_once('/') {
        return (!endpoint.is_empty() && !model.is_empty()).then(|| canonical_scope(written));
    }
    let o_series = matches!(written.as_bytes(), [b'o', b'1'..=b'9', ..]);
    let endpoint = match written.split('-').next()? {
        "claude" => "anthropic",
        "gemini" => "gemini",
        "gpt" => "openai",
        _ if o_series || written.starts_with("text-embedding-") => "openai",
        _ => return None,
    };
    Some(format!("{endpoint}/{written}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listing_is_a_priced_hosted_model() {
        assert!(CATALOGUE.models.len() >= 60);
        for (id, listing) in &CATALOGUE.models {
            assert!(is_hosted(id.split('/').next().unwrap()), "{id}");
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

    #[test]
    fn well_known_names_need_no_endpoint() {
        for (written, id) in [
            ("gpt-4.1", Some("openai/gpt-4.1")),
            ("o3", Some("openai/o3")),
            ("claude-opus-5", Some("anthropic/claude-opus-5")),
            ("gemini-2.5-pro", Some("gemini/gemini-2.5-pro")),
            ("hosted_vllm/Qwen/Qwen3-32B", Some("vllm/Qwen/Qwen3-32B")),
            ("ollama_chat/llama3:8b", Some("ollama/llama3:8b")),
            ("olmo-2", None),
            ("openai/", None),
        ] {
            assert_eq!(canonical_id(written).as_deref(), id);
        }
    }
}
