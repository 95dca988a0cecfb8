//! Reads the documents that earlier releases stored: runs' specs, cells' keys and replies.
//!
//! The same documents stand in SQLite, in Redis and in output folders, so this module serves all.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    Cell, Dataset, Digest, Grid, Hasher, HistoryUse, ModeFit, Reply, Role, RunSpec, Score,
    SpecError, Vector,
};

/// A spec of format 1 has no cells. Each dataset lists its helpers by mode, and the rest of what is
/// known of it stands in `notes`.
pub(crate) fn spec_of_format_1(spec: Value) -> Result<RunSpec, SpecError> {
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
            Ok(ModeFit {
                is_absent: false,
                helpers: helpers.into_iter().flatten().collect(),
                history,
            })
        };
        let fits =
            grid.context_modes.iter().enumerate().map(fit).collect::<Result<_, SpecError>>()?;
        datasets.push((Dataset::deserialize(Value::Object(whole))?, fits));
    }
    Ok(RunSpec { scoring: 1, ..RunSpec::new(grid, datasets)? })
}

/// A cell's key under scoring version 1.
pub(crate) fn cell_key_of_scoring_1(cell: &Cell) -> Digest {
    let mut hasher = Hasher::new("cell");
    hasher.json(&cell.dataset.task).digest(cell.model.identity()).json(&cell.mode);
    let mut helpers = Vec::from_iter(&*cell.helpers);
    helpers.sort_by_key(|(role, _)| **role == Role::Judge);
    for (role, helper) in helpers {
        hasher.text(&role.to_string()).digest(helper.identity());
    }
    hasher.finish()
}

/// Up to format 2, every kind of answer was stored in `text`. Only the unit that asked knows which
/// kind it is, so these replies are converted when they are read and stay in the store as they are.
impl Reply {
    pub fn into_vectors(self) -> Option<Vec<Vector>> {
        match self.vectors.is_empty() {
            true => self.text.lines().map(|line| line.to_owned().try_into().ok()).collect(),
            false => Some(self.vectors),
        }
    }

    /// A plain text is one passage.
    pub fn into_passages(self) -> Vec<String> {
        match self.passages.is_empty() {
            true => serde_json::from_str(&self.text).unwrap_or_else(|_| vec![self.text]),
            false => self.passages,
        }
    }

    pub fn to_score(&self) -> Option<Score> {
        let score = self.score.clone().or_else(|| serde_json::from_str(&self.text).ok());
        score.filter(|it| (0.0..=1.0).contains(&it.score))
    }
}
