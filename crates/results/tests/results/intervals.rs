//! Whether intervals and tests keep their promises, in simulation and at the edges.

use evalsweep_results::{
    Estimate,
    stats::{ALPHA, Mean, Paired, gap},
};
use proptest::{prelude::*, test_runner::RngSeed};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::assert_near;

const STUDIES: u32 = 2000;

/// Users with 4 to 20 items each, whose skill is uniform within `spread` of `score`.
#[derive(Debug, Clone, Copy)]
struct Population {
    users: u64,
    score: f64,
    spread: f64,
}

impl Population {
    /// Each item's user, and the chance of getting it right.
    fn items(self, random: &mut ChaCha8Rng) -> Vec<(u64, f64)> {
        let user = |user| {
            let skill = self.score + self.spread * random.random_range(-1.0..1.0);
            std::iter::repeat_n((user, skill), random.random_range(4..=20))
        };
        (0..self.users).flat_map(user).collect()
    }
}

/// The share of simulated studies of which `holds` is true.
fn share(studies: u32, mut holds: impl FnMut(&mut ChaCha8Rng) -> bool) -> f64 {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    (0..studies).filter(|_| holds(&mut random)).count() as f64 / f64::from(studies)
}

fn answer(random: &mut ChaCha8Rng, chance: f64) -> f64 {
    random.random_bool(chance).into()
}

fn covers(estimate: Option<Estimate>, truth: f64) -> bool {
    estimate.is_some_and(|estimate| (estimate.ci_low..=estimate.ci_high).contains(&truth))
}

fn estimate(observations: impl IntoIterator<Item = (u64, f64)>) -> Estimate {
    Mean::from_iter(observations).estimate().expect("observations")
}

#[test]
fn the_interval_covers_the_true_score_95_times_in_100() {
    let populations =
        [(8, 0.5, 0.45), (20, 0.4, 0.35), (20, 0.85, 0.15), (30, 0.3, 0.0), (60, 0.5, 0.4)];
    for (users, score, spread) in populations {
        let population = Population { users, score, spread };
        let coverage = share(STUDIES, |random| {
            let items = population.items(random).into_iter();
            let mean: Mean = items.map(|(user, chance)| (user, answer(random, chance))).collect();
            covers(mean.estimate(), score)
        });
        println!("{population:?}: {coverage}");
        assert!((0.93..=0.97).contains(&coverage), "{population:?} is covered {coverage}");
    }
}

#[test]
fn ignoring_clusters_would_cover_too_seldom() {
    let coverage = share(STUDIES, |random| {
        let items = (0..).zip(Population { users: 20, score: 0.4, spread: 0.35 }.items(random));
        let mean: Mean = items.map(|(item, (_, chance))| (item, answer(random, chance))).collect();
        covers(mean.estimate(), 0.4)
    });
    println!("by item: {coverage}");
    assert!(coverage < 0.85, "{coverage}");
}

#[test]
fn the_interval_of_a_gap_covers_it() {
    let coverage = share(STUDIES, |random| {
        let items = Population { users: 20, score: 0.4, spread: 0.3 }.items(random);
        let observe = |(user, chance)| {
            let first = random.random_bool(0.5);
            (user, first, answer(random, if first { chance + 0.1 } else { chance }))
        };
        covers(gap(&items.into_iter().map(observe).collect::<Vec<_>>()), 0.1)
    });
    println!("gap: {coverage}");
    assert!((0.93..=0.97).contains(&coverage), "{coverage}");
}

#[test]
fn equal_models_are_told_apart_about_5_times_in_100() {
    let alarms = share(STUDIES, |random| {
        let mut paired = Paired::default();
        // Each user suits one model better, which a test by item would take for a difference.
        for (user, chance) in (Population { users: 20, score: 0.5, spread: 0.3 }).items(random) {
            paired.add(user, answer(random, chance), answer(random, 1.0 - chance));
        }
        paired.finish().unwrap().p_value < ALPHA
    });
    println!("false alarms: {alarms}");
    assert!((0.03..=0.07).contains(&alarms), "{alarms}");
}

#[test]
fn users_who_are_always_right_or_always_wrong_count_once() {
    let found = estimate((0..200).map(|item| (item / 20, f64::from(item < 100))));
    assert_near(found.ci_low, 0.2, 0.015);
    assert_near(found.ci_high, 0.8, 0.015);
}

#[test]
fn independent_items_get_wilsons_interval() {
    let found = estimate((0..10).map(|item| (item, f64::from(item < 6))));
    assert_near(found.ci_low, 0.3127, 1e-4);
    assert_near(found.ci_high, 0.8318, 1e-4);
}

#[test]
fn all_right_and_all_wrong_leave_room_for_doubt() {
    let all = |score| estimate((0..200).map(|item| (item / 20, score)));
    assert_near(all(0.0).ci_high, 0.2775, 1e-4);
    assert_near(all(1.0).ci_low, 0.7225, 1e-4);
    assert_eq!((all(0.0).ci_low, all(1.0).ci_high), (0.0, 1.0));

    let extreme: Vec<_> = (0..40).map(|item| (item, item < 20, f64::from(item < 20))).collect();
    let found = gap(&extreme).unwrap();
    assert!(found.mean == 1.0 && (0.7..0.9).contains(&found.ci_low), "{found:?}");
}

#[test]
fn one_cluster_has_no_standard_error_and_a_wide_interval() {
    let found = estimate((0..100).map(|item| (7, f64::from(item % 2))));
    assert!(found.stderr.is_none() && found.ci_low < 0.1 && found.ci_high > 0.9, "{found:?}");
}

#[test]
fn a_metric_beyond_0_to_1_gets_students_interval() {
    let found = estimate((0..).zip([2.0, 4.0, 6.0]));
    assert_near(found.ci_high, 4.0 + 4.302_653 * 2.0 / 3.0_f64.sqrt(), 1e-5);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn an_interval_holds_its_mean_and_stays_in_range(
        mut observations in prop::collection::vec(
            (0..6_u64, prop_oneof![Just(0.0), Just(1.0), Just(0.1), 0.0..=1.0]),
            1..30,
        ),
    ) {
        observations.sort_by_key(|&(cluster, _)| cluster);
        let Estimate { mean, ci_low, ci_high, .. } = estimate(observations);
        prop_assert!([0.0, ci_low, mean, ci_high, 1.0].is_sorted() && ci_low < ci_high);
    }
}
