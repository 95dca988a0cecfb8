//! One name must mean one thing in all inputs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::source::Source;
use crate::{DatasetInfo, Error, ModelInfo, Result, RunInfo, Spending};

/// The names, grids, datasets and models of all sources; no plan and no spending.
pub(super) fn merge(sources: &[Source]) -> Result<RunInfo> {
    let infos = || sources.iter().map(|source| &source.summary.info);
    let names = infos().flat_map(|info| info.name.split(" + ")).filter(|name| !name.is_empty());
    let grids = infos().flat_map(|info| match &info.grid {
        Value::Array(merged_before) => merged_before.as_slice(),
        Value::Null => &[],
        grid => std::slice::from_ref(grid),
    });
    Ok(RunInfo {
        name: distinct(names).join(" + "),
        grid: match distinct(grids).as_slice() {
            [] => Value::Null,
            &[grid] => grid.clone(),
            several => several.iter().copied().cloned().collect(),
        },
        datasets: agree::<DatasetInfo>(sources)?,
        models: agree::<ModelInfo>(sources)?,
        ..RunInfo::default()
    })
}

/// Warns where the sources had different models in one helping role. A summarizer belongs to no
/// dataset or model, so no hash covers it.
pub(super) fn mixed_helpers(sources: &[Source]) -> Vec<String> {
    let mut roles = BTreeMap::<&str, BTreeMap<usize, BTreeSet<&str>>>::new();
    for (id, source) in sources.iter().enumerate() {
        let spending = source.summary.info.spending.iter();
        for line in spending.filter(|line| line.role != Spending::TESTED) {
            roles.entry(&line.role).or_default().entry(id).or_default().insert(&line.model);
        }
    }
    let warn = |(role, by_source): (&str, BTreeMap<_, BTreeSet<&str>>)| {
        let choices = distinct(by_source.into_values());
        (choices.len() > 1).then(|| {
            let models = distinct(choices.into_iter().flatten()).join(", ");
            format!("the runs differ in their {role} ({models}), so cells that used it may not be comparable")
        })
    };
    roles.into_iter().filter_map(warn).collect()
}

fn distinct<T: PartialEq>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for value in values {
        if !kept.contains(&value) {
            kept.push(value);
        }
    }
    kept
}

trait Named: Clone {
    const KIND: &str;

    fn all(info: &RunInfo) -> &[Self];
    fn name(&self) -> &str;
    /// Each hash with what it covers. An empty one is unknown, and agrees with any.
    fn hashes(&self) -> Vec<(&'static str, &str)>;
}

impl Named for DatasetInfo {
    const KIND: &str = "dataset";

    fn all(info: &RunInfo) -> &[Self] {
        &info.datasets
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn hashes(&self) -> Vec<(&'static str, &str)> {
        vec![("settings (task, prompt or judge)", &self.settings)]
    }
}

impl Named for ModelInfo {
    const KIND: &str = "model";

    fn all(info: &RunInfo) -> &[Self] {
        &info.models
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn hashes(&self) -> Vec<(&'static str, &str)> {
        vec![("settings", &self.settings)]
    }
}

fn agree<T: Named>(sources: &[Source]) -> Result<Vec<T>> {
    let mut kept: Vec<(&T, &Source)> = Vec::new();
    for source in sources {
        for new in T::all(&source.summary.info) {
            let Some(known) = kept.iter_mut().find(|(old, _)| old.name() == new.name()) else {
                kept.push((new, source));
                continue;
            };
            let old = known.0;
            for ((what, old_hash), (_, new_hash)) in old.hashes().into_iter().zip(new.hashes()) {
                if old_hash.is_empty() && !new_hash.is_empty() {
                    *known = (new, source);
                } else if !new_hash.is_empty() && old_hash != new_hash {
                    return Err(Error::Conflict {
                        kind: T::KIND,
                        name: new.name().to_owned(),
                        what,
                        first: known.1.path.clone(),
                        second: source.path.clone(),
                    });
                }
            }
        }
    }
    Ok(kept.into_iter().map(|(named, _)| named.clone()).collect())
}
