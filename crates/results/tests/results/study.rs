//! Agreement with the statistics that other programs computed for the fixtures.

use std::collections::BTreeMap;

use evalsweep_results::{
    AcrossModels, Alternative, CompareOptions, Row, Status, compare,
    stats::{binomial_upper_tail, holm, wilcoxon},
};
use serde_json::Value;

use crate::support::*;

const EXACT: f64 = 1e-9;
const BOOTSTRAP_POINTS: f64 = 2.0;

/// The study's conditions become context modes.
fn study() -> Folder {
    let items = read_csv(&fixture("items.csv"));
    let by_id: BTreeMap<_, _> = (0..).zip(&items).map(|item| (&item.1["id"], item)).collect();
    let to_row = |answer: BTreeMap<String, String>| {
        let ((index, item), predicted) = (by_id[&answer["id"]], &answer["predicted_letter"]);
        let (evolved, right) =
            (item["has_evolved"] == "true", *predicted == item["correct_letter"]);
        let preference = if evolved { "evolved" } else { "static" };
        let distractor = &item["distractor_letter"];
        let lured = (evolved && !right && !distractor.is_empty() && !predicted.is_empty())
            .then(|| ("distractor".to_owned(), f64::from(predicted == distractor)));
        Row {
            context_mode: answer["condition"].clone(),
            cluster: item["user_id"].clone(),
            status: if predicted.is_empty() { Status::NoAnswer } else { Status::Ok },
            metrics: lured.into_iter().collect(),
            tags: tags(&[("preference", preference), ("generator", &item["generator"])]),
            ..row(&answer["model"], index, f64::from(right))
        }
    };
    let answers = read_csv(&fixture("predictions.csv"));
    Folder::write(viewed(horizon_view()), answers.into_iter().map(to_row))
}

#[test]
fn scores_gaps_and_rates_match() {
    let (summary, expected) = (study().summary, expected());
    assert_eq!(summary.cells.len(), 16);
    for cell in &summary.cells {
        let wanted = &expected["study"]["per_model"][&cell.context_mode][&cell.model];
        let (contrast, rate) = (cell.contrast.unwrap(), cell.rate("distractor").unwrap());
        let estimates = [
            ("overall", "n", cell.estimate().unwrap()),
            ("evolved", "n_evo", contrast.first.unwrap()),
            ("static", "n_sta", contrast.second.unwrap()),
            ("gap", "n", contrast.gap.unwrap()),
            ("dist", "n_dw", rate.estimate),
        ];
        for (mean, n, estimate) in estimates {
            assert_near(100.0 * estimate.mean, number(&wanted[mean]), EXACT);
            assert_eq!(estimate.n, wanted[n]);
        }
        assert_eq!(rate.hits, wanted["distractor_picks"]);
        // That is the exact binomial, which takes a user's items as independent.
        assert!(rate.p_value.unwrap() >= number(&wanted["distractor_p"]) * (1.0 - EXACT));
    }
}

#[test]
fn intervals_match_the_bootstraps() {
    let (summary, expected) = (study().summary, expected());
    for model in ["m1", "m8"] {
        let cell = summary.cell("data", model, "baseline").unwrap();
        let contrast = cell.contrast.unwrap();
        let (gap, by_item) = (contrast.gap.unwrap(), contrast.gap_by_item.unwrap());
        let intervals = [
            ("overall_by_user", cell.ci_low.unwrap(), cell.ci_high.unwrap()),
            ("overall_by_item", cell.item_ci_low.unwrap(), cell.item_ci_high.unwrap()),
            ("gap_by_user", gap.ci_low, gap.ci_high),
            ("gap_by_item", by_item.ci_low, by_item.ci_high),
        ];
        for (name, low, high) in intervals {
            let wanted = &expected["study"]["intervals_baseline_pct"][model][name];
            println!("{model} {name}: {low:.3} to {high:.3}, against {wanted}");
            assert_near(100.0 * low, number(&wanted[0]), BOOTSTRAP_POINTS);
            assert_near(100.0 * high, number(&wanted[1]), BOOTSTRAP_POINTS);
        }
    }
}

#[test]
fn tests_across_models_match() {
    let (folder, expected) = (study(), &expected()["study"]);
    let test = |measure: &str, within: Option<&str>, alternative| -> AcrossModels {
        let (first, second) = ("short".into(), "baseline".into());
        let options = CompareOptions { first, second, alternative, ..Default::default() };
        let mut tests = compare(folder.path(), &options).unwrap().across_models.into_iter();
        tests.find(|test| test.measure == measure && test.within.as_deref() == within).unwrap()
    };
    let check = |test: &AcrossModels, wanted: &Value, chance: f64| {
        assert_eq!(test.models, wanted["n"]);
        assert_near(100.0 * test.mean + chance, number(&wanted["mean"]), EXACT);
        assert_near(test.wilcoxon.statistic, number(&wanted["W"]), EXACT);
        assert_near(test.wilcoxon.p_value, number(&wanted["p"]), EXACT);
    };

    let between = &expected["wilcoxon_short_minus_baseline"];
    check(&test("gap", None, Alternative::Less), &between["gap less"], 0.0);
    check(&test("distractor", None, Alternative::Greater), &between["dist greater"], 0.0);
    check(&test("score", None, Alternative::TwoSided), &between["overall two-sided"], 0.0);
    for side in ["baseline", "short"] {
        let within = &expected["wilcoxon_within"];
        let gap = test("gap", Some(side), Alternative::Less);
        let rate = test("distractor", Some(side), Alternative::Greater);
        check(&gap, &within[format!("{side} gap less 0")], 0.0);
        check(&rate, &within[format!("{side} dist greater 25")], 25.0);
        assert_eq!(gap.sign.negative, expected["sign_test"][side]["negative"]);
        assert_near(gap.sign.p_value, number(&expected["sign_test"][side]["p"]), EXACT);
    }
}

#[test]
fn holm_matches() {
    let expected = &expected()["study"];
    let tests = expected["wilcoxon_within"].as_object().unwrap();
    let adjusted = holm(&tests.values().map(|test| number(&test["p"])).collect::<Vec<_>>());
    for (name, adjusted) in tests.keys().zip(adjusted) {
        assert_near(adjusted, number(&expected["holm_over_wilcoxon_within"][name]), EXACT);
    }
    assert_eq!(holm(&[0.75, 0.125, 0.25]), [0.75, 0.375, 0.5]);
}

#[test]
fn wilcoxon_matches_scipy_on_each_of_its_paths() {
    for case in expected()["wilcoxon_vectors"].as_array().unwrap() {
        let values: Vec<_> = case["values"].as_array().unwrap().iter().map(number).collect();
        for alternative in ["greater", "less", "two-sided"] {
            let test = wilcoxon(&values, alternative.parse().unwrap());
            assert_near(test.statistic, number(&case[alternative]["W"]), EXACT);
            assert_near(test.p_value, number(&case[alternative]["p"]), EXACT);
        }
    }
    assert_eq!(wilcoxon(&[0.0; 20], Alternative::TwoSided).p_value, 1.0);
}

#[test]
fn the_binomial_tail_does_not_round_to_zero() {
    assert_near(binomial_upper_tail(500, 1000, 0.25).unwrap() / 1.28e-64, 1.0, 0.005);
}

#[test]
fn the_spread_between_seeds_matches() {
    let seeded =
        |(seed, right)| rows("m", right, 12).into_iter().map(move |row| Row { seed, ..row });
    let folder = Folder::write(info(&["m"], 36), (0..).zip([7, 6, 9]).flat_map(seeded));
    let (cell, wanted) = (&folder.summary.cells[0], &expected()["seed_spread"]);
    assert_near(cell.score.unwrap(), number(&wanted["mean"]), EXACT);
    assert_near(cell.seed_stderr.unwrap(), number(&wanted["standard_error"]), EXACT);
}

#[test]
fn the_terminal_shows_what_the_view_asks_for() {
    let table = study().summary.table();
    println!("{table}");
    for wanted in
        ["evolved against static", "-13.9 [", "Distractor rate", "31/59", "p (above chance)", "o3"]
    {
        assert!(table.contains(wanted), "{wanted} is missing from\n{table}");
    }
}
