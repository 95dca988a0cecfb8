//! How a dataset's column of right answers is read. One value can often be read in several ways,
//! so the whole column decides, and where it cannot, the user is asked.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{doubt::Doubt, shapes::Options};
use crate::{
    asker::shortened,
    question::{MAX_OPTIONS, letter},
    scorers::expected_letter,
};
use evalsweep_datasets::{as_text, literal};

/// With fewer items, answers can be alike by chance.
pub const FEWEST_ITEMS: usize = 8;
pub const LOPSIDED_SHARE: f64 = 0.9;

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
            Letter => expected_letter(answer),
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

/// What a column of answers to choices allows, as its values come.
#[derive(Default)]
pub struct Choices {
    rows: usize,
    /// For each reading, the rows whose right option it puts at each place.
    places: [[usize; MAX_OPTIONS]; OF_CHOICES.len()],
    /// The first answer on which an option's text and another reading part ways.
    conflicts: [Option<String>; OF_CHOICES.len()],
    /// Whether any answer is not a bare integer beside options that are texts.
    has_untyped: bool,
}

impl Choices {
    pub fn add(&mut self, expected: Value, options: &Options) {
        self.has_untyped |= !expected.is_u64() || options.are_numbers;
        let Ok(answer) = one_answer(expected, options) else { return };
        self.rows += 1;
        let by_text = Text.find(&answer, options);
        for (at, reading) in OF_CHOICES.into_iter().enumerate() {
            let found = reading.find(&answer, options);
            found.into_iter().for_each(|place| self.places[at][place] += 1);
            if found != by_text {
                self.conflicts[at].get_or_insert_with(|| shortened(&answer, 60));
            }
        }
    }

    fn explained(&self, reading: Reading) -> usize {
        self.places[reading as usize].iter().sum()
    }

    /// The one that fits most rows.
    pub fn reading(&self) -> Reading {
        let best =
            OF_CHOICES.into_iter().rev().max_by_key(|it| self.explained(*it)).unwrap_or(Letter);
        // Among rows that do not all fit, one too large is as likely a mistake as a count from 1.
        if best == IndexFrom1 && self.explained(best) < self.rows { Index } else { best }
    }

    /// Another reading that fits as well.
    pub fn ambiguity(&self) -> Option<Doubt> {
        let best = self.reading();
        let may_be_text = self.explained(Text) == self.rows
            && (best == Letter || (best == Index && self.has_untyped));
        if let Some(answer) = self.conflicts[best as usize].as_ref().filter(|_| may_be_text) {
            let (name, what) =
                if best == Letter { ("letter", "a letter") } else { ("index", "an index") };
            let problem =
                format!("{answer:?} may be {what} or an option's text, and so may every answer");
            return Some(Doubt::new(problem).or("expected_is", name).or("expected_is", "text"));
        }
        (best == Index && self.explained(IndexFrom1) == self.rows).then(|| {
            let problem = format!(
                "none of the {} answers is 0, so they may count from 1 and not from 0",
                self.rows
            );
            Doubt::new(problem).or("expected_is", "index_from_1").or("expected_is", "index")
        })
    }

    pub fn fixed_place(&self, reading: Reading) -> Option<Doubt> {
        let (place, count) = self
            .places
            .get(reading as usize)?
            .iter()
            .enumerate()
            .max_by_key(|(_, count)| **count)?;
        (self.rows >= FEWEST_ITEMS && *count as f64 >= LOPSIDED_SHARE * self.rows as f64).then(|| {
            let problem = format!(
                "the right option is {} in {count} of {} items, so a model that favours that letter would score well",
                letter(place),
                self.rows
            );
            Doubt::new(problem).or("shuffle", true).or("shuffle", false).likely()
        })
    }
}
