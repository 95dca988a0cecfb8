//! Seeded studies under the real rule: 25 models, and 360 users of 12 items.

use evalsweep_stats::{
    Mean,
    stopping::{Rule, Stop, Study, likely_shares},
};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

const USERS: usize = 360;
const PER_USER: usize = 12;
const ITEMS: usize = USERS * PER_USER;

/// By model and item.
type Scores = Vec<Vec<f32>>;

fn normal(rng: &mut ChaCha8Rng, deviation: f64) -> f64 {
    deviation
        * (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt()
        * (std::f64::consts::TAU * rng.random::<f64>()).cos()
}

/// Users and items differ in difficulty, and each model has its own taste in users.
fn population(rng: &mut ChaCha8Rng, skills: &[f64]) -> Scores {
    let users = Vec::from_iter((0..USERS).map(|_| normal(rng, 0.6)));
    let items = Vec::from_iter((0..ITEMS).map(|item| users[item / PER_USER] + normal(rng, 1.3)));
    let model = |skill: &f64| {
        let tastes = Vec::from_iter((0..USERS).map(|_| normal(rng, 0.37)));
        let chances = (0..ITEMS)
            .map(|item| 1.0 / (1.0 + (-skill - items[item] - tastes[item / PER_USER]).exp()));
        chances.map(|chance| f32::from(rng.random_bool(chance))).collect()
    };
    skills.iter().map(model).collect()
}

/// Scores from about 53% down to 15%.
fn spread_out(rng: &mut ChaCha8Rng) -> Scores {
    population(rng, &Vec::from_iter((0..25).map(|model| 0.17 - 2.4 * f64::from(model) / 24.0)))
}

fn reshuffle(rng: &mut ChaCha8Rng, scores: &mut Scores) {
    let mut users = Vec::from_iter(0..USERS);
    users.shuffle(rng);
    for model in scores {
        *model =
            users.iter().flat_map(|user| &model[user * PER_USER..][..PER_USER]).copied().collect();
    }
}

fn truth(scores: &[f32]) -> f64 {
    f64::from(scores.iter().sum::<f32>()) / ITEMS as f64
}

fn study(rule: Rule, cells: usize) -> Study {
    Study::new(rule, &[PER_USER as u32; USERS], 1, cells)
}

/// Buys all that the rule allows, what lies past each look included. Returns the share of calls too.
fn run(rule: Rule, scores: &Scores) -> (Study, f64) {
    let (mut study, mut bought) = (study(rule, scores.len()), vec![0; scores.len()]);
    while let Some(cell) = (0..scores.len()).find(|cell| bought[*cell] < study.items_allowed(*cell))
    {
        let items = bought[cell]..study.items_allowed(cell);
        bought[cell] = items.end;
        items.for_each(|item| _ = study.record(cell, item, 0, Some(scores[cell][item as usize])));
    }
    (study, f64::from(bought.iter().sum::<u32>()) / (ITEMS * scores.len()) as f64)
}

fn width(points: f64) -> Rule {
    Rule { precision: Some(points / 100.0), ..Rule::default() }
}

fn race(best: u32) -> Rule {
    Rule { best: Some(best), margin: 0.02, precision: None }
}

fn picked_wrongly(study: &Study, scores: &Scores) -> bool {
    let side = |is_best| {
        (0..scores.len())
            .filter(move |cell| study.cells()[*cell].is_best == Some(is_best))
            .map(|cell| truth(&scores[cell]))
    };
    side(true).fold(1.0, f64::min) < side(false).fold(0.0, f64::max) - 0.02
}

#[test]
fn a_width_takes_a_small_share_and_its_interval_holds() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for (points, most) in [(3.0, 0.30), (2.0, 0.48)] {
        let (mut calls, mut covered, mut scores, studies) = (0.0, 0, spread_out(rng), 80);
        for _ in 0..studies {
            reshuffle(rng, &mut scores);
            let (study, share) = run(width(points), &scores);
            calls += share / f64::from(studies);
            for (cell, model) in scores.iter().enumerate() {
                let (low, high) = study.full_interval(cell).unwrap();
                assert!(
                    high - low <= points / 50.0
                        && study.cells()[cell].stop == Some(Stop::Precision)
                );
                covered += u32::from((low..=high).contains(&truth(model)));
            }
        }
        let coverage = f64::from(covered) / f64::from(25 * studies);
        println!("±{points}: {calls:.3} of the calls, coverage {coverage:.3}");
        assert!(calls <= most && coverage >= 0.935);
    }
}

#[test]
fn a_race_takes_a_small_share() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for (best, most) in [(1, 0.20), (3, 0.28)] {
        let (mut calls, mut wrong, studies) = (0.0, 0, 40);
        for _ in 0..studies {
            let scores = spread_out(rng);
            let (study, share) = run(race(best), &scores);
            assert_eq!(
                study.cells().iter().filter(|it| it.is_best == Some(true)).count(),
                best as usize
            );
            (calls, wrong) = (
                calls + share / f64::from(studies),
                wrong + u32::from(picked_wrongly(&study, &scores)),
            );
        }
        println!("best {best}: {calls:.3} of the calls, {wrong} of {studies} wrong");
        assert!(calls <= most && wrong <= 2);
    }
}

#[test]
fn ties_and_near_twins_are_seldom_misjudged() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let just_behind =
        population(rng, &Vec::from_iter((0..10).map(|model| if model == 9 { 0.2 } else { 0.0 })));
    let tied = population(rng, &[0.0; 10]);
    // The same answers, but for a few users whom the second gets wholly right.
    let mut twins = vec![tied[0].clone(); 2];
    twins[1][..17 * PER_USER].fill(1.0);
    assert!(truth(&twins[1]) - truth(&twins[0]) > 0.02);
    // The same, but for a few scattered items.
    let mut scattered = vec![tied[0].clone(); 2];
    scattered[1].iter_mut().step_by(22).for_each(|score| *score = 1.0);
    for (name, mut scores) in [
        ("just behind", just_behind),
        ("tied", tied),
        ("twins by user", twins),
        ("twins by item", scattered),
    ] {
        let is_wrong = |_: &u32| {
            reshuffle(rng, &mut scores);
            picked_wrongly(&run(race(1), &scores).0, &scores)
        };
        let wrong = (0..100).filter(is_wrong).count();
        println!("{name}: {wrong} of 100 wrong");
        assert!(wrong <= 5);
    }
}

#[test]
fn the_order_of_results_decides_nothing() {
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    let scores = spread_out(rng)[..6].to_vec();
    let outcome = |study: &Study| {
        Vec::from_iter((0..6).map(|cell| {
            (study.cells()[cell].stop, study.cells()[cell].is_best, study.items_allowed(cell))
        }))
    };
    for rule in [width(3.0), race(2), Rule { precision: Some(0.01), ..race(2) }] {
        let (mut shuffled, mut units) = (study(rule, 6), Vec::from_iter(0..6 * ITEMS));
        units.shuffle(rng);
        for unit in units {
            shuffled.record(unit % 6, (unit / 6) as u32, 0, Some(scores[unit % 6][unit / 6]));
        }
        assert_eq!(outcome(&shuffled), outcome(&run(rule, &scores).0));
    }
}

#[test]
fn a_cell_with_no_scores_hangs_no_race_and_winners_go_on_to_the_precision() {
    let mut scores = population(&mut ChaCha8Rng::seed_from_u64(5), &[1.0, -2.0, 0.0]);
    scores[2].fill(f32::NAN);
    let (study, _) = run(Rule { precision: Some(0.03), ..race(1) }, &scores);
    let stops = Vec::from_iter(study.cells().iter().map(|it| it.stop.unwrap()));
    assert_eq!(stops, [Stop::Precision, Stop::Beaten, Stop::Decided]);
}

#[test]
fn a_forecast_holds_the_outcome_and_a_pilot_narrows_it() {
    let scores = spread_out(&mut ChaCha8Rng::seed_from_u64(6));
    let pilot = |model: &Vec<f32>| {
        Mean::from_iter(
            (0..60 * PER_USER).map(|item| ((item / PER_USER) as u64, f64::from(model[item]))),
        )
    };
    for rule in [width(3.0), race(3)] {
        let range = |pilots: Vec<Mean>| {
            [0, 1].map(|end| {
                likely_shares(rule, USERS as u32, ITEMS as u32, &pilots)
                    .iter()
                    .map(|it| it[end] / 25.0)
                    .sum::<f64>()
            })
        };
        let (blind, piloted, share) = (
            range(vec![Mean::default(); 25]),
            range(scores.iter().map(pilot).collect()),
            run(rule, &scores).1,
        );
        assert!(
            blind[0] < piloted[0]
                && piloted[0] < share
                && share < piloted[1]
                && piloted[1] < blind[1],
            "{blind:?} {piloted:?} {share}"
        );
    }
}
