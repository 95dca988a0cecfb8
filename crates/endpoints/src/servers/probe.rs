//! Asks a self-hosted server what it is and what it serves. Only `/v1/models` has to exist.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    ErrorKind, ProviderError,
    http::Remote,
    wire::{Dialect, Vendor},
};

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Inventory {
    pub dialect: Dialect,
    /// By each name that a grid may use.
    pub models: BTreeMap<String, Served>,
    pub capacity: Option<u32>,
    pub cache_tokens: Option<u64>,
    listing: Vec<Listed>,
}

pub(super) struct Served {
    pub id: String,
    pub window: Option<u32>,
}

#[derive(Deserialize)]
struct Listing {
    data: Option<Vec<Listed>>,
}

#[derive(PartialEq, Deserialize)]
struct Listed {
    id: String,
    aliases: Option<Vec<String>>,
    owned_by: Option<String>,
    #[serde(default)]
    max_model_len: Value,
    #[serde(default)]
    meta: Value,
}

/// What only one kind of server tells.
#[derive(Default)]
struct Details {
    is_ollama: bool,
    window: Option<u32>,
    capacity: Option<u32>,
    cache_tokens: Option<u64>,
}

/// An error of the kind `Overloaded` means that the server is loading.
pub(super) async fn probe(
    remote: &Remote,
    known: Option<Arc<Inventory>>,
    ollama_slots: u32,
) -> Result<Arc<Inventory>, ProviderError> {
    let listing = list(remote).await?;
    // vLLM still lists its models after its engine has died. A gateway's `/health` calls every model.
    if matches!(
        listing.first().and_then(|it| it.owned_by.as_deref()),
        Some("vllm" | "llamacpp" | "sglang")
    ) {
        let health = remote.get(remote.sibling(&["health"]), TIMEOUT).await?;
        if matches!(health.status, 500 | 502 | 503) {
            health.success()?;
        }
    }
    if let Some(known) = known.filter(|known| known.listing == listing) {
        return Ok(known);
    }
    let details = details(remote, &listing, ollama_slots).await?;
    let mut models = BTreeMap::new();
    for listed in &listing {
        let window =
            count(&listed.max_model_len).or(details.window).or(count(&listed.meta["n_ctx"]));
        let served = || Served { id: listed.id.clone(), window };
        let aliases = listed.aliases.iter().flatten().map(String::as_str);
        for alias in aliases.chain(listed.id.strip_suffix(":latest")) {
            models.entry(alias.to_owned()).or_insert_with(served);
        }
        models.insert(listed.id.clone(), served());
    }
    let dialect =
        if details.is_ollama { Dialect::Ollama } else { Dialect::Chat(Vendor::SelfHosted) };
    let Details { capacity, cache_tokens, .. } = details;
    Ok(Arc::new(Inventory { dialect, models, capacity, cache_tokens, listing }))
}

async fn list(remote: &Remote) -> Result<Vec<Listed>, ProviderError> {
    let answer = remote.get(remote.url(&["models"]), TIMEOUT).await?;
    let listing: Listing = answer.json().map_err(|mut error| {
        if matches!(error.kind, ErrorKind::Misconfigured | ErrorKind::Malformed) {
            let advice = "no list of models at /models; such an address usually ends in /v1";
            error.message = format!("{advice}: {}", error.message);
        }
        error
    })?;
    let models = listing.data.filter(|models| !models.is_empty());
    models.ok_or_else(|| ProviderError::new(ErrorKind::Misconfigured, "it lists no models"))
}

async fn details(
    remote: &Remote,
    listing: &[Listed],
    ollama_slots: u32,
) -> Result<Details, ProviderError> {
    let json = async |path: &[&str]| -> Result<Value, ProviderError> {
        Ok(remote.get(remote.sibling(path), TIMEOUT).await?.json().unwrap_or_default())
    };
    Ok(match listing.first().and_then(|listed| listed.owned_by.as_deref()) {
        Some("llamacpp") => {
            let props = json(&["props"]).await?;
            let window = count(&props["default_generation_settings"]["n_ctx"]);
            let capacity = count(&props["total_slots"]);
            let cache_tokens = window.zip(capacity).map(|(w, c)| u64::from(w) * u64::from(c));
            Details { window, capacity, cache_tokens, ..Details::default() }
        }
        Some("vllm") => {
            let metrics = remote.get(remote.sibling(&["metrics"]), TIMEOUT).await?;
            let cache_tokens = vllm_cache_tokens(&String::from_utf8_lossy(&metrics.body));
            Details { cache_tokens, ..Details::default() }
        }
        _ if json(&["api", "version"]).await?["version"].is_string() => {
            Details { is_ollama: true, capacity: Some(ollama_slots), ..Details::default() }
        }
        // Text Generation Inference, or a server that tells nothing.
        _ => Details {
            window: count(&json(&["info"]).await?["max_total_tokens"]),
            ..Details::default()
        },
    })
}

fn vllm_cache_tokens(metrics: &str) -> Option<u64> {
    let labels = metrics.lines().find_map(|line| line.strip_prefix("vllm:cache_config_info{"))?;
    let label = |name: &str| -> Option<u64> {
        let value =
            labels.split([',', '}']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        value?.trim_matches('"').parse().ok()
    };
    label("num_gpu_blocks")?.checked_mul(label("block_size")?)
}

fn count(value: &Value) -> Option<u32> {
    u32::try_from(value.as_u64()?).ok().filter(|count| *count > 0)
}
