use evalsweep_stats::{
    Mean,
    stopping::{Draws, Grain, Rule, Stop, Study, likely_shares},
};
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use crate::population::{Population, normal};

const EVEN: [usize; 360] = [12; 360];
const GRAINS: [Grain; 2] = [Grain::Items, Grain::Prefixes];

/// Users' numbers of items.
fn designs(rng: &mut ChaCha8Rng) -> [(&'static str, Vec<usize>); 4] {
    [
        ("even", EVEN.to_vec()),
        ("log-normal", (0..360).map(|_| (7.0 * normal(rng, 1.0).exp()).ceil() as usize).collect()),
        ("five hold a third", [vec![288; 5], vec![8; 355]].concat()),
        ("ten", vec![200; 10]),
    ]
}

fn width(points: f64) -> Rule {
    Rule { precision: Some(points / 100.0), ..Rule::default() }
}

fn race(best: u32) -> Rule {
    Rule { best: Some(best), margin: 0.02, precision: None }
}

fn never(_: usize, _: usize) -> bool {
    false
}

#[test]
fn a_width_takes_a_small_share_and_its_interval_holds() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let most_calls = [[0.20, 0.30], [0.20, 0.35], [0.20, 0.32], [0.35, 0.35]];
    for ((name, sizes), most_calls) in designs(rng).into_iter().zip(most_calls) {
        for (grain, most) in GRAINS.into_iter().zip(most_calls) {
            let (mut calls, mut covered, studies) = (0.0, 0, 160);
            let populations = [(); 4].map(|()| Population::spread_out(rng, &sizes));
            for population in populations.iter().cycle().take(studies) {
                let (study, share) =
                    population.run(width(3.0), &population.draws(rng, grain), never);
                calls += share / studies as f64;
                for cell in 0..25 {
                    let (low, high) = study.full_interval(cell).unwrap();
                    assert!(high - low <= 0.06 && study.stop(cell) == Some(Stop::Precision));
                    covered += usize::from(population.is_covered(&study, cell));
                }
            }
            let coverage = covered as f64 / (25 * studies) as f64;
            println!("±3, {name}, {grain:?}: {calls:.3} of the calls, coverage {coverage:.3}");
            assert!(calls <= most && coverage >= 0.935);
        }
    }
}

#[test]
fn a_race_takes_a_small_share() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for (name, sizes) in designs(rng) {
        for (grain, best) in [(Grain::Items, 1), (Grain::Prefixes, 1), (Grain::Prefixes, 3)] {
            let (mut calls, mut wrong, studies) = (0.0, 0, 40);
            for _ in 0..studies {
                let population = Population::spread_out(rng, &sizes);
                let (study, share) =
                    population.run(race(best), &population.draws(rng, grain), never);
                assert!(
                    (0..25).filter(|cell| study.is_best(*cell) == Some(true)).count()
                        >= best as usize
                );
                (calls, wrong) = (
                    calls + share / f64::from(studies),
                    wrong + u32::from(population.is_misjudged(&study)),
                );
            }
            println!(
                "best {best}, {name}, {grain:?}: {calls:.3} of the calls, {wrong} of {studies} wrong"
            );
            assert!(calls <= 0.36 && wrong <= 2);
        }
    }
}

#[test]
fn near_ties_near_twins_and_large_users_are_seldom_misjudged() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let just_behind = Population::new(rng, &EVEN, &[[0.0; 9].as_slice(), &[0.2]].concat());
    let tied = Population::new(rng, &EVEN, &[0.0; 10]);
    // The same answers, but for a few users whom the second gets wholly right.
    let mut twins = Population { scores: vec![tied.scores[0].clone(); 2], ..tied.clone() };
    let mut scattered = twins.clone();
    twins.scores[1][..20 * 12].fill(1.0);
    assert!(twins.truth(1) - twins.truth(0) > 0.02);
    scattered.scores[1].iter_mut().step_by(22).for_each(|score| *score = 1.0);
    // The first is better only by two users who hold over a third of the items.
    let mut lopsided = Population::new(rng, &[vec![180; 2], vec![3; 198]].concat(), &[0.0, 1.5]);
    lopsided.scores[0][..360].fill(1.0);
    lopsided.scores[1][..280].fill(0.0);
    assert!(lopsided.truth(0) - lopsided.truth(1) > 0.02);
    let all = [
        ("just behind", just_behind),
        ("tied", tied),
        ("twins by user", twins),
        ("twins by item", scattered),
        ("two large users", lopsided),
    ];
    for ((name, population), grain) in all.iter().flat_map(|it| GRAINS.map(|grain| (it, grain))) {
        let is_wrong = |_: &u32| {
            population
                .is_misjudged(&population.run(race(1), &population.draws(rng, grain), never).0)
        };
        let wrong = (0..100).filter(is_wrong).count();
        println!("{name}, {grain:?}: {wrong} of 100 wrong");
        assert!(wrong <= 5);
    }
}

#[test]
fn while_a_tenth_of_the_items_fail_no_claim_is_wrong() {
    let rng = &mut ChaCha8Rng::seed_from_u64(7);
    for (_, sizes) in designs(rng) {
        let (population, mut covered) = (Population::new(rng, &sizes, &[0.5, 0.0, -0.5]), 0);
        // The weakest fails only where it would be wrong, and the strongest only where it would be right.
        let fails = |cell: usize, item: usize| {
            item.is_multiple_of(6) && population.scores[cell][item] == [1.0, -1.0, 0.0][cell]
        };
        for grain in GRAINS.repeat(50) {
            let draws = population.draws(rng, grain);
            let (study, _) = population.run(race(1), &draws, fails);
            assert!((0..3).all(|it| study.is_best(it).is_none()
                && study.stop(it).is_none_or(|it| it == Stop::Undecided)));
            let (study, _) = population.run(width(3.0), &draws, fails);
            assert_eq!(
                [0, 1].map(|cell| study.stop(cell).unwrap()),
                [Stop::Undecided, Stop::Precision]
            );
            covered +=
                [0, 2].into_iter().filter(|cell| population.is_covered(&study, *cell)).count();
        }
        println!("with failures: {covered} of 200 intervals hold");
        assert!(covered >= 187);
    }
}

#[test]
fn the_order_of_results_decides_nothing_and_the_score_stays_by_cluster() {
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    let [_, (_, sizes), ..] = designs(rng);
    let population = Population::new(rng, &sizes, &[0.2, 0.1, 0.0, -0.1, -0.5, -1.0]);
    let outcome = |study: &Study| {
        Vec::from_iter(
            (0..6).map(|it| (study.stop(it), study.is_best(it), study.items_allowed(it))),
        )
    };
    let rules = [width(3.0), race(2), Rule { precision: Some(0.01), ..race(2) }];
    for (rule, grain) in rules.into_iter().flat_map(|rule| GRAINS.map(|grain| (rule, grain))) {
        let draws = population.draws(rng, grain);
        let (places, mut shuffled) = (draws.places(), Study::new(rule, &draws, 1, 6));
        let mut units = Vec::from_iter(0..6 * places.len());
        units.shuffle(rng);
        for unit in units {
            shuffled.record(
                unit % 6,
                places[unit / 6],
                0,
                Some(population.scores[unit % 6][unit / 6]),
            );
        }
        assert_eq!(outcome(&shuffled), outcome(&population.run(rule, &draws, never).0));
        let counted = (0..places.len()).filter(|item| places[*item] < shuffled.items_allowed(5));
        let by_user = Mean::from_iter(
            counted.map(|it| (population.users[it] as u64, population.scores[5][it].into())),
        );
        assert_eq!(shuffled.mean(5).clusters(), by_user.clusters());
        assert!((shuffled.mean(5).stderr().unwrap() - by_user.stderr().unwrap()).abs() < 1e-9);
    }
}

#[test]
fn an_exact_tie_is_a_tie_and_winners_go_on_to_the_precision() {
    let rng = &mut ChaCha8Rng::seed_from_u64(5);
    let mut population = Population::new(rng, &EVEN, &[1.0, -2.0, 0.0]);
    population.scores[2] = population.scores[0].clone();
    let rule = Rule { precision: Some(0.03), ..race(1) };
    let (study, _) = population.run(rule, &population.draws(rng, Grain::Items), never);
    let outcomes = [0, 1, 2].map(|cell| (study.stop(cell).unwrap(), study.is_best(cell).unwrap()));
    assert_eq!(outcomes, [(Stop::Precision, true), (Stop::Beaten, false), (Stop::Precision, true)]);
}

#[test]
fn every_start_of_the_order_holds_its_share_of_each_large_user() {
    let rng = &mut ChaCha8Rng::seed_from_u64(8);
    let population = Population::new(rng, &[vec![288; 5], vec![8; 355]].concat(), &[]);
    let draws @ Draws { sampling, .. } = &population.draws(rng, Grain::Prefixes);
    assert_eq!((sampling.draws, sampling.revisits_prefixes), (5 * 288 + 355, false));
    for (tenths, user) in (1..10).flat_map(|tenths| (0..5).map(move |user| (tenths, user))) {
        let taken = draws.of_items[288 * user..][..288]
            .iter()
            .filter(|draw| **draw < sampling.draws * tenths / 10);
        assert!(taken.count().abs_diff(288 * tenths as usize / 10) <= 3);
    }
    assert_eq!(
        [0.0, 0.3, 0.9].map(|shared| Grain::cheapest(shared, 12.0)),
        [Grain::Items, Grain::Items, Grain::Prefixes]
    );
}

#[test]
fn a_forecast_holds_the_outcome_and_a_pilot_narrows_it() {
    let rng = &mut ChaCha8Rng::seed_from_u64(6);
    let population = Population::spread_out(rng, &EVEN);
    let pilot = |model: &Vec<f32>| {
        Mean::from_iter((0..60 * 12).map(|item| ((item / 12) as u64, f64::from(model[item]))))
    };
    for (rule, grain) in
        [width(3.0), race(3)].into_iter().flat_map(|rule| GRAINS.map(|grain| (rule, grain)))
    {
        let draws = population.draws(rng, grain);
        let range = |pilots: Vec<Mean>| {
            [0, 1].map(|end| {
                likely_shares(rule, draws.sampling, &pilots)
                    .iter()
                    .map(|it| it[end] / 25.0)
                    .sum::<f64>()
            })
        };
        let (blind, piloted) = (
            range(vec![Mean::default(); 25]),
            range(population.scores.iter().map(pilot).collect()),
        );
        let share = population.run(rule, &draws, never).1;
        assert!(
            blind[0] < piloted[0]
                && piloted[0] < share
                && share < piloted[1]
                && piloted[1] < blind[1],
            "{grain:?}: {blind:?} {piloted:?} {share}"
        );
    }
}
