//! Reasons to doubt a score.

use evalsweep_core::text::counted;

use super::tally::Letters;
use crate::{
    CellSummary, RunInfo, Status, WarningGroup,
    stats::binomial_upper_tail,
    tables::{dollars, percent, printable},
};

const MAX_UNANSWERED_SHARE: f64 = 0.05;
/// Lower, since these replies are the grid's doing and not the model's.
const MAX_CUT_OFF_SHARE: f64 = 0.01;

/// With fewer, no paired test can reach 5%.
const FEWEST_CLUSTERS: u64 = 6;

/// By a row's `detail`: what became of replies without an answer, and what to do.
const NO_ANSWER: [(&str, &str, &str); 4] = [
    (
        "truncated",
        "were cut off by `max_tokens`",
        "raise `max_tokens`, or set `retry_truncated` to ask only those again",
    ),
    ("unparsed", "gave no answer that could be read", "see their replies in report.html"),
    ("empty", "were empty", "check the model's `stop`, and its server's chat template"),
    ("refused", "were refused", ""),
];
/// A letter is favoured if its share of the answers passes its share of the right answers by
/// this much, and by more than luck explains.
const MIN_LETTER_EXCESS: f64 = 0.15;
const MAX_LETTER_P: f64 = 0.001;

pub(super) struct CellWarning {
    /// Unset where a cell's causes are too few to warn of, and count only in the totals.
    pub text: Option<String>,
    causes: Vec<Cause>,
}

struct Cause {
    /// 0 where it is about the cell as a whole.
    units: u64,
    what: String,
    remedy: &'static str,
}

impl CellWarning {
    fn whole(text: String, what: &str, remedy: &'static str) -> Self {
        Self { text: Some(text), causes: vec![Cause { units: 0, what: what.to_owned(), remedy }] }
    }
}

/// A group for each cause, unless no two cells have one in common. `first` is the place of the first warning.
pub(super) fn groups(warnings: &[CellWarning], first: usize) -> Vec<WarningGroup> {
    let (mut groups, mut place) = (Vec::<(&Cause, u64, u64, Vec<usize>)>::new(), first);
    for warning in warnings {
        for cause in &warning.causes {
            let at = groups.iter().position(|(known, ..)| known.what == cause.what).unwrap_or_else(
                || {
                    groups.push((cause, 0, 0, Vec::new()));
                    groups.len() - 1
                },
            );
            let (_, units, cells, places) = &mut groups[at];
            (*units, *cells) = (units.saturating_add(cause.units), *cells + 1);
            places.extend(warning.text.as_ref().map(|_| place));
        }
        place += usize::from(warning.text.is_some());
    }
    if groups.iter().all(|(.., places)| places.len() <= 1) {
        return Vec::new();
    }
    let group =
        |(Cause { what, remedy, .. }, units, cells, places): (&Cause, u64, u64, Vec<usize>)| {
            let cells = counted(cells, "cell");
            let problem = if units == 0 {
                format!("in {cells}, {what}")
            } else {
                format!("in {cells}, {} {}", counted(units, "unit"), agreeing(units, what))
            };
            WarningGroup {
                text: if remedy.is_empty() { problem } else { format!("{problem}; {remedy}") },
                warnings: places,
            }
        };
    groups.into_iter().filter(|(.., places)| !places.is_empty()).map(group).collect()
}

/// `what` is written for several units.
fn agreeing(units: u64, what: &str) -> String {
    match (units, what.split_once(' ')) {
        (1, Some(("were", rest))) => format!("was {rest}"),
        (1, Some(("are", rest))) => format!("is {rest}"),
        _ => what.to_owned(),
    }
}

pub(super) fn budget_stop(info: &RunInfo, cells: &[CellSummary]) -> Option<String> {
    let (budget, not_run) = (
        info.stopped_by_budget_usd?,
        cells.iter().map(|cell| cell.not_run).fold(0, u64::saturating_add),
    );
    (not_run > 0).then(|| {
        format!("the budget of {} stopped the run, with {not_run} units not run; raise `budget_usd` or lower `max_tokens`, and run it again", dollars(budget))
    })
}

pub(super) fn unanswered(cell: &CellSummary, is_agent: bool) -> CellWarning {
    let count = |detail: &str| -> u64 {
        let failures = cell.failures.iter().filter(|it| it.status == Status::NoAnswer);
        failures.filter(|it| it.cause == detail).map(|it| it.count).sum()
    };
    let due = cell.planned.saturating_sub(cell.skipped);
    let share = |units: u64| units as f64 / due as f64;
    let unanswered = share(cell.left_out() + cell.too_long + cell.no_answer);
    let is_grave =
        unanswered > MAX_UNANSWERED_SHARE || share(count("truncated")) > MAX_CUT_OFF_SHARE;
    let known = NO_ANSWER.map(|(detail, what, remedy)| {
        let or_turns =
            if is_agent && detail == "truncated" { " or the limit of turns" } else { "" };
        (count(detail), format!("{what}{or_turns} (scored 0)"), remedy)
    });
    let others = [
        (
            cell.no_answer.saturating_sub(known.iter().map(|it| it.0).sum()),
            "gave no answer (scored 0)",
            "",
        ),
        (
            cell.too_long,
            "were too long (counted as 0)",
            "a mode such as `raw:32k` cuts histories to fit",
        ),
        (cell.errors, "ended in error (left out)", "running it again tries them again"),
        (cell.not_run, "were not run (left out)", ""),
        (cell.half_done, "are of half-done histories (left out)", ""),
    ];
    let all = known
        .into_iter()
        .chain(others.map(|(units, what, remedy)| (units, what.to_owned(), remedy)));
    let causes = Vec::from_iter(all.filter(|it| it.0 > 0).map(|(units, what, remedy)| Cause {
        units,
        what,
        remedy,
    }));
    let listed = Vec::from_iter(
        causes.iter().map(|it| format!("{} {}", it.units, agreeing(it.units, &it.what))),
    )
    .join(", ");
    let problem =
        format!("{}: {} of {due} units have no answer: {listed}", place(cell), percent(unanswered));
    let remedies = causes.iter().map(|it| it.remedy).filter(|remedy| !remedy.is_empty());
    let text = Vec::from_iter([problem.as_str()].into_iter().chain(remedies)).join("; ");
    CellWarning { text: is_grave.then_some(text), causes }
}

pub(super) fn several_snapshots(cell: &CellSummary) -> Option<CellWarning> {
    let served = Vec::from_iter(
        cell.served_models.iter().map(|(name, rows)| format!("{name} ({rows} rows)")),
    );
    (served.len() > 1).then(|| {
        let (what, remedy) =
            ("the score blends several snapshots or hosts", "name one in the grid");
        CellWarning::whole(
            printable(&format!("{}: {what}: {}; {remedy}", place(cell), served.join(", "))),
            what,
            remedy,
        )
    })
}

pub(super) fn few_clusters(dataset: &str, cells: &[CellSummary]) -> Option<String> {
    let scored = cells.iter().filter(|cell| cell.dataset == dataset && cell.scored > 0);
    let clusters = scored.clone().map(|cell| cell.clusters).max()?;
    // A handful of items is plainly a trial. Many items in a few clusters look like more than they are.
    let looks_large = scored.clone().any(|cell| cell.scored >= 10 * clusters);
    (clusters < FEWEST_CLUSTERS && looks_large && scored.count() > 1).then(|| {
let problem = format!(
            "{dataset}: its items are of {clusters} clusters, and it takes {FEWEST_CLUSTERS} to tell \
             any two cells apart; one group does not mean that they are alike"
        );
        printable(&problem)
    })
}

pub(super) fn favoured_letter(cell: &CellSummary, letters: &Letters) -> Option<CellWarning> {
    let answers: u64 = letters.predicted.iter().sum();
    let counts = ('A'..='Z').zip(letters.predicted.into_iter().zip(letters.expected));
    let (letter, (picked, right)) =
        counts.max_by_key(|(_, (picked, right))| picked.saturating_sub(*right))?;
    let (picked_share, right_share) =
        (picked as f64 / answers as f64, right as f64 / answers as f64);
    // Smoothed, or in a handful of items a letter that is never right would be proof enough.
    let luck = binomial_upper_tail(picked, answers, (right + 1) as f64 / (answers + 2) as f64)?;
    (picked_share - right_share >= MIN_LETTER_EXCESS && luck < MAX_LETTER_P).then(|| {
        let text = format!(
            "{}: the model favours the letter {letter}, which is {} of its answers and {} of the \
             right ones",
            place(cell),
            percent(picked_share),
            percent(right_share)
        );
        CellWarning::whole(
            text,
            "the model favours one letter",
            "its score may depend on the order of the options",
        )
    })
}

pub(super) fn beaten_by_baseline(
    dataset: &str,
    cells: &[CellSummary],
    info: &RunInfo,
) -> Option<String> {
    let of_dataset = cells.iter().filter(|cell| cell.dataset == dataset);
    let (baselines, models): (Vec<_>, Vec<_>) = of_dataset
        .filter(|cell| cell.rank.is_some())
        .partition(|cell| info.is_baseline(&cell.model));
    let baseline = baselines.into_iter().min_by_key(|cell| cell.place)?;
    let (best, beaten) =
        (baseline.score?, models.iter().filter(|it| it.rank > baseline.rank).count());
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

fn place(cell: &CellSummary) -> String {
    printable(&cell.name().to_string())
}
