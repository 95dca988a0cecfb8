//! What a summary says, and what it warns of.

use evalsweep_results::{Row, Spending, Status};
use serde_json::json;

use crate::support::*;

#[test]
fn failures_are_left_out_and_shown_beside_the_score() {
    let error =
        |index, detail: &str| Row { detail: detail.into(), ..failed("m", index, Status::Error) };
    let all = [
        row("m", 0, 1.0),
        failed("m", 1, Status::NoAnswer),
        failed("m", 2, Status::TooLong),
        error(3, "timed out after 61 s"),
        error(4, "timed out after 62 s"),
    ];
    let summary = Folder::write(info(&["m"], 6), all).summary;
    let cell = &summary.cells[0];
    assert_eq!((cell.score, cell.scored, cell.left_out()), (Some(1.0 / 3.0), 2, 3));
    assert_eq!((&*cell.failures[0].cause, cell.failures[0].count), ("timed out after 61 s", 2));
    let table = summary.table();
    let line = table.lines().find(|line| line.contains("33.3%")).unwrap();
    assert!(line.contains("50.0%") && line.contains("2 error, 1 not run"), "{table}");
    assert!(summary.warnings[0].contains("83.3% of 6 units"), "{:?}", summary.warnings);
}

#[test]
fn repeating_an_answer_under_more_seeds_adds_no_certainty() {
    let under = |seeds: u64| {
        let repeat = |row: Row| {
            let metrics = [("distractor".to_owned(), row.score.unwrap())];
            (0..seeds).map(move |seed| Row { seed, metrics: metrics.clone().into(), ..row.clone() })
        };
        let all = rows("m", 40, 100).into_iter().flat_map(repeat);
        Folder::write(viewed(horizon_view()), all).summary.cells.remove(0)
    };
    let (one, five) = (under(1), under(5));
    assert_near(five.stderr.unwrap(), one.stderr.unwrap(), 1e-12);
    assert_near(five.ci_low.unwrap(), one.ci_low.unwrap(), 0.002);
    assert_eq!(five.rates[0].p_value, one.rates[0].p_value);
}

#[test]
fn a_contrast_with_one_side_missing_has_no_gap() {
    let evolved = Row { tags: tags(&[("preference", "evolved")]), ..row("m", 0, 1.0) };
    let contrast =
        Folder::write(viewed(horizon_view()), [evolved]).summary.cells[0].contrast.unwrap();
    assert!(contrast.first.is_some() && contrast.second.is_none() && contrast.gap.is_none());
}

#[test]
fn the_breakdown_has_every_metric_by_every_tag() {
    let tagged = |row: Row| Row {
        tags: tags(&[("side", if row.row < 4 { "left" } else { "right" })]),
        metrics: [("turns".into(), f64::from(row.row))].into(),
        ..row
    };
    let folder = Folder::write(info(&["m"], 6), rows("m", 3, 6).into_iter().map(tagged));
    let brief = ["tag", "value", "metric", "n", "mean"];
    let lines = folder.csv("breakdown.csv");
    let lines: Vec<_> = lines.iter().map(|line| brief.map(|name| &*line[name]).join(" ")).collect();
    assert_eq!(
        lines,
        [
            "side left score 4 0.75",
            "side left turns 4 1.5",
            "side right score 2 0",
            "side right turns 2 4.5"
        ]
    );
}

#[test]
fn a_tag_that_is_an_identifier_is_left_out_with_a_warning() {
    let tagged = |row: Row| Row { tags: tags(&[("uid", &row.item_id)]), ..row };
    let folder = Folder::write(info(&["m"], 0), rows("m", 9, 10_002).into_iter().map(tagged));
    assert!(folder.csv("breakdown.csv").is_empty());
    assert!(folder.summary.warnings[0].contains("`uid`"));
}

#[test]
fn scores_are_binned_by_input_length() {
    let sized = |(input_tokens, row)| Row { input_tokens, ..row };
    let all = [1100, 2000, 70_000, 0].into_iter().zip(rows("m", 2, 4)).map(sized);
    let cell = Folder::write(info(&["m"], 4), all).summary.cells.remove(0);
    let bins = cell.by_length.iter().map(|bin| (bin.min_tokens, bin.mean_tokens, bin.score.mean));
    assert_eq!(Vec::from_iter(bins), [(1024, 1550.0, 1.0), (65_536, 70_000.0, 0.0)]);
}

#[test]
fn the_leaderboard_groups_what_cannot_be_told_apart() {
    let scores = [("poor", 30), ("best", 80), ("close", 78), ("twin", 30)];
    let all = scores.iter().flat_map(|&(model, right)| rows(model, right, 100));
    let summary = Folder::write(info(&["idle"], 100), all).summary;
    let board = summary.leaderboard("data").into_iter().map(|c| (&*c.model, c.rank.zip(c.group)));
    let wanted = [
        ("best", Some((1, 1))),
        ("close", Some((2, 1))),
        ("poor", Some((3, 2))),
        ("twin", Some((3, 2))),
        ("idle", None),
    ];
    assert_eq!(Vec::from_iter(board), wanted);
}

#[test]
fn a_baseline_that_beats_models_is_a_warning() {
    let warnings = |baseline_right| {
        let all = [rows("m", 5, 10), rows("baseline/shortest", baseline_right, 10)].concat();
        Folder::write(info(&["m", "baseline/shortest"], 10), all).summary.warnings
    };
    assert!(warnings(8)[0].contains("baseline/shortest scores 80.0% and beats 1 of 1"));
    assert!(warnings(4).is_empty());
}

#[test]
fn a_favoured_letter_is_a_warning_unless_it_is_also_right() {
    let warnings = |expected: [&str; 4]| {
        let answer = |(row, expected): (Row, &&str)| Row {
            predicted: "A".into(),
            expected: (*expected).into(),
            ..row
        };
        let all = rows("m", 10, 40).into_iter().zip(expected.iter().cycle()).map(answer);
        Folder::write(viewed(json!({ "choices": true })), all).summary.warnings
    };
    assert!(warnings(["A", "B", "C", "D"])[0].contains("favours the letter A"));
    assert!(warnings(["A"; 4]).is_empty());
}

#[test]
fn spending_is_shown_by_role_with_what_the_cache_saved() {
    let line = |role: &str, cached_tokens, cost_usd, saved_usd| Spending {
        role: role.into(),
        model: "m".into(),
        calls: 2,
        input_tokens: 1000,
        cached_tokens,
        cost_usd,
        saved_usd,
        ..Spending::default()
    };
    let mut info = info(&["m"], 1);
    info.spending =
        vec![line("judge", 0, None, None), line(Spending::TESTED, 900, Some(1.5), Some(4.0))];
    let table = Folder::write(info, rows("m", 1, 1)).summary.table();
    println!("{table}");
    assert!(table.lines().any(|line| line.contains("judge") && line.ends_with("unknown")));
    assert!(table.contains("Total: $1.50, not counting"), "{table}");
    assert!(table.contains("45.0% of the input came from the prompt cache, which saved $4.00"));
}

#[test]
fn the_lines_sent_to_a_free_program_are_not_listed_as_calls() {
    let line = |model: &str, cost_usd| Spending {
        role: "via:mine/memory".into(),
        model: model.into(),
        calls: 7,
        cost_usd,
        ..Spending::default()
    };
    assert!(!line("mine/memory", Some(0.0)).is_worth_listing());
    assert!(line("mine/memory", None).is_worth_listing());
    assert!(line("vllm/free", Some(0.0)).is_worth_listing());
}

#[test]
fn groups_follow_rank_and_ten_users_can_part_thirty_models() {
    let models = Vec::from_iter((0..30).map(|index| format!("m{index}")));
    let of_model = |(index, model): (u32, &String)| {
        let unit = move |item: u32| {
            let is_right = item % 50 + (item / 50 * (index + 1)) % 3 < 46 - index;
            Row { cluster: format!("user-{}", item / 50), ..row(model, item, is_right.into()) }
        };
        Vec::from_iter((0..500).map(unit))
    };
    let summary = Folder::write(info(&[], 0), (0..).zip(&models).flat_map(of_model)).summary;
    let groups = Vec::from_iter(summary.leaderboard("data").iter().map(|cell| cell.group.unwrap()));
    assert!(groups.is_sorted() && groups[29] > 3, "{groups:?}");
}

#[test]
fn seeds_give_pass_at_k_and_a_vote_on_answers_not_letters() {
    // The first item is right once in four, with its wrong answers alike. The second is a tie.
    let votes = [["right", "x", "x", "y"], ["right", "right", "x", "x"]];
    let unit = |item: u32, seed: usize| {
        let vote = votes[item as usize][seed];
        let letter = ["A", "B", "C", "D"][seed].to_owned();
        let right = row("m", item, (vote == "right").into());
        Row {
            seed: seed as u64,
            vote: vote.into(),
            expected: letter.clone(),
            predicted: letter,
            ..right
        }
    };
    let all = Vec::from_iter((0..2).flat_map(|item| (0..4).map(move |seed| unit(item, seed))));
    let folder = Folder::write(info(&[], 0), all.clone());
    let cell = &folder.summary.cells[0];
    assert_eq!(Vec::from_iter(cell.pass_at_k.iter().map(|it| it.k)), [2, 4]);
    assert_near(cell.pass_at_k[0].estimate.mean, (0.5 + 5.0 / 6.0) / 2.0, 1e-12);
    assert_eq!((cell.pass_at_k[1].estimate.mean, cell.majority_vote.unwrap().mean), (1.0, 0.25));
    assert!(folder.summary.table().contains("pass@4"));

    let by_letter = all.into_iter().map(|row| Row { vote: String::new(), ..row });
    assert_eq!(Folder::write(info(&[], 0), by_letter).summary.cells[0].majority_vote, None);
}

#[test]
fn replies_that_were_cut_off_are_named_with_the_remedy() {
    let cut = |item| Row { detail: "truncated".into(), ..failed("m", item, Status::NoAnswer) };
    let all = rows("m", 50, 98).into_iter().chain([cut(98), cut(99)]);
    let warnings = Folder::write(info(&["m"], 100), all).summary.warnings.concat();
    assert!(
        warnings.contains("2 were cut off by `max_tokens`") && warnings.contains("retry_truncated")
    );
}
