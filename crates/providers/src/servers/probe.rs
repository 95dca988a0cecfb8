//! Asks a self-hosted server what it is and what it serves. Only `/v1/models` has to exist.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use evalsweep_core::{Failure, FailureKind};
use serde::Deserialize;
use serde_json::Value;

use super::{identify_weights, vllm::Metrics};
use crate::{
    http::Remote,
    wire::{Dialect, Software, Vendor},
};

const TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_LLAMA_SLOTS: u32 = 4;

#[derive(Clone)]
pub struct Inventory {
    pub dialect: Dialect,
    pub software: Software,
    /// By each name that a grid may use.
    pub models: BTreeMap<String, Served>,
    /// The requests that it serves at once, where that is fixed.
    pub slots: Option<u32>,
    pub shares_running: bool,
    pub(crate) metrics: Metrics,
    pub metrics_text: Arc<str>,
    listing: Vec<Listed>,
}

#[derive(Clone)]
pub struct Served {
    pub id: String,
    /// What a request must call it.
    pub wire_name: String,
    pub window: Option<u32>,
    pub weights: Option<String>,
}

#[derive(Deserialize)]
struct Listing {
    data: Option<Vec<Listed>>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Listed {
    id: String,
    aliases: Option<Vec<String>>,
    owned_by: Option<String>,
    /// The path of its weights.
    root: Option<String>,
    /// An adapter's model.
    parent: Option<String>,
    #[serde(default)]
    max_model_len: Value,
    #[serde(default)]
    meta: Value,
}

/// What only one kind of server tells.
#[derive(Default)]
struct Details {
    is_ollama: bool,
    template_takes_effort: bool,
    window: Option<u32>,
    capacity: Option<u32>,
    cache_tokens: Option<u64>,
    weights: Option<String>,
}

/// An error of the kind `Overloaded` means that the server is loading.
pub(super) async fn probe(
    remote: &Remote,
    known: Option<Arc<Inventory>>,
    ollama_slots: u32,
) -> Result<Arc<Inventory>, Failure> {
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
    let is_vllm = listing.first().is_some_and(|it| it.owned_by.as_deref() == Some("vllm"));
    let mut inventory = match known.filter(|known| known.listing == listing) {
        Some(known) if !is_vllm => return Ok(known),
        Some(known) => Inventory::clone(&known),
        None => inventory(details(remote, &listing, ollama_slots).await?, listing),
    };
    if is_vllm {
        let answer = remote.get(remote.sibling(&["metrics"]), TIMEOUT).await?;
        inventory.metrics_text = String::from_utf8_lossy(&answer.body).into();
        inventory.metrics = Metrics::read(&inventory.metrics_text);
    }
    match inventory.metrics.is_asleep {
        true => {
            Err(Failure::new(FailureKind::Overloaded, "it is asleep, and would hold every call"))
        }
        false => Ok(inventory.into()),
    }
}

fn inventory(details: Details, listing: Vec<Listed>) -> Inventory {
    let software = match listing.first().and_then(|it| it.owned_by.as_deref()) {
        Some("vllm") => Software::Vllm,
        Some("sglang") => Software::Sglang,
        Some("llamacpp") => Software::LlamaCpp { takes_effort: details.template_takes_effort },
        // Its own API has fields for thinking.
        _ if details.is_ollama => Software::Hosted,
        _ => Software::Unknown,
    };
    let mut models = BTreeMap::new();
    for listed in &listing {
        let parent =
            listing.iter().find(|it| listed.parent.as_ref() == Some(&it.id) && it.id != listed.id);
        let base = parent.unwrap_or(listed);
        let window = count(&base.max_model_len).or(details.window).or(count(&base.meta["n_ctx"]));
        let base_root = details.weights.as_deref().or(base.root.as_deref());
        let roots = parent.map(|_| listed.root.as_deref()).into_iter().chain([base_root]).flatten();
        let weights = Some(Vec::from_iter(roots.map(identify_weights)).join(" on "))
            .filter(|it| !it.is_empty());
        // Under an adapter's bare name, SGLang has the base model answer.
        let wire_name = match parent.filter(|_| software == Software::Sglang) {
            Some(parent) => format!("{}:{}", parent.id, listed.id),
            None => listed.id.clone(),
        };
        let served = || Served {
            id: listed.id.clone(),
            wire_name: wire_name.clone(),
            window,
            weights: weights.clone(),
        };
        let aliases = listed.aliases.iter().flatten().map(String::as_str);
        for alias in aliases.chain(listed.id.strip_suffix(":latest")) {
            models.entry(alias.to_owned()).or_insert_with(served);
        }
        models.insert(listed.id.clone(), served());
    }
    let dialect =
        if details.is_ollama { Dialect::Ollama } else { Dialect::Chat(Vendor::SelfHosted) };
    let shares_running = matches!(software, Software::Vllm | Software::Sglang);
    let metrics = Metrics { engines: 1, cache_tokens: details.cache_tokens, ..Metrics::default() };
    Inventory {
        dialect,
        software,
        models,
        slots: details.capacity,
        shares_running,
        metrics,
        metrics_text: "".into(),
        listing,
    }
}

async fn list(remote: &Remote) -> Result<Vec<Listed>, Failure> {
    let answer = remote.get(remote.url(&["models"]), TIMEOUT).await?;
    let listing: Listing = answer.json().map_err(|mut error| {
        if matches!(error.kind, FailureKind::Misconfigured | FailureKind::Malformed) {
            let advice = "no list of models at /models; such an address usually ends in /v1";
            error.message = format!("{advice}: {}", error.message);
        }
        error
    })?;
    let models = listing.data.filter(|models| !models.is_empty());
    models.ok_or_else(|| Failure::new(FailureKind::Misconfigured, "it lists no models"))
}

async fn details(
    remote: &Remote,
    listing: &[Listed],
    ollama_slots: u32,
) -> Result<Details, Failure> {
    let json = async |path: &[&str]| -> Result<Value, Failure> {
        Ok(remote.get(remote.sibling(path), TIMEOUT).await?.json().unwrap_or_default())
    };
    Ok(match listing.first().and_then(|listed| listed.owned_by.as_deref()) {
        Some("llamacpp") => {
            let props = json(&["props"]).await?;
            let window = count(&props["default_generation_settings"]["n_ctx"]);
            let capacity = count(&props["total_slots"]);
            // The slots that it starts with by default each claim the whole window, which they share.
            let windows =
                capacity.map(|slots| if slots == DEFAULT_LLAMA_SLOTS { 1 } else { slots });
            let cache_tokens = window.zip(windows).map(|(w, c)| u64::from(w) * u64::from(c));
            let template_takes_effort =
                props["chat_template"].as_str().is_some_and(|it| it.contains("reasoning_effort"));
            let weights = props["model_path"].as_str().map(String::from);
            Details {
                window,
                capacity,
                cache_tokens,
                weights,
                template_takes_effort,
                is_ollama: false,
            }
        }
        Some("vllm") => Details::default(),
        Some("sglang") => Details {
            weights: json(&["get_model_info"]).await?["model_path"].as_str().map(String::from),
            ..Details::default()
        },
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

fn count(value: &Value) -> Option<u32> {
    u32::try_from(value.as_u64()?).ok().filter(|count| *count > 0)
}
