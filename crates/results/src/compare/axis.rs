//! Telling from two names what is being compared.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Serialize, Serializer};

use super::CompareOptions;
use crate::{CellSummary, Error, Labels, Result, RunInfo, Summary, axes};

/// One of the things that name a cell.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Axis {
    Dataset,
    Model,
    ContextMode,
    /// A swept setting, or a label of models.
    Sweep(String),
}

/// A swept value or label as a user writes it: `NAME=VALUE`.
#[derive(Debug, Clone)]
pub struct SweptValue {
    name: String,
    value: String,
}

impl SweptValue {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub fn is_among(&self, labels: &Labels) -> bool {
        labels.get(&self.name).is_some_and(|label| label.is_written(&self.value))
    }

    pub(super) fn axis(&self) -> Axis {
        Axis::Sweep(self.name.clone())
    }
}

impl FromStr for SweptValue {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || Error::Unfit("write NAME=VALUE, as in `temperature=0.7`".into());
        let (name, value) = text.split_once('=').ok_or_else(malformed)?;
        // It may be written as its column is.
        Ok(Self { name: name.strip_prefix("sweep.").unwrap_or(name).into(), value: value.into() })
    }
}

impl fmt::Display for SweptValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

impl Axis {
    pub(super) const NAMES: [Self; 3] = [Self::Dataset, Self::Model, Self::ContextMode];

    /// Nothing for a cell that has no value of a swept setting.
    pub(super) fn of(&self, cell: &CellSummary) -> Option<String> {
        Some(match self {
            Self::Dataset => cell.dataset.clone(),
            Self::Model => cell.model.clone(),
            Self::ContextMode => cell.context_mode.clone(),
            // By value, since merged runs may have written 1 and 1.0.
            Self::Sweep(name) => match cell.sweep.get(name).map(|it| (it, it.number()))? {
                (_, Some(number)) => format!("{name}={number}"),
                (label, None) => format!("{name}={label}"),
            },
        })
    }

    pub(super) fn changes_model(&self, info: &RunInfo) -> bool {
        *self == Self::Model || matches!(self, Self::Sweep(name) if info.is_label(name))
    }

    /// The name as the cells have it. A model also answers to its id, with or without the
    /// endpoint, if only one does.
    pub(super) fn find(&self, summary: &Summary, name: &str) -> Result<String> {
        let swept = name.parse::<SweptValue>().ok().filter(|swept| swept.axis() == *self);
        let is_it = |cell: &&CellSummary| match &swept {
            Some(swept) => swept.is_among(&cell.sweep),
            None => self.of(cell).is_some_and(|own| own == name),
        };
        let exact = summary.cells.iter().find(is_it).and_then(|cell| self.of(cell));
        let by_id = || {
            let mut matches = summary.info.models.iter().filter(|model| {
                model.id == name || model.id.split_once('/').is_some_and(|(_, bare)| bare == name)
            });
            let only = matches.next().filter(|_| *self == Self::Model && matches.next().is_none());
            only.map(|model| model.name.clone())
        };
        exact.or_else(by_id).ok_or_else(|| {
            Error::Unfit(format!("the results have no {self} `{name}`. {}", self.listing(summary)))
        })
    }

    fn listing(&self, summary: &Summary) -> String {
        let names = BTreeSet::from_iter(summary.cells.iter().filter_map(|cell| self.of(cell)));
        format!(
            "Their {self}s: {}.",
            if names.is_empty() { "none".into() } else { Vec::from_iter(names).join(", ") }
        )
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dataset => f.write_str("dataset"),
            Self::Model => f.write_str("model"),
            Self::ContextMode => f.write_str("mode"),
            Self::Sweep(name) => write!(f, "{name} value"),
        }
    }
}

/// As the name of its column.
impl Serialize for Axis {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::ContextMode => to.serialize_str("context_mode"),
            Self::Sweep(name) => to.collect_str(&format_args!("sweep.{name}")),
            Self::Dataset | Self::Model => to.collect_str(self),
        }
    }
}

impl FromStr for Axis {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.strip_prefix("sweep.")) {
            ("dataset", _) => Ok(Self::Dataset),
            ("model", _) => Ok(Self::Model),
            ("mode" | "context-mode" | "context_mode", _) => Ok(Self::ContextMode),
            (_, Some(name)) => Ok(Self::Sweep(name.to_owned())),
            _ => Err(Error::Unfit(format!(
                "cannot compare by `{text}`: use model, mode, dataset or sweep.NAME"
            ))),
        }
    }
}

/// The axis on which both names lie, and the names as the cells have them.
pub(super) fn resolve(
    summary: &Summary,
    options: &CompareOptions,
) -> Result<(Axis, String, String)> {
    let CompareOptions { first, second, .. } = options;
    let on = |axis: &Axis| {
        Ok::<_, Error>((axis.clone(), axis.find(summary, first)?, axis.find(summary, second)?))
    };
    let swept = axes(summary.cells.iter().map(|cell| &cell.sweep)).into_iter();
    let all = Vec::from_iter(Axis::NAMES.into_iter().chain(swept.map(|it| Axis::Sweep(it.into()))));
    let candidates: Vec<_> = match &options.by {
        Some(axis) => vec![on(axis)?],
        None => all.iter().filter_map(|axis| on(axis).ok()).collect(),
    };
    let problem = match candidates.as_slice() {
        [(_, a, b), ..] if a == b => format!("`{a}` is on both sides: name two different ones"),
        [only] => return Ok(only.clone()),
        [] => format!(
            "`{first}` and `{second}` are not two models, modes, datasets or values of one swept \
             setting in these results. {}",
            Vec::from_iter(all.iter().map(|axis| axis.listing(summary))).join(" ")
        ),
        [(one, ..), (another, ..), ..] => format!(
            "`{first}` and `{second}` are both {one}s and {another}s: say which with `--by`"
        ),
    };
    Err(Error::Unfit(problem))
}
