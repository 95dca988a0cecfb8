//! Checks a grid as written, and fills in its defaults.

use std::{collections::HashSet, fmt::Display, hash::Hash};

use super::{
    BadKey, Sweep,
    document::{Document, ModelEntry},
    models::{self, is_amount},
};
use crate::{
    ContextMode, DatasetSource, Grid, Limit, Model, Role, Selection, catalogue, text::suggestion,
};

pub const DEFAULT_RETRIES: u32 = 6;
pub const DEFAULT_TIMEOUT_SECONDS: f64 = 600.0;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

pub fn resolve(document: Document) -> Result<Sweep, BadKey> {
    check_scalars(&document)?;
    let mut warnings = Vec::new();
    let mut grid = Grid {
        models: tested_models(&document, &mut warnings)?,
        context_modes: context_modes(&document)?,
        seeds: document.seeds.clone().unwrap_or(vec![0]),
        retries: document.retries.unwrap_or(DEFAULT_RETRIES),
        timeout_seconds: document.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        budget_usd: document.budget_usd,
        no_prefix_order: document.prefix_order == Some(false),
        ..Grid::default()
    };
    check_list("seeds", &grid.seeds, "list it once")?;
    for (role, entry) in [
        (Role::Summarizer, &document.summarizer),
        (Role::Judge, &document.judge),
        (Role::Embedder, &document.embedder),
    ] {
        if let Some(entry) = entry.clone() {
            let key = role.to_string();
            let helper = model(entry, &key, &document, &mut warnings)?;
            BadKey::unless(!helper.is_built_in(), &key, "must be a real model, not a baseline")?;
            grid.helpers.insert(role, helper);
        }
    }
    grid.limits = limits(&document, &grid)?;
    Ok(Sweep { datasets: datasets(&document)?, name: document.name, grid, warnings })
}

pub fn check_scalars(document: &Document) -> Result<(), BadKey> {
    models::check_sampling(document.temperature, document.top_p, document.max_tokens)?;
    check_selection(document.max_items, document.sample)?;
    let timeout = |seconds: f64| seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS;
    let problem = "must be above 0 and at most 86400";
    BadKey::unless(document.timeout_seconds.is_none_or(timeout), "timeout_seconds", problem)?;
    BadKey::unless(document.budget_usd.is_none_or(is_amount), "budget_usd", "must be 0 or more")
}

fn check_selection(max_items: Option<u32>, sample: Option<u32>) -> Result<(), BadKey> {
    BadKey::unless(max_items != Some(0), "max_items", "must be 1 or more")?;
    BadKey::unless(sample != Some(0), "sample", "must be 1 or more")
}

fn check_list<T: Display + Eq + Hash>(
    key: &str,
    values: impl IntoIterator<Item = T>,
    remedy: &str,
) -> Result<(), BadKey> {
    let mut seen = HashSet::new();
    for value in values {
        if let Some(twice) = seen.replace(value) {
            return Err(BadKey::new(key, format!("`{twice}` appears twice; {remedy}")));
        }
    }
    let flag = key.replace('_', "-");
    let problem = format!("none is given; list at least one in a grid file, or pass --{flag}");
    BadKey::unless(!seen.is_empty(), key, &problem)
}

fn tested_models(document: &Document, warnings: &mut Vec<String>) -> Result<Vec<Model>, BadKey> {
    let mut models: Vec<Model> = Vec::new();
    for (index, entry) in document.models.iter().enumerate() {
        let entry = ModelEntry {
            temperature: entry.temperature.or(document.temperature),
            top_p: entry.top_p.or(document.top_p),
            max_tokens: entry.max_tokens.or(document.max_tokens),
            batch: entry.batch.or(document.batch.filter(|_| takes_grid_batch(entry))),
            ..entry.clone()
        };
        let model = model(entry, &format!("models[{index}]"), document, warnings)?;
        if document.batch == Some(true) && !model.batch && !model.is_built_in() {
            warnings.push(format!("{} runs live, not in a batch", model.name));
        }
        models.push(model);
    }
    check_list("models", models.iter().map(|model| &model.name), "give each its own `name`")?;
    Ok(models)
}

/// `--batch` on a mixed grid leaves the user's own servers and programs live.
fn takes_grid_batch(entry: &ModelEntry) -> bool {
    let id = catalogue::canonical_id(entry.id.trim()).unwrap_or_default();
    catalogue::is_hosted(id.split('/').next().unwrap_or_default())
}

pub fn model(
    entry: ModelEntry,
    key: &str,
    document: &Document,
    warnings: &mut Vec<String>,
) -> Result<Model, BadKey> {
    let model = models::resolve(entry, warnings).map_err(|bad| bad.under(key))?;
    let unpriced = model.price.is_none() && catalogue::is_hosted(model.endpoint());
    if unpriced && document.budget_usd.is_some() {
        let problem = format!(
            "the price of {0} is not known, so `budget_usd` cannot be kept; in a grid file, write \
             {{ id = \"{0}\", price = {{ input = 1.0, output = 4.0 }} }} with its USD per million tokens",
            model.id
        );
        return Err(BadKey::new(key, problem));
    }
    Ok(model)
}

fn context_modes(document: &Document) -> Result<Vec<ContextMode>, BadKey> {
    let written = document.context_modes.clone().unwrap_or(vec!["raw".to_owned()]);
    let modes: Result<Vec<ContextMode>, _> = written.iter().map(|mode| mode.parse()).collect();
    let modes = modes.map_err(|error| BadKey::new("context_modes", error.to_string()))?;
    check_list("context_modes", &modes, "list it once")?;
    Ok(modes)
}

fn datasets(document: &Document) -> Result<Vec<DatasetSource>, BadKey> {
    let mut sources = Vec::new();
    for (index, entry) in document.datasets.iter().enumerate() {
        let name = entry.name();
        BadKey::unless(!entry.path.as_os_str().is_empty(), "path", "is missing")
            .and(BadKey::unless(!name.is_empty(), "name", "must not be empty"))
            .and(check_selection(entry.max_items, entry.sample))
            .map_err(|bad| bad.under(&format!("datasets[{index}]")))?;
        sources.push(DatasetSource {
            name,
            path: entry.path.clone(),
            task: entry.task.clone(),
            prompt: entry.prompt.clone(),
            revision: entry.revision.clone(),
            selection: Selection {
                max_items: entry.max_items.or(document.max_items),
                sample: entry.sample.or(document.sample),
            },
        });
    }
    check_list("datasets", sources.iter().map(|source| &source.name), "give each its own `name`")?;
    Ok(sources)
}

pub fn limits(document: &Document, grid: &Grid) -> Result<Vec<Limit>, BadKey> {
    let in_use = grid.models.iter().chain(grid.helpers.values()).map(|model| model.id.clone());
    let left_out = document.left_out.iter().filter_map(|entry| catalogue::canonical_id(&entry.id));
    let ids: Vec<String> = in_use.chain(left_out).collect();
    let endpoints = ids.iter().filter_map(|id| id.split('/').next());
    let mut scopes: Vec<&str> = endpoints.chain(ids.iter().map(String::as_str)).collect();
    scopes.sort_unstable();
    scopes.dedup();

    let mut limits = Vec::new();
    for (index, written) in document.limits.iter().enumerate() {
        limits.push(limit(written, &scopes).map_err(|bad| bad.under(&format!("limits[{index}]")))?);
    }
    if !limits.is_empty() {
        check_list("limits", limits.iter().map(|limit| &limit.scope), "put both in one table")?;
    }
    Ok(limits)
}

fn limit(written: &Limit, scopes: &[&str]) -> Result<Limit, BadKey> {
    let spellings =
        [Some(catalogue::canonical_scope(&written.scope)), catalogue::canonical_id(&written.scope)];
    let scope = spellings.into_iter().flatten().find(|scope| scopes.contains(&scope.as_str()));
    let scope = scope.ok_or_else(|| {
        let hint = suggestion(&written.scope, scopes.iter().copied());
        let problem = format!("`{}` is no endpoint or model id of this grid{hint}", written.scope);
        BadKey::new("scope", problem)
    })?;
    let amounts = [
        ("requests_per_minute", written.requests_per_minute),
        ("tokens_per_minute", written.tokens_per_minute),
        ("concurrency", written.concurrency.map(f64::from)),
    ];
    for (key, amount) in amounts {
        let positive = amount.is_none_or(|amount| amount > 0.0);
        BadKey::unless(positive, key, "must be above 0; leave it out for no limit")?;
    }
    let problem = "has no limit; add `requests_per_minute`, `tokens_per_minute` or `concurrency`";
    BadKey::unless(amounts.iter().any(|(_, amount)| amount.is_some()), "scope", problem)?;
    Ok(Limit { scope, ..written.clone() })
}
