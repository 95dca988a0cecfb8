//! How a dataset's column of right answers is read. One value can often be read in several ways,
//! so the whole column decides, and where it cannot, the user is asked.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shapes::Options;
use crate::{
    asker::shortened,
    question::{letter, letter_index},
};
use evalsweep_datasets::{as_text, literal};

/// Indexes from 0 would lack a 0 by a smaller chance than this only in a hundredth of datasets.
const UNLIKELY: f64 = 0.01;

/// What a column of answers holds, in the order in which equally good readings are preferred.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    Label,
    Letter,
    Index,
    Text,
    #[serde(rename = "index_from_1")]
    IndexFrom1,
    /// Of free text: several right answers in one cell.
    List,
}

use Reading::*;

const OF_CHOICES: [Reading; 5] = [Label, Letter, Index, Text, IndexFrom1];

impl Reading {
    pub fn describe(self) -> &'static str {
        match self {
            Label => "option's label",
            Letter => "letter",
            Index => "index from 0",
            Text => "option's text",
            IndexFrom1 => "index from 1",
            List => "list of right answers",
        }
    }

    fn find(self, answer: &str, options: &Options) -> Option<usize> {
        let number = || answer.strip_suffix(".0").unwrap_or(answer).parse::<usize>().ok();
        let index = match self {
            Label => options.labels.iter().position(|label| label == answer),
            Letter => letter_index(answer.trim_matches(['(', ')', '.'])),
            Index => number(),
            IndexFrom1 => number()?.checked_sub(1),
            Text | List => options.texts.iter().position(|option| option.trim() == answer),
        };
        index.filter(|index| *index < options.texts.len())
    }

    /// The right option. A stray letter among indexes or texts is still plain, as is a text among letters.
    pub fn option(self, expected: Value, options: &Options) -> Result<usize, String> {
        let answer = one_answer(expected, options)?;
        let strays = if matches!(self, Label | Letter) {
            &[Label, Letter, Text][..]
        } else {
            &[Label, Letter]
        };
        [self].iter().chain(strays).find_map(|reading| reading.find(&answer, options)).ok_or_else(
            || {
                let (shown, last) =
                    (shortened(&answer, 60), letter(options.texts.len().saturating_sub(1)));
                match OF_CHOICES.iter().any(|reading| reading.find(&answer, options).is_some()) {
                    true => {
                        format!("{shown:?} is no {}, as the other answers are", self.describe())
                    }
                    false if answer == "-1" => {
                        "it is -1, which marks a withheld label; use a split that has its labels"
                            .into()
                    }
                    false => format!(
                        "{shown:?} is not a letter from A to {last}, an option's text, or an index"
                    ),
                }
            },
        )
    }
}

fn one_answer(expected: Value, options: &Options) -> Result<String, String> {
    let is_option = |text: &str| Text.find(text.trim(), options).is_some();
    let listed = expected.as_str().filter(|text| !is_option(text)).and_then(literal);
    let one = match listed.unwrap_or(expected) {
        Value::Array(list) => <[Value; 1]>::try_from(list).ok().and_then(|[one]| as_text(one)),
        other => as_text(other),
    };
    Ok(one.ok_or("it must give one option")?.trim().to_owned())
}

/// A list of texts or numbers that is written in a cell.
pub fn list_in(expected: &Value) -> Option<Vec<Value>> {
    let is_flat = |list: &&Vec<Value>| {
        !list.is_empty() && list.iter().all(|it| it.is_string() || it.is_number())
    };
    literal(expected.as_str()?)?.as_array().filter(is_flat).cloned()
}

/// What a column's values allow, as they come. `P` names a row.
pub struct Evidence<P> {
    rows: usize,
    /// For each reading of choices, the rows that it explains.
    explained: [usize; OF_CHOICES.len()],
    /// The first row on which an option's text and another reading part ways.
    conflicts: [Option<(P, String)>; OF_CHOICES.len()],
    /// Whether any answer is not a bare integer beside options that are texts.
    has_untyped: bool,
    /// The logarithm of the chance that no index from 0 would have been 0.
    no_zero: f64,
    indexes: std::collections::BTreeSet<usize>,
    lists: usize,
    lists_of_texts: usize,
}

/// How a column is read, and any doubt that is left.
pub type Settled = (Reading, Option<String>);

impl<P: Clone> Evidence<P> {
    pub fn new() -> Self {
        Self {
            rows: 0,
            explained: Default::default(),
            conflicts: Default::default(),
            has_untyped: false,
            no_zero: 0.0,
            indexes: Default::default(),
            lists: 0,
            lists_of_texts: 0,
        }
    }

    pub fn add_choice(&mut self, expected: Value, options: &Options, place: &P) {
        self.has_untyped |= !expected.is_u64() || options.are_numbers;
        let Ok(answer) = one_answer(expected, options) else { return };
        self.rows += 1;
        self.no_zero += (1.0 - 1.0 / options.texts.len() as f64).ln();
        self.indexes.extend(Index.find(&answer, options));
        let by_text = Text.find(&answer, options);
        for (at, reading) in OF_CHOICES.into_iter().enumerate() {
            let found = reading.find(&answer, options);
            self.explained[at] += usize::from(found.is_some());
            if found != by_text {
                self.conflicts[at].get_or_insert_with(|| (place.clone(), shortened(&answer, 60)));
            }
        }
    }

    pub fn add_text(&mut self, expected: &Value) {
        self.rows += 1;
        if let Some(list) = list_in(expected) {
            self.lists += 1;
            self.lists_of_texts += usize::from(list.iter().all(Value::is_string));
        }
    }

    /// Fails with the problem, and the row that shows it if one does.
    pub fn of_choices(self) -> Result<Settled, (Option<P>, String)> {
        let explained = |reading: Reading| self.explained[reading as usize];
        let best = OF_CHOICES
            .into_iter()
            .rev()
            .max_by_key(|reading| explained(*reading))
            .unwrap_or(Letter);
        // Among rows that do not all fit, one too large is as likely a mistake as a count from 1.
        let best = if best == IndexFrom1 && explained(best) < self.rows { Index } else { best };
        let is_typed_index = best == Index && !self.has_untyped;
        if let Some((place, answer)) = self.conflicts[best as usize].clone()
            && matches!(best, Letter | Index)
            && explained(Text) == self.rows
            && !is_typed_index
        {
            let (name, what) =
                if best == Letter { ("letter", "a letter") } else { ("index", "an index") };
            let problem = format!(
                "{answer:?} may be {what} or an option's text, and so may every answer; say which in a task \
                 file, with `expected_is = \"{name}\"` or `\"text\"`"
            );
            return Err((Some(place), problem));
        }
        if best != Index || explained(Index) < self.rows || self.indexes.contains(&0) {
            return Ok((best, None));
        }
        let advice =
            "say which in a task file, with `expected_is = \"index\"` or `\"index_from_1\"`";
        let doubt = format!(
            "none of the {} answers is 0, so they may count from 1 and not from 0",
            self.rows
        );
        match self.no_zero < UNLIKELY.ln() && self.indexes.len() > 1 {
            true => Err((None, format!("{doubt}; {advice}"))),
            false => Ok((Index, Some(format!("{doubt}, as they were read; {advice}")))),
        }
    }

    /// With `wants_number`, a list cannot itself be the answer.
    pub fn of_texts(self, wants_number: bool) -> Settled {
        let (lists, rows) = (self.lists, self.rows);
        let seen = format!("{lists} of {rows} answers are written as lists");
        match () {
            () if lists == 0 => (Text, None),
            () if wants_number => (List, None),
            () if self.lists_of_texts == rows => {
                let advice = "if a model must give the list itself, set `expected_is = \"text\"` in a task file";
                (List, Some(format!("{seen}, and any one of a list counts as right; {advice}")))
            }
            () => {
                let advice =
                    "if any one of a list is right, set `expected_is = \"list\"` in a task file";
                (Text, Some(format!("{seen}, which a model must give whole; {advice}")))
            }
        }
    }
}
