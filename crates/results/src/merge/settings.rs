//! One name must mean one thing in all inputs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use evalsweep_core::{DATASET_SETTINGS, identity::are_same};
use serde_json::Value;

use super::source::Source;
use crate::{Error, Result, RunInfo, info::SCORING};

/// The names, grids, datasets and models of all sources; no plan and no spending.
pub(super) fn merge(sources: &[Source]) -> Result<RunInfo> {
    // With two sets of labels, one model's units would count twice, as two cells.
    agree(
        sources,
        ("model", "labels"),
        |info| &info.models,
        |it| (&it.name, format!("{:?}", it.labels)),
    )?;
    let infos = || sources.iter().map(|source| &source.summary.info);
    let names = infos().flat_map(|info| info.name.split(" + ")).filter(|name| !name.is_empty());
    let grids = infos().flat_map(|info| match &info.grid {
        Value::Array(merged_before) => merged_before.as_slice(),
        Value::Null => &[],
        grid => std::slice::from_ref(grid),
    });
    Ok(RunInfo {
        name: distinct(names).join(" + "),
        evalsweep_version: distinct(
            infos().flat_map(|info| info.evalsweep_version.split_terminator(" + ")),
        )
        .join(" + "),
        identities: identities(sources)?,
        display_names: Vec::from_iter(infos())
            .into_iter()
            .rev()
            .flat_map(|info| info.display_names.clone())
            .collect(),
        grid: match distinct(grids).as_slice() {
            [] => Value::Null,
            &[grid] => grid.clone(),
            several => several.iter().copied().cloned().collect(),
        },
        datasets: agree(
            sources,
            ("dataset", "task, prompt or judge"),
            |info| &info.datasets,
            |it| (&it.name, it.settings.clone()),
        )?,
        models: agree(
            sources,
            ("model", "settings"),
            |info| &info.models,
            |it| (&it.name, it.settings.clone()),
        )?,
        stopped_by_budget_usd: infos().find_map(|info| info.stopped_by_budget_usd),
        ..RunInfo::default()
    })
}

/// Refuses one cell that was made in two ways, and cells of one mode whose helpers differ: one table
/// would rank them as if only the model did.
pub(super) fn check_cells(sources: &[Source]) -> Result<Vec<String>> {
    let (mut first_seen, mut warnings) = (HashMap::new(), BTreeSet::new());
    for source in sources {
        for cell in &source.summary.info.planned {
            for (what, hash) in &cell.decided_by {
                let mut differs = |in_cell: bool| {
                    let of_subject = |(axis, _): &(&String, _)| {
                        in_cell || DATASET_SETTINGS.contains(&axis.as_str())
                    };
                    let (model, sweep) = (
                        in_cell.then_some(&cell.model),
                        Vec::from_iter(cell.sweep.iter().filter(of_subject)),
                    );
                    let subject = (&cell.dataset, &cell.context_mode, model, sweep, what);
                    let (known, path) = *first_seen.entry(subject).or_insert((hash, &source.path));
                    (known != hash).then_some(path)
                };
                // A baseline reads nobody's work.
                let is_baseline = source.summary.info.is_baseline(&cell.model);
                let (in_cell, in_table) =
                    (differs(true), if is_baseline { None } else { differs(false) });
                if let Some(first) = in_cell.filter(|_| what != SCORING) {
                    let (name, first, second) =
                        (cell.name().to_string(), first.clone(), source.path.clone());
                    return Err(Error::Conflict {
                        kind: "cell",
                        name,
                        what: what.clone(),
                        first,
                        second,
                    });
                }
                if let Some(first) =
                    in_table.filter(|first| what != "model" && **first != source.path)
                {
                    let (first, second) = (first.display(), source.path.display());
                    warnings.insert(match what.as_str() {
SCORING => format!(
                            "{first} and {second} were scored by different versions of evalsweep; run the \
                             older one's grid again, which scores it anew with no call"
),
setting if setting.contains('=') => {
                            format!("{first} and {second} differ in their {what}, so cells that used it may not be comparable")
                        }
                        _ => return Err(Error::Unfit(format!(
                            "{first} and {second} ran `{}` on `{}` with a different {what}, so their models cannot be \
                             ranked together: report them apart, or run one grid again with the other's {what}",
                            cell.context_mode, cell.dataset
                        ))),
});
                }
            }
        }
    }
    Ok(Vec::from_iter(warnings))
}

fn identities(sources: &[Source]) -> Result<BTreeMap<String, String>> {
    let mut first_seen = BTreeMap::new();
    for source in sources {
        for (name, identity) in &source.summary.info.identities {
            let (known, first) = *first_seen.entry(name).or_insert((identity, &source.path));
            if !are_same(known, identity) {
                return Err(Error::Unfit(format!(
                    "`{name}` was `{known}` in {} and `{identity}` in {}, so their results are not one model's; \
report them apart, or give them different names and run both again, which makes no call",
                    first.display(),
                    source.path.display()
                )));
            }
        }
    }
    Ok(first_seen
        .into_iter()
        .map(|(name, (identity, _))| (name.clone(), identity.clone()))
        .collect())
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

/// One entry for each name. `describe` gives an entry's name and its hash; an empty hash is
/// unknown, and agrees with any.
fn agree<T: Clone>(
    sources: &[Source],
    (kind, what): (&'static str, &str),
    entries: fn(&RunInfo) -> &Vec<T>,
    describe: fn(&T) -> (&String, String),
) -> Result<Vec<T>> {
    let mut kept: Vec<(&T, &Source)> = Vec::new();
    for source in sources {
        for new in entries(&source.summary.info) {
            let (name, hash) = describe(new);
            match kept.iter_mut().find(|(old, _)| describe(old).0 == name) {
                None => kept.push((new, source)),
                Some((old, _)) if hash.is_empty() || describe(old).1 == hash => {}
                Some(known) if describe(known.0).1.is_empty() => *known = (new, source),
                Some((_, first)) => {
                    let (name, first, second) =
                        (name.clone(), first.path.clone(), source.path.clone());
                    return Err(Error::Conflict {
                        kind,
                        name,
                        what: what.to_owned(),
                        first,
                        second,
                    });
                }
            }
        }
    }
    Ok(kept.into_iter().map(|(entry, _)| entry.clone()).collect())
}
