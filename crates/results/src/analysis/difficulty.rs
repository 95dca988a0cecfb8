//! Each item's score across cells, and the answer most often given in place of the right one. Where
//! every model gives the same other answer, the label is often wrong.

use std::{
    cmp::Reverse,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use evalsweep_core::text::shorten;
use foldhash::HashMap;
use serde::Serialize;

use super::item_scores::ItemScores;
use crate::{Row, Status};

const LONGEST_ANSWER: usize = 200;
/// Of an item's wrong answers, only the first so many that differ are counted.
const MOST_ANSWERS: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct ItemDifficulty {
    pub row: u32,
    pub item_id: String,
    /// The mean of `scores`.
    pub score: Option<f64>,
    /// If options are shuffled, its letter is that under the same seed as `other_answer`'s.
    pub expected: String,
    pub other_answer: String,
    /// How many units gave that.
    pub other_units: u32,
    /// In each of the dataset's cells, in the order of the summary.
    pub scores: Vec<Option<f32>>,
}

/// One dataset's items, by row.
#[derive(Debug, Default)]
pub(super) struct Answers(HashMap<u32, Item>);

#[derive(Debug, Default)]
struct Item {
    id: Box<str>,
    expected: Box<str>,
    wrong: Vec<WrongAnswer>,
}

#[derive(Debug)]
struct WrongAnswer {
    vote: u32,
    units: u32,
    text: Box<str>,
    /// Where that is not the item's own.
    expected: Option<Box<str>>,
}

impl Answers {
    pub fn add(&mut self, row: &Row) {
        let (item, short) =
            (self.0.entry(row.row).or_default(), |text| Box::from(shorten(text, LONGEST_ANSWER)));
        // A unit that failed early knows neither.
        if item.expected.is_empty() {
            (item.id, item.expected) = (row.item_id.as_str().into(), short(&row.expected));
        }
        if row.status != Status::Ok || row.score >= Some(1.0) || row.predicted.is_empty() {
            return;
        }
        let vote = if row.vote.is_empty() { &row.predicted } else { &row.vote };
        let vote = BuildHasherDefault::<DefaultHasher>::new().hash_one(vote) as u32;
        if let Some(known) = item.wrong.iter_mut().find(|it| it.vote == vote) {
            known.units += 1;
        } else if item.wrong.len() < MOST_ANSWERS {
            let expected = Some(short(&row.expected)).filter(|it| *it != item.expected);
            item.wrong.reserve_exact(1);
            item.wrong.push(WrongAnswer { vote, units: 1, text: short(&row.predicted), expected });
        }
    }

    /// Among items of one score, those on which most units agree come first.
    pub fn hardest_first(
        self,
        cells: &[&ItemScores],
    ) -> impl Iterator<Item = ItemDifficulty> + use<> {
        let mut items = Vec::from_iter(self.0);
        items.sort_unstable_by_key(|(row, _)| *row);
        let width = cells.len().max(1);
        let mut scores = vec![f32::NAN; items.len() * width];
        let mut sums = vec![(0.0, 0.0); items.len()];
        for (column, cell) in cells.iter().enumerate() {
            for (row, score) in cell.by_row() {
                let found = items.binary_search_by_key(&row, |(row, _)| *row).ok().zip(score);
                if let Some((at, score)) = found {
                    (scores[at * width + column], sums[at]) =
                        (score as f32, (sums[at].0 + score, sums[at].1 + 1.0));
                }
            }
        }
        let mean =
            move |at: usize| Some(sums[at].0 / sums[at].1).filter(|mean: &f64| !mean.is_nan());
        let commonest =
            |item: &Item| (0..item.wrong.len()).min_by_key(|at| Reverse(item.wrong[*at].units));
        let mut order = Vec::from_iter(0..items.len());
        order.sort_by_cached_key(|at| {
            let units = commonest(&items[*at].1).map(|wrong| items[*at].1.wrong[wrong].units);
            (mean(*at).map_or(i64::MAX, |mean| (mean * 1e9).round() as i64), Reverse(units))
        });
        order.into_iter().map(move |at| {
            let (row, item) = &items[at];
            let other = commonest(item).map(|wrong| &item.wrong[wrong]);
            ItemDifficulty {
                row: *row,
                item_id: item.id.to_string(),
                score: mean(at),
                expected: other
                    .and_then(|it| it.expected.as_ref())
                    .unwrap_or(&item.expected)
                    .to_string(),
                other_answer: other.map(|it| it.text.to_string()).unwrap_or_default(),
                other_units: other.map_or(0, |it| it.units),
                scores: scores[at * width..][..width]
                    .iter()
                    .map(|it| Some(*it).filter(|it| !it.is_nan()))
                    .collect(),
            }
        })
    }
}
