//! Whatever orders cells rests on the same items for all of them.

use evalsweep_results::{CompareOptions, Row, Status, Stop, StopRuling, Summary, compare};

use crate::support::*;

/// Odd items are hard. `sound` gets 90% of the others; `frail` 80%, and gives no reply to the hard ones.
fn sound_and_frail(status: Status) -> Folder {
    let sound = (0..200)
        .map(|it| row("sound", it, f64::from(it / 2 % 10 < if it % 2 == 1 { 3 } else { 9 })));
    let frail = (0..200).map(|it| match it % 2 {
        1 => failed("frail", it, status),
        _ => row("frail", it, f64::from(it / 2 % 10 < 8)),
    });
    Folder::write(info(&["frail", "sound"], 200), frail.chain(sound))
}

fn ranks(summary: &Summary) -> Vec<(&str, Option<u32>)> {
    summary.leaderboard("data").into_iter().map(|cell| (&*cell.model, cell.rank)).collect()
}

fn frail_minus_sound() -> CompareOptions {
    CompareOptions { first: "frail".into(), second: "sound".into(), ..Default::default() }
}

#[test]
fn a_prompt_that_a_model_cannot_read_counts_against_it() {
    let folder = sound_and_frail(Status::TooLong);
    let frail = &folder.summary.cells[0];
    assert_eq!(ranks(&folder.summary), [("sound", Some(1)), ("frail", Some(2))]);
    assert_eq!(
        (frail.score, frail.scored, frail.left_out(), frail.group),
        (Some(0.4), 100, 0, Some(2))
    );
    assert_eq!(folder.csv("summary.csv")[0]["readable_score"], "0.8");
    assert!(folder.summary.matrices().contains("§ has prompts that were too long"));
    let pair = &compare(folder.path(), &frail_minus_sound()).unwrap().pairs[0];
    assert_near(pair.paired.unwrap().difference.mean, -0.1, 1e-9);
    assert_near(pair.too_long_as_zero.unwrap().difference.mean, -0.2, 1e-9);
}

#[test]
fn failed_units_leave_a_rank_open_only_if_they_could_change_it() {
    let summary = sound_and_frail(Status::Error).summary;
    assert_eq!(ranks(&summary), [("sound", None), ("frail", None)]);
    assert_eq!(
        (summary.cells[0].full_ci_low, summary.cells[0].full_ci_high),
        (Some(0.4), Some(0.9))
    );

    let with_errors = |model, right, errors: u32| {
        rows(model, right, 100 - errors)
            .into_iter()
            .chain((100 - errors..100).map(move |it| failed(model, it, Status::Error)))
    };
    let all = with_errors("a", 80, 2).chain(with_errors("b", 5, 90)).chain(with_errors("c", 50, 1));
    let summary = Folder::write(info(&["a", "b", "c"], 100), all).summary;
    assert_eq!(ranks(&summary), [("a", Some(1)), ("c", Some(2)), ("b", None)]);
    assert!(summary.brief().contains("1 of 3 cells have no rank"));
}

#[test]
fn cells_that_ran_different_items_are_ordered_by_those_that_they_share() {
    let elsewhere = (100..110).map(|it| row("apart", it, 1.0));
    let all =
        [rows("whole", 40, 100), rows("twin", 40, 100), rows("begun", 30, 50), elsewhere.collect()]
            .concat();
    let summary = Folder::write(info(&["apart", "begun", "whole", "twin"], 110), all).summary;
    assert_eq!(
        ranks(&summary),
        [("whole", Some(1)), ("twin", Some(1)), ("begun", Some(3)), ("apart", None)]
    );
}

fn raced(models: [&str; 2], looks: u32) -> Folder {
    let mut plan = info(&models, 100);
    for (cell, best) in plan.planned.iter_mut().zip([true, false]) {
        cell.ruling = Some(StopRuling {
            stopped: Some(Stop::Decided),
            best: Some(best),
            looks,
            ..Default::default()
        });
    }
    Folder::write(plan, [rows(models[0], 60, 100), rows(models[1], 50, 100)].concat())
}

#[test]
fn a_comparison_allows_for_the_looks_of_a_race() {
    let [plain, allowed] = [1, 8].map(|looks| {
        compare(raced(["sound", "frail"], looks).path(), &frail_minus_sound()).unwrap().pairs[0]
            .paired
            .unwrap()
    });
    assert!(
        allowed.p_value > 4.0 * plain.p_value
            && allowed.difference.ci_high > plain.difference.ci_high
    );
}

#[test]
fn a_merge_of_two_races_names_no_best() {
    let (first, second) = (raced(["a", "b"], 2), raced(["c", "d"], 2));
    let best = |inputs: &[_]| Folder::merge(inputs).unwrap().summary.cells[0].best;
    assert_eq!((best(&[first.path()]), best(&[first.path(), second.path()])), (Some(true), None));
}

#[test]
fn a_summary_of_format_2_is_ranked_anew_when_it_is_read() {
    let folder = sound_and_frail(Status::TooLong);
    let mut stored = Summary { format: 2, ..folder.summary.clone() };
    (stored.cells[0].score, stored.cells[0].rank, stored.cells[0].place) =
        (Some(0.8), Some(1), None);
    std::fs::write(folder.path().join("summary.json"), serde_json::to_vec(&stored).unwrap())
        .unwrap();
    assert_eq!(Summary::read(folder.path()).unwrap().cells, folder.summary.cells);
}

#[test]
fn a_rate_that_one_user_makes_is_not_above_chance() {
    let lured = |it: u32| Row {
        cluster: format!("user {}", it / 30),
        metrics: [("distractor".to_owned(), f64::from(it < 60 || it.is_multiple_of(5)))].into(),
        ..row("m", it, 0.0)
    };
    let p_value = |rows: Vec<Row>| {
        Folder::write(viewed(horizon_view()), rows).summary.cells[0].rates[0].p_value.unwrap()
    };
    assert!(p_value((0..300).map(lured).collect()) > 0.1);
    assert!(
        p_value((0..300).map(|it| Row { cluster: String::new(), ..lured(it) }).collect()) < 0.001
    );
}
