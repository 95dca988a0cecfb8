use evalsweep_results::{Axis, CompareOptions, Comparison, Result, Row, Status, compare};

use crate::support::*;

fn run(folder: &Folder, first: &str, second: &str) -> Result<Comparison> {
    let (first, second) = (first.into(), second.into());
    compare(folder.path(), &CompareOptions { first, second, ..Default::default() })
}

#[test]
fn models_are_compared_on_the_items_both_scored() {
    let unfinished = [rows("b", 4, 20), vec![failed("b", 20, Status::TooLong)]].concat();
    let folder = Folder::write(info(&["a", "b"], 22), [rows("a", 12, 22), unfinished].concat());
    let comparison = run(&folder, "openai/a", "b").unwrap();
    println!("{comparison}");
    let (pair, paired) = (&comparison.pairs[0], comparison.pairs[0].paired.unwrap());
    assert_eq!((paired.difference.n, pair.left_out, paired.first_score), (20, 2, 0.6));

    // Eight differences of 1 and twelve of 0: t is 3.559 with 19 degrees of freedom, but eight
    // items agree by chance more often than that implies.
    let stderr = (0.24_f64 / 19.0).sqrt();
    assert_near(paired.difference.ci_low, 0.4 - 2.093_024 * stderr, 1e-6);
    assert_near(paired.detectable.unwrap(), (2.093_024 + 0.860_951) * stderr, 1e-6);
    assert_eq!(paired.p_value, 2.0 / 256.0);
    assert!(comparison.to_string().contains("+40.0"));
    assert_eq!(serde_json::to_value(&comparison).unwrap()["pairs"][0]["difference"]["mean"], 0.4);
}

#[test]
fn identical_models_do_not_differ_and_are_not_proven_equal() {
    let folder = Folder::write(info(&[], 0), [rows("a", 5, 10), rows("b", 5, 10)].concat());
    let paired = run(&folder, "a", "b").unwrap().pairs[0].paired.unwrap();
    assert_eq!((paired.p_value, paired.detectable), (1.0, None));
    assert!(paired.difference.ci_high > 0.2);
}

#[test]
fn modes_are_compared_for_each_model_with_holms_correction() {
    let both = |(model, raw)| {
        let none =
            rows(model, 10, 50).into_iter().map(|row| Row { context_mode: "none".into(), ..row });
        none.chain(rows(model, raw, 50))
    };
    let all = [("a", 30), ("b", 17), ("c", 12)].into_iter().flat_map(both);
    let folder = Folder::write(info(&[], 0), all);
    let comparison = run(&folder, "raw", "none").unwrap();
    println!("{comparison}");
    for (pair, factor) in comparison.pairs.iter().zip([3.0, 2.0, 1.0]) {
        // Only the part of p that Student's test gives is multiplied.
        let (p, adjusted) = (pair.paired.unwrap().p_value, pair.p_holm.unwrap());
        assert!((p..=factor * p).contains(&adjusted) && (factor < 3.0 || adjusted > p), "{pair:?}");
    }
    assert_eq!((comparison.pairs.len(), comparison.across_models[0].sign.positive), (3, 3));

    let (first, second, model) = ("raw".into(), "none".into(), Some("b".into()));
    let narrowed = CompareOptions { first, second, model, ..Default::default() };
    assert_eq!(compare(folder.path(), &narrowed).unwrap().pairs.len(), 1);
}

#[test]
fn datasets_are_paired_by_id_whatever_their_order() {
    let reversed = |row: Row| Row { dataset: "reversed".into(), row: 9 - row.row, ..row };
    let all = rows("m", 5, 10).into_iter().chain(rows("m", 5, 10).into_iter().map(reversed));
    let comparison = run(&Folder::write(info(&[], 0), all), "data", "reversed").unwrap();
    let difference = comparison.pairs[0].paired.unwrap().difference;
    assert_eq!((comparison.by, difference.n, difference.stderr), (Axis::Dataset, 10, Some(0.0)));
}

#[test]
fn items_that_share_an_id_stay_apart() {
    let all = [rows("a", 6, 10), rows("b", 2, 10)].concat().into_iter();
    let folder = Folder::write(info(&[], 0), all.map(|row| Row { item_id: "same".into(), ..row }));
    assert_eq!(run(&folder, "a", "b").unwrap().pairs[0].paired.unwrap().difference.n, 10);
}

#[test]
fn a_wrong_name_is_answered_with_the_right_ones() {
    let folder = Folder::write(info(&[], 0), [rows("alpha", 1, 2), rows("beta", 1, 2)].concat());
    let message = |first, second| run(&folder, first, second).unwrap_err().to_string();
    assert!(message("alpha", "bta").contains("models: alpha, beta"));
    assert!(message("alpha", "alpha").contains("both sides"));
}
