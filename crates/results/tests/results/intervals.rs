//! Whether intervals and tests keep their promises, in simulation and at the edges.

use evalsweep_results::{
    Estimate,
    stats::{ALPHA, Mean, Paired, Sided, gap},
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
        assert!((0.93..=0.98).contains(&coverage), "{population:?} is covered {coverage}");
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
            let value = answer(random, if first { chance + 0.1 } else { chance });
            Sided { cluster: user, item: random.random(), is_first: first, value }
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
        paired.finish(1).unwrap().p_value < ALPHA
    });
    println!("false alarms: {alarms}");
    assert!((0.03..=0.065).contains(&alarms), "{alarms}");
}

/// A beta distribution with whole parameters, as an order statistic of uniform draws.
fn beta(random: &mut ChaCha8Rng, a: usize, b: usize) -> f64 {
    let mut draws = Vec::from_iter((1..a + b).map(|_| random.random::<f64>()));
    draws.sort_by(f64::total_cmp);
    draws[a - 1]
}

#[test]
fn a_few_large_users_raise_no_more_false_alarms() {
    let sizes = [[100, 40, 20].as_slice(), &[3; 17]].concat();
    for shape in [1, 2, 10] {
        let alarms = share(STUDIES, |random| {
            let mut paired = Paired::default();
            for (user, size) in (0..).zip(&sizes) {
                let (first, second) = (beta(random, shape, shape), beta(random, shape, shape));
                (0..*size)
                    .for_each(|_| paired.add(user, answer(random, first), answer(random, second)));
            }
            paired.finish(1).unwrap().p_value < ALPHA
        });
        println!("false alarms, skill from beta({shape}, {shape}): {alarms}");
        assert!(alarms <= 0.065, "{alarms}");
    }
}

#[test]
fn scores_near_an_end_are_covered_where_a_few_users_make_the_misses() {
    for (users, score, items) in
        [(20, 0.95, 12), (20, 0.95, 50), (8, 0.1, 12), (8, 0.1, 50), (10, 0.99, 200)]
    {
        let coverage = share(STUDIES, |random| {
            let mut mean = Mean::default();
            for user in 0..users {
                // A power of a uniform draw, with this mean: most users are near the end, a few far from it.
                let rare = f64::min(score, 1.0 - score);
                let unusual = random.random::<f64>().powf(1.0 / rare - 1.0);
                let skill = if score < 0.5 { unusual } else { 1.0 - unusual };
                (0..items).for_each(|_| mean.add(user, answer(random, skill)));
            }
            covers(mean.estimate(), score)
        });
        println!("{users} users of {items} items at {score}: {coverage}");
        assert!(coverage >= 0.93, "{users} users of {items} items at {score}: {coverage}");
    }
}

#[test]
fn a_right_answer_more_moves_the_interval_a_little_and_upwards() {
    let low = |wrong| {
        estimate(
            (0..2000)
                .map(|item| (item % 2000 / 200, f64::from(item % 200 > 0 || item / 200 >= wrong))),
        )
        .ci_low
    };
    let lows = [3, 2, 1, 0].map(low);
    assert!(lows.is_sorted() && lows[3] - lows[0] < 0.01, "{lows:?}");
}

#[test]
fn seeds_that_are_all_right_count_as_their_items() {
    let units = (0..50_u32).map(|unit| (u64::from(unit / 5), unit / 5, 1.0));
    assert_near(Mean::from_iter(units).estimate().unwrap().ci_low, 0.7225, 1e-4);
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
    assert_near(all(0.0).ci_high, 0.1131, 1e-4);
    assert_near(all(1.0).ci_low, 0.8869, 1e-4);
    assert_eq!((all(0.0).ci_low, all(1.0).ci_high), (0.0, 1.0));

    let unit = |item: u32| Sided {
        cluster: item.into(),
        item,
        is_first: item < 20,
        value: f64::from(item < 20),
    };
    let extreme = Vec::from_iter((0..40).map(unit));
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
