//! Reasons to doubt a score.

use super::tally::Letters;
use crate::{
    Cell, RunInfo,
    stats::binomial_upper_tail,
    tables::{percent, printable},
};

const MAX_UNANSWERED_SHARE: f64 = 0.05;
/// A letter is favoured if its share of the answers passes its share of the right answers by
/// this much, and by more than luck explains.
const MIN_LETTER_EXCESS: f64 = 0.15;
const MAX_LETTER_P: f64 = 0.001;

pub(super) fn unanswered(cell: &Cell) -> Option<String> {
    let share = (cell.left_out() + cell.no_answer) as f64 / cell.planned as f64;
    (share > MAX_UNANSWERED_SHARE).then(|| {
        let causes = [
            (cell.no_answer, "gave no answer (scored 0)"),
            (cell.too_long, "too long (left out)"),
            (cell.errors, "ended in error (left out)"),
            (cell.not_run, "not run (left out)"),
        ];
        let present = causes.iter().filter(|(count, _)| *count > 0);
        let causes: Vec<_> = present.map(|(count, what)| format!("{count} {what}")).collect();
        format!(
            "{}: {} of {} units have no answer: {}",
            place(cell),
            percent(share),
            cell.planned,
            causes.join(", ")
        )
    })
}

pub(super) fn favoured_letter(cell: &Cell, letters: &Letters) -> Option<String> {
    let answers: u64 = letters.predicted.iter().sum();
    let counts = ('A'..='Z').zip(letters.predicted.into_iter().zip(letters.expected));
    let (letter, (picked, right)) =
        counts.max_by_key(|(_, (picked, right))| picked.saturating_sub(*right))?;
    let (picked_share, right_share) =
        (picked as f64 / answers as f64, right as f64 / answers as f64);
    // Smoothed, or in a handful of items a letter that is never right would be proof enough.
    let luck = binomial_upper_tail(picked, answers, (right + 1) as f64 / (answers + 2) as f64)?;
    (picked_share - right_share >= MIN_LETTER_EXCESS && luck < MAX_LETTER_P).then(|| {
        format!(
            "{}: the model favours the letter {letter}, which is {} of its answers and {} of the \
             right ones",
            place(cell),
            percent(picked_share),
            percent(right_share)
        )
    })
}

pub(super) fn beaten_by_baseline(dataset: &str, cells: &[Cell], info: &RunInfo) -> Option<String> {
    let of_dataset = cells.iter().filter(|cell| cell.dataset == dataset);
    let (baselines, models): (Vec<_>, Vec<_>) = of_dataset
        .filter_map(|cell| Some((cell, cell.score?)))
        .partition(|(cell, _)| info.is_baseline(&cell.model));
    let (baseline, best) = baselines.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let beaten = models.iter().filter(|(_, score)| *score < best).count();
    // A baseline that is not clearly above chance has found no shortcut.
    let chance =
        info.datasets.iter().find(|known| known.name == dataset).and_then(|known| known.chance);
    let is_luck = baseline.ci_low.zip(chance).is_some_and(|(low, chance)| low <= chance);
    let advice = if beaten == models.len() && !is_luck {
        "the items may be answerable without the skill they test"
    } else {
        "those scores show no more skill than a fixed rule has"
    };
    (beaten > 0).then(|| {
        printable(&format!(
            "{dataset}: the baseline {} scores {} and beats {beaten} of {} model cells; {advice}",
            baseline.model,
            percent(best),
            models.len()
        ))
    })
}

fn place(cell: &Cell) -> String {
    printable(&cell.name().to_string())
}
