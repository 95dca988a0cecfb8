//! Telling from two names what is being compared.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::Serialize;

use super::CompareOptions;
use crate::{Cell, Error, Result, Summary};

/// One of the three names of a cell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    Dataset,
    Model,
    ContextMode,
}

impl Axis {
    pub(super) const ALL: [Self; 3] = [Self::Dataset, Self::Model, Self::ContextMode];

    pub(super) fn of(self, cell: &Cell) -> &str {
        match self {
            Self::Dataset => &cell.dataset,
            Self::Model => &cell.model,
            Self::ContextMode => &cell.context_mode,
        }
    }

    /// The name as the cells have it. A model also answers to its id, with or without the
    /// endpoint, if only one does.
    pub(super) fn find<'a>(self, summary: &'a Summary, name: &str) -> Result<&'a str> {
        let exact = self.names(summary).get(name).copied();
        let by_id = || {
            let mut matches = summary.info.models.iter().filter(|model| {
                model.id == name || model.id.split_once('/').is_some_and(|(_, bare)| bare == name)
            });
            let only = matches.next().filter(|_| self == Self::Model && matches.next().is_none());
            only.map(|model| model.name.as_str())
        };
        exact.or_else(by_id).ok_or_else(|| {
            Error::Unfit(format!("the results have no {self} `{name}`. {}", self.listing(summary)))
        })
    }

    fn names(self, summary: &Summary) -> BTreeSet<&str> {
        summary.cells.iter().map(|cell| self.of(cell)).collect()
    }

    fn listing(self, summary: &Summary) -> String {
        format!("Their {self}s: {}.", Vec::from_iter(self.names(summary)).join(", "))
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dataset => "dataset",
            Self::Model => "model",
            Self::ContextMode => "mode",
        })
    }
}

impl FromStr for Axis {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "dataset" => Ok(Self::Dataset),
            "model" => Ok(Self::Model),
            "mode" | "context-mode" | "context_mode" => Ok(Self::ContextMode),
            _ => {
                Err(Error::Unfit(format!("cannot compare by `{text}`: use model, mode or dataset")))
            }
        }
    }
}

/// The axis on which both names lie, and the names as the cells have them.
pub(super) fn resolve(
    summary: &Summary,
    options: &CompareOptions,
) -> Result<(Axis, String, String)> {
    let CompareOptions { first, second, .. } = options;
    let on = |axis: Axis| {
        Ok::<_, Error>((axis, axis.find(summary, first)?, axis.find(summary, second)?))
    };
    let candidates: Vec<_> = match options.by {
        Some(axis) => vec![on(axis)?],
        None => Axis::ALL.into_iter().filter_map(|axis| on(axis).ok()).collect(),
    };
    let problem = match candidates.as_slice() {
        [(_, a, b), ..] if a == b => format!("`{a}` is on both sides: name two different ones"),
        &[(axis, a, b)] => return Ok((axis, a.to_owned(), b.to_owned())),
        [] => format!(
            "`{first}` and `{second}` are not two models, modes or datasets of these results. {}",
            Axis::ALL.map(|axis| axis.listing(summary)).join(" ")
        ),
        [(one, ..), (another, ..), ..] => format!(
            "`{first}` and `{second}` are both {one}s and {another}s: say which with `--by`"
        ),
    };
    Err(Error::Unfit(problem))
}
