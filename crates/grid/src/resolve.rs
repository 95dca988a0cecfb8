//! Checks a grid as written, and fills in its defaults.

use std::{collections::HashSet, fmt::Display, hash::Hash};

use super::{
    BadKey, GridConfig,
    document::{DatasetEntry, Document, ModelEntry},
    models,
    sweep::Sweep,
    tested::tested_models,
};
use evalsweep_core::{
    ContextMode, DATASET_SETTINGS, DatasetSource, Grid, Limit, Model, Role, Selection, Tier,
    provider, text::suggestion,
};

const DEFAULT_RETRIES: u32 = 6;
const DEFAULT_TIMEOUT_SECONDS: f64 = 600.0;
/// A call may queue for a quarter of an hour before it starts.
const FLEX_TIMEOUT_SECONDS: f64 = 1800.0;

pub fn resolve(document: Document) -> Result<GridConfig, BadKey> {
    let (sweep, mut warnings) = (Sweep::new(&document.sweep)?, Vec::new());
    for setting in document.settings.keys().keys().filter(|setting| sweep.has(setting)) {
        warnings.push(format!("the sweep's values of `{setting}` replace the grid's own"));
    }
    let mut grid =
        Grid { models: tested_models(&document, &sweep, &mut warnings)?, ..bare_grid(&document)? };
    for (index, dataset) in document.datasets.iter().enumerate() {
        let Some(seeds) = &dataset.seeds else { continue };
        let is_fit = !seeds.is_empty() && HashSet::<&u64>::from_iter(seeds).len() == seeds.len();
        BadKey::unless(
            is_fit,
            &format!("datasets[{index}].seeds"),
            "list at least one, and each once",
        )?;
        grid.dataset_seeds.insert(dataset.name(), seeds.clone());
    }
    for (role, entry) in [
        (Role::Summarizer, &document.summarizer),
        (Role::Judge, &document.judge),
        (Role::Embedder, &document.embedder),
    ] {
        if role == Role::Judge
            && entry.as_ref().is_some_and(|it| it.id.trim().eq_ignore_ascii_case("none"))
        {
            grid.wants_no_judge = true;
        } else if let Some(entry) = entry.clone() {
            let key = role.to_string();
            let only_tested = "only a tested model takes it; raise this one's `max_tokens`";
            BadKey::unless(
                entry.retry_truncated.is_none(),
                &format!("{key}.retry_truncated"),
                only_tested,
            )?;
            let tier = entry.tier.or((role == Role::Embedder).then_some(Tier::Standard));
            let window = entry.window;
            let mut helper =
                model(ModelEntry { tier, ..entry.clone() }, &key, &document, &mut warnings)?;
            models::check_own_sampling(&entry, &helper).map_err(|bad| bad.under(&key))?;
            if role == Role::Summarizer {
                helper.window = window.or_else(|| crate::catalogue::summary_window(&helper.id));
            }
            BadKey::unless(!helper.is_built_in(), &key, "must be a real model, not a baseline")?;
            grid.helpers.insert(role, helper);
        }
    }
    for (index, entry) in document.programs.iter().enumerate() {
        let program =
            model(entry.clone(), &format!("programs[{index}]"), &document, &mut warnings)?;
        grid.helpers.insert(Role::Program(entry.id.trim().to_owned()), program);
    }
    let of_datasets = document.datasets.iter().filter_map(|it| DatasetSource::program(&it.path));
    for role in
        grid.context_modes.clone().iter().filter_map(ContextMode::program).chain(of_datasets)
    {
        super::add_program(&mut grid, &role);
    }
    let has_several_seeds = grid.dataset_seeds.values().chain([&grid.seeds]).any(|it| it.len() > 1);
    for model in
        grid.models.iter().filter(|it| has_several_seeds && it.settings.extra.contains_key("seed"))
    {
        warnings.push(format!(
            "{} has a fixed `seed` in `extra`, so its samples may all be alike",
            model.name
        ));
    }
    grid.limits = limits(&document, &grid)?;
    grid.display_names = document.display_names.clone();
    if document.stopping.margin.is_some() && document.stopping.best.is_none() {
        warnings.push("`margin` does nothing without `best`".into());
    }
    let (datasets, mut seen) = (datasets(&document, &sweep, &mut warnings)?, HashSet::new());
    warnings.retain(|warning| seen.insert(warning.clone()));
    Ok(GridConfig { datasets, name: document.name, grid, warnings })
}

/// All but the models and limits.
pub fn bare_grid(document: &Document) -> Result<Grid, BadKey> {
    let seeds = document.seeds.clone().unwrap_or(vec![0]);
    check_list("seeds", &seeds, "list it once")?;
    Ok(Grid {
        context_modes: context_modes(document)?,
        seeds,
        retries: document.retries.unwrap_or(DEFAULT_RETRIES),
        timeout_seconds: document.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        budget_usd: document.budget_usd,
        stopping: document.stopping,
        no_prefix_order: document.prefix_order == Some(false),
        ..Grid::default()
    })
}

pub fn check_list<T: Display + Eq + Hash>(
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

pub fn not_swept(name: &str, reason: &str, setting: &str) -> String {
    format!("{name} {reason} `{setting}`, so that is not swept for it")
}

pub fn model(
    entry: ModelEntry,
    key: &str,
    document: &Document,
    warnings: &mut Vec<String>,
) -> Result<Model, BadKey> {
    let own_tier = entry.tier;
    let mut model = models::resolve(entry, warnings).map_err(|bad| bad.under(key))?;
    model.tier =
        models::tier(&model, own_tier, document.tier, warnings).map_err(|bad| bad.under(key))?;
    let waits = model.tier == Tier::Flex && document.timeout_seconds.is_none();
    model.timeout_seconds = waits.then_some(FLEX_TIMEOUT_SECONDS);
    let unpriced = model.price.is_none() && model.provider().hosted && !model.provider().is_cloud();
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

fn datasets(
    document: &Document,
    sweep: &Sweep,
    warnings: &mut Vec<String>,
) -> Result<Vec<DatasetSource>, BadKey> {
    let mut sources = Vec::new();
    for (index, entry) in document.datasets.iter().enumerate() {
        let name = entry.name();
        BadKey::unless(!name.is_empty(), &format!("datasets[{index}].name"), "must not be empty")?;
        let kept =
            DATASET_SETTINGS.into_iter().filter(|it| sweep.has(it) && !entry.is_swept_by(it));
        warnings.extend(kept.map(|setting| not_swept(&name, "has its own", setting)));
        for combination in sweep.combinations(|setting| entry.is_swept_by(setting)) {
            let mut entry = entry.clone();
            combination.apply_to(&mut entry, &document.folder)?;
            let DatasetEntry { path, task, prompt, shots, revision, selection, args, .. } = entry;
            let (key, is_program) =
                (format!("datasets[{index}]"), DatasetSource::program(&path).is_some());
            BadKey::unless(
                is_program || args.is_empty(),
                &format!("{key}.args"),
                "only a program or a harness takes them",
            )?;
            let has_own_prompts = task.is_some() || prompt.is_some() || shots.is_some();
            BadKey::unless(
                !(is_program && has_own_prompts),
                &key,
                "a program writes its own prompts, so it takes no `task`, `prompt` or `shots`; give it `args`",
            )?;
            let selection = Selection {
                max_items: selection.max_items.or(document.selection.max_items),
                sample: selection.sample.or(document.selection.sample),
                sample_clusters: selection.sample_clusters.or(document.selection.sample_clusters),
            };
            let is_one = selection.sample.is_none() || selection.sample_clusters.is_none();
            BadKey::unless(
                is_one,
                "sample_clusters",
                "it and `sample` both choose rows; keep one of them",
            )?;
            let (name, sweep) = (name.clone(), combination.labels);
            sources.push(DatasetSource {
                name,
                path,
                task,
                prompt,
                shots,
                sweep,
                args,
                listing: None,
                revision,
                selection,
            });
        }
    }
    check_list(
        "datasets",
        document.datasets.iter().map(DatasetEntry::name),
        "give each its own `name`",
    )?;
    Ok(sources)
}

pub fn limits(document: &Document, grid: &Grid) -> Result<Vec<Limit>, BadKey> {
    let listed = || grid.models.iter().chain(grid.helpers.values());
    let in_use = listed()
        .chain(listed().flat_map(|it| it.gateway.models.values()))
        .map(|model| model.id.clone());
    // A program may call any provider's models.
    let has_program = listed().any(|it| it.provider().name.is_empty() && !it.is_built_in());
    let of_programs = document.limits.iter().filter(|_| has_program).map(|it| {
        provider::canonical_id(&it.scope).unwrap_or(provider::canonical_scope(&it.scope))
    });
    let in_use =
        in_use.chain(of_programs.filter(|scope| !provider::Provider::of(scope).name.is_empty()));
    let left_out = document.left_out.iter().filter_map(|entry| provider::canonical_id(&entry.id));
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
        [Some(provider::canonical_scope(&written.scope)), provider::canonical_id(&written.scope)];
    let scope = spellings.into_iter().flatten().find(|scope| scopes.contains(&scope.as_str()));
    let scope = scope.ok_or_else(|| {
        let hint = suggestion(&written.scope, scopes.iter().copied());
        let problem = format!("`{}` is no endpoint or model id of this grid{hint}", written.scope);
        BadKey::new("scope", problem)
    })?;
    let is_set = written.requests_per_minute.or(written.tokens_per_minute).is_some()
        || written.concurrency.is_some();
    let problem = "has no limit; add `requests_per_minute`, `tokens_per_minute` or `concurrency`";
    BadKey::unless(is_set, "scope", problem)?;
    Ok(Limit { scope, ..written.clone() })
}
