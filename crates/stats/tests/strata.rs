//! Means over subjects and datasets, against simulated studies whose truth is known.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use evalsweep_stats::{ALPHA, Mean, Paired, PairedDifference, Strata, average};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const STUDIES: usize = 2000;
/// The items and the true score of each subject.
const SUBJECTS: [(u32, f64); 4] = [(12, 0.9), (30, 0.3), (100, 0.6), (400, 0.75)];
const TRUTH: f64 = 0.6375;

fn share(name: &str, mut holds: impl FnMut(&mut ChaCha8Rng) -> bool) -> f64 {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let share = (0..STUDIES).filter(|_| holds(&mut rng)).count() as f64 / STUDIES as f64;
    println!("{name}: {share}");
    share
}

fn draw(rng: &mut ChaCha8Rng, chance: f64) -> f64 {
    rng.random_bool(chance).into()
}

#[test]
fn the_interval_of_a_mean_over_datasets_holds() {
    let held = share("datasets", |rng| {
        let parts = SUBJECTS.map(|(items, chance)| {
            Mean::from_iter((0..items).map(|it| (it.into(), draw(rng, chance)))).estimate().unwrap()
        });
        average(&parts).is_some_and(|it| (it.ci_low..=it.ci_high).contains(&TRUTH))
    });
    assert!((0.935..0.975).contains(&held));
}

#[test]
fn the_interval_of_a_mean_over_subjects_holds_where_users_span_them() {
    let held = share("subjects", |rng| {
        let mut strata = Strata::default();
        for user in 0..12 {
            let skill = rng.random_range(-0.1..0.1);
            for (subject, (items, chance)) in (0..).zip(SUBJECTS) {
                (0..items / 12).for_each(|item| {
                    strata.add(subject, user, 1000 * user as u32 + item, draw(rng, chance + skill))
                });
            }
        }
        strata.estimate().is_some_and(|it| (it.ci_low..=it.ci_high).contains(&TRUTH))
    });
    assert!((0.94..0.99).contains(&held));
}

#[test]
fn equal_models_seldom_differ_over_datasets_or_over_subjects() {
    let alarms = |by_subject: bool| {
        share("false alarms", |rng| {
            let (mut whole, mut parts) = (Paired::default(), Vec::new());
            for (subject, (items, chance)) in (0..).zip(SUBJECTS) {
                let mut part = Paired::default();
                for item in 0..items {
                    let (cluster, first, second) =
                        ((1000 * subject + item).into(), draw(rng, chance), draw(rng, chance));
                    part.add(cluster, first, second);
                    whole.add_in(Some(subject), cluster, first, second);
                }
                parts.extend(part.finish(1));
            }
            if by_subject { whole.finish(1) } else { PairedDifference::average(&parts) }
                .unwrap()
                .p_value
                < ALPHA
        })
    };
    assert!([alarms(false), alarms(true)].iter().all(|it| (0.025..0.065).contains(it)));
}
