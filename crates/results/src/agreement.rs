//! How far those who answered the same items agree.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    fmt, fs,
    path::Path,
};

use evalsweep_core::{BY_PERSON, formats};
use serde::Serialize;

use crate::{
    AGREEMENT_JSON, Result, Row,
    folder::AtomicFile,
    read_rows,
    stats::{Kappa, fleiss},
    tables::{percent, printable},
};

#[derive(Debug, Clone, Serialize)]
pub struct Agreement {
    format: u32,
    pub raters: Vec<String>,
    /// Those that at least two answered or skipped. All that follows is about them.
    pub items: usize,
    #[serde(flatten)]
    pub fleiss: Kappa,
    pub unanimous: usize,
    pub unanimous_score: Option<f64>,
    /// The score of each item's commonest answer. A tie goes to the first rater's real answer.
    pub majority_score: f64,
}

struct Vote {
    rater: usize,
    /// Giving no answer is a category of its own.
    answer: Option<String>,
    score: f64,
}

/// For the folder of one scored dataset: between the people in it, or if there are not two, between
/// all. Writes `agreement.json` there, unless no item was answered twice.
pub fn agreement(dir: &Path) -> Result<Option<Agreement>> {
    let (mut names, mut people) = (Vec::new(), BTreeSet::new());
    let mut items: BTreeMap<u32, Vec<Vote>> = BTreeMap::new();
    for row in read_rows(dir)? {
        let row = row?;
        let Some(score) = row.reply_score() else { continue };
        let Row { model, predicted, tags, row, .. } = row;
        let rater = names.iter().position(|name| *name == model).unwrap_or(names.len());
        names.extend((rater == names.len()).then_some(model));
        if tags.get(BY_PERSON.0).is_some_and(|who| who == BY_PERSON.1) {
            people.insert(rater);
        }
        let answer = Some(predicted.to_lowercase()).filter(|answer| !answer.is_empty());
        items.entry(row).or_default().push(Vote { rater, answer, score });
    }
    let counts = |rater: &usize| people.len() < 2 || people.contains(rater);
    items.retain(|_, votes| {
        votes.retain(|vote| counts(&vote.rater));
        votes.len() > 1
    });
    let raters = names.into_iter().enumerate().filter(|(rater, _)| counts(rater));
    let found = measure(raters.map(|(_, name)| name).collect(), &items);
    match &found {
        Some(found) => drop(AtomicFile::write_json(dir, AGREEMENT_JSON, found)?),
        // One from other answers would mislead.
        None => drop(fs::remove_file(dir.join(AGREEMENT_JSON))),
    }
    Ok(found)
}

fn measure(raters: Vec<String>, items: &BTreeMap<u32, Vec<Vote>>) -> Option<Agreement> {
    let labels: Vec<Vec<_>> =
        items.values().map(|votes| votes.iter().map(|vote| &vote.answer).collect()).collect();
    let is_unanimous = |votes: &&Vec<Vote>| votes.iter().all(|vote| vote.answer == votes[0].answer);
    let unanimous: Vec<f64> = items.values().filter(is_unanimous).map(|it| majority(it)).collect();
    let all: Vec<f64> = items.values().map(|votes| majority(votes)).collect();
    let mean = |scores: &[f64]| {
        (!scores.is_empty()).then(|| scores.iter().sum::<f64>() / scores.len() as f64)
    };
    Some(Agreement {
        format: formats::AGREEMENT,
        raters,
        items: items.len(),
        fleiss: fleiss(&labels)?,
        unanimous: unanimous.len(),
        unanimous_score: mean(&unanimous),
        majority_score: mean(&all)?,
    })
}

fn majority(votes: &[Vote]) -> f64 {
    let support = |own: &Vote| votes.iter().filter(|vote| vote.answer == own.answer).count();
    let rank = |vote: &&Vote| (support(vote), vote.answer.is_some(), Reverse(vote.rater));
    votes.iter().max_by_key(rank).map_or(0.0, |vote| vote.score)
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (raters, items) = (printable(&self.raters.join(", ")), self.items);
        writeln!(f, "Agreement between {raters}, on {items} items")?;
        writeln!(f, "  Pairs that agree  {}", percent(self.fleiss.observed))?;
        writeln!(f, "  Fleiss' κ         {}", self.fleiss)?;
        write!(f, "  Unanimous         {}", percent(self.unanimous as f64 / items as f64))?;
        if let Some(score) = self.unanimous_score {
            write!(f, " of items, scoring {}", percent(score))?;
        }
        write!(f, "\n  Majority vote     scores {}", percent(self.majority_score))
    }
}
