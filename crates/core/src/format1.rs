//! A run's spec in format 1, which stored runs and released clients still have. It had no cells:
//! each dataset listed its helpers by mode, and the rest of what is known of it stood in `notes`.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Cell, Dataset, Digest, Extent, Grid, Hasher, HistoryUse, ModeFit, Role, RunSpec, SpecError,
};

pub(crate) fn upgrade(spec: Value) -> Result<RunSpec, SpecError> {
    let grid = Grid::deserialize(&spec["grid"])?;
    let mut datasets = Vec::new();
    for (at, dataset) in spec["datasets"].as_array().into_iter().flatten().enumerate() {
        let parts = [&spec["notes"]["datasets"][at], dataset];
        let whole = parts.into_iter().filter_map(Value::as_object).flat_map(Clone::clone).collect();
        let fit = |(index, mode): (usize, &crate::ContextMode)| {
            let helpers = Option::<Vec<Role>>::deserialize(&dataset["roles"][index])?;
            let history = match mode.to_string().as_str() {
                "none" => HistoryUse::Unseen,
                "raw" if !grid.no_prefix_order => HistoryUse::Prefix,
                _ => HistoryUse::Unshared,
            };
            Ok(ModeFit { helpers: helpers.into_iter().flatten().collect(), history })
        };
        let fits =
            grid.context_modes.iter().enumerate().map(fit).collect::<Result<_, SpecError>>()?;
        datasets.push((Dataset::deserialize(Value::Object(whole))?, fits));
    }
    Ok(RunSpec { scoring: 1, ..RunSpec::new(grid, datasets)? })
}

/// For a client that reads only format 1. Nothing, if it would take different cells for one or
/// fail on a mode.
pub fn downgrade(spec: &RunSpec) -> Option<Value> {
    let names = spec.cells.iter().map(|cell| (&cell.dataset.name, &cell.model.name, &cell.mode));
    let by_tokens = |cell: &Cell| matches!(cell.mode.extent, Some(Extent::Tokens(_)));
    if HashSet::<_>::from_iter(names).len() < spec.cells.len()
        || spec.cells.iter().any(by_tokens)
        || spec.grid.stopping.is_set()
    {
        return None;
    }
    let mut datasets = json!(spec.datasets);
    for (at, dataset) in datasets.as_array_mut().into_iter().flatten().enumerate() {
        let roles = |mode| {
            let mut cells = spec.cells.iter();
            let cell = cells.find(|cell| (cell.position.dataset, cell.position.mode) == (at, mode));
            Vec::from_iter(cell.into_iter().flat_map(|cell| cell.helpers.keys()))
        };
        dataset["roles"] = json!(Vec::from_iter((0..spec.grid.context_modes.len()).map(roles)));
    }
    // Such a client refuses a price with keys that it does not know.
    let mut grid = spec.grid.clone();
    let models = grid.models.iter_mut().chain(grid.helpers.values_mut());
    for price in models.filter_map(|model| model.price.as_mut()) {
        (price.flex_factor, price.priority_factor) = (None, None);
    }
    Some(json!({"grid": grid, "datasets": datasets, "notes": {"datasets": spec.datasets}}))
}

/// A cell's key under scoring version 1.
pub(crate) fn cell_key(cell: &Cell) -> Digest {
    let mut hasher = Hasher::new("cell");
    hasher.json(&cell.dataset.task).digest(cell.model.identity()).json(&cell.mode);
    let mut helpers = Vec::from_iter(&cell.helpers);
    helpers.sort_by_key(|(role, _)| **role == Role::Judge);
    for (role, helper) in helpers {
        hasher.text(&role.to_string()).digest(helper.identity());
    }
    hasher.finish()
}
