//! The tested models of a grid. Each is listed once for every combination of swept values, and for
//! every way in which the datasets sample it.

use std::collections::HashSet;

use evalsweep_core::{
    Model, Settings, labelled,
    provider::{self, Provider},
};

use super::{
    BadKey,
    document::{DatasetEntry, Document, ModelEntry},
    models,
    resolve::{check_list, model, not_swept},
    sweep::{Combination, Sweep},
};

/// A run's spec could not hold more of either, and listing them would take gigabytes.
const MAX_VARIANTS: usize = 50_000;
const MAX_CELLS: usize = 200_000;

/// The datasets that have one and the same sampling of their own, which may be none.
struct SamplingGroup<'a> {
    settings: Settings,
    datasets: Vec<&'a DatasetEntry>,
}

impl SamplingGroup<'_> {
    /// The settings that are swept for this model on these datasets.
    fn swept<'s>(&self, entry: &ModelEntry, sweep: &'s Sweep) -> Vec<&'s str> {
        let fixed = entry.settings.or(&self.settings).keys();
        sweep.of_models().filter(|setting| !fixed.contains_key(*setting)).collect()
    }
}

fn sampling_groups(document: &Document) -> Vec<SamplingGroup<'_>> {
    let mut groups: Vec<SamplingGroup> = Vec::new();
    for dataset in &document.datasets {
        let settings = dataset.sampling.settings();
        match groups.iter_mut().find(|group| group.settings == settings) {
            Some(group) => group.datasets.push(dataset),
            None => groups.push(SamplingGroup { settings, datasets: vec![dataset] }),
        }
    }
    // A grid without datasets is refused later, after any mistake in its models.
    if groups.is_empty() {
        groups.push(SamplingGroup { settings: Settings::default(), datasets: Vec::new() });
    }
    groups
}

/// Counts by arithmetic, so that a grid which is far too large is refused before it takes memory.
fn check_size(document: &Document, sweep: &Sweep, groups: &[SamplingGroup]) -> Result<(), BadKey> {
    let (mut variants, mut cells) = (0, 0usize);
    for group in groups {
        let of_model = |entry| {
            let swept = group.swept(entry, sweep);
            sweep.count(|setting| swept.contains(&setting))
        };
        let models: usize = document.models.iter().map(of_model).sum();
        let datasets: usize =
            group.datasets.iter().map(|it| sweep.count(|setting| it.is_swept_by(setting))).sum();
        variants += models;
        cells = cells.saturating_add(models.saturating_mul(datasets));
    }
    let cells = cells.saturating_mul(document.context_modes.as_ref().map_or(1, Vec::len));
    let problem = format!(
        "the grid has {variants} combinations of a model and its settings, in {cells} cells, and a \
         run may have {MAX_VARIANTS} in {MAX_CELLS}; sweep fewer values, or split it into several runs"
    );
    BadKey::unless(variants <= MAX_VARIANTS && cells <= MAX_CELLS, "models", &problem)
}

pub fn tested_models(
    document: &Document,
    sweep: &Sweep,
    warnings: &mut Vec<String>,
) -> Result<Vec<Model>, BadKey> {
    let groups = sampling_groups(document);
    check_size(document, sweep, &groups)?;
    let has_own_sampling = groups.iter().any(|group| group.settings != Settings::default());
    let mut models = Vec::new();
    for (index, entry) in document.models.iter().enumerate() {
        let key = format!("models[{index}]");
        if let Some(name) = entry.labels.keys().find(|name| sweep.has(name)) {
            return Err(BadKey::new(
                format!("{key}.labels.{name}"),
                "that is swept; choose another name",
            ));
        }
        warnings.extend(kept_from_sweep(entry.name(), &entry.settings, sweep));
        for group in &groups {
            let datasets = group.datasets.iter().filter(|_| has_own_sampling).map(|it| it.name());
            let (datasets, swept) = (Vec::from_iter(datasets), group.swept(entry, sweep));
            let in_group =
                ModelEntry { settings: entry.settings.or(&group.settings), ..entry.clone() };
            let mut seen = HashSet::new();
            for combination in sweep.combinations(|setting| swept.contains(&setting)) {
                let model = variant(&in_group, combination, &key, document, warnings)?;
                models::check_own_sampling(entry, &model).map_err(|bad| bad.under(&key))?;
                if document.batch == Some(true) && !model.batch && !model.is_built_in() {
                    warnings.push(format!("{} runs live, not in a batch", model.name));
                }
                if seen.insert(model.sweep.clone()) {
                    models.push(Model { datasets: datasets.clone(), ..model });
                }
            }
        }
    }
    for dataset in &document.datasets {
        warnings.extend(kept_from_sweep(&dataset.name(), &dataset.sampling.settings(), sweep));
    }
    check_list("models", document.models.iter().map(ModelEntry::name), "give each its own `name`")?;
    check_distinct(&models)?;
    Ok(models)
}

/// A warning for each swept setting that a model or dataset has its own value of.
fn kept_from_sweep(name: &str, own: &Settings, sweep: &Sweep) -> Vec<String> {
    let own = own.keys();
    let kept = sweep.of_models().filter(|setting| own.contains_key(*setting));
    kept.map(|setting| not_swept(name, "has its own", setting)).collect()
}

/// Two models that differ only in what is never sent would be one, under two names.
fn check_distinct(models: &[Model]) -> Result<(), BadKey> {
    let mut seen = std::collections::HashMap::new();
    for model in models.iter().filter(|model| !model.is_built_in()) {
        let (unsent, sent): (Vec<_>, Vec<_>) =
            model.settings.keys().into_iter().partition(|(setting, _)| model.ignores(setting));
        let (first, first_unsent) =
            seen.entry((&model.id, &model.datasets, sent)).or_insert((model, unsent.clone()));
        if let Some((setting, _)) = unsent
            .iter()
            .chain(&*first_unsent)
            .find(|it| !(unsent.contains(it) && first_unsent.contains(it)))
        {
            let problem = format!(
                "{} and {} differ only in `{setting}`, which {} does not take; keep one of them",
                first.name, model.name, model.id
            );
            return Err(BadKey::new("models", problem));
        }
    }
    Ok(())
}

/// The model under one combination of swept values, less those that it ignores.
fn variant(
    entry: &ModelEntry,
    mut combination: Combination,
    key: &str,
    document: &Document,
    warnings: &mut Vec<String>,
) -> Result<Model, BadKey> {
    loop {
        let settings = entry.settings.or(&combination.settings()?).or(&document.settings);
        let batch = entry.batch.or(document.batch.filter(|_| takes_grid_batch(entry)));
        let mut own_warnings = Vec::new();
        let model = model(
            ModelEntry { settings, batch, ..entry.clone() },
            key,
            document,
            &mut own_warnings,
        );
        let model = model.map_err(|bad| BadKey {
            problem: labelled(&bad.problem, &combination.labels),
            ..bad
        })?;
        // A thinking budget goes first, since it can be what makes a model refuse a temperature.
        let ignored = combination.labels.keys().filter(|setting| model.ignores(setting));
        let Some(setting) = ignored.max_by_key(|setting| *setting == "thinking_budget").cloned()
        else {
            warnings.extend(own_warnings);
            let asked = entry.retry_truncated.or(document.retry_truncated);
            let retry_truncated = models::retry_cap(&model, asked, warnings);
            let ample_max_tokens = model.ample_max_tokens.filter(|_| asked != Some(0));
            return Ok(Model {
                sweep: combination.labels,
                retry_truncated,
                ample_max_tokens,
                ..model
            });
        };
        warnings
            .extend((!model.is_built_in()).then(|| not_swept(&model.name, "ignores", &setting)));
        combination.remove(&setting);
    }
}

/// `--batch` on a mixed grid leaves live what has no batch API.
fn takes_grid_batch(entry: &ModelEntry) -> bool {
    provider::canonical_id(entry.id.trim()).is_some_and(|id| Provider::of(&id).batch.is_some())
}
